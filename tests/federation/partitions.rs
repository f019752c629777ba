//! Tables with an owner's column and partitions: what a query skips, who may see that, and how partitions change.

use std::fs;

use orq_engine::{Client, Options, Rows, Session, UploadOptions};
use serde_json::Value;

use super::cluster::{Cluster, Outcome, copy_folder};
use super::consent::{OPEN, approve, propose, run, set_policy};
use crate::banks::{self, Queries, reference, rows_of, sorted_lines};
use crate::owners::relax;

const PARTIES: [&str; 3] = ["party0", "party1", "party2"];

const SCHEMA: &str = "CREATE TABLE visits (
        site TEXT GENERATED ALWAYS AS (CURRENT_USER) STORED, day DATE NOT NULL, person INTEGER NOT NULL,
        PRIMARY KEY (site, day, person)
    ) PARTITION BY LIST (day);
    GRANT INSERT ON visits TO north, south;";
const ALL: &str = "SELECT count(*), sum(person) FROM visits";

fn public_to(members: &str) -> String {
    format!("{OPEN}{}", relax("values", r#""visits.day""#, members))
}

fn on_day(day: u32) -> String {
    format!("{ALL} WHERE day = DATE '2026-03-0{day}'")
}

impl Cluster {
    /// Starts a federation in which both owners make the day public. North has days 1 to 3, and south day 1.
    fn of_visits(is_trial: bool) -> Cluster {
        let mut cluster = Cluster::made(SCHEMA, "rep3");
        if !is_trial {
            cluster = cluster.without_trial();
        }
        cluster.start();
        for owner in ["north", "south"] {
            set_policy(&cluster, owner, &public_to(r#""*""#)).ok();
        }
        cluster.visits("north", &[(3, 4), (1, 1), (2, 2), (2, 3)]).ok();
        cluster.visits("south", &[(1, 1)]).ok();
        cluster
    }

    /// Uploads days of March with people. The name in `owner` may be followed by options.
    fn visits(&self, owner: &str, rows: &[(u32, u32)]) -> Outcome {
        let lines: String = rows.iter().map(|(day, person)| format!("2026-03-0{day},{person}\n")).collect();
        self.write("visits.csv", &format!("day,person\n{lines}"));
        self.call(&format!("upload --home f/{owner} visits visits.csv"))
    }

    fn withdraw_where(&self, condition: &str) -> Outcome {
        Outcome::of(self.command("withdraw --home f/north visits --where").arg(condition).spawn().unwrap())
    }

    /// Returns the last row of the answer, and the rows that the query has read.
    fn row_and_input(&self, sql: &str) -> (String, u64) {
        _ = fs::remove_file(self.path("stats"));
        let row = self.row(&format!("--stats stats {sql}"));
        let stats: Value = serde_json::from_slice(&fs::read(self.path("stats")).unwrap()).unwrap();
        (row, stats["input_rows"].as_u64().unwrap())
    }

    fn listed_uploads(&self, member: &str) -> String {
        self.call(&format!("status --home f/{member} --format json")).json()["uploads"].to_string()
    }
}

#[test]
fn skipping_parts_changes_no_answer() {
    const COMPARISONS: &[&str] = &[
        "@.day = DATE '2026-03-02'",
        "@.day IN (DATE '2026-03-01', DATE '2026-03-03')",
        "@.day < '2026-03-03'",
        "@.day + 1 > TIMESTAMP '2026-03-03 12:00'",
        "extract(day FROM @.day) % 2 = 0",
        "@.day IS NULL",
        "@.day IS NOT NULL",
        "@.bank = 'north'",
        "@.amount > 3",
    ];
    let owners = ["north", "south", "analyst"];
    let mut cluster = Cluster::bare(banks::SCHEMA);
    let members = "--owners north,south,analyst --analysts study,analyst";
    cluster.call(&format!("init f --schema schema.sql {members} --base-port {}", cluster.port)).ok();
    cluster.start();
    let open = |member: &str| Client::open(cluster.path(&format!("f/{member}")), Options::default()).unwrap();
    for (place, owner) in owners.into_iter().enumerate() {
        // South's rows are in one part, which every query reads.
        let columns = if owner == "south" { r#""cards.amount""# } else { r#""loans.day", "cards.day""# };
        let policy = [relax("values", columns, r#""*""#), relax("key_collisions", r#""cards.id""#, r#""*""#)];
        set_policy(&cluster, owner, &format!("{OPEN}{}", policy.concat())).ok();
        for table in banks::TABLES {
            open(owner).upload(table, Rows::Values(&rows_of(table, place, 8, 0)), UploadOptions::default()).unwrap();
        }
    }
    let mut analyst = open("analyst");
    let mut reference = reference(owners, 8);
    let mut queries = Queries::new(2, COMPARISONS);
    let mut skipping = 0;
    for _ in 0..35 {
        let sql = queries.query();
        let answer = analyst.run(&sql).unwrap_or_else(|error| panic!("{sql}: {error}")).remove(0);
        let wanted = reference.run(&sql).unwrap().remove(0);
        assert_eq!(sorted_lines(&answer.rows), sorted_lines(&wanted.rows), "{sql}");
        skipping += usize::from(answer.stats.input_rows < wanted.stats.input_rows);
    }
    assert!(skipping >= 14, "{skipping}");
}

#[test]
fn partitions_are_padded_skipped_replaced_and_withdrawn() {
    let cluster = Cluster::of_visits(false);
    assert_eq!(cluster.row_and_input(ALL), ("5,11".into(), 4 * 256));
    assert_eq!(cluster.row_and_input(&on_day(2)), ("2,5".into(), 256));
    assert_eq!(cluster.row_and_input(&format!("{ALL} WHERE day > current_date - 1")), ("0,".into(), 0));
    assert!(cluster.call("status --home f/study").ok().contains("at most 768 in 3 partitions"));
    assert!(cluster.query(&on_day(2)).err.contains("visits has no rows from south that pass"));
    let required = |sql: String| cluster.query(&format!("SET require_all_owners = on; {sql}"));
    required(on_day(1)).ok();
    required(on_day(2)).fails(3, "no rows from south");
    required(on_day(2) + " AND site = 'north'").ok();
    required(format!("{} UNION ALL {}", on_day(1), on_day(2))).fails(3, "no rows from south");

    cluster.visits("north --append", &[(4, 2), (2, 2)]).fails(2, "north uploaded before");
    cluster.visits("north --append", &[(4, 2), (2, 7)]).ok();
    let detach = |sql: &str| cluster.call(&format!("query --home f/study --detach {sql}")).ok();
    let fetch = |job: &str| cluster.call(&format!("fetch --home f/study --format csv {job}"));
    let jobs = [&on_day(1), &on_day(3), ALL].map(detach);
    for job in &jobs {
        fetch(job).ok();
    }
    cluster.visits("north --replace-partitions", &[(2, 2), (5, 9)]).ok();
    assert_eq!(cluster.row(ALL), "6,19");

    cluster.withdraw_where("person = 1").fails(2, "may read only day");
    cluster.withdraw_where("true) FROM visits WHERE (true").fails(2, "syntax error");
    assert!(cluster.withdraw_where("day < '2000-01-01'").err.contains("withdrew 0 rows"));
    assert!(cluster.withdraw_where("day < DATE '2026-03-03'").err.contains("withdrew 512 rows"));
    assert_eq!(cluster.row(ALL), "4,16");
    assert_eq!(cluster.list("f/party1/store/uploads").len(), 4);
    fetch(&jobs[0]).fails(2, "no result");
    assert_eq!(fetch(&jobs[1]).ok(), "count,sum\n1,4\n");
    fetch(&jobs[2]).fails(2, "no result");
}

#[test]
fn a_noisy_query_and_a_proposal_skip_partitions_and_spend_nothing_while_they_wait() {
    let cluster = Cluster::of_visits(true);
    let public = relax("values", r#""visits.day""#, r#""*""#);
    let noise = "[[noise]]\ntable = 'visits'\nperson = 'person'\nmax_rows = 1\nepsilon = 1\nbudget = 1\n";
    for owner in ["north", "south"] {
        set_policy(&cluster, owner, &format!("{OPEN}{noise}{public}")).ok();
    }
    let count = "SELECT count(*) FROM visits WHERE day = '2026-03-02'";
    cluster.query(&format!("SET require_all_owners = on; {count}")).fails(3, "no rows from south");
    assert_eq!(cluster.row_and_input(count).1, 2);
    cluster.query(count).fails(3, "budget");

    let template = format!("SET require_all_owners = on; {ALL} WHERE day = $day AND site = $site");
    let id = propose(&cluster, &format!("--param day:DATE --param site:TEXT {template}"));
    let shown = cluster.call(&format!("proposal show --home f/south {id}")).ok();
    assert!(shown.contains("south: has not decided") && shown.contains("visits.person: sum"), "{shown}");
    approve(&cluster, &["north"], &id, "");
    let run_on = |day: u32, site: &str| run(&cluster, &format!("{id} --param day=2026-03-0{day} --param site={site}"));
    run_on(1, "south").fails(3, "south");
    run_on(9, "north").fails(3, "no rows from north");
    assert!(run_on(2, "north").ok().ends_with("2,5\n"));
}

#[test]
fn partitions_show_only_to_those_whom_their_owner_names() {
    let cluster = Cluster::of_visits(true);
    assert!(cluster.listed_uploads("press").contains("2026-03-02"));
    set_policy(&cluster, "north", &public_to(r#""party0", "party1", "party2", "south", "study""#)).ok();
    assert_eq!(cluster.row_and_input(&on_day(2)), ("2,5".into(), 2));
    let listed = cluster.listed_uploads("press");
    assert!(!listed.contains("2026-03-02") && listed.matches("north").count() == 1, "{listed}");

    set_policy(&cluster, "north", OPEN).ok();
    assert_eq!(cluster.row_and_input(&on_day(2)), ("2,5".into(), 4));
    assert!(cluster.query(&on_day(2)).err.contains("all partitions of north in visits are read"));
    cluster.visits("north --replace-partitions", &[(2, 8)]).fails(3, "does not make visits.day public");
    cluster.withdraw_where("day = '2026-03-03'").ok();
    assert!(cluster.visits("north --append", &[(6, 1), (7, 1)]).err.contains("not split into partitions"));
    assert!(!cluster.manifest("party0").to_string().contains("2026-03-06"));
    cluster.withdraw_where("day = '2026-03-06'").fails(2, "not split into partitions");
    set_policy(&cluster, "north", &public_to(r#""*""#)).ok();
    cluster.visits("north --replace-partitions", &[(6, 8)]).fails(2, "not split into partitions");
    assert_eq!(cluster.row_and_input(&on_day(6)), ("1,1".into(), 2));
}

#[test]
fn a_stored_permutation_lasts_as_long_as_the_partitions_that_it_sorts() {
    let cluster = Cluster::of_visits(true);
    let people = |day: u32, step: u32| Vec::from_iter((0..300).map(|person| (day, person * step)));
    cluster.visits("north --replace", &[people(2, 1), people(3, 2), people(4, 3)].concat()).ok();
    let returning = |day: u32| {
        let visitors = |day| format!("SELECT person FROM visits WHERE day = '2026-03-0{day}'");
        cluster.row(&format!("SELECT count(*) FROM ({}) a WHERE person IN ({})", visitors(2), visitors(day)))
    };
    let stored = || cluster.list("f/party0/store/permutations");
    assert_eq!(returning(3), "150");
    let of_days_two_and_three = stored();
    assert!(!of_days_two_and_three.is_empty());
    assert_eq!(returning(4), "100");
    cluster.visits("north --replace-partitions", &people(4, 5)).ok();
    assert_eq!(stored(), of_days_two_and_three);
    assert_eq!([returning(3), returning(4)], ["150", "60"]);
    cluster.withdraw_where("day = '2026-03-02'").ok();
    assert!(stored().is_empty());
}

/// Each party is killed before it has prepared the change, after that, or after it has committed.
#[test]
fn a_kill_at_any_step_of_a_replacement_loses_nothing() {
    let mut cluster = Cluster::of_visits(true);
    copy_folder(&cluster.path("f"), &cluster.path("before"));
    cluster.visits("north --replace-partitions", &[(2, 20), (4, 40)]).ok();
    cluster.kill_all();
    copy_folder(&cluster.path("f"), &cluster.path("after"));
    for (steps, total) in
        [("rrr", "5,11"), ("prp", "5,11"), ("ppp", "5,11"), ("ppc", "5,66"), ("cpc", "5,66"), ("ccc", "5,66")]
    {
        for (party, step) in PARTIES.into_iter().zip(steps.chars()) {
            let store = cluster.path(&format!("f/{party}/store"));
            let saved = |state: &str| cluster.path(&format!("{state}/{party}/store"));
            // Both the old shares and the new are on the disk at each of these steps.
            copy_folder(&saved("before"), &store);
            copy_folder(&saved("after"), &store);
            if step == 'p' {
                fs::rename(store.join("manifest"), store.join("pending")).unwrap();
            }
            if step != 'c' {
                fs::copy(saved("before").join("manifest"), store.join("manifest")).unwrap();
            }
        }
        cluster.start();
        assert_eq!(cluster.row(ALL), total, "{steps}");
        cluster.call("status --home f/study --verify").ok();
        assert_eq!(cluster.list("f/party1/store/uploads").len(), if total == "5,11" { 4 } else { 5 });
        cluster.kill_all();
    }
}

#[test]
fn an_owner_whose_rows_are_not_read_is_neither_asked_nor_told() {
    let mut cluster = Cluster::of_visits(true);
    cluster.write("live.csv", "day,person\n2026-03-01,50\n");
    cluster.start_agent("south", "--append visits=live.csv");
    assert_eq!(
        cluster.row("SELECT site, sum(person) FROM visits WHERE day < '2026-03-02' GROUP BY 1 ORDER BY 1"),
        "south,51"
    );
    cluster.kill("south");
    set_policy(&cluster, "south", "require_approval = true").ok();
    assert_eq!(cluster.row("SELECT max(person) AS unseen FROM visits WHERE site = 'north'"), "4");
    let audit = |owner: &str| cluster.call(&format!("audit --home f/{owner}")).ok();
    assert!(audit("north").contains("unseen") && !audit("south").contains("unseen"));
    cluster.write("claimed.csv", "site,day,person\nsouth,2026-03-01,9\n");
    cluster.call("upload --home f/north --append visits claimed.csv").fails(2, "put 'north' in every row");
}
