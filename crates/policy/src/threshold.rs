//! Thresholds, which withhold what stands on too few people or owners.

use std::fmt;

use orq_catalog::Schema;

use crate::audience::Audience;
use crate::policy::Person;

/// An aggregation threshold: each aggregate over a table must stand on enough of what is `counted`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Threshold {
    pub counted: Counted,
    pub strictness: Strictness,
    pub to: Audience,
}

/// What a threshold counts, and so protects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counted {
    People(Person),
    /// The owners of the table's rows, other than the analyst.
    Owners {
        table: usize,
    },
}

/// What a threshold asks of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Strictness {
    pub at_least: u32,
    /// The dominance rule: no owner may have more than this of what they contribute together.
    pub max_share: Option<Share>,
}

/// A part of a whole, in millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(u32);

impl Counted {
    pub fn table(&self) -> usize {
        match self {
            Counted::People(person) => person.table,
            Counted::Owners { table } => *table,
        }
    }

    pub fn is_owners(&self) -> bool {
        matches!(self, Counted::Owners { .. })
    }

    /// Returns a name such as `claims.patient`, or `loans` for its owners.
    pub fn name(&self, schema: &Schema) -> String {
        match self {
            Counted::People(person) => person.name(schema),
            Counted::Owners { table } => schema.tables[*table].name.clone(),
        }
    }

    pub fn singular(&self) -> &'static str {
        if self.is_owners() { "owner" } else { "person" }
    }

    pub fn plural(&self) -> &'static str {
        if self.is_owners() { "owners" } else { "people" }
    }

    /// Says how many must stand behind a cell, such as "3 distinct staff.id" or "2 other owners of loans".
    pub fn in_words(&self, at_least: u32, schema: &Schema) -> String {
        let name = self.name(schema);
        match self {
            Counted::People(_) => format!("{at_least} distinct {name}"),
            Counted::Owners { .. } if at_least == 1 => format!("1 other owner of {name}"),
            Counted::Owners { .. } => format!("{at_least} other owners of {name}"),
        }
    }
}

impl Strictness {
    /// Returns what meets both.
    pub fn and(self, other: Strictness) -> Strictness {
        let max_share = self.max_share.into_iter().chain(other.max_share).min();
        Strictness { at_least: self.at_least.max(other.at_least), max_share }
    }
}

impl Share {
    const WHOLE: u32 = 1_000_000;

    /// Says which numbers [`Share::new`] takes, for a message.
    pub const ALLOWED: &str = "a number above 0 and up to 1, such as 0.7, with at most six digits after the point";

    pub fn new(value: f64) -> Option<Share> {
        let millionths = (value * f64::from(Share::WHOLE)).round() as u32;
        let is_exact = f64::from(millionths) / f64::from(Share::WHOLE) == value;
        (is_exact && (1..=Share::WHOLE).contains(&millionths)).then_some(Share(millionths))
    }

    /// Returns the numerator, and the least power of ten that serves as the denominator.
    pub fn fraction(self) -> (u32, u32) {
        let mut unit = Share::WHOLE;
        while !self.0.is_multiple_of(unit) {
            unit /= 10;
        }
        (self.0 / unit, Share::WHOLE / unit)
    }

    /// Returns the fewest owners of whom none need have more than this share.
    pub fn fewest_owners(self) -> u32 {
        Share::WHOLE.div_ceil(self.0)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / f64::from(Share::WHOLE / 100))
    }
}
