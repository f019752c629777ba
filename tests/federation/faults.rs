//! Fault injection: parties that die, freeze or stop, a full disk, and callers that stall.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

use super::cluster::{BINARY, Cluster, JOIN, Outcome, SCHEMA, SLOW, TOTAL, eventually, signal};

/// Starts a slow query, signals party1 in the middle of it, and returns the query's outcome.
fn interrupted(cluster: &Cluster, signal_name: &str) -> Outcome {
    cluster.make_slow();
    let query = cluster.spawn(&format!("query --home f/study {SLOW}"));
    cluster.job_that_is("running");
    signal(&cluster.processes["party1"], signal_name);
    Outcome::of(query)
}

fn with_short_timeout() -> Cluster {
    Cluster::made(SCHEMA, "rep3").setting("timeout_seconds = 20", "timeout_seconds = 3").load()
}

#[test]
fn a_dead_party_is_named_and_the_others_serve_on() {
    let mut cluster = Cluster::loaded();
    interrupted(&cluster, "KILL").fails(1, "lost the link to party1");
    cluster.query(TOTAL).fails(1, "cannot reach party1 at 127.0.0.1");
    let status = cluster.call("status --home f/north");
    assert!(status.out.lines().any(|line| line.contains("party1") && line.contains("unreachable")), "{status:?}");
    status.fails(1, "party1");
    eventually("the others have dropped the job", || cluster.jobs("study").is_empty());
    cluster.kill("party1");
    cluster.start();
    assert_eq!(cluster.row(TOTAL), "4,100");
}

#[test]
fn a_frozen_party_is_named_with_the_setting_and_serves_again_when_thawed() {
    let cluster = with_short_timeout();
    interrupted(&cluster, "STOP").fails(1, "party1 has sent nothing for 3 s (timeout_seconds in federation.toml)");
    cluster.query(TOTAL).fails(1, "has not answered for 3 s (timeout_seconds");
    signal(&cluster.processes["party1"], "CONT");
    assert_eq!(cluster.row(TOTAL), "4,100");
}

/// A pipe in the place of a share keeps party1 reading, and so silent but for its heartbeats, past the time-out.
#[test]
fn a_slow_party_is_not_taken_for_a_dead_one() {
    let cluster = with_short_timeout();
    cluster.call("withdraw --home f/south claims").ok();
    let uploads = cluster.list("f/party1/store/uploads").into_iter();
    let mut shares = uploads.map(|upload| cluster.path(&format!("f/party1/store/uploads/{upload}/1.numbers")));
    let share = shares.find(|share| share.exists()).unwrap();
    std::fs::remove_file(&share).unwrap();
    assert!(Command::new("mkfifo").arg(&share).status().unwrap().success());
    let mut query = cluster.spawn(&format!("query --home f/study {TOTAL}"));
    cluster.job_that_is("running");
    std::thread::sleep(Duration::from_secs(5));
    assert!(query.try_wait().unwrap().is_none(), "{:?}", Outcome::of(query));
    std::fs::write(&share, "").unwrap();
    Outcome::of(query).fails(1, "1.numbers is damaged");
}

#[test]
fn sigterm_stops_a_party_cleanly_and_its_log_holds_no_values() {
    let mut cluster = Cluster::loaded();
    assert_eq!(cluster.row("SELECT name FROM people WHERE name = 'Ann'"), "Ann");
    interrupted(&cluster, "TERM").fails(1, "party1 is stopping");
    assert!(cluster.processes.get_mut("party1").unwrap().wait().unwrap().success());
    let log = cluster.log("party1");
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.last().unwrap()["message"], "stopped");
    assert!(lines.iter().any(|line| line["request"] == "query" && line["member"] == "study"));
    assert!(!log.contains("Ann"));
}

#[test]
fn a_full_disk_fails_the_upload_and_keeps_the_old_rows() {
    let mut cluster = Cluster::loaded();
    cluster.kill("party2");
    // Writes past 100 kB fail, as they do on a full disk.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$0\" party --home \"$1\"", BINARY]);
    limited.arg(cluster.path("f/party2"));
    cluster.start_as("party2", limited);
    cluster.start();
    cluster.upload("north --replace --pad 900000", "claims", "1,1").fails(1, "party2: cannot write");
    assert_eq!(cluster.row(TOTAL), "4,100");
    for party in ["party0", "party1", "party2"] {
        eventually("the partial upload is gone", || cluster.list(&format!("f/{party}/store/uploads")).len() == 4);
    }
}

#[test]
fn callers_that_stall_or_talk_nonsense_do_not_starve_the_rest() {
    let cluster = Cluster::loaded();
    let call = |number: usize| {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, cluster.port)).unwrap();
        // The callers take turns to send nothing, the start of a TLS record, and another protocol.
        _ = socket.write_all([&b""[..], b"\x16\x03\x01\x10\x00\x01", b"GET / HTTP/1.0\r\n\r\n"][number % 3]);
        socket
    };
    let _stalled: Vec<TcpStream> = (0..600).map(call).collect();
    assert_eq!(cluster.row(JOIN), "3,60");
    assert!(cluster.log("party0").matches("call refused").count() < 100);
}

#[test]
fn an_owner_that_stalls_holds_up_neither_queries_nor_other_uploads() {
    let cluster = Cluster::loaded();
    std::fs::write(cluster.path("one.csv"), "person,cost\n1,1\n").unwrap();
    let mut stalled = cluster.spawn("upload --home f/north --replace --pad 8M claims one.csv");
    eventually("the upload has begun", || cluster.list("f/party1/store/uploads").len() == 5);
    signal(&stalled, "STOP");
    cluster.upload("south --append", "claims", "2,5").ok();
    assert_eq!(cluster.row(TOTAL), "5,105");
    stalled.kill().unwrap();
    stalled.wait().unwrap();
    eventually("the partial upload is gone", || cluster.jobs("north").is_empty());
    assert_eq!(cluster.list("f/party1/store/uploads").len(), 5);
    assert_eq!(cluster.row(TOTAL), "5,105");
}
