//! Compares the predicted costs of whole plans with the counters of their runs.

use orq_engine::{Scheme, SortChoice};
use serde_json::Value;

use super::filled;
use crate::support::options;

/// Between them, these queries use every kind of batch.
const QUERIES: [&str; 4] = [
    "SELECT tier, avg(price * age), max(day) FROM sales JOIN people ON buyer = id GROUP BY tier",
    "SELECT name, count(*) FROM sales s JOIN shops ON shop = id WHERE day > (SELECT min(day) FROM visits WHERE visitor = buyer) GROUP BY name",
    "SELECT mail, sum(credit) AS s FROM people JOIN cards ON person = id GROUP BY mail ORDER BY s, mail LIMIT 3",
    "SELECT visitor, rank() OVER (PARTITION BY visitor ORDER BY day) FROM visits",
];

fn check(scheme: Scheme, sort: SortChoice, queries: &[&str]) {
    let mut options = options(scheme);
    options.sort = sort;
    let mut engine = filled(12, options);
    // A check of keys is priced as a result of its size, which is only close.
    engine.run("SELECT 1 FROM people UNION ALL SELECT 1 FROM cards UNION ALL SELECT 1 FROM shops").unwrap();
    // The second pass finds permutations stored.
    for sql in queries.iter().chain(&queries[..1]) {
        let predicted: Value = serde_json::from_str(&engine.explain(sql).unwrap()[0].json()).unwrap();
        let real = engine.run(sql).unwrap().remove(0).stats;
        let figure = |value: &Value| value.as_u64().unwrap();
        let context = format!("{scheme}, {sort:?}: {sql}\n{real:?}\n{}", predicted["bytes_sent"]);
        assert_eq!(real.and_gates, figure(&predicted["and_gates"]), "{context}");
        assert_eq!(real.multiplications, figure(&predicted["multiplications"]), "{context}");
        assert_eq!(real.rounds, figure(&predicted["rounds"]), "{context}");
        assert_eq!(
            real.bytes_sent,
            Vec::from_iter(predicted["bytes_sent"].as_array().unwrap().iter().map(figure)),
            "{context}"
        );
    }
}

#[test]
fn three_parties_send_exactly_what_was_predicted() {
    for sort in [SortChoice::Radix, SortChoice::Network] {
        check(Scheme::Rep3, sort, &QUERIES);
    }
}

#[test]
fn so_do_the_other_protocols() {
    for scheme in [Scheme::Rep4, Scheme::new("dealer", Some(3)).unwrap(), Scheme::Two] {
        check(scheme, SortChoice::Radix, &QUERIES[..1]);
    }
}
