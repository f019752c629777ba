//! One `SELECT`, clause by clause in the order that SQL evaluates them.

use orq_catalog::{MAX_COLUMNS, SqlError, normalize};
use orq_error::{ErrorCode, excerpt};
use orq_meter::spend;
use sqlparser::ast::{self, Distinct, OrderBySort, SelectItem, SelectItemQualifiedWildcardKind, Spanned};

use super::group::{Grouped, GroupingSets, has_grouping_sets, ungrouped};
use super::order::{continued, order_of};
use super::query::Ordered;
use super::scope::{Field, Level, Source, Subquery, attach, missing};
use super::types::{Type, Typed};
use super::{Binder, object_name, unsupported};
use crate::logical::{ColumnId, Expr, Func, Plan, SortKey, WindowCall, columns_of};

/// One column of the select list, before it is bound.
pub struct Item<'a> {
    pub name: String,
    value: ItemValue<'a>,
}

impl<'a> Item<'a> {
    pub fn written(&self) -> Option<&'a ast::Expr> {
        if let ItemValue::Written(expr) = self.value { Some(expr) } else { None }
    }
}

enum ItemValue<'a> {
    Written(&'a ast::Expr),
    /// One of the columns that `*` stands for.
    Starred(Typed, sqlparser::tokenizer::Span),
}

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

/// The place in the select list that a bare number names.
pub fn position(expr: &ast::Expr, columns: usize, clause: &str) -> Result<Option<usize>, SqlError> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(text, _), span }) = expr else {
        return Ok(None);
    };
    match text.parse::<usize>() {
        Ok(place) if (1..=columns).contains(&place) => Ok(Some(place - 1)),
        _ => {
            Err(SqlError::new(format!("{clause} {} names no column of the {columns} selected", excerpt(text)))
                .at(*span))
        }
    }
}

/// The name that PostgreSQL gives a column with no alias.
fn default_name(expr: &ast::Expr) -> Option<String> {
    use ast::Expr as E;
    let name = match expr {
        E::Identifier(name) => return Some(normalize(name)),
        E::CompoundIdentifier(parts) => return parts.last().map(normalize),
        E::Function(function) => return object_name(&function.name).ok(),
        E::Nested(inner) | E::Cast { expr: inner, .. } => return default_name(inner),
        E::Subquery(query) => {
            return match query.body.as_select()?.projection.first()? {
                SelectItem::UnnamedExpr(expr) => default_name(expr),
                SelectItem::ExprWithAlias { alias, .. } => Some(normalize(alias)),
                _ => None,
            };
        }
        E::Case { .. } => "case",
        E::Exists { .. } => "exists",
        E::Extract { .. } => "extract",
        E::Substring { .. } => "substring",
        E::Position { .. } => "position",
        E::Overlay { .. } => "overlay",
        E::Trim { .. } => "btrim",
        E::Ceil { .. } => "ceil",
        E::Floor { .. } => "floor",
        _ => return None,
    };
    Some(name.to_owned())
}

fn items<'a>(projection: &'a [SelectItem], fields: &[Field]) -> Result<Vec<Item<'a>>, SqlError> {
    let mut items = Vec::new();
    for item in projection {
        let (table, options) = match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                let name = match item {
                    SelectItem::ExprWithAlias { alias, .. } => normalize(alias),
                    _ => default_name(expr).unwrap_or_else(|| "?column?".to_owned()),
                };
                items.push(Item { name, value: ItemValue::Written(expr) });
                continue;
            }
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                (Some(object_name(name)?), options)
            }
            other => return Err(unsupported("this form of column").at(other.span())),
        };
        let starred = |field: &&Field| if table.is_some() { field.table == table } else { !field.merged };
        if !options.to_string().is_empty() {
            return Err(unsupported("an option after *").at(item.span()));
        }
        if !fields.iter().any(|field| starred(&field)) {
            let tables = fields.iter().filter_map(|field| field.table.as_deref());
            let error =
                table.map_or(SqlError::new("* needs a FROM"), |table| missing("table or alias", &table, tables));
            return Err(error.at(item.span()));
        }
        let value = |field: &Field| ItemValue::Starred(field.value.clone(), item.span());
        items.extend(fields.iter().filter(starred).map(|field| Item { name: field.name.clone(), value: value(field) }));
        if items.len() > MAX_COLUMNS {
            break;
        }
    }
    match items.len() {
        0 => Err(SqlError::new("SELECT needs at least one column")),
        1..=MAX_COLUMNS => Ok(items),
        _ => Err(SqlError::limit(format!("this SELECT is over the limit of {MAX_COLUMNS} columns"))),
    }
}

fn sort_key(key: &ast::OrderByExpr, expr: Expr) -> Result<SortKey, SqlError> {
    if key.with_fill.is_some() || matches!(key.options.sort, Some(OrderBySort::Using(_))) {
        return Err(unsupported("this form of ORDER BY").at(key.span()));
    }
    let descending = key.options.sort == Some(OrderBySort::Desc);
    Ok(SortKey { expr, descending, nulls_first: key.options.nulls_first.unwrap_or(descending) })
}

impl Binder<'_> {
    pub(super) fn item(&mut self, item: &Item<'_>) -> Result<Typed, SqlError> {
        match &item.value {
            ItemValue::Written(expr) => self.expr(expr),
            ItemValue::Starred(value, span) => {
                self.level().mentions.push((value.expr.clone(), item.name.clone(), *span));
                Ok(value.clone())
            }
        }
    }

    pub(super) fn ordered_values(&mut self, keys: &[ast::OrderByExpr]) -> Result<Vec<(SortKey, Type)>, SqlError> {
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

    pub(super) fn order(&mut self, keys: &[ast::OrderByExpr], outputs: &[Field]) -> Result<Vec<SortKey>, SqlError> {
        keys.iter().map(|key| sort_key(key, self.output_or_expr(&key.expr, outputs, "ORDER BY")?)).collect()
    }

    pub(super) fn select(&mut self, select: &ast::Select, order: &[ast::OrderByExpr]) -> Result<Ordered, SqlError> {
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
    pub(super) fn distinct(&mut self, mut source: Source, order: &mut [SortKey]) -> Result<Source, SqlError> {
        let mut keys: Vec<(ColumnId, Expr)> = Vec::new();
        for field in &mut source.fields {
            field.value = field.value.clone().resolved()?;
            let id = self.names.holding(&field.value.expr);
            field.value.expr = super::scope::defined(&mut keys, field.value.expr.clone(), || id);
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
