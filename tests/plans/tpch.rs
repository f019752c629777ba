//! Compares TPC-H's plans, and the bytes and rounds of their runs, with golden files. `ORQ_RECORD=1` records them anew.

use std::fs;

use orq_engine::Engine;

use super::{explain, rep3};
use crate::support::root;

const SCALE: f64 = 0.01;

/// Quicksort's comparisons vary from run to run, and the depth of its recursion more so.
const BYTES_SLACK: f64 = 1.08;
const ROUNDS_SLACK: f64 = 1.35;

fn sizes(scale: f64) -> [(&'static str, usize); 8] {
    orq_tpch::row_counts(scale).map(|(table, rows)| (table, rows as usize))
}

fn recorded(name: &str, fresh: &str) -> String {
    let path = root().join("tests/plans/tpch").join(name);
    if std::env::var_os("ORQ_RECORD").is_some() {
        fs::write(&path, fresh).unwrap();
    }
    fs::read_to_string(path).unwrap()
}

#[test]
fn the_plans_are_the_recorded_ones() {
    let schema = orq_tpch::schema(SCALE, true);
    for number in orq_tpch::QUERIES {
        let plan = explain(&schema, &sizes(SCALE), rep3(), &orq_tpch::query(number, SCALE)).text();
        let known = recorded(&format!("q{number:02}.txt"), &plan);
        assert!(plan == known, "the plan of query {number} was\n{known}\nand is\n{plan}");
    }
}

#[test]
fn no_run_costs_more_than_is_recorded() {
    let folder = tempfile::tempdir().unwrap();
    orq_tpch::generate(SCALE, folder.path(), orq_tpch::Format::Tbl).unwrap();
    let measured = |number| {
        let mut engine = Engine::new(&orq_tpch::schema(SCALE, true), rep3()).unwrap();
        engine.over(orq_net::memory(4));
        engine.use_folder(folder.path());
        let mut line = format!("{number}");
        for answer in engine.run(&(orq_tpch::query(number, SCALE) + ";").repeat(2)).unwrap() {
            let bytes_per_party = answer.stats.bytes_sent.iter().sum::<u64>() / 3;
            line += &format!("\t{bytes_per_party}\t{}", answer.stats.rounds);
        }
        line
    };
    let mut fresh = "query\tbytes\trounds\tstored_bytes\tstored_rounds\n".to_owned();
    for number in orq_tpch::QUERIES {
        fresh += &(measured(number) + "\n");
    }
    let known = recorded("costs.tsv", &fresh);
    assert_eq!(fresh.lines().count(), known.lines().count());
    let figures = |line: &str| Vec::from_iter(line.split('\t').skip(1).map(|cell| cell.parse::<f64>().unwrap()));
    for (number, (line, known)) in orq_tpch::QUERIES.zip(fresh.lines().zip(known.lines()).skip(1)) {
        let is_within = |line: &str| {
            let limits = figures(known).into_iter().zip([BYTES_SLACK, ROUNDS_SLACK].repeat(2));
            figures(line).into_iter().zip(limits).all(|(figure, (known, slack))| figure <= known * slack)
        };
        // A rare shuffle gives a quickselect more levels, so the median of three runs decides.
        assert!(is_within(line) || (0..2).all(|_| is_within(&measured(number))), "{line} has grown from {known}");
    }
}

#[test]
fn joins_without_keys_grow_as_n_log_n() {
    for number in [3, 4, 12, 13] {
        let [small, large] = [0.1, 1.0].map(|scale| {
            let schema = orq_tpch::schema_without_keys(scale, true);
            explain(&schema, &sizes(scale), rep3(), &orq_tpch::query(number, scale)).bytes()
        });
        assert!(large < 15.0 * small, "query {number} grows from {small} to {large} bytes");
    }
}
