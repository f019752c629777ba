//! The parties enforce the owners' signed policies and approvals.

use std::collections::BTreeMap;
use std::fs;

use orq_engine::federation::{Approval, Client, ConsentAction, Home, Proposal, Ruling};

use super::cluster::{Cluster, GRANTS, JOIN, Outcome, SCHEMA, TOTAL, copy_folder, eventually};

pub const SUMS: &str = "[[grant]]\ncolumns = ['claims.cost']\nto = ['study']\nuses = ['sum']\nexact = true\n";
pub const OPEN: &str = "[[grant]]\ncolumns = ['*']\nto = ['*']\n\
                        uses = ['select', 'filter', 'join', 'group', 'order', 'count', 'sum', 'avg', 'min', 'max']\n";
const THREE_PEOPLE: &str = "[[threshold]]\ntable = 'claims'\ndistinct = 'person'\nat_least = 3\n";
const MAX_COST: &str = "SELECT max(cost) FROM claims";

pub fn set_policy(cluster: &Cluster, owner: &str, text: &str) -> Outcome {
    fs::write(cluster.path("policy.toml"), text).unwrap();
    cluster.call(&format!("policy set --home f/{owner} policy.toml"))
}

/// Starts and loads a federation that is not a trial, and in which both owners have this policy.
pub fn governed(policy: &str) -> Cluster {
    let mut cluster = Cluster::made(&format!("{SCHEMA}{GRANTS}"), "rep3").without_trial();
    cluster.start();
    for owner in ["north", "south"] {
        set_policy(&cluster, owner, policy).ok();
    }
    cluster.load()
}

pub fn change_schema(cluster: &mut Cluster, schema: &str) {
    fs::write(cluster.path("schema.sql"), schema).unwrap();
    cluster.call("federation schema f/study/federation.toml schema.sql").ok();
    cluster.distribute("f/study/federation.toml");
    cluster.kill_all();
    cluster.start();
}

fn client(cluster: &Cluster, member: &str) -> Client {
    Client::new(Home::open(&cluster.path(&format!("f/{member}"))).unwrap()).unwrap()
}

pub fn propose(cluster: &Cluster, sql: &str) -> String {
    cluster.call(&format!("proposal new --home f/study {sql}")).ok().trim().into()
}

pub fn approve(cluster: &Cluster, owners: &[&str], id: &str, terms: &str) {
    for owner in owners {
        cluster.call(&format!("proposal approve --home f/{owner} {id} --until 9000-01-01 {terms}")).ok();
    }
}

pub fn run(cluster: &Cluster, id_and_options: &str) -> Outcome {
    cluster.call(&format!("proposal run --home f/study --format csv {id_and_options}"))
}

#[track_caller]
fn assert_refused<T>(outcome: orq_error::Result<T>, words: &str) {
    let error = outcome.err().expect("it is refused");
    assert!(error.exit_status() == 3 && error.to_string().contains(words), "{error}");
}

#[test]
fn a_query_needs_every_owner_and_keeps_their_thresholds() {
    let mut cluster = Cluster::loaded();
    set_policy(&cluster, "north", SUMS).ok();
    assert_eq!(cluster.row(TOTAL), "4,100");
    cluster.query(MAX_COST).fails(3, "claims.cost: study has no grant to max from owner north\n");
    cluster.call(&format!("explain --home f/study {MAX_COST}")).fails(3, "no grant to max from owner north\n");
    cluster.call(&format!("query --home f/press {TOTAL}")).fails(3, "press has no grant to sum");
    let shown = cluster.call("policy show --home f/study").ok();
    assert!(shown.contains(SUMS) && shown.contains("south has no policy"), "{shown}");
    set_policy(&cluster, "study", SUMS).fails(3, "needs the role owner");
    set_policy(&cluster, "south", "[[grnt]]").fails(2, "policy.toml: line 1");
    set_policy(&cluster, "south", &format!("{THREE_PEOPLE}to = ['stdy']")).fails(2, "no member stdy");

    set_policy(&cluster, "south", &format!("{SUMS}{THREE_PEOPLE}")).ok();
    let job = cluster.call(&format!("query --home f/study --detach {TOTAL}")).ok();
    let fetched = cluster.call(&format!("fetch --home f/study --format csv {job}"));
    assert!(fetched.out.ends_with("4,100\n") && fetched.err.contains("threshold of owner south"), "{fetched:?}");
    cluster.upload("north --replace", "claims", "3,20").ok();
    assert_eq!(cluster.query(TOTAL).ok(), "count,sum\n");

    // A policy that names a table which has gone must not lose its thresholds.
    change_schema(&mut cluster, &format!("{SCHEMA}CREATE TABLE notes (x INTEGER);"));
    set_policy(&cluster, "south", &(SUMS.replace("claims.cost", "notes.x") + THREE_PEOPLE)).ok();
    change_schema(&mut cluster, SCHEMA);
    let id = propose(&cluster, TOTAL);
    approve(&cluster, &["south"], &id, "");
    assert_eq!(run(&cluster, &id).ok(), "count,sum\n");
}

#[test]
fn an_approval_holds_for_its_runs_and_days_until_it_is_revoked() {
    let mut cluster = governed(&format!("require_approval = true\n{SUMS}"));
    cluster.query(TOTAL).fails(3, "each query needs the approval of owners north, south");
    let id = propose(&cluster, MAX_COST);
    let shown = cluster.call(&format!("proposal show --home f/north {id}")).ok();
    for part in [MAX_COST, "claims.cost: max", "north: has not decided", "Predicted", "Revealed"] {
        assert!(shown.contains(part), "{shown}");
    }
    approve(&cluster, &["north"], &id, "--runs 2");
    run(&cluster, &id).fails(3, "south: has not decided");
    cluster.call(&format!("proposal decline --home f/south {id} --reason outliers")).ok();
    run(&cluster, &format!("{id} --explain")).fails(3, "south: declined: outliers");
    approve(&cluster, &["south"], &id, "--runs 9");
    run(&cluster, &format!("{id} --explain")).ok();
    cluster.query(&format!("{MAX_COST} WHERE cost > 0")).fails(3, "needs the approval");

    // Of runs that race for the last places, no more than were approved go through.
    let racing = Vec::from_iter((0..4).map(|_| cluster.spawn(&format!("proposal run --home f/study {id}"))));
    let mut statuses = Vec::from_iter(racing.into_iter().map(|child| Outcome::of(child).status.unwrap()));
    statuses.sort();
    assert_eq!(statuses, [0, 0, 3, 3]);
    cluster.kill_all();
    cluster.start();
    run(&cluster, &id).fails(3, "north: approved, but its runs are used up");

    let ended = Approval { runs: 5, per: None, until: 1_700_000_000, waives_thresholds: false };
    client(&cluster, "north").rule(id.parse().unwrap(), Ruling::Approved(ended)).unwrap();
    run(&cluster, &id).fails(3, "north: approved, but that expired at 2023-11-14 22:13:20 UTC");
    cluster.call(&format!("proposal approve --home f/north {id} --until 2023-11-14")).fails(2, "has passed");
    approve(&cluster, &["north"], &id, "--runs 5");
    assert_eq!(run(&cluster, &id).ok(), "max\n40\n");
    cluster.call(&format!("proposal revoke --home f/south {id}")).ok();
    run(&cluster, &id).fails(3, "south: revoked");
    let listed = cluster.call("proposal list --home f/south").ok();
    assert!(listed.contains("with 4 of 5 runs left") && listed.contains("south: revoked"), "{listed}");
    assert_eq!(cluster.call("proposal list --home f/press --format json").ok(), "[]\n");
    cluster.call(&format!("proposal delete --home f/press {id}")).fails(3, "is that of study");
    cluster.call(&format!("proposal delete --home f/study {id}")).ok();
    run(&cluster, &id).fails(2, "there is no proposal");
}

#[test]
fn a_parameter_is_a_value_and_a_threshold_needs_its_own_waiver() {
    let cluster = governed(THREE_PEOPLE);
    let template = "SELECT $tag AS tag, sum(cost) FROM claims WHERE $all OR person >= $least ORDER BY $least";
    cluster.call(&format!("proposal new --home f/study {template}")).fails(2, "$all is not declared");
    let id = propose(&cluster, &format!("--param tag:VARCHAR(30) --param least:SMALLINT --param all:BOOL {template}"));
    let shown = cluster.call(&format!("proposal show --home f/north {id}")).ok();
    assert!(shown.contains("claims.person: filter"), "{shown}");
    approve(&cluster, &["north", "south"], &id, "--runs 9");
    let with = |values: &str| run(&cluster, &format!("{id} --param all=false --param {values}"));
    assert_eq!(with("least=1 --param tag=a'||max(cost)||'").ok(), "tag,sum\n\"a'||max(cost)||'\",100\n");
    assert_eq!(with("least=3 --param tag=b").ok(), "tag,sum\n");
    for bad in ["cost", "1+1", "1.5", "40000"] {
        with(&format!("least={bad} --param tag=b")).fails(2, "is no SMALLINT");
    }
    with("least=1").fails(2, "pass --param tag=VALUE");
    approve(&cluster, &["north", "south"], &id, "--waive-thresholds");
    assert_eq!(with("least=3 --param tag=b").ok(), "tag,sum\nb,90\n");
}

#[test]
fn an_approval_of_a_query_that_reads_the_time_holds_at_any_time() {
    let cluster = governed("");
    let sql = "SELECT CASE WHEN current_date < DATE '2020-01-01' THEN max(person) ELSE max(cost) END AS most, \
               now() > DATE '2025-01-01' AS late FROM claims";
    let id = propose(&cluster, sql);
    let shown = cluster.call(&format!("proposal show --home f/north {id}")).ok();
    assert!(shown.contains("claims.person: max"), "{shown}");
    approve(&cluster, &["north", "south"], &id, "--runs 3");
    assert_eq!(run(&cluster, &id).ok(), "most,late\n40,true\n");
    assert_eq!(cluster.row(sql), "40,true");
    let job = cluster.call(&format!("proposal run --home f/study --detach {id}")).ok();
    assert_eq!(cluster.call(&format!("fetch --home f/study --format csv {}", job.trim())).ok(), "most,late\n40,true\n");
}

#[test]
fn a_changed_client_gets_no_further() {
    let mut cluster = governed("");
    let id = propose(&cluster, "--param least:INTEGER SELECT count(*) FROM claims WHERE cost > $least");
    approve(&cluster, &["north", "south"], &id, "--runs 9");
    let study = client(&cluster, "study");
    let values = BTreeMap::from([("least".into(), "15".into())]);
    let run_as = |analyst: &Client, proposal: &Proposal| {
        let mut rows = Vec::new();
        let mut take = |answer: orq_engine::Answer| {
            rows = answer.rows;
            Ok(())
        };
        analyst.run_proposal(proposal, &values, false, &mut take).map(|()| rows)
    };
    let approved = study.proposal(id.parse().unwrap()).unwrap();
    assert_eq!(run_as(&study, &approved).unwrap(), [[3.into()]]);
    assert_refused(run_as(&client(&cluster, "press"), &approved), "is that of study");
    let mut changed = [approved.clone(), approved.clone(), approved.clone()];
    changed[0].sql = "SELECT cost FROM claims WHERE cost > $least".into();
    changed[1].sql = format!("SET max_join_rows = 1; {}", approved.sql);
    changed[2].parameters.insert("least".into(), "DECIMAL(9,2)".into());
    for proposal in &changed {
        assert_refused(run_as(&study, proposal), "is not the query of");
    }

    // This client checks no policy before the parties have, so each of them refused it.
    cluster.query("SELECT * FROM claims").fails(3, "no grant to select");
    for party in ["party0", "party1", "party2"] {
        let log = fs::read_to_string(cluster.path(&format!("f/{party}/store/audit.log"))).unwrap();
        assert!(log.contains("no grant to select"), "{log}");
    }
    cluster.edit("f/press/federation.toml", "version = 1", "version = 1\ntrial = true");
    cluster.call(&format!("query --home f/press {TOTAL}")).fails(1, "trial");

    change_schema(&mut cluster, &SCHEMA.replace("cost INTEGER", "cost BIGINT"));
    run(&cluster, &format!("{id} --param least=1")).fails(3, "the schema has changed");
}

#[test]
fn papers_that_an_owner_sends_at_once_all_take_effect() {
    let cluster = governed("");
    let ids = [TOTAL, MAX_COST, "SELECT min(cost) FROM claims"].map(|sql| propose(&cluster, sql));
    for id in &ids {
        approve(&cluster, &["north"], id, "");
    }
    fs::write(cluster.path("policy.toml"), SUMS).unwrap();
    let mut racing =
        Vec::from_iter(ids.iter().map(|id| cluster.spawn(&format!("proposal revoke --home f/north {id}"))));
    racing.push(cluster.spawn("policy set --home f/north policy.toml"));
    for child in racing {
        Outcome::of(child).ok();
    }
    assert_eq!(cluster.call("proposal list --home f/north").ok().matches("north: revoked").count(), 3);
    assert!(cluster.call("policy show --home f/study north").ok().contains(SUMS));
}

#[test]
fn a_new_grant_to_insert_keeps_rows_sorts_and_approvals() {
    let mut cluster = governed("");
    let id = propose(&cluster, JOIN);
    approve(&cluster, &["north", "south"], &id, "--runs 2");
    assert_eq!(run(&cluster, &id).ok(), "count,sum\n3,60\n");
    let sorts = cluster.list("f/party1/store/permutations");
    change_schema(&mut cluster, &format!("{SCHEMA}GRANT INSERT ON claims TO PUBLIC;"));
    assert!(!sorts.is_empty() && sorts == cluster.list("f/party1/store/permutations"));
    assert_eq!(run(&cluster, &id).ok(), "count,sum\n3,60\n");
}

#[test]
fn a_forged_or_replayed_paper_changes_nothing() {
    let mut cluster = governed(SUMS);
    let north = client(&cluster, "north");
    let south = client(&cluster, "south");
    let generous = north.sign(ConsentAction::Policy { text: SUMS.replace("'sum'", "'max'") }).unwrap();
    let mut altered = generous.clone();
    altered.text = generous.text.replace("max", "select");
    assert_refused(north.submit(&altered), "does not bear the name and signature of north");
    let mut borrowed = south.sign(ConsentAction::Policy { text: SUMS.into() }).unwrap();
    borrowed.text = borrowed.text.replace("south", "north");
    assert_refused(north.submit(&borrowed), "signature of north");
    assert_refused(south.submit(&generous), "signature of south");
    assert_eq!(cluster.row(TOTAL), "4,100");

    north.submit(&generous).unwrap();
    cluster.query(MAX_COST).fails(3, "from owner south\n");
    copy_folder(&cluster.path("f/party1/store"), &cluster.path("earlier"));
    set_policy(&cluster, "north", "").ok();
    assert_refused(north.submit(&generous), "this is paper 2 of north, and the parties await paper 4");
    cluster.query(MAX_COST).fails(3, "from owners north, south\n");

    cluster.kill("party1");
    copy_folder(&cluster.path("earlier"), &cluster.path("f/party1/store"));
    cluster.start_with("party1", "");
    eventually("the parties disagree", || cluster.query(MAX_COST).err.contains("the parties' stores disagree"));
}

#[test]
fn many_policies_of_the_largest_size_do_not_stop_queries() {
    let mut cluster = Cluster::bare(SCHEMA);
    let owners = Vec::from_iter((0..14).map(|owner| format!("owner{owner}")));
    let members = format!("--owners {} --analysts study", owners.join(","));
    cluster.call(&format!("init f --schema schema.sql {members} --base-port {}", cluster.port)).ok();
    cluster.start();
    let policy = format!("{SUMS}# {}", "x".repeat((256 << 10) - SUMS.len() - 2));
    for owner in &owners {
        set_policy(&cluster, owner, &policy).ok();
        cluster.upload(owner, "claims", "1,2").ok();
    }
    assert_eq!(cluster.row(TOTAL), "14,28");
}

#[test]
fn a_note_names_granted_owners_without_rows() {
    let cluster = governed(SUMS);
    assert!(!cluster.query(TOTAL).err.contains("no rows"));
    cluster.call("withdraw --home f/south claims").ok();
    assert!(cluster.query(TOTAL).err.contains("claims has no rows from south"));
}
