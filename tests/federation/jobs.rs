//! Tests of jobs: queries that run side by side, wait, are stopped, or outlive their analyst.

use std::fs;

use super::cluster::{Cluster, JOIN, Outcome, SLOW, TOTAL, eventually, signal};

#[test]
fn ctrl_c_and_cancel_stop_a_query_at_all_parties() {
    let cluster = Cluster::loaded();
    cluster.make_slow();
    let query = cluster.spawn(&format!("query --home f/study {SLOW}"));
    let job = cluster.job_that_is("running");
    assert!(cluster.jobs("study")[0]["seconds_left"].as_f64().unwrap() > 0.0);
    assert_eq!(cluster.row(TOTAL), "4,100");
    assert_eq!((cluster.jobs("press").len(), cluster.jobs("party2").len()), (0, 1));
    cluster.call(&format!("cancel --home f/press {job}")).fails(2, "press has no job");
    cluster.call(&format!("cancel --home f/study {job}")).ok();
    assert!(cluster.jobs("party0").is_empty());
    Outcome::of(query).fails(1, "study cancelled the job");

    let query = cluster.spawn(&format!("query --home f/study {SLOW}"));
    cluster.job_that_is("running");
    signal(&query, "INT");
    assert_eq!(Outcome::of(query).out, "");
    eventually("the parties have stopped", || cluster.jobs("party0").is_empty());
}

#[test]
fn a_detached_result_waits_in_shares_for_its_analyst_alone() {
    let mut cluster = Cluster::loaded();
    let job = cluster.call("query --home f/study --detach SELECT name FROM people WHERE id = 1").ok();
    let fetch = |cluster: &Cluster, member| cluster.call(&format!("fetch --home f/{member} --format csv {job}"));
    assert_eq!(fetch(&cluster, "study").ok(), "name\nAnn\n");
    cluster.upload("north --replace", "people", "1,Bo").ok();
    cluster.kill_all();
    cluster.start();
    assert_eq!(cluster.job_that_is("done"), job.trim());
    fetch(&cluster, "press").fails(2, "has no result");
    assert_eq!(fetch(&cluster, "study").ok(), "name\nAnn\n");
    for party in ["party0", "party1", "party2"] {
        let share = fs::read(cluster.path(&format!("f/{party}/store/results/{}/0", job.trim()))).unwrap();
        assert!(!share.windows(3).any(|bytes| bytes == b"Ann"));
    }
    cluster.call(&format!("cancel --home f/study {job}")).ok();
    assert!(cluster.list("f/party1/store/results").is_empty());

    cluster.make_slow();
    let job = cluster.call(&format!("query --home f/study --detach {SLOW}")).ok();
    cluster.kill("party1");
    cluster.start();
    cluster.call(&format!("fetch --home f/study {job}")).fails(1, "party1");
    assert_eq!(cluster.job_that_is("failed"), job.trim());
}

#[test]
fn a_plan_over_the_memory_limit_is_refused_or_queued() {
    let mut cluster = Cluster::loaded();
    cluster.make_slow();
    cluster.kill("party2");
    cluster.start_with("party2", "--memory-limit 1MB");
    cluster.start();
    let refusal = cluster.query(SLOW);
    let needed: f64 = refusal.err.split_once("needs ").unwrap().1.split_once(" MB").unwrap().0.parse().unwrap();
    refusal.fails(3, "party2 allows 1.00 MB (its --memory-limit)");

    cluster.kill("party2");
    cluster.start_with("party2", &format!("--memory-limit {}MB", needed * 1.006));
    cluster.start();
    let first = cluster.call(&format!("query --home f/study --detach {SLOW}")).ok();
    cluster.job_that_is("running");
    let second = cluster.spawn(&format!("query --home f/study --format csv {TOTAL}"));
    cluster.job_that_is("queued");
    cluster.call(&format!("cancel --home f/study {first}")).ok();
    assert_eq!(Outcome::of(second).ok().lines().last(), Some("4,100"));
}

#[test]
fn a_script_is_checked_whole_and_its_settings_reach_the_parties() {
    let cluster = Cluster::loaded();
    let outcome = cluster.query(&format!("{TOTAL}; SELECT price FROM claims"));
    assert_eq!(outcome.out, "");
    outcome.fails(2, "price");
    cluster.upload("north --append --pad 5000", "claims", "").ok();
    let pairs = "SELECT a.cost, b.cost FROM claims a JOIN claims b ON a.person = b.person ORDER BY 1, 2";
    assert_eq!(cluster.query(pairs).status, Some(3));
    assert_eq!(cluster.row(&format!("SET max_join_rows = 6; {pairs}")), "40,40");
    assert!(cluster.query(&format!("EXPLAIN ANALYZE {JOIN}")).ok().contains("Measured"));
}
