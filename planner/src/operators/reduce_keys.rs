//! Keys that other keys determine are left out of a grouping's or an order's word.
//!
//! Sound because rows that agree in the earlier keys agree in these too, so they neither split a group nor break a tie.

use orq_circuit::Bit;

use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{ColumnId, SortKey};
use crate::rewrite::Rule;

impl Lowering<'_> {
    /// The keys without those that the rest determine, since rows that agree in the rest agree in these.
    pub(super) fn independent_keys(&self, relation: &Relation, keys: &[ColumnId]) -> Vec<ColumnId> {
        let mut kept: Vec<ColumnId> =
            keys.iter().enumerate().filter(|(at, id)| !keys[..*at].contains(id)).map(|(_, &id)| id).collect();
        let mut widest_first = kept.clone();
        widest_first.sort_by_key(|id| std::cmp::Reverse(relation.columns[id].width()));
        for id in widest_first {
            let rest: Vec<ColumnId> = kept.iter().copied().filter(|&other| other != id).collect();
            if relation.determined(&rest, &[]).contains(&id) && self.rules.fire(Rule::ReduceKeys) {
                kept = rest;
            }
        }
        kept
    }

    /// A word that is equal in the valid rows of one group, and sorts them before all invalid rows.
    pub(super) fn group_word(&self, relation: &Relation, keys: &[ColumnId]) -> Vec<Bit> {
        let keys = self.independent_keys(relation, keys);
        let word: Vec<Bit> =
            keys.iter().rev().flat_map(|id| relation.columns[id].key(self.graph, false, false)).collect();
        [self.shortened(&word, relation.rows), vec![self.graph.not(relation.valid)]].concat()
    }

    /// A word in the order of `keys`, among rows that agree in `fixed`.
    pub(super) fn order_word(
        &mut self,
        relation: &mut Relation,
        fixed: &[ColumnId],
        keys: &[SortKey],
    ) -> Result<(Vec<Bit>, Vec<ColumnId>)> {
        let mut ids = fixed.to_vec();
        let mut word = Vec::new();
        for key in keys {
            let id = self.column_of(relation, &key.expr)?;
            if !(relation.determined(&ids, &[]).contains(&id) && self.rules.fire(Rule::ReduceKeys)) {
                word.splice(0..0, relation.columns[&id].key(self.graph, key.descending, key.nulls_first));
            }
            ids.push(id);
        }
        Ok((word, ids.split_off(fixed.len())))
    }
}
