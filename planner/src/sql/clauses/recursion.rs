//! `WITH RECURSIVE`, written out as a union of its levels.
//!
//! How often a recursion repeats must not depend on the data. So it is written out up to the first level that is empty
//! whatever the tables hold. What results is an ordinary plan, which policies judge as they would its long form.

use std::rc::Rc;

use orq_catalog::{SqlError, normalize};
use orq_error::excerpt;
use orq_meter::spend;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::from::aliased;
use crate::limits::MAX_RECURSION_DEPTH;
use crate::logical::{Expr, Plan, RangeAnalysis, is_always_empty};
use crate::sql::scope::{Binder, CommonTable, Recursion, Relation};
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed};

/// A query of `WITH RECURSIVE` that has the form `anchor UNION [ALL] step`.
struct RecursiveQuery<'q> {
    definition: &'q Rc<ast::Cte>,
    anchor: &'q SetExpr,
    step: &'q SetExpr,
}

impl RecursiveQuery<'_> {
    fn error(&self, fault: &str) -> SqlError {
        let name = &self.definition.alias.name;
        SqlError::new(format!("the recursive query {} {fault}", excerpt(&normalize(name)))).at(name.span)
    }
}

impl Binder<'_> {
    /// Binds a query of `WITH RECURSIVE`, which need not read itself.
    pub fn recursive(&mut self, definition: &Rc<ast::Cte>) -> Result<Relation, SqlError> {
        let query = &definition.query;
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*query.body else {
            return self.derived(query);
        };
        let recursive = RecursiveQuery { definition, anchor: left, step: right };
        let visible = self.common_tables.len();
        if let Some(with) = &query.with {
            self.define_common_tables(with)?;
        }
        let levels = self.levels(&recursive)?;
        self.common_tables.truncate(visible);
        let Some(levels) = levels else { return self.derived(query) };
        if query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some() {
            return Err(recursive.error("cannot have ORDER BY or LIMIT"));
        }
        let mut all = self.union_of(levels, "WITH RECURSIVE")?;
        self.narrow_integers(&mut all);
        match set_quantifier {
            SetQuantifier::All => Ok(all),
            SetQuantifier::None | SetQuantifier::Distinct => self.distinct(all, &mut []),
            other => Err(unsupported(format!("UNION {other}"))),
        }
    }

    /// Gives the rows of the level before to the step that is being bound, as the `WITH` query at this position.
    pub fn previous_level(&mut self, index: usize) -> Result<Relation, SqlError> {
        // It is no further table: those that it reads have been counted.
        self.tables_read = self.tables_read.saturating_sub(1);
        match std::mem::replace(&mut self.common_tables[index].recursion, Recursion::Read) {
            Recursion::PreviousLevel(level) => Ok(level),
            _ => Err(SqlError::new("a recursive query may read itself only once")),
        }
    }

    /// Returns the levels that may have rows, if the step reads the query at all.
    fn levels(&mut self, query: &RecursiveQuery<'_>) -> Result<Option<Vec<Relation>>, SqlError> {
        let Some(depth) = self.on_trial(|binder| binder.depth(query))? else { return Ok(None) };
        let mut levels = vec![self.first_level(query)?];
        for last in 0..depth {
            // A column belongs to one place in a plan, so each level is made from a copy of its own of those before.
            let has_columns = levels[last].plan != Plan::default();
            let mut level = if has_columns { self.first_level(query)? } else { levels[last].clone() };
            let steps = if has_columns { last + 1 } else { 1 };
            for _ in 0..steps {
                level = self.next_level(query, level)?.unwrap_or_default();
            }
            levels.push(level);
        }
        Ok(Some(levels))
    }

    /// Binds something that will be no part of the plan.
    fn on_trial<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T, SqlError>) -> Result<T, SqlError> {
        spend(self.names.copying_steps());
        let mut names = self.names.clone();
        let tables_read = self.tables_read;
        let outcome = bind(self);
        names.reads_clock = self.names.reads_clock;
        self.names = names;
        self.tables_read = tables_read;
        outcome
    }

    /// Counts the steps that may give rows.
    fn depth(&mut self, query: &RecursiveQuery<'_>) -> Result<Option<usize>, SqlError> {
        // Inside another query, it may read a value that was bound before it.
        let open_values = if self.scopes.is_empty() { self.open_values } else { 0 };
        let mut level = self.first_level(query)?;
        let no_rows = Relation { plan: level.plan.clone().filter([Expr::FALSE]), fields: level.fields.clone() };
        let Some(from_no_rows) = self.next_level(query, no_rows)? else { return Ok(None) };
        // A recursion ends at its first empty level. The later levels are there all the same, and must stay empty.
        if !is_always_empty(&from_no_rows.plan, self.schema) {
            let error = query.error("must make each of its rows from a row of the level before");
            return Err(error.help("read it in FROM, and not in a subquery, under an outer join or in a total"));
        }
        let tables_read = self.tables_read;
        for depth in 0..=MAX_RECURSION_DEPTH {
            self.tables_read = tables_read;
            level = self.next_level(query, level)?.unwrap_or_default();
            if is_always_empty(&level.plan, self.schema) {
                if self.open_values > open_values {
                    return Err(query.error("may have a depth that depends on a parameter or the time"));
                }
                return Ok(Some(depth));
            }
        }
        let error = query.error(&format!("has no public depth of at most {MAX_RECURSION_DEPTH} steps"));
        Err(error.help("how often it repeats would tell a secret, so count the steps and bound them: WHERE depth < 5"))
    }

    fn first_level(&mut self, query: &RecursiveQuery<'_>) -> Result<Relation, SqlError> {
        let mut anchor = self.body(query.anchor)?;
        if let Plan::Values { columns, rows } = &anchor.plan
            && let [row] = &rows[..]
        {
            let constants: Vec<_> = columns.iter().copied().zip(row.iter().cloned().map(Expr::Constant)).collect();
            for field in &mut anchor.fields {
                field.value.expr = field.value.expr.substitute(&constants);
            }
            anchor.plan = Plan::default();
        }
        aliased(self.as_table(anchor)?, Some(&query.definition.alias))
    }

    /// Returns what the step makes of a level, if it reads that.
    fn next_level(&mut self, query: &RecursiveQuery<'_>, level: Relation) -> Result<Option<Relation>, SqlError> {
        let mut fields = level.fields.clone();
        let definition = query.definition.clone();
        let recursion = Recursion::PreviousLevel(level);
        self.common_tables.push(CommonTable { definition, depth: self.scopes.len(), recursion });
        let next = self.body(query.step)?;
        if !self.common_tables.pop().is_some_and(|table| matches!(table.recursion, Recursion::Read)) {
            return Ok(None);
        }
        if next.fields.len() != fields.len() {
            return Err(query.error(&format!("cannot mix rows of {} and {} columns", fields.len(), next.fields.len())));
        }
        for (field, next) in fields.iter_mut().zip(next.fields) {
            field.value = next.value.resolve(field.value.ty)?;
        }
        self.as_table(Relation { plan: next.plan, fields }).map(Some)
    }

    /// A counter's type has grown by a bit with each step, although its values have not.
    fn narrow_integers(&self, relation: &mut Relation) {
        let ranges = RangeAnalysis::of_plan(&relation.plan, self.schema);
        for Typed { expr, ty, .. } in relation.fields.iter_mut().map(|field| &mut field.value) {
            if let Type::Integer { bits, .. } = ty
                && let Some(range) = ranges.of(expr).filter(|range| !range.counts_rows)
            {
                *bits = (range.bits() as u32 + 1).max(i32::BITS).min(*bits);
            }
        }
    }
}
