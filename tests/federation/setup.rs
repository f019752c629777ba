//! Members put a federation together themselves, and change it later.

use std::fs;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;

use super::cluster::{Cluster, JOIN, SCHEMA, TOTAL, eventually};

/// Passes bytes on between two connections, in both directions.
pub fn splice(outer: TcpStream, inner: TcpStream) {
    let pump = |mut from: TcpStream, mut to: TcpStream| {
        _ = to.set_nodelay(true);
        thread::spawn(move || {
            _ = std::io::copy(&mut from, &mut to);
            _ = to.shutdown(Shutdown::Both);
        });
    };
    pump(outer.try_clone().unwrap(), inner.try_clone().unwrap());
    pump(inner, outer);
}

/// Passes connections on from one port to another, as a router does.
fn forward(from: u16, to: u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, from)).unwrap();
    thread::spawn(move || {
        for outer in listener.incoming().flatten() {
            if let Ok(inner) = TcpStream::connect((Ipv4Addr::LOCALHOST, to)) {
                splice(outer, inner);
            }
        }
    });
}

#[test]
fn members_join_with_certificates_alone_and_one_party_only_dials_out() {
    let mut cluster = Cluster::bare(&format!("{SCHEMA}GRANT INSERT ON claims TO north;"));
    let port = cluster.port;
    cluster.call("federation new all.toml --schema schema.sql").ok();
    cluster.call("federation new all.toml --schema schema.sql").fails(2, "exists already");
    let address = |offset| format!("party --address 127.0.0.1:{}", port + offset);
    let first = address(1);
    let second = address(2);
    let members =
        [("party0", "party"), ("party1", &first), ("party2", &second), ("north", "owner"), ("study", "analyst")];
    for (name, roles) in members {
        cluster.call(&format!("keygen --home f/{name} {name}")).ok();
        cluster.call(&format!("federation add all.toml f/{name}/certificate.pem --roles {roles}")).ok();
    }
    cluster.call("federation add all.toml f/north/key.pem").fails(2, "this is a private key");
    cluster.call("federation add all.toml f/north/certificate.pem --roles party").fails(2, "rep3 has only 3 parties");
    cluster.call("keygen --home f/north north").fails(2, "has a key already");
    cluster.distribute("all.toml");
    forward(port + 1, port + 5);
    let listen = format!("--listen 127.0.0.1:{}", port + 5);
    cluster.start_with("party1", &listen);
    cluster.start();
    let shown = cluster.call("federation show all.toml").ok();
    assert!(cluster.call("status --home f/north").ok().contains(shown.lines().last().unwrap()), "{shown}");
    super::consent::set_policy(&cluster, "north", super::consent::SUMS).ok();
    cluster.upload("north --pad 200000", "claims", "1,10\n3,20").ok();
    assert_eq!(cluster.row(TOTAL), "2,30");

    cluster.kill("party1");
    cluster.start_with("party1", &listen);
    cluster.start();
    assert_eq!(cluster.row(TOTAL), "2,30");
    cluster.kill("party0");
    eventually("the relay misses it", || {
        cluster.query(TOTAL).err.contains("party0, which only dials out, has not called party1")
    });
}

#[test]
fn a_new_member_table_or_certificate_loses_no_rows() {
    let mut cluster = Cluster::loaded();
    let file = "f/party0/federation.toml";
    cluster.call("keygen --home f/east east").ok();
    cluster.call(&format!("federation add {file} f/east/certificate.pem --roles owner")).ok();
    for name in ["party1", "north", "north"] {
        cluster.call(&format!("keygen --home f/{name} --renew")).ok();
        cluster.call(&format!("status --home f/{name}")).ok();
        cluster.call(&format!("federation add {file} f/{name}/certificate.pem")).ok();
    }
    cluster.kill("party0");
    cluster.start_with("party0", "");
    eventually("the parties differ", || cluster.query(TOTAL).err.contains("only party0 has member east"));

    fs::write(cluster.path("wider.sql"), format!("CREATE TABLE notes (person INTEGER, cost INTEGER);\n{SCHEMA}"))
        .unwrap();
    cluster.call(&format!("federation schema {file} wider.sql")).ok();
    cluster.distribute(file);
    cluster.kill_all();
    cluster.start();
    assert_eq!(cluster.row(JOIN), "3,60");
    cluster.upload("east", "notes", "7,7").ok();
    cluster.upload("north --append", "claims", "2,1").ok();
    assert_eq!(cluster.row(JOIN), "4,61");

    cluster.call(&format!("federation remove {file} south")).ok();
    cluster.edit(file, "VARCHAR(8)", "VARCHAR(7)");
    cluster.distribute(file);
    cluster.kill_all();
    cluster.call("party --home f/party0").fails(2, "2 rows of south in claims, but that member is no longer an owner");
    for name in ["party0", "party1", "party2"] {
        cluster.start_with(name, "--discard-unlisted");
    }
    cluster.start();
    assert_eq!((cluster.row(TOTAL), cluster.row("SELECT count(*) FROM people")), ("3,31".into(), "0".into()));
    let log = cluster.call("audit --home f/north").ok();
    assert!(log.contains("the parties: the deletion of rows") && log.contains("2 rows of north in people"), "{log}");
    assert_eq!(cluster.list("f/party1/store/uploads").len(), 3);
}

#[test]
fn a_party_with_a_stale_copy_discards_nothing_by_itself() {
    let mut cluster = Cluster::loaded();
    cluster.call("federation remove f/party1/federation.toml south").ok();
    cluster.kill("party1");
    cluster.start_with("party1", "--discard-unlisted");
    eventually("the parties differ", || cluster.query(TOTAL).err.contains("has member south"));
    cluster.kill("party1");
    cluster.distribute("f/party0/federation.toml");
    cluster.start();
    assert_eq!(cluster.row(TOTAL), "4,100");
    cluster.call("status --home f/study --verify").ok();
}

#[test]
fn init_makes_all_homes_or_none() {
    let cluster = Cluster::made(SCHEMA, "rep3");
    let init = |rest: &str| cluster.call(&format!("init --schema schema.sql --analysts c {rest}"));
    init("f --owners a").fails(2, "is not empty");
    init("g --owners a,../b").fails(2, "cannot name a member");
    init("g --owners a --base-port 65534").fails(2, "ports");
    init("g --owners a,A").fails(2, "listed twice");
    assert!(cluster.list("g").is_empty());
}
