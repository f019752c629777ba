//! Under a threshold, each cell of a generated query is the true one or withheld, and none stands on too few people.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use orq_engine::{Engine, ErrorKind, Scheme, Value};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rusqlite::Connection;

use super::owners::on_owners;
use super::{every_use, threshold};
use crate::differential::generator::Generator;
use crate::differential::{Table, seeds_or};
use crate::support::{engine_with, options};

const AT_LEAST: usize = 3;
const SCHEMA: &str = "CREATE TABLE people (id SMALLINT PRIMARY KEY, zip SMALLINT, card SMALLINT, age SMALLINT);
    CREATE TABLE claims (patient SMALLINT, kind SMALLINT, card SMALLINT, cost SMALLINT);
    CREATE TABLE buyers (id SMALLINT PRIMARY KEY, kind SMALLINT, card SMALLINT, cost SMALLINT)";

type Row = Vec<Option<i64>>;

/// Some rows to aggregate, and how SQLite lists the people behind them.
struct Shape {
    rows: &'static str,
    /// This lists the same rows, each beside all that it matches.
    listed: &'static str,
    /// Each table has an expression on the listed rows that names its person, or the key that it lacks.
    people: &'static [&'static str],
    columns: &'static [&'static str],
    /// This is true if the engine counts all the people, and not a lower bound on them.
    is_exact: bool,
}

const PERSON: &[&str] = &["p.zip", "p.age", "p.card"];
const CLAIM: &[&str] = &["c.kind", "c.cost", "c.card"];
const PERSON_AND_CLAIM: &[&str] = &["p.zip", "p.age", "c.kind", "c.cost"];
const PERSON_AND_BUYER: &[&str] = &["p.zip", "p.age", "b.kind", "b.cost"];
const BUYER_OR_CARD: &[&str] = &["p.id", "coalesce(b.id, 1000 + p.card)"];
const PATIENT_OR_CARD: &[&str] = &["p.id", "CASE WHEN c.card IS NULL THEN 1000 + p.card ELSE c.patient END"];

const fn plain(rows: &'static str, people: &'static [&'static str], columns: &'static [&'static str]) -> Shape {
    Shape { rows, listed: rows, people, columns, is_exact: true }
}

const SHAPES: &[Shape] = &[
    plain("people p WHERE true", &["p.id"], PERSON),
    plain("claims c WHERE true", &["c.patient"], CLAIM),
    plain("people p JOIN claims c ON id = patient WHERE true", &["p.id"], PERSON_AND_CLAIM),
    plain("people p LEFT JOIN claims c ON id = patient WHERE true", &["p.id"], PERSON_AND_CLAIM),
    plain("people p, buyers b WHERE p.card = b.card", &["p.id", "b.id"], PERSON_AND_BUYER),
    plain("people p LEFT JOIN buyers b ON p.card = b.card WHERE true", BUYER_OR_CARD, PERSON_AND_BUYER),
    Shape {
        is_exact: false,
        ..plain("people p JOIN claims c ON p.card = c.card WHERE true", &["p.id", "c.patient"], PERSON_AND_CLAIM)
    },
    Shape {
        is_exact: false,
        ..plain("people p LEFT JOIN claims c ON p.card = c.card WHERE true", PATIENT_OR_CARD, PERSON_AND_CLAIM)
    },
    Shape {
        is_exact: false,
        ..plain(
            "claims c, people p, buyers b WHERE p.id = patient AND p.card = b.card",
            &["p.id", "b.id"],
            &["p.zip", "c.kind", "c.cost", "b.kind"],
        )
    },
    Shape {
        listed: "people p WHERE id NOT IN (SELECT patient FROM claims WHERE cost > 2 AND patient > 0)",
        ..plain("people p WHERE NOT EXISTS (SELECT 1 FROM claims WHERE patient = id AND cost > 2)", &["p.id"], PERSON)
    },
    Shape {
        listed: "people p JOIN buyers b ON p.card = b.card WHERE b.kind > 0",
        ..plain("people p WHERE card IN (SELECT card FROM buyers WHERE kind > 0)", BUYER_OR_CARD, PERSON)
    },
    Shape {
        listed: "people p JOIN buyers b ON p.card = b.card WHERE true",
        ..plain(
            "people p JOIN (SELECT DISTINCT card FROM buyers) b ON p.card = b.card WHERE true",
            BUYER_OR_CARD,
            PERSON,
        )
    },
    Shape {
        listed: "people p LEFT JOIN buyers b ON p.card = b.card AND b.kind = 0 WHERE b.id IS NULL",
        ..plain(
            "people p WHERE NOT EXISTS (SELECT 1 FROM buyers b WHERE b.card = p.card AND kind = 0)",
            BUYER_OR_CARD,
            PERSON,
        )
    },
    Shape {
        listed: "people p LEFT JOIN buyers b ON p.card = b.card WHERE (b.id IS NOT NULL OR age > 1)",
        ..plain(
            "people p WHERE (EXISTS (SELECT 1 FROM buyers b WHERE b.card = p.card) OR age > 1)",
            BUYER_OR_CARD,
            PERSON,
        )
    },
    Shape {
        listed: "people p JOIN claims c ON p.card = c.card WHERE true",
        is_exact: false,
        ..plain("people p WHERE card IN (SELECT card FROM claims)", PATIENT_OR_CARD, PERSON)
    },
    plain(
        "(SELECT patient, kind, sum(cost) AS cost, max(card) AS card FROM claims GROUP BY 1, 2) c WHERE true",
        &["c.patient"],
        CLAIM,
    ),
];

fn tables(random: &mut ChaCha8Rng) -> Vec<Table> {
    let cards = *[4, 9, 20].choose(random).unwrap();
    let mut tables = Vec::new();
    for name in ["people", "claims", "buyers"] {
        let mut rows = Vec::new();
        for id in 1..=random.random_range(8..30) {
            let id: i64 = if name == "claims" { random.random_range(1..14) } else { id };
            let mut row = Vec::new();
            // Squares make some groups small, and many values zero.
            let small = random.random_range(0..5i64).pow(2);
            let other = random.random_range(0..5i64).pow(2);
            for value in [id, small / 6, random.random_range(0..cards), other / 4] {
                let is_null = random.random_bool(0.1) && (name == "claims" || !row.is_empty());
                row.push(if is_null { Value::Null } else { value.into() });
            }
            rows.push(row);
        }
        tables.push((name, rows));
    }
    tables
}

fn governed(schema: &str, tables: &[Table], thresholds: &str, seed: u64) -> Engine {
    let mut options = options(Scheme::Clear);
    options.policy = Some(every_use() + thresholds);
    options.federated = seed % 5 == 4;
    engine_with(schema, tables, options)
}

fn protected(tables: &[Table], seed: u64) -> Engine {
    let people = [("people", "id"), ("claims", "patient"), ("buyers", "id")];
    governed(SCHEMA, tables, &people.map(|(table, person)| threshold(table, person, AT_LEAST)).concat(), seed)
}

fn whole_numbers(row: &[Value]) -> Row {
    let number = |value: &Value| if value.is_null() { None } else { Some(value.to_string().parse().unwrap()) };
    row.iter().map(number).collect()
}

fn in_sqlite(tables: &[Table]) -> Connection {
    let sqlite = Connection::open_in_memory().unwrap();
    sqlite.execute_batch(SCHEMA).unwrap();
    for (name, rows) in tables {
        for row in rows {
            let values = rusqlite::params_from_iter(whole_numbers(row));
            sqlite.execute(&format!("INSERT INTO {name} VALUES (?, ?, ?, ?)"), values).unwrap();
        }
    }
    sqlite
}

fn select(sqlite: &Connection, sql: &str) -> Vec<Row> {
    let mut statement = sqlite.prepare(sql).unwrap();
    let columns = statement.column_count();
    let rows = statement.query_map([], |row| (0..columns).map(|at| row.get(at)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}

/// Returns a random aggregate, and the condition on the rows that it stands on.
fn aggregate(shape: &Shape, random: &mut ChaCha8Rng) -> (String, String) {
    let column = shape.columns.choose(random).unwrap();
    let filter =
        if random.random_bool(0.3) { format!("{} < 2", shape.columns.choose(random).unwrap()) } else { "true".into() };
    let (call, counted) = match random.random_range(0..6) {
        0 => ("count(*)".to_owned(), "true".to_owned()),
        1 => (format!("count({column})"), format!("{column} IS NOT NULL")),
        2 => (format!("max({column})"), format!("{column} IS NOT NULL")),
        3 => (format!("sum(coalesce({column}, 2) - 1)"), format!("coalesce({column}, 2) <> 1")),
        4 => (format!("count(DISTINCT {column})"), format!("{column} IS NOT NULL")),
        _ => (format!("sum({column})"), format!("{column} <> 0")),
    };
    (format!("{call} FILTER (WHERE {filter})"), format!("{counted} AND {filter}"))
}

/// One of the rows behind a query.
struct ListedRow {
    keys: Row,
    /// This says for each aggregate whether it stands on the row.
    counted: Vec<bool>,
    people: Row,
    /// This says for each aggregate whether a finer cell that stands on the row is shown.
    covered: Vec<bool>,
}

fn has_enough(rows: &[&ListedRow]) -> bool {
    let people = |table: usize| rows.iter().filter_map(|row| row.people[table]).collect::<BTreeSet<_>>().len();
    !rows.is_empty() && (0..rows[0].people.len()).all(|table| people(table) >= AT_LEAST)
}

#[derive(Default)]
struct CellCounts {
    shown: usize,
    withheld: usize,
}

/// Runs a random query under thresholds, and checks each cell against SQLite's value and its count of people.
fn check_against_sqlite(seed: u64) -> CellCounts {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let tables = tables(random);
    let shape = &SHAPES[seed as usize % SHAPES.len()];
    let key_count = random.random_range(0..3);
    let keys: Vec<&str> = shape.columns.sample(random, key_count).copied().collect();
    let (calls, counted): (Vec<String>, Vec<String>) = (0..2).map(|_| aggregate(shape, random)).unzip();
    let calls = calls.join(", ");
    let is_rollup = key_count > 0 && random.random_bool(0.4);
    let condition =
        if random.random_bool(0.3) { format!("{} < 3", shape.columns.choose(random).unwrap()) } else { "true".into() };
    let rows = format!("{} AND {condition}", shape.rows);

    let list = keys.join(", ");
    let sql = match key_count {
        0 => format!("SELECT 0, {calls} FROM {rows}"),
        _ if is_rollup => format!("SELECT grouping({list}), {list}, {calls} FROM {rows} GROUP BY ROLLUP ({list})"),
        _ => format!("SELECT 0, {list}, {calls} FROM {rows} GROUP BY {list}"),
    };
    let context = format!("seed {seed}: {sql}");
    let answer = protected(&tables, seed).run(&sql).unwrap_or_else(|error| panic!("{context}: {error}")).remove(0);
    let mut shown: BTreeMap<Row, Row> = BTreeMap::new();
    for mut row in answer.rows.iter().map(|row| whole_numbers(row)) {
        let cells = row.split_off(1 + key_count);
        // The keys that a level leaves out are the last ones, and each has a bit in `grouping`.
        row.truncate(row.len() - row[0].unwrap().count_ones() as usize);
        assert!(shown.insert(row.split_off(1), cells).is_none(), "{context}");
    }

    let sqlite = in_sqlite(&tables);
    let columns: Vec<&str> =
        keys.iter().copied().chain(counted.iter().map(String::as_str)).chain(shape.people.iter().copied()).collect();
    let mut listed = Vec::new();
    for row in select(&sqlite, &format!("SELECT {} FROM {} AND {condition}", columns.join(", "), shape.listed)) {
        let (keys, rest) = row.split_at(key_count);
        let counted = rest[..2].iter().map(|flag| *flag == Some(1)).collect();
        listed.push(ListedRow { keys: keys.to_vec(), counted, people: rest[2..].to_vec(), covered: vec![false; 2] });
    }

    let mut counts = CellCounts::default();
    let coarsest = if is_rollup { 0 } else { key_count };
    for level in (coarsest..=key_count).rev() {
        let list = keys[..level].join(", ");
        let plain = match level {
            0 => format!("SELECT {calls} FROM {rows}"),
            _ => format!("SELECT {list}, {calls} FROM {rows} GROUP BY {list}"),
        };
        for truth in select(&sqlite, &plain) {
            let (group, truth) = truth.split_at(level);
            let context = format!("{context}: group {group:?}");
            let cells = shown.remove(group);
            let is_large = has_enough(&Vec::from_iter(listed.iter().filter(|row| row.keys.starts_with(group))));
            assert!(cells.is_some() == is_large || (is_large && !shape.is_exact), "{context} is {cells:?}");
            for (place, truth) in truth.iter().enumerate() {
                let is_behind = |row: &ListedRow| row.keys.starts_with(group) && row.counted[place];
                let behind = Vec::from_iter(listed.iter().filter(|row| is_behind(row)));
                let rest = Vec::from_iter(behind.iter().copied().filter(|row| !row.covered[place]));
                let may_be_shown = has_enough(&behind) && (rest.is_empty() || has_enough(&rest));
                let cell = cells.as_ref().and_then(|cells| cells[place]);
                if cell.is_none() {
                    counts.withheld += 1;
                    assert!(!may_be_shown || !shape.is_exact, "{context}: cell {place} is withheld");
                    continue;
                }
                counts.shown += 1;
                assert!(cell == *truth && may_be_shown, "{context}: cell {place} is {cell:?}, and truly {truth:?}");
                for row in listed.iter_mut().filter(|row| is_behind(row)) {
                    row.covered[place] = true;
                }
            }
        }
    }
    assert!(shown.is_empty(), "{context}: there are no groups {shown:?}");
    counts
}

#[test]
fn a_cell_is_shown_just_if_it_stands_on_enough_people() {
    let counts = Vec::from_iter(seeds_or(0..96).map(check_against_sqlite));
    let shown: usize = counts.iter().map(|count| count.shown).sum();
    let withheld: usize = counts.iter().map(|count| count.withheld).sum();
    for (outcome, cells) in [("shown", shown), ("withheld", withheld)] {
        assert!(cells >= counts.len(), "only {cells} cells had the outcome {outcome}");
    }
}

/// Checks that each shown row is a true one but for some NULLs, and returns how many cells were shown.
fn assert_true_or_withheld(shown: &[Vec<Value>], truth: &[Vec<Value>], context: &str) -> usize {
    for row in shown {
        let agrees = |other: &&Vec<Value>| {
            row.iter().zip(*other).all(|(cell, true_cell)| *cell == Value::Null || cell == true_cell)
        };
        let copies = shown.iter().filter(|other| *other == row).count();
        assert!(truth.iter().filter(agrees).count() >= copies, "{context}: {row:?} is not among {truth:?}");
    }
    shown.iter().flatten().filter(|cell| **cell != Value::Null).count()
}

/// Each step makes a relation of `k`, `n` and `s` from another, which replaces `{}`.
const STEPS: &[&str] = &[
    "SELECT k, n, s FROM {} t WHERE s > 6",
    "SELECT k, n, s FROM {} t WHERE s IS NULL OR n < 6",
    "SELECT k, n, coalesce(s, 0) + CASE WHEN s IS NULL THEN 1 ELSE 0 END s FROM {} t",
    "SELECT k % 2 k, count(*) n, sum(s) s FROM {} t GROUP BY 1",
    "SELECT s % 2 k, count(*) n, max(n) s FROM {} t GROUP BY 1",
    "SELECT 1 k, count(s) n, min(s) s FROM {} t",
    "SELECT k, count(*) n, sum(s) s FROM {} t GROUP BY ROLLUP (k)",
    "SELECT DISTINCT s % 2 k, 1 n, 2 s FROM {} t",
    "SELECT k, rank() OVER (ORDER BY s) n, sum(s) OVER (ORDER BY k) s FROM {} t",
    "SELECT k, count(*) OVER (PARTITION BY n > 5) n, s FROM {} t",
    "SELECT * FROM (SELECT k, n, s FROM {} t ORDER BY s, n, k LIMIT 2) t",
    "SELECT k, n, s FROM {} t UNION ALL SELECT kind, count(*), sum(cost) FROM buyers GROUP BY kind",
    "SELECT k, n, s FROM {} t UNION ALL SELECT 1, 2, 3",
    "SELECT k, 1 n, 1 s FROM {} t EXCEPT SELECT 1, 1, 1",
    "SELECT x k, coalesce(n, 0) n, s FROM generate_series(0, 3) g (x) LEFT JOIN {} t ON k = x",
    "SELECT x k, coalesce(n, 0) n, s FROM generate_series(0, 3) g (x) LEFT JOIN {} t ON s > 3 * x",
    "SELECT x k, coalesce(n, 0) n, s FROM generate_series(1, 3) g (x) FULL JOIN {} t ON k = x AND s > 3",
    "SELECT zip k, count(*) n, sum(s) s FROM people JOIN {} t ON k = zip GROUP BY zip",
    "SELECT zip k, count(*) n, sum(age) s FROM people WHERE zip IN (SELECT k FROM {} t) GROUP BY zip",
    "SELECT 1 k, count(*) n, sum(age) s FROM people WHERE NOT EXISTS (SELECT 1 FROM {} t WHERE k = card)",
    "SELECT zip k, count(*) n, sum(age) s FROM people WHERE card < ALL (SELECT s FROM {} t) GROUP BY zip",
    "SELECT zip k, count(*) n, (SELECT max(s) FROM {} t WHERE k = zip) s FROM people GROUP BY zip",
];

#[test]
fn what_is_computed_from_cells_is_true_or_withheld() {
    let seeds = seeds_or(0..100);
    let mut cells = 0;
    for seed in seeds.clone() {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let tables = tables(random);
        let table = ["claims", "buyers"].choose(random).unwrap();
        let mut sql = format!("SELECT kind k, count(*) n, sum(cost) s FROM {table} WHERE kind >= 0 GROUP BY kind");
        for _ in 0..random.random_range(1..4) {
            sql = STEPS.choose(random).unwrap().replace("{}", &format!("({sql})"));
        }
        let context = format!("seed {seed}: {sql}");
        let shown = match protected(&tables, seed).run(&sql) {
            Ok(mut answers) => answers.remove(0),
            // A step may look up keys that an earlier one has computed.
            Err(error) if error.to_string().contains("cannot be counted") => continue,
            Err(error) => panic!("{context}: {error}"),
        };
        let truth = engine_with(SCHEMA, &tables, options(Scheme::Clear)).run(&sql).unwrap().remove(0);
        cells += assert_true_or_withheld(&shown.rows, &truth.rows, &context);
    }
    assert!(cells >= seeds.count(), "only {cells} cells were shown");
}

#[test]
fn any_query_is_refused_or_true_or_withheld() {
    check_any_query(&["a", "b", "c"].map(|table| threshold(table, "id", 2)).concat(), seeds_or(0..150));
}

#[test]
fn so_it_is_under_thresholds_on_owners() {
    check_any_query(&["a", "b", "c"].map(|table| on_owners(table, "max_share = 0.9")).concat(), seeds_or(0..100));
}

fn check_any_query(thresholds: &str, seeds: Range<u64>) {
    let mut cells = 0;
    for seed in seeds.clone() {
        let mut generator = Generator::new(seed);
        let (schema, tables) = generator.tables();
        let query = generator.query();
        // The last LIMIT chooses among the rows that are shown.
        let sql = if query.is_ordered { query.sql.rsplit_once(" ORDER BY ").unwrap().0 } else { &query.sql };
        let context = format!("seed {seed}: {sql}");
        match governed(&schema, &tables, thresholds, seed).run(sql) {
            Ok(shown) => {
                let truth = engine_with(&schema, &tables, options(Scheme::Clear)).run(sql).unwrap().remove(0);
                cells += assert_true_or_withheld(&shown[0].rows, &truth.rows, &context);
            }
            Err(error) => assert!(
                error.kind() == ErrorKind::Refused && error.to_string().contains("threshold"),
                "{context}: {error}"
            ),
        }
    }
    assert!(cells >= seeds.count() / 5, "only {cells} cells were shown");
}
