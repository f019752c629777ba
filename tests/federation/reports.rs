//! Proposals that are scripts, are made for several analysts, or have their runs renewed.

use std::fs;

use super::cluster::{Cluster, Outcome, TOTAL};
use super::consent::{SUMS, approve, governed, run, set_policy};

const PACK: &str = "SELECT count(*) FROM claims;\nSET max_join_rows = 9;\nSELECT max(id) FROM people;\n";

fn file(cluster: &Cluster, options: &str, script: &str) -> Outcome {
    fs::write(cluster.path("pack.sql"), script).unwrap();
    cluster.call(&format!("proposal new --home f/study -f pack.sql {options}"))
}

#[test]
fn one_run_covers_a_script_for_each_of_its_analysts() {
    let cluster = governed("");
    file(&cluster, "--for study,nobody", PACK).fails(2, "no analyst nobody");
    file(&cluster, "", "SELECT 1;\nSELECT wrong FROM claims").fails(2, "at line 2, column 8");
    file(&cluster, "", "SELECT 1; SET max_join_rows = 1").fails(2, "one or more queries");
    let id = file(&cluster, "--for study,press", PACK).ok().trim().to_owned();
    let shown = cluster.call(&format!("proposal show --home f/north {id}")).ok();
    for part in ["for press, study", "people.id: max", "Plan of query 2", "north: has not decided"] {
        assert!(shown.contains(part), "{shown}");
    }
    approve(&cluster, &["north", "south"], &id, "--runs 2 --per month");
    let answers = run(&cluster, &id).ok();
    assert!(answers.starts_with("count\n4\n") && answers.contains("max\n"), "{answers}");

    // From another client, each query is answered as often as there are runs left.
    assert_eq!(cluster.row("SELECT count(*) FROM claims"), "4");
    cluster.query("SELECT count(*) FROM claims").fails(3, "its runs for this month are used up until");
    run(&cluster, &id).fails(3, "query 1 of the proposal, and none has run");
    cluster.query("SELECT max(id) FROM people").fails(3, "no grant");
    cluster.query("SET max_join_rows = 9; SELECT max(id) FROM people").ok();
    cluster.query("SET max_join_rows = 9; SELECT max(id) FROM people").fails(3, "used up");

    assert_eq!(cluster.call(&format!("proposal run --home f/press --detach {id}")).ok().lines().count(), 2);
    let listed = cluster.call("proposal list --home f/press").ok();
    assert!(listed.contains("(press 1 of 2, study 0 of 2)"), "{listed}");
    cluster.call(&format!("proposal delete --home f/press {id}")).fails(3, "is that of study");
    let log = cluster.call("audit --home f/north").ok();
    assert!(log.contains("for 2 runs a month") && log.contains("press, study"), "{log}");

    let id = file(&cluster, "--for press", TOTAL).ok().trim().to_owned();
    approve(&cluster, &["north", "south"], &id, "");
    run(&cluster, &id).fails(3, "is for press");
    cluster.query(TOTAL).fails(3, "no grant");
    cluster.call(&format!("query --home f/press {TOTAL}")).ok();
}

#[test]
fn a_script_that_is_refused_spends_nothing() {
    let cluster = governed("[[block]]\ncolumns = ['claims.cost']\noperations = ['max']\n");
    let id = file(&cluster, "", "SELECT count(*) FROM claims; SELECT max(cost) FROM claims").ok().trim().to_owned();
    approve(&cluster, &["north", "south"], &id, "");
    let refused = run(&cluster, &id);
    assert_eq!(refused.out, "");
    refused.fails(3, "query 2 of the proposal");
    assert_eq!(cluster.call("proposal list --home f/study").ok().matches("1 of 1 runs left").count(), 2);
    assert!(cluster.call("audit --home f/north").ok().contains("block max"));

    let noise = "[[noise]]\ntable = 'claims'\nperson = 'person'\nmax_rows = 1\nepsilon = 1\nbudget = 1.5\n";
    for owner in ["north", "south"] {
        set_policy(&cluster, owner, &(SUMS.replace("exact = true", "") + noise)).ok();
    }
    let id = file(&cluster, "", "SELECT count(*) FROM claims; SELECT count(*) FROM claims").ok().trim().to_owned();
    run(&cluster, &id).fails(3, "query 2 of the proposal");
    cluster.query("SELECT count(*) FROM claims").ok();
}

#[test]
fn a_threshold_on_owners_holds_under_an_approval_until_all_waive_it() {
    let cluster = governed("[[threshold]]\ntable = 'claims'\nother_owners = 2\nmax_share = 0.7\n");
    let shown = cluster.call("policy show --home f/study north").ok();
    assert!(shown.contains("2 other owners of claims or more. None of them may have over 70%"), "{shown}");
    let id =
        file(&cluster, "", "SELECT count(*), sum(cost) FILTER (WHERE cost = 40) FROM claims").ok().trim().to_owned();
    approve(&cluster, &["north", "south"], &id, "--runs 2");
    assert!(run(&cluster, &format!("{id} --explain")).ok().contains("one of those owners has over 70%"));
    approve(&cluster, &["south"], &id, "--waive-thresholds --runs 2");
    assert_eq!(run(&cluster, &id).ok(), "count,sum\n4,\n");
    approve(&cluster, &["north"], &id, "--waive-thresholds");
    assert_eq!(run(&cluster, &id).ok(), "count,sum\n4,40\n");
}

#[test]
fn a_parameter_may_bound_a_join() {
    let cluster = governed("");
    let script = "SET max_join_rows = $most; SELECT a.cost, b.cost FROM claims a JOIN claims b ON a.person = b.person";
    file(&cluster, "", script).fails(2, "$most is not declared");
    file(&cluster, "--param most:DATE", script).fails(2, "takes an integer");
    file(&cluster, "--param e:INTEGER", "SET epsilon = $e; SELECT 1").fails(2, "only max_join_rows");
    cluster.query(script).fails(2, "$most is not declared");
    let id = file(&cluster, "--param most:INTEGER", script).ok().trim().to_owned();
    approve(&cluster, &["north", "south"], &id, "--runs 2");
    run(&cluster, &format!("{id} --param most=-1")).fails(2, "whole number of rows");
    assert!(run(&cluster, &format!("{id} --param most=1")).err.contains("max_join_rows"));
    assert!(run(&cluster, &format!("{id} --param most=16")).ok().contains("40,40"));
}
