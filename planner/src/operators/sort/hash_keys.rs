//! A long key is matched by a public random linear map of its planes, which is local.
//!
//! The rule is sound up to a collision, since the parties toss the map after the rows and the query are fixed. It
//! serves equality and never order.

use orq_circuit::{Bit, Graph};

use super::runs::secret_planes;
use crate::physical::hashed_width;
use crate::rewrite::{Rule, Rules};

/// A word that is equal where `word` is, and may be shorter.
pub fn matching_word(graph: &Graph, rules: &Rules, word: &[Bit], rows: usize) -> Vec<Bit> {
    let key = secret_planes(word);
    let width = hashed_width(rules, key.len(), rows);
    if width < key.len() && rules.fire(Rule::HashKeys) { graph.digest(&key, width as u32) } else { key }
}
