//! A fused ripple comparator. Its gates and messages are those of plain ANDs, in one pass over memory for each bit.

use std::ops::Range;

use orq_cost::Gate;

use super::party::{NEXT, PREVIOUS, Rep3};
use crate::error::Result;
use crate::processor::{CacheLine, with_vectors};
use crate::share::{Bits, ComparisonPlanes, TILE_ROWS};

/// This many tiles are worked on at once, within the first cache.
const BLOCK: usize = 64;

impl Rep3 {
    pub(super) fn ripple_through(
        &mut self,
        keys: &ComparisonPlanes,
        bits: Range<usize>,
        answer: &Bits,
    ) -> Result<Bits> {
        let rows = keys.pairs();
        let mut answers = vec![[CacheLine::default(); 2]; rows.div_ceil(TILE_ROWS)];
        for slot in [PREVIOUS, NEXT] {
            let words = answers.iter_mut().flat_map(|answer| &mut answer[slot]);
            for (word, given) in words.zip(answer.component(slot)) {
                *word = *given;
            }
        }
        // What the next party sent for one bit is added on the way through the following one, which reuses its buffer.
        let mut message = vec![0; rows.div_ceil(8)];
        let mut block = [CacheLine::default(); BLOCK];
        for bit in bits {
            self.session.count_gate(Gate::And { rows, terms: 1 });
            let pieces = answers.chunks_mut(BLOCK).zip(message.chunks_mut(size_of_val(&block)));
            for (first, (answers, message)) in (0..).step_by(BLOCK).zip(pieces) {
                bytemuck::cast_slice_mut(&mut block)[..message.len()].copy_from_slice(message);
                with_vectors(
                    #[inline(always)]
                    || {
                        for (tile, (answer, line)) in (first..).zip(answers.iter_mut().zip(&mut block)) {
                            step(answer, line, keys.lines(bit, tile, PREVIOUS), keys.lines(bit, tile, NEXT));
                        }
                    },
                );
                let own = &mut bytemuck::cast_slice_mut(&mut block)[..message.len()];
                self.add_zero_sharing(own);
                message.copy_from_slice(own);
                for (answer, line) in answers.iter_mut().zip(&block) {
                    for (word, change) in answer[PREVIOUS].iter_mut().zip(line) {
                        *word ^= change;
                    }
                }
            }
            message = self.pass_around(message)?;
        }
        let mut answer = Bits::zero(2, rows);
        answer.read(NEXT, &mut &message[..]);
        answer.xor_assign(&Bits::from_lines(2, rows, |tile, slot| answers[tile][slot]));
        Ok(answer)
    }
}

/// Adds `line` to the answer's next component. Then sets it to this party's terms of `differs AND (right XOR answer)`.
#[inline(always)]
fn step(
    answer: &mut [CacheLine; 2],
    line: &mut CacheLine,
    [differs0, right0]: [CacheLine; 2],
    [differs1, right1]: [CacheLine; 2],
) {
    for word in 0..line.len() {
        answer[NEXT][word] ^= line[word];
        let change0 = right0[word] ^ answer[PREVIOUS][word];
        let change1 = right1[word] ^ answer[NEXT][word];
        line[word] = differs0[word] & (change0 ^ change1) ^ differs1[word] & change0;
    }
}
