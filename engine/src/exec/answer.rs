//! What the analyst gets for a query.

use std::sync::Arc;

use orq_catalog::{SqlType, Value};
use orq_planner::{Explanation, Noise, Plan};

use super::result::PackedRows;
use super::stats::Stats;

/// One column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Two columns may have the same name.
    pub name: String,
    /// The type follows from the schema and the SQL alone.
    pub ty: SqlType,
}

/// The result of one query, and what it took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The columns come in the order of the select list.
    pub columns: Vec<Column>,
    /// Each row has a value for each column.
    pub rows: Vec<Vec<Value>>,
    /// The figures tell of time, traffic and leaks.
    pub stats: Stats,
    /// A noisy answer has what it spent, and its margins.
    pub noise: Option<Noise>,
    /// An `EXPLAIN` has its plan here, and the lines of that plan's text as its rows.
    pub explanation: Option<Explanation>,
    /// A session that [reads in batches](crate::Session::read_in_batches) gives a query's rows here, and not in `rows`.
    #[doc(hidden)]
    pub packed: Option<Arc<PackedRows>>,
}

impl Column {
    #[doc(hidden)]
    pub fn new(name: String, ty: SqlType) -> Column {
        Column { name, ty }
    }
}

impl Answer {
    #[doc(hidden)]
    pub fn of_query(plan: &Plan, rows: Vec<Vec<Value>>, stats: Stats) -> Answer {
        let mut columns = Vec::new();
        for column in &plan.delivery.columns {
            columns.push(Column { name: column.name.clone(), ty: column.ty });
        }
        Answer { columns, rows, stats, noise: plan.explanation.noise().cloned(), explanation: None, packed: None }
    }

    #[doc(hidden)]
    pub fn of_explanation(explanation: Explanation, stats: Stats) -> Answer {
        let text = explanation.text();
        let max_bytes = text.lines().map(str::len).max().unwrap_or(0) as u32;
        let columns = vec![Column { name: "plan".to_owned(), ty: SqlType::Text { max_bytes } }];
        Answer {
            columns,
            rows: text.lines().map(|line| vec![line.into()]).collect(),
            stats,
            noise: explanation.noise().cloned(),
            explanation: Some(explanation),
            packed: None,
        }
    }
}
