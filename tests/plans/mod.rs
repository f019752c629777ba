//! Tests of the planner's choices, and of the costs that it predicts.

mod analyst;
mod costs;
mod explain;
mod faults;
mod protocols;
mod rules;
mod stars;
mod tpch;

use orq_engine::{Engine, Explanation, Options, Scheme, Value};

use crate::support::{engine_with, options};

const SCHEMA: &str = "
    CREATE TABLE shops (id INTEGER PRIMARY KEY CHECK (id BETWEEN 0 AND 29), name VARCHAR(24) NOT NULL);
    CREATE TABLE people (
        id INTEGER PRIMARY KEY, age INTEGER NOT NULL CHECK (age BETWEEN 0 AND 120), mail VARCHAR(40) NOT NULL,
        tier VARCHAR(6) NOT NULL CHECK (tier IN ('gold', 'plain', 'silver')), town INTEGER NOT NULL);
    CREATE TABLE cards (person INTEGER PRIMARY KEY, credit INTEGER NOT NULL);
    CREATE TABLE sales (
        buyer INTEGER NOT NULL, shop INTEGER NOT NULL CHECK (shop BETWEEN 0 AND 29), price INTEGER NOT NULL,
        day INTEGER NOT NULL CHECK (day BETWEEN 0 AND 9999));
    CREATE TABLE days (day INTEGER PRIMARY KEY CHECK (day BETWEEN 0 AND 9999), weight INTEGER NOT NULL);
    CREATE TABLE visits (visitor INTEGER NOT NULL, day INTEGER NOT NULL CHECK (day BETWEEN 0 AND 9999));";

const SIZES: [(&str, usize); 6] = [
    ("shops", 30),
    ("people", 100_000),
    ("cards", 100_000),
    ("sales", 1_000_000),
    ("days", 10_000),
    ("visits", 200_000),
];

fn explain(schema: &str, sizes: &[(&str, usize)], options: Options, sql: &str) -> Explanation {
    let mut engine = Engine::new(schema, options).unwrap();
    for &(table, rows) in sizes {
        engine.assume_rows(table, rows).unwrap();
    }
    engine.explain(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).pop().unwrap()
}

/// Returns an engine with made-up rows, of which `people` are in the table of that name.
fn filled(people: i64, options: Options) -> Engine {
    let rows = |count: i64, row: &dyn Fn(i64) -> Vec<Value>| Vec::from_iter((0..count).map(row));
    let text = |text: String| Value::from(text.as_str());
    let person = |id: i64| {
        let mail = text(format!("{}@example.org", id % 17));
        let tier = ["gold", "plain", "silver"][id as usize % 3];
        vec![id.into(), (id * 37 % 90).into(), mail, tier.into(), (id % 11).into()]
    };
    let sale = |at: i64| [at * at % (people + 5), at % 30, at * 7919 % 1000 - 50, at * 13 % 60].map(Value::from).into();
    let tables = [
        ("shops", rows(30, &|id| vec![id.into(), text(format!("shop {}", id * 7 % 20))])),
        ("people", rows(people, &person)),
        ("cards", rows(people, &|at| vec![(2 * at).into(), (at * 31 % 100).into()])),
        ("sales", rows(8 * people, &sale)),
        ("days", rows(50, &|day| vec![day.into(), (day % 7).into()])),
        ("visits", rows(people / 2, &|at| vec![(at * 3 % 23).into(), (at * 5 % 60).into()])),
    ];
    engine_with(SCHEMA, &tables, options)
}

fn rep3() -> Options {
    options(Scheme::Rep3)
}
