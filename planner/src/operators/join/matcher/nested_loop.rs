//! A join with a tiny side, each of whose rows is compared with all rows of the other. It needs no sort.
//!
//! The large side's key is expanded to one-hot digits once, and a comparison then takes a lookup for each digit. The
//! rule `lookup-join` is sound here because each pair is tested, and the senders that must not count send zero.

use orq_circuit::{Bit, Graph, Num, Vector};
use orq_cost::DIGIT_BITS;

use super::keys::JoinSide;
use crate::physical::{LEFT, RIGHT};

#[derive(Clone, Debug)]
pub struct NestedLoop {
    /// For each row of the tiny side, the rows of the large side that have its key.
    matches: Vec<Bit>,
    large_rows: usize,
    receiver_is_tiny: bool,
}

impl NestedLoop {
    pub fn new(graph: &Graph, sides: &[JoinSide; 2]) -> NestedLoop {
        let receiver_is_tiny = sides[LEFT].rows < sides[RIGHT].rows;
        let [tiny, large] = if receiver_is_tiny { [LEFT, RIGHT] } else { [RIGHT, LEFT] }.map(|side| &sides[side]);
        let mut same_digits = vec![Vec::new(); tiny.rows];
        for (ours, theirs) in tiny.word.chunks(DIGIT_BITS).zip(large.word.chunks(DIGIT_BITS)) {
            let values = 1 << ours.len();
            let ours = graph.one_hot(ours, values);
            let theirs = graph.one_hot(theirs, values);
            for (row, same) in same_digits.iter_mut().enumerate() {
                let digit = graph.concat(&Vec::from_iter(ours.iter().map(|&is| (graph.slice(is, row, 1), 1))));
                same.push(graph.lookup(&theirs, digit, large.rows));
            }
        }
        let matches = same_digits.into_iter().map(|same| graph.all(same)).collect();
        NestedLoop { matches, large_rows: large.rows, receiver_is_tiny }
    }

    /// For each receiver, the XOR of the plane over its senders.
    pub fn carry_plane(&self, graph: &Graph, plane: Bit) -> Bit {
        if self.receiver_is_tiny {
            graph.tabulate(&self.matches, plane, self.large_rows)
        } else {
            graph.lookup(&self.matches, plane, self.large_rows)
        }
    }

    /// Only a tiny receiver gets numbers.
    pub fn carries_numbers(&self) -> bool {
        self.receiver_is_tiny
    }

    /// For each receiver, the sum over its senders.
    pub fn carry_number(&self, graph: &Graph, num: Num) -> Num {
        if num == Num::zero(graph) {
            return num;
        }
        let sum = |&matches: &Bit| (graph.dot(graph.bits_to_arithmetic(&[matches]), num, self.large_rows), 1);
        graph.concat(&Vec::from_iter(self.matches.iter().map(sum)))
    }
}
