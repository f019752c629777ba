//! The parties' hash-chained audit logs, and what an owner finds when one has been tampered with.

use std::fs;

use serde_json::{Value, json};

use super::cluster::{Cluster, Outcome, SLOW, TOTAL, eventually};
use super::consent::{SUMS, approve, governed, propose, run};

const LOG: &str = "f/party1/store/audit.log";

fn queries(cluster: &Cluster, member: &str) -> Vec<Value> {
    let entries = cluster.call(&format!("audit --home f/{member} --format json")).json()["entries"].clone();
    entries.as_array().unwrap().iter().filter(|entry| entry["act"]["query"].is_object()).cloned().collect()
}

#[test]
fn an_owner_reads_who_asked_what_of_its_tables() {
    let cluster = governed(SUMS);
    cluster.call("withdraw --home f/south people").ok();
    cluster.query(TOTAL).ok();
    cluster.call("query --home f/press SELECT name /* \x1b[2J */ FROM people").fails(3, "no grant");
    let id = propose(&cluster, "--param least:INT SELECT max(cost) FROM claims WHERE cost < $least");
    approve(&cluster, &["north", "south"], &id, "");
    run(&cluster, &format!("{id} --param least=35")).ok();

    let [total, refused, approved] = &queries(&cluster, "north")[..] else { panic!("there are three") };
    assert_eq!((&total["member"], &total["act"]["query"]["sql"]), (&json!("study"), &json!(TOTAL)));
    assert_eq!(total["act"]["query"]["uses"], json!({ "claims.cost": ["sum"] }));
    let done = json!({ "status": 0, "error": null, "revealed": ["the result (count, sum) to study"] });
    assert_eq!(total["endings"], json!({ "party0": done, "party1": done, "party2": done }));
    assert!(refused["member"] == "press" && refused["refusal"].as_str().unwrap().contains("people.name"));
    assert_eq!(approved["act"]["query"]["under"]["south"], "policy 1, approval 2");
    assert_eq!(approved["act"]["query"]["values"], json!({ "least": "35" }));
    for (member, count) in [("south", 2), ("press", 1), ("tax", 0), ("party0", 3)] {
        assert_eq!(queries(&cluster, member).len(), count, "{member}");
    }
    let text = cluster.call("audit --home f/north").ok();
    assert!(text.contains("south: a withdrawal from people") && !text.contains('\x1b'), "{text}");
}

/// Returns the log with its hash chain recomputed, as the docs define it.
pub fn rechained(log: &str) -> String {
    let mut hash = blake3::Hash::from_bytes([0; 32]);
    let mut rechained = String::new();
    for line in log.lines() {
        let (_, json) = line.split_once(' ').unwrap();
        hash = blake3::hash(&[*hash.as_bytes(), *blake3::hash(json.as_bytes()).as_bytes()].concat());
        rechained += &format!("{hash} {json}\n");
    }
    rechained
}

#[test]
fn an_edited_log_is_found() {
    let mut cluster = Cluster::loaded();
    cluster.query(TOTAL).ok();
    let log = fs::read_to_string(cluster.path(LOG)).unwrap();
    assert_eq!(rechained(&log), log);
    let without_query = |log: &str| String::from_iter(log.split_inclusive('\n').take(8));
    let edited = log.replace("sum(cost)", "sum(0000)");
    for (changed, fault) in [
        (edited.clone(), "the chain of party1 breaks at line 9"),
        (log.replacen("{", "\u{0}", 1), "the chain of party1 breaks at line 1"),
        (rechained(&edited), "at party0, party2 is missing or different at party1"),
        (rechained(&log.replace("\"north\",", "")), "is missing or different at party1"),
        (without_query(&log), "is missing or different at party1"),
    ] {
        fs::write(cluster.path(LOG), changed).unwrap();
        cluster.call("audit --home f/north").fails(1, fault);
    }

    // A line that a crash cut short is no fault.
    cluster.kill("party1");
    fs::write(cluster.path(LOG), format!("{log}0123")).unwrap();
    cluster.start();
    cluster.query(TOTAL).ok();
    assert_eq!(queries(&cluster, "north").len(), 2);

    for party in ["party0", "party1", "party2"] {
        let path = cluster.path(&format!("f/{party}/store/audit.log"));
        fs::write(&path, without_query(&fs::read_to_string(&path).unwrap())).unwrap();
    }
    cluster.call("audit --home f/north").fails(1, "party2 no longer begins with the 12 lines of the last audit");
}

#[test]
fn a_fault_in_a_result_does_not_show_in_what_the_parties_run() {
    let cluster = Cluster::loaded();
    let script = |most: u32| format!("SELECT (SELECT cost FROM claims WHERE cost < {most}); {TOTAL}");
    assert!(cluster.query(&script(15)).ok().ends_with("4,100\n"));
    let faulty = cluster.query(&script(99));
    assert_eq!(faulty.out, "");
    faulty.fails(2, "more than one row");
    assert_eq!(queries(&cluster, "north").len(), 4);
}

#[test]
fn a_script_is_logged_once() {
    let cluster = governed(SUMS);
    let script = format!("{TOTAL};\nSET max_join_rows = 9; {TOTAL}; {TOTAL} -- the end");
    cluster.query(&script).ok();
    let logged =
        Vec::from_iter(queries(&cluster, "north").into_iter().map(|entry| entry["act"]["query"]["sql"].clone()));
    assert_eq!((logged.len(), String::from_iter(logged.iter().filter_map(Value::as_str))), (3, script));
}

#[test]
fn an_audit_goes_on_from_the_last_and_still_finds_an_edit_before_that() {
    let cluster = Cluster::loaded();
    let audit = || cluster.call("audit --home f/north --new --format json").json();
    assert_eq!(audit()["entries"].as_array().unwrap().len(), 4);
    assert_eq!((&audit()["entries"], &audit()["resumed"]), (&json!([]), &json!(true)));
    assert_eq!(cluster.call("audit --home f/north --format json").json()["entries"].as_array().unwrap().len(), 4);

    // An entry that is open at one audit is shown again once it has ended.
    cluster.make_slow();
    let query = cluster.spawn(&format!("query --home f/study {SLOW}"));
    let job = cluster.job_that_is("running");
    let entries = audit()["entries"].clone();
    assert_eq!((&entries[1]["job"], &entries[1]["endings"]), (&json!(job), &json!({})), "{entries}");
    assert_eq!(audit()["entries"], json!([]));
    cluster.call(&format!("cancel --home f/study {job}")).ok();
    Outcome::of(query);
    eventually("it has ended at all parties", || {
        let entries = audit()["entries"].clone();
        entries[0]["job"] == job && entries[0]["endings"].as_object().unwrap().len() == 3
    });

    let log = fs::read_to_string(cluster.path(LOG)).unwrap();
    fs::write(cluster.path(LOG), log.replacen("people", "PEOPLE", 1)).unwrap();
    cluster.call("audit --home f/north --new").fails(1, "the chain of party1 breaks at line 1");
}

#[test]
fn one_chain_runs_through_the_segments_and_a_rebuild_copies_them_all() {
    let mut cluster = Cluster::loaded();
    cluster.query(TOTAL).ok();
    cluster.kill_all();
    // White space in the last ending fills the first segment.
    for party in ["party0", "party1", "party2"] {
        let path = cluster.path(&format!("f/{party}/store/audit.log"));
        let log = fs::read_to_string(&path).unwrap();
        fs::write(&path, rechained(&format!("{}{}", log.trim_end(), " ".repeat(16 << 20)))).unwrap();
    }
    // A crash may leave a new segment empty.
    fs::write(cluster.path("f/party2/store/audit.1.log"), "").unwrap();
    cluster.start();
    cluster.query(TOTAL).ok();
    let second_segment = cluster.path("f/party1/store/audit.1.log");
    assert_eq!(fs::read_to_string(&second_segment).unwrap().lines().count(), 2);
    assert_eq!(queries(&cluster, "north").len(), 2);

    cluster.kill("party1");
    fs::remove_file(cluster.path(LOG)).unwrap();
    cluster.start();
    cluster.call("audit --home f/north").fails(1, "the chain of party1 breaks at line 1");
    cluster.kill("party1");
    cluster.start_with("party1", "--rebuild");
    cluster.start();
    assert_eq!(fs::read_to_string(&second_segment).unwrap().lines().count(), 4);
    assert_eq!(queries(&cluster, "north").len(), 2);
}
