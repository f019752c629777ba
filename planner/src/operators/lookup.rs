//! A join through a table with an entry for each value of a small key, which needs no sort.
//!
//! The key is split in two, and each half becomes one-hot planes. Senders write into the table and receivers read it
//! by inner products over the low half, so a row pays about the square root of the domain. Sound because at most one
//! sender that counts has each key, and the others send zero.

use orq_circuit::{Bit, Graph};

use super::Lowering;
use super::matcher::{Cargo, Side};
use crate::rewrite::Rule;

/// Larger tables take too many nodes to plan.
const MAX_CELLS: usize = 1 << 20;

#[derive(Clone, Debug)]
struct Selectors {
    rows: usize,
    low: Vec<Bit>,
    high: Vec<Bit>,
}

#[derive(Clone, Debug)]
pub struct Table {
    receiver: Selectors,
    sender: Selectors,
}

impl Table {
    pub fn carry(&self, graph: &Graph, plane: Bit) -> Bit {
        let Table { receiver, sender } = self;
        graph.and_sum(sender.high.iter().zip(&receiver.high).map(|(&writes, &reads)| {
            let entries = graph.tabulate(&sender.low, graph.and(plane, writes), sender.rows);
            (reads, graph.lookup(&receiver.low, entries, receiver.rows))
        }))
    }
}

impl Lowering<'_> {
    /// The price of carrying `planes` through a table, with the best width for the low half.
    pub(super) fn table_price(&self, rows: [usize; 2], domain: usize, planes: usize) -> Option<(f64, usize)> {
        if domain.saturating_mul(planes) > MAX_CELLS || !self.rules.allows(Rule::LookupJoin) {
            return None;
        }
        let gates = |low: usize| domain.min(1 << low) + domain.div_ceil(1 << low) * (planes + 1);
        let low = (0..=orq_cost::bits_for(domain) as usize).min_by_key(|&low| gates(low))?;
        let rows = rows[0] as f64 + rows[1] as f64;
        let cells = (domain * planes) as f64;
        Some(((rows * gates(low) as f64 + cells) * self.prices.gate + rows * cells * self.prices.entry, low))
    }

    /// A table for these sides, if it can carry the cargo and is cheaper than an alignment.
    pub(super) fn lookup_table(&mut self, sides: &[Side; 2], domain: usize, cargo: Cargo) -> Option<Table> {
        let (Cargo::Planes(planes), rows) = (cargo, [sides[0].rows, sides[1].rows]) else { return None };
        let (price, low) = self.table_price(rows, domain, planes)?;
        if price >= self.alignment_price(rows, sides[0].word.len(), planes, self.is_aligned(sides)) {
            return None;
        }
        self.rules.fire(Rule::LookupJoin);
        self.note(format!("lookup in {domain} entries"));
        let [receiver, sender] = sides.each_ref().map(|side| {
            let (low_half, high_half) = side.word.split_at(low.min(side.word.len()));
            let low_values = domain.min(1 << low_half.len());
            let low = self.graph.one_hot(low_half, low_values);
            let high = self.graph.one_hot(high_half, domain.div_ceil(1 << low_half.len()));
            Selectors { rows: side.rows, low, high }
        });
        Some(Table { receiver, sender })
    }
}
