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
    pub fn uses_by_name(&self, schema: &Schema) -> BTreeMap<String, Vec<String>> {
        let names = |uses: &BTreeSet<Use>| uses.iter().map(Use::to_string).collect();
        self.uses.iter().map(|(column, uses)| (column.name(schema), names(uses))).collect()
    }
}
