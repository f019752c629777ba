//! A `*` that allows something covers what its owner signed for, and a `*` that forbids covers all.

use super::cluster::{Cluster, GRANTS, SCHEMA, TOTAL};
use super::consent::{OPEN, change_schema, governed, set_policy};

const PARTIES: [&str; 3] = ["party0", "party1", "party2"];
const NOTES: &str = "SELECT sum(cost) FROM notes";

/// Adds the analyst `east`, and puts a table `notes` first, in which north has a row.
fn grow(cluster: &mut Cluster) {
    cluster.call("keygen --home f/east east").ok();
    cluster.call("federation add f/study/federation.toml f/east/certificate.pem --roles analyst").ok();
    let notes = "CREATE TABLE notes (person INTEGER, cost INTEGER); GRANT INSERT ON notes TO north;";
    change_schema(cluster, &format!("{notes}{SCHEMA}{GRANTS}"));
    cluster.upload("north", "notes", "1,7").ok();
}

#[track_caller]
fn assert_newcomers_are_left_out(cluster: &Cluster) {
    assert_eq!(cluster.row(TOTAL), "4,100");
    cluster.query(NOTES).fails(3, "the policy of north does not cover notes.person, notes.cost, which came later");
    cluster.call(&format!("query --home f/east {TOTAL}")).fails(3, "the policy of north does not cover east");
}

#[test]
fn a_grant_covers_no_later_member_table_or_column() {
    let mut cluster = governed(OPEN);
    grow(&mut cluster);
    assert_newcomers_are_left_out(&cluster);
    let shown = cluster.call("policy show --home f/study north").ok();
    assert!(shown.contains("does not cover what came later: east, notes.person, notes.cost"), "{shown}");

    for owner in ["north", "south"] {
        set_policy(&cluster, owner, OPEN).ok();
        cluster.call(&format!("withdraw --home f/{owner} people")).ok();
    }
    assert_eq!(cluster.row(NOTES), "7");
    cluster.call(&format!("query --home f/east {TOTAL}")).ok();

    let wider = SCHEMA.replace("name VARCHAR(8)", "pay INTEGER, name VARCHAR(8)");
    cluster.call("withdraw --home f/north notes").ok();
    change_schema(&mut cluster, &format!("{wider}{GRANTS}"));
    std::fs::write(cluster.path("paid.csv"), "id,pay,name\n1,900,Ann\n").unwrap();
    cluster.call("upload --home f/north people paid.csv").ok();
    assert_eq!(cluster.row("SELECT name FROM people"), "Ann");
    cluster.query("SELECT pay FROM people").fails(3, "does not cover people.pay");
}

#[test]
fn a_block_covers_later_members_and_columns() {
    let named = OPEN.replace("to = ['*']", "to = ['east', 'study']");
    let mut cluster = governed(&format!("{named}[[block]]\ncolumns = ['*']\nto = ['*']\noperations = ['max']\n"));
    grow(&mut cluster);
    cluster.call(&format!("query --home f/east {TOTAL}")).ok();
    cluster.call("query --home f/east SELECT max(cost) FROM claims").fails(3, "block");
    let id = super::consent::propose(&cluster, "SELECT max(cost) FROM notes");
    super::consent::approve(&cluster, &["north"], &id, "");
    super::consent::run(&cluster, &id).fails(3, "block");
}

#[test]
fn in_a_trial_a_grant_covers_later_members() {
    let mut cluster = Cluster::loaded();
    set_policy(&cluster, "north", OPEN).ok();
    grow(&mut cluster);
    cluster.call(&format!("query --home f/east {TOTAL}")).ok();
    cluster.query(NOTES).fails(3, "which came later");
}

#[test]
fn a_policy_of_the_first_release_covers_the_federation_as_it_was_at_the_upgrade() {
    let mut cluster = governed(OPEN);
    cluster.kill_all();
    for party in PARTIES {
        let mut manifest = cluster.manifest(party);
        for policy in manifest["docket"]["policies"].as_object_mut().unwrap().values_mut() {
            policy.as_object_mut().unwrap().remove("scope").unwrap();
        }
        cluster.write_manifest(party, &manifest);
    }
    // A party that starts by itself, with a copy that the others do not share, settles nothing.
    cluster.edit(
        "f/party1/federation.toml",
        "CREATE TABLE claims",
        "CREATE TABLE notes (cost INT); CREATE TABLE claims",
    );
    for party in PARTIES {
        cluster.start_with(party, "");
    }
    super::cluster::eventually("the parties differ", || {
        cluster.query(TOTAL).err.contains("only party1 has table notes")
    });
    cluster.distribute("f/study/federation.toml");
    cluster.kill("party1");
    cluster.start();

    grow(&mut cluster);
    assert_newcomers_are_left_out(&cluster);
    assert_eq!(cluster.call("audit --home f/north").ok().matches("the parties: an upgrade").count(), 1);
}

#[test]
fn a_grant_on_a_view_covers_no_later_definition() {
    let schema = |inner: &str| {
        let views =
            format!("CREATE VIEW dear AS SELECT {inner} AS flag FROM claims; CREATE VIEW flags AS SELECT * FROM dear;");
        format!("{SCHEMA}{views}{GRANTS}")
    };
    let policy = "[[grant]]\ncolumns = ['flags.*']\nto = ['*']\nuses = ['select']\n";
    let mut cluster = governed(OPEN);
    change_schema(&mut cluster, &schema("cost > 15"));
    for owner in ["north", "south"] {
        set_policy(&cluster, owner, policy).ok();
    }
    let sql = "SELECT count(*) FROM flags WHERE flag IS NOT NULL";
    change_schema(&mut cluster, &format!("CREATE TABLE notes (a INT); {}", schema("cost  >  15")));
    assert_eq!(cluster.row(sql), "4");
    change_schema(&mut cluster, &schema("cost"));
    cluster.query(sql).fails(3, "the policy of north does not cover the present definition of flags");
}
