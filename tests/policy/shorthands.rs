//! Tests that policies judge recursion, `arg_max` and the like by what they are written out to.

use super::staff::staff;
use super::{assert_refused, assert_usual, every_use, grant, rows, threshold};

#[test]
fn a_likeness_or_a_pattern_is_a_filter() {
    let mut engine = staff(Some(&grant("staff.role", "sum count max")));
    for measure in [
        "sum(levenshtein(role, 'head'))",
        "sum(jaro_winkler_similarity(role, 'head'))",
        "sum(ascii(role))",
        "count(*) FILTER (WHERE role ~ '^h')",
        "count(to_date(role, 'YYYY'))",
        "max(reverse(role))",
    ] {
        let sql = format!("SELECT {measure} FROM staff");
        assert_refused(&mut engine, &sql, "staff.role: analyst has no grant to filter");
    }
}

#[test]
fn arg_max_ranks_by_one_column_and_takes_one_row_of_the_other() {
    let sql = "SELECT arg_max(role, pay) FROM staff";
    assert_refused(&mut staff(Some(&grant("staff.role staff.pay", "max median"))), sql, "staff.pay");
    assert_refused(&mut staff(Some(&grant("staff.pay", "select order filter"))), sql, "staff.role");
    assert_usual(&mut staff(Some(&every_use())), sql);
    let beside_median = "SELECT arg_min(role, pay), median(pay) FILTER (WHERE role IS NOT NULL) FROM staff";
    let policy = grant("staff.role", "max filter") + &grant("staff.pay", "median filter");
    assert_refused(&mut staff(Some(&policy)), beside_median, "staff.pay: analyst has no grant to order");
    let mut engine = staff(Some(&(every_use() + &threshold("staff", "id", 3))));
    assert_refused(&mut engine, sql, "threshold");
}

#[test]
fn a_value_that_is_carried_over_nulls_is_shown() {
    let mut engine = staff(Some(&grant("staff.bonus staff.id", "order max count")));
    for call in ["lag(bonus, 2 IGNORE NULLS)", "last_value(bonus IGNORE NULLS)"] {
        let sql = format!("SELECT {call} OVER (ORDER BY id) FROM staff");
        assert_refused(&mut engine, &sql, "staff.bonus: analyst has no grant to select");
    }
}

#[test]
fn every_level_of_a_recursion_makes_its_uses() {
    let chain = |steps: u32| {
        format!(
            "WITH RECURSIVE chain (id, shown, hidden, depth) AS (SELECT id, 0, 0, 0 FROM staff
               UNION ALL SELECT id, hidden, bonus, depth + 1 FROM chain JOIN staff USING (id) WHERE depth < {steps})
             SELECT shown FROM chain"
        )
    };
    let mut engine = staff(Some(&grant("staff.id", "select join")));
    assert_usual(&mut engine, &chain(1));
    assert_refused(&mut engine, &chain(2), "staff.bonus: analyst has no grant to select");
}

#[test]
fn a_person_counts_once_however_often_a_recursion_or_an_array_repeats_the_row() {
    let mut engine = staff(Some(&(every_use() + &threshold("staff", "id", 3))));
    let copies = "WITH RECURSIVE copies (role, pay, n) AS (SELECT role, pay, 1 FROM staff
                    UNION ALL SELECT role, pay, n + 1 FROM copies WHERE n < 4)";
    for sql in [
        &format!("{copies} SELECT role, count(*) FROM copies GROUP BY role"),
        "SELECT role, count(*) FROM staff, unnest(ARRAY[1, 2, 3, 4]) GROUP BY role",
    ] {
        assert_eq!(rows(&mut engine, sql), ["analyst 84", "clerk 72"], "{sql}");
    }
}
