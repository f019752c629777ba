//! Tests of grants on views.

use orq_engine::{Engine, Scheme};

use super::{assert_refused, grant, inexact_grant, rows, threshold};
use crate::support::{engine_with, options};

const SCHEMA: &str = "
    CREATE TABLE people (id INTEGER PRIMARY KEY, town SMALLINT NOT NULL CHECK (town BETWEEN 0 AND 2), debt INTEGER NOT NULL);
    CREATE VIEW scores AS SELECT id, town, CASE WHEN debt > 50 THEN 1 ELSE 3 END AS score FROM people;
    CREATE VIEW plain AS SELECT id, debt FROM people;
    CREATE VIEW good AS SELECT town, score FROM scores WHERE score = 3;
    CREATE VIEW debts AS SELECT town, sum(debt) AS total FROM people GROUP BY town";

/// Town 2 has one person.
fn engine(policy: &str) -> Engine {
    let person = |id: i64| vec![id.into(), if id == 0 { 2 } else { id % 2 }.into(), (id * 10).into()];
    let mut options = options(Scheme::Clear);
    options.policy = Some(policy.to_owned());
    engine_with(SCHEMA, &[("people", (0..11).map(person).collect())], options)
}

#[test]
fn a_view_offers_its_columns_and_hides_their_inputs() {
    let mut engine = engine(&(grant("scores.score", "sum") + &grant("scores.town", "group")));
    assert_eq!(rows(&mut engine, "SELECT town, sum(score) FROM scores GROUP BY town"), ["0 9", "1 11", "2 3"]);
    assert_eq!(rows(&mut engine, "SELECT count(*) FROM scores"), ["11"]);
    for (sql, reason) in [
        ("SELECT score FROM scores", "scores.score: analyst has no grant to select"),
        ("SELECT sum(score) FROM scores WHERE id = 3", "scores.id: analyst has no grant to filter"),
        ("SELECT sum(score) FROM good", "scores.score: analyst has no grant to filter"),
        ("SELECT sum(CASE WHEN debt > 50 THEN 1 ELSE 3 END) FROM people", "people.debt"),
        ("SELECT sum(score) FROM scores, people", "people: to count its rows"),
        ("SELECT sum(debt) FROM scores, people", "people.debt"),
        ("WITH scores AS (SELECT debt AS score FROM people) SELECT sum(score) FROM scores", "people.debt"),
    ] {
        assert_refused(&mut engine, sql, reason);
    }
}

#[test]
fn a_granted_view_may_read_others_and_be_joined_with_tables() {
    let mut engine = engine(&(inexact_grant("good.* people.town", "select")));
    assert_eq!(rows(&mut engine, "SELECT DISTINCT town FROM good"), ["0", "1", "2"]);
    assert_eq!(rows(&mut engine, "SELECT count(*) FROM good WHERE town IN (SELECT town FROM people)"), ["6"]);
    assert_refused(&mut engine, "SELECT score FROM scores", "people.debt");
}

#[test]
fn thresholds_blocks_and_noise_hold_through_a_view() {
    let three = threshold("people", "id", 3);
    let totals = "SELECT * FROM debts";
    assert_eq!(rows(&mut engine(&(grant("debts.*", "select") + &three)), totals), ["0 300", "1 250"]);
    assert_refused(&mut engine(&(inexact_grant("debts.*", "select") + &three)), totals, "lacks exact = true");
    assert_refused(&mut engine(&(grant("scores.*", "select") + &three)), "SELECT score FROM scores", "threshold");

    let block = "[[block]]\ncolumns = ['people.debt']\noperations = ['sum']\n";
    assert_refused(&mut engine(&(grant("debts.*", "select") + block)), totals, "block sum");

    for rule in [
        "[[block]]\ncolumns = ['people.debt']\noperations = ['select']",
        "[[require]]\ncolumns = ['people.debt']\nsteps = ['sum']",
    ] {
        let mut hidden = engine(&(inexact_grant("plain.*", "select") + rule));
        assert_refused(&mut hidden, "SELECT count(*) FROM plain WHERE id = 3 AND debt = 30", "plain.debt");
    }

    let noise = "[[noise]]\ntable = 'people'\nperson = 'id'\nepsilon = 1\nbudget = 3\n";
    let mut noisy = engine(&(inexact_grant("scores.*", "select sum") + noise));
    assert_eq!(
        noisy.run("SELECT sum(score) FROM scores").unwrap()[0].noise.as_ref().unwrap().margins[0].margin.to_f64(),
        9.0
    );
    assert_refused(&mut noisy, "SELECT score FROM scores", "about one person");
}

#[test]
fn a_misspelt_column_of_a_view_is_an_error() {
    let mut options = options(Scheme::Clear);
    options.policy = Some(grant("scores.scor", "sum"));
    let error = Engine::new(SCHEMA, options).err().unwrap();
    assert!(error.to_string().contains("the view scores has no column scor: did you mean score?"), "{error}");
}
