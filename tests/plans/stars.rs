//! Queries over a star schema: the keys that the planner infers, and the plans that a large fact table gets.

use orq_engine::{Engine, Options, Rule, Scheme, Value};

use super::{explain, rep3};
use crate::support::{engine_with, options};

const SCHEMA: &str = "
    CREATE TABLE stores (id INTEGER PRIMARY KEY, city VARCHAR(8), size INTEGER);
    CREATE TABLE items (id INTEGER PRIMARY KEY, brand VARCHAR(12), class INTEGER, about VARCHAR(40));
    CREATE TABLE sales (id INTEGER PRIMARY KEY, store INTEGER, item INTEGER, year INTEGER, paid INTEGER);";

const LARGE: [(&str, usize); 3] = [("stores", 5), ("items", 20_000), ("sales", 1_000_000)];

/// The rules that the queries here are about.
const RULES: [Rule; 7] = [
    Rule::LookupJoin,
    Rule::RankText,
    Rule::LateFetch,
    Rule::ConstantPushdown,
    Rule::FinestSet,
    Rule::CrossMultiply,
    Rule::PreAggregate,
];

/// Some sales have no store or no item, and every column but the keys has NULLs.
fn filled(options: Options) -> Engine {
    let unless = |is_null: bool, value: Value| if is_null { Value::Null } else { value };
    let text = |text: String| Value::from(text.as_str());
    let store =
        |id: i64| vec![(id * 1000 - 2000).into(), unless(id == 1, text(format!("city {}", id % 3))), (id % 2).into()];
    let item = |id: i64| {
        let brand = unless(id % 13 == 0, text(format!("brand {}", id * 7 % 11)));
        let class = unless(id % 17 == 0, (id % 5 - 2).into());
        vec![id.into(), brand, class, unless(id % 19 == 0, text(format!("all about item {}", id * 31 % 280)))]
    };
    let sale = |id: i64| {
        let store = unless(id % 23 == 0, (id % 6 * 1000 - 2000).into());
        let item = unless(id % 29 == 0, (id * 37 % 310).into());
        let year = unless(id % 31 == 0, (2000 + id % 7 % 3).into());
        vec![id.into(), store, item, year, unless(id % 11 == 0, (id * 7919 % 201 - 50).into())]
    };
    let tables = [
        ("stores", Vec::from_iter((0..5).map(store))),
        ("items", Vec::from_iter((0..300).map(item))),
        ("sales", Vec::from_iter((0..4000).map(sale))),
    ];
    engine_with(SCHEMA, &tables, options)
}

/// Each query comes with words that its plan must have.
const QUERIES: [(&str, &str); 16] = [
    (
        "keys by rank",
        "SELECT brand, class, year, count(*) FROM (SELECT brand, class, year FROM sales JOIN items i ON item = i.id
         UNION ALL SELECT brand, class, year FROM sales JOIN items i ON paid = i.id) t GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
    ),
    ("nested loop", "SELECT s.id, city, size FROM sales s LEFT JOIN stores t ON store = t.id ORDER BY s.id"),
    (
        "nested loop",
        "SELECT t.id, sum(paid), count(paid) FROM sales JOIN stores t ON store = t.id GROUP BY 1 ORDER BY 1",
    ),
    (
        "keys by rank",
        "SELECT brand, class, year, sum(paid), count(DISTINCT paid) FROM sales JOIN items i ON item = i.id
         GROUP BY 1, 2, 3 ORDER BY 1 DESC, 2 NULLS FIRST, 3",
    ),
    (
        "keys by rank",
        "SELECT s.id, rank() OVER (PARTITION BY class ORDER BY brand DESC NULLS LAST, about NULLS FIRST)
         FROM sales s LEFT JOIN items i ON item = i.id ORDER BY 1",
    ),
    (
        "pre-aggregate",
        "SELECT DISTINCT brand, class FROM sales JOIN items i ON item = i.id WHERE paid > 148
         EXCEPT SELECT brand, class FROM sales JOIN items i ON item = i.id WHERE paid < -48 ORDER BY 1, 2",
    ),
    (
        "late fetch",
        "SELECT s.id, brand, about FROM sales s JOIN items i ON item = i.id ORDER BY paid, s.id LIMIT 150 OFFSET 3",
    ),
    (
        "late-fetch",
        "SELECT s.id, about FROM sales s LEFT JOIN items i ON item = i.id ORDER BY paid, s.id LIMIT 40 OFFSET 3",
    ),
    (
        "finest-set",
        "SELECT brand, class, grouping(brand, class), avg(paid), count(*), min(paid) FROM sales
         JOIN items i ON item = i.id GROUP BY CUBE (brand, class) ORDER BY 1, 2, 3",
    ),
    (
        "constant-pushdown",
        "SELECT * FROM (SELECT brand, year, sum(paid) FROM sales JOIN items i ON item = i.id
         GROUP BY ROLLUP (brand, year)) t WHERE year = 2001 ORDER BY 1",
    ),
    (
        "cross-multiply",
        "SELECT id, CASE WHEN item <> 100 THEN paid * 1.0 / (item - 100) END >= -0.5 FROM sales ORDER BY 1",
    ),
    (
        "keys by rank",
        "SELECT about, year, sum(paid) FROM sales JOIN items i ON item = i.id
         GROUP BY ROLLUP (about, year) ORDER BY 1 NULLS FIRST, 2, 3 LIMIT 30",
    ),
    (
        "Group join",
        "SELECT tag, class, sum(gain), avg(gain), count(*), max(class) FROM (
         SELECT 'pairs' AS tag, class, paid - class AS gain FROM sales, items WHERE paid > 140 UNION ALL
         SELECT 'stores', size, id * 0.5 FROM stores UNION ALL SELECT 'none', NULL, NULL) t GROUP BY 1, 2 ORDER BY 1, 2",
    ),
    (
        "Group join",
        "SELECT class, sum(paid) FROM sales JOIN items ON paid = class
         WHERE year >= (SELECT 2000 + size FROM stores WHERE city = 'city 2') + 1 GROUP BY 1 ORDER BY 1",
    ),
    (
        "Result",
        "SELECT id, paid * 1.0 / 7 FROM sales ORDER BY id DESC, 2 LIMIT 9",
    ),
    (
        "Window",
        "SELECT * FROM (SELECT id, abs(sum(paid) OVER w - avg(paid) OVER (PARTITION BY year)) AS gap FROM sales
         WINDOW w AS (PARTITION BY item)) t WHERE gap > 500 ORDER BY 1",
    ),
];

#[test]
fn the_plans_of_a_star_give_the_answers_of_plain_ones() {
    let mut plain = options(Scheme::Clear);
    plain.disabled.extend(RULES);
    let mut plain = filled(plain);
    // Without delay, so few rows get the plans that many would.
    let mut direct = rep3();
    direct.network = "0ms,1000Mbit".parse().unwrap();
    let mut engine = filled(direct);
    for (words, sql) in QUERIES {
        let plan = engine.explain(sql).unwrap().remove(0).text();
        assert!(plan.contains(words), "{sql} lacks {words}:\n{plan}");
        let rows = engine.run(sql).unwrap().remove(0).rows;
        assert!(!rows.is_empty() && rows == plain.run(sql).unwrap().remove(0).rows, "{sql}");
    }
}

fn plans_without_a_bound(sql: &str) -> bool {
    let mut engine = Engine::new(SCHEMA, rep3()).unwrap();
    for (table, rows) in LARGE {
        engine.assume_rows(table, rows).unwrap();
    }
    let error = engine.explain(sql).err().map(|error| error.to_string());
    assert!(error.as_ref().is_none_or(|error| error.contains("pairs of rows")), "{error:?}");
    error.is_none()
}

#[test]
fn a_rank_is_a_key_only_over_a_key() {
    let ranked_by = |order: &str| {
        format!(
            "WITH t AS (SELECT item, year, rank() OVER (PARTITION BY item ORDER BY {order}) AS r FROM sales
             GROUP BY item, year) SELECT a.year, b.year FROM t a, t b WHERE a.item = b.item AND a.r = b.r + 1"
        )
    };
    assert!(plans_without_a_bound(&ranked_by("year")));
    assert!(!plans_without_a_bound(&ranked_by("sum(paid)")));
}

#[test]
fn a_union_has_a_key_only_if_its_tags_differ() {
    let tagged = |tag: &str| {
        format!(
            "SELECT s.id, n FROM sales s JOIN (SELECT item, 2000 AS tag, count(*) AS n FROM sales GROUP BY item
             UNION ALL SELECT item, {tag}, sum(paid) FROM sales GROUP BY item) t ON s.item = t.item AND year = tag"
        )
    };
    assert!(plans_without_a_bound(&tagged("2001")));
    assert!(!plans_without_a_bound(&tagged("2000")));
    assert!(!plans_without_a_bound(&tagged("max(year)")));
}

#[test]
fn a_join_of_groupings_is_bounded_by_their_domains() {
    let sql = "WITH t AS (SELECT item, paid > 0 AS gains, count(*) AS n FROM sales GROUP BY 1, 2)
               SELECT a.n, b.n FROM t a JOIN t b ON a.item = b.item";
    assert!(explain(SCHEMA, &LARGE, rep3(), sql).text().contains("3000000"));

    // A stated bound that is far higher must not size the result.
    let sql = "SET max_join_rows = 9000000;
               SELECT n FROM (SELECT item, paid > 0, count(*) AS n FROM sales GROUP BY 1, 2) t JOIN items ON item = class";
    assert!(!explain(SCHEMA, &LARGE, rep3(), sql).text().contains("9000000"));
}

#[test]
fn a_limit_cuts_a_side_before_the_pairs_if_its_ties_match_alike() {
    let ordered_by = |order: &str| {
        format!("SELECT s.id, i.id FROM sales s JOIN items i ON paid = class ORDER BY {order} LIMIT 70 OFFSET 5")
    };
    assert!(plans_without_a_bound(&ordered_by("paid, s.id, i.id")));
    assert!(!plans_without_a_bound(&ordered_by("year, i.id")));

    // These are more pairs than a join may form. The same rows come from a join with a stated bound.
    let sql = "WITH t AS (SELECT id, item FROM sales UNION ALL SELECT -1 - id, id FROM items)
               SELECT a.id, b.id FROM t a JOIN t b ON a.item = b.item + 305 ORDER BY a.item DESC, a.id, b.id LIMIT 20";
    let mut engine = filled(options(Scheme::Clear));
    let cut = engine.run(sql).unwrap().remove(0).rows;
    let whole = engine.run(&format!("SET max_join_rows = 2000; {sql}")).unwrap().pop().unwrap().rows;
    assert!(cut.len() == 20 && cut == whole);
}

#[test]
fn a_cross_join_of_few_valid_rows_fits_a_stated_bound() {
    let sql = "WITH t AS (SELECT year FROM sales GROUP BY year) SELECT a.year, b.year FROM t a, t b ORDER BY 1, 2";
    let mut engine = filled(options(Scheme::Clear));
    let rows = engine.run(&format!("SET max_join_rows = 16; {sql}")).unwrap().pop().unwrap().rows;
    let years = [2000.into(), 2001.into(), 2002.into(), Value::Null];
    assert_eq!(rows, Vec::from_iter(years.iter().flat_map(|a| years.iter().map(|b| vec![a.clone(), b.clone()]))));
    assert!(engine.run(&format!("SET max_join_rows = 15; {sql}")).is_err());
}

#[test]
fn rows_that_a_table_only_repeats_are_copied_last() {
    let join = "FROM sales JOIN items i ON paid = class JOIN stores t ON year - 2000 = size";
    assert!(plans_without_a_bound(&format!("SELECT sales.id {join} ORDER BY item LIMIT 1000")));
    assert!(!plans_without_a_bound(&format!("SELECT sales.id {join} ORDER BY item")));

    let mut plain = options(Scheme::Clear);
    plain.disabled.push(Rule::DeferRepeats);
    let mut plain = filled(plain);
    let mut engine = filled(rep3());
    let last = |engine: &mut Engine, sql: &str| engine.run(sql).map(|mut answers| answers.pop().unwrap().rows);
    let query = |bound: usize, limit: &str| {
        format!("SET max_join_rows = {bound}; SELECT item, paid * 1.0 / year {join} ORDER BY 1 DESC, 2 {limit}")
    };
    let all = last(&mut plain, &query(20_000, "")).unwrap();
    for (limit, rows) in [("", 0..all.len()), ("LIMIT 400 OFFSET 150", 150..550), ("LIMIT 1", 0..1)] {
        let sql = query(all.len(), limit);
        assert!(engine.explain(&sql).unwrap()[0].rules().contains(&Rule::DeferRepeats), "{sql}");
        assert!(last(&mut engine, &sql).unwrap() == all[rows], "{sql}");
    }
    assert!(last(&mut engine, &query(all.len() - 1, "")).unwrap_err().to_string().contains("max_join_rows"));
}

#[test]
fn a_key_that_has_found_a_tiny_table_bounds_a_later_join() {
    assert!(plans_without_a_bound(
        "WITH t AS (SELECT item, city, n FROM (SELECT item, store, count(*) AS n FROM sales GROUP BY 1, 2) g
         JOIN stores ON store = id) SELECT a.n, b.n FROM t a JOIN t b ON a.item = b.item + 1 AND a.city = b.city"
    ));
}

#[test]
fn a_text_tag_picks_its_branch_of_a_union() {
    let sql = "SELECT id FROM (SELECT 'sale' AS tag, id FROM sales UNION ALL SELECT 'item', id FROM items
               UNION ALL SELECT 'store', id FROM stores) t WHERE tag = 'store'";
    assert_eq!(explain(SCHEMA, &LARGE, rep3(), sql).text().matches("Scan").count(), 1);
    assert_eq!(filled(options(Scheme::Clear)).run(sql).unwrap()[0].rows.len(), 5);
}

#[test]
fn a_grouping_forms_no_pairs_below_a_union_or_a_scalar_subquery() {
    assert!(plans_without_a_bound(
        "SELECT k, sum(v) FROM (SELECT year AS k, paid - class AS v FROM sales, items
         UNION ALL SELECT id, size FROM stores) t GROUP BY k"
    ));
    let sums = |condition: &str| {
        format!(
            "SELECT class, sum(paid) FROM sales JOIN items ON paid = class
             WHERE {condition} AND year = (SELECT 2000 + size FROM stores) GROUP BY 1 HAVING sum(paid) > 1000000"
        )
    };
    assert!(plans_without_a_bound(&sums("paid > 0")));

    // The subquery has several rows, which is an error just if some joined row meets it.
    let mut engine = filled(options(Scheme::Clear));
    assert!(engine.run(&sums("paid > 0")).unwrap_err().to_string().contains("more than one row"));
    assert!(engine.run(&sums("paid > 2")).unwrap()[0].rows.is_empty());
}

#[test]
fn a_sort_key_that_breaks_no_tie_is_computed_after_the_limit() {
    let bytes = |sql: &str| explain(SCHEMA, &LARGE, rep3(), sql).bytes();
    let first = |order: &str| bytes(&format!("SELECT id, paid * 1.0 / year FROM sales ORDER BY {order} LIMIT 9"));
    assert!(first("id, 2") < first("id") * 1.1);
}

#[test]
fn a_difference_from_a_mean_costs_little_beside_the_division() {
    let bytes = |test: &str| {
        let sql = format!(
            "SELECT count(*) FROM (SELECT sum(paid) OVER (PARTITION BY item) AS total,
             avg(paid) OVER (PARTITION BY year) AS mean FROM sales) t WHERE {test}"
        );
        explain(SCHEMA, &LARGE, rep3(), &sql).bytes()
    };
    assert!(bytes("abs(total - mean) > 5") < bytes("abs(total) > abs(mean)") * 1.1);
}

#[test]
fn a_table_with_many_joins_is_still_looked_up_by_its_key() {
    let joins = String::from_iter((0..7).map(|n| format!(" JOIN items i{n} ON s.paid + {n} = i{n}.id")));
    let sql = format!("SELECT s.year FROM sales s JOIN stores t ON size = s.id {joins}");
    assert!(explain(SCHEMA, &LARGE, rep3(), &sql).bytes() < 300.0 * LARGE[2].1 as f64);
}
