//! What has no noisy form, and how noise meets the other rules.

use orq_engine::Scheme;

use super::super::{assert_refused, grant, inexact_grant, rows, threshold};
use super::{NO_NOISE, SCHEMA, noise, noiseless, tables, with_policy};
use crate::support::engine_with;

#[test]
fn a_refusal_names_the_step_and_the_nearest_query() {
    let mut engine = noiseless(&tables(false));
    for (sql, step, nearest) in [
        ("SELECT pay FROM people", "each row of the result is about one person", "end with count"),
        ("SELECT id, sum(pay) FROM people GROUP BY id", "about one person", "do not group by the person"),
        ("SELECT max(pay) FROM people", "max gives one person's value", "percentile_cont(0.95)"),
        ("SELECT arg_max(town, pay) FROM people", "a window", "PARTITION BY"),
        ("SELECT sum(wealth) FROM people", "sum(wealth) has no bounds", "least(greatest(wealth, LOW), HIGH)"),
        ("SELECT count(DISTINCT pay) FROM people", "counts other values than people", "GROUP BY those values"),
        ("SELECT count(*) FROM people JOIN visits ON town = clinic", "a join on town = clinic", "plain equality"),
        ("SELECT count(*) FROM people WHERE town IN (SELECT clinic FROM visits)", "a subquery", "plain equality"),
        ("SELECT sum(r) FROM (SELECT rank() OVER (ORDER BY pay) AS r FROM people) t", "a window", "PARTITION BY"),
        ("SELECT sum(pay) FROM (SELECT pay FROM people LIMIT 5) t", "a LIMIT", "row_number()"),
        ("SELECT count(CAST(wealth AS SMALLINT)) FROM people", "could fail", "TRY_CAST"),
        ("SELECT count((SELECT cost FROM visits WHERE person = id)) FROM people", "could fail", "aggregate inside"),
        ("SELECT (SELECT count(*) FROM visits WHERE clinic = id) FROM clinics", "correlated", "subquery of the FROM"),
    ] {
        assert_refused(&mut engine, sql, step);
        assert_refused(&mut engine, sql, nearest);
    }
}

#[test]
fn noise_is_the_last_way_to_an_answer() {
    let engine = |policy: String| engine_with(SCHEMA, &tables(false), with_policy(Scheme::Clear, &policy));
    let noisy = noise("people", "id", NO_NOISE, 1e9);
    let sum = "SELECT sum(pay) FROM people";

    let mut mixed = engine(grant("people.pay", "sum") + &inexact_grant("people.pay", "avg select") + &noisy);
    assert!(mixed.run(sum).unwrap()[0].noise.is_none());
    assert!(mixed.run("SELECT avg(pay) FROM people").unwrap()[0].noise.is_some());
    assert_refused(&mut mixed, "SELECT pay FROM people", "about one person");
    assert_refused(&mut mixed, &format!("{sum} WHERE town = 1"), "people.town: analyst has no grant to filter");

    // Noise takes the place of its owner's threshold on the same table, and of no other.
    let granted = grant("visits.person", "join") + &inexact_grant("people.*", "sum filter join") + &noisy;
    let mut limited = engine(granted + &threshold("people", "id", 5) + &threshold("visits", "person", 5));
    assert_eq!(rows(&mut limited, &format!("{sum} WHERE id = 1")), ["37"]);
    assert_refused(
        &mut limited,
        &format!("{sum} WHERE id IN (SELECT person FROM visits)"),
        "visits.person: the threshold",
    );

    // Noise on one table is no consent for another.
    let mut lookup = engine(inexact_grant("*", "sum join") + &noisy);
    assert_refused(&mut lookup, "SELECT sum(beds) FROM people JOIN clinics ON town = clinics.id", "lacks exact = true");
}

#[test]
fn what_only_the_noisy_plan_reads_is_checked_too() {
    // Without noise the two medians are one value, so the CASE and its subquery fall away.
    let probe = |subquery: &str| {
        format!(
            "SELECT CASE WHEN ({subquery}) > 20 THEN a ELSE b END = a FROM (SELECT median(cost) FILTER (WHERE cost > 0) AS a, \
             median(CASE WHEN cost > 0 THEN cost END) AS b FROM visits) m"
        )
    };
    let policy = inexact_grant("visits.cost", "median filter") + &noise("visits", "person", 0.01, 1.0);
    let mut engine = engine_with(SCHEMA, &tables(false), with_policy(Scheme::Clear, &policy));
    assert_refused(&mut engine, &probe("SELECT pay FROM people WHERE id = 1"), "people.pay");
    assert_refused(&mut engine, &probe("SELECT count(*) FROM visits WHERE clinic = 1"), "visits.clinic");
    assert_refused(
        &mut noiseless(&tables(false)),
        &probe("SELECT pay FROM people WHERE id = 1"),
        "two equal aggregates",
    );
}
