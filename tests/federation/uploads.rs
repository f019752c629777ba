//! Tests of who may upload, and of what an upload tells of its own rows and of other owners'.

use std::fs;
use std::process::Command;

use orq_engine::{Client, Options, Rows, UploadMode, UploadOptions};

use super::cluster::{Cluster, GRANTS, Outcome, SCHEMA, TOTAL, eventually};
use super::consent::{OPEN, change_schema, governed, set_policy};

const COLLISIONS: &str = "[[relax]]\ncolumns = ['people.id']\nreveal = 'key_collisions'\nto = ['*']\n";

/// Returns the indices of the table's keys that the manifest lists as unverified, as JSON.
fn unverified_keys(cluster: &Cluster, table: &str) -> String {
    let keys = &cluster.manifest("party1")["tables"][table]["unverified_keys"];
    if keys.is_null() { "[]".into() } else { keys.to_string() }
}

fn counted_collisions(cluster: &Cluster) -> String {
    cluster.manifest("party1")["key_collisions"].to_string()
}

#[test]
fn outside_a_trial_an_upload_needs_a_grant_and_a_policy() {
    let mut cluster = Cluster::made(&format!("{SCHEMA}GRANT INSERT ON claims TO north;"), "rep3").without_trial();
    let shown = cluster.call("federation show f/north/federation.toml");
    assert!(shown.out.contains("may upload to claims: north\n") && shown.err.contains("nobody may upload to people"));
    cluster.start();
    cluster.upload("north", "claims", "1,10").fails(3, "north may not upload or serve claims: it has set no policy");
    for owner in ["north", "south"] {
        set_policy(&cluster, owner, OPEN).ok();
    }
    cluster.upload("north", "claims", "1,10").ok();
    cluster.upload("south", "claims", "2,5").fails(3, "add `GRANT INSERT ON claims TO south;` to the schema");
    fs::write(cluster.path("live.csv"), "person,cost\n2,5\n").unwrap();
    cluster.call("owner --home f/south claims=live.csv").fails(3, "south may not upload or serve claims");
    assert_eq!(cluster.list("f/party1/store/uploads").len(), 1);

    // No party's copy can let an owner in by itself.
    cluster.edit("f/party0/federation.toml", "TO north", "TO PUBLIC");
    cluster.kill("party0");
    cluster.start_with("party0", "");
    eventually("the parties differ", || cluster.query(TOTAL).err.contains("GRANT INSERT ON claims differs"));

    change_schema(&mut cluster, &format!("{SCHEMA}GRANT INSERT ON claims TO south;"));
    cluster.upload("south", "claims", "2,5").ok();
    cluster.upload("north --append", "claims", "1,1").fails(3, "grants it no INSERT");
    assert_eq!(cluster.row(TOTAL), "2,15");
    cluster.call("withdraw --home f/north claims").ok();
}

#[test]
fn outside_a_trial_uploads_are_padded_unless_the_owner_declines() {
    let cluster = governed(OPEN);
    let counted = |owner: &str, rows: &str| {
        cluster.upload(owner, "claims", rows).ok();
        let uploads = cluster.call("status --home f/study --format json").json()["uploads"].clone();
        let last = uploads.as_array().unwrap().iter().rfind(|upload| upload["table"] == "claims").unwrap();
        (last["rows"].as_u64().unwrap(), last["padded"] == true)
    };
    assert_eq!(counted("north --replace", "1,1"), (256, true));
    assert_eq!(counted("north --replace", &"1,1\n".repeat(1000)), (1024, true));
    assert_eq!(counted("north --replace --pad 9", "1,1"), (9, true));
    assert_eq!(counted("north --replace --no-pad", "1,1"), (1, false));
    cluster.upload("north --replace --no-pad --pad 9", "claims", "1,1").fails(2, "cannot be used with");

    let mut north = Client::open(cluster.path("f/north"), Options::default()).unwrap();
    let rows = [vec![1.into(), 2.into()]];
    let mut options = UploadOptions::default();
    options.mode = UploadMode::Replace;
    assert_eq!(north.upload("claims", Rows::Values(&rows), options.clone()), Ok(256));
    options.no_pad = true;
    assert_eq!(north.upload("claims", Rows::Values(&rows), options), Ok(1));
    assert_eq!(cluster.row(TOTAL), "3,72");
}

#[test]
fn an_empty_file_replaces_no_rows() {
    let cluster = governed(OPEN);
    for padding in ["", "--no-pad", "--pad 9"] {
        cluster.upload(&format!("north --replace {padding}"), "claims", "").fails(2, "`orq-sql withdraw`");
    }
    assert_eq!(cluster.row(TOTAL), "4,100");
    cluster.call("withdraw --home f/north claims").ok();
    cluster.upload("north --replace", "claims", "").ok();
    assert_eq!(cluster.row(TOTAL), "2,70");
}

#[test]
fn nobody_learns_of_a_shared_key_unless_all_its_owners_agree() {
    let cluster = governed(OPEN);
    let upload = |rows: &str| cluster.upload("south --replace", "people", rows);
    let missed = upload("7,Di");
    let hit = upload("1,Di");
    assert_eq!((hit.status, &hit.out, &hit.err), (Some(0), &missed.out, &missed.err));
    assert_eq!(unverified_keys(&cluster, "people"), "[0]");

    // The consent must be each owner's, for this key, and to all who would learn the verdict.
    let agreeing = format!("{OPEN}{COLLISIONS}");
    set_policy(&cluster, "south", &agreeing).ok();
    for lacking in [String::new(), COLLISIONS.replace(".id", ".name"), COLLISIONS.replace("'*'", "'south'")] {
        set_policy(&cluster, "north", &format!("{OPEN}{lacking}")).ok();
        upload("1,Di").ok();
    }
    assert_eq!(counted_collisions(&cluster), "{}");

    set_policy(&cluster, "north", &agreeing).ok();
    upload("1,Di").fails(2, "collision 1 of the 10");
    assert_eq!(unverified_keys(&cluster, "people"), "[0]");
    upload("7,Di").ok();
    assert_eq!(unverified_keys(&cluster, "people"), "[]");

    set_policy(&cluster, "south", OPEN).ok();
    upload("1,Di").ok();
    assert_eq!(unverified_keys(&cluster, "people"), "[0]");
    cluster.call("withdraw --home f/north people").ok();
    assert_eq!(unverified_keys(&cluster, "people"), "[]");
}

#[test]
fn each_key_of_a_table_has_its_own_consent() {
    let schema = SCHEMA.replace("VARCHAR(8)", "VARCHAR(8) UNIQUE") + "CREATE INDEX by_id ON people (id);";
    let cluster = Cluster::made(&schema, "rep3").load();
    set_policy(&cluster, "north", &COLLISIONS.replace(".id", ".name")).ok();
    cluster.upload("south --replace", "people", "3,Ann").fails(2, "the key (name) of table people");
    cluster.upload("south --replace", "people", "1,Di").ok();
    assert_eq!(unverified_keys(&cluster, "people"), "[0]");

    // The index sorts the repeated key like any other value.
    let built = || cluster.log("party1").matches("\"indexed\"").count();
    eventually("the parties are idle", || cluster.jobs("party0").is_empty());
    let earlier = built();
    cluster.upload("south --replace --pad 2000", "people", "1,Di").ok();
    eventually("the index is built", || built() > earlier);
}

#[test]
fn a_key_that_an_owner_repeats_is_refused_and_never_counted() {
    for cluster in [Cluster::loaded(), governed(OPEN)] {
        cluster.upload("north --append", "people", "5,Bo\n5,Di").fails(2, "line 3");
        cluster.upload("north --append", "people", "1,Bo").fails(2, "a value that north uploaded before");
        // Beside a repeat of its own, an owner learns nothing of another's key either.
        cluster.upload("north --append", "people", "1,Bo\n3,Di").fails(2, "a value that north uploaded before");
        assert_eq!(counted_collisions(&cluster), "{}");
        cluster.upload("north --append", "people", "5,Bo").ok();
    }
}

/// A pipe in the place of one of north's shares keeps the comparison of keys from ending.
#[test]
fn a_policy_does_not_wait_for_a_comparison_of_keys_and_can_stop_it() {
    let mut cluster = Cluster::made(&format!("{SCHEMA}{GRANTS}"), "rep3").load();
    let upload = cluster.manifest("party1")["tables"]["people"]["uploads"][0]["id"].clone();
    let share = cluster.path(&format!("f/party1/store/uploads/{}/0.codes", upload.as_str().unwrap()));
    fs::rename(&share, cluster.path("share")).unwrap();
    assert!(Command::new("mkfifo").arg(&share).status().unwrap().success());
    fs::write(cluster.path("probe.csv"), "id,name\n1,Di\n").unwrap();
    let mut probe = cluster.spawn("upload --home f/south --replace people probe.csv");
    eventually("the keys are compared", || cluster.jobs("south").iter().any(|job| job["state"] == "running"));

    set_policy(&cluster, "north", &format!("{OPEN}{COLLISIONS}")).ok();
    cluster.upload("north --append", "claims", "1,1").ok();
    assert!(probe.try_wait().unwrap().is_none(), "{:?}", Outcome::of(probe));
    set_policy(&cluster, "north", OPEN).ok();
    Outcome::of(probe).fails(3, "withdrew its rows or its consent");

    cluster.kill("party1");
    fs::rename(cluster.path("share"), &share).unwrap();
    cluster.start();
    assert_eq!(counted_collisions(&cluster), "{}");
    assert_eq!(cluster.row("SELECT sum(id) FROM people"), "6");
}
