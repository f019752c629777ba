//! `party --rebuild` gives a party back what it held, and never an older state.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orq_engine::exec::Piece;
use orq_engine::federation::id::Id;
use orq_engine::federation::link::{self, Channel, Lane};
use orq_engine::federation::wire::{Envelope, Purpose, Reply, Request};
use orq_engine::federation::{Home, units};
use serde_json::json;

use super::audit::rechained;
use super::budget::{COUNT, noisy, spent};
use super::cheat::alter_shares;
use super::cluster::{Cluster, GRANTS, JOIN, Outcome, SCHEMA, TOTAL, copy_folder, eventually};
use super::consent::{approve, change_schema, governed, propose, run, set_policy};

fn store(cluster: &Cluster, party: &str) -> PathBuf {
    cluster.path(&format!("f/{party}/store"))
}

/// Hashes each file below a folder.
fn contents(folder: &Path) -> BTreeMap<PathBuf, [u8; 32]> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(contents(&path));
        } else {
            files.insert(path.clone(), blake3::hash(&fs::read(path).unwrap()).into());
        }
    }
    files
}

fn shares(cluster: &Cluster, party: &str) -> BTreeMap<PathBuf, [u8; 32]> {
    contents(&store(cluster, party).join("uploads"))
}

fn lose(cluster: &mut Cluster, party: &str) {
    if cluster.processes.contains_key(party) {
        cluster.kill(party);
    }
    fs::remove_dir_all(store(cluster, party)).unwrap();
}

fn back_up(cluster: &Cluster, party: &str, backup: &str) {
    copy_folder(&store(cluster, party), &cluster.path(&format!("{backup}/{party}")));
}

fn restore(cluster: &mut Cluster, party: &str, backup: &str) {
    lose(cluster, party);
    copy_folder(&cluster.path(&format!("{backup}/{party}")), &store(cluster, party));
}

fn edit_log(cluster: &Cluster, party: &str, edit: impl FnOnce(&str) -> String) {
    let path = store(cluster, party).join("audit.log");
    fs::write(&path, rechained(&edit(&fs::read_to_string(&path).unwrap()))).unwrap();
}

fn rebuild(cluster: &mut Cluster, party: &str) {
    cluster.start_with(party, "--rebuild");
    cluster.start();
}

/// Runs a rebuild that is to fail, and checks that it leaves the manifest and the log alone.
fn refused_rebuild(cluster: &Cluster, party: &str) -> Outcome {
    let state = || ["manifest", "audit.log"].map(|name| fs::read(store(cluster, party).join(name)).ok());
    let before = state();
    let outcome = cluster.call(&format!("party --home f/{party} --rebuild"));
    assert!(state() == before, "{outcome:?}");
    outcome
}

/// The padding gives the uploads orders, and files of several chunks.
fn with_orders(cluster: Cluster) -> Cluster {
    let cluster = cluster.load();
    cluster.upload("north --append --pad 2000", "people", "").ok();
    cluster.upload("north --append --pad 70001", "claims", "").ok();
    cluster
}

#[test]
fn each_party_gets_back_the_very_files_that_it_had_and_no_others() {
    for protocol in ["rep3", "rep4"] {
        let cluster = Cluster::made(SCHEMA, protocol);
        // Party0 only dials out, so party1 is its relay.
        let address = format!("address = \"127.0.0.1:{}\"", cluster.port);
        let mut cluster = with_orders(cluster.setting(&address, ""));
        let parties = Vec::from_iter(cluster.processes.keys().cloned());
        // Each log gets a chain of its own, as it does when requests run side by side.
        cluster.kill_all();
        for (number, party) in parties.iter().enumerate() {
            edit_log(&cluster, party, |log| format!("{}{}", log.trim_end(), " ".repeat(number)));
        }
        cluster.start();
        cluster.call("audit --home f/north --new").ok();
        for party in &parties {
            let before = shares(&cluster, party);
            assert!(before.keys().any(|path| path.ends_with("0.order")));
            lose(&mut cluster, party);
            rebuild(&mut cluster, party);
            assert!(shares(&cluster, party) == before, "{protocol} {party}");
        }
        assert_eq!(cluster.row(JOIN), "3,60");

        let audit = cluster.call("audit --home f/north --new");
        assert!(audit.err.contains("party2 has been rebuilt"), "{audit:?}");
        let entries = audit.ok();
        assert_eq!(entries.matches("a rebuild of its store").count(), parties.len(), "{entries}");
        assert!(entries.contains("the shares that party1 held before, to party1"), "{entries}");
    }
}

#[test]
fn an_old_backup_brings_back_no_policy_approval_budget_row_or_result() {
    let mut cluster = governed(&noisy(9));
    let id = propose(&cluster, "SELECT max(cost) FROM claims");
    approve(&cluster, &["north", "south"], &id, "--runs 5");
    let job = cluster.call("query --home f/study --detach SELECT count(*) FROM people").ok();
    cluster.job_that_is("done");
    back_up(&cluster, "party1", "old");
    cluster.query(COUNT).ok();
    set_policy(&cluster, "north", &noisy(1)).ok();
    cluster.call(&format!("proposal revoke --home f/north {id}")).ok();
    cluster.call("withdraw --home f/south people").ok();
    change_schema(
        &mut cluster,
        &format!("{}{GRANTS}", SCHEMA.replace("name VARCHAR(8)", "born DATE, name VARCHAR(9)")),
    );
    cluster.call("audit --home f/north --new").ok();
    let before = shares(&cluster, "party1");

    restore(&mut cluster, "party1", "old");
    cluster.start_with("party1", "");
    eventually("the remedy is told", || cluster.query(COUNT).err.contains("start that party with --rebuild"));
    cluster.kill("party1");
    rebuild(&mut cluster, "party1");
    assert_eq!(spent(&cluster), json!([1.0, 1.0]));
    cluster.query(COUNT).fails(3, "the budget of owner north");
    assert_eq!(run(&cluster, &id).status, Some(3));
    assert!(shares(&cluster, "party1") == before);
    assert_eq!(cluster.row("SELECT max(name) FROM people"), "Ann");
    assert!(!cluster.list("f/party1/store/results").contains(&job.trim().to_owned()));
    assert!(cluster.call("audit --home f/north --new").ok().contains("goes on from that of party0"));
    assert_eq!(cluster.list("f/party1/store/replaced-logs").len(), 1);

    // A store that lacks nothing keeps its own log.
    cluster.kill("party1");
    rebuild(&mut cluster, "party1");
    assert!(cluster.call("audit --home f/north --new").ok().contains("goes on from that of party1"));
}

#[test]
fn no_party_is_taken_back_by_others_that_are_old_or_lie() {
    let mut cluster = governed(&noisy(9));
    let others = ["party0", "party2"];
    for party in others {
        back_up(&cluster, party, "old");
    }
    let mut forged = cluster.manifest("party0");
    forged["changes"] = json!(1000);
    cluster.query(COUNT).ok();
    let mut forged_with_ledger = forged.clone();
    forged_with_ledger["docket"]["spent"] = cluster.manifest("party0")["docket"]["spent"].clone();
    set_policy(&cluster, "north", &noisy(1)).ok();
    back_up(&cluster, "party2", "new");
    cluster.kill_all();

    let mut start_old = |manifest: Option<&serde_json::Value>| {
        for party in others {
            restore(&mut cluster, party, "old");
            if let Some(manifest) = manifest {
                cluster.write_manifest(party, manifest);
            }
            cluster.start_with(party, "");
        }
        refused_rebuild(&cluster, "party1")
    };
    start_old(None).fails(3, "knows of more than the other parties' stores: it is at change 8");
    start_old(Some(&forged)).fails(3, "more is spent of the budget of north");
    start_old(Some(&forged_with_ledger)).fails(3, "a later policy or ruling of north");
    fs::remove_file(store(&cluster, "party1").join("manifest")).unwrap();
    refused_rebuild(&cluster, "party1").fails(3, "its audit log has requests that theirs lack");

    // A party that has lost everything takes no one party's word.
    restore(&mut cluster, "party2", "new");
    cluster.start_with("party2", "");
    lose(&mut cluster, "party1");
    refused_rebuild(&cluster, "party1").fails(1, "the other parties' stores disagree: party0 is at change 1000");
}

#[test]
fn a_change_in_doubt_holds_if_all_others_have_prepared_it() {
    for (is_prepared_at_party2, total) in [(true, "3,71"), (false, "4,100")] {
        let mut cluster = Cluster::loaded();
        copy_folder(&cluster.path("f"), &cluster.path("before"));
        cluster.upload("north --replace", "claims", "1,1").ok();
        cluster.kill_all();
        for (party, is_prepared) in [("party0", true), ("party2", is_prepared_at_party2)] {
            let store = store(&cluster, party);
            if is_prepared {
                fs::rename(store.join("manifest"), store.join("pending")).unwrap();
            }
            copy_folder(&cluster.path(&format!("before/{party}/store")), &store);
        }
        lose(&mut cluster, "party1");
        rebuild(&mut cluster, "party1");
        assert_eq!(cluster.row(TOTAL), total);
    }
}

#[test]
fn an_altered_copy_is_caught_wherever_there_are_two() {
    let mut cluster = Cluster::made(SCHEMA, "rep4").load();
    let before = shares(&cluster, "party2");
    alter_shares(&cluster, "party2");
    back_up(&cluster, "party1", "whole");
    lose(&mut cluster, "party1");
    refused_rebuild(&cluster, "party1").fails(4, "party0 and party2 hold different copies of store/uploads/");
    // The three others outvote the altered store when that is the one to be rebuilt.
    restore(&mut cluster, "party1", "whole");
    cluster.kill("party2");
    rebuild(&mut cluster, "party2");
    assert!(shares(&cluster, "party2") == before);
    assert_eq!(cluster.row(TOTAL), "4,100");
    cluster.call("audit --home f/north --new").ok();

    let mut cluster = Cluster::loaded();
    let before = shares(&cluster, "party1");
    alter_shares(&cluster, "party2");
    cluster.kill("party1");
    refused_rebuild(&cluster, "party1").fails(4, "party1 and party2 hold different copies");
    assert!(shares(&cluster, "party1") == before);
}

#[test]
fn a_damaged_file_is_mended_and_one_without_a_copy_is_named() {
    let mut cluster = Cluster::loaded();
    let damage = |cluster: &Cluster, party: &str| {
        for path in shares(cluster, party).keys().filter(|path| path.ends_with("1.numbers")) {
            fs::write(path, "damaged").unwrap();
        }
    };
    damage(&cluster, "party1");
    cluster.kill("party1");
    rebuild(&mut cluster, "party1");
    assert_eq!(cluster.row(TOTAL), "4,100");

    damage(&cluster, "party2");
    lose(&mut cluster, "party1");
    rebuild(&mut cluster, "party1");
    assert!(cluster.log("party1").contains("claims of north, claims of south"));
    assert_eq!(cluster.row("SELECT sum(id) FROM people"), "6");
    cluster.query(TOTAL).fails(1, "upload claims again");

    cluster.kill("party1");
    back_up(&cluster, "party2", "other");
    copy_folder(&cluster.path("other/party2"), &store(&cluster, "party1"));
    refused_rebuild(&cluster, "party1").fails(1, "holds the shares of party number 2");
}

#[test]
fn a_rebuild_that_is_killed_at_any_step_can_be_run_again() {
    let mut cluster = Cluster::loaded();
    back_up(&cluster, "party1", "old");
    cluster.upload("north --append --pad 2000", "people", "").ok();
    cluster.upload("south --replace --pad 5000", "claims", "3,30\n9,41").ok();
    cluster.call("audit --home f/north --new").ok();
    let before = shares(&cluster, "party1");
    let root = store(&cluster, "party1");
    let last_file =
        before.keys().rfind(|path| !cluster.path("old/party1").join(path.strip_prefix(&root).unwrap()).exists());
    let last_file = last_file.unwrap();
    let helpers_log = store(&cluster, "party0").join("audit.log");
    let log_bytes = || fs::metadata(&helpers_log).unwrap().len();
    let manifest = fs::read(root.join("manifest")).unwrap();

    // Each kill waits for the sign of a step. The test must pass wherever it then lands.
    for (step, is_lost) in [(0, true), (1, false), (2, true), (3, false), (4, false), (4, true), (5, true)] {
        if is_lost {
            lose(&mut cluster, "party1");
        } else {
            restore(&mut cluster, "party1", "old");
        }
        let logged = log_bytes();
        let has_manifest = || fs::read(root.join("manifest")).is_ok_and(|bytes| bytes == manifest);
        let has_reached = || match step {
            0 => root.join("copies/0").exists(),
            1 => log_bytes() > logged,
            2 => last_file.parent().unwrap().exists(),
            3 => root.join("rebuilding").exists(),
            4 => root.join("rebuilding").exists() && !root.join("copies/0/audit.log").exists(),
            _ => false,
        };
        cluster.start_with("party1", "--rebuild");
        let deadline = Instant::now() + Duration::from_secs(60);
        while !has_reached() && !has_manifest() {
            assert!(Instant::now() < deadline, "the rebuild has not reached step {step}");
            std::thread::yield_now();
        }
        cluster.kill("party1");
        let is_marked = root.join("rebuilding").exists();
        println!("step {step}: marked {is_marked}, with the manifest {}", has_manifest());
        if is_marked {
            cluster.call("party --home f/party1").fails(1, "start this party with --rebuild again");
        }

        rebuild(&mut cluster, "party1");
        assert!(shares(&cluster, "party1") == before, "step {step}");
        cluster.call("audit --home f/north --new").ok();
    }
    assert_eq!(cluster.row(TOTAL), "4,101");
}

#[test]
fn rebuilds_take_back_no_entry_that_was_audited() {
    let mut cluster = Cluster::loaded();
    cluster.query(TOTAL).ok();
    edit_log(&cluster, "party1", |log| format!("{} ", log.trim_end()));
    cluster.call("audit --home f/north --new").ok();
    // Only a rebuild that was logged lets a party go on from another's log.
    fs::copy(store(&cluster, "party0").join("audit.log"), store(&cluster, "party1").join("audit.log")).unwrap();
    cluster.call("audit --home f/north --new").fails(1, "the log of party1 no longer begins");

    cluster.kill_all();
    let parties = ["party0", "party1", "party2"];
    for party in parties {
        edit_log(&cluster, party, |log| log.replace("sum(cost)", "sum(0000)"));
    }
    cluster.start();
    for party in parties {
        lose(&mut cluster, party);
        rebuild(&mut cluster, party);
    }
    cluster.call("audit --home f/north --new").fails(1, "no longer begins with the 10 lines of the last audit");
}

#[test]
fn no_one_helper_forces_its_log_on_a_party() {
    let read_log =
        |cluster: &Cluster, party: &str| fs::read_to_string(store(cluster, party).join("audit.log")).unwrap();
    for protocol in ["rep3", "rep4"] {
        let mut cluster = Cluster::made(SCHEMA, protocol).load();
        cluster.query(TOTAL).ok();
        let true_log = read_log(&cluster, "party1");
        let lines = Vec::from_iter(true_log.lines());
        let [earlier @ .., entry, ending] = &lines[..] else { panic!("the query has two lines") };
        let record: serde_json::Value = serde_json::from_str(entry.split_once(' ').unwrap().1).unwrap();
        let made_up = |line: &str| line.replace(record["id"].as_str().unwrap(), &Id::ZERO.to_string());
        // A query is made up, one is dropped, an ending is altered, and an entry without an ending is made up.
        let lies = [
            format!("{true_log}{}\n{}", made_up(entry), made_up(ending)),
            earlier.join("\n"),
            true_log.replace("to study", "to press"),
            format!("{true_log}{}", made_up(entry)),
        ];
        for (number, lie) in lies.iter().enumerate() {
            for is_lost in [false, true] {
                // Two helpers' accounts of an ending may differ honestly, and nothing tells which is true.
                if is_lost && protocol == "rep3" && number == 2 {
                    continue;
                }
                let parties = Vec::from_iter(cluster.processes.keys().cloned());
                cluster.kill_all();
                for party in &parties {
                    edit_log(&cluster, party, |_| if party == "party0" { lie.clone() } else { true_log.clone() });
                    if party != "party1" {
                        cluster.start_with(party, "");
                    }
                }
                if is_lost {
                    lose(&mut cluster, "party1");
                }
                if is_lost && protocol == "rep3" && number < 2 {
                    refused_rebuild(&cluster, "party1").fails(1, "the other parties' audit logs disagree");
                    fs::write(store(&cluster, "party1").join("audit.log"), read_log(&cluster, "party2")).unwrap();
                }
                rebuild(&mut cluster, "party1");
                assert!(read_log(&cluster, "party1").starts_with(&true_log), "{protocol} {number} {is_lost}");
            }
        }
    }
}

#[test]
fn without_replicated_shares_it_restores_the_rules_and_names_the_rows_to_upload() {
    let mut cluster = Cluster::made(SCHEMA, "two").load();
    set_policy(&cluster, "north", &noisy(3)).ok();
    cluster.query(COUNT).ok();
    lose(&mut cluster, "party1");
    let lost = "uploaded again: claims of north, claims of south, people of north, people of south";
    cluster.call("party --home f/party1 --rebuild").fails(3, lost);
    cluster.start();
    assert_eq!(spent(&cluster), json!([1.0]));
    for owner in ["north", "south"] {
        cluster.call(&format!("withdraw --home f/{owner} people")).ok();
    }
    cluster.upload("south", "people", "3,Cy").ok();
    assert_eq!(cluster.row("SELECT sum(id) FROM people"), "3");
    cluster.call("audit --home f/north --new").ok();

    cluster.kill_all();
    cluster.call("party --home f/party1 --rebuild").fails(1, "must be uploaded again");
}

/// The steps are written as tuples, which have the encoding of the server's own types.
#[test]
fn a_helper_sends_a_party_only_what_that_has_held_and_vouches_for_nothing() {
    let cluster = Cluster::loaded();
    let runtime = link::runtime().unwrap();
    let ask_party0 = |member: &str| {
        let home = Arc::new(Home::open(&cluster.path(&format!("f/{member}"))).unwrap());
        let connection = runtime.block_on(link::dial(&home, 0, Purpose::Request)).unwrap();
        let channel = Channel::new(&home, 0, connection, runtime.handle(), None);
        channel.send(Lane::Requests, &Envelope { nonce: Id::random(), request: Request::Rebuild }).unwrap();
        let reply: Reply = channel.receive(Lane::Replies).unwrap();
        matches!(reply, Reply::Ready).then_some(channel)
    };
    assert!(["north", "study", "party0"].into_iter().all(|member| ask_party0(member).is_none()));

    let folder: Id = cluster.list("f/party0/store/uploads")[0].parse().unwrap();
    let fetch = |party: &str, component: usize, begins: bool| {
        let channel = ask_party0(party).unwrap();
        while !channel.receive_bytes(Lane::ResultShare).unwrap().is_empty() {}
        if begins {
            channel.send(Lane::Requests, &(0u32, units::now(), None::<u64>, 0u64, 0usize)).unwrap();
            channel.receive::<()>(Lane::ResultShare).unwrap();
        }
        channel.send(Lane::Requests, &(2u32, folder, vec![(0u32, Piece::Codes(0), component)])).unwrap();
        channel.receive_bytes(Lane::ResultShare)
    };
    let given = |party| Vec::from_iter((0..4).filter(|&component| fetch(party, component, true).is_ok()));
    let [to_party1, to_party2] = ["party1", "party2"].map(given);
    assert!(to_party1.len() == 1 && to_party2.len() == 1 && to_party1 != to_party2, "{to_party1:?} {to_party2:?}");
    assert!(fetch("party1", to_party1[0], false).unwrap_err().to_string().contains("out of turn"));
    assert!(cluster.call("audit --home f/north --new").ok().contains("party2: a rebuild of its store"));

    // A helper that alone is told of a rebuild and its end blames no other party, in this audit or the next.
    let channel = ask_party0("party2").unwrap();
    while !channel.receive_bytes(Lane::ResultShare).unwrap().is_empty() {}
    channel.send(Lane::Requests, &(0u32, units::now(), None::<u64>, 0u64, 0usize)).unwrap();
    channel.receive::<()>(Lane::ResultShare).unwrap();
    channel.send(Lane::Requests, &3u32).unwrap();
    channel.receive::<()>(Lane::ResultShare).unwrap();
    let entries = cluster.call("audit --home f/north --new").ok();
    assert!(entries.contains("only at   party0") && entries.contains("ended     done"), "{entries}");
    assert_eq!(cluster.call("audit --home f/north --new").ok(), "");
}
