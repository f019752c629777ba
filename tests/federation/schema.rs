//! A schema changes under stored rows, policies, approvals and budgets.

use std::fs;

use super::cluster::{Cluster, GRANTS, JOIN, SCHEMA, TOTAL, eventually, signal};
use super::consent::{approve, governed, propose, run, set_policy};

const FILE: &str = "f/party0/federation.toml";

/// Writes the schema into every home, and returns what the command said of it.
fn write_schema(cluster: &Cluster, schema: &str) -> String {
    fs::write(cluster.path("next.sql"), schema).unwrap();
    let outcome = cluster.call(&format!("federation schema {FILE} next.sql"));
    assert_eq!(outcome.status, Some(0), "{}", outcome.err);
    cluster.distribute(FILE);
    outcome.err
}

fn change(cluster: &Cluster, schema: &str) -> String {
    let said = write_schema(cluster, schema);
    for party in cluster.processes.values() {
        signal(party, "HUP");
    }
    eventually("the parties have it", || cluster.call("status --home f/study").status == Some(0));
    said
}

fn upload(cluster: &Cluster, owner: &str, table: &str, csv: &str) {
    fs::write(cluster.path("rows.csv"), csv).unwrap();
    cluster.call(&format!("upload --home f/{owner} {table} rows.csv")).ok();
}

const NARROW: &str = "CREATE TABLE t (id SMALLINT PRIMARY KEY CHECK (id BETWEEN 1 AND 9), gone INT,
    grade TEXT CHECK (grade IN ('b', 'd')), word TEXT NOT NULL CHECK (word IN ('ab', 'c')), name VARCHAR(2),
    pay INT CHECK (pay BETWEEN 5 AND 90), rate DECIMAL(3,1), few INT CHECK (few IN (2, 7)),
    step INT CHECK (step BETWEEN 3 AND 4), day DATE, yes BOOLEAN CHECK (yes = true));";
const MIDDLE: &str = "CREATE TABLE u (x INT);
    CREATE TABLE t (bonus INT CHECK (bonus BETWEEN 10 AND 20), id INT PRIMARY KEY CHECK (id BETWEEN 0 AND 99),
    grade TEXT CHECK (grade IN ('a', 'b', 'c', 'd')), word VARCHAR(3), name VARCHAR(2),
    pay INT CHECK (pay BETWEEN -5 AND 900), rate DECIMAL(3,1), few INT CHECK (few BETWEEN 0 AND 9),
    step INT CHECK (step IN (1, 3, 4)), day TIMESTAMP, yes BOOLEAN);";
const WIDE: &str = "CREATE TABLE t (bonus INT, id BIGINT PRIMARY KEY, grade VARCHAR(2), word VARCHAR(4),
    name VARCHAR(5), pay BIGINT, rate DECIMAL(6,3), few DOUBLE PRECISION, step INT, day TIMESTAMP, yes BOOLEAN, gone INT);";
const HEADER: &str = "id,grade,word,name,pay,rate,few,step,day,yes";
const FIRST: [&str; 3] = ["1,b,ab,zz,5,-1.5,2,3,1969-12-31,true", "4,,c,,,,,,,", "9,d,c,é,90,99.9,7,4,2027-01-01,true"];
const SECOND: [&str; 2] = ["0,a,,q,-5,0.1,0,1,2020-01-01 10:00:00,false", "50,,abc,,,,,,,"];
const THIRD: [&str; 2] = ["-7,d,c,zzzzz,90,0.001,7,-1,,true", "8,,,,,,,,,"];

#[test]
fn rows_of_three_definitions_give_the_answers_of_one() {
    let lines = |rows: &[&str], end: &str| String::from_iter(rows.iter().map(|row| format!("{row}{end}\n")));
    let mut queries = vec![
        "SELECT * FROM t ORDER BY id".to_owned(),
        "SELECT sum(pay), sum(rate), sum(few), sum(step), sum(bonus), avg(id), count(gone) FROM t".into(),
        "SELECT a.id, b.id FROM t a JOIN t b ON a.few = b.id + 6 ORDER BY 1, 2".into(),
    ];
    for column in HEADER.split(',').chain(["bonus"]) {
        queries.push(format!("SELECT {column}, count(*) FROM t GROUP BY 1 ORDER BY 1"));
    }
    let script = queries.join(";");
    for (protocol, options) in [("rep3", ""), ("rep4", "--pad 70"), ("dealer", "")] {
        let mut cluster = Cluster::made(NARROW, protocol);
        cluster.start();
        upload(&cluster, &format!("north {options}"), "t", &format!("{HEADER},gone\n{}", lines(&FIRST, ",6")));
        // The permutations that this stores must not serve other columns in the same places.
        cluster.query("SELECT count(*) FROM t a JOIN t b ON a.gone = b.id").ok();
        change(&cluster, MIDDLE);
        upload(&cluster, "south", "t", &format!("{HEADER},bonus\n{}", lines(&SECOND, ",15")));
        change(&cluster, WIDE);
        let header = format!("{HEADER},bonus,gone");
        upload(&cluster, "north --append", "t", &format!("{header}\n{}", lines(&THIRD, ",1,2")));

        let all = [lines(&FIRST, ",,"), lines(&SECOND, ",15,"), lines(&THIRD, ",1,2")].concat();
        fs::create_dir(cluster.path("data")).unwrap();
        fs::write(cluster.path("data/t.csv"), format!("{header}\n{all}")).unwrap();
        let wanted = cluster.call(&format!("run --schema next.sql --data data --format csv {script}")).ok();
        assert_eq!(cluster.query(&script).ok(), wanted, "{protocol}");
        cluster.call("status --home f/study --verify").ok();
        fs::write(cluster.path("rows.csv"), format!("{header}\n4,,,,,,,,,,,\n")).unwrap();
        cluster.call("upload --home f/north --append t rows.csv").fails(2, "must be unique");
    }
}

#[test]
fn orders_follow_their_columns_to_new_places() {
    let table = |columns: &str| format!("CREATE TABLE t ({columns}); CREATE INDEX i ON t (a);");
    let mut cluster = Cluster::made(&table("a SMALLINT NOT NULL, b SMALLINT NOT NULL, wide BIGINT"), "rep3");
    cluster.start();
    let rows = String::from_iter((0..300).map(|row| format!("{},{},0\n", row % 3, row * 7 % 5)));
    upload(&cluster, "north", "t", &format!("a,b,wide\n{rows}"));
    let groups = |column: &str| format!("SELECT count(*) FROM (SELECT {column} FROM t GROUP BY 1) g");
    let uses_order = |column: &str| cluster.call(&format!("explain --home f/study {}", groups(column))).ok();
    assert!(uses_order("a").contains("owner-orders"));
    assert_eq!(cluster.row(&groups("b")), "5");

    change(&cluster, &table("b SMALLINT NOT NULL, a SMALLINT NOT NULL"));
    assert!(uses_order("a").contains("owner-orders"));
    assert_eq!([cluster.row(&groups("a")), cluster.row(&groups("b"))], ["3", "5"]);
}

#[test]
fn a_narrowing_names_who_must_upload_again_and_deletes_nothing() {
    let cluster = Cluster::loaded();
    cluster.call("withdraw --home f/south people").ok();
    let narrow = SCHEMA.replace("VARCHAR(8)", "VARCHAR(3)");
    let said = change(&cluster, &narrow);
    assert!(said.contains("loses the rows of people, since name no longer") && said.contains(": north must"), "{said}");
    cluster.query(JOIN).fails(3, "north must upload people again");
    assert_eq!(cluster.row(TOTAL), "4,100");
    assert!(cluster.call("status --home f/study --verify").err.contains("north must upload people again"));
    cluster.upload("north --append", "people", "7,Di").fails(2, "--replace");

    change(&cluster, SCHEMA);
    assert_eq!(cluster.row(JOIN), "1,10");
    change(&cluster, &narrow);
    cluster.upload("south", "people", "3,Cy").ok();
    cluster.upload("north --replace", "people", "1,Ann").ok();
    assert_eq!(cluster.row(JOIN), "3,60");
}

#[test]
fn a_key_that_was_never_compared_across_owners_stays_in_doubt() {
    let table = |keys: &str| format!("CREATE TABLE t (a INT NOT NULL, b INT NOT NULL, {keys});");
    let mut cluster = Cluster::made(&table("UNIQUE (a), UNIQUE (b)"), "rep3");
    cluster.start();
    let policy = "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['select']\n\
                  [[relax]]\ncolumns = ['t.a']\nreveal = 'key_collisions'\nto = ['*']\n";
    for (owner, row) in [("north", "1,5"), ("south", "2,5")] {
        set_policy(&cluster, owner, policy).ok();
        upload(&cluster, owner, "t", &format!("a,b\n{row}\n"));
    }
    change(&cluster, &table("UNIQUE (b), UNIQUE (a)"));
    cluster.query("SELECT b, count(*) FROM t GROUP BY b").fails(2, "must be unique");
    assert_eq!(cluster.manifest("party0")["tables"]["t"]["unverified_keys"], serde_json::json!([0]));
}

#[test]
fn a_dropped_table_is_deleted_and_a_partial_schema_is_refused() {
    let cluster = Cluster::loaded();
    fs::write(cluster.path("more.sql"), "CREATE TABLE notes (x INT);").unwrap();
    let file = fs::read(cluster.path(FILE)).unwrap();
    cluster.call(&format!("federation schema {FILE} more.sql")).fails(2, "drops every table");
    assert!(
        cluster.call(&format!("federation schema {FILE} more.sql --dry-run")).err.contains("loses the table claims")
    );
    fs::write(cluster.path("slip.sql"), SCHEMA.replace("claims", "claim") + "GRANT INSERT ON claim TO nort;").unwrap();
    let slip = cluster.call(&format!("federation schema {FILE} slip.sql"));
    assert!(slip.err.contains("to nort, who is no owner"), "{slip:?}");
    slip.fails(2, "claim has the columns of claims");
    assert_eq!(fs::read(cluster.path(FILE)).unwrap(), file);

    change(&cluster, SCHEMA.lines().next().unwrap());
    eventually("the shares are gone", || cluster.list("f/party1/store/uploads").len() == 2);
    let log = cluster.call("audit --home f/north").ok();
    assert!(log.contains("claims is dropped"), "{log}");
    change(&cluster, SCHEMA);
    assert_eq!([cluster.row(TOTAL), cluster.row("SELECT count(*) FROM people")], ["0,", "3"]);
}

#[test]
fn approvals_and_policies_outlast_what_does_not_touch_them() {
    let cluster = governed("require_approval = true\n[[block]]\ncolumns = ['people.name']\noperations = ['group']\n");
    let everything = "SELECT * FROM claims ORDER BY cost";
    let ids = [TOTAL, everything, JOIN].map(|sql| propose(&cluster, sql));
    for id in &ids {
        approve(&cluster, &["north", "south"], id, "--runs 9");
    }
    let schema = SCHEMA.replace(", name VARCHAR(8)", "").replace("id INTEGER", "id BIGINT");
    let schema = format!("CREATE TABLE first (x INT);\n{}", schema.replace("cost INTEGER", "note TEXT, cost INTEGER"));
    change(&cluster, &(schema + GRANTS));
    assert_eq!(run(&cluster, &ids[0]).ok(), "count,sum\n4,100\n");
    assert_eq!(cluster.row(TOTAL), "4,100");
    run(&cluster, &ids[1]).fails(3, "the schema has changed");
    run(&cluster, &ids[2]).fails(3, "the schema has changed");
    assert!(cluster.call("proposal list --home f/north").ok().contains("approved, but the schema has changed"));
    cluster.query(everything).fails(3, "refused by policy");
    change(&cluster, &format!("{SCHEMA}{GRANTS}"));
    run(&cluster, &ids[1]).fails(3, "the schema has changed");
}

#[test]
fn a_drop_raises_no_budget_and_lifts_no_rule() {
    let cluster = Cluster::loaded();
    let noise = |table: &str, person: &str, budget: u32| {
        format!("[[noise]]\ntable = '{table}'\nperson = '{person}'\nmax_rows = 1\nepsilon = 1\nbudget = {budget}\n")
    };
    let grant = "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['count']\n";
    set_policy(&cluster, "north", &(grant.to_owned() + &noise("people", "id", 2) + &noise("claims", "person", 9))).ok();
    let count = "SELECT count(cost) FROM claims";
    cluster.query(count).ok();
    let claims = "CREATE TABLE claims (person INTEGER NOT NULL, cost INTEGER NOT NULL);";
    change(&cluster, claims);
    cluster.query(count).ok();
    cluster.query(count).fails(3, "budget");

    change(&cluster, "CREATE TABLE claims (cost INTEGER NOT NULL);");
    cluster.query(count).fails(3, "the policy of north no longer fits the schema");
    change(&cluster, "CREATE TABLE claims (person INTEGER, cost INTEGER NOT NULL);");
    cluster.query(count).fails(3, "it has lapsed");
}

#[test]
fn a_column_that_comes_back_is_not_covered_by_an_earlier_policy() {
    let cluster = Cluster::loaded();
    set_policy(&cluster, "north", "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['select']\n").ok();
    change(&cluster, &SCHEMA.replace(", name VARCHAR(8)", ""));
    change(&cluster, SCHEMA);
    cluster.query("SELECT name FROM people").fails(3, "came later");
}

#[test]
fn a_later_definition_neither_draws_a_block_away_nor_inherits_a_grant() {
    let table = |columns: &str| format!("CREATE TABLE t (pay INT, {columns});");
    let owner = "o TEXT GENERATED ALWAYS AS (CURRENT_USER) STORED";
    let mut cluster = Cluster::made(&table(owner), "rep3");
    cluster.start();
    let policy = "[[grant]]\ncolumns = ['t.*']\nto = ['*']\nuses = ['select']\n\
                  [[block]]\ncolumns = ['t.Pay']\noperations = ['select']\n";
    set_policy(&cluster, "north", policy).ok();
    upload(&cluster, "north", "t", "pay\n7\n");
    assert_eq!(cluster.row("SELECT o FROM t"), "north");
    change(&cluster, &table(&format!("{owner}, \"Pay\" INT")));
    cluster.query("SELECT pay FROM t").fails(3, "could be taken for t.Pay");
    change(&cluster, &table("o TEXT"));
    cluster.query("SELECT o FROM t").fails(3, "came later");
    assert!(change(&cluster, &table(owner)).contains("loses the column t.o"));
}

#[test]
fn consent_to_discard_covers_only_the_file_of_that_day() {
    let mut cluster = Cluster::loaded();
    let restart = |cluster: &mut Cluster| {
        cluster.kill_all();
        for party in ["party0", "party1", "party2"] {
            cluster.start_with(party, "--discard-unlisted");
        }
        cluster.start();
    };
    restart(&mut cluster);
    change(&cluster, &SCHEMA.replace("VARCHAR(8)", "VARCHAR(3)"));
    cluster.query(JOIN).fails(3, "north, south must upload people again");
    restart(&mut cluster);
    assert_eq!(cluster.row(JOIN), "0,");
}

/// A kill leaves each party before the change, with it prepared, or with it committed. None commits before all have
/// prepared.
#[test]
fn a_kill_at_each_step_of_a_change_loses_nothing() {
    let mut cluster = Cluster::loaded();
    let manifest_of = |cluster: &Cluster, party: usize| cluster.path(&format!("f/party{party}/store/manifest"));
    let before = fs::read(manifest_of(&cluster, 0)).unwrap();
    change(&cluster, &SCHEMA.replace(", name VARCHAR(8)", "").replace("cost INTEGER", "note TEXT, cost BIGINT"));
    let after = fs::read(manifest_of(&cluster, 0)).unwrap();
    assert_ne!(before, after);
    for states in ["bbb", "pbb", "bpp", "ppp", "cpp", "pcc"] {
        cluster.kill_all();
        for (party, state) in states.chars().enumerate() {
            let manifest = manifest_of(&cluster, party);
            fs::write(&manifest, if state == 'c' { &after } else { &before }).unwrap();
            if state == 'p' {
                fs::write(manifest.with_file_name("pending"), &after).unwrap();
            }
        }
        cluster.start();
        assert_eq!([cluster.row(JOIN), cluster.row("SELECT count(note) FROM claims")], ["3,60", "0"], "{states}");
    }

    // One party is killed between getting the file and reading it.
    write_schema(&cluster, SCHEMA.replace("cost INTEGER", "cost DECIMAL(30,2)").as_str());
    signal(&cluster.processes["party0"], "HUP");
    signal(&cluster.processes["party1"], "HUP");
    cluster.kill("party2");
    cluster.start();
    assert_eq!([cluster.row(JOIN), cluster.row("SELECT count(name) FROM people")], ["3,60.00", "0"]);
    cluster.call("audit --home f/north").ok();
}
