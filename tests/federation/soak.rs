//! A soak test: a party gives back what its jobs held, however they ended.

use std::process::Child;
use std::time::Duration;
use std::{env, fs, thread};

use super::cluster::{Cluster, JOIN, Outcome, SCHEMA, TOTAL, eventually};

const ANALYSTS: [&str; 4] = ["study", "press", "tax", "audit"];
/// This query runs until it is stopped, and holds more than [`SLACK_KILOBYTES`] meanwhile.
const ENDLESS: &str = "--sort network SELECT count(DISTINCT person * cost) FROM bulk";
/// The allocator may keep this much for itself.
const SLACK_KILOBYTES: usize = 3_000;

#[derive(Debug)]
struct Footprint {
    kilobytes: usize,
    files: usize,
    threads: usize,
}

impl Footprint {
    fn of(process: &Child) -> Footprint {
        let count = |folder| fs::read_dir(format!("/proc/{}/{folder}", process.id())).unwrap().count();
        let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
        let resident = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
        Footprint { kilobytes: resident.parse().unwrap(), files: count("fd"), threads: count("task") }
    }

    fn is_back_at(&self, then: &Footprint) -> bool {
        self.kilobytes < then.kilobytes + SLACK_KILOBYTES && self.files <= then.files && self.threads <= then.threads
    }
}

fn ask(cluster: &Cluster, analyst: &str, turn: usize) {
    let line = |verb: &str, rest: &str| format!("{verb} --home f/{analyst} {rest}");
    let call = |verb: &str, rest: &str| cluster.call(&line(verb, rest));
    let last =
        |verb: &str, rest: &str| call(verb, &format!("--format csv {rest}")).ok().lines().last().unwrap().to_owned();
    match turn % 7 {
        0 | 1 => assert_eq!(last("query", &format!("{JOIN} WHERE cost < {}", 41 + turn)), "3,60"),
        2 => {
            let grouped = format!("SELECT sum(cost) FROM claims GROUP BY person + {turn} ORDER BY 1");
            assert_eq!(last("query", &grouped), "50");
        }
        3 => {
            let job = call("query", &format!("--detach {ENDLESS}")).ok();
            call("cancel", &job).ok();
        }
        4 => {
            let job = call("query", &format!("--detach {TOTAL}")).ok();
            assert_eq!(last("fetch", &job), "4,100");
            call("cancel", &job).ok();
        }
        5 => call("query", "SELECT a.cost, b.cost FROM bulk a JOIN bulk b ON a.person = b.person").fails(3, ""),
        _ => {
            let mut abandoned = cluster.spawn(&line("query", ENDLESS));
            // The delay varies, so that the client dies at any stage from the handshake on.
            thread::sleep(Duration::from_millis(turn as u64 * 37 % 400));
            abandoned.kill().unwrap();
            assert_eq!(Outcome::of(abandoned).out, "");
        }
    }
}

/// `ORQ_SOAK_QUERIES` sets the number of queries.
#[test]
fn mixed_queries_leave_memory_and_open_files_where_they_were() {
    let queries: usize = env::var("ORQ_SOAK_QUERIES").map_or(28, |count| count.parse().unwrap());
    let mut cluster = Cluster::made(&format!("{SCHEMA}CREATE TABLE bulk (person INTEGER, cost INTEGER);"), "rep3");
    for party in ["party0", "party1", "party2"] {
        let mut command = cluster.command(&format!("party --home f/{party}"));
        // With huge pages, resident memory moves in steps of 2 MB that would hide a small leak.
        command.env("MIMALLOC_ALLOW_THP", "0");
        cluster.start_as(party, command);
    }
    let cluster = cluster.load();
    cluster.upload("north --pad 100000", "bulk", "").ok();
    let round = |queries: usize| {
        thread::scope(|scope| {
            for (first, analyst) in ANALYSTS.into_iter().enumerate() {
                let cluster = &cluster;
                scope.spawn(move || {
                    for turn in (first..queries).step_by(4) {
                        ask(cluster, analyst, turn);
                    }
                });
            }
        });
        eventually("all jobs have ended", || cluster.jobs("party0").is_empty());
        // A party gives memory back once it has been idle for a moment.
        thread::sleep(Duration::from_secs(1));
    };
    let all = || Vec::from_iter(cluster.processes.values().map(Footprint::of));
    // The first jobs start the pool of worker threads.
    eventually("the pools have started", || all().iter().all(|party| party.threads > 2));
    round(3);
    let before = all();
    round(queries);
    println!("before: {before:?}\nafter {queries} queries: {:?}", all());
    eventually("the parties are back", || all().iter().zip(&before).all(|(now, then)| now.is_back_at(then)));
}
