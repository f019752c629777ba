//! Values that are computed for each row or group.

use std::ops;

use orq_catalog::{SqlType, Value};
use orq_error::Result;
use orq_planner::{literal, quoted};

/// A value for each row, or for each group. It has `+`, `-`, `*`, `/`, `%` and `!`, which act as in SQL.
///
/// Whatever converts to a [`Value`] converts to a literal. So a string is always text, and never a column or SQL.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expr {
    /// The SQL never needs brackets around it.
    pub(super) sql: Result<String>,
    alias: Option<String>,
}

/// One key of a sort. An [`Expr`] converts to a rising one.
#[derive(Clone, Debug)]
#[must_use]
pub struct SortKey {
    expr: Expr,
    direction: &'static str,
    nulls: &'static str,
}

/// The column of exactly this name. SQL without quotes makes names lower case.
pub fn col(name: &str) -> Expr {
    Expr::of(Ok(quoted(name)))
}

/// A column of the table or [alias](super::Frame::alias) of exactly this name.
pub fn col_of(table: &str, name: &str) -> Expr {
    Expr::of(Ok(format!("{}.{}", quoted(table), quoted(name))))
}

/// A constant. Text takes the type of its place, as in `col("born").gt("2001-01-01")`.
pub fn lit(value: impl Into<Value>) -> Expr {
    Expr::of(literal(&value.into()).map_err(|error| error.in_source("")))
}

/// A function or an aggregate, built in or [your own](crate::Function), by its name in lower case.
pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::of(
        list(arguments.into_iter().map(|argument| argument.sql))
            .map(|arguments| format!("{}({arguments})", quoted(name))),
    )
}

/// The number of rows.
pub fn count_rows() -> Expr {
    Expr::of(Ok("count(*)".to_owned()))
}

/// `then` where the condition is true, else `otherwise`.
pub fn when(condition: Expr, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
    let then = then.into();
    let otherwise = otherwise.into();
    let sql = || Ok(format!("CASE WHEN {} THEN {} ELSE {} END", condition.sql?, then.sql?, otherwise.sql?));
    Expr::of(sql())
}

pub(super) fn list(items: impl IntoIterator<Item = Result<String>>) -> Result<String> {
    Ok(items.into_iter().collect::<Result<Vec<_>>>()?.join(", "))
}

macro_rules! binary {
    ($($(#[$doc:meta])* $method:ident $operator:literal,)*) => {$(
        $(#[$doc])*
        pub fn $method(self, other: impl Into<Expr>) -> Expr {
            self.binary($operator, other.into())
        }
    )*};
}

macro_rules! aggregates {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Expr {
            call(stringify!($name), [self])
        }
    )*};
}

impl Expr {
    /// Names it as a column of a frame.
    pub fn alias(self, name: &str) -> Expr {
        Expr { alias: Some(quoted(name)), ..self }
    }

    binary! {
        /// `=`, which is NULL if a side is.
        eq "=",
        /// `<>`.
        ne "<>",
        /// `<`.
        lt "<",
        /// `<=`.
        le "<=",
        /// `>`.
        gt ">",
        /// `>=`.
        ge ">=",
        /// `AND`.
        and "AND",
        /// `OR`.
        or "OR",
        /// `LIKE`, where `%` and `_` in the pattern are wildcards.
        like "LIKE",
    }

    /// `IS NULL`.
    pub fn is_null(self) -> Expr {
        self.map(|sql| format!("({sql} IS NULL)"))
    }

    /// Whether it is one of these. With none, it is false.
    pub fn is_in(self, items: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
        let test =
            |sql, items: String| if items.is_empty() { "(FALSE)".to_owned() } else { format!("({sql} IN ({items}))") };
        Expr::of(list(items.into_iter().map(|item| item.into().sql)).and_then(|items| Ok(test(self.sql?, items))))
    }

    /// `CAST`. A value that does not fit is NULL.
    pub fn cast(self, ty: SqlType) -> Expr {
        self.map(|sql| format!("CAST({sql} AS {ty})"))
    }

    aggregates! {
        /// How many of its values are not NULL.
        count,
        /// Their sum.
        sum,
        /// Their mean.
        avg,
        /// The least of them.
        min,
        /// The greatest of them.
        max,
    }

    /// How many different values it has, besides NULL.
    pub fn count_distinct(self) -> Expr {
        self.map(|sql| format!("count(DISTINCT {sql})"))
    }

    /// As a rising sort key, with NULLs last.
    pub fn asc(self) -> SortKey {
        SortKey { expr: self, direction: "", nulls: "" }
    }

    /// As a falling sort key, with NULLs first.
    pub fn desc(self) -> SortKey {
        SortKey { direction: " DESC", ..self.asc() }
    }

    fn of(sql: Result<String>) -> Expr {
        Expr { sql, alias: None }
    }

    fn map(self, write: impl FnOnce(String) -> String) -> Expr {
        Expr::of(self.sql.map(write))
    }

    fn binary(self, operator: &str, other: Expr) -> Expr {
        Expr::of(self.sql.and_then(|left| Ok(format!("({left} {operator} {})", other.sql?))))
    }

    /// Writes it as an item of a select list.
    pub(super) fn item(self) -> Result<String> {
        Ok(self.sql? + &self.alias.map(|alias| format!(" AS {alias}")).unwrap_or_default())
    }
}

impl SortKey {
    /// With NULLs before all values.
    pub fn nulls_first(self) -> SortKey {
        SortKey { nulls: " NULLS FIRST", ..self }
    }

    /// With NULLs after all values.
    pub fn nulls_last(self) -> SortKey {
        SortKey { nulls: " NULLS LAST", ..self }
    }

    /// The brackets make a name that of an input, even if a later step gives it to another column.
    pub(super) fn sql(self) -> Result<String> {
        Ok(format!("({}){}{}", self.expr.sql?, self.direction, self.nulls))
    }
}

impl<T: Into<Value>> From<T> for Expr {
    fn from(value: T) -> Expr {
        lit(value)
    }
}

impl From<Expr> for SortKey {
    fn from(expr: Expr) -> SortKey {
        expr.asc()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operator:literal,)*) => {$(
        impl<T: Into<Expr>> ops::$name<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                self.binary($operator, other.into())
            }
        }
    )*};
}

operators! {
    Add add "+",
    Sub sub "-",
    Mul mul "*",
    Div div "/",
    Rem rem "%",
}

impl ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        self.map(|sql| format!("(-{sql})"))
    }
}

impl ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        self.map(|sql| format!("(NOT {sql})"))
    }
}
