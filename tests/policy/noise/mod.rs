//! Tests of differential privacy. Most use an epsilon so high that the noise is zero, which shows the answer before it.

mod answers;
mod budget;
mod neighbours;
mod refusals;

use orq_engine::{Engine, Options, Scheme, Value};

use super::{all_uses, inexact_grant};
use crate::support::{engine_with, options};

const SCHEMA: &str = "
    CREATE TABLE people (id INTEGER PRIMARY KEY, town SMALLINT NOT NULL CHECK (town BETWEEN 0 AND 3),
      name VARCHAR(4) NOT NULL, pay INTEGER CHECK (pay BETWEEN 0 AND 100), wealth BIGINT);
    CREATE TABLE visits (person INTEGER, clinic SMALLINT NOT NULL CHECK (clinic BETWEEN 0 AND 3),
      cost DECIMAL(4,1) NOT NULL CHECK (cost BETWEEN -10 AND 50));
    CREATE TABLE clinics (id SMALLINT PRIMARY KEY, beds SMALLINT NOT NULL CHECK (beds BETWEEN 0 AND 30));
    CREATE TABLE register (id INTEGER PRIMARY KEY)";

const PEOPLE: i64 = 24;
const CAP: i64 = 8;
/// This person has far more rows than the cap, and the most extreme values.
const HEAVY: i64 = 7;
const NO_NOISE: f64 = 1e6;

type Tables = [(&'static str, Vec<Vec<Value>>); 4];

/// Everyone but [`HEAVY`] has up to two visits. Town 3 has nobody, and the name `solo` one person.
fn tables(has_heavy: bool) -> Tables {
    let mut people = Vec::new();
    let mut visits = Vec::new();
    for id in (0..PEOPLE).filter(|&id| id != HEAVY) {
        let name = if id == 5 { "solo" } else { ["ann", "bo"][id as usize % 2] };
        let pay = if id % 6 == 0 { Value::Null } else { (id * 37 % 90).into() };
        people.push(vec![id.into(), (id % 3).into(), name.into(), pay, (id * id - 50).into()]);
        for visit in 0..id % 3 {
            visits.push(vec![id.into(), ((id + visit) % 4).into(), ((id * 7 + visit) % 40 - 5).into()]);
        }
    }
    if has_heavy {
        people.insert(3, vec![HEAVY.into(), 1.into(), "ann".into(), 100.into(), 1_000_000_000.into()]);
        for visit in 0..5 * CAP {
            visits.insert(visit as usize, vec![HEAVY.into(), (visit % 4).into(), 50.into()]);
        }
    }
    let clinics = (0..3).map(|id: i64| vec![id.into(), (10 * id).into()]).collect();
    let register = (0..PEOPLE + 4).map(|id| vec![id.into()]).collect();
    [("people", people), ("visits", visits), ("clinics", clinics), ("register", register)]
}

fn noise(table: &str, person: &str, epsilon: f64, budget: f64) -> String {
    format!(
        "[[noise]]\ntable = '{table}'\nperson = '{person}'\nmax_rows = {CAP}\nepsilon = {epsilon}\nbudget = {budget}\n"
    )
}

fn policy(epsilon: f64, budget: f64) -> String {
    inexact_grant("*", &all_uses())
        + &noise("people", "id", epsilon, budget)
        + &noise("visits", "person", epsilon, budget)
}

fn with_policy(protocol: Scheme, policy: &str) -> Options {
    let mut options = options(protocol);
    options.policy = Some(policy.to_owned());
    options
}

fn noiseless(tables: &Tables) -> Engine {
    engine_with(SCHEMA, tables, with_policy(Scheme::Clear, &policy(NO_NOISE, 1e9)))
}

fn exact(tables: &Tables) -> Engine {
    engine_with(SCHEMA, tables, options(Scheme::Clear))
}

fn number(value: &Value) -> f64 {
    if *value == Value::Null { 0.0 } else { value.to_string().parse().unwrap() }
}
