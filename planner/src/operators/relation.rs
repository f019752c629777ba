//! A relation is a public number of rows, with a secret bit that says which of them are valid.

use std::collections::BTreeMap;

use orq_circuit::{Bit, Graph};
use orq_meter::spend;

use super::dependencies::Dependencies;
use crate::logical::{ColumnId, ColumnSet, Names};
use crate::physical::JoinInput;
use crate::value::{Column, Movement};

#[derive(Clone, Debug)]
pub struct Relation {
    pub rows: usize,
    /// At most this many rows are valid.
    pub bound: usize,
    /// A row that is not valid may hold anything.
    pub valid: Bit,
    pub columns: BTreeMap<ColumnId, Column>,
    pub dependencies: Dependencies,
    /// The place in the physical plan of the operator that made it. It is set when that operator ends.
    pub operator: usize,
}

impl Relation {
    /// Valid rows with no columns yet.
    pub fn new(names: &mut Names, rows: usize) -> Relation {
        Relation {
            rows,
            bound: rows,
            valid: Bit::constant(rows > 0),
            columns: BTreeMap::new(),
            dependencies: Dependencies::new(names.fresh("row")),
            operator: 0,
        }
    }

    /// Adds a column about which nothing is known but that each row has one value in it.
    pub fn add(&mut self, id: ColumnId, column: Column) {
        spend(column.copying_steps());
        self.dependencies.add([self.dependencies.row], [id]);
        self.columns.insert(id, column);
    }

    /// Adds each column under the id of its definition.
    pub fn add_all<T>(&mut self, definitions: &[(ColumnId, T)], columns: Vec<Column>) {
        for ((id, _), column) in definitions.iter().zip(columns) {
            self.add(*id, column);
        }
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

    pub fn is_never_null(&self, id: ColumnId) -> bool {
        self.columns.get(&id).is_some_and(|column| column.null == Bit::ZERO)
    }

    /// The columns in `known`, and those that they determine. Those in `present` are taken not to be NULL.
    pub fn determined(&self, known: &[ColumnId], present: &[ColumnId]) -> ColumnSet {
        self.dependencies.closure(known, &|id| present.contains(&id) || self.is_never_null(id))
    }

    /// Whether no two valid rows agree in `keys`, among those where none of `present` is NULL.
    pub fn is_unique(&self, keys: &[ColumnId], present: &[ColumnId]) -> bool {
        self.bound <= 1 || self.determined(keys, present).contains(&self.dependencies.row)
    }

    /// The most valid rows that can agree in `keys`.
    pub fn most_alike(&self, keys: &[ColumnId], present: &[ColumnId]) -> usize {
        if self.is_unique(keys, present) {
            return self.bound.min(1);
        }
        let mut most = self.bound;
        for domain in &self.dependencies.domains {
            if domain.size < most && self.is_unique(&[keys, &[domain.column]].concat(), present) {
                most = domain.size;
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
            dependencies: self.dependencies.clone(),
            operator: self.operator,
        }
    }
}

impl JoinInput for Relation {
    fn rows(&self) -> usize {
        self.rows
    }

    fn ids(&self) -> ColumnSet {
        Relation::ids(self)
    }

    fn columns(&self) -> &BTreeMap<ColumnId, Column> {
        &self.columns
    }

    fn is_unique(&self, keys: &[ColumnId], present: &[ColumnId]) -> bool {
        Relation::is_unique(self, keys, present)
    }
}

/// The ids of the columns that these define.
pub fn ids_of<T>(definitions: &[(ColumnId, T)]) -> impl Iterator<Item = ColumnId> + '_ {
    definitions.iter().map(|(id, _)| *id)
}
