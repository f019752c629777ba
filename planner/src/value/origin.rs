//! Where a column's values come from: a column of an earlier relation, and the way that its rows have taken since.
//!
//! Gates that nothing reads are never run. So an operator can send something shorter along the same way, such as a rank
//! or a row number, and read that in place of the values, which then need not travel at all.

use std::fmt;
use std::rc::Rc;

use orq_circuit::{Bit, Graph};
use orq_meter::spend;

use super::column::Column;

/// Takes a plane from some rows to others.
pub type Carry = Rc<dyn Fn(&Graph, Bit) -> Bit>;

/// Wherever a column with an origin is valid and not NULL, it has the value of the source's row that was carried there.
#[derive(Clone)]
pub struct Origin {
    pub source: Rc<Column>,
    /// The rows of the source.
    pub rows: usize,
    /// Whether the column is NULL only where the source is.
    pub keeps_nulls: bool,
    /// The source's own rows need no carrying.
    carry: Option<Carry>,
}

/// Columns with the same path have their values from the same row of their sources.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Path {
    rows: usize,
    probe: Bit,
}

impl fmt::Debug for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Origin of {} rows", self.rows)
    }
}

impl Origin {
    /// The origin of a column that is its own source.
    pub fn at(column: &Column, rows: usize) -> Option<Origin> {
        let source = Rc::new(Column { origin: None, ..column.clone() });
        (rows > 1).then_some(Origin { source, rows, keeps_nulls: true, carry: None })
    }

    /// The origin after one more move of the rows.
    pub fn then(&self, step: impl Fn(&Graph, Bit) -> Bit + 'static) -> Origin {
        let before = self.carry.clone();
        let carry = move |graph: &Graph, bit: Bit| {
            spend(4);
            let bit = before.as_ref().map_or(bit, |before| before(graph, bit));
            if bit.as_constant().is_some() { bit } else { step(graph, bit) }
        };
        Origin { carry: Some(Rc::new(carry)), ..self.clone() }
    }

    /// Takes a word from the source's rows to the column's.
    pub fn carry(&self, graph: &Graph, word: &[Bit]) -> Vec<Bit> {
        word.iter().map(|&bit| self.carry_plane(graph, bit)).collect()
    }

    fn carry_plane(&self, graph: &Graph, bit: Bit) -> Bit {
        self.carry.as_ref().map_or(bit, |carry| carry(graph, bit))
    }

    /// The graph keeps one copy of each node, so one plane that is sent along two ways shows whether they are the same.
    pub fn path(&self, graph: &Graph) -> Path {
        let probe = graph.tentatively(|| self.carry_plane(graph, graph.row_bits(self.rows)[0]));
        Path { rows: self.rows, probe }
    }

    /// The origin of columns that are put one after another, if all that have values have the same source.
    pub(super) fn of_concatenation(graph: &Graph, columns: &[&Column], rows: &[usize]) -> Option<Origin> {
        let first = columns.iter().find_map(|column| column.origin.as_ref())?;
        let mut keeps_nulls = true;
        let mut parts = Vec::new();
        for (column, &rows) in columns.iter().zip(rows) {
            match &column.origin {
                Some(origin) if origin.has_source_of(graph, first) => keeps_nulls &= origin.keeps_nulls,
                None if column.null == Bit::ONE => keeps_nulls = false,
                _ => return None,
            }
            parts.push((column.origin.clone(), rows));
        }
        let carry = move |graph: &Graph, bit: Bit| {
            let carried = |origin: &Origin| origin.carry_plane(graph, bit);
            let pieces = parts.iter().map(|(origin, rows)| (origin.as_ref().map_or(Bit::ZERO, carried), *rows));
            graph.concat(&Vec::from_iter(pieces))
        };
        Some(Origin { source: first.source.clone(), rows: first.rows, keeps_nulls, carry: Some(Rc::new(carry)) })
    }

    pub fn has_source_of(&self, graph: &Graph, other: &Origin) -> bool {
        self.rows == other.rows && self.source.is_same_as(graph, &other.source)
    }
}
