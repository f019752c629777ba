//! One `SELECT`, clause by clause in the order that SQL evaluates them.

use orq_catalog::{SqlError, normalize};
use orq_error::ErrorCode;
use orq_meter::spend;
use sqlparser::ast::{self, Distinct, OrderBySort, Spanned};

use super::group::{Grouped, GroupingSets, has_grouping_sets, ungrouped};
use super::order::{continued, order_of};
use super::select_list::{items, position};
use crate::logical::{ColumnId, Expr, Func, Plan, SortKey, WindowCall, columns_of};
use crate::sql::scope::{Binder, Field, Level, Ordered, Source, Subquery, attach, defined};
use crate::sql::syntax::unsupported;
use crate::sql::types::Type;

/// The clauses of a `SELECT`, bound over its input's rows.
struct Clauses {
    /// The input with its `WHERE`.
    input: Plan,
    sets: GroupingSets,
    fields: Vec<Field>,
    having: Option<(Expr, Vec<Subquery>)>,
    qualify: Option<Expr>,
    order: Vec<SortKey>,
    distinct_on: Vec<Expr>,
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
        let mut bind = |key: &ast::OrderByExpr| {
            let value = self.expr(&key.expr)?.resolved()?;
            Ok((sort_key(key, value.expr)?, value.ty))
        };
        keys.iter().map(&mut bind).collect()
    }

    /// An expression that may also be the name or number of an output column.
    fn output_or_expr(&mut self, expr: &ast::Expr, outputs: &[Field], clause: &str) -> Result<Expr, SqlError> {
        spend(10 * outputs.len());
        if let ast::Expr::Identifier(name) = expr {
            let mut named = outputs.iter().filter(|field| field.name == normalize(name)).map(|field| &field.value.expr);
            if let Some(first) = named.next() {
                let ambiguous = || {
                    SqlError::new(format!("{clause} {name} is ambiguous"))
                        .code(ErrorCode::AmbiguousColumn)
                        .at(name.span)
                };
                return if named.all(|other| other == first) { Ok(first.clone()) } else { Err(ambiguous()) };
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

    pub fn select(&mut self, select: &ast::Select, order: &[ast::OrderByExpr]) -> Result<Ordered, SqlError> {
        let foreign =
            select.top.is_some() || select.into.is_some() || select.prewhere.is_some() || select.exclude.is_some();
        let lists =
            [select.lateral_views.len(), select.connect_by.len(), select.cluster_by.len(), select.distribute_by.len()];
        if foreign || lists != [0; 4] || !select.sort_by.is_empty() {
            return Err(unsupported("a clause of this SELECT").at(select.select_token.0.span));
        }
        let source = self.tables(&select.from)?;
        let inherited = order_of(&source.plan);
        let level = Level { named_windows: select.named_window.clone(), ..Level::over(source.fields, "WHERE") };
        let (clauses, mut level) = self.inside(level, |binder| binder.clauses(select, order, source.plan))?;
        let Clauses { input, sets, mut fields, having, qualify, mut order, distinct_on } = clauses;

        let ungrouped_columns = input.outputs();
        let groups = !sets.is_empty() || !level.aggregates.is_empty() || having.is_some();
        if !groups {
            level.windows.inherit(&inherited);
        }
        if !groups && select.distinct != Some(Distinct::Distinct) {
            order = continued(order, inherited);
        }
        let (mut plan, grouped) =
            if groups { self.group(input, &mut level, sets)? } else { (input, Grouped::default()) };
        let after_grouping = |plan: Plan, subqueries: Vec<Subquery>| {
            let rewritten = subqueries.into_iter().map(|subquery| Subquery {
                plan: subquery.plan.rewrite(&mut |plan| plan.map_exprs(&mut |expr| grouped.rewrite_parts(expr))),
                aggregates: (subquery.aggregates.iter())
                    .map(|(id, call)| (*id, call.map(&mut |expr| grouped.rewrite_parts(expr))))
                    .collect(),
            });
            attach(plan, rewritten.collect())
        };
        if let Some((condition, subqueries)) = having {
            plan = after_grouping(plan, subqueries).filter([grouped.rewrite_parts(&condition)]);
        }
        plan = after_grouping(plan, std::mem::take(&mut level.subqueries));
        plan = level.windows.attach(plan, &[], &mut |expr| grouped.rewrite_parts(expr));
        plan = plan.filter(qualify.map(|condition| grouped.rewrite_parts(&condition)));
        for field in fields.iter_mut() {
            field.value.expr = grouped.rewrite(&field.value.expr);
        }
        for key in order.iter_mut() {
            key.expr = grouped.rewrite(&key.expr);
        }
        let distinct_on: Vec<Expr> = distinct_on.iter().map(|key| grouped.rewrite(key)).collect();
        if groups {
            let shown = fields.iter().map(|field| &field.value.expr).chain(order.iter().map(|key| &key.expr));
            let mut read = columns_of(shown.chain(&distinct_on));
            read.extend(plan.outer_columns());
            if let Some(&stray) = read.intersection(&ungrouped_columns).next() {
                return Err(ungrouped(&level, stray));
            }
        }

        let mut source = Source { plan, fields };
        match &select.distinct {
            Some(Distinct::Distinct) => source = self.distinct(source, &mut order)?,
            Some(Distinct::On(_)) => {
                let number = self.names.fresh("row_number");
                let numbered = source.plan.window(distinct_on, order.clone(), vec![(number, WindowCall::RowNumber)]);
                source.plan = numbered.filter([Expr::from(number).with(Func::Equal, &Expr::integer(1))]);
            }
            _ => {}
        }
        Ok(Ordered { source, order })
    }

    fn clauses(&mut self, select: &ast::Select, order: &[ast::OrderByExpr], input: Plan) -> Result<Clauses, SqlError> {
        let condition = select.selection.as_ref().map(|condition| self.condition(condition, "WHERE")).transpose()?;
        let mut input = attach(input, std::mem::take(&mut self.level().subqueries)).filter(condition);
        if has_grouping_sets(&select.group_by) {
            input = self.with_distinct_fields(input);
        }
        let items = items(&select.projection, &self.level().fields)?;
        self.level().plain = Some("GROUP BY");
        let sets = self.grouping_sets(&select.group_by, &items)?;
        let copies = self.level().copied_items.values().cloned().collect();
        let input = attach(input, std::mem::take(&mut self.level().subqueries)).extend(copies);
        self.level().mentions.clear();
        self.level().plain = None;

        self.level().inside_window = true;
        let having = select.having.as_ref().map(|condition| self.condition(condition, "HAVING")).transpose()?;
        let having = having.map(|condition| (condition, std::mem::take(&mut self.level().subqueries)));
        self.level().inside_window = false;
        let mut fields = Vec::new();
        for (place, item) in items.iter().enumerate() {
            let mut value = self.item(item)?;
            if let Some((copy, _)) = self.level().copied_items.get(&place) {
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

    /// One of each row. The `order` is rewritten to read the result.
    pub fn distinct(&mut self, mut source: Source, order: &mut [SortKey]) -> Result<Source, SqlError> {
        let mut keys: Vec<(ColumnId, Expr)> = Vec::new();
        for field in &mut source.fields {
            field.value = field.value.clone().resolved()?;
            let id = self.names.holding(&field.value.expr);
            field.value.expr = defined(&mut keys, field.value.expr.clone(), || id);
        }
        let before = source.plan.outputs();
        let grouped = Grouped::by(keys.clone());
        for key in order {
            key.expr = grouped.rewrite(&key.expr);
            if !key.expr.avoids(&before) {
                return Err(SqlError::new("with SELECT DISTINCT, each ORDER BY key must be in the select list"));
            }
        }
        Ok(Source { plan: source.plan.aggregate(keys, Vec::new()), fields: source.fields })
    }
}
