//! What is known of a query that the policies allow.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_policy::{ColumnRef, Use};

use crate::context::Noise;

/// What an allowed query does with the owners' tables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    pub tables: BTreeSet<usize>,
    pub uses: BTreeMap<ColumnRef, BTreeSet<Use>>,
    /// The thresholds or the noise that apply, as the analyst is told of them.
    pub notices: Vec<String>,
    /// A noisy query must be charged to its owners before it runs.
    pub noise: Option<Noise>,
}

impl Verdict {
    /// Whether the other reads no further table, and makes no further use. An owner's review shows only these.
    pub(super) fn covers(&self, other: &Verdict) -> bool {
        let is_known = |(column, uses): (&ColumnRef, &BTreeSet<Use>)| {
            self.uses.get(column).is_some_and(|known| known.is_superset(uses))
        };
        self.tables.is_superset(&other.tables) && other.uses.iter().all(is_known)
    }

    pub fn uses_by_name(&self, schema: &Schema) -> BTreeMap<String, Vec<String>> {
        let names = |uses: &BTreeSet<Use>| uses.iter().map(Use::to_string).collect();
        self.uses.iter().map(|(column, uses)| (column.name(schema), names(uses))).collect()
    }
}
