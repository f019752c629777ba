//! Builds a query step by step.
//!
//! A [`Frame`] writes its steps as SQL, in which each name is quoted and each value is a literal. So it gets the plan,
//! the optimiser and the policy check that SQL gets, in every kind of [`Session`](crate::Session).
//!
//! ```
//! use orq_engine::dataflow::{col, table};
//!
//! let frame = table("pay").filter(col("salary").gt(50_000)).aggregate([col("team")], [col("salary").sum()]);
//! assert_eq!(frame.sql()?, r#"SELECT "team", "sum"("salary") FROM "pay" WHERE ("salary" > (50000)) GROUP BY "team""#);
//! # Ok::<(), orq_engine::Error>(())
//! ```

mod expr;

use orq_planner::quoted;

use self::expr::list;
pub use self::expr::{Expr, SortKey, call, col, col_of, count_rows, lit, when};
use orq_error::{Error, Result};

/// Rows that a query would give. Building runs nothing, and a fault shows in [`sql`](Frame::sql) or when that is run.
///
/// A table's name qualifies its columns, for [`col_of`]. After a join both sides' names do, through filters, sorts and
/// further joins. The steps that follow any other step use the columns' own names.
#[derive(Clone, Debug)]
#[must_use]
pub struct Frame(Result<Select>);

/// Which rows a join keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Join {
    /// The pairs that match. With `lit(true)` as the condition, all pairs.
    Inner,
    /// Those, and each left row without a match, beside NULLs.
    Left,
    /// Those, and each right row without a match, beside NULLs.
    Right,
    /// Those, and each row of either side without a match.
    Full,
    /// The left rows that have a match, with their own columns alone.
    Semi,
    /// The left rows that have none.
    Anti,
}

/// One `SELECT`. A step that SQL would take earlier than one that is here already starts another around it.
#[derive(Clone, Debug, Default)]
struct Select {
    from: String,
    /// The names that qualify the columns of `from`.
    names: Vec<String>,
    is_join: bool,
    filters: Vec<String>,
    columns: Option<String>,
    /// Whether `columns` has all those of `from`.
    keeps_columns: bool,
    group: Option<String>,
    is_distinct: bool,
    order: Order,
    offset: u64,
    limit: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Order {
    #[default]
    None,
    By(String),
    /// It was asked for, but its keys are out of reach.
    Lost,
}

/// The rows of the table or view of exactly this name.
pub fn table(name: &str) -> Frame {
    Frame(Ok(Select { from: quoted(name), names: vec![quoted(name)], ..Select::default() }))
}

fn lost_order() -> Error {
    Error::invalid("a step after the sort loses its order: sort after that step")
}

impl Frame {
    /// Keeps the rows where the condition is true.
    pub fn filter(self, condition: Expr) -> Frame {
        self.then(|select| Ok(select.plain().filtered(condition.sql?)))
    }

    /// Has these columns in the place of all.
    pub fn select(self, columns: impl IntoIterator<Item = Expr>) -> Frame {
        self.then(|select| Ok(Select { columns: Some(items(columns)?), ..select.projectable() }))
    }

    /// Adds these columns after all others. Their [names](Expr::alias) should be new.
    pub fn derive(self, columns: impl IntoIterator<Item = Expr>) -> Frame {
        self.then(|select| {
            Ok(Select { columns: Some(format!("*, {}", items(columns)?)), keeps_columns: true, ..select.projectable() })
        })
    }

    /// Gives the rows another name to qualify their columns, as a join of a table with itself needs.
    pub fn alias(self, name: &str) -> Frame {
        self.then(|select| {
            let from = format!("({}) AS {}", select.sql(), quoted(name));
            Ok(Select { from, names: vec![quoted(name)], order: select.order.lost(), ..Select::default() })
        })
    }

    /// Joins these rows, on the left, with others. Write a column that both sides have with [`col_of`].
    pub fn join(self, kind: Join, right: Frame, on: Expr) -> Frame {
        self.then(|left| {
            let mut left = left.plain();
            let mut right = right.0?.plain();
            let on = on.sql?;
            // A filter after an earlier join waits if that gives the same rows, so that both its names stay in reach.
            let may_wait = left.is_join && !matches!(kind, Join::Right | Join::Full);
            if !left.filters.is_empty() && !may_wait {
                left = left.nested();
            }
            if !right.filters.is_empty() {
                right = right.nested();
            }
            if let Some(name) = left.names.iter().find(|name| right.names.contains(name)) {
                return Err(Error::invalid(format!("both sides of a join are named {name}: give one an alias")));
            }
            let other = if right.is_join { format!("({})", right.from) } else { right.from };
            let left = Select { order: Order::None, ..left };
            let word = match kind {
                Join::Semi => return Ok(left.filtered(format!("EXISTS (SELECT 1 FROM {other} WHERE {on})"))),
                Join::Anti => return Ok(left.filtered(format!("NOT EXISTS (SELECT 1 FROM {other} WHERE {on})"))),
                Join::Inner => "INNER",
                Join::Left => "LEFT",
                Join::Right => "RIGHT",
                Join::Full => "FULL",
            };
            let from = format!("{} {word} JOIN {other} ON {on}", left.from);
            Ok(Select { from, names: [left.names, right.names].concat(), is_join: true, ..left })
        })
    }

    /// Has a row for each value of the keys, with the keys and then the aggregates. With no keys it has one row.
    pub fn aggregate(self, keys: impl IntoIterator<Item = Expr>, aggregates: impl IntoIterator<Item = Expr>) -> Frame {
        self.then(|select| {
            let keys = Vec::from_iter(keys);
            let group = Some(list(keys.iter().map(|key| key.sql.clone()))?).filter(|keys| !keys.is_empty());
            let columns = Some(items(keys.into_iter().chain(aggregates))?);
            Ok(Select { columns, group, order: Order::None, ..select.plain() })
        })
    }

    /// Keeps one of each row.
    pub fn distinct(self) -> Frame {
        self.then(|select| {
            let select = if select.drops_rows() { select.nested() } else { select };
            let order = if select.keeps_order() { select.order.clone() } else { select.order.lost() };
            Ok(Select { is_distinct: true, order, ..select })
        })
    }

    /// Orders the rows, in place of any earlier order.
    ///
    /// A join, an aggregate or a union drops the order. Other steps keep it while they can reach its keys, and
    /// otherwise are an error.
    pub fn sort(self, keys: impl IntoIterator<Item = impl Into<SortKey>>) -> Frame {
        self.then(|select| {
            let keys = list(keys.into_iter().map(|key| key.into().sql()))?;
            Ok(Select { order: if keys.is_empty() { Order::None } else { Order::By(keys) }, ..select.plain() })
        })
    }

    /// Keeps the first rows.
    pub fn limit(self, rows: u64) -> Frame {
        self.cut(|select| Select { limit: Some(select.limit.map_or(rows, |most| most.min(rows))), ..select })
    }

    /// Drops the first rows.
    pub fn offset(self, rows: u64) -> Frame {
        self.cut(|select| {
            let limit = select.limit.map(|most| most.saturating_sub(rows));
            Select { offset: select.offset.saturating_add(rows), limit, ..select }
        })
    }

    /// Has the rows of both, with repeats, under this frame's column names. Add [`distinct`](Frame::distinct) for one
    /// of each.
    pub fn union_all(self, other: Frame) -> Frame {
        self.then(|select| {
            Ok(Select { from: format!("(({}) UNION ALL ({}))", select.sql(), other.0?.sql()), ..Select::default() })
        })
    }

    /// The query, to [run](crate::Session::run) or [explain](crate::Session::explain). Its spelling may change
    /// between releases.
    pub fn sql(&self) -> Result<String> {
        let select = self.0.as_ref().map_err(Error::clone)?;
        if select.order == Order::Lost { Err(lost_order()) } else { Ok(select.sql()) }
    }

    fn then(self, step: impl FnOnce(Select) -> Result<Select>) -> Frame {
        Frame(self.0.and_then(step))
    }

    fn cut(self, step: impl FnOnce(Select) -> Select) -> Frame {
        self.then(|select| if select.order == Order::Lost { Err(lost_order()) } else { Ok(step(select)) })
    }
}

fn items(columns: impl IntoIterator<Item = Expr>) -> Result<String> {
    let items = list(columns.into_iter().map(Expr::item))?;
    if items.is_empty() { Err(Error::invalid("a step needs at least one column")) } else { Ok(items) }
}

impl Order {
    fn lost(&self) -> Order {
        if *self == Order::None { Order::None } else { Order::Lost }
    }
}

impl Select {
    fn drops_rows(&self) -> bool {
        self.offset > 0 || self.limit.is_some()
    }

    /// Whether the keys of its order are among its own columns.
    fn keeps_order(&self) -> bool {
        self.columns.is_none() || self.keeps_columns
    }

    fn filtered(mut self, condition: String) -> Select {
        self.filters.push(condition);
        self
    }

    /// The same rows, from a subquery.
    fn nested(self) -> Select {
        let name = self.names.first().filter(|_| !self.is_join).cloned();
        let from = format!("({}){}", self.sql(), name.as_ref().map(|name| format!(" AS {name}")).unwrap_or_default());
        let order = if self.keeps_order() { self.order } else { self.order.lost() };
        Select { from, names: Vec::from_iter(name), order, ..Select::default() }
    }

    /// The same rows, with no more than filters and an order.
    fn plain(self) -> Select {
        if self.columns.is_some() || self.is_distinct || self.drops_rows() { self.nested() } else { self }
    }

    /// The same rows, ready for a select list. One that follows the limit of a sort stands beside it, where the sort's
    /// keys are in reach; were it to aggregate, the binder would refuse those keys.
    fn projectable(self) -> Select {
        if self.columns.is_none() && !self.is_distinct && matches!(self.order, Order::By(_)) {
            self
        } else {
            self.plain()
        }
    }

    fn sql(&self) -> String {
        let clause =
            |words: &str, text: Option<String>| text.map(|text| format!(" {words} {text}")).unwrap_or_default();
        let count = |rows: u64| rows.min(i64::MAX as u64).to_string();
        [
            format!(
                "SELECT {}{}",
                if self.is_distinct { "DISTINCT " } else { "" },
                self.columns.as_deref().unwrap_or("*")
            ),
            clause("FROM", Some(self.from.clone())),
            clause("WHERE", Some(self.filters.join(" AND ")).filter(|all| !all.is_empty())),
            clause("GROUP BY", self.group.clone()),
            clause("ORDER BY", if let Order::By(keys) = &self.order { Some(keys.clone()) } else { None }),
            clause("LIMIT", self.limit.map(count)),
            clause("OFFSET", (self.offset > 0).then(|| count(self.offset))),
        ]
        .concat()
    }
}
