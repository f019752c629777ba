//! Runs one set of scripts on every kind of deployment, since all of them share the life cycle of a query.

use orq_engine::ErrorKind::{Invalid, Refused};
use orq_engine::{Answer, ErrorCode, Options, Result, Scheme, Session};

use super::member::Group;
use super::{SCHEMA, engine, fails, in_a_task, shown, tables};
use crate::support::{engine_with, options};

const JOIN: &str = "SELECT name, total FROM people JOIN totals ON id = person ORDER BY id";
const SELF_JOIN: &str = "SELECT count(*) FROM claims a JOIN claims b ON a.cost = b.cost";

/// Every member makes these calls, and only the analyst is given answers.
fn exercise(session: &mut dyn Session, is_analyst: bool) {
    let expect = |outcome: Result<Vec<Answer>>, wanted: &[&str]| {
        let answers = Vec::from_iter(outcome.unwrap().iter().map(shown));
        assert_eq!(answers, if is_analyst { wanted } else { &[] });
    };
    expect(session.run(&format!("{JOIN}; SELECT 1")), &["Ann,14.75 O'Neil,NULL NULL,23.00", "1"]);
    expect(session.run_with("SELECT count(*) FROM people WHERE name = $1", &["O'Neil".into()]), &["1"]);

    // All members take the same time, and keep it for the whole script.
    let timed = "SELECT now(), count(*) FROM people WHERE id = 1 AND current_date > DATE '2025-01-01'";
    let answers = session.run(&format!("{timed}; {timed}")).unwrap();
    assert!(answers.iter().all(|answer| answer.rows == answers[0].rows && answer.rows[0][1] == 1.into()));
    assert_eq!(answers.len(), if is_analyst { 2 } else { 0 });

    // Every statement is checked before the first runs, and an error points into the whole script.
    let mut taken = 0;
    let outcome = session.stream("SELECT 1;\nSELECT  nme FROM people", &[], &mut |_| {
        taken += 1;
        Ok(())
    });
    let error = outcome.unwrap_err();
    assert_eq!((taken, error.kind(), error.code()), (0, Invalid, ErrorCode::UndefinedColumn));
    if let Some(place) = error.place() {
        assert_eq!((place.line, place.column), (2, 9));
    }

    // A fault in a result is the analyst's alone. It gets the answers before it, and the script's settings hold.
    let mut answers = Vec::new();
    let script = "SELECT 1; SELECT (SELECT person FROM claims); SELECT 2; SET max_join_rows = 40";
    let outcome = session.stream(script, &[], &mut |answer| {
        answers.push(shown(&answer));
        Ok(())
    });
    if is_analyst {
        assert_eq!((answers, outcome.unwrap_err().code()), (vec!["1".to_owned()], ErrorCode::Cardinality));
    } else {
        assert_eq!((answers, outcome), (Vec::new(), Ok(())));
    }
    let bounded = session.explain(SELF_JOIN).unwrap()[0].text();
    session.explain("RESET max_join_rows; SELECT 1").unwrap();
    assert_eq!(session.explain(SELF_JOIN).unwrap()[0].text(), bounded, "explaining has changed a setting");
    expect(session.run(&format!("{SELF_JOIN}; RESET max_join_rows")), &["5"]);

    // A query that is too large is refused before it runs, and the session goes on.
    let pairs = "SELECT count(DISTINCT a * b * c + person) FROM claims, generate_series(1, 2000) a, generate_series(1, 2000) b, generate_series(1, 2000) c";
    fails(session.run(pairs), Refused, "limit");
    let answers =
        session.run("EXPLAIN SELECT max(cost) FROM claims; EXPLAIN ANALYZE SELECT max(cost) FROM claims").unwrap();
    let is_measured =
        Vec::from_iter(answers.iter().map(|answer| answer.explanation.as_ref().unwrap().text().contains("Measured")));
    assert_eq!(is_measured, if is_analyst { &[false, true][..] } else { &[] });
}

#[test]
fn an_engine() {
    exercise(&mut engine(), true);
}

#[test]
fn an_engine_with_online_owners_inside_an_async_task() {
    let mut options = options(Scheme::Rep3);
    options.federated = true;
    exercise(&mut engine_with(SCHEMA, &tables(), options.clone()), true);
    let mut unlinked = orq_engine::Engine::new(SCHEMA, options).unwrap();
    assert_eq!(super::rows(in_a_task(|| unlinked.run("SELECT count(*) FROM claims"))), "0");
}

#[test]
fn members() {
    let group = Group::new("rep3");
    group.each(|me, links| exercise(&mut group.join(me, 4, Options::default(), links).unwrap(), me == 4));
}

#[test]
#[cfg(unix)]
fn a_federation_with_uploads_and_with_agents() {
    use orq_engine::{Client, Value};

    use crate::federation::cluster::Cluster;

    let mut cluster = Cluster::made(SCHEMA, "rep3");
    cluster.start();
    let cell = |value: &Value| if value.is_null() { String::new() } else { value.to_string() };
    let line = |row: &Vec<Value>| Vec::from_iter(row.iter().map(cell)).join(",") + "\n";
    for ((table, rows), header) in tables().iter().zip(["id,name,born\n", "person,cost,kind\n"]) {
        for (owner, rows) in ["north", "south"].iter().zip(rows.chunks(rows.len() / 2)) {
            let csv = header.to_owned() + &String::from_iter(rows.iter().map(line));
            cluster.write(&format!("{owner}-{table}.csv"), &csv);
            cluster.call(&format!("upload --home f/{owner} {table} {owner}-{table}.csv")).ok();
        }
    }
    let mut client = Client::open(cluster.path("f/study"), Options::default()).unwrap();
    exercise(&mut client, true);
    for owner in ["north", "south"] {
        cluster.start_agent(owner, &format!("--replace --pace 0 people={owner}-people.csv claims={owner}-claims.csv"));
    }
    exercise(&mut client, true);
}
