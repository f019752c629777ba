//! Each reason for which two members do not work together has its own message.

use std::fs;
use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use orq_net::generate_key;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::cluster::{Cluster, Outcome, SCHEMA, TOTAL, eventually};

const OURS: &str = "f/study/federation.toml";

fn read(cluster: &Cluster, path: &str) -> String {
    fs::read_to_string(cluster.path(path)).unwrap()
}

#[test]
fn a_copy_that_differs_is_told_in_what() {
    let cluster = Cluster::loaded();
    let original = read(&cluster, OURS);
    let port = cluster.port;
    let with = |edits: &[(&str, &str)]| {
        for (from, to) in edits {
            cluster.edit(OURS, from, to);
        }
        let outcome = cluster.query(TOTAL);
        fs::write(cluster.path(OURS), &original).unwrap();
        outcome
    };
    with(&[("VARCHAR(8)", "VARCHAR(9)")])
        .fails(1, "party0 and study have different copies of federation.toml: in the schema, table people differs");
    with(&[("CREATE TABLE people", "CREATE TABLE t (x DATE); CREATE TABLE people")]).fails(1, "only study has table t");
    with(&[("timeout_seconds = 20", "timeout_seconds = 9")])
        .fails(1, "party0 has timeout_seconds = 20, and study has 9");
    with(&[("version = 1", "version = 2\nnovelty = 1")]).fails(2, "it has version 2, and this release reads version 1");
    with(&[("text_bytes", "text_byte")]).fails(2, "unknown field `text_byte`");
    let first = format!(":{port}\"");
    let second = format!(":{}\"", port + 1);
    with(&[(&first, ":1\""), (&second, &first), (":1\"", &second)])
        .fails(1, "shows the certificate of party1: have two addresses been swapped?");
    let [north, south] = ["north", "south"].map(|name| read(&cluster, &format!("f/{name}/certificate.pem")));
    with(&[(&north, "@"), (&south, &north), ("@", &south)])
        .fails(2, "member north: its certificate was made for south");
    assert_eq!(
        with(&[("CREATE TABLE claims (", "-- a comment\ncreate table claims(")]).ok().lines().last(),
        Some("4,100")
    );
}

#[test]
fn another_protocol_is_named() {
    let mut cluster = Cluster::made(SCHEMA, "rep4");
    cluster.start();
    cluster.call(&format!("federation remove {OURS} party3")).ok();
    cluster.query(TOTAL).fails(2, "rep4 needs 4 parties, and it lists 3");
    cluster.edit(OURS, "\"rep4\"", "\"rep3\"");
    cluster.query(TOTAL).fails(1, "party0 has protocol = rep4, and study has rep3");
}

#[test]
fn unknown_expired_and_swapped_keys_are_told_apart() {
    let mut cluster = Cluster::loaded();
    cluster.call("keygen --home guest guest").ok();
    fs::copy(cluster.path(OURS), cluster.path("guest/federation.toml")).unwrap();
    cluster.call("status --home guest").fails(1, "does not list guest");
    cluster.call("federation add guest/federation.toml guest/certificate.pem --roles analyst").ok();
    cluster.call("status --home guest").fails(1, "party0 does not know the certificate of guest");
    eventually("it is logged", || cluster.log("party0").contains("whom federation.toml does not list"));

    fs::copy(cluster.path("f/south/key.pem"), cluster.path("f/north/key.pem")).unwrap();
    cluster.call("status --home f/north").fails(1, "is the key of south, not of north");

    // party2 gets a certificate that ends while it serves.
    let (key, certificate) = generate_key("party2", SystemTime::now() + Duration::from_secs(4)).unwrap();
    cluster.kill("party2");
    cluster.edit("f/party2/federation.toml", &read(&cluster, "f/party2/certificate.pem"), &certificate.to_pem());
    fs::write(cluster.path("f/party2/key.pem"), key.as_bytes()).unwrap();
    cluster.start_with("party2", "");
    eventually("its certificate is unknown", || {
        cluster.query(TOTAL).err.contains("that the federation.toml of study does not list")
    });
    cluster.distribute("f/party2/federation.toml");
    eventually("it has expired", || certificate.has_expired());
    cluster.query(TOTAL).fails(1, "the certificate of party2 expired on");
    cluster.call("status --home f/party2").fails(1, "keygen --renew");
}

#[test]
fn another_release_is_named_at_both_ends() {
    let mut cluster = Cluster::made(SCHEMA, "rep3");
    cluster.start();
    cluster.kill("party2");
    let party2 = cluster.identity("party2");
    let certificate = |name| cluster.identity(name).certificate().clone();
    // The greeting holds its length, the wire version, the release, and a body that this release need not understand.
    let greeting = b"\x09\0\0\0\x07\x059.9.9\x01?";
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, cluster.port + 2)).await.unwrap();
        let query = cluster.spawn(&format!("query --home f/study {TOTAL}"));
        let socket = listener.accept().await.unwrap().0;
        let (_, mut connection) = orq_net::accept(socket, &party2, &[certificate("study")]).await.unwrap();
        connection.write_all(greeting).await.unwrap();
        connection.flush().await.unwrap();
        Outcome::of(query).fails(1, "party2 runs orq-sql 9.9.9 with wire version 7, and study runs");

        let socket = tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, cluster.port)).await.unwrap();
        let mut connection = orq_net::connect(socket, &party2, &certificate("party0")).await.unwrap();
        connection.write_all(greeting).await.unwrap();
        _ = connection.read_to_end(&mut Vec::new()).await;
    });
    eventually("it is logged", || cluster.log("party0").contains("party2 runs orq-sql 9.9.9"));
}

#[test]
fn each_request_needs_its_role_by_the_parties_copy() {
    let cluster = Cluster::loaded();
    cluster.call("federation add f/north/federation.toml f/north/certificate.pem --roles owner,analyst").ok();
    cluster.call(&format!("query --home f/north {TOTAL}")).fails(3, "north may not ask queries");
    cluster.upload("study", "claims", "1,1").fails(3, "study may not upload rows");
    cluster.call("withdraw --home f/party0 claims").fails(3, "party0 may not withdraw rows");
    cluster.call("party --home f/study").fails(2, "study is no party");
    cluster.call("dealer --home f/party0").fails(2, "party0 is not the dealer");
    cluster.call("party --home f/party0").fails(1, "another party is using");
}
