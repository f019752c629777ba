//! Tests of the ways in which an owner releases an exact answer.

use super::staff::staff;
use super::{assert_refused, grant, inexact_grant, rows, threshold};

const TOTAL: &str = "SELECT sum(pay) FROM staff";
const COUNT: &str = "SELECT count(*) FROM staff";

#[test]
fn grants_and_thresholds_alone_release_no_answer() {
    let policy = inexact_grant("staff.pay", "sum") + &threshold("staff", "id", 5);
    let mut engine = staff(Some(&policy));
    let wanted = "staff.pay: the grant to sum from owners north, south lacks exact = true\n  \
                  an answer needs one of these from each owner:\n    its approval of this query\n    \
                  a grant of select on every column that is used, and no threshold or noise on the table\n    exact = true";
    assert_refused(&mut engine, TOTAL, wanted);
    assert_refused(&mut engine, COUNT, "staff: no grant on it from owners north, south has exact = true");
}

#[test]
fn every_grant_that_is_needed_must_be_exact() {
    let policy = grant("staff.pay", "sum") + &inexact_grant("staff.role staff.pay", "filter select avg");
    let mut engine = staff(Some(&(policy + &threshold("staff", "id", 5))));
    assert_eq!(rows(&mut engine, TOTAL), ["200089.51"]);
    assert_eq!(rows(&mut engine, COUNT), ["40"]);
    assert_eq!(rows(&mut engine, "SELECT var_pop(pay) > 0 FROM staff"), ["true"]);
    assert_refused(&mut engine, &format!("{TOTAL} WHERE role = 'clerk'"), "staff.role: the grant to filter");
    assert_refused(&mut engine, "SELECT avg(pay) FROM staff", "staff.pay: the grant to avg");
}

#[test]
fn columns_that_may_be_selected_need_nothing_more() {
    let open = inexact_grant("staff.pay staff.role", "select") + &inexact_grant("staff.office buyers.card", "filter");
    let mut engine = staff(Some(&open));
    assert_eq!(rows(&mut engine, &format!("{TOTAL} WHERE role = 'head'")), ["91581.76"]);
    assert_eq!(rows(&mut engine, COUNT), ["40"]);
    assert_refused(&mut engine, &format!("{TOTAL} WHERE office = 1"), "staff.office: the grant to filter");
    assert_refused(&mut engine, &format!("{COUNT}, buyers"), "buyers: no grant on it");
    assert_refused(&mut engine, &format!("{COUNT}, members"), "members: to count its rows");

    // Each of these keeps the analyst from selecting the column after all.
    let summed = inexact_grant("staff.pay", "select sum");
    for rule in [
        &threshold("staff", "id", 5),
        "[[block]]\ncolumns = ['staff.pay']\noperations = ['select']",
        "[[require]]\ncolumns = ['staff.pay']\nsteps = ['sum']",
    ] {
        assert_refused(&mut staff(Some(&(summed.clone() + rule))), TOTAL, "lacks exact = true");
    }
    assert_refused(&mut staff(Some(&format!("require_approval = true\n{summed}"))), TOTAL, "needs the approval");
}
