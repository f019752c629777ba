//! Tests of which final steps the analyst computes and which the parties do. The answers are the same either way.

use orq_engine::{Rule, Scheme};

use super::{SCHEMA, SIZES, explain, filled, rep3};
use crate::support::options;

/// Each query is paired with what the analyst does, in the words of `explain`.
const QUERIES: [(&str, &str); 14] = [
    ("SELECT -sum(price) AS a, 3 * max(day) + 1 AS b, 'c' AS c FROM sales", "computes a, b"),
    ("SELECT sum(price) / 7.0 AS a, max(day) / 7 AS b, min(day) * 0 AS c FROM sales", "computes a"),
    ("SELECT CAST(max(age) AS DECIMAL(9,2)) AS a, CAST(max(town) AS SMALLINT) AS b FROM people", "computes a"),
    ("SELECT CAST(max(age) AS TEXT) || ' years' AS a, upper(max(mail)) AS b FROM people", "computes a"),
    ("SELECT avg(price) AS a, count(*) AS n FROM sales", ""),
    ("SELECT avg(price) * 2 AS a, round(avg(day), 2) * 2 AS b FROM sales", "computes b"),
    ("SELECT shop, avg(price) AS a, sum(price), count(price) FROM sales GROUP BY 1 ORDER BY 2, 1", "computes a, sorts"),
    ("SELECT id, mail, upper(mail) AS a, sqrt(id) AS b FROM people ORDER BY 2 DESC, -id", "computes a, b, sorts"),
    ("SELECT nullif(tier, 'gold') AS t, id FROM people ORDER BY 1 NULLS FIRST, id % 2 = 0, 2 DESC", "sorts"),
    ("SELECT nullif(age, 0) AS t, 1, id FROM people ORDER BY 2, 1 DESC NULLS LAST, 3", "sorts"),
    ("SELECT DATE '2020-02-01' + age AS a, id FROM people ORDER BY 1 DESC, 2", "computes a, sorts"),
    ("SELECT id * 3 AS a, age * 3 AS b FROM people ORDER BY 1 DESC LIMIT 5 OFFSET 1", "computes b"),
    ("SELECT id * 3 AS a, age * 3 AS b FROM people ORDER BY town, 1", "computes b"),
    ("SELECT id / 2 AS a FROM people ORDER BY id", ""),
];

#[test]
fn the_analyst_does_only_what_can_be_undone() {
    for (sql, wanted) in QUERIES {
        let text = explain(SCHEMA, &SIZES, rep3(), sql).text();
        let steps = text.split(['[', ';', ']']).filter_map(|note| note.trim().strip_prefix("the analyst "));
        assert_eq!(Vec::from_iter(steps).join(", "), wanted, "{sql}\n{text}");
    }
}

#[test]
fn the_answers_are_those_of_the_parties_and_cost_no_more() {
    for (sql, _) in QUERIES {
        let run = |disabled: &[Rule]| {
            let mut clear = options(Scheme::Clear);
            clear.disabled = disabled.to_vec();
            let mut secret = rep3();
            secret.disabled = disabled.to_vec();
            let answer = filled(40, clear).run(sql).unwrap().remove(0);
            (answer, explain(SCHEMA, &SIZES, secret, sql).bytes())
        };
        let (with, bytes_with) = run(&[]);
        let (without, bytes_without) = run(&[Rule::AnalystFinishes]);
        assert_eq!((&with.columns, &with.rows), (&without.columns, &without.rows), "{sql}");
        assert!(
            !with.rows.is_empty() && bytes_with <= bytes_without,
            "{bytes_with} bytes for {bytes_without} in {sql}"
        );
    }
}
