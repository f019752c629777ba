//! Whatever the parts, an owner's order changes no answer.

use std::collections::HashSet;

use orq_engine::{Engine, Options, Rule, Scheme, Value};

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Parts, RANGE, engine, person, visit};
use crate::support::{in_blocks, options};

const RULES: [Rule; 3] = [Rule::RangeJoin, Rule::OwnerOrders, Rule::KeysInPlace];

const QUERIES: [&str; 17] = [
    "SELECT day, fee, age FROM visits JOIN people ON person = id WHERE age > 20",
    "SELECT id, count(fee), sum(fee), max(fee) FROM people LEFT JOIN visits ON person = id AND day > 2 GROUP BY id",
    "SELECT id, day FROM people FULL JOIN visits ON person = id",
    "SELECT id FROM people WHERE id NOT IN (SELECT person FROM visits WHERE fee > 0 AND person IS NOT NULL)",
    "SELECT day, age FROM visits LEFT JOIN people USING (code)",
    "SELECT count(*), sum(a.fee) FROM visits a JOIN visits b ON a.person = b.person WHERE b.day < 5",
    "SELECT count(*) FROM visits a JOIN people ON a.person + 1 = id WHERE age < 50",
    "SELECT person, count(*), min(fee) FROM visits WHERE day <> 3 GROUP BY person",
    "SELECT CASE WHEN age IS NOT NULL THEN id END, count(*) FROM people GROUP BY 1",
    "SELECT coalesce(person, -20), count(*) FROM visits GROUP BY 1",
    "SELECT a.k, (SELECT count(*) FROM sparse b WHERE b.k % 16 = a.k) FROM sparse a",
    "SELECT code, sum(fee) FROM visits GROUP BY code",
    "SELECT day, fee, count(*) FROM visits GROUP BY day, fee",
    "SELECT day, count(DISTINCT fee) FROM visits GROUP BY day",
    "SELECT person, fee, sum(fee) OVER (PARTITION BY person) FROM visits",
    "SELECT count(*) FROM visits a WHERE EXISTS (SELECT 1 FROM visits b WHERE b.person = a.person AND b.day <> a.day)",
    "SELECT people.note, count(*) FROM people JOIN visits ON person = id GROUP BY people.note, fee > 0",
];

fn random_parts(random: &mut ChaCha8Rng) -> Parts {
    let maybe = |random: &mut ChaCha8Rng, value: i64| if random.random_ratio(1, 8) { None } else { Some(value) };
    let mut ids = Vec::from_iter(0..RANGE);
    ids.shuffle(random);
    let mut parts = Parts::new();
    for _ in 0..random.random_range(1..4) {
        let count = [0, 1, 7, 90, 130][random.random_range(0..5)];
        let mut rows = Vec::new();
        for id in ids.drain(..count) {
            rows.push(person(id, maybe(random, id * 7 % 90).map_or(Value::Null, Value::from)));
        }
        parts.push(("people", rows));
    }
    parts.push(("sparse", (0..200).map(|row| vec![(row * row % 97).into(), Value::Null]).collect()));
    let least = [-20, 0, RANGE - 3][random.random_range(0..3)];
    for _ in 0..random.random_range(1..4) {
        let mut rows = Vec::new();
        for at in 0..[0, 2, 40, 300, 700][random.random_range(0..5)] {
            let key = random.random_range(least..RANGE);
            let fee = maybe(random, at % 13 - 4).map_or(Value::Null, Value::from);
            rows.push(visit(maybe(random, key), random.random_range(-2..9), fee));
        }
        parts.push(("visits", rows));
    }
    parts
}

fn sorted_rows(engine: &mut Engine, sql: &str) -> Vec<String> {
    let answer = engine.run(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).remove(0);
    let mut rows = Vec::from_iter(answer.rows.iter().map(|row| format!("{row:?}")));
    rows.sort();
    rows
}

/// Returns the rules that have fired.
fn compare(seed: u64, subject: Options) -> HashSet<&'static str> {
    let parts = random_parts(&mut ChaCha8Rng::seed_from_u64(seed));
    let is_dense = seed.is_multiple_of(2);
    let mut unordered = options(Scheme::Clear);
    unordered.disabled = RULES.into();
    let mut reference = engine(is_dense, &parts, unordered);
    let mut subject = engine(is_dense, &parts, subject);
    let mut fired = HashSet::new();
    for sql in QUERIES {
        fired.extend(subject.explain(sql).unwrap()[0].rules().iter().map(|rule| rule.name()));
        assert_eq!(sorted_rows(&mut subject, sql), sorted_rows(&mut reference, sql), "seed {seed}: {sql}");
    }
    fired
}

#[test]
fn random_parts_give_the_answers_of_a_sort() {
    let fired = HashSet::<_>::from_iter((0..16).flat_map(|seed| compare(seed, options(Scheme::Rep3))));
    assert!(RULES.iter().all(|rule| fired.contains(rule.name())), "{fired:?}");
}

#[test]
fn so_they_do_in_blocks_and_under_every_protocol() {
    for (seed, name) in [(20, "rep4"), (21, "rep4"), (22, "two"), (23, "two"), (24, "dealer:3"), (25, "dealer:3")] {
        compare(seed, options(name.parse().unwrap()));
    }
    for seed in 26..30 {
        compare(seed, in_blocks(Scheme::Rep3, 100));
    }
}

#[test]
fn a_key_that_two_owners_have_is_found_along_their_orders() {
    for is_dense in [true, false] {
        let part = |ids: std::ops::Range<i64>| ("people", ids.map(|id| person(id, 1.into())).collect());
        let visits = ("visits", (0..500).map(|at| visit(Some(at % RANGE), 1, 1.into())).collect());
        let parts = vec![part(210..300), part(299..400), visits];
        let error = engine(is_dense, &parts, options(Scheme::Rep3)).run(QUERIES[0]).unwrap_err();
        assert!(error.message().contains("must be unique"), "{error}");
    }
}
