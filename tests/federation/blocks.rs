//! Tests of plans that outgrow a party's memory, and of uploads that outgrow its disk.

use std::fs;

use super::cluster::{Cluster, JOIN, SCHEMA};

#[test]
fn the_least_limit_puts_all_parties_in_blocks_and_their_sorts_serve_in_either_form() {
    let mut cluster = Cluster::loaded();
    cluster.make_slow();
    // A handful of people would be looked up without a sort.
    cluster.upload("south --replace --pad 1000", "people", "3,Cy").ok();
    fs::create_dir(cluster.path("spill")).unwrap();
    let restart = |cluster: &mut Cluster, options: &str| {
        cluster.kill("party1");
        cluster.start_with("party1", options);
        cluster.start();
    };
    let explain = |cluster: &Cluster| cluster.call(&format!("explain --home f/study --format json {JOIN}")).json();
    let whole = explain(&cluster);
    assert_eq!(whole["disk_bytes"], 0);

    restart(&mut cluster, "--memory-limit 16MB --temp-dir spill");
    let first = explain(&cluster);
    assert!(first["memory_bytes"].as_u64().unwrap() <= 16_000_000 && first["disk_bytes"].as_u64().unwrap() > 0);
    assert_eq!(first["bytes_sent"], whole["bytes_sent"]);
    assert_eq!(cluster.row(JOIN), "3,60");
    assert!(cluster.list("spill").is_empty());
    let stored = explain(&cluster);
    assert!(stored["bytes_sent"][0].as_u64().unwrap() < first["bytes_sent"][0].as_u64().unwrap() / 2);
    assert_eq!(cluster.row(JOIN), "3,60");

    fs::remove_dir(cluster.path("spill")).unwrap();
    cluster.query(JOIN).fails(1, "cannot make a temporary file in spill");
    restart(&mut cluster, "--memory-limit 1GB");
    assert_eq!(explain(&cluster)["bytes_sent"], stored["bytes_sent"]);
    assert_eq!(cluster.row(JOIN), "3,60");
}

#[test]
fn an_upload_that_no_disk_holds_is_refused_before_it_is_sent() {
    let mut cluster = Cluster::made(&SCHEMA.replace("VARCHAR(8)", "VARCHAR(4000)"), "rep3");
    cluster.start();
    cluster.upload("north --pad 4000000000", "people", "1,Ann").fails(3, "this part needs 16.0 TB of disk");
    cluster.upload("north", "people", "1,Ann").ok();
}

#[test]
fn the_parties_refuse_an_upload_that_their_disks_cannot_hold() {
    // A key is not spooled, and so wide a one has no order, so the owner has no reason to refuse.
    let schema = "CREATE TABLE people (name VARCHAR(4000) PRIMARY KEY); CREATE TABLE claims (cost INTEGER);";
    let mut cluster = Cluster::made(schema, "rep3");
    cluster.start();
    cluster.upload("north --pad 4000000000", "people", "1,Ann").fails(3, "this upload needs 16.0 TB of disk");
    cluster.upload("north", "people", "1,Ann").ok();
}
