//! A join through a table with an entry for each value of a small key, which needs no sort.
//!
//! The key is split in two, and each half becomes one-hot planes. Senders write into the table and receivers read it
//! by inner products over the low half, so a row pays about the square root of the domain. The rule is sound because at
//! most one sender that counts has each key, and the others send zero.

use orq_circuit::{Bit, Graph};

use super::keys::JoinSide;

#[derive(Clone, Debug)]
pub struct LookupTable {
    receiver: Selectors,
    sender: Selectors,
}

/// The one-hot planes of both halves of a side's key.
#[derive(Clone, Debug)]
struct Selectors {
    rows: usize,
    low: Vec<Bit>,
    high: Vec<Bit>,
}

impl LookupTable {
    pub fn new(graph: &Graph, sides: &[JoinSide; 2], entries: usize, low_bits: usize) -> LookupTable {
        let [receiver, sender] = sides.each_ref().map(|side| {
            let (low_half, high_half) = side.word.split_at(low_bits.min(side.word.len()));
            let low_values = 1 << low_half.len();
            let low = graph.one_hot(low_half, entries.min(low_values));
            let high = graph.one_hot(high_half, entries.div_ceil(low_values));
            Selectors { rows: side.rows, low, high }
        });
        LookupTable { receiver, sender }
    }

    /// For each receiver, its sender's bit of the plane.
    pub fn carry(&self, graph: &Graph, plane: Bit) -> Bit {
        let LookupTable { receiver, sender } = self;
        graph.and_sum(sender.high.iter().zip(&receiver.high).map(|(&writes, &reads)| {
            let entries = graph.tabulate(&sender.low, graph.and(plane, writes), sender.rows);
            (reads, graph.lookup(&receiver.low, entries, receiver.rows))
        }))
    }
}
