//! A table as it was defined when some rows were shared, and whether those rows fit it as it is now.

use serde::{Deserialize, Serialize};
use sqlparser::ast::{BinaryOperator, Expr};

use super::definition::{Check, Table};
use super::intervals::{Interval, IntervalSet};
use super::predicate::{allowed_units, without_null_case};
use crate::column::{Column, Encoding};
use crate::sql::{normalize, with_deep_stack};

/// How rows were encoded, and what was enforced of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableVersion {
    /// A column that has been dropped leaves a gap, so that no later column of its name gets its values.
    columns: Vec<Option<Column>>,
    keys: Vec<Vec<usize>>,
    checks: Vec<String>,
    owner_column: Option<usize>,
}

impl TableVersion {
    pub fn of(table: &Table) -> TableVersion {
        let columns = table.columns.iter().cloned().map(Some).collect();
        let checks = with_deep_stack(|| table.checks.iter().map(|check| check.expr.to_string()).collect());
        TableVersion { columns, keys: table.keys.clone(), checks, owner_column: table.owner_column }
    }

    /// Finds a column by name, and returns it with its position.
    pub fn column(&self, name: &str) -> Option<(usize, &Column)> {
        self.columns().find(|(_, column)| column.name == name)
    }

    /// Lists the columns that were shared and have not been dropped, each with its position.
    pub fn columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        let shared = self.columns.iter().enumerate().filter(|(place, _)| self.owner_column != Some(*place));
        shared.filter_map(|(place, column)| Some((place, column.as_ref()?)))
    }

    /// Forgets the columns that the table no longer has. One that has become the owner's is among them.
    pub fn drop_columns(&mut self, table: &Table) {
        for (place, column) in self.columns.iter_mut().enumerate() {
            let was_owner = self.owner_column == Some(place);
            let stays = |name: &str| table.column(name).is_some_and(|(now, _)| table.is_owner(now) == was_owner);
            column.take_if(|column| !stays(&column.name));
        }
    }

    /// Lists the positions of its keys that make the table's `key` unique within one owner's rows.
    pub fn keys_within(&self, table: &Table, key: &[usize]) -> Vec<usize> {
        let is_among = |&place: &usize| {
            let is_here = |&now: &usize| self.shared_as(table, now).is_some_and(|(earlier, _)| earlier == place);
            self.owner_column == Some(place) || key.iter().any(is_here)
        };
        (0..self.keys.len()).filter(|&own| self.keys[own].iter().all(is_among)).collect()
    }

    /// Whether the key at this position includes the owner's column, so that it was never compared across owners.
    pub fn tells_owners_apart(&self, key: usize) -> bool {
        self.owner_column.is_some_and(|place| self.keys[key].contains(&place))
    }

    /// Finds the shared column that the table now has at this place.
    fn shared_as(&self, table: &Table, place: usize) -> Option<(usize, &Column)> {
        self.column(&table.columns[place].name).filter(|_| !table.is_owner(place))
    }

    /// Whether the table's column at this place came later, and so is NULL in the rows of this version.
    fn lacks(&self, table: &Table, place: usize) -> bool {
        !table.is_owner(place) && self.shared_as(table, place).is_none()
    }

    /// Says why the table might not hold a row of this version. A column that came later is NULL in such a row.
    pub fn narrowing(&self, table: &Table) -> Option<String> {
        let shared = table.within_owner(&Vec::from_iter(0..table.columns.len()));
        if shared.iter().all(|&place| self.lacks(table, place)) {
            return Some("none of its columns is left".into());
        }
        for column in shared.iter().map(|&place| &table.columns[place]) {
            let name = &column.name;
            match self.column(name) {
                None if column.nullable => {}
                None => return Some(format!("the new column {name} is NOT NULL")),
                Some((_, earlier)) if earlier.nullable && !column.nullable => {
                    return Some(format!("{name} has become NOT NULL"));
                }
                Some((_, earlier)) if !column.holds_values_of(earlier) => {
                    return Some(format!("{name} no longer takes every value that it did"));
                }
                Some(_) => {}
            }
        }
        for key in &table.keys {
            let names = Vec::from_iter(key.iter().map(|&place| table.columns[place].name.as_str()));
            let has_null = key.iter().any(|&place| self.lacks(table, place));
            if !has_null && self.keys_within(table, key).is_empty() {
                return Some(format!("the key ({}) is new", names.join(", ")));
            }
        }
        with_deep_stack(|| {
            let new = table.checks.iter().find(|check| !self.passes(table, check, &check.expr))?;
            Some(format!("CHECK ({}) is new", orq_error::excerpt(&new.expr.to_string())))
        })
    }

    /// Whether a part of the check is sure not to be false in any row of this version.
    fn passes(&self, table: &Table, check: &Check, expr: &Expr) -> bool {
        let earlier = |&place: &usize| self.shared_as(table, place).map(|(_, column)| column);
        if check.columns.iter().all(|place| earlier(place).is_some()) && self.checks.contains(&expr.to_string()) {
            return true;
        }
        if let [place] = check.columns[..]
            && earlier(&place).is_some_and(|column| column.ty == table.columns[place].ty && is_within(column, expr))
        {
            return true;
        }
        match expr {
            Expr::Nested(inner) => self.passes(table, check, inner),
            Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
                self.passes(table, check, left) || self.passes(table, check, right)
            }
            Expr::IsNull(inner) => self.is_null(table, inner),
            _ => self.is_null(table, expr),
        }
    }

    /// Whether the expression is sure to be NULL, because it is computed from a column that came later.
    fn is_null(&self, table: &Table, expr: &Expr) -> bool {
        use BinaryOperator::{Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus};
        match expr {
            Expr::Identifier(name) => table.column(&normalize(name)).is_some_and(|(place, _)| self.lacks(table, place)),
            Expr::Nested(expr)
            | Expr::UnaryOp { expr, .. }
            | Expr::Cast { expr, .. }
            | Expr::Between { expr, .. }
            | Expr::In { expr, .. }
            | Expr::Like { expr, .. }
            | Expr::ILike { expr, .. } => self.is_null(table, expr),
            Expr::BinaryOp {
                left,
                op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Plus | Minus | Multiply | Divide | Modulo,
                right,
            } => self.is_null(table, left) || self.is_null(table, right),
            _ => false,
        }
    }
}

/// Whether every value that the column can encode makes the predicate true.
fn is_within(column: &Column, predicate: &Expr) -> bool {
    let encodable = match &column.encoding {
        Encoding::Range { low, high } => IntervalSet::range(*low, *high),
        Encoding::Numbers(list) => IntervalSet::new(list.iter().map(|&low| Interval { low, high: low }).collect()),
        Encoding::Texts(_) | Encoding::Text { .. } => return false,
    };
    let allowed = allowed_units(without_null_case(predicate), column.ty);
    allowed.is_some_and(|allowed| allowed.intersection(&encodable) == encodable)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Schema;

    fn table(columns: &str) -> Table {
        Schema::parse(&format!("CREATE TABLE t ({columns})"), 8).unwrap().tables.remove(0)
    }

    fn narrowing(before: &str, after: &str) -> Option<String> {
        let stored = serde_json::to_string(&TableVersion::of(&table(before))).unwrap();
        serde_json::from_str::<TableVersion>(&stored).unwrap().narrowing(&table(after))
    }

    #[test]
    fn a_widening_keeps_rows_and_its_reverse_does_not() {
        for (narrow, wide) in [
            ("a SMALLINT", "a BIGINT"),
            ("a INT NOT NULL", "a INT"),
            ("a INT", "a DECIMAL(12,2)"),
            ("a DECIMAL(9,2)", "a DOUBLE PRECISION"),
            ("a DATE", "a TIMESTAMP"),
            ("a VARCHAR(3)", "a VARCHAR(4)"),
            ("a TEXT CHECK (a IN ('x', 'z'))", "a TEXT CHECK (a IN ('x', 'y', 'z'))"),
            ("a TEXT CHECK (a IN ('x', 'zz'))", "a VARCHAR(2)"),
            ("a INT CHECK (a BETWEEN 1 AND 3)", "a INT CHECK (a IN (1, 2, 3, 9))"),
            ("a INT CHECK (a IN (1, 9))", "a INT CHECK (a BETWEEN 0 AND 9)"),
            ("a INT CHECK (a BETWEEN 1 AND 3)", "a INT CHECK (a BETWEEN 1 AND 3 OR a = 99)"),
            ("a BOOLEAN CHECK (a = true)", "a BOOLEAN"),
            ("a INT UNIQUE, b INT", "b INT, a INT, UNIQUE (b, a)"),
            ("a INT, b INT, CHECK (a < b)", "a INT, b INT, CHECK (a < b OR b = 0)"),
            ("a INT, b INT, CHECK (a < b)", "a INT, b INT"),
            ("a INT, b INT NOT NULL", "a INT"),
        ] {
            assert_eq!(narrowing(narrow, wide), None, "{narrow} to {wide}");
            assert!(narrowing(wide, narrow).is_some(), "{wide} to {narrow}");
        }
    }

    #[test]
    fn a_new_column_is_null_in_earlier_rows() {
        for kept in ["b INT UNIQUE", "b INT CHECK (b > a + 1)", "b TEXT CHECK (b IS NULL OR b LIKE 'x%')"] {
            assert_eq!(narrowing("a INT", &format!("a INT, {kept}")), None, "{kept}");
        }
        for lost in ["b INT CHECK (coalesce(b, 0) > 0)", "b INT CHECK (b IS NOT NULL OR a = 1)", "b INT PRIMARY KEY"] {
            assert!(narrowing("a INT", &format!("a INT, {lost}")).is_some(), "{lost}");
        }
        for (before, after) in [("a INT", "a TEXT"), ("a BOOLEAN", "a INT"), ("a DATE", "a INT"), ("a INT", "b INT")] {
            assert!(narrowing(before, after).is_some(), "{before} to {after}");
        }
    }

    #[test]
    fn the_owners_column_needs_no_shares() {
        let owner = "o TEXT GENERATED ALWAYS AS (CURRENT_USER) STORED";
        assert_eq!(narrowing("a INT PRIMARY KEY", &format!("{owner}, a INT, PRIMARY KEY (o, a)")), None);
        assert_eq!(narrowing(&format!("{owner}, a INT, PRIMARY KEY (o, a)"), "a INT PRIMARY KEY"), None);
        assert!(narrowing("o TEXT, a INT, UNIQUE (o, a)", &format!("{owner}, a INT, UNIQUE (o, a)")).is_some());
    }

    #[test]
    fn a_dropped_column_does_not_come_back() {
        let whole = table("a INT, b INT NOT NULL");
        let mut version = TableVersion::of(&whole);
        version.drop_columns(&table("a INT"));
        assert_eq!(version.narrowing(&whole).unwrap(), "the new column b is NOT NULL");
    }
}
