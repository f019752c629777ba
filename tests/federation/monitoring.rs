//! What an operator sees of a party: its health, its metrics, and a disk that is full.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use super::cluster::{Cluster, TOTAL, eventually};

/// Returns the response, which is empty if the party has hung up.
fn ask(port: u16, request: &str) -> String {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    let mut response = String::new();
    _ = socket.write_all(request.as_bytes());
    _ = socket.read_to_string(&mut response);
    response
}

fn get(port: u16, path: &str) -> String {
    ask(port, &format!("GET {path} HTTP/1.1\r\nHost: party\r\n\r\n"))
}

#[test]
fn metrics_are_off_until_asked_for_and_name_nobody() {
    let mut cluster = Cluster::loaded();
    let port = cluster.port + 9;
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err());
    cluster.kill("party1");
    cluster.start_with("party1", &format!("--metrics 127.0.0.1:{port}"));
    cluster.start();
    cluster.query(TOTAL).ok();
    cluster.upload("north", "claims", "1,1").fails(2, "already");

    let _stalled = Vec::from_iter((0..300).map(|_| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap()));
    let health = get(port, "/health");
    assert!(health.starts_with("HTTP/1.1 200 OK\r\n") && health.ends_with("\r\n\r\nok\n"), "{health}");
    eventually("the requests are counted", || {
        get(port, "/metrics").contains("orq_requests_total{request=\"upload\",outcome=\"refused\"} 1\n")
    });
    let metrics = get(port, "/metrics?x=1");
    for line in ["orq_store_rows 7", "orq_store_writable 1", "orq_requests_total{request=\"query\",outcome=\"done\"} 1"]
    {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    assert!(["north", "study", "claims", "cost"].iter().all(|name| !metrics.contains(name)), "{metrics}");

    assert!(get(port, "/../store/manifest").starts_with("HTTP/1.1 404"));
    assert!(ask(port, "HEAD /health HTTP/1.0\r\n\r\n").ends_with("close\r\n\r\n"));
    assert_eq!(get(port, &"x".repeat(9000)), "");
    assert_eq!(cluster.row(TOTAL), "4,100");
}

/// The store of party1 is a small tmpfs in a mount namespace of that process's own.
#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_status_fails_and_owners_can_still_withdraw_rows_and_consent() {
    use std::fs::{self, File};
    use std::process::Command;

    use super::cluster::BINARY;
    use super::consent::{SUMS, approve, propose, set_policy};

    let mut cluster = Cluster::loaded();
    let in_namespace = |script: &str| {
        let mut command = Command::new("unshare");
        let mount = "mount -t tmpfs -o size=2m,mode=700 tmpfs f/party1/store";
        command.args(["-rm", "sh", "-c", &format!("{mount} && {script}"), BINARY]).current_dir(cluster.path(""));
        command
    };
    if !in_namespace("true").output().is_ok_and(|output| output.status.success()) {
        eprintln!("skipped: this system lets no process mount a tmpfs of its own");
        return;
    }
    let port = cluster.port + 9;
    let serve = format!("exec \"$0\" party --home f/party1 --metrics 127.0.0.1:{port}");
    let party = in_namespace(&format!("cp -r earlier/. f/party1/store && {serve}"));
    cluster.kill("party1");
    fs::rename(cluster.path("f/party1/store"), cluster.path("earlier")).unwrap();
    fs::create_dir(cluster.path("f/party1/store")).unwrap();
    cluster.start_as("party1", party);
    cluster.start();

    let id = propose(&cluster, TOTAL);
    approve(&cluster, &["north"], &id, "");
    let filler = format!("/proc/{}/cwd/f/party1/store/filler", cluster.processes["party1"].id());
    let mut file = File::create(&filler).unwrap();
    let mut fill = || assert!((0..1000).any(|_| file.write_all(&[0; 4096]).is_err()));
    fill();
    let status = cluster.call("status --home f/study");
    assert!(status.out.lines().any(|line| line.contains("party1") && line.contains("cannot write")), "{status:?}");
    status.fails(1, "party1: cannot write to f/party1/store: No space left");
    assert!(get(port, "/health").starts_with("HTTP/1.1 503"));
    assert!(get(port, "/metrics").contains("\norq_store_writable 0\n"));
    cluster.call(&format!("proposal revoke --home f/north {id}")).ok();
    fill();
    set_policy(&cluster, "north", SUMS).ok();
    fill();
    // A long statement would take the part of the reserve that is kept for withdrawals.
    set_policy(&cluster, "north", &format!("{SUMS}{}", "# filler\n".repeat(12_000))).fails(1, "No space left");
    for table in ["people", "claims"] {
        cluster.call(&format!("withdraw --home f/south {table}")).ok();
        fill();
    }

    file.set_len(0).unwrap();
    cluster.call("status --home f/study").ok();
    eventually("it is healthy again", || get(port, "/health").starts_with("HTTP/1.1 200"));
    assert_eq!(cluster.row(TOTAL), "2,30");
    cluster.call("audit --home f/north").ok();
}
