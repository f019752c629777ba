//! Tests of what `explain` tells a user.

use serde_json::Value;

use super::{SCHEMA, SIZES, explain, filled, rep3};

fn advice(schema: &str, sizes: &[(&str, usize)], sql: &str) -> String {
    let plan: Value = serde_json::from_str(&explain(schema, sizes, rep3(), sql).json()).unwrap();
    plan["advice"].to_string()
}

#[test]
fn advice_names_the_check_that_saves_most() {
    let sql = "SELECT town, count(*) FROM people GROUP BY town";
    assert!(advice(SCHEMA, &SIZES, sql).contains("CHECK (town BETWEEN"));
    assert_eq!(advice(SCHEMA, &SIZES, "SELECT tier, count(*) FROM people GROUP BY tier"), "[]");
}

#[test]
fn advice_names_the_join_that_forms_all_pairs_and_its_key() {
    let schema = "CREATE TABLE a (k INTEGER NOT NULL, x INTEGER); CREATE TABLE b (j INTEGER NOT NULL, y INTEGER)";
    let told = advice(schema, &[("a", 1000), ("b", 1000)], "SELECT x, y FROM a JOIN b ON k = j");
    assert!(told.contains("forms all pairs") && told.contains("UNIQUE ("), "{told}");
}

#[test]
fn advised_ranges_leave_the_querys_comparisons_open() {
    let schema = "CREATE TABLE t (delta BIGINT NOT NULL, day DATE NOT NULL)";
    let told = |sql: &str| advice(schema, &[("t", 100_000)], sql);
    for (condition, range) in [
        ("delta > 5", "0 AND 1000000)"),
        ("delta < 0", "-1000000 AND 1000000)"),
        ("delta >= 0", "-1000000 AND 1000000)"),
        ("abs(delta) > 5", "-1000000 AND 1000000)"),
        ("2 * delta + 9 = 1", "-1000000 AND 1000000)"),
        ("delta IN (1, 5000000)", "0 AND 1000000000)"),
    ] {
        let told = told(&format!("SELECT delta, count(*) FROM t WHERE {condition} GROUP BY delta"));
        assert!(told.contains(&format!("CHECK (delta BETWEEN {range}")), "{condition}: {told}");
    }
    let of_sums = told("SELECT day FROM t GROUP BY day HAVING sum(delta) < 0");
    assert!(!of_sums.contains("delta BETWEEN 0"), "{of_sums}");
    let of_days = told("SELECT day, count(*) FROM t WHERE day < '1940-01-01' GROUP BY day");
    assert!(of_days.contains("'1900-01-01'") && !of_days.contains("1950"), "{of_days}");
}

#[test]
fn advised_domains_have_room_for_a_keys_rows() {
    let schema = "CREATE TABLE t (id BIGINT PRIMARY KEY, mail VARCHAR(40) UNIQUE, kind VARCHAR(40), name VARCHAR(40));
        CREATE TABLE u (t BIGINT NOT NULL REFERENCES t)";
    let told = |sql: &str| advice(schema, &[("t", 5_000_000), ("u", 1000)], sql);
    assert!(told("SELECT count(*) FROM t WHERE kind = 'a'").contains("kind IN (...a list of 32"));
    for sql in [
        "SELECT count(*) FROM t WHERE mail = 'a'",
        "SELECT count(*) FROM t WHERE left(kind, 1) = 'a'",
        "SELECT name FROM t ORDER BY name",
        "SELECT id, name, count(*) FROM t GROUP BY id, name",
    ] {
        assert!(!told(sql).contains("a list of"), "{sql}: {}", told(sql));
    }
    assert!(told("SELECT id FROM t ORDER BY id").contains("BETWEEN 0 AND 1000000000)"));
    assert_eq!(told("SELECT max(t) FROM u"), "[]");
}

#[test]
fn no_key_is_advised_that_exists_or_cannot_hold() {
    let schema = "CREATE TABLE a (id INTEGER PRIMARY KEY, k INTEGER NOT NULL CHECK (k BETWEEN 0 AND 99), x INTEGER);
        CREATE TABLE b (id INTEGER PRIMARY KEY, j INTEGER NOT NULL, y INTEGER)";
    for sql in [
        "SELECT x, y FROM a JOIN b ON a.id * b.id = 12",
        "SELECT x, y FROM a JOIN b ON k = j",
        "SELECT p.y, q.y FROM b p JOIN b q ON p.j = q.j",
    ] {
        let told = advice(schema, &[("a", 1000), ("b", 1000)], sql);
        assert!(told.contains("forms all pairs") && !told.contains("UNIQUE") && !told.contains("a key"), "{told}");
    }
}

#[test]
fn not_null_is_not_advised_for_a_column_that_is_tested_for_null() {
    let schema = "CREATE TABLE t (ok BOOLEAN)";
    let told = |sql: &str| advice(schema, &[("t", 100_000)], sql);
    assert!(told("SELECT ok, count(*) FROM t GROUP BY ok").contains("NOT NULL for ok"));
    assert_eq!(told("SELECT count(*) FROM t WHERE ok IS NULL"), "[]");
}

#[test]
fn the_operators_add_up_to_the_whole() {
    fn sum(node: &Value, key: &str) -> f64 {
        let inputs = node["inputs"].as_array().unwrap();
        node[key].as_f64().unwrap() + inputs.iter().map(|input| sum(input, key)).sum::<f64>()
    }
    let plan =
        explain(SCHEMA, &SIZES, rep3(), "SELECT tier, sum(price) FROM sales JOIN people ON buyer = id GROUP BY tier");
    let json: Value = serde_json::from_str(&plan.json()).unwrap();
    assert!((sum(&json["plan"], "share") - 1.0).abs() < 0.01);
    assert!((sum(&json["plan"], "bytes") / plan.bytes() - 1.0).abs() < 0.001);
    assert_eq!(sum(&json["plan"], "and_gates"), json["and_gates"].as_f64().unwrap());
}

#[test]
fn a_slow_link_gets_fewer_rounds_for_more_bytes() {
    let [lan, wan] = ["lan", "wan"].map(|network| {
        let mut options = rep3();
        options.network = network.parse().unwrap();
        explain(SCHEMA, &[("sales", 50_000)], options, "SELECT day FROM sales ORDER BY price")
    });
    assert!(wan.rounds() * 3 < lan.rounds() && wan.bytes() > lan.bytes(), "{}{}", lan.text(), wan.text());
}

#[test]
fn analyze_shows_what_was_measured() {
    let answer = filled(10, rep3()).run("EXPLAIN ANALYZE SELECT max(price) FROM sales").unwrap().remove(0);
    let json: Value = serde_json::from_str(&answer.explanation.unwrap().json()).unwrap();
    assert_eq!(json["measured"]["bytes_sent"], json["bytes_sent"]);
    assert_eq!(json["measured"]["and_gates"], answer.stats.and_gates);
}

#[test]
fn the_page_is_self_contained_and_escapes_the_query() {
    let page = explain(SCHEMA, &SIZES, rep3(), "SELECT count(*) FROM people WHERE mail = '<script>'").html();
    assert!(
        page.contains("&lt;script&gt;") && !["<script", "src=", "href="].iter().any(|markup| page.contains(markup))
    );
}

#[test]
fn many_tables_are_joined_through_their_keys() {
    for count in [12, 30] {
        let table = |at| format!("CREATE TABLE t{at} (id INTEGER PRIMARY KEY, link0 INTEGER, link1 INTEGER);");
        let names = Vec::from_iter((0..count).map(|at| format!("t{at}")));
        let links = Vec::from_iter((1..count).map(|at| format!("t{at}.id = t{}.link{}", at / 2, at % 2)));
        let sql = format!("SELECT count(*) FROM {} WHERE {}", names.join(", "), links.join(" AND "));
        let sizes = Vec::from_iter(names.iter().map(|name| (name.as_str(), 5000)));
        let plan = explain(&String::from_iter((0..count).map(table)), &sizes, rep3(), &sql);
        assert!(plan.bytes() < 1000.0 * 5000.0 * count as f64, "{}", plan.text());
    }
}
