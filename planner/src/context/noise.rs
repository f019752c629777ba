//! What a noisy query spends, and how far its answer may be off.

use std::collections::BTreeMap;

use orq_catalog::Decimal;
use orq_policy::PrivacyLoss;
use serde_json::{Map, Value, json};

/// The differential privacy of one answer. All of it follows from public facts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Noise {
    /// At most so many rows of one person count in each aggregate.
    pub max_rows_per_person: u32,
    /// Each column of the result that is a count or a sum has its margin.
    pub margins: Vec<Margin>,
    /// Each of the owners is charged this much.
    #[doc(hidden)]
    pub charge: PrivacyLoss,
    #[doc(hidden)]
    pub owners: Vec<String>,
    /// Each protected table has the columns that name a person.
    pub(crate) persons: BTreeMap<usize, Vec<usize>>,
    /// Each line says what would narrow the margins.
    pub(crate) advice: Vec<String>,
}

/// How far the cells of one column may be off.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Margin {
    /// This is the name of the result's column.
    pub column: String,
    /// 95% of the cells are within this distance of the answer over the capped rows.
    pub margin: Decimal,
    /// One person moves the cells of one grouping by at most this much in all.
    pub sensitivity: Decimal,
}

impl Noise {
    /// The epsilon that the query spends.
    pub fn epsilon(&self) -> f64 {
        self.charge.epsilon.to_f64()
    }

    /// The delta that the query spends. It is zero if every group has a public domain.
    pub fn delta(&self) -> f64 {
        self.charge.delta.to_f64()
    }

    /// The object that `--format json` has under `noise`.
    pub fn to_json(&self) -> String {
        self.json().to_string()
    }

    pub(crate) fn json(&self) -> Value {
        // Two columns may have one name, and the wider margin is then true of both.
        let mut widest: BTreeMap<&str, f64> = BTreeMap::new();
        for Margin { column, margin, .. } in &self.margins {
            let known = widest.entry(column).or_default();
            *known = known.max(margin.to_f64());
        }
        let margins = Map::from_iter(widest.into_iter().map(|(column, margin)| (column.to_owned(), number(margin))));
        json!({
            "epsilon": number(self.epsilon()),
            "delta": number(self.delta()),
            "max_rows_per_person": self.max_rows_per_person,
            "margins": margins,
        })
    }
}

/// A whole number is written without a point.
fn number(value: f64) -> Value {
    let whole = value as u64;
    if whole as f64 == value { json!(whole) } else { json!(value) }
}
