//! Key collisions: what happens when two owners hold the same value of a unique key.

use std::sync::{Arc, Mutex};

use orq_engine::ErrorKind::{Invalid, Refused};
use orq_engine::{Engine, ErrorCode, Options, Rows, Scheme, Session, Value};
use orq_mpc::Reason;

use super::member::Group;
use super::{fails, rows, tables};
use crate::support::options;

const SCHEMA: &str =
    "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER NOT NULL); CREATE TABLE u (id INTEGER NOT NULL)";
const OPEN: &str = "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['select']\n";
const REVEALING: &str = "[[relax]]\ncolumns = ['t.id']\nreveal = 'key_collisions'\nto = ['*']\n";

/// Each query is paired with its true answer when both owners have the key 1.
const QUERIES: [(&str, &str); 7] = [
    ("SELECT sum(v) FROM t", "60"),
    ("SELECT id FROM t WHERE v > 15 ORDER BY v", "2 1"),
    ("SELECT count(DISTINCT id) FROM t", "2"),
    ("SELECT count(*) FROM (SELECT id FROM t GROUP BY id) g", "2"),
    ("SELECT count(*) FROM t a JOIN t b USING (id)", "5"),
    ("SELECT sum(v) FROM u JOIN t USING (id)", "100"),
    ("SELECT v FROM t GROUP BY id ORDER BY 1", "it has none"),
];

/// Returns an engine in which south's one row has `south_key`, and a count of the verdicts that party 0 sees opened.
fn engine(policy: Option<String>, federated: bool, south_key: i32) -> (Engine, Arc<Mutex<usize>>) {
    let mut options = options(Scheme::Rep3);
    options.policy = policy;
    options.federated = federated;
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    engine.over(orq_net::memory(4));
    let row = |id: i32, v: i32| vec![Value::from(id), Value::from(v)];
    engine.add_rows("t", "north", &[row(1, 10), row(2, 20)]).unwrap();
    engine.add_rows("t", "south", &[row(south_key, 30)]).unwrap();
    engine.add_rows("u", "west", &[1, 1, 2].map(|id| vec![Value::from(id)])).unwrap();
    let verdicts = Arc::new(Mutex::new(0));
    let seen = verdicts.clone();
    let observer = move |reason, _: &orq_mpc::Opened| {
        if reason == Reason::Verdict {
            *seen.lock().unwrap() += 1;
        }
    };
    engine.observe(0, Arc::new(observer));
    (engine, verdicts)
}

#[test]
fn without_consent_an_answer_is_true_or_fails_at_the_analyst_alone() {
    for federated in [false, true] {
        let (mut colliding, verdicts) = engine(Some(OPEN.into()), federated, 1);
        let (mut distinct, _) = engine(Some(OPEN.into()), federated, 3);
        let (mut trial, _) = engine(None, federated, 3);
        let mut has_failed = Vec::new();
        for (sql, truth) in QUERIES {
            assert_eq!(rows(distinct.run(sql)), rows(trial.run(sql)), "{sql}");
            let outcome = colliding.run(sql);
            has_failed.push(outcome.is_err());
            match outcome {
                Err(error) => {
                    assert_eq!((error.kind(), error.code()), (Invalid, ErrorCode::RepeatedKey), "{sql}: {error}")
                }
                answers => assert_eq!(rows(answers), truth, "{sql}"),
            }
        }
        assert_eq!((&has_failed[..2], has_failed[6]), (&[false, false][..], true));
        assert_eq!(*verdicts.lock().unwrap(), 0);
    }
}

#[test]
fn with_consent_or_in_a_trial_the_parties_check_the_key_first() {
    for policy in [None, Some(format!("{OPEN}{REVEALING}"))] {
        let (mut colliding, _) = engine(policy.clone(), false, 1);
        fails(colliding.run(QUERIES[0].0), Invalid, "must be unique");
        let (mut distinct, verdicts) = engine(policy, false, 3);
        assert_eq!([rows(distinct.run(QUERIES[0].0)), rows(distinct.run(QUERIES[2].0))], ["60", "3"]);
        assert_eq!(*verdicts.lock().unwrap(), 1);
    }
}

#[test]
fn an_analyst_who_may_upload_needs_select_on_the_key() {
    // The threshold keeps the grant of select from showing one person's key.
    let policy = "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['select', 'count', 'group', 'max']\nexact = true\n\
                  [[threshold]]\ntable = 'people'\ndistinct = 'born'\nat_least = 2";
    let relying = "SELECT count(DISTINCT id) FROM people";
    // Member 1 is an owner in the roster, and member 4 is none.
    for analyst in [1, 4] {
        let group = Group::new("rep3");
        group.each(|me, links| {
            let mut options = Options::default();
            options.policy = (me == 3).then(|| policy.to_owned());
            let mut member = group.join(me, analyst, options, links).unwrap();
            member.run("SELECT max(id) FROM people").unwrap();
            if analyst == 1 {
                fails(member.run(relying), Refused, "`select` use of the key");
                return;
            }
            if me == 1 {
                member.add("people", Rows::Values(&tables()[0].1[..1])).unwrap();
            }
            let outcome = member.run(relying);
            if me == analyst {
                fails(outcome, Invalid, "must be unique");
            } else {
                assert!(outcome.unwrap().is_empty());
            }
        });
    }
}
