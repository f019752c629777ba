//! A long key is matched by a public random linear map of its planes, which is local.
//!
//! Sound up to a collision, since the parties toss the map after the rows and the query are fixed. It serves equality
//! and never order.

use orq_circuit::Bit;
use orq_cost::bits_for;

use super::Lowering;
use super::order::secret_planes;
use crate::rewrite::Rule;

/// Any two of `n` keys collide under a hash of `2 log n` plus this many bits with a chance below `2^-49`, which
/// leaves `2^-40` for a query with 512 hashed sorts.
const HASH_SECURITY_BITS: u32 = 48;

impl Lowering<'_> {
    /// The planes that [`shortened`](Lowering::shortened) leaves of a word.
    pub(super) fn short_width(&self, width: usize, rows: usize) -> usize {
        let hash = (HASH_SECURITY_BITS + 2 * bits_for(rows)) as usize;
        if self.rules.allows(Rule::HashKeys) { width.min(hash) } else { width }
    }

    /// A word that is equal where `word` is, for matching and not for order.
    pub(super) fn shortened(&self, word: &[Bit], rows: usize) -> Vec<Bit> {
        let key = secret_planes(word);
        let width = self.short_width(key.len(), rows);
        if width < key.len() && self.rules.fire(Rule::HashKeys) { self.graph.digest(&key, width as u32) } else { key }
    }
}
