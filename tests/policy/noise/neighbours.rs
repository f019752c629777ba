//! Generated queries on two tables that differ by one person. Before its noise, no answer moves by more than the
//! sensitivity that the noise was scaled to.

use std::collections::BTreeMap;

use orq_engine::{Answer, ErrorKind};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{exact, noiseless, number, tables};

const QUERIES: usize = 300;

/// Every relation has a person `p`, a value `v` and a group `g`.
const SOURCES: [&str; 4] = [
    "SELECT id AS p, pay AS v, town AS g FROM people",
    "SELECT id AS p, least(greatest(wealth, -5), 20) AS v, town AS g FROM people",
    "SELECT person AS p, cost AS v, clinic AS g FROM visits",
    "SELECT person AS p, cost * 2 - 3 AS v, 3 - clinic AS g FROM visits",
];

/// `{A}` stands for the relation so far, and `{B}` for a source.
const SAFE_STEPS: [&str; 16] = [
    "SELECT * FROM {A} WHERE v > 10 OR g = 1",
    "SELECT a.p, b.v, a.g FROM {A} JOIN {B} ON a.p = b.p",
    "SELECT b.p, a.v, b.g FROM {A}, {B} WHERE b.p = a.p AND a.g <> b.g",
    "SELECT a.p, coalesce(b.v, 9) AS v, a.g FROM {A} LEFT JOIN {B} ON a.p = b.p AND b.g > 0",
    "SELECT coalesce(a.p, b.p) AS p, b.v, a.g FROM {A} FULL JOIN {B} ON a.p = b.p",
    "SELECT * FROM {A} WHERE EXISTS (SELECT 1 FROM {B} WHERE b.p = a.p AND b.g = 2)",
    "SELECT * FROM {A} WHERE NOT EXISTS (SELECT 1 FROM {B} WHERE b.p = a.p AND b.g = 2)",
    "SELECT * FROM {A} WHERE p IN (SELECT p FROM {B} WHERE v > 15)",
    "SELECT p, least(greatest((SELECT sum(v) FROM {B} WHERE b.p = a.p), 0), 70) AS v, g FROM {A}",
    "SELECT p, least(greatest(sum(v), -20), 60) AS v, max(g) AS g FROM {A} GROUP BY p",
    "SELECT p, max(v) AS v, g FROM {A} GROUP BY p, g",
    "SELECT p, max(v) OVER (PARTITION BY p) AS v, g FROM {A}",
    "SELECT * FROM {A} UNION ALL SELECT * FROM {B}",
    "SELECT p, beds AS v, g FROM {A} JOIN clinics ON g = id",
    "SELECT id AS p, coalesce(v, -9) AS v, g FROM register LEFT JOIN {A} ON id = p",
    "SELECT id AS p, 4 AS v, 1 AS g FROM register WHERE NOT EXISTS (SELECT 1 FROM {A} WHERE p = id)",
];

/// In each of these, the heavy person changes the rows of many others.
const MIXING_STEPS: [&str; 9] = [
    "SELECT a.p, a.v, a.g FROM {A} JOIN {B} ON b.p = 7 AND a.g <= b.g",
    "SELECT a.p, b.v, a.g FROM {A} JOIN {B} ON a.g = b.g",
    "SELECT a.p, a.v, a.g FROM {A} JOIN {B} ON a.p = b.p OR b.p = 7",
    "SELECT a.p, coalesce(b.v, 0) AS v, a.g FROM {A} LEFT JOIN {B} ON b.p = 7",
    "SELECT * FROM {A} WHERE EXISTS (SELECT 1 FROM {B} WHERE b.p = 7)",
    "SELECT * FROM {A} WHERE 7 NOT IN (SELECT p FROM {B})",
    "SELECT p, CASE WHEN max(CASE WHEN p = 7 THEN 1 END) OVER () = 1 THEN 20 ELSE 0 END AS v, g FROM {A}",
    "SELECT * FROM {A} ORDER BY p = 7 DESC, p LIMIT 30",
    "SELECT id AS p, 4 AS v, 1 AS g FROM register WHERE NOT EXISTS (SELECT 1 FROM {A} WHERE p = 7)",
];

const AGGREGATES: [&str; 5] =
    ["count(*)", "count(DISTINCT p)", "sum(v)", "sum(v) FILTER (WHERE g <> 2)", "count(v) FILTER (WHERE v > 0)"];

struct Generated {
    sql: String,
    mixes_people: bool,
}

fn generate(random: &mut ChaCha8Rng) -> Generated {
    let mut relation = SOURCES.choose(random).unwrap().to_string();
    let mut mixes_people = false;
    // Two steps give nobody but the heavy person more rows than the cap.
    for _ in 0..random.random_range(0..=2) {
        let mixes = random.random_bool(0.2);
        mixes_people |= mixes;
        let step = if mixes { MIXING_STEPS.choose(random) } else { SAFE_STEPS.choose(random) }.unwrap();
        let source = SOURCES.choose(random).unwrap();
        relation = step.replace("{B}", &format!("({source}) b")).replace("{A}", &format!("({relation}) a"));
    }
    let first = AGGREGATES.choose(random).unwrap();
    let second = AGGREGATES.choose(random).unwrap();
    let (key, grouping) = if random.random() { ("g", "GROUP BY g") } else { ("0", "") };
    let sql = format!("SELECT {key} AS k, {first} AS x, {second} AS y FROM ({relation}) r {grouping}");
    Generated { sql, mixes_people }
}

/// Returns one column's number for each group.
fn cells(answer: &Answer, column: usize) -> BTreeMap<String, f64> {
    answer.rows.iter().map(|row| (row[0].to_string(), number(&row[column]))).collect()
}

#[test]
fn one_person_moves_no_answer_by_more_than_its_sensitivity() {
    let mut with = noiseless(&tables(true));
    let mut without = noiseless(&tables(false));
    let mut truth = exact(&tables(false));
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut answered = 0;
    for _ in 0..QUERIES {
        let Generated { sql, mixes_people } = generate(&mut random);
        let less = match without.run(&sql) {
            Ok(mut answers) => answers.remove(0),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Refused, "{sql}: {error}");
                continue;
            }
        };
        answered += 1;
        let more = with.run(&sql).unwrap_or_else(|error| panic!("{sql}: {error}")).remove(0);
        let true_answer = truth.run(&sql).unwrap().remove(0);
        let noise = less.noise.as_ref().unwrap();
        for (column, margin) in (1..).zip(&noise.margins) {
            let [more, less, true_cells] = [&more, &less, &true_answer].map(|answer| cells(answer, column));
            // Only the choice of groups, which has noise of its own, may differ.
            assert!(noise.delta() > 0.0 || more.keys().eq(less.keys()), "{sql}");
            let moved: f64 = less.iter().filter_map(|(group, cell)| Some((more.get(group)? - cell).abs())).sum();
            assert!(
                moved <= margin.sensitivity.to_f64() + 1e-6,
                "{} moves by {moved}: {margin:?} in {sql}",
                margin.column
            );

            // Nobody in the smaller table passes the cap, so nothing is lost there.
            if !mixes_people {
                assert!(noise.delta() > 0.0 || true_cells.keys().all(|group| less.contains_key(group)), "{sql}");
                for (group, cell) in &less {
                    assert_eq!(*cell, true_cells.get(group).copied().unwrap_or(0.0), "group {group} of {sql}");
                }
            }
        }
        assert_eq!(noise.margins.len(), 2, "{sql}");
    }
    assert!(answered > QUERIES * 2 / 3, "only {answered} queries were answered");
}
