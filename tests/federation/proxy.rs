//! Members dial through an HTTP proxy, which here is a mock on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use super::cluster::{Cluster, Outcome, TOTAL};
use super::reload::{FILE, spread};
use super::setup::splice;

/// Serves `CONNECT` to loopback for the user `ann` with the password `p@ss`, and reports each tunnel's port.
fn mock_proxy() -> (SocketAddr, Receiver<u16>) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    let (report, tunnels) = channel();
    thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let lines = BufReader::new(&caller).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            if !head.iter().any(|line| line == "Proxy-Authorization: Basic YW5uOnBAc3M=") {
                _ = caller.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
                continue;
            }
            let port = head[0].strip_prefix("CONNECT 127.0.0.1:").unwrap().strip_suffix(" HTTP/1.1").unwrap();
            let port = port.parse().unwrap();
            let party = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
            report.send(port).unwrap();
            caller.write_all(b"HTTP/1.1 200 Connection established\r\nVia: mock\r\n\r\n").unwrap();
            splice(caller, party);
        }
    });
    (address, tunnels)
}

#[test]
fn a_member_joins_and_asks_through_a_proxy() {
    let cluster = Cluster::loaded();
    let (proxy, tunnels) = mock_proxy();
    let call = |line: &str, user: &str, exemptions: &str| {
        let mut command = cluster.command(line);
        command.env_clear().env("HTTPS_PROXY", format!("http://{user}@{proxy}")).env("NO_PROXY", exemptions);
        Outcome::of(command.spawn().unwrap())
    };
    let token = cluster.call(&format!("federation invite {FILE} west --roles analyst")).ok();
    spread(&cluster);
    call(&format!("join --home f/west {token}"), "ann:p%40ss", "<-loopback>").ok();
    assert!(tunnels.try_iter().count() >= 7);

    let query = format!("query --home f/west --format csv {TOTAL}");
    assert!(call(&query, "ann:p%40ss", &format!("<-loopback>,127.0.0.1:{}", cluster.port)).ok().ends_with("4,100\n"));
    let mut ports = Vec::from_iter(tunnels.try_iter());
    ports.sort_unstable();
    assert_eq!(ports, [cluster.port + 1, cluster.port + 2]);

    let refused = call(&query, "ann:secret", "<-loopback>");
    assert!(!refused.err.contains("secret"), "{refused:?}");
    refused.fails(1, "407 Proxy Authentication Required");
    call(&query, "ann:secret", "").ok();
}
