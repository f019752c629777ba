//! Non-interference: neither a column without a grant nor the rows of too few people can change an answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_catalog::{Decimal, Schema};
use orq_engine::{ErrorKind, Scheme, Value};
use orq_planner::{Bound, Script, Statement};
use orq_policy::{ColumnRef, Governance, Owner, Policy};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{all_uses, every_use, grant, rows, threshold};
use crate::differential::Table;
use crate::differential::generator::Generator;
use crate::support::{engine_with, options};

fn granting(columns: &BTreeSet<ColumnRef>, schema: &Schema) -> String {
    let names = Vec::from_iter(columns.iter().map(|column| column.name(schema)));
    grant(&names.join(" "), &all_uses())
}

fn allows(policy: &str, schema: &Schema, sql: &str) -> bool {
    let owner =
        Owner::new("north", (0..schema.tables.len()).collect(), Arc::new(Policy::parse(policy, schema).unwrap()));
    let governance = Governance { analyst: "analyst".into(), owners: vec![owner] };
    let Statement::Query(query) = Script::parse(sql).unwrap().statements.remove(0) else { panic!("{sql}") };
    Bound::new(&Arc::new(schema.clone()), query)
        .and_then(|bound| bound.prepare(&Default::default(), Some(governance)))
        .is_ok()
}

/// Overwrites a column with other values that satisfy the generator's constraints.
fn change(rows: &mut [Vec<Value>], column: usize, random: &mut ChaCha8Rng) {
    let mut ids = Vec::from_iter(-2i64..30);
    ids.shuffle(random);
    for (row, id) in rows.iter_mut().zip(ids) {
        row[column] = match column {
            0 => id.into(),
            1 => random.random_range(-1i64..=4).into(),
            2 | 3 if random.random_bool(0.2) => Value::Null,
            2 => random.random_range(-6i64..=6).into(),
            3 => Decimal::new(random.random_range(-500i64..500), 2).into(),
            _ => ["", "x", "xy", "Y"][random.random_range(0..4)].into(),
        };
    }
}

/// Each query gets the fewest columns under which it is allowed, so that all that the check overlooks is changed.
#[test]
fn changing_ungranted_columns_changes_no_answer() {
    let seeds = 0..80;
    let mut informative = 0;
    for seed in seeds.clone() {
        let mut generator = Generator::new(seed);
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (schema_sql, tables) = generator.tables();
        let sql = generator.query().sql;
        let schema = Schema::parse(&schema_sql, 64).unwrap();
        let mut all = Vec::from_iter((0..15).map(|at| ColumnRef { table: at / 5, column: at % 5 }));
        all.shuffle(&mut random);
        let mut granted = BTreeSet::from_iter(all.clone());
        let mut changed = tables.clone();
        for column in all {
            granted.remove(&column);
            if !granted.is_empty() && allows(&granting(&granted, &schema), &schema, &sql) {
                change(&mut changed[column.table].1, column.column, &mut random);
            } else {
                granted.insert(column);
            }
        }
        let mut governed = options(Scheme::Clear);
        governed.policy = Some(granting(&granted, &schema));
        let answer = rows(&mut engine_with(&schema_sql, &changed, governed), &sql);
        let original = rows(&mut engine_with(&schema_sql, &tables, options(Scheme::Clear)), &sql);
        assert_eq!(answer, original, "seed {seed}: {sql}");
        informative += usize::from(!answer.is_empty() && changed != tables);
    }
    assert!(informative >= seeds.count() / 3, "only {informative} queries had rows and changed columns");
}

/// No table has that many people or keys, however its rows are joined, repeated or united.
#[test]
fn no_query_shows_a_row_of_too_few_people() {
    let policy = every_use() + &["a", "b", "c"].map(|table| threshold(table, "id", 100)).concat();
    let seeds = (0..150).chain([454, 469, 494, 672, 996, 1083, 1215, 1223]);
    let mut allowed = 0;
    let mut faults = Vec::new();
    for seed in seeds.clone() {
        let mut generator = Generator::new(seed);
        let (schema, tables) = generator.tables();
        let sql = generator.query().sql;
        let mut governed = options(Scheme::Clear);
        governed.policy = Some(policy.clone());
        let answer = |tables: &[Table]| {
            engine_with(&schema, tables, governed.clone()).run(&sql).map(|mut answers| answers.remove(0).rows)
        };
        let emptied = Vec::from_iter(tables.iter().map(|(name, _)| (*name, Vec::new())));
        match answer(&tables) {
            // A row of withheld cells is there whatever the tables hold.
            Ok(rows) if rows.is_empty() || answer(&emptied).is_ok_and(|blank| blank == rows) => allowed += 1,
            Err(error) if error.kind() == ErrorKind::Refused && !error.to_string().contains("cannot be followed") => {}
            other => faults.push(format!("seed {seed}: {sql}: {other:?}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(allowed >= seeds.count() / 8, "only {allowed} queries were allowed");
}
