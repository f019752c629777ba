//! Uploads come with their owners' orders, and an append leaves earlier joins stored.

use std::fs;

use orq_catalog::{TableData, Value};
use orq_engine::exec::PlainPiece;

use orq_engine::federation::home::Home;
use orq_engine::federation::wire::UploadMode;
use orq_engine::federation::{Client, Padding};

use super::cluster::{Cluster, JOIN, TOTAL};

fn schema(check: &str) -> String {
    format!(
        "CREATE TABLE people (id INTEGER PRIMARY KEY {}, name VARCHAR(30));
         CREATE TABLE claims (person INTEGER {} REFERENCES people, cost INTEGER);",
        check.replace('$', "id"),
        check.replace('$', "person")
    )
}

fn lines(rows: impl Iterator<Item = String>) -> String {
    Vec::from_iter(rows).join("\n")
}

/// A claim costs 1, and every tenth has no person.
fn claims(count: usize) -> String {
    lines((0..count).map(|row| if row % 10 == 0 { ",1".into() } else { format!("{},1", row * 7 % 2000) }))
}

fn loaded(check: &str, protocol: &str) -> Cluster {
    let mut cluster = Cluster::made(&schema(check), protocol);
    cluster.start();
    cluster.upload("north --pad 1100", "people", &lines((0..1000).rev().map(|id| format!("{},a", 2 * id)))).ok();
    cluster.upload("south --pad 1050", "people", &lines((0..1000).map(|id| format!("{},b", 2 * id + 1)))).ok();
    cluster.upload("south --pad 8500", "claims", &claims(8000)).ok();
    cluster
}

fn explained(cluster: &Cluster, options: &str) -> (u64, String) {
    let plan = cluster.call(&format!("explain --home f/study --format json {options} {JOIN}")).json();
    (plan["bytes_sent"][0].as_u64().unwrap(), plan.to_string())
}

#[test]
fn padded_uploads_are_joined_along_their_orders_under_each_protocol() {
    for protocol in ["rep3", "rep4", "two", "dealer"] {
        for (check, rule) in [("CHECK ($ BETWEEN 0 AND 1999)", "range-join"), ("", "owner-orders")] {
            let cluster = loaded(check, protocol);
            assert!(explained(&cluster, "").1.contains(rule), "{protocol} {rule}");
            assert_eq!(cluster.row(JOIN), "7200,7200", "{protocol} {rule}");
            let groups = "SELECT count(*), max(n) FROM (SELECT count(*) AS n FROM claims GROUP BY person) t";
            assert_eq!(cluster.row(groups), "1801,800", "{protocol} {rule}");
        }
    }
}

#[test]
fn a_join_after_an_append_pays_for_the_recent_rows_and_a_withdrawal_deletes_all() {
    let cluster = loaded("", "rep3");
    let (first, _) = explained(&cluster, "");
    assert_eq!(cluster.row(JOIN), "7200,7200");
    for (appends, total) in [(1, "7290,7290"), (2, "7380,7380")] {
        cluster.upload("south --append --pad 128", "claims", &claims(100)).ok();
        let (apart, plan) = explained(&cluster, "");
        let (together, _) = explained(&cluster, "--disable parts-apart");
        assert!(plan.contains("parts-apart") && 2 * apart < first.min(together), "{appends}: {apart} {together}");
        assert_eq!(cluster.row(JOIN), total);
    }
    cluster.upload("south --append", "claims", &claims(2000)).ok();
    assert!(!explained(&cluster, "").1.contains("parts-apart"));
    assert_eq!(cluster.row(JOIN), "9180,9180");

    cluster.call("withdraw --home f/south claims").ok();
    let labels = cluster.list("f/party0/store/permutations").into_iter();
    let mut labels = labels.map(|name| fs::read(cluster.path(&format!("f/party0/store/permutations/{name}/label"))));
    assert!(labels.all(|label| !String::from_utf8_lossy(&label.unwrap()).contains("claims")));
}

#[test]
fn a_false_order_fails_its_upload_and_a_damaged_one_is_named() {
    for protocol in ["rep3", "rep4"] {
        let cluster = loaded("", protocol);
        let client = Client::new(Home::open(&cluster.path("f/north")).unwrap()).unwrap();
        let table = &client.home().federation.schema.tables[1];
        let data = TableData::from_rows(table, (0..100).map(|row| [Value::from(100 - row), 1.into()])).unwrap();
        for sources in [Vec::from_iter(0..100), vec![0; 100]] {
            let mut prepared = client.prepare_upload(1, &data, Padding::Off).unwrap();
            prepared.orders[0] = PlainPiece::of_sources(&sources);
            let error = client.send_prepared(&prepared, UploadMode::First).unwrap_err();
            assert!(error.message().contains("north sent with its rows of claims is false"), "{error}");
        }
        assert_eq!(cluster.row(TOTAL), "8000,8000");

        for upload in cluster.list("f/party1/store/uploads") {
            let path = cluster.path(&format!("f/party1/store/uploads/{upload}/0.order"));
            let Ok(mut bytes) = fs::read(&path) else { continue };
            bytes[20] ^= 1;
            fs::write(path, bytes).unwrap();
        }
        cluster.query(JOIN).fails(1, "again with --replace");
        cluster.call("status --verify --home f/study").fails(1, "0.order");
    }
}
