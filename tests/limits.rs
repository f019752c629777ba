//! Planning is bounded in work and in memory, and stops when cancelled. Every bound here is a count, not a time.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use orq_catalog::{DEFAULT_TEXT_BYTES, Schema, SqlError};
use orq_engine::{Scheme, SqlType, Value};
use orq_error::ErrorCode;
use orq_planner::limits::{MAX_GATES, MAX_STEPS};
use orq_planner::{
    Bound, Budget, Function, Functions, Options, PlanningInputs, QueryPlan, Script, Statement, TableSize, Usage,
};

use crate::support::{engine_with, options};

const SCHEMA: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER, s VARCHAR(200), wide VARCHAR(4096));";

/// A public query over tables of known sizes.
struct Case {
    schema: String,
    rows: Vec<usize>,
    sql: String,
    options: Options,
}

impl Case {
    fn small(sql: &str) -> Case {
        Case { schema: SCHEMA.to_owned(), rows: vec![2], sql: sql.to_owned(), options: Options::default() }
    }

    fn plan(&self, budget: &Budget) -> Result<QueryPlan, SqlError> {
        self.plan_with(budget, &Functions::default())
    }

    fn plan_with(&self, budget: &Budget, functions: &Functions) -> Result<QueryPlan, SqlError> {
        let schema = Arc::new(Schema::parse(&self.schema, DEFAULT_TEXT_BYTES).unwrap());
        let mut script = Script::parse_within(&self.sql, budget)?.with_functions(functions);
        let Statement::Query(query) = script.statements.remove(0) else { panic!("not a query") };
        let prepared = Bound::new(&schema, query.with_budget(budget.clone()))?.prepare(&self.options, None)?;
        let sizes = Vec::from_iter(self.rows.iter().map(|&rows| TableSize { rows, ..TableSize::default() }));
        Arc::new(prepared).plan(orq_engine::exec::costs_of(Scheme::Rep3), PlanningInputs::new(sizes))
    }

    fn usage(&self) -> Usage {
        let budget = Budget::default();
        self.plan(&budget).unwrap();
        budget.usage()
    }

    fn refusal(&self, budget: &Budget) -> SqlError {
        let Err(error) = self.plan(budget) else { panic!("{:.60} was planned in {:?}", self.sql, budget.usage()) };
        assert!(error.code == ErrorCode::Limit && error.help.is_some(), "{:.60}: {error}", self.sql);
        error
    }
}

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(separator)
}

fn many_sums(count: usize) -> String {
    format!("SELECT {} FROM t", list(count, ", ", |n| format!("sum(id / (a + {n}))")))
}

fn many_series(count: usize) -> String {
    format!("SELECT count(*) FROM {}", list(count, ", ", |n| format!("generate_series(1, 100000) g{n}")))
}

fn join_chain(joins: usize) -> String {
    let joins = list(joins, " ", |n| format!("JOIN t t{0} ON t{0}.id = t{n}.a", n + 1));
    format!("SELECT count(*) FROM t t0 {joins}")
}

/// Builds a chain of common table expressions. In `level`, `@` stands for the one before.
fn levels(count: usize, level: &str) -> String {
    let levels = list(count, ", ", |n| format!("v{} AS ({})", n + 1, level.replace('@', &format!("v{n}"))));
    format!("WITH v0 AS (SELECT id, a FROM t), {levels} SELECT * FROM v{count}")
}

#[test]
fn each_kind_of_costly_query_meets_the_bound_on_steps() {
    let mut doubling = "a".to_owned();
    for n in 0..16 {
        doubling = format!("nullif({doubling}, {n})");
    }
    let costly = [
        many_sums(600),
        many_series(250),
        join_chain(255),
        format!("SELECT s LIKE ANY (ARRAY[{}]) FROM t", list(2000, ", ", |n| format!("'%k{n}%'"))),
        "SELECT wide LIKE lower(wide) FROM t".to_owned(),
        format!("SELECT {}", list(100, ", ", |n| format!("upper(repeat('a{n}', 4000))"))),
        format!("SELECT {}", list(1000, ", ", |n| format!("power(1.{n}1, 2.5)"))),
        format!("SELECT repeat('x', 16000) IN ({})", list(5000, ", ", |n| format!("'{n}'"))),
        format!("SELECT CASE a {} END FROM t", list(3000, " ", |n| format!("WHEN {n} THEN 'v{n}'"))),
        format!("SELECT {} FROM t", list(100, ", ", |_| doubling.clone())),
        format!("SELECT {} FROM t", list(1000, ", ", |n| format!("sum(a) OVER (PARTITION BY a + {n})"))),
        format!("SELECT {}", list(1000, ", ", |n| format!("(SELECT {n})"))),
        format!("SELECT max(s) FROM t GROUP BY CUBE ({})", list(8, ", ", |n| format!("a + {n}"))),
        levels(4, "SELECT max(id) AS id, max(a) AS a FROM @ GROUP BY CUBE (id, a, a + 1)"),
    ];
    for sql in costly {
        let error = Case::small(&sql).refusal(&Budget::default().with_step_limit(3_000_000));
        assert_eq!(error.message, "planning this query is over the limit of 3000000 steps", "{sql:.60}");
    }
}

#[test]
fn the_count_is_the_same_whatever_was_planned_before_and_whatever_the_memory_limit() {
    let case = Case::small(&join_chain(3));
    let steps = case.usage().steps;
    let enough = Budget::new(1, Arc::default()).with_step_limit(steps);
    let digests = [(); 2].map(|_| case.plan(&enough).unwrap().digest());
    assert_eq!(digests, [case.plan(&Budget::default()).unwrap().digest(); 2]);
    case.refusal(&Budget::default().with_step_limit(steps - 1));
}

#[test]
fn a_second_plan_that_takes_too_long_leaves_the_first() {
    let mut case = Case::small(&join_chain(3));
    case.rows = vec![1000];
    case.options.network = "100ms,1Gbit".parse().unwrap();
    let usage = case.usage();
    assert!(usage.optional_steps > usage.steps / 2, "{usage:?}");
    case.plan(&Budget::default().with_step_limit(usage.steps)).unwrap();
}

#[test]
fn planning_counts_against_the_memory_limit() {
    let long_list = format!("SELECT a IN ({}) FROM t", list(100_000, ",", |_| "1".to_owned()));
    for sql in [many_sums(600), many_series(40), long_list, "SELECT 1;".repeat(10_000)] {
        let budget = Budget::new(50_000_000, Arc::default());
        let error = Case::small(&sql).refusal(&budget);
        assert!(error.message.contains("memory limit of 50.0 MB"), "{sql:.60}: {error}");
        assert!(budget.usage().steps < MAX_STEPS / 4, "{sql:.60}: {:?}", budget.usage());
    }
}

#[test]
fn a_name_that_every_column_would_copy_is_short() {
    let aliased = |bytes: usize| Case::small(&format!("SELECT id FROM t {}", "x".repeat(bytes)));
    aliased(4096).usage();
    let error = aliased(4097).plan(&Budget::default()).err().unwrap();
    assert_eq!((error.code, &*error.message), (ErrorCode::Limit, "this name is past the limit of 4096 bytes"));
}

#[test]
fn planning_stops_soon_after_it_is_cancelled() {
    let case = Case::small(&join_chain(70));
    let cancelled = Arc::new(AtomicBool::new(false));
    let budget = Budget::new(u64::MAX, cancelled.clone());
    // The planner calls a function when it turns that into gates, which is in the midst of its work.
    let stop = Function::scalar("stop", [SqlType::BigInt], SqlType::BigInt, move |_, [value]| {
        cancelled.store(true, Relaxed);
        value
    });
    let stopping = Case::small(&format!("{} WHERE stop(t0.a) = 1", case.sql));
    let error = stopping.plan_with(&budget, &Functions::new(vec![stop]).unwrap()).err().unwrap();
    assert_eq!(error.code, ErrorCode::Cancelled);
    assert!(budget.usage().gates < case.usage().gates / 4, "{:?}", budget.usage());
}

#[test]
fn long_but_sensible_queries_are_far_below_the_bound() {
    let sensible = [
        join_chain(255),
        format!("SELECT count(*) FROM t WHERE s IN ({})", list(3000, ", ", |n| format!("'c{n}'"))),
        format!("SELECT sum(g) FROM generate_series(1, 20000) g WHERE g IN ({})", list(500, ", ", |n| n.to_string())),
    ];
    for sql in sensible {
        let usage = Case::small(&sql).usage();
        assert!(usage.steps < MAX_STEPS / 2, "{sql:.60}: {usage:?}");
    }
}

#[test]
fn a_long_list_is_found_in_a_long_series() {
    let mut engine = engine_with(SCHEMA, &[("t", Vec::new())], options(Scheme::Clear));
    let sql =
        "SELECT count(*), sum(g), max(-g) FROM generate_series(-5, 994) g WHERE g IN (-6, -5, 7, 7.0, 8.5, 994, 995);
               SELECT count(*) FROM (VALUES @, (NULL)) v (x) WHERE x NOT IN ('v0', 'v299', 'v300')";
    let answers = engine.run(&sql.replace('@', &list(300, ", ", |n| format!("('v{n}')")))).unwrap();
    let rows = Vec::from_iter(answers.iter().map(|answer| Vec::from_iter(answer.rows[0].iter().map(Value::to_string))));
    assert_eq!(rows, [vec!["3", "996", "5"], vec!["298"]]);
}

#[test]
fn tpch_is_far_below_the_bounds_at_any_scale() {
    for scale in [0.01, 100.0] {
        let schema = orq_tpch::schema(scale, false);
        let parsed = Schema::parse(&schema, DEFAULT_TEXT_BYTES).unwrap();
        let mut rows = vec![0; parsed.tables.len()];
        for (table, count) in orq_tpch::row_counts(scale) {
            rows[parsed.table(table).unwrap().0] = count as usize;
        }
        for number in orq_tpch::QUERIES {
            let sql = orq_tpch::query(number, scale);
            let usage = Case { schema: schema.clone(), rows: rows.clone(), sql, options: Options::default() }.usage();
            assert!(usage.steps < MAX_STEPS / 10 && usage.gates < MAX_GATES / 10, "query {number}: {usage:?}");
        }
    }
}
