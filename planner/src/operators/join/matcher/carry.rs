//! Carries columns and aggregates from the senders to the receivers that match them.

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Int, Num, Vector};
use orq_cost::Pattern;

use super::alignment::Alignment;
use super::keys::JoinSide;
use super::lookup_table::LookupTable;
use super::neighbours::Neighbours;
use super::nested_loop::NestedLoop;
use super::parts_apart::Alignments;
use super::range_map::RangeJoin;
use super::runs::KeyRuns;
use crate::operators::reduce::{Combine, Partial, Reduction};
use crate::value::{Column, Movement, Origin};

#[derive(Clone, Debug)]
pub struct Matcher {
    pub(super) wiring: Wiring,
    pub receiver: JoinSide,
    /// Only the sender's usable rows send, and those are valid.
    pub sender: JoinSide,
}

/// The gates that a join algorithm has prepared from the keys, and that all columns share.
#[derive(Clone, Debug)]
pub(super) enum Wiring {
    Empty,
    Broadcast,
    Runs(KeyRuns),
    /// A table carries planes only.
    Table(LookupTable),
    NestedLoop(NestedLoop),
    Neighbours(Neighbours),
    Range(RangeJoin),
    Alignments(Alignments),
    Alignment(Alignment),
}

impl Matcher {
    /// The matcher for a receiver and a sender that have been aligned.
    pub fn along(alignment: Alignment, sides: [JoinSide; 2]) -> Matcher {
        let [receiver, sender] = sides;
        Matcher { wiring: Wiring::Alignment(alignment), receiver, sender }
    }

    /// For each receiver, the sums and XORs over its senders. What it says of `present` is their XOR too.
    pub fn sum(&self, graph: &Graph, partial: &Partial) -> Partial {
        self.carry(graph, &partial.masked(graph, self.sender.usable)).masked(graph, self.receiver.usable)
    }

    /// For each receiver, the column's value in its one sender. With none or several, it may be anything.
    pub fn fetch(&self, graph: &Graph, column: &Column) -> Column {
        let carry_number = |num: Num| self.carry(graph, &Partial::of_sum(num.masked(graph, self.sends()))).sum;
        let numbers: Option<&dyn Fn(Num) -> Num> = match &self.wiring {
            Wiring::Table(_) => None,
            Wiring::NestedLoop(pairs) if !pairs.carries_numbers() => None,
            _ => Some(&carry_number),
        };
        let grows = self.receiver.rows > self.sender.rows;
        let fetched = column.mapped(graph, grows, &|bit| self.fetch_plane(graph, bit), numbers);
        // The source with the fewest rows is the cheapest to rank and to fetch from.
        let earlier = column.origin.clone().filter(|origin| origin.rows <= self.sender.rows);
        let origin = earlier.or_else(|| Origin::at(column, self.sender.rows));
        let matcher = self.clone();
        Column {
            origin: origin.map(|origin| origin.then(move |graph, bit| matcher.fetch_plane(graph, bit))),
            ..fetched
        }
    }

    fn fetch_plane(&self, graph: &Graph, bit: Bit) -> Bit {
        let sent = Partial::of_word(graph, Bit::ZERO, vec![graph.and(bit, self.sends())], Combine::Xor);
        self.carry(graph, &sent).word[0]
    }

    /// With one sender and no key there is nothing to tell apart, so nothing to mask.
    fn sends(&self) -> Bit {
        let is_lone = matches!(self.wiring, Wiring::Broadcast) && self.sender.rows == 1;
        if is_lone { Bit::ONE } else { self.sender.usable }
    }

    /// Whether each receiver has a sender, if none has several.
    pub fn found(&self, graph: &Graph) -> Bit {
        self.sum(graph, &Partial::of_word(graph, Bit::ZERO, vec![Bit::ONE], Combine::Xor)).word[0]
    }

    /// Carries a partial aggregate that is already empty where a row does not send. A receiver that is not usable gets
    /// anything.
    fn carry(&self, graph: &Graph, partial: &Partial) -> Partial {
        match &self.wiring {
            Wiring::Empty => partial.emptied(graph),
            Wiring::Broadcast => {
                let sum = graph.total(partial.sum, self.sender.rows);
                let words = Partial { sum: graph.num(0), ..partial.clone() }.folded(graph, self.sender.rows, 1);
                Partial { sum, ..words }.moved(graph, Movement::Take(Pattern::Repeat { times: self.receiver.rows }))
            }
            Wiring::Runs(runs) => runs.carry(graph, partial),
            Wiring::Table(table) => partial.map(|bit| table.carry(graph, bit), |num| num),
            Wiring::NestedLoop(pairs) => {
                partial.map(|bit| pairs.carry_plane(graph, bit), |num| pairs.carry_number(graph, num))
            }
            Wiring::Neighbours(neighbours) => neighbours.carry(graph, partial),
            Wiring::Range(range) => range.carry(graph, partial),
            Wiring::Alignments(alignments) => alignments.carry(graph, partial),
            Wiring::Alignment(alignment) => alignment.carry(graph, partial),
        }
    }
}

/// For each receiver, an aggregate over the senders that `matcher` matches and `excluded` does not. No receiver has
/// more than `most` matches.
pub fn aggregate_matches(
    graph: &Graph,
    matcher: &Matcher,
    excluded: Option<&Matcher>,
    reduction: &Reduction,
    most: usize,
) -> Partial {
    let result = difference(graph, matcher, excluded, &|sends| reduction.start(graph, sends));
    // Trees and scans keep track of whether there was a row. A prefix sum does not, so the rows are counted.
    let is_tree = matches!(matcher.wiring, Wiring::Broadcast) && excluded.is_none();
    if is_tree || result.combine.needs_scan() {
        return result;
    }
    let ones = |sends| Partial::of_sum(graph.bits_to_arithmetic(&[graph.and(sends, reduction.counts)]));
    let count = difference(graph, matcher, excluded, &ones).sum;
    let is_empty = Int::from_num(graph, count, &BigInt::ZERO, &most.into()).is_zero(graph);
    Partial { present: graph.not(is_empty), ..result }
}

/// What `matcher` carries, less what `excluded` does. `sent` makes the partial aggregates of the rows that send.
fn difference(graph: &Graph, matcher: &Matcher, excluded: Option<&Matcher>, sent: &dyn Fn(Bit) -> Partial) -> Partial {
    let received =
        |matcher: &Matcher| matcher.carry(graph, &sent(matcher.sender.usable)).masked(graph, matcher.receiver.usable);
    let all = received(matcher);
    let Some(excluded) = excluded else { return all };
    let mut negated = received(excluded);
    negated.sum = graph.subtract(graph.num(0), negated.sum);
    all.followed_by(graph, &negated)
}
