//! What a `Member` keeps of a federation's protections: signed policies, an audit log, and an analyst who can leave.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use orq_engine::ErrorKind::{Failed, Invalid, Refused};
use orq_engine::{Options, Rows, Session};
use serde_json::{Value as Json, json};

use super::member::Group;
use super::{fails, rows, tables};

const POLICY: &str = "[[grant]]\ncolumns = ['claims.cost']\nto = ['m4']\nuses = ['sum']\nexact = true\n";
const ANALYST: usize = 4;

/// Checks the hash chain as the docs define it, and returns each line's JSON.
fn records(log: &str) -> Vec<Json> {
    let mut previous = [0; 32];
    let mut records = Vec::new();
    for line in log.lines() {
        let (hash, json) = line.split_once(' ').unwrap();
        let expected = blake3::hash(&[previous, blake3::hash(json.as_bytes()).into()].concat());
        assert_eq!(hash, expected.to_hex().as_str());
        previous = expected.into();
        records.push(serde_json::from_str(json).unwrap());
    }
    records
}

fn with_policy(policy: Option<&str>) -> Options {
    let mut options = Options::default();
    options.policy = policy.map(String::from);
    options
}

#[test]
fn every_member_logs_the_signed_policies_and_each_query() {
    let group = Group::new("rep3");
    let logs = group.each(|me, links| {
        let mut member = group.join(me, ANALYST, with_policy((me == 0).then_some(POLICY)), links).unwrap();
        member.explain("SELECT sum(cost) FROM claims").unwrap();
        member.run("SELECT sum(cost) AS total FROM claims; SELECT 1").unwrap();
        fails(member.run("SELECT 2; SELECT cost FROM claims"), Refused, "claims.cost");
        member.audit_log()
    });
    for log in &logs {
        let records = records(log);
        assert_eq!(records.len(), 8, "{log}");
        let entries = Vec::from_iter(records.iter().step_by(2).map(|record| &record["entry"]));
        let endings = Vec::from_iter(records.iter().skip(1).step_by(2).map(|record| &record["ending"]));
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| &entry["member"])), ["m0", "m4", "m4", "m4"]);
        assert_eq!(Vec::from_iter(endings.iter().map(|ending| &ending["status"])), [0, 0, 0, 3]);

        let signed = &entries[0]["act"]["paper"];
        let statement: Json = serde_json::from_str(signed["text"].as_str().unwrap()).unwrap();
        assert_eq!(statement["deed"]["policy"]["text"], POLICY);
        assert_eq!(signed["signature"].as_str().unwrap().len(), 128);

        let query = &entries[1]["act"]["query"];
        assert_eq!(query["sql"], "SELECT sum(cost) AS total FROM claims; ");
        assert_eq!(query["uses"], json!({"claims.cost": ["sum"]}));
        assert_eq!(query["under"], json!({"m0": "policy 1", "m3": "its own program"}));
        assert_eq!(endings[1]["revealed"], json!(["the result (total) to m4"]));
        assert!(entries[3]["refusal"].as_str().unwrap().contains("claims.cost"));
        // Up to the refusal, which each member words for itself, all have the same chain.
        assert_eq!(log.lines().nth(5), logs[0].lines().nth(5));
    }
}

/// A file on a disk that can fill up. It takes a few bytes at a time.
#[derive(Clone, Default)]
struct Disk {
    bytes: Arc<Mutex<Vec<u8>>>,
    is_full: Arc<AtomicBool>,
}

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_full.load(SeqCst) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.bytes.lock().unwrap().write(&bytes[..bytes.len().min(50)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn no_query_runs_while_one_member_cannot_write_its_log() {
    let group = Group::new("rep3");
    group.each(|me, links| {
        let mut member = group.join(me, ANALYST, Options::default(), links).unwrap();
        member.run("SELECT 1").unwrap();
        let disk = Disk::default();
        member.write_audit_log_to(disk.clone()).unwrap();
        disk.is_full.store(me == 3, SeqCst);
        fails(member.run("SELECT count(*) FROM claims"), Failed, "cannot write the audit log");

        disk.is_full.store(false, SeqCst);
        let answers = member.run("SELECT count(*) FROM claims").unwrap();
        // The failed query had no row shared.
        assert!(answers.iter().all(|answer| answer.stats.sharing_bytes > 0));
        assert_eq!(member.audit_log(), "");
        let records = records(str::from_utf8(&disk.bytes.lock().unwrap()).unwrap());
        let statuses = Vec::from_iter(records.iter().filter_map(|record| record["ending"]["status"].as_u64()));
        // A member may hear of the failure before it has logged the query.
        assert!(statuses == [0, 1, 0] || (me != 3 && statuses == [0, 0]), "{statuses:?}");
    });
}

#[test]
fn only_so_many_key_collisions_are_shown() {
    let group = Group::new("rep3");
    let policy = "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['select']\n\
                  [[relax]]\ncolumns = ['people.id']\nreveal = 'key_collisions'\nto = ['*']\n";
    let sql = "SELECT count(*) FROM claims JOIN people ON person = id";
    group.each(|me, links| {
        let mut member = group.join(me, ANALYST, with_policy(Some(policy)), links).unwrap();
        if me == 1 {
            member.add("people", Rows::Values(&tables()[0].1[..1])).unwrap();
        }
        for _ in 0..10 {
            fails(member.run(sql), Invalid, "must be unique");
        }
        fails(member.run(sql), Refused, "cut short 10 times");
        assert!(member.run("SELECT count(*) FROM claims").is_ok());
    });
}

#[test]
fn an_analyst_that_leaves_first_still_gets_its_answers_and_its_faults() {
    let group = Group::new("rep3");
    for (sql, answer) in [("SELECT count(*) FROM claims", Some("6")), ("SELECT (SELECT person FROM claims)", None)] {
        group.each(|me, links| {
            let mut member = group.join(me, ANALYST, Options::default(), links).unwrap();
            if me != ANALYST {
                assert!(member.run(sql).unwrap().is_empty());
                fails(member.run("SELECT 1"), Failed, "lost the link");
            } else if let Some(answer) = answer {
                assert_eq!(rows(member.run_and_leave(sql, &[])), answer);
            } else {
                fails(member.run_and_leave(sql, &[]), Invalid, "more than one row");
            }
        });
    }
}

#[test]
fn a_members_budget_outlasts_its_join() {
    let group = Group::new("rep3");
    let folder = tempfile::TempDir::new().unwrap();
    let policy = POLICY.replace("exact = true", "")
        + "[[noise]]\ntable = 'claims'\nperson = 'person'\nmax_rows = 2\nepsilon = 1\nbudget = 2\n";
    let count = "SELECT count(*) FROM claims;";
    fails(group.join(0, ANALYST, with_policy(Some(&policy)), Vec::new()), Invalid, "needs the option `ledger`");
    for left in [1, 0] {
        group.each(|me, links| {
            let mut options = with_policy((me == 0).then_some(&policy));
            options.ledger = (me == 0).then(|| folder.path().join("ledger.json"));
            let mut member = group.join(me, ANALYST, options, links).unwrap();
            // A script that the budget cannot pay for in full costs nothing.
            fails(member.run(&count.repeat(3)), Refused, "the budget of owner m0");
            assert!(member.run(count).unwrap().iter().all(|answer| answer.noise.is_some()));
            fails(member.run(&count.repeat(2)), Refused, if left == 0 { "0 of 2 is left" } else { "cannot pay" });
        });
    }
}
