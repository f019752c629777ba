//! The parties' ledger of privacy budgets.

use std::fs;

use serde_json::{Value, json};

use super::cluster::{Cluster, GRANTS, Outcome, SCHEMA, copy_folder, eventually};
use super::consent::{OPEN, approve, change_schema, governed, propose, set_policy};

pub const COUNT: &str = "SELECT count(*) AS n FROM claims";
const PARTIES: [&str; 3] = ["party0", "party1", "party2"];

pub fn noisy(budget: u32) -> String {
    format!("{OPEN}[[noise]]\ntable = 'claims'\nperson = 'person'\nmax_rows = 2\nepsilon = 1\nbudget = {budget}\n")
}

/// Returns what north and south have spent.
pub fn spent(cluster: &Cluster) -> Value {
    let accounts = cluster.call("budget --home f/north --format json").json();
    accounts.as_array().unwrap().iter().map(|account| account["spent"].clone()).collect()
}

#[test]
fn concurrent_queries_spend_no_more_than_the_budget() {
    let cluster = governed(&noisy(5));
    set_policy(&cluster, "south", &noisy(3)).ok();
    let queries = Vec::from_iter((0..7).map(|_| cluster.spawn(&format!("query --home f/study {COUNT}"))));
    let (answered, refused): (Vec<_>, Vec<_>) =
        queries.into_iter().map(Outcome::of).partition(|run| run.status == Some(0));
    assert_eq!(answered.len(), 3, "{refused:?}");
    for outcome in refused {
        outcome.fails(3, "the budget of owner south");
    }
    // North paid for no query that south refused.
    assert_eq!(spent(&cluster), json!([3.0, 3.0]));
}

#[test]
fn only_a_higher_budget_gives_more() {
    let mut cluster = governed(&noisy(1));
    let job = cluster.call(&format!("query --home f/study --detach {COUNT}")).ok();
    // A result that has been paid for can be fetched when nothing is left, and is the same each time.
    let fetch = || cluster.call(&format!("fetch --home f/study --format json {job}")).json();
    assert_eq!(fetch()["noise"], json!({ "epsilon": 1, "delta": 0, "max_rows_per_person": 2, "margins": { "n": 6 } }));
    assert_eq!(fetch(), fetch());

    for owner in ["north", "south"] {
        cluster.call(&format!("withdraw --home f/{owner} claims")).ok();
        set_policy(&cluster, owner, OPEN).ok();
        set_policy(&cluster, owner, &noisy(1)).ok();
    }
    change_schema(&mut cluster, &format!("CREATE TABLE notes (a INT); {SCHEMA}{GRANTS}"));
    cluster.upload("north", "claims", "1,10").ok();
    cluster.query(COUNT).fails(3, "the budget of owner north cannot pay epsilon 1: 0 of 1 is left");

    let raised = set_policy(&cluster, "north", &noisy(6));
    assert!(raised.err.contains("pays for 6 noisy queries") && raised.err.contains("warning"), "{raised:?}");
    assert!(cluster.query(COUNT).err.contains("leaves a budget of 4 of 6 to north"));
    assert!(cluster.call("policy show --home f/study north").ok().contains("#   Noise protects each claims.person."));
}

#[test]
fn a_run_that_is_killed_stays_charged() {
    let mut cluster = governed(&noisy(3));
    cluster.make_slow();
    let query = cluster.spawn("query --home f/study --sort network SELECT count(*) FROM claims GROUP BY cost");
    eventually("it is charged", || cluster.manifest("party1")["docket"]["spent"]["north"]["epsilon"] == 1_000_000);
    cluster.kill_all();
    assert_eq!(Outcome::of(query).status, Some(1));
    cluster.start();
    assert_eq!(spent(&cluster), json!([1.0, 1.0]));
}

#[test]
fn an_owner_finds_a_ledger_that_was_set_back() {
    let mut cluster = governed(&noisy(3));
    let store = |party: &str| cluster.path(&format!("f/{party}/store"));
    let backups = PARTIES.map(|party| (store(party), cluster.path(&format!("backup-{party}"))));
    for (store, backup) in &backups {
        copy_folder(store, backup);
    }
    cluster.query(COUNT).ok();
    assert_eq!(spent(&cluster), json!([1.0, 1.0]));

    cluster.kill_all();
    for (store, backup) in &backups {
        fs::remove_dir_all(store).unwrap();
        copy_folder(backup, store);
    }
    cluster.start();
    for command in ["audit", "budget"] {
        cluster.call(&format!("{command} --home f/north")).fails(1, "have shown epsilon 1 before");
    }
}

#[test]
fn an_approved_query_is_exact_from_any_client_until_its_runs_are_used() {
    let cluster = governed(&noisy(5));
    let sql = "SELECT count(*) AS n FROM claims WHERE 'a' < 'b' AND cost > 10";
    let id = propose(&cluster, sql);
    approve(&cluster, &["north", "south"], &id, "--runs 2");
    let ask = |analyst: &str, sql: &str| cluster.call(&format!("query --home f/{analyst} --format json {sql}")).json();

    for (analyst, other) in
        [("press", sql.to_owned()), ("study", sql.replace("'a'", "'A'")), ("study", sql.replace("10", "11"))]
    {
        assert!(ask(analyst, &other)["noise"].is_object(), "{analyst}: {other}");
    }
    assert!(ask("study", &format!("SET max_join_rows = 1; {sql}"))["noise"].is_object());
    for same in [sql.to_owned(), sql.replace("FROM claims", "/* all */ from\n  CLAIMS")] {
        let answer = ask("study", &same);
        assert_eq!((&answer["rows"], &answer["noise"]), (&json!([[3]]), &Value::Null));
    }
    assert!(ask("study", sql)["noise"].is_object());
    assert_eq!(spent(&cluster), json!([5.0, 5.0]));
    assert!(cluster.call("audit --home f/north").ok().contains(&format!("a run of proposal {id}")));
}

#[test]
fn an_agent_only_shares_its_columns() {
    let mut cluster = governed(&noisy(3));
    cluster.write("claims.csv", "person,cost\n1,5\n");
    cluster.start_agent("north", "--replace --pace 0 claims=claims.csv");
    let sql = format!("{COUNT} WHERE cost > 3");
    let plan = cluster.call(&format!("explain --home f/study {sql}")).ok();
    assert!(!plan.contains("Aggregate @") && !plan.contains("Filter @"), "{plan}");
    assert!(cluster.query(&sql).err.contains("the answer is noisy"));
}
