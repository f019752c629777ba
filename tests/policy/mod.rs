//! Tests of the owners' policies: which queries they refuse, and which cells they withhold.

mod asof;
mod generated;
mod generated_owners;
mod grants;
mod noise;
mod own_rows;
mod owners;
mod shorthands;
mod staff;
mod steps;
mod thresholds;
mod ungranted;
mod views;
mod ways;

use orq_engine::{Engine, ErrorKind, Scheme, SortChoice, Value};
use orq_policy::Use;

use crate::support::{engine_with, options};

const SCHEMA: &str = "CREATE TABLE people (id INTEGER PRIMARY KEY, name VARCHAR(3), zip SMALLINT, age SMALLINT);
    CREATE TABLE claims (patient INTEGER, cost SMALLINT, kind SMALLINT);
    CREATE VIEW dear AS SELECT patient, cost AS kind FROM claims";
const JOINED: &str = "FROM people JOIN claims ON id = patient";

fn grant(columns: &str, uses: &str) -> String {
    inexact_grant(columns, uses) + "exact = true\n"
}

fn inexact_grant(columns: &str, uses: &str) -> String {
    let list = |words: &str| format!("{:?}", Vec::from_iter(words.split_whitespace()));
    format!("[[grant]]\ncolumns = {}\nto = ['analyst']\nuses = {}\n", list(columns), list(uses))
}

fn all_uses() -> String {
    Vec::from_iter(Use::ALL.iter().map(|used| used.name())).join(" ")
}

fn every_use() -> String {
    grant("*", &all_uses())
}

fn threshold(table: &str, person: &str, at_least: usize) -> String {
    format!("[[threshold]]\ntable = '{table}'\ndistinct = '{person}'\nat_least = {at_least}\n")
}

fn study_grants() -> String {
    grant("people.id claims.patient", "join count")
        + &grant("people.zip people.age claims.kind", "filter group")
        + &grant("claims.cost", "sum avg")
}

/// Zip 9 has two people. Those from 18 on have no claims, and a few claims have no patient or no cost.
fn study(protocol: Scheme, policy: Option<&str>) -> Engine {
    let or_null = |value: i64, is_null: bool| if is_null { Value::Null } else { value.into() };
    let person =
        |id: i64| vec![id.into(), (*format!("n{id}")).into(), if id < 2 { 9 } else { id % 3 }.into(), (20 + id).into()];
    let claim = |at: i64| {
        let patient = at % 18;
        let kind = if at % 18 < 3 { 7 } else { at % 2 };
        vec![or_null(patient, at > 56), or_null(100 + at, patient % 3 == 1 && patient > 6), kind.into()]
    };
    let tables = [("people", (0..20).map(person).collect()), ("claims", (0..60).map(claim).collect())];
    let mut options = options(protocol);
    options.sort = SortChoice::Radix;
    options.policy = policy.map(String::from);
    engine_with(SCHEMA, &tables, options)
}

/// Runs the query, and returns its rows as sorted lines.
fn rows(engine: &mut Engine, sql: &str) -> Vec<String> {
    let answer = engine.run(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).remove(0);
    let cell = |value: &Value| if *value == Value::Null { "NULL".to_owned() } else { value.to_string() };
    let mut rows = Vec::from_iter(answer.rows.iter().map(|row| Vec::from_iter(row.iter().map(cell)).join(" ")));
    rows.sort();
    rows
}

/// Checks that an engine with the tables of `staff` answers as it would without a policy.
fn assert_usual(engine: &mut Engine, sql: &str) {
    let usual = rows(&mut staff::staff(None), sql);
    assert!(!usual.is_empty(), "{sql}");
    assert_eq!(rows(engine, sql), usual, "{sql}");
}

fn assert_refused(engine: &mut Engine, sql: &str, wanted: &str) {
    let Err(error) = engine.run(sql) else { panic!("{sql} was allowed") };
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(wanted), "{sql}: {error}");
}
