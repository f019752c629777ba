//! The ledger of an engine in one process.

use orq_engine::{ErrorKind, Scheme};

use super::super::assert_refused;
use super::{SCHEMA, policy, tables, with_policy};
use crate::support::engine_with;

const COUNT: &str = "SELECT count(*) FROM people";

#[test]
fn only_a_run_is_charged_and_nothing_refills_the_budget() {
    let mut engine = engine_with(SCHEMA, &tables(false), with_policy(Scheme::Clear, &policy(1.0, 2.5)));
    engine.explain(COUNT).unwrap();
    assert_refused(&mut engine, "SELECT max(pay) FROM people", "one person");
    assert_refused(&mut engine, &format!("SET epsilon = 1.5; {COUNT}"), "more than the 1 that a query may spend");
    engine.run(&format!("EXPLAIN ANALYZE {COUNT}")).unwrap();

    // Only the analyst sees this query fail, and it is paid for.
    let failure = engine.run("SELECT CAST(count(*) + 100000 AS SMALLINT) FROM visits").unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::Invalid);
    engine.add_rows("people", "north", &[]).unwrap();
    assert_refused(&mut engine, COUNT, "the budget of owner north cannot pay epsilon 1: 0.5 of 2.5 is left");
    assert_refused(&mut engine, &format!("SET epsilon = 0.3; {COUNT}; {COUNT}"), "0.2 of 2.5 is left");
    assert!(engine.run("SELECT count(*) FROM clinics").unwrap()[0].noise.is_none());
}

#[test]
fn a_query_that_chooses_its_groups_takes_its_share_of_delta() {
    let mut engine = engine_with(SCHEMA, &tables(false), with_policy(Scheme::Clear, &policy(1.0, 5.0)));
    let mut delta = |sql: &str| engine.run(sql).unwrap().remove(0).noise.unwrap().delta();
    assert_eq!(delta(COUNT), 0.0);
    assert_eq!(delta("SELECT name, count(*) FROM people GROUP BY name"), 2.5e-7);
    assert_eq!(delta("SELECT name, count(*) FROM people GROUP BY name"), 2.5e-7);
}
