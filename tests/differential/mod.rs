//! Differential tests: the engine and SQLite must give the same answers to the same queries.
//!
//! `ORQ_SEEDS=1000..5000` tries other and more random queries.

mod faults;
pub mod generator;
mod without_pairs;

use std::ops::Range;

use orq_catalog::Value;
use orq_engine::{Engine, Options, Rule, Scheme, SortChoice};
use rusqlite::Connection;
use rusqlite::types::Value as Cell;

use self::generator::{Generator, Query};
use crate::owners::{grant, relax};
use crate::support::{engine_with, in_blocks, options};

pub type Table = (&'static str, Vec<Vec<Value>>);

/// The engine under test and SQLite as its oracle, loaded with the same rows.
struct Pair {
    engine: Engine,
    sqlite: Connection,
}

impl Pair {
    fn new(schema: &str, tables: &[Table], options: Options) -> Pair {
        let sqlite = Connection::open_in_memory().unwrap();
        // Dates are numbers of days there, and a DECIMAL would turn whole values into integers.
        let schema_there = schema.replace("DECIMAL", "REAL");
        sqlite.execute_batch("PRAGMA case_sensitive_like = 1; PRAGMA ignore_check_constraints = 1").unwrap();
        sqlite.execute_batch(&schema_there).unwrap();
        for (name, rows) in tables {
            for row in rows {
                let insert = format!("INSERT INTO {name} VALUES ({})", vec!["?"; row.len()].join(", "));
                sqlite.execute(&insert, rusqlite::params_from_iter(row.iter().map(cell))).unwrap();
            }
        }
        Pair { engine: engine_with(schema, tables, options), sqlite }
    }

    /// Runs the query on both, and returns how many rows they agree on or how they differ.
    fn compare(&mut self, query: &Query) -> Result<usize, String> {
        let Query { sql, is_ordered } = query;
        let mut statement = self.sqlite.prepare(sql).map_err(|error| format!("SQLite: {error}"))?;
        let columns = statement.column_count();
        let rows = statement.query_map([], |row| (0..columns).map(|at| row.get::<_, Cell>(at)).collect());
        let mut wanted: Vec<Vec<Cell>> = rows.unwrap().collect::<Result<_, _>>().unwrap();
        let answer = self.engine.run(sql).map_err(|error| error.to_string())?.remove(0);
        if answer.rows.len() != wanted.len() {
            return Err(format!("{} rows, but SQLite has {}", answer.rows.len(), wanted.len()));
        }
        for row in &answer.rows {
            let row = Vec::from_iter(row.iter().map(cell));
            let candidates = &wanted[..if *is_ordered { 1 } else { wanted.len() }];
            let found = candidates.iter().position(|other| row.iter().zip(other).all(|(a, b)| agree(a, b)));
            let Some(place) = found else {
                return Err(format!("{row:?} is not among {candidates:?}"));
            };
            wanted.remove(place);
        }
        Ok(answer.rows.len())
    }
}

fn cell(value: &Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Boolean(truth) => Cell::Integer(i64::from(*truth)),
        Value::Number(number) if number.scale == 0 => Cell::Integer(number.to_string().parse().unwrap()),
        Value::Number(number) => Cell::Real(number.to_string().parse().unwrap()),
        Value::Date(days) => Cell::Integer(i64::from(*days)),
        Value::Timestamp(micros) => Cell::Integer(*micros),
        text => Cell::Text(text.to_string()),
    }
}

/// Compares two cells. Reals may differ slightly, since the engine's quotients have six fractional digits.
fn agree(a: &Cell, b: &Cell) -> bool {
    match (a, b) {
        (Cell::Real(a), Cell::Real(b)) => (a - b).abs() < 1e-6,
        (Cell::Real(real), Cell::Integer(whole)) | (Cell::Integer(whole), Cell::Real(real)) => *real == *whole as f64,
        _ => a == b,
    }
}

/// Returns the seeds that `ORQ_SEEDS` asks for, or else the usual ones.
pub fn seeds_or(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("ORQ_SEEDS") else { return usual };
    let (from, to) = text.split_once("..").expect("ORQ_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

fn agree_on_random_queries(seeds: Range<u64>, options: impl Fn(u64) -> Options) {
    let seeds = seeds_or(seeds);
    let mut faults = Vec::new();
    let mut with_rows = 0;
    for seed in seeds.clone() {
        let mut generator = Generator::new(seed);
        let (schema, tables) = generator.tables();
        let query = generator.query();
        let options = options(seed);
        let disabled = options.disabled.clone();
        match Pair::new(&schema, &tables, options).compare(&query) {
            Ok(rows) => with_rows += usize::from(rows > 0),
            Err(why) => faults.push(format!("seed {seed}, without {disabled:?}: {why}\n{}\n{schema}", query.sql)),
        }
    }
    assert!(faults.is_empty(), "{} faults\n{}", faults.len(), faults.join("\n"));
    assert!(with_rows >= seeds.count() / 3, "too few queries had rows to compare");
}

#[test]
fn random_queries_in_the_clear() {
    agree_on_random_queries(0..300, |_| options(Scheme::Clear));
}

#[test]
fn random_queries_among_three_parties_with_each_sort() {
    agree_on_random_queries(300..360, |seed| {
        let mut options = options(Scheme::Rep3);
        options.sort = [SortChoice::Auto, SortChoice::Quick, SortChoice::Radix, SortChoice::Network][seed as usize % 4];
        options
    });
}

#[test]
fn random_queries_in_blocks_of_a_few_rows() {
    agree_on_random_queries(5000..5120, |seed| {
        let scheme = ["rep3", "rep4", "dealer", "two"]
            .get(seed as usize % 23)
            .map_or(Scheme::Clear, |name| name.parse().unwrap());
        let mut options = in_blocks(scheme, 2 + seed as usize % 7);
        options.sort = [SortChoice::Auto, SortChoice::Quick, SortChoice::Radix, SortChoice::Network][seed as usize % 4];
        options.federated = seed % 5 == 0;
        options
    });
}

#[test]
fn random_queries_with_each_rule_disabled_in_turn() {
    agree_on_random_queries(1000..1000 + 12 * Rule::ALL.len() as u64, |seed| {
        let mut options = options(Scheme::Clear);
        options.disabled = vec![Rule::ALL[seed as usize % Rule::ALL.len()]];
        options
    });
}

#[test]
fn random_queries_with_owners_online() {
    agree_on_random_queries(2000..2080, |_| {
        let mut options = options(Scheme::Clear);
        options.federated = true;
        options
    });
}

/// On so slow a link, a leak pays even for a few rows.
#[test]
fn random_queries_under_each_consent() {
    const CONSENTS: [(&str, &str); 8] = [
        ("row_counts", r#""*""#),
        ("join_size", r#""*""#),
        ("group_sizes", r#""*""#),
        ("join_matches", r#""*""#),
        ("join_matches", r#""north", "south""#),
        ("values", r#""*""#),
        ("values", r#""north", "south""#),
        ("values", r#""notary""#),
    ];
    agree_on_random_queries(3000..3054, |seed| {
        let mut options = options(Scheme::Rep3);
        let all = r#""a.*", "b.*", "c.*""#;
        // The seeds take each consent alone in turn, and then all of them together.
        let one = seed as usize % (CONSENTS.len() + 1);
        let consents = CONSENTS.get(one..=one).unwrap_or(&CONSENTS);
        let rules = String::from_iter(consents.iter().map(|(leak, to)| relax(leak, all, to)));
        options.federated = true;
        options.policy = Some(grant(all) + &rules);
        options.network = "0ms,1Mbit".parse().unwrap();
        options
    });
}

/// Some columns are public and others not, so that filters and keys of both kinds meet.
#[test]
fn random_queries_with_public_columns() {
    agree_on_random_queries(4000..4024, |seed| {
        let mut options = options(Scheme::Rep3);
        let all = r#""a.*", "b.*", "c.*""#;
        let public =
            [all, r#""a.*", "b.*""#, r#""b.*""#, r#""a.id", "a.tag", "b.id", "b.tag", "c.tag""#][seed as usize % 4];
        options.federated = true;
        options.policy = Some(grant(all) + &relax("values", public, r#""*""#));
        options.network = "0ms,1Mbit".parse().unwrap();
        if seed % 3 == 0 {
            options.disabled.push(Rule::AlignPublicKeys);
        }
        options
    });
}

#[test]
fn workloads() {
    let tables = Vec::from_iter(orq_workloads::tables(600).into_iter().map(|table| (table.name, table.collect())));
    let mut pair = Pair::new(orq_workloads::SCHEMA, &tables, options(Scheme::Rep3));
    for (name, sql) in orq_workloads::QUERIES {
        let rows = pair.compare(&Query { sql: (*sql).to_owned(), is_ordered: sql.contains("LIMIT") });
        assert!(rows.as_ref().is_ok_and(|&rows| rows > 0), "{name}: {rows:?}");
    }
}
