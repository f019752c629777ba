//! A fixed set of rows, of which a secret few or many are real.

use std::collections::BTreeMap;

use orq_circuit::{Bit, Graph};
use orq_meter::spend;

use super::Lowering;
use super::dependencies::Dependencies;
use crate::logical::{ColumnId, ColumnSet};
use crate::value::{Column, Movement};

#[derive(Clone, Debug)]
pub struct Relation {
    pub rows: usize,
    /// At most this many rows are valid.
    pub bound: usize,
    /// A row that is not valid may hold anything.
    pub valid: Bit,
    pub columns: BTreeMap<ColumnId, Column>,
    pub facts: Dependencies,
    /// The operator that made it, in the explained plan.
    pub operator: usize,
}

impl Lowering<'_> {
    /// Valid rows with no columns yet.
    pub(super) fn relation(&mut self, rows: usize) -> Relation {
        let facts = Dependencies::new(self.names.fresh("row"));
        Relation {
            rows,
            bound: rows,
            valid: Bit::constant(rows > 0),
            columns: BTreeMap::new(),
            facts,
            operator: self.current,
        }
    }
}

impl Relation {
    /// Adds a column about which nothing is known but that each row has one value in it.
    pub fn add(&mut self, id: ColumnId, column: Column) {
        spend(column.copying_steps());
        self.facts.add([self.facts.row], [id]);
        self.columns.insert(id, column);
    }

    pub fn ids(&self) -> ColumnSet {
        spend(10 + 2 * self.columns.len());
        self.columns.keys().copied().collect()
    }

    pub fn keeping(mut self, wanted: &ColumnSet) -> Relation {
        spend(10 * self.columns.len());
        self.columns.retain(|id, _| wanted.contains(id));
        self
    }

    /// The bits in a row.
    pub fn width(&self) -> usize {
        self.columns.values().map(Column::width).sum()
    }

    /// The columns in `known`, and those that they determine. Those in `present` are taken not to be NULL.
    pub fn determined(&self, known: &[ColumnId], present: &[ColumnId]) -> ColumnSet {
        let never_null =
            |id| present.contains(&id) || self.columns.get(&id).is_some_and(|column| column.null == Bit::ZERO);
        self.facts.closure(known, &never_null)
    }

    /// Whether no two valid rows agree in `keys`, among those where none of `present` is NULL.
    pub fn is_unique(&self, keys: &[ColumnId], present: &[ColumnId]) -> bool {
        self.bound <= 1 || self.determined(keys, present).contains(&self.facts.row)
    }

    /// The most valid rows that can agree in `keys`.
    pub fn most_alike(&self, keys: &[ColumnId], present: &[ColumnId]) -> usize {
        if self.is_unique(keys, present) {
            return self.bound.min(1);
        }
        let mut most = self.bound;
        for &(id, size) in &self.facts.domains {
            if size < most && self.is_unique(&[keys, &[id]].concat(), present) {
                most = size;
            }
        }
        most
    }

    /// The relation with its rows moved, of which there are then `rows`.
    pub fn moved(&self, graph: &Graph, movement: Movement, rows: usize) -> Relation {
        Relation {
            rows,
            bound: self.bound.min(rows),
            valid: if rows == 0 { Bit::ZERO } else { movement.apply(graph, self.valid) },
            columns: self.columns.iter().map(|(&id, column)| (id, column.moved(graph, movement))).collect(),
            facts: self.facts.clone(),
            operator: self.operator,
        }
    }
}
