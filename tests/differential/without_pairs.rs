//! Joins on an `OR`, first matches and extremes over bands form no pairs, and answer as all pairs do.

use orq_engine::{Engine, Options, Rule, Scheme, Value};

use crate::support::{engine_with, in_blocks, options};

/// The views have dummy rows, which hold values that would match.
const SCHEMA: &str = "
    CREATE TABLE lefts (id INTEGER PRIMARY KEY, k SMALLINT, t SMALLINT, v SMALLINT, name VARCHAR(2));
    CREATE TABLE rights (id INTEGER PRIMARY KEY, k SMALLINT, t SMALLINT, v SMALLINT, name VARCHAR(2));
    CREATE VIEW a AS SELECT * FROM lefts WHERE id % 7 <> 3;
    CREATE VIEW b AS SELECT * FROM rights WHERE id % 5 <> 1;";

const BANDS: [&str; 7] = [
    "a.k = b.k AND b.t BETWEEN a.t - 5 AND a.t",
    "a.k = b.k AND b.t > a.t AND b.t <= a.t + 9",
    "b.t >= a.t AND b.t < a.v",
    "a.k IS NOT DISTINCT FROM b.k AND a.t > b.t AND a.t < b.v",
    "a.t BETWEEN b.t AND b.v AND a.v > 3 AND b.k < 4",
    "a.k = b.k AND b.t <= a.t",
    "a.k = b.k AND b.name > a.name",
];

const ORS: [&str; 5] = [
    "a.t = b.t OR a.v = b.v",
    "(a.k = b.k AND a.t = b.t) OR (a.t = b.t AND a.name = b.name) OR (a.k = b.k AND a.name = b.name)",
    "a.k = b.k AND (a.t = b.t OR a.v IS NOT DISTINCT FROM b.v) AND a.t > 2",
    "(a.name = b.name OR a.v = b.t + 1) AND b.t < a.t",
    "(a.t = b.id AND a.v * b.v > 99) OR (a.id = b.v AND b.k = 1)",
];

/// A seeded table with NULLs and many ties.
fn table(rows: u64, seed: u64) -> Vec<Vec<Value>> {
    let mut state = seed;
    let mut below = |end: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let value = (state >> 33) % (end + end / 8 + 1);
        (value < end).then_some(value as i64)
    };
    let number = |value: Option<i64>| value.map_or(Value::Null, Value::from);
    let mut table = Vec::new();
    for id in 0..rows as i64 {
        let name = below(12).map_or(Value::Null, |value| value.to_string().into());
        table.push(vec![id.into(), number(below(6)), number(below(rows / 3 + 1)), number(below(rows / 3 + 1)), name]);
    }
    table
}

fn engine(rows: [u64; 2], options: Options) -> Engine {
    engine_with(SCHEMA, &[("lefts", table(rows[0], 1)), ("rights", table(rows[1], 2))], options)
}

fn sorted_rows(engine: &mut Engine, sql: &str) -> Vec<String> {
    let answer = engine.run(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).pop().unwrap();
    let mut rows = Vec::from_iter(answer.rows.iter().map(|row| format!("{row:?}")));
    rows.sort();
    rows
}

fn by_all_pairs(rows: [u64; 2]) -> Engine {
    let mut options = options(Scheme::Clear);
    options.disabled = vec![Rule::SplitOr, Rule::BestMatch, Rule::BandJoin];
    engine(rows, options)
}

fn assert_no_pairs(sql: &str) {
    let mut engine = Engine::new(SCHEMA, options(Scheme::Rep3)).unwrap();
    for table in ["lefts", "rights"] {
        engine.assume_rows(table, 5000).unwrap();
    }
    let plan = engine.explain(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).pop().unwrap().text();
    assert!(!plan.contains("all pairs"), "{sql}\n{plan}");
}

/// Every query runs in the clear. Each also takes its turn with three parties, in blocks, with owners online, or with
/// a side of one row or none.
fn check(queries: &[String]) {
    const ROWS: [u64; 2] = [70, 83];
    let mut online = options(Scheme::Clear);
    online.federated = true;
    let mut clear = engine(ROWS, options(Scheme::Clear));
    let mut reference = by_all_pairs(ROWS);
    let mut others = [options(Scheme::Rep3), in_blocks(Scheme::Clear, 16), online].map(|options| engine(ROWS, options));
    for (turn, sql) in queries.iter().enumerate() {
        assert_no_pairs(sql);
        let wanted = sorted_rows(&mut reference, sql);
        assert!(!wanted.is_empty(), "{sql}");
        assert_eq!(sorted_rows(&mut clear, sql), wanted, "{sql}");
        assert_eq!(sorted_rows(&mut others[turn % 3], sql), wanted, "{sql}");
        let few = [[0, 5], [5, 0], [1, 1], [6, 1], [1, 6]][turn % 5];
        let with_few = sorted_rows(&mut engine(few, options(Scheme::Clear)), sql);
        assert_eq!(with_few, sorted_rows(&mut by_all_pairs(few), sql), "{few:?} {sql}");
    }
}

fn each(conditions: &[&str], templates: &[&str]) -> Vec<String> {
    conditions.iter().flat_map(|on| templates.iter().map(move |template| template.replace("{on}", on))).collect()
}

#[test]
fn extremes_over_bands() {
    let mut queries =
        each(&BANDS, &["SELECT a.id, max(b.v), min(b.name), count(b.v) FROM a LEFT JOIN b ON {on} GROUP BY 1"]);
    queries.extend(each(&BANDS[..2], &["SELECT a.k, max(b.v) FROM a JOIN b ON {on} GROUP BY 1"]));
    queries.push(
        "SELECT id, min(v) OVER (PARTITION BY k ORDER BY t RANGE BETWEEN 4 PRECEDING AND 2 FOLLOWING) FROM a".into(),
    );
    check(&queries);
}

#[test]
fn existence_with_one_more_comparison() {
    let mut queries =
        each(&BANDS[..4], &["SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE {on} AND b.k >= 0.2 * a.v)"]);
    let tests = ["b.v < a.v", "a.v >= b.v", "b.v > a.v", "b.name <> a.name"];
    queries.extend(each(
        &tests,
        &["SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE a.k = b.k AND b.t > a.t AND {on})"],
    ));
    check(&queries);
}

#[test]
fn aggregates_over_an_or() {
    let templates = [
        "SELECT id, EXISTS (SELECT 1 FROM b WHERE {on}) FROM a",
        "SELECT a.id, count(b.id), sum(b.v), avg(b.t), max(b.name) FROM a LEFT JOIN b ON {on} GROUP BY 1",
        "SELECT count(*), sum(a.v * b.v), min(b.t) FROM a JOIN b ON {on}",
        "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE {on})",
    ];
    let mut queries = each(&ORS, &templates[..2]);
    queries.extend(each(&ORS[1..2], &templates[2..]));
    queries.push(
        "SELECT id, (SELECT name FROM b WHERE (b.id = a.t AND a.k < 3) OR (b.id = a.v AND a.k >= 3)) FROM a".into(),
    );
    check(&queries);
}

#[test]
fn first_matches() {
    let lateral = "SELECT a.id, m.* FROM a LEFT JOIN LATERAL (SELECT b.id, b.name FROM b WHERE {on} \
                   ORDER BY b.t DESC, b.v NULLS FIRST, b.id LIMIT 1) m ON true";
    let mut queries = each(&[BANDS[0], BANDS[3], BANDS[5], ORS[0]], &[lateral]);
    let forms = [
        "SELECT id, (SELECT b.t FROM b WHERE {on} ORDER BY b.t LIMIT 1) FROM a",
        "SELECT DISTINCT ON (a.id) a.id, b.id FROM a LEFT JOIN b ON {on} ORDER BY a.id, b.v DESC, b.id",
        "SELECT a.k, a.id, b.id FROM b JOIN a ON {on} QUALIFY row_number() OVER (PARTITION BY a.k ORDER BY b.t, a.id, b.id) <= 1",
        "SELECT * FROM (SELECT a.id, c.name, d.name, row_number() OVER (PARTITION BY a.id ORDER BY b.t DESC, b.id) AS n \
         FROM a JOIN b ON {on} JOIN lefts c ON c.id = b.v JOIN rights d ON d.id = a.v) t WHERE n = 1",
    ];
    queries.extend(each(&[BANDS[1]], &forms));
    let gaps = "SELECT a.id, b.id FROM a JOIN b ON a.k = b.k AND b.t <= a.t \
                QUALIFY row_number() OVER (PARTITION BY b.k, a.id ORDER BY {on}, b.id) = 1";
    queries.extend(each(&["a.t - b.t", "b.v + a.t DESC"], &[gaps]));
    queries.push("SELECT a.id, b.t FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.t < b.t".into());
    check(&queries);
}

#[test]
fn a_tie_for_the_first_match_is_broken_at_random_and_gives_one_whole_row() {
    let mut engine = engine([70, 83], options(Scheme::Clear));
    let sql = "SELECT a.id, b.id, b.v FROM a ASOF JOIN b ON a.t >= b.t";
    let allowed = "SELECT a.id, b.id, b.v FROM a JOIN b ON b.t = (SELECT max(t) FROM b WHERE t <= a.t)";
    let allowed = sorted_rows(&mut engine, allowed);
    let runs = [(); 3].map(|()| sorted_rows(&mut engine, sql));
    assert!(runs.iter().flatten().all(|row| allowed.contains(row)));
    assert!(runs[0] != runs[1] || runs[1] != runs[2]);
}

#[test]
fn the_pairs_of_an_or_on_keys_come_once_each() {
    let templates = ["SELECT a.id, b.id, b.name FROM a JOIN b ON {on}", "SELECT a.id, b.id FROM a FULL JOIN b ON {on}"];
    check(&each(&[ORS[4], "b.id IN (a.t, a.v, a.k)"], &templates));
}

#[test]
fn the_pairs_of_an_or_keep_to_a_stated_bound() {
    const ROWS: [u64; 2] = [520, 530];
    let mut split = engine(ROWS, options(Scheme::Clear));
    let mut reference = by_all_pairs(ROWS);
    let queries = [
        "SELECT a.id, b.id FROM a JOIN b ON (a.t = b.t OR a.v = b.v OR a.id = b.id) AND a.k * b.k > 3",
        "SELECT a.id, b.id FROM a LEFT JOIN b ON (a.t = b.t OR a.v = b.v) AND a.name < b.name",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE (a.t = b.t OR a.v = b.v) AND a.k * b.k > 3)",
        "SELECT id, (SELECT b.id FROM b WHERE a.t = b.t OR a.v = b.v ORDER BY a.k * b.k, b.id LIMIT 1) FROM a",
    ];
    for sql in queries {
        let bounded = format!("SET max_join_rows = 3000; {sql}");
        assert_no_pairs(&bounded);
        assert!(split.explain(&bounded).unwrap().pop().unwrap().rules().contains(&Rule::SplitOr), "{sql}");
        assert_eq!(sorted_rows(&mut split, &bounded), sorted_rows(&mut reference, sql), "{sql}");
    }

    // The bound is on the pairs of all branches together.
    let sql = "SELECT a.id, b.id FROM a JOIN b ON a.t = b.t OR a.v = b.v";
    let pairs = sorted_rows(&mut reference, sql);
    assert_eq!(sorted_rows(&mut split, &format!("SET max_join_rows = {}; {sql}", pairs.len())), pairs);
    let error = split.run(&format!("SET max_join_rows = {}; {sql}", pairs.len() - 1)).unwrap_err();
    assert!(error.to_string().contains("more rows than max_join_rows allows"), "{error}");
}
