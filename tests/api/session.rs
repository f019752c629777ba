//! The `Session` API: parameters, descriptions of statements, the forms that input rows take, and cancellation.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use orq_engine::ErrorKind::{Cancelled, Invalid};
use orq_engine::{Engine, Event, Rows, Scheme, Session, SortChoice, SqlType, StatementKind, Value};

use super::{SCHEMA, engine, fails, in_a_task, number, rows, tables};
use crate::support::{engine_with, options, orq_sql};

/// These texts would change a statement's meaning if they were pasted into its SQL.
pub const HOSTILE: [&str; 10] =
    ["'", "''", "\\", "\\'", "') OR ('1'='1", "\"", "a\"\"b", "$1 $$ $2", "--\n/* é;", "\r\n\u{feff}"];

#[test]
fn a_parameter_is_one_value_whatever_it_holds() {
    let mut engine = engine_with(SCHEMA, &tables(), options(Scheme::Clear));
    let others =
        [Value::Null, true.into(), (-5).into(), number("-0.250"), Value::Date(-400), Value::Timestamp(1_500_001)];
    for value in HOSTILE.map(Value::from).into_iter().chain(others) {
        let sql = "\u{feff}SELECT 'é $1', /* $3 */\r\n\t$1, 7-$2 -- $4";
        let answers = engine.run_with(sql, &[value.clone(), (-1).into()]).unwrap();
        assert_eq!(answers[0].rows, [["é $1".into(), value, 8.into()]]);
    }
    let sql = "SELECT id FROM people WHERE name = $1 OR born > $2 ORDER BY $3, id DESC FETCH FIRST $4 ROWS ONLY";
    assert_eq!(rows(engine.run_with(sql, &["O'Neil".into(), "1971-06-01".into(), 1.into(), 5.into()])), "3 2");
    fails(engine.run_with("SELECT $2", &[1.into()]), Invalid, "takes 2 parameters, not 1");
    fails(engine.run_with("SELECT 1", &[1.into()]), Invalid, "takes 0 parameters");
    fails(engine.run("SELECT $1"), Invalid, "$1 is not declared");
    fails(engine.run_with("SELECT lower $1", &["A".into()]), Invalid, "syntax error");
    fails(engine.run_with("SELECT $1", &[Value::Date(i32::MAX)]), Invalid, "outside the years");
}

#[test]
fn statements_are_described_without_running() {
    let mut engine = engine();
    let types = |sql: &str, given: &[Option<SqlType>]| {
        let described = engine.describe(sql, given).unwrap_or_else(|error| panic!("{error}")).remove(0);
        let name = |ty: &SqlType| if ty.is_text() { "text".to_owned() } else { ty.to_string() };
        Vec::from_iter(described.parameters.iter().map(name)).join(" ")
    };
    let sql = "SELECT id + $1, $7 FROM people, claims WHERE $2 AND ($3 IS NULL OR born < $3) AND cost IN ($4, 1) \
               AND name LIKE $5 LIMIT $6";
    assert_eq!(types(sql, &[]), "INTEGER BOOLEAN DATE DECIMAL(8,2) text BIGINT text");
    assert_eq!(types("SELECT $2::timestamp, date_trunc($3, born) FROM people", &[]), "text TIMESTAMP text");
    assert_eq!(types("SELECT id * $1 FROM people", &[Some(SqlType::Double)]), "DOUBLE PRECISION");

    let script =
        ";SET max_join_rows = 9;; SELECT name, total FROM people JOIN totals ON id = person; EXPLAIN SELECT $1";
    let described = engine.describe(script, &[]).unwrap();
    let outline = Vec::from_iter(
        described.iter().map(|statement| (statement.kind, statement.parameters.len(), statement.columns.len())),
    );
    assert_eq!(outline, [(StatementKind::Set, 0, 0), (StatementKind::Query, 0, 2), (StatementKind::Explain, 1, 1)]);
    assert_eq!(described[1].columns, engine.run_with(script, &[1.into()]).unwrap()[0].columns);
    fails(engine.describe("SELECT nmae FROM people", &[]), Invalid, "name");

    let listed = engine.tables();
    let outline =
        Vec::from_iter(listed.iter().map(|table| (&*table.name, table.is_view, table.columns.len(), table.keys.len())));
    assert_eq!(outline, [("people", false, 3, 1), ("claims", false, 3, 0), ("totals", true, 2, 0)]);
    assert_eq!((listed[0].columns[0].is_nullable, listed[0].columns[2].ty), (false, SqlType::Date));
    assert_eq!(listed[2].columns[1].ty, described[1].columns[1].ty);
}

#[test]
fn rows_come_as_a_file_or_as_parquet_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("schema.sql"), SCHEMA).unwrap();
    std::fs::write(path("claims.csv"), "kind,person,cost\n1,7,2.50\n3,8,\n").unwrap();
    let args = ["run", "--schema", "schema.sql", "--data", ".", "--output", "out.parquet", "SELECT * FROM claims"];
    assert_eq!(orq_sql(folder.path(), &args, "").status, 0);
    let parquet = std::fs::read(path("out.parquet")).unwrap();

    let mut engine = Engine::new(SCHEMA, options(Scheme::Rep3)).unwrap();
    engine.add("claims", "north", Rows::File(&path("claims.csv"))).unwrap();
    engine.add("claims", "south", Rows::Parquet(parquet.clone())).unwrap();
    fails(engine.add("claims", "south", Rows::Parquet(parquet[..40].to_vec())), Invalid, "cannot be read");
    fails(engine.add("claims", "south", Rows::Parquet(Vec::new())), Invalid, "table claims");
    fails(engine.add("people", "south", Rows::Parquet(parquet)), Invalid, "table people");
    assert_eq!(rows(engine.run("SELECT count(*), sum(cost), sum(person) FROM claims")), "4,5.00,30");
}

#[test]
fn a_cancelled_statement_leaves_the_engine_usable() {
    let sql = "SELECT name, total FROM people JOIN totals ON id = person ORDER BY id";
    for (protocol, federated) in [("rep3", false), ("rep3", true), ("rep4", false), ("dealer", false)] {
        let mut options = options(protocol.parse().unwrap());
        options.federated = federated;
        let mut engine = engine_with(SCHEMA, &tables(), options);
        for fraction in [0.0, 0.5, 0.99] {
            let canceller = engine.canceller();
            engine.on_event(move |event| {
                if matches!(event, Event::Progress { done, total, .. } if done >= fraction * total) {
                    canceller.cancel();
                }
            });
            fails(engine.run(sql), Cancelled, "cancelled");
        }
        engine.on_event(drop);
        engine.canceller().cancel();
        assert_eq!(rows(engine.run(sql)), "Ann,14.75 O'Neil,NULL NULL,23.00");
    }
}

#[test]
fn cancelling_stops_a_sort_at_its_next_message() {
    let claims = Vec::from_iter((0..2000).map(|row| vec![(row * 7919 % 2003).into(), Value::Null, 0.into()]));
    let messages_until = |last: usize| {
        let mut options = options(Scheme::Rep3);
        options.sort = SortChoice::Network;
        let mut engine = engine_with(SCHEMA, &[("claims", claims.clone())], options);
        let canceller = engine.canceller();
        let sent = Arc::new(AtomicUsize::new(0));
        let counted = sent.clone();
        let tap = move |_: orq_net::Tapped<'_>| {
            let earlier_messages = counted.fetch_add(1, SeqCst);
            if earlier_messages == last {
                canceller.cancel();
            }
        };
        engine.over(orq_net::memory_with_tap(4, Arc::new(tap)));
        let outcome = engine.run("SELECT person FROM claims ORDER BY 1 LIMIT 999").map(drop);
        (outcome, sent.load(SeqCst))
    };
    let (whole, all) = messages_until(usize::MAX);
    let (outcome, sent) = messages_until(all / 4);
    assert_eq!(whole, Ok(()));
    fails(outcome, Cancelled, "cancelled");
    assert!(all > 400 && sent < all / 4 + 20, "{sent} of {all}");
}

#[test]
fn an_engine_works_inside_an_async_task() {
    assert_eq!(rows(in_a_task(|| engine().run("SELECT sum(person) FROM claims"))), "19");
}

#[test]
#[cfg(unix)]
fn a_client_works_inside_an_async_task() {
    use crate::federation::cluster::{Cluster, TOTAL};

    let cluster = Cluster::loaded();
    let answers = in_a_task(|| orq_engine::Client::open(cluster.path("f/study"), Default::default())?.run(TOTAL));
    assert_eq!(rows(answers), "4,100");
}

#[test]
fn an_engine_refuses_a_plan_that_cannot_fit() {
    let mut options = options(Scheme::Rep3);
    options.memory_limit = Some(50_000_000);
    let claims = Vec::from_iter((0..3000).map(|row| vec![row.into(), row.into(), 0.into()]));
    let mut engine = engine_with(SCHEMA, &[("claims", claims)], options);
    let pairs = "SELECT a.cost, b.cost FROM claims a, claims b WHERE a.cost < b.person";
    fails(engine.run(pairs), orq_engine::ErrorKind::Refused, "the limit is 50.0 MB");
    assert_eq!(rows(engine.run("SELECT count(*) FROM claims")), "3000");
}
