//! The state that the stages of one query hand on to each other while they are planned.

use orq_catalog::{Schema, SqlError};
use orq_cost::MAX_ROWS;

use super::fragment::Fragments;
use super::members::Members;
use crate::context::{Context, KeyChecks, TableSize};
use crate::explain::Explanation;
use crate::logical::Names;
use crate::operators::DerivedTable;

/// Plans the fragments of a query one after another, each once the sizes that came before it are known.
pub(crate) struct StagePlanner<'a> {
    pub members: Members<'a>,
    pub context: Context<'a>,
    pub progress: &'a mut Progress,
}

/// How far the stages of a query have been planned.
pub(crate) struct Progress {
    pub(super) fragments: Fragments,
    pub(super) checks: KeyChecks,
    /// The schema, the sizes and the derived tables grow with each table that a stage makes.
    pub(super) schema: Schema,
    pub(super) sizes: Vec<TableSize>,
    pub(super) derived: Vec<DerivedTable>,
    /// How each derived table is made. That moves into the explanation of the first plan that reads the table.
    pub(super) unread: Vec<Option<Explanation>>,
    /// The explanations of the checks of keys so far.
    pub(super) key_checks: Vec<Explanation>,
    pub(super) names: Names,
    /// If the last stage made several tables, how many of the sizes that it opens belong to each.
    pub(super) sizes_per_table: Vec<usize>,
    /// The time of the work and the messages that are not the parties'.
    pub(super) agent_seconds: f64,
}

impl Progress {
    pub(super) fn new(members: Members<'_>, fragments: Fragments, checks: KeyChecks) -> Progress {
        Progress {
            names: fragments.rest.names.clone(),
            fragments,
            checks,
            schema: members.schema.clone(),
            sizes: members.sizes.to_vec(),
            derived: Vec::new(),
            unread: Vec::new(),
            key_checks: Vec::new(),
            sizes_per_table: Vec::new(),
            agent_seconds: 0.0,
        }
    }

    /// The same fragments, with no stage planned yet.
    pub fn restarted(self, members: Members<'_>) -> Progress {
        Progress::new(members, self.fragments, self.checks)
    }

    /// Adds a table of at most `rows` rows, with how it is made.
    pub(super) fn add_table(&mut self, mut table: DerivedTable, rows: usize, explanation: Explanation) {
        table.definition.name = format!("step {}", self.derived.len() + 1);
        self.schema.tables.push(table.definition.clone());
        self.sizes.push(TableSize { rows, ..TableSize::default() });
        self.derived.push(table);
        self.unread.push(Some(explanation));
    }

    /// Gives the last stage's tables the sizes that it has opened.
    pub(super) fn resize_last_tables(&mut self, opened: &[usize]) -> Result<(), SqlError> {
        let mut counts = std::mem::take(&mut self.sizes_per_table);
        if counts.is_empty() && !opened.is_empty() {
            counts.push(opened.len());
        }
        let first = self.sizes.len() - counts.len();
        let mut opened = opened.iter();
        for (size, count) in self.sizes[first..].iter_mut().zip(counts) {
            size.rows = opened.by_ref().take(count).sum();
            if size.rows > MAX_ROWS {
                return Err(SqlError::limit(format!("a step has {} rows, over the limit of {MAX_ROWS}", size.rows)));
            }
        }
        Ok(())
    }
}
