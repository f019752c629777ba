//! Tests of what differs between the protocols: the dealer's process, and the consistency check of `rep4`'s uploads.

use std::fs;
use std::net::Ipv4Addr;

use orq_engine::Scheme;
use orq_net::{accept, connect};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
use tokio::net::{TcpListener, TcpStream};

use super::cluster::{Cluster, JOIN, Outcome, SCHEMA, SLOW, TOTAL, eventually};

#[test]
fn every_protocol_serves() {
    for protocol in Scheme::NAMES {
        let cluster = Cluster::made(SCHEMA, protocol).load();
        cluster.upload("south --append", "people", "1,Di").fails(2, "(id)");
        for _cold_then_stored in 0..2 {
            assert_eq!(cluster.row(&format!("--stats stats.json {JOIN}")), "3,60", "{protocol}");
        }
        let stats: serde_json::Value = serde_json::from_slice(&fs::read(cluster.path("stats.json")).unwrap()).unwrap();
        assert_eq!(stats["bytes_sent"].as_array().unwrap().len(), cluster.processes.len(), "{protocol}");
    }
}

#[test]
fn a_dealer_stores_nothing_and_is_named_when_it_is_lost() {
    let mut cluster = Cluster::made(SCHEMA, "dealer --parties 3").load();
    assert_eq!(cluster.processes.len(), 4);
    assert_eq!(cluster.list("f/party-dealer"), ["certificate.pem", "federation.toml", "key.pem"]);
    cluster.make_slow();
    let query = cluster.spawn(&format!("query --home f/study {SLOW}"));
    cluster.job_that_is("running");
    cluster.kill("party-dealer");
    Outcome::of(query).fails(1, "lost the link to party-dealer");
    cluster.call("status --home f/study").fails(1, "cannot reach party-dealer");
    cluster.start();
    assert_eq!(cluster.row("SELECT sum(id) FROM people"), "6");
}

/// The owner's link to party0 passes through this test, which flips one bit of the shares on the way.
#[test]
fn under_rep4_an_upload_whose_copies_differ_is_not_committed() {
    /// This byte lies past the greeting and the request, and within the first frame of the plane of valid rows.
    const FLIPPED: usize = 4000;
    let cluster = Cluster::made(SCHEMA, "rep4").load();
    let port = cluster.port;
    let detour = cluster.port + 9;
    cluster.edit("f/north/federation.toml", &format!(":{port}\""), &format!(":{detour}\""));
    let north = cluster.identity("north");
    let party0 = cluster.identity("party0");
    let outcome = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, detour)).await.unwrap();
        fs::write(cluster.path("one.csv"), "person,cost\n1,1\n").unwrap();
        let upload = cluster.spawn("upload --home f/north --append --pad 80000 claims one.csv");
        let socket = listener.accept().await.unwrap().0;
        let (_, owner) = accept(socket, &party0, &[north.certificate().clone()]).await.unwrap();
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap();
        let party = connect(socket, &north, party0.certificate()).await.unwrap();
        let (mut from_owner, mut to_owner) = split(owner);
        let (mut from_party, mut to_party) = split(party);
        let upstream = async {
            copy(&mut (&mut from_owner).take(FLIPPED as u64), &mut to_party).await?;
            to_party.write_u8(from_owner.read_u8().await? ^ 1).await?;
            copy(&mut from_owner, &mut to_party).await
        };
        tokio::select! {
            _ = upstream => {}
            _ = copy(&mut from_party, &mut to_owner) => {}
        }
        Outcome::of(upload)
    });
    outcome.fails(4, "hold different copies of an upload");
    assert_eq!(cluster.row(TOTAL), "4,100");
    eventually("the upload is gone", || cluster.list("f/party0/store/uploads").len() == 4);
}
