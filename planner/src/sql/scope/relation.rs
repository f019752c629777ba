//! Bound relations: plans with the names and types that SQL sees of them.

use orq_meter::spend;

use crate::logical::{Aggregate, ColumnId, Expr, Plan, SortKey};
use crate::sql::types::Typed;

/// A column as a query sees it. A derived table's column is its expression, so no operator stands in a rule's way.
#[derive(Clone, Debug)]
pub struct Field {
    pub table: Option<String>,
    pub name: String,
    pub value: Typed,
    /// Whether `USING` has merged it with another, so that only its table's name reaches it.
    pub merged: bool,
}

impl Field {
    pub fn new(name: impl Into<String>, value: Typed) -> Field {
        Field { table: None, name: name.into(), value, merged: false }
    }

    /// Returns the steps of planning that it takes to copy it a few times, as each join does.
    pub fn copying_steps(&self) -> usize {
        40 + (self.name.len() + self.table.as_ref().map_or(0, String::len)) / 8 + self.value.expr.copying_steps()
    }
}

/// A plan with the columns that SQL sees of it.
#[derive(Clone, Debug, Default)]
pub struct Relation {
    pub plan: Plan,
    pub fields: Vec<Field>,
}

/// A subquery that waits to be joined to the rows that use it.
pub struct Subquery {
    pub plan: Plan,
    pub aggregates: Vec<(ColumnId, Aggregate)>,
}

/// Joins each subquery to the plan's rows.
pub fn attach(plan: Plan, subqueries: Vec<Subquery>) -> Plan {
    subqueries.into_iter().fold(plan, |plan, subquery| plan.group_join(subquery.plan, Vec::new(), subquery.aggregates))
}

/// Returns the column that holds `definition`, which is added if it is new.
pub fn defined<T: PartialEq>(list: &mut Vec<(ColumnId, T)>, definition: T, fresh: impl FnOnce() -> ColumnId) -> Expr {
    spend(2 * list.len());
    if let Some((id, _)) = list.iter().find(|(_, known)| *known == definition) {
        return (*id).into();
    }
    let id = fresh();
    list.push((id, definition));
    id.into()
}

/// A relation with the order that its query asks for.
pub struct OrderedRelation {
    pub relation: Relation,
    pub order: Vec<SortKey>,
}
