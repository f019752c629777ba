//! Generates random tables, and random queries that mean the same in this engine and in SQLite.
//!
//! Decimals are quarters, which floats hold exactly. Whatever could depend on an order is given a total one.

use orq_catalog::{Decimal, Value};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Table;

const TABLES: [&str; 3] = ["a", "b", "c"];
const INTEGERS: [&str; 3] = ["id", "tag", "size"];
const NUMBERS: [&str; 4] = ["id", "tag", "size", "price"];
const WORDS: [&str; 8] = ["", "x", "xy", "xyz", "Y", " x ", "y%", "ßy"];
const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

/// The table aliases that an expression may refer to. All tables have the same columns.
type Scope<'a> = &'a [String];

pub struct Generator {
    random: ChaCha8Rng,
    aliases: usize,
}

pub struct Query {
    pub sql: String,
    /// This is true if an `ORDER BY` leaves only one possible order of the rows.
    pub is_ordered: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator { random: ChaCha8Rng::seed_from_u64(seed), aliases: 0 }
    }

    fn below(&mut self, count: usize) -> usize {
        self.random.random_range(0..count)
    }

    fn between(&mut self, low: i64, high: i64) -> i64 {
        self.random.random_range(low..=high)
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Returns a schema whose constraints differ from seed to seed, and rows that satisfy them.
    pub fn tables(&mut self) -> (String, Vec<Table>) {
        let mut schema = String::new();
        let mut tables = Vec::new();
        for name in TABLES {
            let id = self.pick(&["PRIMARY KEY", "PRIMARY KEY CHECK (id BETWEEN -2 AND 29)", "UNIQUE", "NOT NULL"]);
            let tag = self.pick(&["", "CHECK (tag BETWEEN -1 AND 4)", "NOT NULL CHECK (tag IN (-1, 0, 1, 2, 3, 4))"]);
            let listed = format!("CHECK (word IN ('{}'))", WORDS.join("', '"));
            let word = self.pick(&["", "", "NOT NULL", &listed]);
            schema += &format!(
                "CREATE TABLE {name} (id INTEGER {id}, tag INTEGER {tag}, size SMALLINT, price DECIMAL(5,2), \
                 word VARCHAR(3) {word});\n"
            );
            let mut ids: Vec<i64> = (-2..30).collect();
            let mut rows = Vec::new();
            for _ in 0..self.pick(&[0, 1, 3, 7, 12, 12, 18, 18, 30]) {
                let key = if id == "NOT NULL" { self.between(-2, 9) } else { ids.swap_remove(self.below(ids.len())) };
                let values: [(Value, bool); 5] = [
                    (key.into(), id == "UNIQUE"),
                    (self.between(-1, 4).into(), !tag.starts_with("NOT")),
                    (self.between(-6, 6).into(), true),
                    (Decimal::new(self.between(-20, 20) * 25, 2).into(), true),
                    (self.pick(&WORDS).into(), word != "NOT NULL"),
                ];
                let mut row = Vec::new();
                for (value, is_nullable) in values {
                    let is_null = is_nullable && self.chance(15);
                    row.push(if is_null { Value::Null } else { value });
                }
                rows.push(row);
            }
            tables.push((name, rows));
        }
        (schema, tables)
    }

    pub fn query(&mut self) -> Query {
        let (scope, from) = self.rows();
        let (columns, mut sql) =
            if self.chance(55) { self.grouped(&scope, &from) } else { self.ungrouped(&scope, &from) };
        let is_ordered = self.chance(40);
        if is_ordered {
            let keys = Vec::from_iter((1..=columns).map(|place| format!("{place} {}", self.direction())));
            sql += &format!(" ORDER BY {}", keys.join(", "));
            if self.chance(60) {
                sql += &self.limit();
            }
        }
        Query { sql, is_ordered }
    }

    /// Returns the number of output columns and the SQL of a query with aggregates.
    fn grouped(&mut self, scope: Scope, from: &str) -> (usize, String) {
        let mut keys = Vec::from_iter((0..self.below(3)).map(|_| self.key(scope)));
        keys.dedup();
        let mut outputs = keys.clone();
        for _ in 0..=self.below(3) {
            let output =
                if self.chance(12) { format!("avg({})", self.integer(scope, 1)) } else { self.aggregate(scope) };
            outputs.push(output);
        }
        let mut sql = format!("SELECT {} FROM {from}", outputs.join(", "));
        if !keys.is_empty() {
            sql += &format!(" GROUP BY {}", keys.join(", "));
            if self.chance(25) {
                sql += &format!(" HAVING {} > {}", self.aggregate(scope), self.between(0, 2));
            }
        }
        (outputs.len(), sql)
    }

    /// Returns the number of output columns and the SQL of a query without grouping.
    fn ungrouped(&mut self, scope: Scope, from: &str) -> (usize, String) {
        let mut outputs = Vec::new();
        for _ in 0..3 {
            let output = match self.below(10) {
                0..5 => self.number(scope, 2),
                5..7 => self.text(scope, 2),
                7 => self.condition(scope, 1),
                8 => self.scalar_subquery(scope),
                _ => self.window(scope),
            };
            outputs.push(output);
        }
        (3, format!("SELECT {}{} FROM {from}", self.pick(&["", "", "DISTINCT "]), outputs.join(", ")))
    }

    /// Returns the aliases in scope, and the SQL that follows `FROM` up to the end of `WHERE`.
    fn rows(&mut self) -> (Vec<String>, String) {
        let (first, mut from) = self.source();
        let mut scope = vec![first];
        for _ in 0..self.pick(&[0, 0, 1, 1, 1, 2]) {
            let (alias, source) = self.source();
            let kind = self.pick(&["", "", "", "LEFT ", "LEFT ", "RIGHT ", "FULL "]);
            let mut on = self.join_condition(&scope, &alias);
            scope.push(alias);
            if self.chance(25) {
                on += &format!(" AND {}", self.condition(&scope, 0));
            }
            from += &format!(" {kind}JOIN {source} ON {on}");
        }
        if self.chance(50) {
            from += &format!(" WHERE {}", self.condition(&scope, 2));
        }
        (scope, from)
    }

    /// Returns a join's condition: an equality, an inequality, a band, or two of them.
    fn join_condition(&mut self, scope: Scope, alias: &String) -> String {
        let theirs = self.column(scope, &INTEGERS);
        let own = self.column(std::slice::from_ref(alias), &INTEGERS);
        match self.below(12) {
            0 => format!("{}.word = {alias}.word", self.pick(scope)),
            1 => format!("{theirs} {} {own}", self.pick(&COMPARISONS)),
            2 => format!("{own} BETWEEN {theirs} AND {}", self.integer(scope, 1)),
            3 => format!("{theirs} IS NOT DISTINCT FROM {own}"),
            4 => format!("{theirs} + 1 = {alias}.price"),
            5 | 6 => format!("{theirs} = {own} AND {}", self.join_condition(scope, alias)),
            _ => format!("{theirs} = {own}"),
        }
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    /// Returns a new alias, and the SQL of a table or a derived table under that alias.
    fn source(&mut self) -> (String, String) {
        let alias = self.alias();
        let table = self.pick(&TABLES);
        let query = match self.below(18) {
            0 => {
                let inner = [self.alias()];
                format!("SELECT * FROM {table} {} WHERE {}", inner[0], self.condition(&inner, 1))
            }
            1 => {
                let operator = self.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
                let coarse = "tag AS id, tag, size % 2 AS size, 0.25 AS price, substr(word, 1, 1) AS word";
                let columns = self.pick(&["*", coarse]);
                format!("SELECT {columns} FROM {table} {operator} SELECT {columns} FROM {}", self.pick(&TABLES))
            }
            2 => format!("SELECT * FROM {table} ORDER BY {}{}", self.total_order(&[table.to_owned()]), self.limit()),
            3 => format!(
                "SELECT max(id) AS id, tag, count(size) AS size, sum(price) AS price, min(word) AS word \
                 FROM {table} GROUP BY tag"
            ),
            4 => format!(
                "SELECT coalesce(id, 0) AS id, 1 AS tag, -size AS size, price, word || 'y' AS word FROM {table}"
            ),
            _ => return (alias.clone(), format!("{table} {alias}")),
        };
        (alias.clone(), format!("({query}) {alias}"))
    }

    fn limit(&mut self) -> String {
        format!(" LIMIT {} OFFSET {}", self.between(0, 9), self.pick(&[0, 0, 1, 4]))
    }

    fn direction(&mut self) -> String {
        format!("{} NULLS {}", self.pick(&["ASC", "DESC"]), self.pick(&["FIRST", "LAST"]))
    }

    /// Returns sort keys under which only rows that are equal in every column tie.
    fn total_order(&mut self, scope: Scope) -> String {
        let mut keys = vec![self.column(scope, &NUMBERS)];
        for alias in scope {
            for column in NUMBERS.iter().chain(&["word"]) {
                keys.push(format!("{alias}.{column}"));
            }
        }
        Vec::from_iter(keys.iter().map(|key| format!("{key} {}", self.direction()))).join(", ")
    }

    fn column(&mut self, scope: Scope, names: &[&str]) -> String {
        format!("{}.{}", self.pick(scope), self.pick(names))
    }

    fn key(&mut self, scope: Scope) -> String {
        let remainder = format!("{} % 3", self.column(scope, &INTEGERS));
        if self.chance(15) { remainder } else { self.column(scope, &["id", "tag", "tag", "size", "word"]) }
    }

    fn integer(&mut self, scope: Scope, depth: usize) -> String {
        if depth == 0 || self.chance(50) {
            return self.column(scope, &INTEGERS);
        }
        let a = self.integer(scope, depth - 1);
        let b = if self.chance(50) { self.integer(scope, depth - 1) } else { format!("({})", self.between(-3, 4)) };
        match self.below(8) {
            0 => format!("length({})", self.text(scope, depth - 1)),
            1 => format!("nullif({a}, {b})"),
            _ => format!("({a} {} {b})", self.pick(&["+", "-", "*", "/", "%"])),
        }
    }

    fn number(&mut self, scope: Scope, depth: usize) -> String {
        if depth == 0 || self.chance(45) {
            return self.column(scope, &NUMBERS);
        }
        let a = self.number(scope, depth - 1);
        let b = self.number(scope, depth - 1);
        match self.below(8) {
            0 => format!("{}({a})", self.pick(&["abs", "round", "sign"])),
            1 => format!("coalesce({a}, {})", self.pick(&[b.as_str(), "0", "1.5"])),
            2 => {
                format!("CASE WHEN {} THEN {a} ELSE {} END", self.condition(scope, 0), self.pick(&[b.as_str(), "NULL"]))
            }
            3 | 4 => self.integer(scope, depth),
            _ => format!("({a} {} {b})", self.pick(&["+", "-", "*"])),
        }
    }

    fn literal_text(&mut self) -> String {
        format!("'{}'", self.pick(&WORDS))
    }

    fn text(&mut self, scope: Scope, depth: usize) -> String {
        if depth == 0 || self.chance(50) {
            return self.column(scope, &["word"]);
        }
        let a = self.text(scope, depth - 1);
        let b = if self.chance(50) { self.text(scope, depth - 1) } else { self.literal_text() };
        match self.below(7) {
            0 => format!("({a} || {b})"),
            1 => format!("{}({a})", self.pick(&["trim", "ltrim", "rtrim", "lower"])),
            2 => format!("substr({a}, {}, {})", self.between(1, 3), self.between(0, 2)),
            3 => format!("replace({a}, 'x', {})", self.literal_text()),
            4 => format!("coalesce({a}, {b})"),
            5 => format!("CAST({} AS TEXT)", self.column(scope, &["tag", "size"])),
            _ => format!("CASE WHEN {} THEN {a} ELSE {b} END", self.condition(scope, 0)),
        }
    }

    fn condition(&mut self, scope: Scope, depth: usize) -> String {
        let op = self.pick(&COMPARISONS);
        let not = self.pick(&["", "NOT "]);
        let column = self.column(scope, &NUMBERS);
        let test = match self.below(if depth == 0 { 8 } else { 16 }) {
            0 => format!("{column} {op} {}", self.number(scope, depth.min(1))),
            1 | 2 => format!("{column} {op} {}", self.pick(&["-1", "0", "1", "2.5", "3", "7"])),
            3 => format!("{column} {not}BETWEEN {} AND {}", self.between(-3, 1), self.between(0, 8)),
            4 => format!("{column} IS {not}NULL"),
            5 => format!("{column} {not}IN (0, 1, {})", self.pick(&["3", "4, 9", "NULL"])),
            6 => format!("{} {op} {}", self.text(scope, depth.min(1)), self.literal_text()),
            7 => format!("{} {not}LIKE '{}'", self.text(scope, 0), self.pick(&["x%", "%y", "%x%", "_", "_y%", "%"])),
            8..12 => {
                let a = self.condition(scope, depth - 1);
                let b = self.condition(scope, depth - 1);
                format!("{not}({a} {} {b})", self.pick(&["AND", "OR"]))
            }
            12 | 13 => format!("{not}EXISTS (SELECT 1 FROM {})", self.inner_rows(scope, depth - 1).1),
            14 => {
                let (inner, from) = self.inner_rows(scope, depth - 1);
                format!("{column} {not}IN (SELECT {} FROM {from})", self.number(&inner, 1))
            }
            _ => format!("{column} {op} {}", self.scalar_subquery(scope)),
        };
        format!("({test})")
    }

    /// Returns the scope of a subquery and the SQL that follows its `FROM`. It may be correlated with `outer`.
    fn inner_rows(&mut self, outer: Scope, depth: usize) -> ([String; 1], String) {
        let (alias, source) = self.source();
        let inner = [alias.clone()];
        let condition = match self.below(4) {
            0 => self.condition(&inner, depth),
            1 => {
                let both = [self.pick(outer), alias.clone()];
                format!("{} AND {}", self.join_condition(outer, &alias), self.condition(&both, depth))
            }
            _ => self.join_condition(outer, &alias),
        };
        (inner, format!("{source} WHERE {condition}"))
    }

    fn scalar_subquery(&mut self, outer: Scope) -> String {
        let (inner, from) = self.inner_rows(outer, 0);
        if self.chance(80) {
            return format!("(SELECT {} FROM {from})", self.aggregate(&inner));
        }
        format!("(SELECT {} FROM {from} ORDER BY 1 {} LIMIT 1)", self.column(&inner, &NUMBERS), self.direction())
    }

    fn aggregate(&mut self, scope: Scope) -> String {
        let name = self.pick(&["count", "sum", "sum", "min", "max"]);
        let value = self.number(scope, 1);
        match self.below(10) {
            0 | 1 => "count(*)".to_owned(),
            2 => format!("{name}(DISTINCT {value})"),
            3 => format!("{name}({value}) FILTER (WHERE {})", self.condition(scope, 0)),
            _ => format!("{name}({value})"),
        }
    }

    fn window(&mut self, scope: Scope) -> String {
        let partition = if self.chance(70) { format!("PARTITION BY {}", self.key(scope)) } else { String::new() };
        let value = self.column(scope, &NUMBERS);
        let aggregate = format!("{}({value})", self.pick(&["count", "sum", "min", "max"]));
        let by_one = format!("{partition} ORDER BY {} {}", self.column(scope, &INTEGERS), self.direction());
        match self.below(6) {
            0 => format!("{}() OVER ({by_one})", self.pick(&["rank", "dense_rank", "percent_rank", "cume_dist"])),
            1 => format!("{aggregate} OVER ({})", self.pick(&[&partition, &by_one])),
            2 => format!("{aggregate} OVER ({by_one} {} {})", self.pick(&["RANGE", "GROUPS"]), self.frame()),
            3 => {
                let picker = self.pick(&["first_value(?)", "last_value(?)", "nth_value(?, 2)"]).replace('?', &value);
                let key = self.direction();
                let frame = self.frame();
                format!(
                    "{picker} OVER ({partition} ORDER BY {value} {key} {} {frame})",
                    self.pick(&["RANGE", "GROUPS"])
                )
            }
            // Equal rows may trade these results. One such call cannot tell, but a second could, so all share an order.
            _ => {
                let keys = scope.iter().flat_map(|alias| {
                    ["size", "id", "tag", "price", "word"].map(|column| format!("{alias}.{column} NULLS FIRST"))
                });
                let order = format!("PARTITION BY {}.tag ORDER BY {}", scope[0], Vec::from_iter(keys).join(", "));
                match self.below(5) {
                    0 => format!("{} OVER ({order})", self.pick(&["row_number()", "ntile(3)"])),
                    1 => format!("{}({value}, {}, 99) OVER ({order})", self.pick(&["lag", "lead"]), self.between(0, 3)),
                    2 => {
                        format!("{}_value({value}) OVER ({order} ROWS {})", self.pick(&["first", "last"]), self.frame())
                    }
                    _ => format!("{aggregate} OVER ({order} ROWS {})", self.frame()),
                }
            }
        }
    }

    fn frame(&mut self) -> String {
        let bounds = ["UNBOUNDED PRECEDING", "3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING"];
        let start = self.below(bounds.len());
        let ends = [&bounds[start.max(1)..], &["UNBOUNDED FOLLOWING"]].concat();
        format!("BETWEEN {} AND {}", bounds[start], self.pick(&ends))
    }
}
