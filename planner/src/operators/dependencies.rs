//! Functional dependencies among the valid rows of a relation, with NULL as a value like any other.
//!
//! A pseudo-column stands for the row itself, so a key is whatever determines that. Dependencies outlive the columns
//! that they name: one that nothing reads can still link two others.

use orq_meter::spend;

use crate::logical::{ColumnId, ColumnSet};

#[derive(Clone, Debug)]
struct Dependency {
    from: Vec<ColumnId>,
    to: Vec<ColumnId>,
    /// The dependency holds only where these are not NULL, as a `UNIQUE` constraint does.
    unless_null: Vec<ColumnId>,
}

#[derive(Clone, Debug)]
pub struct Dependencies {
    /// The pseudo-column that stands for the row.
    pub row: ColumnId,
    all: Vec<Dependency>,
    pub domains: Vec<KeyDomain>,
}

/// How many values a column of a key can take.
#[derive(Clone, Copy, Debug)]
pub struct KeyDomain {
    pub column: ColumnId,
    pub size: usize,
}

impl Dependencies {
    pub fn new(row: ColumnId) -> Dependencies {
        Dependencies { row, all: Vec::new(), domains: Vec::new() }
    }

    pub fn add(&mut self, from: impl IntoIterator<Item = ColumnId>, to: impl IntoIterator<Item = ColumnId>) {
        self.all.push(Dependency { from: Vec::from_iter(from), to: Vec::from_iter(to), unless_null: Vec::new() });
    }

    pub fn add_equal(&mut self, a: ColumnId, b: ColumnId) {
        self.add([a], [b]);
        self.add([b], [a]);
    }

    pub fn add_key(&mut self, key: Vec<ColumnId>, unless_null: Vec<ColumnId>) {
        self.all.push(Dependency { from: key, to: vec![self.row], unless_null });
    }

    /// Takes on the dependencies of a relation whose rows are now part of these rows.
    pub fn absorb(&mut self, other: &Dependencies) {
        spend(20 * other.all.len());
        self.all.extend(other.all.iter().cloned());
        self.domains.extend(&other.domains);
        self.add([self.row], [other.row]);
    }

    /// The `known` columns, and all that they determine.
    pub fn closure(&self, known: &[ColumnId], never_null: &dyn Fn(ColumnId) -> bool) -> ColumnSet {
        let holds = |dependency: &&Dependency| dependency.unless_null.iter().all(|&column| never_null(column));
        let holding: Vec<&Dependency> = self.all.iter().filter(holds).collect();
        let mut found = known.to_vec();
        // Each dependency counts the columns that it waits for, so a long chain takes one pass.
        let mut missing = Vec::new();
        let mut waiting: Vec<(ColumnId, usize)> = Vec::new();
        for (place, dependency) in holding.iter().enumerate() {
            missing.push(dependency.from.len());
            waiting.extend(dependency.from.iter().map(|&column| (column, place)));
            if dependency.from.is_empty() {
                found.extend(&dependency.to);
            }
        }
        spend(20 + self.all.len() + 20 * (waiting.len() + known.len()));
        waiting.sort_unstable();

        let mut closure = ColumnSet::new();
        while let Some(column) = found.pop() {
            if !closure.insert(column) {
                continue;
            }
            let first = waiting.partition_point(|&(awaited, _)| awaited < column);
            for &(_, place) in waiting[first..].iter().take_while(|&&(awaited, _)| awaited == column) {
                missing[place] -= 1;
                if missing[place] == 0 {
                    found.extend(&holding[place].to);
                }
            }
        }
        closure
    }
}
