//! Materialized views give the answers of plain ones, and are computed once.

use orq_engine::{Engine, ErrorKind, Options, Scheme, Value};

use super::{fails, rows, tables};
use crate::support::{engine_with, in_blocks, options, orq_sql};

const SCHEMA: &str = "
    CREATE TABLE people (id INTEGER PRIMARY KEY, name VARCHAR(24), born DATE);
    CREATE TABLE claims (person INTEGER NOT NULL, cost DECIMAL(8,2), kind SMALLINT CHECK (kind BETWEEN 0 AND 3));
    CREATE MATERIALIZED VIEW totals AS
        SELECT id, name, born, sum(cost) AS total, count(kind) AS n, sum(cost) / 3 AS third, max(kind) > 1 AS high,
               'all' AS tag, NULL AS nothing
        FROM people LEFT JOIN claims ON id = person GROUP BY id, name, born;
    CREATE MATERIALIZED VIEW pairs AS
        SELECT a.cost AS low, b.cost AS high, a.kind FROM claims a JOIN claims b ON a.kind = b.kind AND a.cost < b.cost;
    CREATE MATERIALIZED VIEW nested AS SELECT name, total FROM totals WHERE n > 0;
    CREATE MATERIALIZED VIEW ordered AS SELECT name FROM people ORDER BY born DESC;
    CREATE MATERIALIZED VIEW risky AS SELECT person, CAST(cost AS DECIMAL(3,2)) AS small FROM claims;
    CREATE VIEW above AS SELECT id + 1 AS next, total FROM totals";

fn engines(options: Options) -> [Engine; 2] {
    [SCHEMA, &SCHEMA.replace("MATERIALIZED ", "")].map(|schema| engine_with(schema, &tables(), options.clone()))
}

fn bytes(engine: &mut Engine, sql: &str) -> u64 {
    engine.run(sql).unwrap()[0].stats.bytes_sent.iter().sum()
}

#[test]
fn a_view_gives_the_same_answers_when_it_is_built_and_when_it_is_read() {
    let queries = [
        "SELECT * FROM totals ORDER BY id",
        "SELECT name, total FROM totals WHERE high OR total IS NULL ORDER BY id",
        "SELECT round(third * 1000000, 6) FROM totals ORDER BY id",
        "SELECT a.id, b.total FROM totals a JOIN totals b ON a.id = b.id + 1 ORDER BY 1",
        "SELECT person, (SELECT total FROM totals WHERE id = person) FROM claims ORDER BY 1",
        "SELECT kind, count(*), sum(high - low) FROM pairs GROUP BY kind ORDER BY 1",
        "SELECT name, total, next FROM nested JOIN above USING (total) ORDER BY 2",
        "SELECT * FROM ordered",
        "SELECT person FROM risky ORDER BY 1",
    ];
    for options in [options(Scheme::Rep3), options(Scheme::Two), in_blocks(Scheme::Rep4, 3)] {
        let [mut kept, mut plain] = engines(options);
        for sql in queries {
            let wanted = rows(plain.run(sql));
            for _ in 0..2 {
                assert_eq!(rows(kept.run(sql)), wanted, "{sql}");
            }
        }
    }
}

#[test]
fn a_view_serves_other_queries_until_its_rows_change() {
    let [mut kept, mut plain] = engines(options(Scheme::Rep3));
    let sql = "SELECT sum(total) FROM totals WHERE n = 2";
    for engine in [&mut kept, &mut plain] {
        engine.add_rows("claims", "east", &vec![vec![4.into(), 1.into(), 0.into()]; 300]).unwrap();
        assert_eq!(rows(engine.run("SELECT max(n) FROM totals")), "300");
        assert_eq!(rows(engine.run(sql)), "37.75");
    }
    let stored = bytes(&mut kept, sql);
    assert!(3 * stored < bytes(&mut plain, sql));
    assert!(3 * bytes(&mut kept, "SELECT sum(n) FROM totals") < bytes(&mut plain, "SELECT sum(n) FROM totals"));

    kept.add_rows("claims", "west", &[vec![2.into(), 100.into(), Value::from(3)]]).unwrap();
    assert_eq!(rows(kept.run(sql)), "137.75");
    assert!(bytes(&mut kept, sql) < 2 * stored);
}

/// Each of 200 rows has a key in common with itself and one other.
fn with_pairs(view: &str) -> Engine {
    let schema =
        format!("CREATE TABLE t (k INTEGER NOT NULL, v INTEGER NOT NULL); CREATE MATERIALIZED VIEW m AS {view}");
    let data = Vec::from_iter((0..200).map(|row| vec![Value::from(row / 2), Value::from(row)]));
    engine_with(&schema, &[("t", data)], options(Scheme::Rep3))
}

#[test]
fn a_bound_holds_only_for_the_pairs_that_the_plain_view_would_form() {
    let mut engine = with_pairs("SELECT a.v AS x, b.v AS y FROM t a JOIN t b ON a.k = b.k");
    let mut within_five = |sql: &str| engine.run(&format!("SET max_join_rows = 5; {sql}"));
    assert_eq!(rows(within_five("SELECT max(x * y) FROM m WHERE x < 2")), "1");
    assert_eq!(rows(within_five("SELECT count(*) FROM m")), "400");
    fails(within_five("SELECT max(x * y) FROM m"), ErrorKind::Refused, "max_join_rows");
}

#[test]
fn a_view_whose_pairs_each_query_needs_is_kept_with_its_failure() {
    let mut engine = with_pairs("SELECT a.v AS x, max(a.v * b.v) AS best FROM t a JOIN t b ON a.k = b.k GROUP BY a.v");
    let within = |bound: usize| format!("SET max_join_rows = {bound}; SELECT sum(best) FROM m WHERE x < 3");
    for _ in 0..2 {
        fails(engine.run(&within(399)), ErrorKind::Refused, "max_join_rows");
        assert_eq!(rows(engine.run(&within(400))), "7");
    }
    assert!(engine.explain(&within(400)).unwrap()[0].text().contains("m (materialized)"));
}

#[test]
fn on_files_a_view_has_its_other_columns_read_and_is_judged_as_a_plain_one() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let table = "CREATE TABLE pay (id INTEGER PRIMARY KEY, team SMALLINT NOT NULL, wage INTEGER NOT NULL);";
    write("schema.sql", &format!("{table} CREATE MATERIALIZED VIEW paid AS SELECT * FROM pay WHERE team > 0"));
    write("pay.csv", "id,team,wage\n1,1,10\n2,1,20\n3,2,30\n4,0,40\n");
    let grant =
        "[[grant]]\ncolumns = ['pay.team']\nto = ['*']\nuses = ['filter', 'group', 'order', 'count']\nexact = true\n";
    write("open.toml", grant);
    write("groups.toml", &format!("{grant}[[threshold]]\ntable = 'pay'\nat_least = 2\ndistinct = 'id'\n"));
    let run = |policy: &str, sql: &str| {
        let arguments = ["run", "--schema", "schema.sql", "--data", ".", "--format", "csv", "--policy", policy, sql];
        orq_sql(folder.path(), &arguments, "")
    };
    let teams = "SELECT team, count(*) AS n FROM paid GROUP BY team ORDER BY team";
    assert_eq!(run("open.toml", teams).out, "team,n\n1,2\n2,1\n");
    assert_eq!(run("groups.toml", teams).out, "team,n\n1,2\n");
    assert_eq!(run("open.toml", "SELECT sum(wage) FROM paid").status, 3);
}

#[test]
fn a_join_that_the_query_does_not_use_cannot_fail_it() {
    let mut engine =
        with_pairs("SELECT v, (SELECT count(DISTINCT a.v + b.v) FROM t a JOIN t b ON a.k = b.k) AS n FROM t");
    assert_eq!(rows(engine.run("SET max_join_rows = 5; SELECT sum(v) FROM m")), "19900");
    fails(engine.run("SET max_join_rows = 5; SELECT max(n) FROM m"), ErrorKind::Refused, "max_join_rows");
}

#[test]
fn a_view_does_not_make_a_query_rely_on_a_key_that_two_owners_share() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::create_dir(folder.path().join("t")).unwrap();
    write(
        "schema.sql",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, x INTEGER); CREATE MATERIALIZED VIEW m AS SELECT * FROM t",
    );
    write("t/a.csv", "id,x\n1,10\n2,20\n");
    write("t/b.csv", "id,x\n2,5\n3,7\n");
    write("policy.toml", "[[grant]]\ncolumns = ['t.*']\nto = ['*']\nuses = ['sum', 'filter']\nexact = true\n");
    let sql = "SELECT sum(x) FROM m WHERE id > 1";
    let arguments = ["run", "--schema", "schema.sql", "--data", ".", "--format", "csv", "--policy", "policy.toml", sql];
    assert_eq!(orq_sql(folder.path(), &arguments, "").out, "sum\n32\n");
}
