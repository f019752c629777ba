//! Members take the parties' `federation.toml`, but only what all agree on, and no new keys without a fingerprint.

use std::fs;

use super::cluster::{Cluster, JOIN};
use super::invitations::with_input;
use super::reload::{FILE, add_table, spread};

const OWN: &str = "f/study/federation.toml";

#[test]
fn one_party_cannot_make_sync_take_its_own_file() {
    let mut cluster = Cluster::loaded();
    let before = fs::read(cluster.path(OWN)).unwrap();
    cluster.call("sync --home f/study").ok();
    add_table(&cluster);
    cluster.call("reload --home f/party0").ok();
    cluster.call("sync --home f/study --yes").fails(1, "only party0 has table notes");
    cluster.kill("party1");
    cluster.kill("party2");
    cluster.call("sync --home f/study --yes").fails(1, "cannot reach party1");
    assert_eq!(fs::read(cluster.path(OWN)).unwrap(), before);

    for party in ["party1", "party2"] {
        fs::copy(cluster.path(FILE), cluster.path(&format!("f/{party}/federation.toml"))).unwrap();
    }
    fs::copy(cluster.path(FILE), cluster.path(OWN)).unwrap();
    cluster.start();
    fs::write(cluster.path(OWN), &before).unwrap();
    let unanswered = cluster.call("sync --home f/study");
    assert!(unanswered.out.contains("the schema gains table notes\n"), "{unanswered:?}");
    unanswered.fails(2, "pass --yes");
    assert_eq!(fs::read(cluster.path(OWN)).unwrap(), before);
    with_input(&cluster, "sync --home f/study", "y\n").ok();
    assert_eq!(cluster.row(JOIN), "3,60");
}

#[test]
fn a_moved_party_is_followed_and_a_new_key_or_trial_needs_the_fingerprint() {
    let mut cluster = Cluster::loaded();
    cluster.kill("party2");
    cluster.edit(FILE, &format!(":{}", cluster.port + 2), &format!(":{}", cluster.port + 6));
    spread(&cluster);
    fs::copy(cluster.path(FILE), cluster.path("f/party2/federation.toml")).unwrap();
    fs::copy(cluster.path(FILE), cluster.path(OWN)).unwrap();
    cluster.start();
    assert!(cluster.call("sync --home f/north --yes").ok().contains("party2 moves to"));

    let needs_fingerprint = |change: &str| {
        spread(&cluster);
        let refused = cluster.call("sync --home f/north --yes");
        let shown = cluster.call(&format!("federation show {FILE}")).ok();
        let fingerprint = shown.split_whitespace().last().unwrap();
        assert!(refused.out.contains(change) && !format!("{refused:?}").contains(fingerprint), "{refused:?}");
        refused.fails(3, "needs --fingerprint");
        cluster.call("sync --home f/north --yes --fingerprint 12345").fails(3, "another fingerprint");
        cluster.call(&format!("sync --home f/north --yes --fingerprint {fingerprint}")).ok();
        cluster.call("status --home f/north").ok();
    };
    cluster.call("keygen --home f/party1 --renew").ok();
    cluster.call(&format!("federation add {FILE} f/party1/certificate.pem")).ok();
    needs_fingerprint("party1 has a new key");
    cluster.edit(FILE, "trial = true", "");
    needs_fingerprint("trial changes from true to false");
}
