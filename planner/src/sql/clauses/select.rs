//! One `SELECT`, clause by clause in the order that SQL evaluates them.

use orq_catalog::{SqlError, normalize};
use orq_error::ErrorCode;
use orq_meter::spend;
use sqlparser::ast::{self, Distinct, OrderBySort, Spanned};

use super::group::{GroupKeys, GroupingSets, has_grouping_sets, ungrouped};
use super::order::{continued, order_of};
use super::select_list::{items, position};
use crate::logical::{ColumnId, Expr, Func, Plan, SortKey, WindowCall, columns_of};
use crate::sql::scope::{Binder, Field, OrderedRelation, Relation, Scope, Subquery, attach, defined};
use crate::sql::syntax::unsupported;
use crate::sql::types::Type;

/// The clauses of a `SELECT`, bound over its input's rows.
struct Clauses {
    /// The input with its `WHERE`.
    input: Plan,
    sets: GroupingSets,
    fields: Vec<Field>,
    /// The condition of the `HAVING` comes with its subqueries.
    having: Option<(Expr, Vec<Subquery>)>,
    qualify: Option<Expr>,
    order: Vec<SortKey>,
    distinct_on: Vec<Expr>,
}

/// Whether the `SELECT` has a clause from another dialect.
fn has_foreign_clause(select: &ast::Select) -> bool {
    select.top.is_some()
        || select.into.is_some()
        || select.prewhere.is_some()
        || select.exclude.is_some()
        || !select.lateral_views.is_empty()
        || !select.connect_by.is_empty()
        || !select.cluster_by.is_empty()
        || !select.distribute_by.is_empty()
        || !select.sort_by.is_empty()
}

/// Joins subqueries to the groups, whose keys they read in place of the input's rows.
fn attach_to_groups(plan: Plan, mut subqueries: Vec<Subquery>, grouped: &GroupKeys) -> Plan {
    let mut over_groups = |expr: &Expr| grouped.rewrite_parts(expr);
    for subquery in &mut subqueries {
        subquery.plan = std::mem::take(&mut subquery.plan).rewrite(&mut |plan| plan.map_exprs(&mut over_groups));
        for (_, call) in &mut subquery.aggregates {
            *call = call.map(&mut over_groups);
        }
    }
    attach(plan, subqueries)
}

fn sort_key(key: &ast::OrderByExpr, expr: Expr) -> Result<SortKey, SqlError> {
    if key.with_fill.is_some() || matches!(key.options.sort, Some(OrderBySort::Using(_))) {
        return Err(unsupported("this form of ORDER BY").at(key.span()));
    }
    let descending = key.options.sort == Some(OrderBySort::Desc);
    Ok(SortKey { expr, descending, nulls_first: key.options.nulls_first.unwrap_or(descending) })
}

impl Binder<'_> {
    pub fn ordered_values(&mut self, keys: &[ast::OrderByExpr]) -> Result<Vec<(SortKey, Type)>, SqlError> {
        let mut values = Vec::new();
        for key in keys {
            let value = self.expr(&key.expr)?.resolved()?;
            values.push((sort_key(key, value.expr)?, value.ty));
        }
        Ok(values)
    }

    /// Binds an expression that may also be the name or number of an output column.
    fn output_or_expr(&mut self, expr: &ast::Expr, outputs: &[Field], clause: &str) -> Result<Expr, SqlError> {
        spend(10 * outputs.len());
        if let ast::Expr::Identifier(name) = expr {
            let mut named = outputs.iter().filter(|field| field.name == normalize(name)).map(|field| &field.value.expr);
            if let Some(first) = named.next() {
                if !named.all(|other| other == first) {
                    let error = SqlError::new(format!("{clause} {name} is ambiguous"));
                    return Err(error.code(ErrorCode::AmbiguousColumn).at(name.span));
                }
                return Ok(first.clone());
            }
        }
        match position(expr, outputs.len(), clause)? {
            Some(index) => Ok(outputs[index].value.expr.clone()),
            None => Ok(self.expr(expr)?.expr),
        }
    }

    pub fn order(&mut self, keys: &[ast::OrderByExpr], outputs: &[Field]) -> Result<Vec<SortKey>, SqlError> {
        keys.iter().map(|key| sort_key(key, self.output_or_expr(&key.expr, outputs, "ORDER BY")?)).collect()
    }

    pub fn select(&mut self, select: &ast::Select, order: &[ast::OrderByExpr]) -> Result<OrderedRelation, SqlError> {
        if has_foreign_clause(select) {
            return Err(unsupported("a clause of this SELECT").at(select.select_token.0.span));
        }
        let relation = self.tables(&select.from)?;
        let inherited = order_of(&relation.plan);
        let scope = Scope { named_windows: select.named_window.clone(), ..Scope::over(relation.fields, "WHERE") };
        let (clauses, mut scope) = self.inside(scope, |binder| binder.clauses(select, order, relation.plan))?;
        let Clauses { input, sets, mut fields, having, qualify, mut order, distinct_on } = clauses;

        let ungrouped_columns = input.outputs();
        let groups = !sets.is_empty() || !scope.aggregates.is_empty() || having.is_some();
        if !groups {
            scope.windows.inherit(&inherited);
        }
        if !groups && select.distinct != Some(Distinct::Distinct) {
            order = continued(order, inherited);
        }
        let (mut plan, grouped) =
            if groups { self.group(input, &mut scope, sets)? } else { (input, GroupKeys::default()) };

        if let Some((condition, subqueries)) = having {
            plan = attach_to_groups(plan, subqueries, &grouped).filter([grouped.rewrite_parts(&condition)]);
        }
        plan = attach_to_groups(plan, std::mem::take(&mut scope.subqueries), &grouped);
        plan = scope.windows.attach(plan, &[], &mut |expr| grouped.rewrite_parts(expr));
        plan = plan.filter(qualify.map(|condition| grouped.rewrite_parts(&condition)));
        for field in &mut fields {
            field.value.expr = grouped.rewrite(&field.value.expr);
        }
        for key in &mut order {
            key.expr = grouped.rewrite(&key.expr);
        }
        let distinct_on: Vec<Expr> = distinct_on.iter().map(|key| grouped.rewrite(key)).collect();
        if groups {
            let shown = fields.iter().map(|field| &field.value.expr).chain(order.iter().map(|key| &key.expr));
            let mut read = columns_of(shown.chain(&distinct_on));
            read.extend(plan.outer_columns());
            if let Some(&stray) = read.intersection(&ungrouped_columns).next() {
                return Err(ungrouped(&scope, stray));
            }
        }

        let mut relation = Relation { plan, fields };
        match &select.distinct {
            Some(Distinct::Distinct) => relation = self.distinct(relation, &mut order)?,
            Some(Distinct::On(_)) => {
                let number = self.names.fresh("row_number");
                let numbered = relation.plan.window(distinct_on, order.clone(), vec![(number, WindowCall::RowNumber)]);
                relation.plan = numbered.filter([Expr::from(number).with(Func::Equal, &Expr::integer(1))]);
            }
            _ => {}
        }
        Ok(OrderedRelation { relation, order })
    }

    fn clauses(&mut self, select: &ast::Select, order: &[ast::OrderByExpr], input: Plan) -> Result<Clauses, SqlError> {
        let condition = select.selection.as_ref().map(|condition| self.condition(condition, "WHERE")).transpose()?;
        let mut input = attach(input, std::mem::take(&mut self.scope().subqueries)).filter(condition);
        if has_grouping_sets(&select.group_by) {
            input = self.with_distinct_fields(input);
        }
        let items = items(&select.projection, &self.scope().fields)?;
        self.scope().no_aggregates_in = Some("GROUP BY");
        let sets = self.grouping_sets(&select.group_by, &items)?;
        let copies = self.scope().copied_items.values().cloned().collect();
        let input = attach(input, std::mem::take(&mut self.scope().subqueries)).extend(copies);
        self.scope().mentions.clear();
        self.scope().no_aggregates_in = None;

        self.scope().inside_window = true;
        let having = select.having.as_ref().map(|condition| self.condition(condition, "HAVING")).transpose()?;
        let having = having.map(|condition| (condition, std::mem::take(&mut self.scope().subqueries)));
        self.scope().inside_window = false;
        let mut fields = Vec::new();
        for (place, item) in items.iter().enumerate() {
            let mut value = self.item(item)?;
            if let Some((copy, _)) = self.scope().copied_items.get(&place) {
                value.expr = (*copy).into();
            }
            fields.push(Field::new(&item.name, value));
        }
        let qualify = select.qualify.as_ref().map(|condition| self.condition(condition, "QUALIFY")).transpose()?;
        let order = self.order(order, &fields)?;
        let on = if let Some(Distinct::On(keys)) = &select.distinct { keys.as_slice() } else { &[] };
        let distinct_on =
            on.iter().map(|key| self.output_or_expr(key, &fields, "DISTINCT ON")).collect::<Result<_, _>>()?;
        Ok(Clauses { input, sets, fields, having, qualify, order, distinct_on })
    }

    /// Keeps one of each row. The `order` is rewritten to read the result.
    pub fn distinct(&mut self, mut relation: Relation, order: &mut [SortKey]) -> Result<Relation, SqlError> {
        let mut keys: Vec<(ColumnId, Expr)> = Vec::new();
        for field in &mut relation.fields {
            field.value = field.value.clone().resolved()?;
            let id = self.names.holding(&field.value.expr);
            field.value.expr = defined(&mut keys, field.value.expr.clone(), || id);
        }
        let before = relation.plan.outputs();
        let grouped = GroupKeys::by(keys.clone());
        for key in order {
            key.expr = grouped.rewrite(&key.expr);
            if !key.expr.avoids(&before) {
                return Err(SqlError::new("with SELECT DISTINCT, each ORDER BY key must be in the select list"));
            }
        }
        Ok(Relation { plan: relation.plan.aggregate(keys, Vec::new()), fields: relation.fields })
    }
}
