//! Tests of online owners, which keep their rows and run the agent `orq-sql owner`.

use std::fs;

use serde_json::{Value, json};

use super::cluster::{Cluster, JOIN, SCHEMA, TOTAL, eventually};
use super::consent::{approve, governed, propose, run, set_policy};
use crate::owners::{grant, relax};

const TABLES: &str = r#""people.*", "claims.*""#;

impl Cluster {
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn start_agent(&mut self, member: &str, options: &str) {
        _ = fs::remove_file(self.path(&format!("{member}.log")));
        self.start_as(member, self.command(&format!("owner --home f/{member} {options}")));
        eventually("the agent stands by", || self.log(member).contains("standing by"));
    }

    /// Returns the last row of the answer, and the query's statistics.
    fn measured(&self, sql: &str) -> (String, Value) {
        _ = fs::remove_file(self.path("stats"));
        let row = self.row(&format!("--stats stats --network 0ms,1Mbit {sql}"));
        (row, serde_json::from_slice(&fs::read(self.path("stats")).unwrap()).unwrap())
    }
}

fn lines(header: &str, rows: impl Iterator<Item = String>) -> String {
    let mut text = format!("{header}\n");
    for row in rows {
        text += &row;
        text += "\n";
    }
    text
}

#[test]
fn live_and_uploaded_rows_mix() {
    let mut cluster = Cluster::loaded();
    cluster.write("claims.csv", "person,cost\n2,100\n");
    cluster.call("owner --home f/north claims=claims.csv").fails(2, "pass --replace or --append");
    cluster.start_agent("north", "--append claims=claims.csv");
    assert_eq!((cluster.row(TOTAL), cluster.row(JOIN)), ("5,200".into(), "4,160".into()));
    assert!(cluster.call("status --home f/study").ok().contains("at its agent"));

    // Each query sees the rows as they are, and no permutation of earlier ones.
    cluster.write("claims.csv", "person,cost\n9,7\n");
    assert_eq!(cluster.row(JOIN), "3,60");
    let job = cluster.call(&format!("query --home f/study --detach {TOTAL}")).ok();
    assert!(cluster.call(&format!("fetch --home f/study --format csv {job}")).ok().ends_with("5,107\n"));

    cluster.write("claims.csv", "person,cost\n1,a secret\n");
    let refused = cluster.query(TOTAL);
    assert!(!refused.err.contains("secret") && !cluster.log("party0").contains("secret"));
    refused.fails(1, "north: its agent has failed");
    assert!(cluster.log("north").contains("line 2, column cost"));

    cluster.kill("north");
    eventually("the agent is missed", || cluster.query(TOTAL).err.contains("its `orq-sql owner` is not running"));
    assert_eq!(cluster.row("SELECT count(*) FROM people"), "3");
    cluster.call("withdraw --home f/north claims").ok();
    assert_eq!(cluster.row(TOTAL), "2,70");
}

#[test]
fn agents_work_alone_and_leak_only_when_both_agree() {
    let mut cluster = Cluster::made(SCHEMA, "rep3");
    cluster.start();
    cluster.write("people.csv", &lines("id,name", (0..300).map(|id| format!("{id},n{}", id % 3))));
    let database = rusqlite::Connection::open(cluster.path("claims.sqlite")).unwrap();
    let rows = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 599) SELECT i AS person, 2 AS cost FROM n";
    database.execute_batch(&format!("CREATE TABLE claims AS {rows}")).unwrap();
    let keys = r#""people.id", "claims.person""#;
    cluster.write("strict.toml", &grant(TABLES));
    cluster.write("relaxed.toml", &(grant(TABLES) + &relax("join_matches", keys, r#""*""#)));
    cluster.start_agent("north", "--policy relaxed.toml people=people.csv");
    cluster.start_agent("south", "--policy strict.toml claims=claims.sqlite");

    let (row, stats) = cluster.measured(TOTAL);
    assert!(row == "600,1200" && stats["sharing_bytes"].as_u64().unwrap() < 1000, "{stats}");
    assert!(cluster.call(&format!("explain --home f/study {TOTAL}")).ok().contains("Aggregate @ south"));
    let (row, stats) = cluster.measured(JOIN);
    assert_eq!((&*row, &stats["revealed"]), ("300,600", &json!([])));

    // The agent holds to its own copy, whatever the parties have.
    cluster.call("policy set --home f/south relaxed.toml").ok();
    cluster.query(JOIN).fails(3, "the agent of south has another policy");
    cluster.kill("south");
    cluster.start_agent("south", "--policy relaxed.toml claims=claims.sqlite");
    let (row, stats) = cluster.measured(JOIN);
    let everyone = ["north", "party0", "party1", "party2", "south", "study"];
    assert_eq!((&*row, &stats["revealed"]), ("300,600", &json!([{ "what": "join_matches", "to": everyone }])));
    assert!(cluster.call("audit --home f/north").ok().contains("join_matches to north, party0"));

    // A trusted member needs no rows, and an agent outlasts a party's restart.
    cluster.write("trusting.toml", &(grant(TABLES) + &relax("values", keys, r#""audit""#)));
    cluster.kill("north");
    cluster.kill("south");
    cluster.start_agent("audit", "");
    cluster.start_agent("north", "--policy trusting.toml people=people.csv");
    cluster.start_agent("south", "--policy trusting.toml claims=claims.sqlite");
    cluster.kill("party0");
    cluster.start();
    eventually("the agents are back", || {
        ["audit", "north", "south"].iter().all(|agent| cluster.log(agent).matches("standing by").count() == 2)
    });
    let (row, stats) = cluster.measured(JOIN);
    assert_eq!((&*row, &stats["revealed"]), ("300,600", &json!([{ "what": "values", "to": ["audit"] }])));
}

#[test]
fn collisions_of_live_keys_are_capped() {
    let mut cluster = Cluster::made(SCHEMA, "dealer");
    cluster.start_with("dealer", "");
    cluster.start();
    cluster.upload("south", "people", "3,Cy").ok();
    cluster.write("people.csv", "id,name\n1,Ann\n");
    cluster.start_agent("north", "people=people.csv");
    assert_eq!(cluster.row("SELECT sum(id) FROM people"), "4");
    cluster.write("people.csv", "id,name\n3,Ann\n");
    let mut outcomes = std::iter::repeat_with(|| cluster.query("SELECT sum(id) FROM people")).take(20);
    outcomes.next().unwrap().fails(2, "must be unique");
    outcomes.find(|outcome| outcome.status != Some(2)).unwrap().fails(3, "max_key_collisions");
}

#[test]
fn a_padded_agent_shows_the_same_whatever_it_holds() {
    let mut cluster = Cluster::made(SCHEMA, "rep3");
    cluster.start();
    cluster.write("people.csv", "id,name\n0,Ann\n2,Bo\n");
    cluster.write("more.csv", "id,name\n3,Cy\n");
    cluster.write("claims.csv", "person,cost\n0,5\n3,7\n9,1\n");
    let refused = |options: &str, why: &str| {
        cluster.call(&format!("owner --home f/north {options} claims=claims.csv")).fails(2, why);
    };
    refused("--pad claims=2", "claims has 3 rows, which is more than --pad claims=2");
    refused("--pad people=9", "must name a table that this agent serves");
    refused("--pace soon", "expected seconds");
    let options = "--pad claims=40 --pad people=20 --pace 0.001 --log debug claims=claims.csv people=people.csv";
    cluster.start_agent("north", options);
    cluster.start_agent("south", "people=more.csv");

    let queries = [TOTAL, JOIN, "SELECT count(*), min(id) FROM people", "SELECT cost FROM claims WHERE person = 3"];
    let run = || {
        queries.map(|sql| {
            let (row, stats) = cluster.measured(&format!("--sort radix {sql}"));
            (row, ["input_rows", "sharing_bytes", "and_gates"].map(|figure| stats[figure].clone()))
        })
    };
    // The first query of a table also counts the bytes that listed its parts.
    cluster.row(JOIN);
    let few = run();
    assert_eq!(few.each_ref().map(|(row, _)| &**row), ["3,13", "2,12", "3,0", "7"]);
    assert_eq!(few[0].1[0], 40);
    cluster.write("people.csv", &lines("id,name", (4..24).map(|id| format!("{id},Di"))));
    cluster.write("claims.csv", &lines("person,cost", (0..40).map(|id| format!("{id},2"))));
    let many = run();
    assert_eq!(many.each_ref().map(|(row, _)| &**row), ["40,80", "21,42", "21,3", "2"]);
    assert_eq!(few.map(|(_, figures)| figures), many.map(|(_, figures)| figures));

    // Reading, the local step and sharing are each held, and so is a failure.
    let held = || cluster.log("north").matches("a step is held").count();
    let before = held();
    cluster.row(TOTAL);
    assert_eq!(held(), before + 3);
    cluster.write("claims.csv", &lines("person,cost", (0..4321).map(|id| format!("{id},2"))));
    let refused = cluster.query(TOTAL);
    assert!(!refused.err.contains("4321") && cluster.log("north").contains("4321 rows") && held() == before + 4);
    refused.fails(1, "north: its agent has failed");
}

#[test]
fn published_keys_are_on_record() {
    let mut cluster = Cluster::made(SCHEMA, "rep3");
    cluster.start();
    cluster.write("people.csv", &lines("id,name", (0..300).map(|id| format!("{id},n{}", id % 3))));
    cluster.write("claims.csv", &lines("person,cost", (100..500).map(|id| format!("{id},2"))));
    cluster.write("public.toml", &(grant(TABLES) + &relax("values", r#""claims.person""#, r#""*""#)));
    cluster.start_agent("north", "--policy public.toml --pad people=400 people=people.csv");
    cluster.start_agent("south", "--policy public.toml claims=claims.csv");
    let (row, stats) = cluster.measured(JOIN);
    let everyone = ["north", "party0", "party1", "party2", "south", "study"];
    assert_eq!((&*row, &stats["revealed"]), ("200,400", &json!([{ "what": "values", "to": everyone }])));
    let audit = cluster.call("audit --home f/south").ok();
    assert!(audit.contains("the keys of a join, in the rows that pass public filters, from claims.person"), "{audit}");
}

#[test]
fn outside_a_trial_an_agent_pads_and_paces_and_each_look_at_it_is_logged() {
    let mut cluster = governed(&grant(TABLES));
    cluster.write("claims.csv", "person,cost\n1,5\n");
    cluster.start_agent("north", "--replace --log debug claims=claims.csv");
    let explained = || cluster.call(&format!("explain --home f/study {TOTAL}")).ok();
    let before = explained();
    cluster.write("claims.csv", "person,cost\n1,5\n2,6\n");
    assert_eq!(explained(), before);
    let audit = cluster.call("audit --home f/north").ok();
    assert_eq!(audit.matches("study: an explanation, for which agents told their row counts").count(), 2, "{audit}");
    let (row, stats) = cluster.measured(TOTAL);
    assert_eq!((&*row, &stats["input_rows"]), ("4,81", &json!(512)));
    assert!(cluster.log("north").contains("a step is held"));
}

#[test]
fn an_approval_binds_the_leaks_that_it_showed() {
    let mut cluster = Cluster::made(SCHEMA, "rep3");
    cluster.start();
    cluster.write("people.csv", &lines("id,name", (0..300).map(|id| format!("{id},n{}", id % 3))));
    cluster.write("claims.csv", &lines("person,cost", (0..600).map(|id| format!("{id},2"))));
    cluster.start_agent("north", "--pace 0 people=people.csv");
    cluster.start_agent("south", "--pace 0 claims=claims.csv");
    let trust = |text: &str| ["north", "south"].map(|owner| set_policy(&cluster, owner, text).ok());
    trust("require_approval = true");
    let id = propose(&cluster, JOIN);
    let shown = |cluster: &Cluster, owner: &str| cluster.call(&format!("proposal show --home f/{owner} {id}")).ok();
    assert!(!shown(&cluster, "north").contains("values to"));
    approve(&cluster, &["north", "south"], &id, "");

    // The notary comes after the approval, and learns nothing until the owners have seen that and approved again.
    trust(&relax("values", r#""people.id", "claims.person""#, r#""audit""#));
    cluster.start_agent("audit", "--pace 0");
    let revealed = || {
        _ = fs::remove_file(cluster.path("stats"));
        assert!(run(&cluster, &format!("{id} --stats stats --network 0ms,1Mbit")).ok().ends_with("300,600\n"));
        serde_json::from_slice::<Value>(&fs::read(cluster.path("stats")).unwrap()).unwrap()["revealed"].clone()
    };
    assert_eq!(revealed(), json!([]));
    approve(&cluster, &["north", "south"], &id, "");
    assert_eq!(revealed(), json!([]));
    for owner in ["north", "south"] {
        assert!(shown(&cluster, owner).contains("May also reveal\n  values to audit"), "{}", shown(&cluster, owner));
    }
    approve(&cluster, &["north", "south"], &id, "");
    assert_eq!(revealed(), json!([{ "what": "values", "to": ["audit"] }]));
}
