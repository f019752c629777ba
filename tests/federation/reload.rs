//! The parties take a changed `federation.toml` while they serve.

use std::fs;

use orq_catalog::{TableData, Value};
use orq_engine::federation::{Blocks, Client, Deputy, Home, UploadMode};

use super::cluster::{Cluster, JOIN, Outcome, SCHEMA, SLOW, TOTAL, eventually, signal};

pub const FILE: &str = "f/party0/federation.toml";

/// Gives every party the copy of party0, and waits until each has taken it on SIGHUP.
pub fn spread(cluster: &Cluster) {
    let text = fs::read(cluster.path(FILE)).unwrap();
    for (name, process) in cluster.processes.iter().filter(|(name, _)| name.starts_with("party")) {
        let reloads = || cluster.log(name).matches("\"reloaded\"").count();
        let before = reloads();
        fs::write(cluster.path(&format!("f/{name}/federation.toml")), &text).unwrap();
        signal(process, "HUP");
        eventually("the party has reloaded", || reloads() > before);
    }
}

/// Puts a new table in front of the others, which moves all their places.
pub fn add_table(cluster: &Cluster) {
    let schema = format!("CREATE TABLE notes (person INTEGER PRIMARY KEY, cost INTEGER);\n{SCHEMA}");
    fs::write(cluster.path("wider.sql"), schema).unwrap();
    cluster.call(&format!("federation schema {FILE} wider.sql")).ok();
}

#[test]
fn a_job_outlives_a_reload_unless_its_member_is_removed() {
    let cluster = Cluster::loaded();
    cluster.make_slow();
    let result = cluster.call(&format!("query --home f/study --detach {TOTAL}")).ok();
    cluster.job_that_is("done");
    let slow = cluster.spawn(&format!("query --home f/study {SLOW}"));
    let job = cluster.job_that_is("running");

    cluster.call("keygen --home f/east east").ok();
    cluster.call(&format!("federation add {FILE} f/east/certificate.pem --roles owner")).ok();
    cluster.call(&format!("federation remove {FILE} press")).ok();
    cluster.call(&format!("federation remove {FILE} tax")).ok();
    add_table(&cluster);
    spread(&cluster);
    cluster.query(JOIN).fails(1, "orq-sql sync");
    for member in ["east", "study"] {
        fs::copy(cluster.path(FILE), cluster.path(&format!("f/{member}/federation.toml"))).unwrap();
    }
    cluster.upload("east", "notes", "7,7").ok();
    assert_eq!(cluster.row("SELECT sum(cost) FROM notes"), "7");
    cluster.call("status --home f/press").fails(1, "does not know the certificate of press");
    assert_eq!(cluster.job_that_is("running"), job);

    cluster.call(&format!("federation add {FILE} f/study/certificate.pem --roles owner")).ok();
    spread(&cluster);
    Outcome::of(slow).fails(3, "study has lost a role or its key");
    cluster.call(&format!("fetch --home f/study {result}")).fails(3, "that needs the role analyst");
}

#[test]
fn an_upload_ends_under_the_file_that_it_began_with_and_undoes_nothing_newer() {
    let cluster = Cluster::loaded();
    let south = Client::new(Home::open(&cluster.path("f/south")).unwrap()).unwrap();
    let blocks = Blocks { table: 1, rows: 1, padded: false, count: 1 };
    let uploaded = south.upload_blocks(blocks, UploadMode::Append, |ticket| {
        cluster.call("keygen --home f/east east").ok();
        cluster.call(&format!("federation add {FILE} f/east/certificate.pem --roles owner")).ok();
        add_table(&cluster);
        spread(&cluster);
        cluster.distribute(FILE);
        cluster.upload("east", "notes", "7,7").ok();
        let deputy = Deputy::new(ticket)?;
        let data = TableData::from_rows(deputy.table(), [[Value::from(2), 5.into()]]).unwrap();
        deputy.send(0, &data).map(|attempt| vec![attempt])
    });
    // Its file has no place for the rows of east, which must neither fail it nor be discarded.
    assert_eq!(uploaded.unwrap(), 3);
    assert_eq!((cluster.row(JOIN), cluster.row("SELECT sum(cost) FROM notes")), ("4,65".into(), "7".into()));
}

#[test]
fn an_agent_serves_on_when_its_place_changes_and_is_cut_off_when_it_is_removed() {
    let mut cluster = Cluster::made(SCHEMA, "rep3");
    cluster.start();
    cluster.write("claims.csv", "person,cost\n2,100\n");
    cluster.start_agent("south", "claims=claims.csv");
    cluster.call(&format!("federation remove {FILE} north")).ok();
    spread(&cluster);
    assert_eq!(cluster.row(TOTAL), "1,100");
    assert!(!cluster.log("south").contains("dialling again"));
    cluster.call("withdraw --home f/south claims").ok();
    cluster.call(&format!("federation remove {FILE} south")).ok();
    spread(&cluster);
    eventually("the agent is refused", || cluster.log("south").contains("does not know the certificate of south"));
}

#[test]
fn a_file_that_cannot_be_taken_leaves_the_earlier_one_in_force() {
    let cluster = Cluster::loaded();
    let good = fs::read_to_string(cluster.path(FILE)).unwrap();
    let refused = |from: &str, to: &str, words: &str| {
        cluster.edit(FILE, from, to);
        signal(&cluster.processes["party0"], "HUP");
        eventually("the fault is logged", || cluster.log("party0").contains(words));
        cluster.call("reload --home f/party0").fails(2, words);
        fs::write(cluster.path(FILE), &good).unwrap();
    };
    refused("CREATE TABLE people", "CREATE TABEL people", "in the schema");
    refused(&format!(":{}", cluster.port), &format!(":{}", cluster.port + 7), "its own name or address");
    refused("[\"owner\"]", "[\"analyst\"]", "no longer an owner");
    assert_eq!(cluster.row(JOIN), "3,60");
    assert!(cluster.call("reload --home f/party0").ok().starts_with("fingerprint "));
    cluster.call("reload --home f/north").fails(2, "nothing to reload");
}

#[test]
fn the_dealer_and_a_party_that_only_dials_out_reload_too() {
    let cluster = Cluster::made(SCHEMA, "dealer --parties 2");
    let address = format!("address = \"127.0.0.1:{}\"", cluster.port + 1);
    let cluster = cluster.setting(&address, "").load();
    add_table(&cluster);
    spread(&cluster);
    cluster.distribute(FILE);
    cluster.upload("north", "notes", "7,7").ok();
    assert_eq!(cluster.row("SELECT count(*) FROM notes, claims WHERE notes.cost < claims.cost"), "4");
}
