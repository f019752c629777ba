//! The oblivious expansion of rows: each takes a run of consecutive slots, as long as a secret number says.

use num_bigint::BigInt;
use orq_catalog::SqlError;
use orq_circuit::{Bit, Int, Num};
use orq_cost::bits_for;

use super::matcher::{BandWords, EndWord, JoinSide, Matcher, align};
use crate::operators::lowering::Lowering;
use crate::operators::sort::Sorter;
use crate::physical::Sweep;

/// The runs of some rows, which follow each other in the rows' order.
pub struct SlotRuns {
    pub rows: usize,
    pub lengths: Num,
    /// The runs end at this slot or before it, unless the query fails.
    pub last_end: usize,
}

impl SlotRuns {
    /// A matcher that carries from each row to its slots, of which there are `slots`. A band join finds them.
    pub fn fill(&self, sorter: &mut Sorter<'_>, slots: usize) -> Result<Matcher, SqlError> {
        let graph = sorter.graph;
        let width = bits_for(self.last_end.max(slots) + 1) as usize;
        let ends = graph.running_sum(self.lengths, self.rows);
        let low =
            EndWord { word: graph.arithmetic_to_bits(graph.subtract(ends, self.lengths), width), is_strict: false };
        let high = EndWord { word: graph.arithmetic_to_bits(ends, width), is_strict: true };
        let has_run = graph.less_words(&low.word, &high.word);
        let mut point = graph.row_bits(slots);
        point.resize(width, Bit::ZERO);
        let keyless = |rows, usable| JoinSide { rows, word: Vec::new(), usable };
        let sides = [keyless(slots, Bit::ONE), keyless(self.rows, has_run)];
        let alignment = align(sorter, &sides, None, Sweep::Spread, Some(&BandWords { point, low, high }))?;
        Ok(Matcher::along(alignment, sides))
    }
}

/// Fails the query if the count of `matches`, which cannot pass `most`, is above `bound`.
pub fn require_at_most(cx: &mut Lowering<'_>, matches: Num, most: &BigInt, bound: usize) {
    let matches = Int::from_num(cx.graph, matches, &BigInt::ZERO, most);
    let overflows = Int::constant(bound).less(cx.graph, &matches);
    if overflows != Bit::ZERO {
        cx.overflows.push(overflows);
    }
    let message =
        format!("a join has more rows than max_join_rows allows ({bound}); raise it with SET max_join_rows = N");
    cx.evaluator.fail_if(overflows, SqlError::limit(message));
}
