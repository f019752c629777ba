//! Tests of a party's store: what it keeps of uploads, and what a crash or a bad disk does to that.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cluster::{Cluster, JOIN, SCHEMA, TOTAL, copy_folder, eventually};

const PARTIES: [&str; 3] = ["party0", "party1", "party2"];

fn is_private(path: &Path) -> bool {
    let inside = || fs::read_dir(path).unwrap().all(|entry| is_private(&entry.unwrap().path()));
    path.metadata().unwrap().permissions().mode() & 0o077 == 0 && (path.is_file() || inside())
}

#[test]
fn an_owner_replaces_appends_pads_and_withdraws_its_own_part() {
    let cluster = Cluster::loaded();
    cluster.upload("north", "claims", "1,1").fails(2, "north has 2 rows in claims already: pass --replace or --append");
    cluster.upload("north --append", "claims", "1,x").fails(2, "line 2");
    cluster.upload("north --append", "claim", "1,1").fails(2, "did you mean claims?");
    cluster.upload("north --append --pad 1", "claims", "1,1\n2,2").fails(2, "more than --pad 1");
    cluster.upload("north --append --pad 50", "claims", "1,1").ok();
    assert_eq!(cluster.row(TOTAL), "5,101");
    let uploads = cluster.call("status --home f/study --format json").json()["uploads"].clone();
    assert_eq!(uploads[2]["rows"], 50, "{uploads}");
    cluster.upload("north --replace", "claims", "2,7").ok();
    assert_eq!(cluster.row(TOTAL), "3,77");
    assert!(is_private(&cluster.path("f/party1/store")) && is_private(&cluster.path("f/north/key.pem")));

    cluster.call("withdraw --home f/south claims").ok();
    assert!(PARTIES.iter().all(|party| cluster.list(&format!("f/{party}/store/uploads")).len() == 3));
    cluster.call("withdraw --home f/south claims").fails(2, "south has no rows in claims");
    assert_eq!(cluster.row(TOTAL), "1,7");
    cluster.call("withdraw --home f/north claims").ok();
    assert_eq!(cluster.row(TOTAL), "0,");
}

#[test]
fn keys_are_checked_across_owners_and_collisions_are_capped() {
    let mut cluster = Cluster::made(SCHEMA, "rep3").setting("max_key_collisions = 10", "max_key_collisions = 2").load();
    // Dummies have no key to collide with.
    cluster.upload("north --append --pad 9", "people", "0,Bo").ok();
    cluster.upload("south --replace --pad 9", "people", "3,Cy").ok();
    cluster.upload("south --replace", "people", "2,Di").fails(2, "collision 1 of the 2");
    cluster.upload("south --append", "people", "0,Di").fails(2, "the key (id) of table people");
    assert_eq!(cluster.log("party2").matches("a key collided").count(), 2);
    cluster.kill_all();
    cluster.start();
    cluster.upload("south --append", "people", "8,Di").fails(3, "max_key_collisions");
    assert_eq!(cluster.row("SELECT count(*), sum(id) FROM people"), "4,6");
}

/// Simulates a crash in an upload's two-phase commit, and returns [`TOTAL`] after recovery. The parties that `prepared`
/// marks have only prepared the upload, except that `untouched` has no record of it. The others have committed it.
fn total_after_a_crash(prepared: [bool; 3], untouched: Option<&str>) -> String {
    let mut cluster = Cluster::loaded();
    copy_folder(&cluster.path("f"), &cluster.path("before"));
    cluster.upload("north --replace", "claims", "1,1").ok();
    cluster.kill_all();
    for (party, is_prepared) in PARTIES.into_iter().zip(prepared) {
        if !is_prepared {
            continue;
        }
        let store = cluster.path(&format!("f/{party}/store"));
        if untouched != Some(party) {
            fs::rename(store.join("manifest"), store.join("pending")).unwrap();
        }
        copy_folder(&cluster.path(&format!("before/{party}/store")), &store);
    }
    cluster.start();
    for party in PARTIES {
        assert!(!cluster.path(&format!("f/{party}/store/pending")).exists());
        assert_eq!(cluster.list(&format!("f/{party}/store/uploads")).len(), 4);
    }
    cluster.row(TOTAL)
}

#[test]
fn a_commit_that_a_crash_cut_short_holds_at_all_parties_or_none() {
    assert_eq!(total_after_a_crash([true, true, true], Some("party1")), "4,100");
    assert_eq!(total_after_a_crash([true, true, true], None), "4,100");
    assert_eq!(total_after_a_crash([true, true, false], None), "3,71");
    assert_eq!(total_after_a_crash([false, true, false], None), "3,71");
}

fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[10] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_damaged_or_lost_store_gives_no_answer() {
    let mut cluster = Cluster::loaded();
    cluster.call("status --home f/study --verify").ok();
    for upload in cluster.list("f/party1/store/uploads") {
        let file = cluster.path(&format!("f/party1/store/uploads/{upload}/1.numbers"));
        if file.exists() {
            flip_a_bit(&file);
        }
    }
    cluster.query(TOTAL).fails(1, "is damaged: restore it, or have north upload claims again");
    cluster.call("status --home f/study --verify").fails(1, "party1: f/party1/store/uploads");
    cluster.upload("north --replace", "claims", "1,1").ok();
    cluster.upload("south --replace", "claims", "1,2").ok();
    assert_eq!(cluster.row(TOTAL), "2,3");

    cluster.kill("party1");
    flip_a_bit(&cluster.path("f/party1/store/manifest"));
    cluster.call("party --home f/party1").fails(1, "manifest is damaged");
    fs::remove_dir_all(cluster.path("f/party1/store")).unwrap();
    copy_folder(&cluster.path("f/party2/store"), &cluster.path("f/party1/store"));
    cluster.call("party --home f/party1").fails(1, "holds the shares of party number 2");
    fs::remove_dir_all(cluster.path("f/party1/store")).unwrap();
    cluster.start_with("party1", "");
    eventually("the loss is told", || cluster.query(TOTAL).err.contains("party1 is at change 0"));
}

#[test]
fn what_a_party_cannot_read_at_start_up_is_kept() {
    let mut cluster = Cluster::loaded();
    let job = cluster.call(&format!("query --home f/study --detach {TOTAL}")).ok();
    cluster.job_that_is("done");
    let fetch = format!("fetch --home f/study --format csv {job}");
    cluster.call(&fetch).ok();
    cluster.kill("party1");
    let record = cluster.path(&format!("f/party1/store/results/{}/record", job.trim()));
    fs::rename(&record, cluster.path("record")).unwrap();
    fs::create_dir(&record).unwrap();
    cluster.start();
    assert_ne!(cluster.call(&fetch).status, Some(0));
    fs::remove_dir(&record).unwrap();
    fs::rename(cluster.path("record"), &record).unwrap();
    assert_eq!(cluster.call(&fetch).ok(), "count,sum\n4,100\n");

    // A file on a volume that is not mounted is not taken for one that was never written.
    cluster.kill("party1");
    let pending = cluster.path("f/party1/store/pending");
    std::os::unix::fs::symlink(cluster.path("unmounted/pending"), &pending).unwrap();
    cluster.call("party --home f/party1").fails(1, "cannot read f/party1/store/pending");
}

#[test]
fn an_old_manifest_at_one_party_deletes_no_newer_upload() {
    let mut cluster = Cluster::loaded();
    let old = cluster.manifest("party1");
    cluster.upload("north --append", "claims", "1,1").ok();
    let new = cluster.manifest("party1");
    cluster.kill("party1");
    cluster.write_manifest("party1", &old);
    cluster.start_with("party1", "");
    eventually("the parties disagree", || cluster.query(TOTAL).err.contains("the parties' stores disagree"));
    cluster.kill("party1");
    cluster.write_manifest("party1", &new);
    cluster.start();
    assert_eq!(cluster.row(TOTAL), "5,101");
}

fn with_many_rows(schema: &str) -> Cluster {
    let cluster = Cluster::made(schema, "rep3").load();
    cluster.upload("north --append --pad 2000", "people", "").ok();
    cluster.upload("north --append --pad 5000", "claims", "").ok();
    cluster
}

fn join_is_stored(cluster: &Cluster) -> bool {
    cluster.call(&format!("explain --home f/study {JOIN}")).ok().contains("stored permutation")
}

#[test]
fn permutations_last_until_rows_are_replaced_and_stay_within_their_space() {
    let mut cluster = with_many_rows(SCHEMA);
    let folder = "f/party1/store/permutations";
    let earlier = cluster.list(folder);
    assert!(!join_is_stored(&cluster));
    assert_eq!(cluster.row(JOIN), "3,60");
    cluster.kill_all();
    cluster.start();
    assert!(join_is_stored(&cluster));
    assert_eq!(cluster.row(JOIN), "3,60");

    let built = cluster.list(folder).into_iter().find(|name| !earlier.contains(name)).unwrap();
    flip_a_bit(&cluster.path(&format!("{folder}/{built}/factors")));
    cluster.query(JOIN).fails(1, "run the query again");
    assert_eq!(cluster.row(JOIN), "3,60");

    cluster.upload("south --append", "claims", "2,1").ok();
    assert!(join_is_stored(&cluster));
    assert_eq!(cluster.row(JOIN), "4,61");
    cluster.upload("south --replace", "claims", "3,30\n9,40\n2,1").ok();
    assert!(!join_is_stored(&cluster));
    assert_eq!(cluster.list(folder), earlier);
    assert_eq!(cluster.row(JOIN), "4,61");

    cluster.kill("party1");
    cluster.start_with("party1", "--permutation-disk 1kB");
    cluster.start();
    assert_eq!(cluster.row(JOIN), "4,61");
    assert!(!join_is_stored(&cluster) && cluster.list(folder).is_empty());
}

#[test]
fn a_materialized_view_outlasts_a_restart_and_goes_with_its_rows() {
    let view = "CREATE MATERIALIZED VIEW joined AS SELECT id, cost FROM people JOIN claims ON id = person";
    let sql = "SELECT count(*), sum(cost) FROM joined";
    let mut cluster = with_many_rows(&format!("{SCHEMA}{view}"));
    let folder = "f/party1/store/permutations";
    let earlier = cluster.list(folder);
    let bytes = |cluster: &Cluster| {
        cluster.call(&format!("explain --home f/study --format json {sql}")).json()["bytes_sent"][0].as_u64().unwrap()
    };
    let cold = bytes(&cluster);
    assert_eq!(cluster.row(sql), "3,60");
    cluster.kill_all();
    cluster.start();
    assert!(5 * bytes(&cluster) < cold);
    assert_eq!(cluster.row(sql), "3,60");

    cluster.upload("south --append", "claims", "2,1").ok();
    assert_eq!(cluster.row(sql), "4,61");
    cluster.upload("south --replace", "claims", "3,30").ok();
    assert_eq!(cluster.list(folder), earlier);
    assert_eq!(cluster.row(sql), "3,60");
}

#[test]
fn an_index_is_built_before_any_query_asks() {
    let cluster = with_many_rows(&format!("{SCHEMA}CREATE INDEX by_person ON claims (person);"));
    eventually("the index is built", || join_is_stored(&cluster));
    assert_eq!(cluster.row(JOIN), "3,60");
}

/// The stores in `fixture/` were written by release 0.1.0, and must never be written again.
fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/federation/fixture")
}

fn of_the_first_release() -> Cluster {
    let cluster = Cluster::made(&fs::read_to_string(fixture().join("schema.sql")).unwrap(), "rep3");
    for party in PARTIES {
        copy_folder(&fixture().join(party), &cluster.path(&format!("f/{party}/store")));
    }
    cluster
}

#[track_caller]
fn assert_has_the_fixtures_rows(cluster: &Cluster) {
    let rows = cluster.query("SELECT *, cost + id FROM visits ORDER BY id").ok();
    let expected =
        ["1,Ann,gp,12.50,2024-02-29,true,13.50", "2,,er,,2023-01-01,false,", "3,Zoë,gp,-0.01,2025-12-31,,2.99"];
    assert_eq!(rows.lines().skip(1).collect::<Vec<_>>(), expected);
}

#[test]
fn the_stores_of_the_first_release_still_open() {
    let mut cluster = of_the_first_release();
    cluster.start();
    assert_has_the_fixtures_rows(&cluster);
}

/// Lists the files in all uploads of a store.
fn share_files(store: &Path) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    inside(store.join("uploads")).flat_map(inside).collect()
}

fn count_migrated(files: &[PathBuf]) -> usize {
    files.iter().filter(|file| !fs::read(file).unwrap().starts_with(b"ORQS\x01")).count()
}

#[test]
fn a_party_that_is_killed_while_it_migrates_its_store_loses_nothing() {
    // Each kill waits for some files and then for some time. The test must pass wherever it lands.
    for (migrated, micros) in [(0, 0), (1, 0), (1, 300), (8, 100), (16, 1000), (22, 0)] {
        let mut cluster = of_the_first_release();
        let store = cluster.path("f/party1/store");
        let files = share_files(&store);
        assert_eq!(count_migrated(&files), 0);
        cluster.start_with("party1", "");
        // A migration takes less time than `eventually` sleeps.
        let deadline = Instant::now() + Duration::from_secs(60);
        while count_migrated(&files) < migrated {
            assert!(Instant::now() < deadline, "the store was not migrated");
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_micros(micros));
        cluster.kill("party1");
        println!("killed with {} of {} files migrated", count_migrated(&files), files.len());

        cluster.start();
        assert_has_the_fixtures_rows(&cluster);
        cluster.call("status --home f/study --verify").ok();
        assert_eq!(count_migrated(&files), files.len());
        assert_eq!(share_files(&store).len(), files.len());
    }
}
