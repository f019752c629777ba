//! Tests of which uses of a column must be granted for arithmetic, casts and aggregates on it.

use super::staff::staff;
use super::{assert_refused, assert_usual, every_use, grant, rows, threshold};

/// This relation holds zero and one, neither of which is written as a value.
const SWITCH: &str = "(SELECT row_number() OVER () - 1 AS k FROM (VALUES (1), (1)) v (x)) s";

#[test]
fn only_exact_arithmetic_is_free_under_a_sum() {
    let mut engine = staff(Some(&grant("staff.pay staff.cents staff.bonus", "sum avg")));
    for sql in [
        "SELECT sum(pay * 100), sum(-pay), avg(pay * pay - 3 * bonus), stddev(pay) FROM staff",
        "SELECT sum(round(pay, 2)), sum(CAST(pay * 1.5 AS DECIMAL(12, 3))), sum(TRY_CAST(bonus AS BIGINT)) FROM staff",
        "SELECT avg(CAST(pay AS DOUBLE PRECISION) + 1), round(avg(pay) / 7) FROM staff",
    ] {
        assert_usual(&mut engine, sql);
    }
    for (column, argument) in [
        ("pay", "pay * 100 * (round(pay * 1.0000001, 2) - pay)"),
        ("pay", "pay * (CAST(pay * 1.0000001 AS DECIMAL(10, 2)) - pay)"),
        ("pay", "CAST(pay AS DOUBLE PRECISION) * 1.000000000000000000001"),
        ("pay", "round(pay, 1)"),
        ("pay", "pay / 100"),
        ("pay", "TRY_CAST(pay AS DECIMAL(6, 2))"),
        ("pay", "least(pay, 5000)"),
        ("cents", "CAST(cents AS DOUBLE PRECISION) * 300000000000000"),
        ("cents", "CAST(cents AS INTEGER)"),
    ] {
        let wanted = format!("staff.{column}: analyst has no grant to filter");
        assert_refused(&mut engine, &format!("SELECT sum({argument}) FROM staff"), &wanted);
    }
}

#[test]
fn dropping_repeats_is_no_way_to_test_a_value() {
    let policy = grant("staff.pay staff.office", "sum count") + &grant("members.card", "sum filter");
    let mut engine = staff(Some(&policy));
    assert_usual(&mut engine, "SELECT sum(DISTINCT pay), count(DISTINCT 2 * pay + 1) FROM staff");
    for sql in [
        &format!("SELECT sum(DISTINCT pay * k + 5000 * (1 - k)) FROM staff, {SWITCH}"),
        "SELECT count(DISTINCT pay * office + 5000 * (1 - office)) FROM staff",
        "SELECT count(DISTINCT a.pay - 2 * b.pay) FROM staff a, staff b",
        "SELECT sum(DISTINCT x) FROM (SELECT pay x FROM staff UNION ALL SELECT card FROM members WHERE card = 7) t",
    ] {
        assert_refused(&mut engine, sql, "staff.pay: analyst has no grant to filter");
    }
}

#[test]
fn a_computed_switch_sorts_no_constant_among_the_values() {
    let mut engine = staff(Some(&grant("staff.pay staff.bonus", "order")));
    assert_usual(&mut engine, "SELECT 1 FROM staff ORDER BY pay + bonus");
    for switch in [SWITCH, "(SELECT max(x) AS k FROM (VALUES (0), (1)) v (x) GROUP BY x) s"] {
        let sql = format!("SELECT k FROM staff, {switch} ORDER BY pay * k + 5000 * (1 - k)");
        assert_refused(&mut engine, &sql, "staff.pay: analyst has no grant to filter");
    }
}

#[test]
fn one_persons_average_is_no_way_to_round() {
    let policy = grant("staff.pay", "sum avg") + &grant("staff.id", "group") + &threshold("staff", "id", 5);
    let mut engine = staff(Some(&policy));
    assert_usual(&mut engine, "SELECT avg(a) FROM (SELECT avg(pay) AS a FROM staff GROUP BY id) t");
    let thirds = "SELECT avg(pay * w) AS a FROM staff, (VALUES (1), (0), (0)) v (w) GROUP BY id";
    assert_refused(&mut engine, &format!("SELECT sum(a) FROM ({thirds}) t"), "no grant to filter");
}

#[test]
fn a_step_that_could_fail_is_a_filter_and_is_refused_under_a_threshold() {
    let mut unfiltered = staff(Some(&grant("staff.*", "group order count sum min max")));
    let mut protected = staff(Some(&(every_use() + &threshold("staff", "id", 5))));
    for sql in [
        "SELECT count(*) FROM staff GROUP BY CAST(bonus AS SMALLINT)",
        "SELECT count(*) FROM staff GROUP BY CAST(role AS INTEGER)",
        "SELECT max(hired + INTERVAL '1 day') FROM staff",
        "SELECT count(*) FROM staff GROUP BY exp(bonus)",
    ] {
        assert_refused(&mut unfiltered, sql, "no grant to filter");
        assert_refused(&mut protected, sql, "use TRY_CAST, or bound the value with least and greatest");
    }
    assert_refused(&mut protected, "SELECT CAST(sum(pay) AS SMALLINT) FROM staff WHERE id = 1", "TRY_CAST");
    assert_refused(&mut protected, "SELECT (SELECT role FROM staff GROUP BY role)", "could fail");
    for sql in [
        "SELECT sum(TRY_CAST(bonus AS SMALLINT)), sum(CAST(least(greatest(bonus, 0), 250) AS SMALLINT)) FROM staff",
        "SELECT sum(CAST(pay AS INTEGER)), sum(1 / (bonus - 100.0)), avg(ln(pay - 3000)) FROM staff",
        "SELECT CAST(avg(pay) AS DECIMAL(8, 2)), regr_slope(pay, bonus), corr(pay, bonus) FROM staff",
    ] {
        assert_usual(&mut protected, sql);
    }
}

#[test]
fn an_extreme_of_a_step_that_may_fall_needs_both_uses() {
    let mut least = staff(Some(&grant("staff.pay staff.hired", "min")));
    for argument in ["pay", "2 * pay - 7", "round(pay / 12)", "-(-pay)", "sqrt(pay)", "year(hired)", "pay > 3000"] {
        assert_usual(&mut least, &format!("SELECT min({argument}) FROM staff"));
    }
    for argument in ["-pay", "pay * -0.5", "7 - pay", "pay - 2 * pay", "1 / pay", "sqrt(pay - 3000)", "pay < 3000"] {
        assert_refused(&mut least, &format!("SELECT min({argument}) FROM staff"), "max from");
    }
    let negated = "SELECT min(x) FROM (SELECT pay x FROM staff UNION ALL SELECT -pay FROM staff) t";
    assert_refused(&mut least, negated, "no grant to max");

    let mut both = staff(Some(&grant("staff.pay", "min max")));
    assert_eq!(rows(&mut both, "SELECT -min(-pay) FROM staff"), ["91581.76"]);
    assert_refused(&mut both, "SELECT min(abs(pay - 3000)) FROM staff", "no grant to filter");
}

#[test]
fn a_median_has_a_use_of_its_own() {
    let mut engine = staff(Some(&(grant("staff.pay", "median") + &grant("staff.office", "group"))));
    assert_usual(
        &mut engine,
        "SELECT office, median(pay), percentile_disc(0.9) WITHIN GROUP (ORDER BY pay DESC) FROM staff GROUP BY 1",
    );
    assert_refused(&mut engine, "SELECT median(bonus) FROM staff", "staff.bonus: analyst has no grant to median");
    assert_refused(
        &mut engine,
        "SELECT median(pay) FILTER (WHERE id = 1) FROM staff",
        "staff.id: analyst has no grant to filter",
    );
    assert_refused(&mut engine, "SELECT median(abs(pay - 3000)) FROM staff", "no grant to filter");
    assert_refused(&mut engine, "SELECT mode() WITHIN GROUP (ORDER BY pay) FROM staff", "no grant to group");
    assert_refused(&mut engine, "SELECT max(pay) FROM staff", "no grant to max");
    assert_usual(&mut staff(Some(&grant("staff.pay", "select"))), "SELECT median(pay) FROM staff");
}

#[test]
fn a_block_on_count_stops_the_counting_of_rows() {
    let block = "[[block]]\ncolumns = ['staff.pay']\noperations = ['count']\n";
    let mut engine = staff(Some(&(every_use() + block)));
    for sql in [
        "SELECT count(*) FROM staff WHERE pay > 9000",
        "SELECT count(1) FROM (SELECT id FROM staff GROUP BY id) t",
        "SELECT sum(CASE WHEN pay > 9000 THEN 1 ELSE 0 END) FROM staff",
        "SELECT count(*) OVER () FROM staff",
        "SELECT count(*) FROM members WHERE id IN (SELECT id FROM staff)",
    ] {
        assert_refused(&mut engine, sql, "staff: owners north, south block count");
    }
    assert_usual(&mut engine, "SELECT sum(pay), avg(pay), median(pay) FROM staff");
    assert_usual(&mut engine, "SELECT count(*) FROM members WHERE card < (SELECT min(bonus) FROM staff)");
}
