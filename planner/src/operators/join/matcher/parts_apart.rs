//! Aligns a table's settled rows apart from its recent ones.
//!
//! The alignment of the settled rows then keeps its name when rows are appended, so the next join pays only for the
//! recent ones. The rule `parts-apart` is sound because a receiver's matches are those in each part of the senders.

use std::ops::Range;

use orq_catalog::SqlError;
use orq_circuit::{Graph, Vector};

use super::alignment::{Alignment, align, exists};
use super::key_columns::KeyColumns;
use super::keys::JoinSide;
use crate::operators::reduce::Partial;
use crate::operators::sort::Sorter;
use crate::physical::{LEFT, Method, Payload, RIGHT, Sweep};
use crate::rewrite::Rule;

/// An alignment for each stretch of the receivers with each of the senders.
#[derive(Clone, Debug)]
pub struct Alignments {
    receivers: Vec<Range<usize>>,
    senders: Vec<Range<usize>>,
    /// The alignments of one stretch of receivers are consecutive.
    alignments: Vec<Alignment>,
}

/// Some rows of a receiver and of a sender.
struct Stretches {
    sides: [JoinSide; 2],
    columns: Option<[KeyColumns; 2]>,
}

impl Stretches {
    fn of(
        graph: &Graph,
        sides: &[JoinSide; 2],
        columns: Option<&[KeyColumns; 2]>,
        rows: [&Range<usize>; 2],
    ) -> Stretches {
        let side = |side: usize| {
            let slice = |&bit: &_| graph.slice(bit, rows[side].start, rows[side].len());
            JoinSide {
                rows: rows[side].len(),
                word: sides[side].word.iter().map(slice).collect(),
                usable: sides[side].usable,
            }
        };
        let columns = columns.map(|columns| [LEFT, RIGHT].map(|side| columns[side].within(rows[side].clone())));
        Stretches { sides: [LEFT, RIGHT].map(side), columns }
    }

    fn sweep(&self, payload: Payload) -> Sweep {
        Sweep::to_carry(payload, self.sides.each_ref().map(|side| side.rows))
    }
}

/// Cuts each side whose key is a stored one after its table's settled rows.
fn cuts(sorter: &Sorter<'_>, sides: &[JoinSide; 2], columns: Option<&[KeyColumns; 2]>) -> [Vec<Range<usize>>; 2] {
    [LEFT, RIGHT].map(|side| {
        let rows = sides[side].rows;
        let stored = columns.and_then(|columns| columns[side].stored.as_ref());
        let settled = stored.and_then(|key| sorter.orders.context.parts[key.table].settled);
        let cut = settled.filter(|_| sorter.rules.allows(Rule::PartsApart)).map_or(rows, |settled| settled.rows);
        [0..cut, cut..rows].into_iter().filter(|rows| rows.start == 0 || !rows.is_empty()).collect()
    })
}

/// Whether the alignment of these sides' settled rows costs nothing: this query has it, or the parties have stored it.
pub fn is_aligned(sorter: &Sorter<'_>, sides: &[JoinSide; 2], columns: Option<&[KeyColumns; 2]>) -> bool {
    let [receivers, senders] = cuts(sorter, sides, columns);
    sorter.graph.tentatively(|| {
        let settled = Stretches::of(sorter.graph, sides, columns, [&receivers[0], &senders[0]]);
        exists(sorter, &settled.sides, settled.columns.as_ref(), settled.sweep(Payload::Sums))
    })
}

impl Alignments {
    pub fn new(
        sorter: &mut Sorter<'_>,
        sides: &[JoinSide; 2],
        columns: Option<&[KeyColumns; 2]>,
        payload: Payload,
    ) -> Result<Alignments, SqlError> {
        let [receivers, senders] = cuts(sorter, sides, columns);
        let mut alignments = Vec::new();
        for receiver in &receivers {
            for sender in &senders {
                let own = Stretches::of(sorter.graph, sides, columns, [receiver, sender]);
                alignments.push(align(sorter, &own.sides, own.columns.as_ref(), own.sweep(payload), None)?);
            }
        }
        if alignments.len() > 1 {
            sorter.rules.fire(Rule::PartsApart);
            sorter.recorder.note(Method::PartsApart);
        }
        Ok(Alignments { receivers, senders, alignments })
    }

    /// For each receiver, the aggregate over its senders.
    pub fn carry(&self, graph: &Graph, partial: &Partial) -> Partial {
        let mut received = Vec::new();
        for alignments in self.alignments.chunks(self.senders.len()) {
            let carry = |(alignment, rows): (&Alignment, &Range<usize>)| {
                alignment.carry(graph, &partial.within(graph, rows.clone()))
            };
            received.extend(alignments.iter().zip(&self.senders).map(carry).reduce(|a, b| a.plus(graph, &b)));
        }
        let plane = |bit: usize| self.joined(graph, received.iter().map(|own| own.word[bit]));
        Partial {
            present: self.joined(graph, received.iter().map(|own| own.present)),
            word: (0..partial.word.len()).map(plane).collect(),
            sum: self.joined(graph, received.iter().map(|own| own.sum)),
            combine: partial.combine.clone(),
        }
    }

    fn joined<V: Vector>(&self, graph: &Graph, vectors: impl Iterator<Item = V>) -> V {
        graph.concat(&Vec::from_iter(vectors.zip(self.receivers.iter().map(Range::len))))
    }
}
