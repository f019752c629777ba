//! Tests of the Rust API, written as a program that embeds the engine would use it.

mod dataflow;
mod functions;
mod keys;
mod lifecycle;
mod materialized;
mod member;
mod member_log;
mod session;

use orq_engine::{Answer, Engine, Error, ErrorKind, Result, Scheme, Value};

use crate::support::{engine_with, options};

const SCHEMA: &str = "
    CREATE TABLE people (id INTEGER PRIMARY KEY, name VARCHAR(24), born DATE);
    CREATE TABLE claims (person INTEGER NOT NULL, cost DECIMAL(8,2), kind SMALLINT CHECK (kind BETWEEN 0 AND 3));
    CREATE VIEW totals AS SELECT person, sum(cost) AS total FROM claims GROUP BY person";

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

fn tables() -> [(&'static str, Vec<Vec<Value>>); 2] {
    let person = |id: i32, name: Option<&str>, born| vec![id.into(), name.into(), Value::Date(born)];
    let claim = |person: i32, cost: Option<&str>, kind: i32| vec![person.into(), cost.map(number).into(), kind.into()];
    let people =
        vec![person(1, Some("Ann"), 0), person(2, Some("O'Neil"), 365), person(3, None, 730), person(4, Some("Di"), 9)];
    let claims = vec![
        claim(1, Some("10.50"), 0),
        claim(1, Some("4.25"), 1),
        claim(2, None, 1),
        claim(3, Some("-7.00"), 2),
        claim(3, Some("30.00"), 1),
        claim(9, Some("1.00"), 0),
    ];
    [("people", people), ("claims", claims)]
}

fn engine() -> Engine {
    engine_with(SCHEMA, &tables(), options(Scheme::Rep3))
}

fn in_a_task<T>(work: impl FnOnce() -> T) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { work() })
}

/// Formats the rows on one line, such as "1,Ann 2,NULL".
fn shown(answer: &Answer) -> String {
    Vec::from_iter(answer.rows.iter().map(|row| Vec::from_iter(row.iter().map(Value::to_string)).join(","))).join(" ")
}

/// Sorts the rows of such a line, so that results can be compared whatever their order.
fn sorted(rows: &str) -> Vec<&str> {
    let mut rows = Vec::from_iter(rows.split(' '));
    rows.sort();
    rows
}

#[track_caller]
pub fn rows(answers: Result<Vec<Answer>>) -> String {
    shown(&answers.unwrap_or_else(|error| panic!("{error}")).pop().unwrap())
}

#[track_caller]
pub fn fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error: Error = outcome.err().expect("it should fail");
    assert!(error.kind() == kind && error.to_string().contains(words), "wanted {kind:?} and `{words}`: {error:?}");
}
