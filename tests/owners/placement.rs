//! Tests of the steps that are placed at an owner, which runs them alone and leaks nothing.

use orq_engine::{Engine, ErrorKind, Scheme, Value};

use super::grant;
use crate::support::{options, orq_sql};

const SCHEMA: &str =
    "CREATE TABLE sales (id INTEGER, shop INTEGER NOT NULL CHECK (shop BETWEEN 1 AND 4), price INTEGER);
                      CREATE TABLE items (id INTEGER PRIMARY KEY, weight INTEGER);";

fn engine(rows: i64, policy: Option<String>, parts: &[(&str, &str)]) -> Engine {
    let mut options = options(Scheme::Rep3);
    options.federated = true;
    options.policy = policy;
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    engine.over(orq_net::memory(4));
    for &(table, owner) in parts {
        let row = |id: i64| match table {
            "sales" => vec![id.into(), (1 + id % 4).into(), 2.into()],
            _ => vec![id.into(), 3.into()],
        };
        engine.add_rows(table, owner, &Vec::from_iter((0..rows).map(row))).unwrap();
    }
    engine
}

/// Returns the answer at 2,000 rows, and checks that twice as many would make the members send only a little more.
fn stays_local(sql: &str, parts: &[(&str, &str)]) -> Vec<Vec<Value>> {
    let [few, many] = [2000, 4000].map(|rows| engine(rows, None, parts).run(sql).unwrap().remove(0));
    let sent = |stats: &orq_engine::Stats| stats.sharing_bytes + stats.bytes_sent.iter().sum::<u64>();
    assert!(sent(&many.stats) * 4 < sent(&few.stats) * 5 && many.stats.revealed.is_empty(), "{sql}");
    few.rows
}

#[test]
fn owners_aggregate_first() {
    let parts = [("sales", "north"), ("sales", "south")];
    assert_eq!(stays_local("SELECT count(*), sum(shop) FROM sales", &parts), [[4000.into(), 10_000.into()]]);
    let sql = "SELECT shop, sum(price), max(id) FROM sales WHERE id < 1000 GROUP BY shop HAVING shop = 2";
    assert_eq!(stays_local(sql, &parts), [[2.into(), 1000.into(), 997.into()]]);
}

#[test]
fn an_owner_joins_its_own_tables() {
    let sql = "SELECT sum(price * weight) FROM sales JOIN items USING (id)";
    assert_eq!(stays_local(sql, &[("sales", "north"), ("items", "north")]), [[12_000.into()]]);
}

#[test]
fn owners_sort_their_runs_and_the_parties_merge_them() {
    let mut options = options(Scheme::Rep3);
    options.federated = true;
    options.sort = orq_engine::SortChoice::Network;
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    let sales = Vec::from_iter((0..600).map(|row| vec![(row * 7 % 400).into(), 1.into(), row.into()]));
    engine.add_rows("sales", "north", &sales).unwrap();
    engine.add_rows("items", "south", &Vec::from_iter((0..300).rev().map(|id| vec![id.into(), id.into()]))).unwrap();
    let sql = "SELECT sum(price * weight) FROM sales JOIN items USING (id)";
    let text = engine.explain(sql).unwrap()[0].text();
    assert!(["merge of", "sorted at north", "sorted at south"].iter().all(|words| text.contains(words)), "{text}");
    let wanted: i64 = (0..600).filter(|row| row * 7 % 400 < 300).map(|row| row * (row * 7 % 400)).sum();
    let answer = engine.run(sql).unwrap().remove(0);
    assert_eq!((answer.rows, answer.stats.revealed), (vec![vec![wanted.into()]], Vec::new()));
}

#[test]
fn explain_names_who_runs_each_step() {
    let mut engine = engine(2000, None, &[("sales", "north"), ("sales", "south")]);
    let text = engine.explain("SELECT shop, sum(price) FROM sales GROUP BY shop").unwrap()[0].text();
    assert!(text.contains("Aggregate @ north, south") && text.contains("Share"), "{text}");
}

#[test]
fn the_analyst_sorts_what_online_owners_give() {
    let sql = "SELECT id, -price AS less FROM sales WHERE id < 3 ORDER BY id DESC";
    let mut engine = engine(2000, None, &[("sales", "north"), ("sales", "south")]);
    assert!(engine.explain(sql).unwrap()[0].text().contains("the analyst sorts"));
    assert_eq!(engine.run(sql).unwrap()[0].rows, [2, 2, 1, 1, 0, 0].map(|id| [id.into(), (-2).into()]));
}

#[test]
fn keys_are_checked_across_owners() {
    let error = engine(10, None, &[("items", "north"), ("items", "south")]).run("SELECT count(*) FROM items");
    assert!(error.unwrap_err().to_string().contains("must be unique"));
}

#[test]
fn policies_bind_owners_that_are_online() {
    let threshold = "exact = true\n[[threshold]]\ntable = \"sales\"\ndistinct = \"id\"\nat_least = 3\n";
    let mut engine = engine(10, Some(grant(r#""sales.*""#) + threshold), &[("sales", "north"), ("sales", "south")]);
    // Both owners have the same three people in the first two shops, and the same two in the others.
    let answers = engine.run("SELECT shop, count(*) FROM sales GROUP BY shop ORDER BY shop").unwrap();
    assert_eq!(answers[0].rows, [[1.into(), 6.into()], [2.into(), 6.into()]]);
    assert_eq!(engine.run("SELECT max(weight) FROM items").unwrap_err().kind(), ErrorKind::Refused);
}

#[test]
fn the_benchmark_has_the_same_answers_however_it_is_run() {
    let folder = tempfile::tempdir().unwrap();
    let run = |args: &[&str]| {
        let outcome = orq_sql(folder.path(), args, "");
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome.out
    };
    run(&["federated", "gen", ".", "--rows", "400"]);
    let sql = String::from_iter(orq_workloads::federated::QUERIES.iter().map(|(_, sql)| *sql));
    let plain = ["run", "--schema", "schema.sql", "--data", ".", "--format", "csv", "--", &sql];
    let wanted = run(&plain);
    let (start, end) = plain.split_at(1);
    assert_eq!(run(&[start, &["--federated"], end].concat()), wanted);
    assert_eq!(run(&[start, &["--federated", "--policy", "consent.toml"], end].concat()), wanted);
}
