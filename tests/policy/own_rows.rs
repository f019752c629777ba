//! The owner's column, and queries that read only some owners' rows.

use std::fs;

use orq_engine::{Answer, Engine, Options, Rule, Scheme, SortChoice, Value};
use rand::RngExt;

use super::{assert_refused, grant, inexact_grant, rows, threshold};
use crate::banks::{Queries, SCHEMA, TABLES, reference, rows_of, sorted_lines};
use crate::support::{in_blocks, options, orq_sql};

const OWNERS: [&str; 3] = ["analyst", "beta", "gamma"];
const CLOSED: &str = "require_approval = true";
const ROWS: usize = 6;

const COMPARISONS: &[&str] = &[
    "@.bank = current_user",
    "@.bank = current_user",
    "'beta' = @.bank",
    "@.bank <> 'gamma'",
    "@.bank IN (current_user, 'beta')",
    "@.bank NOT IN ('beta', 'gamma')",
    "@.bank IS DISTINCT FROM 'gamma'",
    "@.bank IS NULL",
    "@.bank > 'b'",
    "@.amount > 3",
];

/// Returns an engine in which each owner has so many rows, made from its seed.
fn banks(mut options: Options, counts_and_seeds: [(usize, u64); 3]) -> Engine {
    options.sort = SortChoice::Radix;
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    engine.over(orq_net::memory(4));
    for table in TABLES {
        for (place, (count, seed)) in counts_and_seeds.into_iter().enumerate() {
            engine.add_rows(table, OWNERS[place], &rows_of(table, place, count, seed)).unwrap();
        }
    }
    engine
}

fn governed(policy: &str) -> Engine {
    let mut options = Options::default();
    options.policy = Some(policy.into());
    banks(options, [(ROWS, 0); 3])
}

fn answer(engine: &mut Engine, sql: &str) -> Answer {
    engine.run(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).remove(0)
}

#[test]
fn an_owner_that_is_not_asked_changes_neither_the_answer_nor_the_traffic() {
    let mut queries = Queries::new(1, COMPARISONS);
    let mut reference = reference(OWNERS, ROWS);
    let mut closed = governed(CLOSED);
    let mut unasked = 0;
    for case in 0..40 {
        let sql = queries.query();
        let mut options = if case % 8 == 7 { in_blocks(Scheme::Rep3, 64) } else { options(Scheme::Rep3) };
        options.federated = case % 3 == 2;
        if case % 2 == 1 {
            options.disabled = Rule::ALL.iter().copied().filter(|_| queries.random.random_bool(0.3)).collect();
        }
        // Without decorrelation, a correlated subquery cannot run at all.
        if banks(options.clone(), [(ROWS, 0); 3]).explain(&sql).is_err() {
            options.disabled.clear();
        }
        let first = answer(&mut banks(options.clone(), [(ROWS, 0); 3]), &sql);
        assert_eq!(sorted_lines(&first.rows), sorted_lines(&answer(&mut reference, &sql).rows), "{sql}");

        let refusal = closed.explain(&sql).err().map(|error| error.to_string()).unwrap_or_default();
        let others = OWNERS.map(|owner| if owner == "analyst" || refusal.contains(owner) { (ROWS, 0) } else { (9, 1) });
        if others != [(ROWS, 0); 3] {
            unasked += 1;
            let second = answer(&mut banks(options, others), &sql);
            assert_eq!(sorted_lines(&first.rows), sorted_lines(&second.rows), "{sql}");
            let traffic = |answer: Answer| (answer.stats.bytes_sent, answer.stats.rounds, answer.stats.sharing_bytes);
            assert_eq!(traffic(first), traffic(second), "{sql}");
        }
    }
    assert!((10..35).contains(&unasked), "{unasked} queries left an owner out");
}

#[test]
fn only_a_filter_that_keeps_other_owners_out_spares_their_consent() {
    let mut engine = governed(CLOSED);
    for sql in [
        "SELECT * FROM mine",
        "SELECT bank, sum(amount) FROM loans GROUP BY bank HAVING bank = 'analyst'",
        "SELECT * FROM loans a JOIN cards b USING (bank, id) WHERE bank = current_user",
        "SELECT * FROM mine a LEFT JOIN cards b ON a.id = b.id AND b.bank = session_user",
        "SELECT * FROM cards a WHERE bank = current_user AND id IN (SELECT id FROM loans WHERE bank = a.bank)",
        "SELECT * FROM (SELECT *, rank() OVER (PARTITION BY bank ORDER BY id) FROM loans) a WHERE bank = current_user",
        "SELECT * FROM daily WHERE bank = current_user",
    ] {
        assert_eq!(rows(&mut engine, sql), rows(&mut reference(OWNERS, ROWS), sql), "{sql}");
    }
    for sql in [
        "SELECT * FROM loans WHERE bank = current_user OR amount > 0",
        "SELECT * FROM loans a LEFT JOIN mine b ON a.id = b.id AND a.bank = current_user",
        "SELECT * FROM mine a LEFT JOIN cards b ON a.id = b.id WHERE b.bank = current_user OR b.bank IS NULL",
        "SELECT * FROM mine a FULL JOIN cards b ON a.id = b.id AND b.bank = current_user",
        "SELECT * FROM (SELECT *, rank() OVER (ORDER BY id) FROM loans) a WHERE bank = current_user",
        "SELECT * FROM (SELECT * FROM loans ORDER BY id LIMIT 3) a WHERE bank = current_user",
        "SELECT min(bank) FROM loans HAVING min(bank) = current_user",
        "SELECT * FROM mine WHERE id IN (SELECT id FROM loans)",
    ] {
        assert_refused(&mut engine, sql, "gamma");
    }
}

#[test]
fn a_scan_of_own_rows_is_free_beside_a_scan_of_all() {
    let sql = "SELECT id, amount FROM mine WHERE amount > (SELECT avg(amount) FROM loans)";
    let usual = rows(&mut reference(OWNERS, ROWS), sql);
    assert!(!usual.is_empty());
    let mut engine = governed(&(grant("loans.amount", "avg") + &threshold("loans", "id", 3)));
    assert_eq!(rows(&mut engine, sql), usual);
    assert_refused(&mut engine, &sql.replace("mine", "loans"), "beta");

    let noise = "[[noise]]\ntable = 'cards'\nperson = 'id'\nepsilon = 1\nbudget = 1\n";
    let mut engine = governed(&(inexact_grant("cards.*", "count filter") + noise));
    let count = |bank: &str| format!("SELECT count(*) FROM cards WHERE bank = '{bank}'");
    assert!(answer(&mut engine, &count("beta")).noise.is_some());
    assert_refused(&mut engine, &count("beta"), "budget");
    assert!(answer(&mut engine, &count("gamma")).noise.is_some());
    assert_eq!(rows(&mut engine, &count("analyst")), ["6"]);
}

#[test]
fn a_scan_passes_over_many_scattered_parts() {
    let mut engine = Engine::new(SCHEMA, Options::default()).unwrap();
    engine.over(orq_net::memory(4));
    for owner in 0..70 {
        engine.add_rows("loans", &format!("b{owner}"), &[vec![1.into(), Value::Null, owner.into()]]).unwrap();
    }
    let odd = Vec::from_iter((1..70).step_by(2).map(|owner| format!("'b{owner}'"))).join(", ");
    let sql = format!("SELECT bank FROM loans WHERE bank IN ({odd}) AND amount > (SELECT max(amount) - 4 FROM loans)");
    assert_eq!(rows(&mut engine, &sql), ["b67", "b69"]);
}

#[test]
fn a_database_need_not_name_its_owner_and_cannot_name_another() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("t")).unwrap();
    let database = |owner: &str, sql: &str| {
        let path = folder.path().join(format!("t/{owner}.sqlite"));
        rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
    };
    database("north", "CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1), (2)");
    database("south", "CREATE TABLE t (id INTEGER, who TEXT); INSERT INTO t VALUES (1, 'south')");
    let schema = "CREATE TABLE t (who TEXT GENERATED ALWAYS AS (CURRENT_USER) STORED, id INT, PRIMARY KEY (who, id))";
    let engines = [false, true].map(|federated| {
        let mut options = Options::default();
        options.federated = federated;
        let mut engine = Engine::new(schema, options).unwrap();
        engine.use_folder(folder.path());
        assert_eq!(rows(&mut engine, "SELECT who, sum(id) FROM t GROUP BY 1"), ["north 3", "south 1"]);
        assert_eq!(rows(&mut engine, "SELECT count(*) FROM t WHERE who = 'north' AND id > 1"), ["1"]);
        engine
    });
    database("south", "INSERT INTO t VALUES (7, 'north')");
    for mut engine in engines {
        let error = engine.run("SELECT sum(id) FROM t").unwrap_err().to_string();
        assert!(error.contains("put 'south' in every row"), "{error}");
    }
}

#[test]
fn a_key_is_checked_among_the_owners_that_are_read() {
    let mut engine = banks(Options::default(), [(ROWS, 0); 3]);
    engine.add_rows("cards", "gamma", &rows_of("cards", 0, 1, 0)).unwrap();
    let sql = "SELECT count(*) FROM cards a JOIN cards b USING (id)";
    assert_eq!(rows(&mut engine, &format!("{sql} WHERE a.bank <> 'gamma' AND b.bank <> 'gamma'")), ["12"]);
    assert!(engine.run(sql).unwrap_err().to_string().contains("must be unique"));
    let plan = engine.explain("SELECT count(*) FROM loans a JOIN loans b USING (bank, id)").unwrap().remove(0);
    assert!(!plan.text().contains("Key check"), "{}", plan.text());
}

#[test]
fn a_file_need_not_name_its_owner_and_cannot_name_another() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let schema = "CREATE TABLE t (who VARCHAR(5) GENERATED ALWAYS AS (CURRENT_USER) STORED, id INT, UNIQUE (who, id));";
    write("schema.sql", &format!("{schema} GRANT INSERT ON t TO north, south, west;"));
    fs::create_dir(folder.path().join("t")).unwrap();
    write("t/north.csv", "id\n1\n2\n");
    write("t/south.csv", "id,who\n1,south\n");
    let call = |words: &str, last: &str| orq_sql(folder.path(), &Vec::from_iter(words.split(' ').chain([last])), "");
    let run = |sql: &str| call("run --schema schema.sql --data . --format csv", sql);
    let by_owner = run("SELECT who, count(*) FROM t GROUP BY 1 ORDER BY 1");
    assert_eq!(by_owner.out, "who,count\nnorth,2\nsouth,1\n");
    assert!(by_owner.err.contains("t has no rows from west"), "{}", by_owner.err);
    assert_eq!(run("SET require_all_owners = on; SELECT count(*) FROM t").status, 3);
    assert_eq!(run("SET require_all_owners = on; SELECT count(*) FROM t WHERE who <> 'west'").out, "count\n3\n");
    assert_eq!(call("validate --schema schema.sql", "t/north.csv").status, 0);

    write("t/south.csv", "id,who\n1,south\n2,north\n");
    let refused = run("SELECT count(*) FROM t");
    assert!(refused.status == 2 && refused.err.contains("line 3, column who: the column names each row's owner"));
    assert!(call("validate --schema schema.sql", "t/south.csv").out.contains("both 'north' and 'south'"));
    write("t/south.csv", "id\n1\n1\n");
    assert!(run("SELECT count(*) FROM t").err.contains("the key (id) = (1) must be unique"));
    fs::rename(folder.path().join("t/north.csv"), folder.path().join("t/northern.csv")).unwrap();
    write("t/south.csv", "id\n1\n");
    assert!(run("SELECT count(*) FROM t").err.contains("at most 5"));

    for (from, to, fault) in [
        ("VARCHAR(5)", "INT", "must be text"),
        ("(CURRENT_USER)", "(id + 1)", "only as CURRENT_USER"),
        ("id INT", "id INT CHECK (who <> 'x')", "no CHECK can use it"),
        ("id))", "id)) PARTITION BY LIST (day)", "no column named \"day\""),
    ] {
        let error = Engine::new(&schema.replace(from, to), Options::default()).err().unwrap();
        assert!(error.to_string().contains(fault), "{error}");
    }
}
