//! A tree of inner joins as a join graph: its tables, the classes of columns that it equates, and its other conditions.

use std::collections::BTreeMap;

use crate::logical::{ColumnId, ColumnSet, Expr};
use crate::value::Column;

/// The public facts of one table of a join graph.
pub trait JoinInput {
    fn rows(&self) -> usize;

    fn ids(&self) -> ColumnSet;

    /// The columns, of which the search reads the widths and the domains.
    fn columns(&self) -> &BTreeMap<ColumnId, Column>;

    /// Whether no two valid rows agree in `keys`, among those where none of `present` is NULL.
    fn is_unique(&self, keys: &[ColumnId], present: &[ColumnId]) -> bool;
}

#[derive(Clone)]
pub struct JoinGraph<T> {
    pub tables: Vec<T>,
    pub classes: Vec<EquivalenceClass>,
    /// The conditions that no class expresses and that are still to be applied.
    pub conditions: Vec<Expr>,
}

/// Columns that are equal in every row of the result, so that any one can stand for the rest.
#[derive(Clone)]
pub struct EquivalenceClass {
    pub members: Vec<ClassMember>,
    pub nulls_match: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClassMember {
    pub table: usize,
    pub column: ColumnId,
}

impl EquivalenceClass {
    pub fn columns(&self) -> impl Iterator<Item = ColumnId> + '_ {
        self.members.iter().map(|member| member.column)
    }

    /// The columns that belong to these tables.
    pub fn columns_in<'a>(&'a self, tables: &'a [usize]) -> impl Iterator<Item = ColumnId> + 'a {
        self.members.iter().filter(|member| tables.contains(&member.table)).map(|member| member.column)
    }

    /// The first of the columns that belong to this table.
    pub fn column_in(&self, table: usize) -> Option<ColumnId> {
        self.columns_in(&[table]).next()
    }
}

impl<T> JoinGraph<T> {
    /// Records that two columns are equal, which merges the classes that have either.
    pub fn equate(&mut self, pair: [ClassMember; 2], nulls_match: bool) {
        let overlaps = |class: &mut EquivalenceClass| class.members.iter().any(|member| pair.contains(member));
        let mut members = pair.to_vec();
        for class in self.classes.extract_if(.., overlaps) {
            members.extend(class.members);
        }
        members.sort_unstable();
        members.dedup();
        self.classes.push(EquivalenceClass { members, nulls_match });
    }

    /// For each table, the next one on a shortest path of equalities to `root`, or the root itself if there is none.
    pub fn paths_to(&self, root: usize) -> Vec<usize> {
        let mut nearer = vec![root; self.tables.len()];
        let mut reached = vec![root];
        let mut next = 0;
        while let Some(&table) = reached.get(next) {
            let classes = self.classes.iter().filter(|class| class.column_in(table).is_some());
            for member in classes.flat_map(|class| &class.members) {
                if !reached.contains(&member.table) {
                    nearer[member.table] = table;
                    reached.push(member.table);
                }
            }
            next += 1;
        }
        nearer
    }
}
