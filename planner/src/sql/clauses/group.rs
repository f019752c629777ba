//! `GROUP BY`, with its grouping sets.

use orq_catalog::{SqlError, normalize};
use orq_error::{ErrorCode, excerpt};
use orq_meter::spend;
use sqlparser::ast::{self, GroupByExpr, Spanned};

use super::select_list::{SelectColumn, position};
use crate::limits::{MAX_GROUPING_SETS, MAX_OPERATORS};
use crate::logical::{ColumnId, ColumnSet, Expr, Plan};
use crate::sql::expressions::call_syntax::{CallSyntax, fields};
use crate::sql::scope::{Binder, Relation, Scope, attach};
use crate::sql::syntax::unsupported;
use crate::sql::types::Typed;

/// Sets of keys, each key by its position in the scope's list.
pub type GroupingSets = Vec<Vec<usize>>;

/// Rewrites expressions over the input's rows as expressions over the groups.
#[derive(Default)]
pub struct GroupKeys(Vec<(ColumnId, Expr)>);

impl GroupKeys {
    pub fn by(keys: Vec<(ColumnId, Expr)>) -> GroupKeys {
        GroupKeys(keys)
    }

    fn key(&self, expr: &Expr) -> Option<Expr> {
        spend(self.0.len());
        self.0.iter().find(|(_, key)| key == expr).map(|(id, _)| (*id).into())
    }

    /// Rewrites a whole output or sort key, which may be a constant that is a key.
    pub fn rewrite(&self, expr: &Expr) -> Expr {
        self.key(expr).unwrap_or_else(|| self.rewrite_parts(expr))
    }

    pub fn rewrite_parts(&self, expr: &Expr) -> Expr {
        expr.replace(&mut |part| self.key(part).filter(|_| !part.is_constant()))
    }
}

pub fn has_grouping_sets(group_by: &GroupByExpr) -> bool {
    let is_set =
        |expr: &ast::Expr| matches!(expr, ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_));
    matches!(group_by, GroupByExpr::Expressions(exprs, _) if exprs.iter().any(is_set))
}

/// Inside `GROUPING SETS`, the parser takes `ROLLUP` and `CUBE` for functions.
fn nested_sets(set: &[ast::Expr]) -> Option<ast::Expr> {
    let [ast::Expr::Function(function)] = set else { return None };
    let parts = CallSyntax::of(function).ok()?;
    let lists = parts.args.iter().map(|part| fields(part).into_iter().cloned().collect()).collect();
    match parts.name.as_str() {
        "rollup" => Some(ast::Expr::Rollup(lists)),
        "cube" => Some(ast::Expr::Cube(lists)),
        _ => None,
    }
}

fn too_many_sets() -> SqlError {
    SqlError::limit(format!("this GROUP BY is over the limit of {MAX_GROUPING_SETS} grouping sets"))
}

impl Binder<'_> {
    /// Binds the keys into the current scope. There are no sets if there is no `GROUP BY`.
    pub fn grouping_sets(
        &mut self,
        group_by: &GroupByExpr,
        items: &[SelectColumn<'_>],
    ) -> Result<GroupingSets, SqlError> {
        let exprs = match group_by {
            GroupByExpr::Expressions(exprs, modifiers) if modifiers.is_empty() => exprs,
            _ => return Err(unsupported("this form of GROUP BY").at(group_by.span())),
        };
        self.scope().has_sets = has_grouping_sets(group_by);
        let mut sets = if exprs.is_empty() { Vec::new() } else { vec![Vec::new()] };
        for expr in exprs {
            let choices = self.choices(expr, items)?;
            if sets.len() * choices.len() > MAX_GROUPING_SETS {
                return Err(too_many_sets());
            }
            spend(sets.iter().chain(&choices).map(Vec::len).sum::<usize>() * choices.len());
            sets =
                sets.iter().flat_map(|set| choices.iter().map(move |more| [set.as_slice(), more].concat())).collect();
        }
        Ok(sets)
    }

    /// Returns the sets of keys that one element of a `GROUP BY` stands for.
    fn choices(&mut self, element: &ast::Expr, items: &[SelectColumn<'_>]) -> Result<GroupingSets, SqlError> {
        let mut lists = |lists: &[Vec<ast::Expr>]| -> Result<GroupingSets, SqlError> {
            lists.iter().map(|list| list.iter().map(|key| self.group_key(key, items)).collect()).collect()
        };
        Ok(match element {
            ast::Expr::GroupingSets(sets) => {
                let set = |keys: &Vec<ast::Expr>| nested_sets(keys).unwrap_or_else(|| ast::Expr::Tuple(keys.clone()));
                let mut all = Vec::new();
                for keys in sets {
                    all.extend(self.choices(&set(keys), items)?);
                }
                all
            }
            ast::Expr::Tuple(keys) => lists(std::slice::from_ref(keys))?,
            ast::Expr::Rollup(parts) if parts.len() >= MAX_GROUPING_SETS => return Err(too_many_sets()),
            ast::Expr::Rollup(parts) => {
                let parts = lists(parts)?;
                (0..=parts.len()).rev().map(|length| parts[..length].concat()).collect()
            }
            ast::Expr::Cube(parts) if parts.len() > MAX_GROUPING_SETS.ilog2() as usize => return Err(too_many_sets()),
            ast::Expr::Cube(parts) => {
                let mut sets: GroupingSets = vec![Vec::new()];
                for part in lists(parts)? {
                    sets = sets.iter().flat_map(|set| [[set.as_slice(), &part].concat(), set.clone()]).collect();
                }
                sets
            }
            key => vec![vec![self.group_key(key, items)?]],
        })
    }

    /// Binds one key, and returns its position among the scope's keys.
    fn group_key(&mut self, key: &ast::Expr, items: &[SelectColumn<'_>]) -> Result<usize, SqlError> {
        let alias = match key {
            ast::Expr::Identifier(name) if !self.scope().fields.iter().any(|field| field.name == normalize(name)) => {
                items.iter().position(|item| item.name == normalize(name))
            }
            _ => position(key, items.len(), "GROUP BY")?,
        };
        let subqueries = self.scope().subqueries.len();
        let written = alias.map_or(Some(key), |at| items[at].written());
        let value = match alias {
            Some(index) => self.item(&items[index])?,
            None => self.expr(key)?,
        };
        spend(self.scope().keys.len());
        let item =
            if self.scope().has_sets { alias.or_else(|| self.item_written_as(key, &value.expr, items)) } else { None };
        if let Some(known) = self.scope().keys.iter().position(|known| *known == value.expr) {
            let other = self.scope().key_items[known];
            return Ok(match item {
                Some(item) if other.is_some_and(|other| other != item) => self.copied_key(item, value.expr),
                _ => known,
            });
        }
        self.scope().key_items.push(item);
        if value.expr.as_call().is_some() && !value.expr.is_constant() {
            let id = self.names.holding(&value.expr);
            self.scope().computed_keys.push((id, value.expr.clone()));
        }
        let scope = self.scope();
        scope.keys.push(value.expr.clone());
        if scope.subqueries.len() > subqueries
            && let Some(written) = written
        {
            scope.written_keys.push((written.clone(), value));
        }
        Ok(scope.keys.len() - 1)
    }

    /// Returns the first item of the select list that is written as the key is, or names the same column.
    fn item_written_as(&mut self, key: &ast::Expr, value: &Expr, items: &[SelectColumn<'_>]) -> Option<usize> {
        spend(items.len());
        items.iter().position(|item| match item.written() {
            None | Some(ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)) => {
                self.item(item).is_ok_and(|own| own.expr == *value)
            }
            Some(written) => written == key,
        })
    }

    /// Returns the key for an item whose value is already the key of another. A grouping set may have one without the
    /// other.
    fn copied_key(&mut self, item: usize, value: Expr) -> usize {
        if let Some(known) = self.scope().key_items.iter().position(|known| *known == Some(item)) {
            return known;
        }
        let copy = self.names.holding(&value);
        let scope = self.scope();
        scope.copied_items.insert(item, (copy, value));
        scope.key_items.push(Some(item));
        scope.keys.push(copy.into());
        scope.keys.len() - 1
    }

    /// Gives each of the scope's fields a column of its own, so that a key that some sets leave out is not mistaken
    /// for an equal expression elsewhere.
    pub fn with_distinct_fields(&mut self, plan: Plan) -> Plan {
        let fields = std::mem::take(&mut self.scope().fields);
        let mut seen = ColumnSet::new();
        let relation = self.materialized(Relation { plan, fields }, |field| match field.value.expr.as_column() {
            Some(column) => !field.merged && !seen.insert(column),
            None => true,
        });
        self.scope().fields = relation.fields;
        relation.plan
    }

    /// Returns the value as a column of the groups, if it is a computed key of a query that is past its grouping.
    pub fn as_key(&self, value: Typed) -> Typed {
        let grouped = self
            .scopes
            .iter()
            .rev()
            .filter(|scope| scope.no_aggregates_in.is_none() && !scope.computed_keys.is_empty());
        for Scope { computed_keys, .. } in grouped {
            let plain = value.expr.substitute(computed_keys);
            if let Some((id, _)) = computed_keys.iter().find(|(_, key)| *key == plain) {
                return Typed::new(*id, value.ty);
            }
        }
        value
    }

    /// Groups `input` as the scope asks.
    pub fn group(
        &mut self,
        input: Plan,
        scope: &mut Scope,
        mut sets: GroupingSets,
    ) -> Result<(Plan, GroupKeys), SqlError> {
        if sets.is_empty() {
            sets.push(Vec::new());
        }
        self.add_dependent_keys(scope, &mut sets, &input);
        let input = attach(input, std::mem::take(&mut scope.early_subqueries));
        if input.operators() * sets.len() > MAX_OPERATORS {
            return Err(SqlError::limit(format!("the query is over the limit of {MAX_OPERATORS} operators")));
        }
        let held = |key: &Expr| scope.computed_keys.iter().find(|(_, computed)| computed == key).cloned();
        let column = |key: &Expr| held(key).unwrap_or_else(|| (self.names.holding(key), key.clone()));
        let keys: Vec<(ColumnId, Expr)> = scope.keys.iter().map(column).collect();
        let mut branches = Vec::new();
        for set in &sets {
            spend(keys.len() * (keys.len() + set.len()) + 20 * scope.aggregates.len());
            let chosen: Vec<(ColumnId, Expr)> =
                (0..keys.len()).filter(|index| set.contains(index)).map(|index| keys[index].clone()).collect();
            let absent = |key: &Expr| !chosen.iter().any(|(_, present)| present == key);
            // `GROUPING` has a bit for each key that it asks about, which is set where the set lacks that key.
            let flags =
                |asked: &[Expr]| Expr::integer(asked.iter().fold(0, |flags, key| flags * 2 + i64::from(absent(key))));
            let mut exprs: Vec<Expr> =
                keys.iter().map(|(id, key)| if absent(key) { Expr::NULL } else { (*id).into() }).collect();
            exprs.extend(scope.aggregates.iter().map(|(id, _)| Expr::from(*id)));
            exprs.extend(scope.groupings.iter().map(|(_, asked)| flags(asked)));
            let partition: Vec<Expr> = chosen.iter().map(|(_, key)| key.clone()).collect();
            let input = scope.early_windows.attach(input.clone(), &partition, &mut Expr::clone);
            branches.push((input.aggregate(chosen, scope.aggregates.clone()), exprs));
        }
        let plan = if branches.len() == 1 {
            let flags = scope.groupings.iter().map(|(id, _)| (*id, Expr::integer(0))).collect();
            branches.remove(0).0.extend(flags)
        } else {
            let ids = keys.iter().map(|(id, _)| *id).chain(scope.aggregates.iter().map(|(id, _)| *id));
            Plan::Union { columns: ids.chain(scope.groupings.iter().map(|(id, _)| *id)).collect(), inputs: branches }
        };
        Ok((plan, GroupKeys(keys)))
    }

    /// A column of a table whose primary key is in every set may be shown without being named as a key.
    fn add_dependent_keys(&self, scope: &mut Scope, sets: &mut GroupingSets, input: &Plan) {
        let everywhere = |index: &usize| sets.iter().all(|set| set.contains(index));
        let common: Vec<Expr> =
            (0..scope.keys.len()).filter(everywhere).map(|index| scope.keys[index].clone()).collect();
        let is_determined = |expr: &Expr| {
            let Some((table, scanned)) = expr.as_column().and_then(|column| scan_of(input, column)) else {
                return false;
            };
            let table = &self.schema.tables[table];
            let grouped = |position: &usize| {
                !table.columns[*position].nullable
                    && scanned.iter().any(|(id, at)| at == position && common.contains(&(*id).into()))
            };
            table.keys.iter().any(|key| key.iter().all(grouped))
        };
        let dependent: Vec<Expr> =
            scope.mentions.iter().map(|mention| mention.expr.clone()).filter(is_determined).collect();
        for expr in dependent {
            if !scope.keys.contains(&expr) {
                scope.keys.push(expr);
                for set in sets.iter_mut() {
                    set.push(scope.keys.len() - 1);
                }
            }
        }
    }
}

/// Finds the scan that reads the column, and returns its table and its columns.
fn scan_of(plan: &Plan, column: ColumnId) -> Option<(usize, &[(ColumnId, usize)])> {
    match plan {
        Plan::Scan { table, columns, .. } => columns.iter().any(|(id, _)| *id == column).then_some((*table, columns)),
        _ => plan.inputs().into_iter().find_map(|input| scan_of(input, column)),
    }
}

/// Returns the error for a column that `stray` holds but the grouping does not.
pub fn ungrouped(scope: &Scope, stray: ColumnId) -> SqlError {
    let error = |what: &str| {
        SqlError::new(format!("{what} must be in the GROUP BY or inside an aggregate")).code(ErrorCode::Grouping)
    };
    match scope.mentions.iter().find(|mention| mention.expr.columns().contains(&stray)) {
        Some(mention) => error(&format!("the column {}", excerpt(&mention.name))).at(mention.span),
        None => error("a column"),
    }
}
