//! A malicious party of `rep4` is caught when it computes on other shares than it was given.

use std::fs;

use super::cluster::{Cluster, SCHEMA, TOTAL};

const HEADER_BYTES: usize = 8;

/// Changes every component of the costs that a party holds.
pub fn alter_shares(cluster: &Cluster, party: &str) {
    for upload in cluster.list(&format!("f/{party}/store/uploads")) {
        let name = format!("uploads/{upload}/1.numbers");
        let path = cluster.path(&format!("f/{party}/store/{name}"));
        // Only `claims` has such a file.
        let Ok(mut bytes) = fs::read(&path) else { continue };
        bytes.truncate(bytes.len() - blake3::OUT_LEN);
        for byte in &mut bytes[HEADER_BYTES..] {
            *byte ^= 1;
        }
        // A cheater mends the checksum, which is there for accidents.
        let (header, block) = bytes.split_at(HEADER_BYTES);
        let key = blake3::hash(&[name.as_bytes(), &[0], header, &0u64.to_le_bytes()].concat());
        bytes.extend(blake3::keyed_hash(key.as_bytes(), block).as_bytes());
        fs::write(&path, bytes).unwrap();
    }
}

#[test]
fn a_party_that_rewrites_its_store_ends_the_query_with_status_4() {
    let cluster = Cluster::made(SCHEMA, "rep4").load();
    assert_eq!(cluster.row(TOTAL), "4,100");
    alter_shares(&cluster, "party2");
    let outcome = cluster.query(TOTAL);
    assert_eq!(outcome.out, "");
    outcome.fails(4, "caught cheating");
    assert_eq!(cluster.row("SELECT count(name) FROM people"), "2");
    #[cfg(feature = "postgresql")]
    a_gateway_stops_serving(cluster);
}

/// This needs `psql`, as the other tests of that feature do.
#[cfg(feature = "postgresql")]
fn a_gateway_stops_serving(mut cluster: Cluster) {
    let port = cluster.port + 9;
    let mut gateway = cluster.command("gateway --home f/study --port");
    gateway.arg(port.to_string()).env("ORQ_SQL_PASSWORD", "secret");
    cluster.start_as("gateway", gateway);
    super::cluster::eventually("psql has heard of the cheat", || {
        let mut psql = std::process::Command::new("psql");
        let said = psql.args(["-X", &format!("postgresql://study:secret@127.0.0.1:{port}"), "-c", TOTAL]).output();
        String::from_utf8_lossy(&said.unwrap().stderr).contains("caught cheating")
    });
    assert_eq!(cluster.processes.get_mut("gateway").unwrap().wait().unwrap().code(), Some(4));
}
