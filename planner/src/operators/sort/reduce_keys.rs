//! Builds the words that groupings and orders sort by. Keys that other keys determine are left out.
//!
//! The rule is sound because rows that agree in the earlier keys agree in these too, so they neither split a group nor
//! break a tie.

use std::cmp::Reverse;

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph};

use super::hash_keys::matching_word;
use crate::logical::{ColumnId, SortKey};
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::rewrite::{Rule, Rules};

/// The keys without those that the rest determine. The widest are left out first.
pub fn independent_keys(rules: &Rules, relation: &Relation, keys: &[ColumnId]) -> Vec<ColumnId> {
    let mut kept = Vec::new();
    for &id in keys {
        if !kept.contains(&id) {
            kept.push(id);
        }
    }
    let mut widest_first = kept.clone();
    widest_first.sort_by_key(|id| Reverse(relation.columns[id].width()));
    for id in widest_first {
        let rest: Vec<ColumnId> = kept.iter().copied().filter(|&other| other != id).collect();
        if relation.determined(&rest, &[]).contains(&id) && rules.fire(Rule::ReduceKeys) {
            kept = rest;
        }
    }
    kept
}

/// A word that is equal in the valid rows of one group, and sorts them before all invalid rows.
pub fn group_word(graph: &Graph, rules: &Rules, relation: &Relation, keys: &[ColumnId]) -> Vec<Bit> {
    let keys = independent_keys(rules, relation, keys);
    let planes: Vec<Bit> = keys.iter().rev().flat_map(|id| relation.columns[id].key(graph, false, false)).collect();
    let mut word = matching_word(graph, rules, &planes, relation.rows);
    word.push(graph.not(relation.valid));
    word
}

/// One key of a sort.
#[derive(Clone, Copy)]
pub struct KeyPart {
    pub column: ColumnId,
    pub descending: bool,
    pub nulls_first: bool,
}

pub struct OrderWord {
    pub word: Vec<Bit>,
    /// The keys that the word is made of.
    pub parts: Vec<KeyPart>,
    /// The columns that hold the keys.
    pub columns: Vec<ColumnId>,
}

/// A word in the order of `keys`, among rows that agree in `fixed`.
pub fn order_word(
    evaluator: &mut Evaluator<'_>,
    relation: &mut Relation,
    fixed: &[ColumnId],
    keys: &[SortKey],
) -> Result<OrderWord, SqlError> {
    let mut earlier = fixed.to_vec();
    let mut word = Vec::new();
    let mut parts = Vec::new();
    for key in keys {
        let id = evaluator.column_of(relation, &key.expr)?;
        let is_left_out = relation.determined(&earlier, &[]).contains(&id) && evaluator.rules.fire(Rule::ReduceKeys);
        if !is_left_out {
            word.splice(0..0, relation.columns[&id].key(evaluator.graph, key.descending, key.nulls_first));
            parts.push(KeyPart { column: id, descending: key.descending, nulls_first: key.nulls_first });
        }
        earlier.push(id);
    }
    Ok(OrderWord { word, parts, columns: earlier.split_off(fixed.len()) })
}
