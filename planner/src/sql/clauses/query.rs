//! Whole queries: `WITH`, set operations, `VALUES`, order and limits.

use std::rc::Rc;

use orq_catalog::{SqlError, normalize};
use orq_meter::spend;
use sqlparser::ast::{self, LimitClause, OrderByKind, SetExpr, SetOperator, SetQuantifier, Spanned};

use super::order::{continued, one_after_another, order_of, selected};
use crate::logical::{Aggregate, ColumnId, Constant, Expr, Func, Plan, Selection, SortKey, WindowCall};
use crate::sql::scope::{Binder, CommonTable, Field, OrderedRelation, Recursion, Relation, Scope, attach};
use crate::sql::syntax::{read_only, unsupported};
use crate::sql::types::{Typed, unify};

/// A larger column of a derived table is computed where it stands, so that nesting cannot multiply its size.
const MAX_INLINED_SIZE: usize = 200;

impl Binder<'_> {
    /// Binds a query. Its order and limits come back apart from its rows.
    pub fn query(&mut self, query: &ast::Query) -> Result<(Relation, Selection), SqlError> {
        let foreign = query.for_clause.is_some() || query.settings.is_some() || query.format_clause.is_some();
        if foreign || !query.locks.is_empty() || !query.pipe_operators.is_empty() {
            return Err(unsupported("the clause after this query").at(query.span()));
        }
        let visible = self.common_tables.len();
        if let Some(with) = &query.with {
            self.define_common_tables(with)?;
        }
        let keys = match query.order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(OrderByKind::Expressions(keys)) => keys,
            Some(OrderByKind::All(_)) => return Err(unsupported("ORDER BY ALL")),
        };
        let OrderedRelation { mut relation, order } = match &*query.body {
            SetExpr::Select(select) => self.select(select, keys)?,
            SetExpr::Query(inner) if keys.is_empty() => {
                let (mut relation, selection) = self.query(inner)?;
                let order = selection.order.clone();
                relation.plan = selected(relation.plan, selection);
                OrderedRelation { relation, order }
            }
            body => {
                let Relation { plan, fields } = self.body(body)?;
                let scope = Scope::over(fields.clone(), "this ORDER BY");
                let (order, scope) = self.inside(scope, |binder| binder.order(keys, &fields))?;
                let order = continued(order, order_of(&plan));
                OrderedRelation { relation: Relation { plan: attach(plan, scope.subqueries), fields }, order }
            }
        };
        self.common_tables.truncate(visible);
        let mut selection = self.selection(query, order)?;
        if query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties) {
            let rank = self.names.fresh("rank");
            let last = selection.offset.saturating_add(selection.count.unwrap_or(0));
            let ranked = relation.plan.window(Vec::new(), selection.order.clone(), vec![(rank, WindowCall::Rank)]);
            relation.plan = ranked.filter([Expr::integer(last).with(Func::Less, &rank.into()).negated()]);
            selection.count = selection.count.filter(|&count| count == 0);
        }
        Ok((relation, selection))
    }

    pub fn define_common_tables(&mut self, with: &ast::With) -> Result<(), SqlError> {
        let outer = self.common_tables.len();
        for cte in &with.cte_tables {
            let name = &cte.alias.name;
            let has_name = |other: &CommonTable| normalize(&other.definition.alias.name) == normalize(name);
            if self.common_tables[outer..].iter().any(has_name) {
                return Err(SqlError::new(format!("{name} is defined twice in this WITH")).at(name.span));
            }
            spend(20 * (self.common_tables.len() + cte.to_string().len()));
            let definition = Rc::new(cte.clone());
            let recursion = if with.recursive { Recursion::Allowed } else { Recursion::Never };
            self.common_tables.push(CommonTable { definition, depth: self.scopes.len(), recursion });
        }
        Ok(())
    }

    fn selection(&mut self, query: &ast::Query, order: Vec<SortKey>) -> Result<Selection, SqlError> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => return Err(unsupported("this form of LIMIT").at(other.span())),
        };
        let count = match &query.fetch {
            Some(fetch) if fetch.percent || limit.is_some() => return Err(unsupported("this form of FETCH")),
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            Some(fetch) => self.row_count(fetch.quantity.as_ref(), "FETCH")?,
            None => self.row_count(limit, "LIMIT")?,
        };
        Ok(Selection { order, offset: self.row_count(offset, "OFFSET")?.unwrap_or(0), count })
    }

    fn row_count(&mut self, expr: Option<&ast::Expr>, clause: &'static str) -> Result<Option<usize>, SqlError> {
        let Some(expr) = expr else { return Ok(None) };
        let (value, _) = self.inside(Scope::over(Vec::new(), clause), |binder| binder.expr(expr))?;
        if value.expr == Expr::NULL {
            return Ok(None);
        }
        let count = value.whole_constant(clause).map_err(|error| error.at(expr.span()))?;
        usize::try_from(count)
            .map(Some)
            .map_err(|_| SqlError::new(format!("{clause} cannot be negative")).at(expr.span()))
    }

    /// Binds a query as a table.
    pub fn derived(&mut self, query: &ast::Query) -> Result<Relation, SqlError> {
        let relation = self.nested(query)?;
        self.as_table(relation)
    }

    /// Gives the relation's literals their types, and its large expressions columns of their own.
    pub fn as_table(&mut self, mut relation: Relation) -> Result<Relation, SqlError> {
        for field in &mut relation.fields {
            if field.value.expr != Expr::NULL {
                field.value = field.value.clone().resolved()?;
            }
        }
        Ok(self.materialized(relation, |field| field.value.expr.size() > MAX_INLINED_SIZE))
    }

    fn nested(&mut self, query: &ast::Query) -> Result<Relation, SqlError> {
        let (relation, selection) = self.query(query)?;
        Ok(Relation { plan: selected(relation.plan, selection), fields: relation.fields })
    }

    pub fn body(&mut self, body: &SetExpr) -> Result<Relation, SqlError> {
        match body {
            SetExpr::Select(select) => {
                let OrderedRelation { relation, order } = self.select(select, &[])?;
                Ok(Relation { plan: selected(relation.plan, Selection { order, ..Selection::default() }), ..relation })
            }
            SetExpr::Query(query) => self.nested(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.count_table()?;
                let sides = [self.body(left)?, self.body(right)?];
                self.set_operation(sides, *op, *set_quantifier).map_err(|error| error.at(right.span()))
            }
            SetExpr::Table(table) => self.named(&table.table_name.as_ref().map(normalize).unwrap_or_default()),
            write => Err(read_only(&write.to_string())),
        }
    }

    /// Returns the columns of the rows in common types. The rows come back as expressions.
    fn common_columns(
        &mut self,
        names: Vec<String>,
        rows: Vec<Vec<Typed>>,
        place: &str,
    ) -> Result<(Vec<Field>, Vec<Vec<Expr>>), SqlError> {
        if let Some(row) = rows.iter().find(|row| row.len() != names.len()) {
            return Err(SqlError::new(format!("{place} cannot mix rows of {} and {} columns", names.len(), row.len())));
        }
        let mut fields = Vec::new();
        let mut exprs = vec![Vec::new(); rows.len()];
        for (index, name) in names.into_iter().enumerate() {
            let (column, ty) = unify(rows.iter().map(|row| row[index].clone()).collect(), place)?;
            for (row, expr) in exprs.iter_mut().zip(column) {
                row.push(expr);
            }
            fields.push(Field::new(&name, Typed::new(self.names.fresh(&name), ty)));
        }
        Ok((fields, exprs))
    }

    fn values(&mut self, values: &ast::Values) -> Result<Relation, SqlError> {
        let mut rows = Vec::new();
        for row in &values.rows {
            let (row, scope) = self.inside(Scope::over(Vec::new(), "VALUES"), |binder| binder.exprs(&row.content))?;
            rows.push((attach(Plan::default(), scope.subqueries), row));
        }
        let columns = values.rows.first().map_or(0, |row| row.content.len());
        let names = (1..=columns).map(|place| format!("column{place}")).collect();
        self.listed_rows(names, rows, "VALUES").map_err(|error| error.at(values.span()))
    }

    /// Makes a relation of rows that are written out. Each comes with the plan of the one row that it may read.
    pub fn listed_rows(
        &mut self,
        names: Vec<String>,
        rows: Vec<(Plan, Vec<Typed>)>,
        place: &str,
    ) -> Result<Relation, SqlError> {
        let (plans, rows): (Vec<Plan>, Vec<Vec<Typed>>) = rows.into_iter().unzip();
        let (fields, rows) = self.common_columns(names, rows, place)?;
        spend(rows.iter().flatten().map(|expr| 4 * expr.copying_steps()).sum());
        let constant = |expr: &Expr| if let Expr::Constant(constant) = expr { Some(constant.clone()) } else { None };
        let constants: Option<Vec<Vec<Constant>>> = rows.iter().map(|row| row.iter().map(constant).collect()).collect();
        let plan = match constants {
            Some(rows) => Plan::Values { columns: ids(&fields), rows },
            None => Plan::Union { columns: ids(&fields), inputs: plans.into_iter().zip(rows).collect() },
        };
        Ok(Relation { plan, fields })
    }

    /// Makes the `UNION ALL` of some relations, with the names of the first.
    pub fn union_of(&mut self, relations: Vec<Relation>, place: &str) -> Result<Relation, SqlError> {
        let names = relations[0].fields.iter().map(|field| field.name.clone()).collect();
        let row = |relation: &Relation| relation.fields.iter().map(|field| field.value.clone()).collect();
        let (fields, rows) = self.common_columns(names, relations.iter().map(row).collect(), place)?;
        let inputs = relations.into_iter().map(|relation| relation.plan).zip(rows).collect();
        Ok(Relation { plan: Plan::Union { columns: ids(&fields), inputs }, fields })
    }

    fn set_operation(
        &mut self,
        sides: [Relation; 2],
        op: SetOperator,
        quantifier: SetQuantifier,
    ) -> Result<Relation, SqlError> {
        let all = match quantifier {
            SetQuantifier::All => true,
            SetQuantifier::None | SetQuantifier::Distinct => false,
            _ => return Err(unsupported(format!("{op} {quantifier}"))),
        };
        let names = sides[0].fields.iter().map(|field| field.name.clone()).collect();
        let rows = sides.iter().map(|side| side.fields.iter().map(|field| field.value.clone()).collect()).collect();
        let (mut fields, rows) = self.common_columns(names, rows, &op.to_string())?;
        let mut inputs: Vec<(Plan, Vec<Expr>)> = sides.into_iter().map(|side| side.plan).zip(rows).collect();
        let mut columns = ids(&fields);
        if op == SetOperator::Union && all {
            return Ok(Relation { plan: one_after_another(columns, inputs, &mut self.names), fields });
        }
        if op == SetOperator::Union {
            return self.distinct(Relation { plan: Plan::Union { columns, inputs }, fields }, &mut []);
        }
        if all {
            // Numbering the copies of each row turns bags into sets.
            for (plan, exprs) in &mut inputs {
                let copy = self.names.fresh("copy");
                *plan = std::mem::take(plan).window(exprs.clone(), Vec::new(), vec![(copy, WindowCall::RowNumber)]);
                exprs.push(copy.into());
            }
            columns.push(self.names.fresh("copy"));
        }
        // INTERSECT and EXCEPT group the rows of both sides, and count those of each.
        let keys: Vec<(ColumnId, Expr)> =
            columns.iter().map(|&id| (self.names.holding(&id.into()), id.into())).collect();
        for (field, (id, _)) in fields.iter_mut().zip(&keys) {
            field.value.expr = (*id).into();
        }
        let side = self.names.fresh("side");
        let in_left = self.names.fresh("left");
        let in_right = self.names.fresh("right");
        for ((_, exprs), is_left) in inputs.iter_mut().zip([Expr::TRUE, Expr::FALSE]) {
            exprs.push(is_left);
        }
        columns.push(side);
        let counts = vec![
            (in_left, Aggregate::count().filtered(side.into())),
            (in_right, Aggregate::count().filtered(Expr::from(side).negated())),
        ];
        let in_left = Expr::from(in_left).is_positive();
        let in_right = Expr::from(in_right).is_positive();
        let wanted = [in_left, if op == SetOperator::Intersect { in_right } else { in_right.negated() }];
        Ok(Relation { plan: Plan::Union { columns, inputs }.aggregate(keys, counts).filter(wanted), fields })
    }
}

fn ids(fields: &[Field]) -> Vec<ColumnId> {
    fields.iter().filter_map(|field| field.value.expr.as_column()).collect()
}
