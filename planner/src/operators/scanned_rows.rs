//! The rows of a table that one scan reads, and their owners.

use std::ops::Range;

use orq_circuit::{Bit, Graph, Vector};

use crate::context::PartLabel;
use crate::logical::{Constant, PartFilter};
use crate::value::Column;

/// Each stretch takes a node for each plane. Beyond so many, the rows between them stay, as dummies.
const MAX_STRETCHES: usize = 32;

pub struct ScannedRows<'a> {
    /// The scan has the rows of these parts.
    parts: Vec<&'a PartLabel>,
    stretches: Vec<Range<usize>>,
    /// This is clear in the rows of parts that the scan has and must not give.
    pub wanted: Bit,
}

impl<'a> ScannedRows<'a> {
    pub fn all(rows: usize, labels: &'a [PartLabel]) -> ScannedRows<'a> {
        ScannedRows { parts: labels.iter().collect(), stretches: std::iter::once(0..rows).collect(), wanted: Bit::ONE }
    }

    /// A table's parts are those that any scan of the query reads, so this one may pass over some.
    pub fn passing(graph: &Graph, rows: usize, labels: &'a [PartLabel], filter: &PartFilter) -> ScannedRows<'a> {
        let passes = filter.passes(labels);
        if !passes.contains(&false) {
            return ScannedRows::all(rows, labels);
        }
        let mut parts = Vec::new();
        let mut stretches: Vec<Range<usize>> = Vec::new();
        let mut start = 0;
        for (label, &passes) in labels.iter().zip(&passes) {
            let end = start + label.rows;
            if passes {
                parts.push(label);
                match stretches.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => stretches.push(start..end),
                }
            }
            start = end;
        }
        if stretches.len() <= MAX_STRETCHES {
            return ScannedRows { parts, stretches, wanted: Bit::ONE };
        }
        ScannedRows { wanted: by_part(graph, labels.iter(), &passes), ..ScannedRows::all(rows, labels) }
    }

    pub fn count(&self) -> usize {
        self.stretches.iter().map(Range::len).sum()
    }

    /// Takes these rows from a vector of the whole table.
    pub fn of<V: Vector>(&self, graph: &Graph, vector: V) -> V {
        if let [only] = &self.stretches[..] {
            return graph.slice(vector, only.start, only.len());
        }
        let slices = self.stretches.iter().map(|rows| (graph.slice(vector, rows.start, rows.len()), rows.len()));
        graph.concat(&Vec::from_iter(slices))
    }

    /// Each row's owner follows from public facts, so no owner has a say in it.
    pub fn owners(&self, graph: &Graph) -> Column {
        let parts = Vec::from_iter(self.parts.iter().copied().filter(|part| part.rows > 0));
        if parts.is_empty() {
            return Column::constant(graph, &Constant::Text(String::new()));
        }
        let names = Vec::from_iter(parts.iter().map(|part| Constant::Text(part.owner.clone())));
        Column::by_case(&names, &|values| by_part(graph, parts.iter().copied(), values))
    }
}

/// Makes the plane that has one of the values in all rows of each part.
fn by_part<'a>(graph: &Graph, parts: impl Iterator<Item = &'a PartLabel>, values: &[bool]) -> Bit {
    let mut runs: Vec<(Bit, usize)> = Vec::new();
    for (part, &value) in parts.zip(values) {
        match runs.last_mut() {
            Some((bit, rows)) if *bit == Bit::constant(value) => *rows += part.rows,
            _ => runs.push((Bit::constant(value), part.rows)),
        }
    }
    graph.concat(&runs)
}
