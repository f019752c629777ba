//! One sort serves every prefix of its key, and both sides of a self-join.
//!
//! Sound because rows that are sorted by a longer key are adjacent wherever they agree in its start, and because on the
//! same rows with the same keys, a row's matches are just its own run.

use orq_circuit::{Bit, Permutation};

use super::matcher::{Link, Side};
use super::order::secret_planes;
use super::{Lowering, Result};
use crate::rewrite::Rule;

impl Lowering<'_> {
    /// Some order in which rows with equal words are adjacent. A sort by a longer key that starts with it will do.
    pub(super) fn gathering_sort(&mut self, word: &[Bit], rows: usize) -> Result<Permutation> {
        let key = secret_planes(word);
        self.longer_sort(&key).map_or_else(|| self.sort_blocks(&key, &[rows]), Ok)
    }

    /// An earlier sort whose key has these planes on top.
    pub(super) fn longer_sort(&self, key: &[Bit]) -> Option<Permutation> {
        let earlier = self.sorts.iter().find(|sort| !key.is_empty() && sort.key.ends_with(key));
        earlier.map(|sort| sort.order).filter(|_| self.rules.fire(Rule::SortReuse))
    }

    pub(super) fn self_link(&mut self, [receiver, sender]: &[Side; 2]) -> Result<Option<Link>> {
        if receiver.word != sender.word || receiver.rows != sender.rows || !self.rules.fire(Rule::SortReuse) {
            return Ok(None);
        }
        let word = self.shortened(&sender.word, sender.rows);
        let order = self.gathering_sort(&word, sender.rows)?;
        let starts = self.run_starts(order, &word, sender.rows);
        self.reusable.push(order);
        self.note("runs of equal keys");
        Ok(Some(Link::Runs { order, starts, ends: self.run_ends(starts, sender.rows) }))
    }
}
