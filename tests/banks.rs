//! Three owners' rows in tables with an owner's column and partitions, and generated queries that filter on both.

use orq_engine::{Engine, Options, Value};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const SCHEMA: &str = "
    CREATE TABLE loans (
        bank VARCHAR(8) GENERATED ALWAYS AS (CURRENT_USER) STORED, id SMALLINT, day DATE, amount SMALLINT NOT NULL,
        PRIMARY KEY (bank, id)
    ) PARTITION BY LIST (day);
    CREATE TABLE cards (
        bank VARCHAR(8) GENERATED ALWAYS AS (CURRENT_USER) STORED, id SMALLINT PRIMARY KEY, day DATE, amount SMALLINT
    ) PARTITION BY LIST (day);
    CREATE VIEW mine AS SELECT * FROM loans WHERE bank = current_user;
    CREATE MATERIALIZED VIEW daily AS
        SELECT bank, min(id) AS id, day, sum(amount) AS amount FROM loans GROUP BY bank, day;";

pub const TABLES: [&str; 2] = ["loans", "cards"];

/// Returns an owner's rows without its name. Owners have ids of loans in common, and none of cards.
pub fn rows_of(table: &str, owner: usize, count: usize, seed: u64) -> Vec<Vec<Value>> {
    let mut random = ChaCha8Rng::seed_from_u64(seed * 10 + owner as u64 + table.as_bytes()[0] as u64 * 100);
    let mut rows = Vec::new();
    for row in 0..count {
        let id = if table == "loans" { row } else { 3 * row + owner };
        let day = Some(random.random_range(0..5)).filter(|&day| day > 0).map(|day| format!("2026-03-0{day}"));
        rows.push(vec![id.into(), day.into(), random.random_range(0..9i32).into()]);
    }
    rows
}

/// Returns an engine in which `bank` is a plain column and nothing is skipped. Each owner has so many rows.
pub fn reference(owners: [&str; 3], count: usize) -> Engine {
    let schema = SCHEMA.replace(" GENERATED ALWAYS AS (CURRENT_USER) STORED", "").replace("MATERIALIZED", "");
    let mut engine = Engine::new(&schema.replace("PARTITION BY LIST (day)", ""), Options::default()).unwrap();
    engine.over(orq_net::memory(4));
    for table in TABLES {
        let mut all = Vec::new();
        for (place, owner) in owners.into_iter().enumerate() {
            all.extend(rows_of(table, place, count, 0).into_iter().map(|row| [vec![owner.into()], row].concat()));
        }
        engine.add_rows(table, "all", &all).unwrap();
    }
    engine
}

pub fn sorted_lines(rows: &[Vec<Value>]) -> Vec<String> {
    let mut lines = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(Value::to_string)).join(" ")));
    lines.sort();
    lines
}

/// Makes queries over relations that all have the columns `bank`, `id`, `day` and `amount`.
pub struct Queries {
    pub random: ChaCha8Rng,
    comparisons: &'static [&'static str],
}

impl Queries {
    /// In each of the `comparisons`, `@` stands for a relation's name.
    pub fn new(seed: u64, comparisons: &'static [&'static str]) -> Queries {
        Queries { random: ChaCha8Rng::seed_from_u64(seed), comparisons }
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices.choose(&mut self.random).unwrap()
    }

    fn condition(&mut self, names: &[&str]) -> String {
        let mut comparison = || self.pick(self.comparisons).replace('@', self.pick(names));
        let [a, b] = [comparison(), comparison()];
        match self.random.random_range(0..8) {
            0 => format!("({a} OR {b})"),
            1 | 2 => format!("{a} AND {b}"),
            3 => format!("NOT ({a} AND {b})"),
            _ => a,
        }
    }

    fn relation(&mut self, depth: usize) -> String {
        if depth == 0 {
            return self.pick(&["loans", "loans", "cards", "cards", "mine", "daily"]).to_owned();
        }
        let a = self.relation(depth - 1);
        let b = self.relation(0);
        let of_a = self.condition(&["a"]);
        let of_b = self.condition(&["b"]);
        let of_both = self.condition(&["a", "b"]);
        let equal = self.pick(&["a.id = b.id", "a.id = b.id AND a.bank = b.bank", "a.id = b.id AND a.day = b.day"]);
        let sql = match self.random.random_range(0..10) {
            0 => format!("SELECT * FROM {a} a WHERE {of_a}"),
            1..=3 => {
                let kind = self.pick(&["", "LEFT", "RIGHT", "FULL"]);
                let side = self.pick(&["a", "b"]);
                let filter = if self.random.random() { self.condition(&["a", "b"]) } else { "true".into() };
                format!(
                    "SELECT {side}.bank, a.id, {side}.day, b.amount FROM {a} a {kind} JOIN {b} b \
                     ON {equal} AND {of_both} WHERE {filter}"
                )
            }
            4 => {
                let test = self.pick(&["EXISTS", "NOT EXISTS"]);
                format!("SELECT * FROM {a} a WHERE {of_a} AND {test} (SELECT 1 FROM {b} b WHERE {equal} AND {of_b})")
            }
            5 => {
                let test = self.pick(&["IN", "NOT IN"]);
                format!("SELECT * FROM {a} a WHERE {of_a} AND amount {test} (SELECT amount FROM {b} b WHERE {of_b})")
            }
            6 => {
                let by = self.pick(&["bank", "day", "id", "bank, day"]);
                format!("SELECT bank, id, day, sum(amount) OVER (PARTITION BY {by}) AS amount FROM {a} a")
            }
            7 => {
                let by = self.pick(&["bank, day", "ROLLUP (bank, day)"]);
                format!("SELECT bank, max(id) AS id, day, count(*) AS amount FROM {a} a GROUP BY {by}")
            }
            8 => format!("SELECT * FROM {a} a WHERE {of_a} UNION ALL SELECT * FROM {b} b"),
            _ => format!("SELECT * FROM {a} a ORDER BY amount, id, day, bank LIMIT 7"),
        };
        format!("({sql})")
    }

    pub fn query(&mut self) -> String {
        let depth = *[0, 1, 1, 1, 2].choose(&mut self.random).unwrap();
        let relation = self.relation(depth);
        format!("SET max_join_rows = 200; SELECT * FROM {relation} a WHERE {}", self.condition(&["a"]))
    }
}
