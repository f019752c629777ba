//! The closed lists of keywords that a policy is written in.

use std::fmt;

pub(crate) trait Keyword: Copy + fmt::Display {
    fn all() -> Vec<Self>;
}

/// Defines an enum whose variants each have a spelling in a policy file.
macro_rules! keywords {
    ($(#[$about:meta])* $list:ident { $($(#[$doc:meta])* $variant:ident $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $list {
            $($(#[$doc])* $variant,)*
        }

        impl $list {
            pub const ALL: &[$list] = &[$($list::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $($list::$variant => $name,)* }
            }
        }

        impl Keyword for $list {
            fn all() -> Vec<$list> {
                $list::ALL.to_vec()
            }
        }

        impl fmt::Display for $list {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

keywords! {
    /// What a query does with a column.
    Use {
        Select "select",
        Filter "filter",
        Join "join",
        Group "group",
        Order "order",
        Count "count",
        Sum "sum",
        Avg "avg",
        Min "min",
        Max "max",
        /// A median or any other percentile.
        Median "median",
    }
}

keywords! {
    /// Something that a column's values can pass through on their way to a result.
    Step {
        /// They are mixed with another owner's.
        Union "union",
        /// Their rows are joined with another owner's.
        Join "join",
        /// They become the keys of groups.
        Group "group",
        /// Any of the five below, or a median.
        Aggregate "aggregate",
        Count "count",
        Sum "sum",
        Avg "avg",
        Min "min",
        Max "max",
    }
}

keywords! {
    /// What an owner may let others learn, for speed.
    Leak {
        RowCounts "row_counts",
        JoinSize "join_size",
        JoinMatches "join_matches",
        GroupSizes "group_sizes",
        Values "values",
        KeyCollisions "key_collisions",
    }
}

/// What can be blocked: a use, or a construct that needs no grant of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Use(Use),
    Window,
    Limit,
    /// `UNION`, `INTERSECT` or `EXCEPT`.
    Union,
}

impl Keyword for Operation {
    fn all() -> Vec<Operation> {
        let uses = Use::ALL.iter().copied().map(Operation::Use);
        uses.chain([Operation::Window, Operation::Limit, Operation::Union]).collect()
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Operation::Use(used) => used.name(),
            Operation::Window => "window",
            Operation::Limit => "limit",
            Operation::Union => "union",
        })
    }
}

impl Step {
    /// Returns whether passing `taken` counts as passing this step.
    pub fn is_met_by(self, taken: Step) -> bool {
        self == taken || (self == Step::Aggregate && !matches!(taken, Step::Union | Step::Join | Step::Group))
    }
}
