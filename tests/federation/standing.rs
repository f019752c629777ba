//! An owner's change of mind holds at once, for running queries and unfetched results too.

use super::cluster::{Cluster, Outcome, SLOW, TOTAL};
use super::consent::{SUMS, approve, governed, propose, run, set_policy};

fn fetch(cluster: &Cluster, job: &str) -> Outcome {
    cluster.call(&format!("fetch --home f/study --format csv {job}"))
}

/// Waits until a detached job's result is kept at the parties, and returns the job's id.
fn finished(cluster: &Cluster, started: Outcome) -> String {
    let job = started.ok().trim().to_owned();
    fetch(cluster, &job).ok();
    job
}

#[test]
fn a_kept_result_leaves_only_while_the_owners_allow_it() {
    let cluster = governed(SUMS);
    let job = finished(&cluster, cluster.call(&format!("query --home f/study --detach {TOTAL}")));
    set_policy(&cluster, "north", &SUMS.replace("'sum'", "'sum', 'avg'")).ok();
    assert!(fetch(&cluster, &job).ok().ends_with("4,100\n"));
    let threshold = "[[threshold]]\ntable = 'claims'\ndistinct = 'person'\nat_least = 9\n";
    set_policy(&cluster, "north", &format!("{SUMS}{threshold}")).ok();
    fetch(&cluster, &job).fails(3, "rules have changed");
    set_policy(&cluster, "north", "require_approval = true").ok();
    fetch(&cluster, &job).fails(3, "rules have changed");
    set_policy(&cluster, "north", SUMS).ok();

    let id = propose(&cluster, "SELECT max(cost) FROM claims");
    approve(&cluster, &["north", "south"], &id, "");
    let approved = finished(&cluster, cluster.call(&format!("proposal run --home f/study --detach {id}")));
    run(&cluster, &id).fails(3, "used up");
    cluster.call(&format!("proposal revoke --home f/south {id}")).ok();
    fetch(&cluster, &approved).fails(3, "its approval no longer stands");

    // Another table's rows do not matter, and a new upload does not undo a withdrawal.
    cluster.call("withdraw --home f/south people").ok();
    fetch(&cluster, &job).ok();
    cluster.call("withdraw --home f/south claims").ok();
    cluster.upload("south", "claims", "3,1").ok();
    fetch(&cluster, &job).fails(2, "withdraws rows");
}

#[test]
fn a_running_query_stops() {
    let cluster = Cluster::loaded();
    cluster.make_slow();
    let stopped_by = |change: &dyn Fn() -> Outcome| {
        let query = cluster.spawn(&format!("query --home f/study {SLOW}"));
        cluster.job_that_is("running");
        change().ok();
        Outcome::of(query)
    };
    stopped_by(&|| cluster.call("withdraw --home f/north claims")).fails(3, "north has withdrawn its rows from claims");
    stopped_by(&|| set_policy(&cluster, "south", SUMS)).fails(3, "rules have changed");
}
