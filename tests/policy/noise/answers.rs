//! What noisy queries answer: their statistics, their groups, and the size of their noise.

use orq_engine::{Scheme, Value};

use super::super::rows;
use super::{CAP, SCHEMA, exact, noiseless, number, policy, tables, with_policy};
use crate::support::engine_with;

#[test]
fn before_their_noise_statistics_are_the_true_ones() {
    let mut noisy = noiseless(&tables(false));
    let mut truth = exact(&tables(false));
    for sql in [
        "SELECT count(*), count(pay), sum(pay), avg(pay) FROM people",
        "SELECT var_pop(pay), variance(pay), stddev(pay), stddev_pop(pay) FROM people",
        "SELECT clinic, avg(cost), var_samp(cost), count(DISTINCT person) FROM visits GROUP BY clinic ORDER BY 1",
        "SELECT median(pay), percentile_disc(0.25) WITHIN GROUP (ORDER BY pay) FROM people",
        "SELECT percentile_disc(0.9) WITHIN GROUP (ORDER BY pay DESC), median(pay) FILTER (WHERE id > 4) FROM people",
        "SELECT town, count(*), percentile_disc(0.3) WITHIN GROUP (ORDER BY pay) FROM people WHERE town < 3 GROUP BY 1 ORDER BY 1",
        "SELECT town, id > 9, sum(pay) FROM people WHERE town < 3 GROUP BY CUBE (1, 2) ORDER BY 1, 2",
        "SELECT town, rank() OVER (ORDER BY sum(pay)) FROM people GROUP BY town HAVING count(*) > 0 ORDER BY 1",
        "SELECT count(*) FROM people WHERE pay > (SELECT avg(pay) FROM people)",
        "SELECT count(*) FROM people WHERE id NOT IN (SELECT person FROM visits)",
        "SELECT avg(n) FROM (SELECT person, least(count(*), 5) AS n FROM visits GROUP BY person) t",
        "SELECT beds, sum(cost) FROM visits JOIN clinics ON clinic = id GROUP BY beds HAVING count(*) > 0 ORDER BY 1",
        "SELECT town, count(*) FROM people p, LATERAL (SELECT count(*) AS n FROM visits WHERE person = id AND town = 1) v \
         WHERE n < 5 AND town < 3 GROUP BY 1 ORDER BY 1",
        "SELECT sum(cost) FROM people JOIN visits ON person = CAST(id AS BIGINT)",
        "SELECT count(*) FROM people JOIN visits ON (person = id AND cost > 9) OR (person = id AND pay > 50)",
        "SELECT (SELECT count(*) FROM people) - (SELECT count(DISTINCT person) FROM visits)",
    ] {
        let found = noisy.run(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).remove(0);
        let wanted = truth.run(sql).unwrap().remove(0);
        assert!(found.noise.is_some() && found.rows.len() == wanted.rows.len(), "{sql}: {:?}", found.rows);
        assert_eq!(found.columns, wanted.columns, "{sql}");
        for (found, wanted) in found.rows.concat().iter().zip(&wanted.rows.concat()) {
            // The sums of a variance are so sensitive that a trace of noise is left.
            let is_near = || matches!(found, Value::Number(_)) && (number(found) / number(wanted) - 1.0).abs() < 1e-3;
            assert!(found == wanted || is_near(), "{sql} gave {found}, and not {wanted}");
        }
    }
}

#[test]
fn groups_come_from_a_public_domain_or_have_enough_people() {
    let mut engine = noiseless(&tables(false));
    let mut groups =
        |key: &str, filter: &str| rows(&mut engine, &format!("SELECT {key}, count(*) FROM people {filter} GROUP BY 1"));
    assert_eq!(groups("town", ""), ["0 8", "1 7", "2 8", "3 0"]);
    assert_eq!(groups("pay > 100", ""), ["NULL 4", "false 19", "true 0"]);
    assert_eq!(groups("name", "WHERE name IN ('solo', 'none')"), ["none 0", "solo 1"]);
    assert_eq!(groups("wealth", "WHERE wealth BETWEEN -50 AND -48"), ["-48 0", "-49 1", "-50 1"]);
    assert_eq!(groups("name", ""), ["ann 12", "bo 10"]);
    assert_eq!(groups("wealth", ""), [""; 0]);
    assert_eq!(rows(&mut engine, "SELECT DISTINCT name FROM people"), ["ann", "bo"]);
    assert_eq!(rows(&mut engine, "SELECT count(*), sum(pay) FROM people WHERE id < 0"), ["0 0"]);
}

#[test]
fn only_so_many_rows_of_a_person_count() {
    let mut with = noiseless(&tables(true));
    let count = "SELECT count(*) FROM visits WHERE person = 7";
    assert_eq!(rows(&mut with, count), [CAP.to_string()]);
    assert_eq!(rows(&mut with, &format!("SET max_rows_per_person = 3; {count}")), ["3"]);

    // The rows that count are chosen anew each time.
    let by_clinic = "SELECT clinic, count(*) FROM visits WHERE person = 7 GROUP BY clinic";
    let first = rows(&mut with, by_clinic);
    assert!((0..20).any(|_| rows(&mut with, by_clinic) != first));
}

#[test]
fn rows_without_a_person_and_a_key_that_two_owners_have_change_nobody_else() {
    let mut data = tables(false);
    let before = rows(&mut noiseless(&data), "SELECT count(*), sum(cost) FROM visits");
    data[1].1.push(vec![Value::Null, 1.into(), 9.into()]);
    let repeated = data[0].1[1].clone();
    data[0].1.push(repeated);
    let mut engine = noiseless(&data);
    assert_eq!(rows(&mut engine, "SELECT count(*), sum(cost) FROM visits"), before);
    assert_eq!(rows(&mut engine, "SELECT count(*), sum(cost) FROM people JOIN visits ON id = person"), before);
    assert_eq!(rows(&mut engine, "SELECT count(*) FROM people"), ["23"]);
}

#[test]
fn a_release_that_the_planner_copies_is_drawn_once() {
    let mut engine = engine_with(SCHEMA, &tables(false), with_policy(Scheme::Clear, &policy(0.01, 1.0)));
    let sql = "SELECT min(n), max(n) FROM (SELECT count(*) AS n FROM people) t, clinics GROUP BY ROLLUP (id)";
    let cells = engine.run(sql).unwrap().remove(0).rows.concat();
    assert!(cells.len() == 8 && cells.iter().all(|cell| *cell == cells[0]), "{cells:?}");
}

#[test]
fn every_protocol_adds_fresh_noise_within_the_margin() {
    // The groups are empty, so each cell is its noise.
    let sql = "SELECT wealth, count(*) AS n FROM people WHERE wealth BETWEEN 1000 AND 1999 GROUP BY 1 ORDER BY 1";
    for (protocol, is_federated) in
        [("rep3", false), ("rep3", true), ("rep4", false), ("two", false), ("dealer:3", false)]
    {
        let mut options = with_policy(protocol.parse().unwrap(), &policy(0.1, 1.0));
        options.federated = is_federated;
        let mut engine = engine_with(SCHEMA, &tables(false), options);
        let explained = engine.explain(sql).unwrap().remove(0);
        let [first, second] = [(); 2].map(|()| engine.run(sql).unwrap().remove(0));
        assert_eq!(first.noise.as_ref(), explained.noise());
        assert_eq!(first.noise.unwrap().margins[0].margin.to_f64(), 30.0);
        let within = first.rows.iter().filter(|row| number(&row[1]).abs() <= 30.0).count();
        let repeated = first.rows.iter().zip(&second.rows).filter(|(a, b)| a == b).count();
        assert!((905..990).contains(&within) && repeated < 70, "{protocol}: {within} within, {repeated} repeated");
    }
}
