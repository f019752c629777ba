//! What names mean at each level of a query, and what its expressions have asked for so far.

use std::collections::BTreeMap;

use orq_catalog::{SqlError, closest, normalize};
use orq_error::{ErrorCode, excerpt};
use orq_meter::spend;
use sqlparser::ast::{self, Ident, NamedWindowDefinition};
use sqlparser::tokenizer::Span;

use super::Binder;
use super::types::Typed;
use crate::logical::{Aggregate, Bound, ColumnId, Expr, Names, Plan, SortKey, WindowCall};

/// A column as a query sees it. A derived table's column is its expression, so no operator stands in a rule's way.
#[derive(Clone, Debug)]
pub struct Field {
    pub table: Option<String>,
    pub name: String,
    pub value: Typed,
    /// `USING` has merged it with another, so only its table's name reaches it.
    pub merged: bool,
}

impl Field {
    pub fn new(name: impl Into<String>, value: Typed) -> Field {
        Field { table: None, name: name.into(), value, merged: false }
    }

    /// The steps of planning that it takes to copy it a few times, as each join does.
    pub fn copying_steps(&self) -> usize {
        40 + (self.name.len() + self.table.as_ref().map_or(0, String::len)) / 8 + self.value.expr.copying_steps()
    }
}

/// A plan with the columns that SQL sees of it.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub plan: Plan,
    pub fields: Vec<Field>,
}

/// A subquery that waits to be joined to the rows that use it.
pub struct Subquery {
    pub plan: Plan,
    pub aggregates: Vec<(ColumnId, Aggregate)>,
}

/// Window calls, gathered by partition and order.
#[derive(Default)]
pub struct Windows(Vec<Window>);

struct Window {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    calls: Vec<(ColumnId, WindowCall)>,
}

impl Windows {
    pub fn column(&mut self, partition: &[Expr], order: &[SortKey], call: WindowCall, names: &mut Names) -> Expr {
        spend(self.0.iter().map(|window| 20 + 2 * window.calls.len()).sum());
        // A call that reads an earlier call's column must stand above it.
        let reads = |window: &Window| match &call {
            WindowCall::Aggregate(aggregate, frame) => {
                let own = window.calls.iter().map(|(id, _)| *id).collect();
                aggregate.exprs().chain(frame.values()).any(|expr| !expr.avoids(&own))
            }
            _ => false,
        };
        let first = self.0.iter().rposition(reads).map_or(0, |index| index + 1);
        let alike = self.0[first..].iter().position(|window| window.partition == partition && window.order == order);
        let index = alike.map(|index| first + index).unwrap_or_else(|| {
            self.0.push(Window { partition: partition.to_vec(), order: order.to_vec(), calls: Vec::new() });
            self.0.len() - 1
        });
        let name = match &call {
            WindowCall::RowNumber => "row_number".to_owned(),
            WindowCall::Rank => "rank".to_owned(),
            WindowCall::DenseRank => "dense_rank".to_owned(),
            WindowCall::Aggregate(aggregate, _) => names.describe_aggregate(aggregate),
        };
        defined(&mut self.0[index].calls, call, || names.fresh(name))
    }

    /// Has the calls that ask for no order, but depend on one, take the rows in the order in which they come.
    pub fn inherit(&mut self, order: &[SortKey]) {
        for mut window in std::mem::take(&mut self.0) {
            if !window.order.is_empty() || order.is_empty() {
                self.0.push(window);
                continue;
            }
            let mut calls = Vec::from_iter(window.calls.extract_if(.., |(_, call)| call.depends_on_ties()));
            for (_, call) in &mut calls {
                if let WindowCall::Aggregate(_, frame) = call {
                    // With no order of their own, all rows are peers.
                    for end in [&mut frame.start, &mut frame.end].into_iter().filter(|end| **end == Bound::Peers) {
                        *end = Bound::Unbounded;
                    }
                }
            }
            let ordered = Window { partition: window.partition.clone(), order: order.to_vec(), calls };
            self.0.extend([window, ordered].into_iter().filter(|window| !window.calls.is_empty()));
        }
    }

    /// Stacks the windows on `plan`, each partitioned by `outer` first, with `change` applied to their expressions.
    pub fn attach(&self, plan: Plan, outer: &[Expr], change: &mut dyn FnMut(&Expr) -> Expr) -> Plan {
        self.0.iter().fold(plan, |plan, it| {
            plan.window([outer, &it.partition].concat(), it.order.clone(), it.calls.clone()).map_exprs(change)
        })
    }
}

/// The column that holds `definition`, which is added if it is new.
pub fn defined<T: PartialEq>(list: &mut Vec<(ColumnId, T)>, definition: T, fresh: impl FnOnce() -> ColumnId) -> Expr {
    spend(2 * list.len());
    let index = list.iter().position(|(_, known)| *known == definition).unwrap_or_else(|| {
        list.push((fresh(), definition));
        list.len() - 1
    });
    list[index].0.into()
}

/// One `SELECT`.
#[derive(Default)]
pub struct Level {
    pub fields: Vec<Field>,
    /// The place being bound, if aggregates and windows are not allowed there.
    pub plain: Option<&'static str>,
    pub inside_window: bool,
    pub subqueries: Vec<Subquery>,
    /// Subqueries in the arguments of aggregates.
    pub early_subqueries: Vec<Subquery>,
    pub keys: Vec<Expr>,
    /// The groups' columns that hold computed keys. They stand in as soon as such an expression is bound, since the
    /// one around it may be simplified until the key cannot be found in it.
    pub computed_keys: Vec<(ColumnId, Expr)>,
    pub has_sets: bool,
    /// With grouping sets, the item of the select list that each key stands for, if it has one.
    pub key_items: Vec<Option<usize>>,
    /// Items that repeat another's value but are a key of their own, each with the column that holds the copy.
    pub copied_items: BTreeMap<usize, (ColumnId, Expr)>,
    /// Keys with subqueries, which binding again would make into other ones.
    pub written_keys: Vec<(ast::Expr, Typed)>,
    pub aggregates: Vec<(ColumnId, Aggregate)>,
    /// Windows that percentiles need below the grouping, partitioned by its keys too.
    pub early_windows: Windows,
    pub windows: Windows,
    pub named_windows: Vec<NamedWindowDefinition>,
    /// Calls of `GROUPING`, with the keys that each asks about.
    pub groupings: Vec<(ColumnId, Vec<Expr>)>,
    /// Each use of a column outside an aggregate, for the message if it is not grouped.
    pub mentions: Vec<(Expr, String, Span)>,
}

impl Level {
    pub fn over(fields: Vec<Field>, place: &'static str) -> Level {
        Level { fields, plain: Some(place), ..Level::default() }
    }
}

pub fn attach(plan: Plan, subqueries: Vec<Subquery>) -> Plan {
    subqueries.into_iter().fold(plan, |plan, subquery| plan.group_join(subquery.plan, Vec::new(), subquery.aggregates))
}

impl Binder<'_> {
    pub(super) fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("expressions are bound inside a level")
    }

    /// Binds inside `level`, and gives it back with what was asked of it.
    pub(super) fn inside<T>(
        &mut self,
        level: Level,
        bind: impl FnOnce(&mut Self) -> Result<T, SqlError>,
    ) -> Result<(T, Level), SqlError> {
        self.levels.push(level);
        let bound = bind(self);
        let level = self.levels.pop().unwrap_or_default();
        Ok((bound?, level))
    }

    pub(super) fn column(&mut self, parts: &[Ident]) -> Result<Typed, SqlError> {
        let span = Span::union_iter(parts.iter().map(|part| part.span));
        let (table, name) = match parts {
            [name] => (None, normalize(name)),
            [.., table, name] => (Some(normalize(table)), normalize(name)),
            [] => return Err(SqlError::new("a column needs a name")),
        };
        let reaches = |field: &&Field| if table.is_some() { field.table == table } else { !field.merged };
        for level in self.levels.iter_mut().rev() {
            spend(20 + level.fields.len());
            let mut found = level.fields.iter().filter(reaches).filter(|field| field.name == name);
            match (found.next(), found.next()) {
                (Some(field), None) => {
                    level.mentions.push((field.value.expr.clone(), name, span));
                    return Ok(field.value.clone());
                }
                (Some(_), Some(_)) => {
                    let error = SqlError::new(format!("the column name {} is ambiguous", excerpt(&name)))
                        .code(ErrorCode::AmbiguousColumn);
                    return Err(error.at(span).help("put its table's name before it, or give one of them an alias"));
                }
                _ if table.is_some() && level.fields.iter().any(|field| reaches(&field)) => break,
                _ => {}
            }
        }
        let fields = || self.levels.iter().flat_map(|level| &level.fields);
        let error = match &table {
            Some(table) if !fields().any(|field| reaches(&field)) => {
                missing("table or alias", table, fields().filter_map(|field| field.table.as_deref()))
            }
            _ => missing("column", &name, fields().filter(reaches).map(|field| field.name.as_str())),
        };
        let quoted = table.is_none() && parts[0].quote_style == Some('"') && error.help.is_none();
        Err(if quoted { error.help("double quotes name a column; text takes single quotes") } else { error }.at(span))
    }
}

pub fn missing<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> SqlError {
    let code = match kind {
        "column" => ErrorCode::UndefinedColumn,
        "table" | "table or alias" => ErrorCode::UndefinedTable,
        _ => ErrorCode::Other,
    };
    let error = SqlError::new(format!("there is no {kind} {}", excerpt(name))).code(code);
    match closest(name, known) {
        Some(near) if near == near.to_lowercase() => error.help(format!("did you mean {near}?")),
        Some(near) => error.help(format!("did you mean \"{near}\"?")),
        None => error,
    }
}
