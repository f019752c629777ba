//! Tests of grants, blocked operations and required steps.

use orq_engine::Scheme;

use super::{JOINED, assert_refused, grant, rows, study, study_grants};

#[test]
fn a_use_follows_its_column() {
    let mut engine = study(Scheme::Clear, Some(&study_grants()));
    for (column, used, sql) in [
        ("cost", "select", "SELECT kind FROM dear"),
        ("cost", "select", "SELECT (SELECT cost FROM claims LIMIT 1)"),
        ("cost", "select", "SELECT lag(cost) OVER () FROM claims"),
        ("cost", "group", "SELECT DISTINCT cost FROM claims"),
        ("cost", "group", "SELECT kind, count(*) FROM dear GROUP BY ROLLUP (kind)"),
        ("cost", "group", "SELECT 107 INTERSECT SELECT cost FROM claims"),
        ("cost", "group", "SELECT count(*) OVER (PARTITION BY cost) FROM claims"),
        ("cost", "order", "SELECT 1 FROM claims ORDER BY cost"),
        ("cost", "order", "SELECT sum(cost) FROM (SELECT cost FROM claims LIMIT 1 OFFSET 3) t"),
        ("cost", "count", "SELECT count(DISTINCT cost) FROM claims"),
        ("cost", "min", "SELECT any_value(cost) FROM claims"),
        ("cost", "filter, max", "SELECT 107 >= ALL (SELECT cost FROM claims)"),
        ("cost", "join", "SELECT count(*) FROM people JOIN claims ON id = cost"),
        ("cost", "filter", "SELECT 107 IN (SELECT cost FROM claims)"),
        ("cost", "filter", "SELECT count(*) FILTER (WHERE cost IS NULL) FROM claims"),
        ("cost", "filter", "SELECT sum(abs(cost - 107)) FROM claims"),
        ("cost", "filter", "SELECT sum(cost & 1) FROM claims"),
        ("cost", "filter", "SELECT sum(round(cost * 0.01)) FROM claims"),
        ("cost", "filter", "SELECT sum(TRY_CAST(cost * 300 AS SMALLINT)) FROM claims"),
        ("cost", "filter", "SELECT variance(cost * cost) FROM claims"),
        ("patient", "filter", "SELECT sum(cost) FROM people JOIN claims ON patient = id + 7"),
        ("patient", "filter", "SELECT sum(cost) FROM claims JOIN generate_series(7, 9) g (x) ON patient = x"),
        ("patient", "filter", "SELECT count(DISTINCT p) FROM (SELECT patient p FROM claims UNION ALL SELECT 7) t"),
    ] {
        assert_refused(&mut engine, sql, &format!("claims.{column}: analyst has no grant to {used}"));
    }
    let wanted = "claims.cost: analyst has no grant to max from owners north, south\n    \
                  to allow it: [[grant]] with columns = [\"claims.cost\"], to = [\"analyst\"], uses = [\"max\"]";
    assert_refused(&mut engine, "EXPLAIN SELECT max(cost) FROM claims", wanted);
    assert_refused(&mut study(Scheme::Clear, Some("")), "SELECT count(*) FROM people", "needs some grant");
}

#[test]
fn an_order_is_no_way_to_measure() {
    let mut engine = study(Scheme::Clear, Some(&grant("claims.cost", "order")));
    assert_eq!(rows(&mut engine, "SELECT rank() OVER (ORDER BY -cost) FROM claims").len(), 60);
    for sql in [
        "SELECT mark FROM (SELECT cost, 0 AS mark FROM claims UNION ALL SELECT 107, 1) t ORDER BY cost",
        "SELECT count(*) OVER (ORDER BY cost RANGE 5 PRECEDING) FROM claims",
    ] {
        assert_refused(&mut engine, sql, "no grant to filter");
    }
}

#[test]
fn one_tables_order_picks_no_rows_of_another() {
    let policy = grant("claims.cost", "sum") + &grant("people.age", "order");
    let mut engine = study(Scheme::Clear, Some(&(policy + &grant("people.id claims.patient", "join"))));
    // The youngest has the claims 0, 18, 36 and 54.
    let youngest = format!("SELECT sum(cost) FROM (SELECT cost {JOINED} ORDER BY age LIMIT 4) t");
    assert_eq!(rows(&mut engine, &youngest), ["508"]);
    for picked in [
        "(SELECT cost FROM claims, people ORDER BY age LIMIT 1) t",
        "(SELECT cost, row_number() OVER (ORDER BY age) AS n FROM claims, people) t WHERE n = 1",
    ] {
        let sql = format!("SELECT sum(cost) FROM {picked}");
        assert_refused(&mut engine, &sql, "claims.cost: analyst has no grant to order");
    }
}

#[test]
fn a_column_that_may_be_selected_is_no_key_for_others() {
    let policy = grant("claims.cost", "sum") + &grant("claims.patient people.id", "select join");
    let mut engine = study(Scheme::Clear, Some(&policy));
    assert_eq!(rows(&mut engine, "SELECT DISTINCT patient FROM claims ORDER BY patient").len(), 19);
    // All that is read of `people` may be selected, so its owners ask for no more.
    assert_eq!(rows(&mut engine, "SELECT (SELECT sum(cost) FROM claims WHERE patient = id) FROM people").len(), 20);
    let joined = |patients: &str| format!("SELECT sum(cost) FROM claims JOIN ({patients}) d (p) ON patient = p");
    for sql in [
        "SELECT (SELECT sum(cost) FROM claims b WHERE b.patient = a.patient) FROM claims a",
        &(joined("SELECT DISTINCT patient FROM claims") + " GROUP BY p"),
    ] {
        assert_refused(&mut engine, sql, "claims.patient: analyst has no grant to group");
    }
    let one = joined("SELECT DISTINCT patient FROM claims LIMIT 1");
    assert_refused(&mut engine, &one, "claims.cost: analyst has no grant to order");
}

#[test]
fn what_is_granted_has_its_usual_answer() {
    let mut governed = study(Scheme::Clear, Some(&study_grants()));
    let mut free = study(Scheme::Clear, None);
    for sql in [
        &format!("SELECT zip, round(avg(cost), 1), stddev(cost) {JOINED} GROUP BY zip ORDER BY 2 DESC, 1 LIMIT 2"),
        &format!("SELECT age / 10, sum(CASE WHEN kind = 1 THEN cost ELSE 0 END) {JOINED} GROUP BY 1"),
        "SELECT kind, sum(cost), rank() OVER (ORDER BY sum(cost)) FROM claims GROUP BY ROLLUP (kind)",
        "SELECT sum(CAST(cost AS DECIMAL(10, 2)) * 1.5 + 1), avg(CAST(cost AS DOUBLE PRECISION)) FROM claims",
        "SELECT count(DISTINCT CASE WHEN kind = 1 THEN patient END) FROM claims",
        "SELECT count(*) FROM people WHERE id NOT IN (SELECT patient FROM claims WHERE kind = 7)",
        "SELECT zip, count(*) FROM people LEFT JOIN claims ON id = patient WHERE patient IS NULL GROUP BY zip",
        "SELECT count(*) FROM (SELECT * FROM people) t WHERE EXISTS (SELECT * FROM claims WHERE patient = id)",
        "SELECT kind FROM claims GROUP BY kind HAVING avg(cost) > (SELECT avg(cost) FROM claims)",
        "SELECT zip FROM people EXCEPT SELECT kind FROM claims",
    ] {
        assert_eq!(rows(&mut governed, sql), rows(&mut free, sql), "{sql}");
    }
}

#[test]
fn a_block_outweighs_a_grant() {
    let block = "[[block]]\ncolumns = ['claims.cost']\noperations = ['max', 'window', 'limit', 'union']\n";
    let mut engine = study(Scheme::Clear, Some(&(block.to_owned() + &grant("*", "select order min max"))));
    assert_eq!(rows(&mut engine, "SELECT min(cost), max(kind) FROM claims").len(), 1);
    for (operation, sql) in [
        ("max", "SELECT max(kind + 1) FROM dear"),
        ("window", "SELECT rank() OVER (ORDER BY cost) FROM claims"),
        ("limit", "SELECT cost FROM claims LIMIT 3"),
        ("union", "SELECT cost FROM claims UNION ALL SELECT age FROM people"),
    ] {
        assert_refused(&mut engine, sql, &format!("owners north, south block {operation}, by the [[block]] at line 1"));
    }
}

#[test]
fn required_steps_come_in_their_order() {
    let require = "[[require]]\ncolumns = ['claims.cost', 'people.age']\nsteps = ['union', 'sum']\n";
    let mut engine = study(Scheme::Clear, Some(&(require.to_owned() + &grant("*", "select filter sum max"))));
    let both = "(SELECT cost AS x FROM claims UNION ALL SELECT age FROM people) t";
    assert_eq!(rows(&mut engine, &format!("SELECT sum(x) FROM {both}")).len(), 1);
    for (missing, sql) in [
        ("sum", &*format!("SELECT x FROM {both}")),
        ("sum", &format!("SELECT max(x) FROM {both}")),
        ("union", "SELECT sum(cost) FROM claims"),
        ("union", "SELECT sum(cost) FROM claims UNION ALL SELECT sum(age) FROM people"),
        ("union", "SELECT sum(x) FROM (SELECT cost x FROM claims UNION ALL SELECT age FROM people WHERE false) t"),
        ("union", "SELECT sum(x) FROM (SELECT cost x FROM claims UNION ALL SELECT age * 0 FROM people) t"),
    ] {
        assert_refused(&mut engine, sql, &format!("{missing} is missing"));
    }
}
