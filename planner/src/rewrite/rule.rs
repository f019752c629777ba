//! The names of the optimiser's rules, by which each can be turned off, and the record of those that fired.

use std::cell::RefCell;
use std::collections::BTreeSet;

macro_rules! rules {
    ($($variant:ident $name:literal $summary:literal,)*) => {
        /// An optimisation that can be turned off without changing any answer. Rules come and go between releases, so
        /// they are known by name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc(hidden)] $variant,)*
        }

        impl Rule {
            /// Every rule of this release.
            pub const ALL: &[Rule] = &[$(Rule::$variant,)*];

            /// Returns the name that it parses from. Names may change between releases.
            pub fn name(self) -> &'static str {
                match self { $(Rule::$variant => $name,)* }
            }

            /// What it does, in a sentence.
            pub fn summary(self) -> &'static str {
                match self { $(Rule::$variant => $summary,)* }
            }
        }
    };
}

rules! {
    PullUpCorrelation "pull-up-correlation" "A subquery's correlated conditions become those of a join.",
    FuseGroupJoin "fuse-group-join" "A grouping and the join on its keys share one alignment.",
    FactorOr "factor-or" "Conditions common to all branches of an OR move out of it.",
    FilterPushdown "filter-pushdown" "A condition moves to the table that it reads.",
    ConstantPushdown "constant-pushdown" "A condition that fixes a column moves below groupings and unions.",
    SubqueryPushdown "subquery-pushdown" "A subquery moves to the table that it is correlated with.",
    EagerProjection "eager-projection" "Columns and subqueries that nothing reads are neither shared nor planned.",
    CommonSubplans "common-subplans" "What two parts of a query compute alike is computed once.",
    PreAggregate "pre-aggregate" "A side of a join that is only aggregated is summed for each row of the other.",
    GroupBothSides "group-both-sides" "A group key with a small domain moves across a many-to-many join.",
    DeferRepeats "defer-repeats" "A table that only repeats a join's rows is counted, and the copies are made last.",
    JoinOrder "join-order" "Joins are ordered by cost, over bushy trees.",
    EvaluateAtSource "evaluate-at-source" "An expression on one table is computed before that table is joined.",
    PullUpPredicates "pull-up-predicates" "Equalities beyond those that find one row are tested after the join.",
    UniqueJoin "unique-join" "Keys that are unique on both sides are joined by comparing neighbours.",
    LookupJoin "lookup-join" "A key with a small domain is joined through a table, and a tiny table by a nested loop.",
    BandJoin "band-join" "Inequalities and bands are joined by one sort.",
    SplitOr "split-or" "A join on an OR is made of one join for each branch.",
    BestMatch "best-match" "A row's first match in some order is found without forming its pairs.",
    SortReuse "sort-reuse" "A self-join sorts its rows once, and one sort serves each prefix of its key.",
    MergeRuns "merge-runs" "An alignment whose larger side is sorted already is made by a merge.",
    RangeJoin "range-join" "A key with a dense range is joined through that range, along its owners' maps.",
    OwnerOrders "owner-orders" "Rows that their owners have sorted are merged or grouped with no sort.",
    PartsApart "parts-apart" "A table's recent rows are joined apart from its settled ones, whose alignment stays stored.",
    KeysInPlace "keys-in-place" "Wide group keys stay in their rows, and the aggregates move to them.",
    ReduceKeys "reduce-keys" "Keys that other keys determine are left out of groupings and sorts.",
    FinestSet "finest-set" "A coarser grouping set is computed from the few groups of the finest.",
    GroupByDomain "group-by-domain" "Keys with a small domain get one row for each value.",
    NarrowRanges "narrow-ranges" "A filter narrows the ranges and domains of the columns that it compares.",
    CrossMultiply "cross-multiply" "A quotient is compared with a constant by multiplying, with no division.",
    Trim "trim" "Dummy rows are dropped where keys and domains bound the real ones.",
    TopK "top-k" "A limit selects its rows without sorting the rest.",
    LateFetch "late-fetch" "Wide columns and costly outputs wait until a limit has chosen its rows.",
    HashKeys "hash-keys" "Long keys are matched by a random hash.",
    RankText "rank-text" "Text and sort keys from a smaller table travel as their ranks.",
    DualSharing "dual-sharing" "Sums and products use the arithmetic shares that owners send beside the bits.",
    ShallowCircuits "shallow-circuits" "Circuits on few rows spend more gates for fewer rounds.",
    AnalystFinishes "analyst-finishes" "The analyst does the last sort, and steps that can be undone from the result.",
    RankKeys "rank-keys" "An online owner's group keys travel as one rank, and are fetched last.",
    PublicFilters "public-filters" "Online owners drop the rows that fail filters on public columns.",
    AlignPublicKeys "align-public-keys" "Online owners put their rows side by side for a join on public keys.",
    PredicateTransfer "predicate-transfer" "Online owners drop the rows whose public keys have no match along a chain of joins.",
}

impl std::str::FromStr for Rule {
    type Err = String;

    fn from_str(name: &str) -> Result<Rule, String> {
        let wanted = name.trim().to_lowercase().replace('_', "-");
        Rule::ALL.iter().copied().find(|rule| rule.name() == wanted).ok_or_else(|| {
            let names: Vec<&str> = Rule::ALL.iter().map(|rule| rule.name()).collect();
            format!("there is no rule `{name}`; the rules are {}", names.join(", "))
        })
    }
}

/// Which rules are on, and which have fired.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    disabled: Vec<Rule>,
    fired: RefCell<BTreeSet<Rule>>,
}

impl Rules {
    pub fn without(disabled: &[Rule]) -> Rules {
        Rules { disabled: disabled.to_vec(), ..Rules::default() }
    }

    pub fn allows(&self, rule: Rule) -> bool {
        !self.disabled.contains(&rule)
    }

    /// Whether the rule is on. Ask last, once it is known to apply: this records that it fired.
    pub fn fire(&self, rule: Rule) -> bool {
        if self.allows(rule) {
            self.fired.borrow_mut().insert(rule);
        }
        self.allows(rule)
    }

    pub fn fired(&self) -> Vec<Rule> {
        self.fired.borrow().iter().copied().collect()
    }
}
