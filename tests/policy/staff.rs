//! A fixture of forty staff, of whom one is the head, and two lists of cards that repeat on both sides.

use orq_catalog::Decimal;
use orq_engine::{Engine, Scheme, Value};

use crate::support::{engine_with, options};

const SCHEMA: &str = "CREATE TABLE staff (id INTEGER PRIMARY KEY, role VARCHAR(8) NOT NULL, office SMALLINT NOT NULL,
      pay DECIMAL(8,2) CHECK (pay BETWEEN 0 AND 100000), bonus INTEGER, cents BIGINT NOT NULL, hired DATE);
    CREATE TABLE members (id INTEGER PRIMARY KEY, card INTEGER NOT NULL);
    CREATE TABLE buyers (id INTEGER PRIMARY KEY, card INTEGER NOT NULL)";

/// Returns an engine whose staff are the head, 18 clerks and 21 analysts.
pub fn staff(policy: Option<&str>) -> Engine {
    with_head_paid(9_158_176, policy)
}

pub fn with_head_paid(cents: i64, policy: Option<&str>) -> Engine {
    let person = |id: i64| {
        let role = match id {
            1 => "head",
            2..20 => "clerk",
            _ => "analyst",
        };
        let cents = if id == 1 { cents } else { 200_000 + id * 3725 };
        let bonus = if id % 5 == 0 { Value::Null } else { (id % 5 * 100).into() };
        let hired = Value::Date(18_000 + id as i32);
        vec![id.into(), role.into(), (id % 2).into(), Decimal::new(cents, 2).into(), bonus, cents.into(), hired]
    };
    let cards = |first: i64| (0..60).map(|id: i64| vec![id.into(), (first + id / 2).into()]).collect();
    let tables = [("staff", (1..=40).map(person).collect()), ("members", cards(0)), ("buyers", cards(12))];
    let mut options = options(Scheme::Clear);
    options.policy = policy.map(String::from);
    engine_with(SCHEMA, &tables, options)
}
