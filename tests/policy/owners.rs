//! Tests of thresholds on owners: what they withhold, what of the analyst's own they show, and what they refuse.

use std::sync::Arc;

use orq_catalog::{Decimal, Schema};
use orq_engine::{Engine, Scheme, SortChoice, Value};
use orq_planner::{Bound, Script, Statement};
use orq_policy::{Governance, Owner, Policy};

use super::{all_uses, assert_refused, every_use, inexact_grant, rows, threshold};
use crate::support::options;

const SCHEMA: &str =
    "CREATE TABLE loans (bank TEXT GENERATED ALWAYS AS (CURRENT_USER) STORED, customer INTEGER NOT NULL,
      kind VARCHAR(5) NOT NULL, amount DECIMAL(8,2), rate DOUBLE PRECISION, day DATE);
    CREATE TABLE customers (id INTEGER PRIMARY KEY);
    CREATE VIEW book AS SELECT bank AS lender, kind, amount FROM loans";

/// Gamma lends most for ships, and the analyst has one rival for cars and none for boats. Beta's swaps cancel out,
/// gamma has most of the rows for bikes, and its one debt is large.
const LOANS: &[(&str, &[(&str, i64)])] = &[
    ("analyst", &[("home", 9000), ("car", 10), ("boat", 5), ("ship", 900)]),
    ("beta", &[("home", 30), ("car", 20), ("ship", 20), ("swap", 50), ("swap", -49), ("debt", -10), ("bike", 9)]),
    ("gamma", &[("home", 70), ("ship", 900), ("swap", 100), ("debt", -900), ("bike", 3), ("bike", 3), ("bike", 3)]),
];

pub(super) fn on_owners(table: &str, terms: &str) -> String {
    format!("[[threshold]]\ntable = '{table}'\n{terms}\n")
}

fn market() -> String {
    every_use() + &on_owners("loans", "other_owners = 2\nmax_share = 0.7")
}

fn banks_on(protocol: Scheme, policy: &str) -> Engine {
    banks_with(protocol, policy, LOANS)
}

fn banks_with(protocol: Scheme, policy: &str, loans_by_bank: &[(&str, &[(&str, i64)])]) -> Engine {
    let mut options = options(protocol);
    options.sort = SortChoice::Radix;
    options.policy = Some(policy.into());
    let mut engine = Engine::new(SCHEMA, options).unwrap();
    engine.over(orq_net::memory(protocol.members() + 1));
    for (bank, loans) in loans_by_bank {
        let mut rows: Vec<Vec<Value>> = Vec::new();
        for (customer, &(kind, amount)) in (0i64..).zip(*loans) {
            let cents = Decimal::new(100 * amount, 2);
            rows.push(vec![customer.into(), kind.into(), cents.into(), amount.into(), Value::Date(amount as i32)]);
        }
        engine.add_rows("loans", bank, &rows).unwrap();
    }
    engine.add_rows("customers", "state", &Vec::from_iter((0..9i64).map(|id| vec![id.into()]))).unwrap();
    engine
}

fn banks(policy: &str) -> Engine {
    banks_on(Scheme::Clear, policy)
}

fn assert_shown(policy: &str, cases: &[(&str, &[&str])]) {
    let mut engine = banks(policy);
    for (sql, wanted) in cases {
        assert_eq!(rows(&mut engine, sql), *wanted, "{sql}");
    }
}

#[test]
fn a_cell_needs_enough_rivals_and_no_dominant_one() {
    let by_kind = |calls: &str| format!("SELECT kind, {calls} FROM loans GROUP BY kind");
    assert_shown(
        &market(),
        &[
            (
                &by_kind("sum(amount), count(*)"),
                &["bike 18.00 NULL", "debt NULL 2", "home 9100.00 3", "ship NULL 3", "swap NULL 3"],
            ),
            (
                &by_kind("max(amount), median(amount) > 0, min(day) IS NULL"),
                &[
                    "bike NULL NULL NULL",
                    "debt NULL NULL false",
                    "home 9000.00 true false",
                    "ship NULL NULL false",
                    "swap 100.00 true false",
                ],
            ),
            // The squares of 30 and 70 are further apart than they are.
            ("SELECT avg(rate) > 0, stddev(rate) FROM loans WHERE kind = 'home'", &["true NULL"]),
            ("SELECT sum(amount) FROM loans WHERE bank <> 'gamma'", &[]),
            ("SELECT count(*), count(*) FILTER (WHERE bank = 'gamma') FROM loans", &["18 NULL"]),
            ("SELECT count(*), sum(CASE WHEN bank = 'gamma' THEN 1 ELSE 0 END) FROM loans", &["18 NULL"]),
            ("SELECT sum(amount) FROM book WHERE kind = 'car'", &[]),
            ("SELECT DISTINCT kind FROM loans", &["bike", "debt", "home", "ship", "swap"]),
            ("SELECT count(*) FROM (SELECT DISTINCT kind FROM loans) t", &["7"]),
            (
                "SELECT kind, sum(amount) FROM loans WHERE kind IN ('home', 'ship', 'bike') GROUP BY ROLLUP (kind)",
                &["NULL NULL", "bike 18.00", "home 9100.00", "ship NULL"],
            ),
            (
                "SELECT kind, median(amount) > 0 FROM loans WHERE kind = 'home' GROUP BY ROLLUP (kind)",
                &["NULL true", "home true"],
            ),
        ],
    );
    let only_counted = every_use() + &on_owners("loans", "other_owners = 2");
    assert_shown(&only_counted, &[("SELECT sum(amount) FROM loans WHERE kind = 'ship'", &["1820.00"])]);
    let only_shares = every_use() + &on_owners("loans", "max_share = 0.69");
    assert_shown(&only_shares, &[("SELECT sum(amount) FROM loans WHERE kind = 'home'", &["NULL"])]);
    assert_shown(&only_shares, &[("SELECT DISTINCT kind FROM loans WHERE kind IN ('car', 'boat')", &[])]);
}

#[test]
fn a_query_may_first_group_by_the_owner() {
    let each =
        |kind: &str| format!("(SELECT bank, sum(amount) AS total FROM loans WHERE kind = '{kind}' GROUP BY bank) t");
    let wide = "(SELECT kind, count(*) AS n FROM loans GROUP BY kind HAVING count(DISTINCT bank) >= 3) t";
    assert_shown(
        &market(),
        &[
            (&format!("SELECT count(*), sum(total) FROM {}", each("home")), &["3 9100.00"]),
            (&format!("SELECT count(*), sum(total), max(total) FROM {}", each("ship")), &["3 NULL NULL"]),
            (&format!("SELECT bank, sum(total) FROM {} GROUP BY bank", each("home")), &["analyst 9000.00"]),
            (&format!("SELECT bank, rank() OVER (ORDER BY total) FROM {}", each("home")), &["analyst NULL"]),
            (&format!("SELECT sum(n) FROM {wide}"), &["6"]),
            (&format!("SELECT sum(n) FROM {}", wide.replace('3', "2")), &["NULL"]),
        ],
    );
}

#[test]
fn what_by_the_sql_is_the_analysts_own_has_no_threshold() {
    let own = "FILTER (WHERE bank = current_user)";
    let few = "FROM loans WHERE kind IN ('car', 'boat', 'home')";
    let people = every_use() + &threshold("loans", "customer", 50);
    let both = market() + "distinct = 'customer'\nat_least = 50\n";
    for policy in [market(), people, both] {
        assert_shown(
            &policy,
            &[
                ("SELECT bank, sum(amount) FROM loans GROUP BY bank", &["analyst 9915.00"]),
                ("SELECT lender, kind, max(amount) FROM book WHERE kind = 'car' GROUP BY 1, 2", &["analyst car 10.00"]),
                ("SELECT amount FROM loans WHERE bank = current_user AND kind = 'boat'", &["5.00"]),
                (&format!("SELECT sum(amount) {own}, sum(amount) FROM loans WHERE kind = 'car'"), &["10.00 NULL"]),
                (&format!("SELECT kind, count(*) {own} {few} GROUP BY kind"), &["boat 1", "car 1", "home 1"]),
                (&format!("SELECT sum(CASE WHEN bank = current_user THEN amount ELSE 0 END) {few}"), &["9015.00"]),
                (&format!("SELECT sum(CASE WHEN bank <> current_user THEN 0 ELSE amount END) {few}"), &["9015.00"]),
                (&format!("SELECT max(CASE WHEN bank <> current_user THEN NULL ELSE amount END) {few}"), &["9000.00"]),
                (
                    "SELECT kind, count(*) FROM loans WHERE bank NOT IN ('beta', 'gamma') AND amount < 9 GROUP BY 1",
                    &["boat 1"],
                ),
                (
                    &format!(
                        "SELECT kind, rank() OVER (PARTITION BY bank ORDER BY sum(amount)) {few} GROUP BY bank, kind"
                    ),
                    &["boat 1", "car 2", "home 3"],
                ),
                (
                    &format!(
                        "SELECT bank, max(n) FROM (SELECT bank, kind, count(*) AS n {few} GROUP BY 1, 2) t GROUP BY 1"
                    ),
                    &["analyst 1"],
                ),
                (
                    &format!("SELECT bank, count(*) FROM (SELECT bank {few} UNION ALL SELECT bank {few}) t GROUP BY 1"),
                    &["analyst 6"],
                ),
                ("SELECT bank, count(*) FROM loans WHERE kind = 'car' GROUP BY ROLLUP (bank)", &["analyst 1"]),
                // These hold only the analyst's rows by chance, or tell of others' through them.
                ("SELECT kind, sum(amount) FROM loans WHERE kind = 'boat' GROUP BY kind", &[]),
                ("SELECT avg(CASE WHEN bank = current_user THEN 1 ELSE 0 END) FROM loans WHERE kind = 'car'", &[]),
                (
                    "SELECT (SELECT sum(CASE WHEN bank = current_user THEN 1 ELSE 0 END) FROM loans WHERE kind = 'debt')",
                    &["NULL"],
                ),
                (
                    "SELECT count(*) FILTER (WHERE bank = current_user OR amount = 20) FROM loans WHERE kind = 'car'",
                    &[],
                ),
                (
                    "SELECT bank, count(*) FROM (SELECT bank FROM loans ORDER BY amount DESC LIMIT 2) t GROUP BY bank",
                    &[],
                ),
                (
                    "SELECT a.bank, sum(b.amount) FROM loans a JOIN loans b USING (kind) WHERE kind = 'car' GROUP BY 1",
                    &[],
                ),
                (
                    "SELECT sum(CASE WHEN bank <> current_user THEN 0 ELSE id END) FROM customers LEFT JOIN loans ON customer = id AND kind = 'car'",
                    &[],
                ),
                (
                    "SELECT count(*) FILTER (WHERE (bank = current_user) IS NULL) FROM customers LEFT JOIN loans ON customer = id AND kind = 'car'",
                    &[],
                ),
            ],
        );
    }
    let shared = "(SELECT bank, max(amount) OVER (PARTITION BY customer) AS most FROM loans) t";
    let people = every_use() + &threshold("loans", "customer", 50);
    assert_shown(&people, &[(&format!("SELECT bank, sum(most) FROM {shared} GROUP BY bank"), &[])]);
}

/// Beta makes its first loans for boats, to a customer of the analyst and to a new one. No answer may change.
#[test]
fn the_analysts_own_groups_do_not_tell_whether_a_rival_has_rows() {
    let boats = "FROM loans WHERE kind = 'boat'";
    let own = "FILTER (WHERE bank = current_user)";
    let groupings = [
        format!("SELECT bank AS k, customer, count(*) AS n {boats} GROUP BY bank, customer"),
        format!("SELECT bank AS k, customer, count(*) AS n {boats} GROUP BY ROLLUP (bank, customer)"),
        format!("SELECT kind AS k, customer, count(*) {own} AS n {boats} GROUP BY kind, customer"),
        format!("SELECT kind AS k, customer, count(*) {own} AS n {boats} GROUP BY ROLLUP (kind, customer)"),
    ];
    let consumers = [
        "SELECT k, count(*) OVER (PARTITION BY customer) FROM g",
        "SELECT k, count(*) OVER (PARTITION BY k) FROM g",
        "SELECT k, count(*) OVER (PARTITION BY k, n) FROM g",
        "SELECT k, lead(customer) OVER (ORDER BY customer, k) IS NULL FROM g",
        "SELECT k FROM (SELECT * FROM g ORDER BY k DESC, customer DESC LIMIT 1) t",
        "SELECT count(*), sum(n) FROM g",
        "SELECT k, count(*) FROM g GROUP BY k",
        "SELECT k, count(*) FROM g GROUP BY ROLLUP (k)",
        "SELECT count(*) FROM (SELECT k, sum(n) FROM g GROUP BY k HAVING sum(n) > 0) t",
        "SELECT count(*) FROM (SELECT DISTINCT customer, n FROM g) t",
        "SELECT (SELECT sum(n) FROM g)",
        "SELECT count(m) FROM (SELECT (SELECT max(n) FROM g WHERE customer = id) AS m FROM customers WHERE id = 2) t",
        "SELECT count(*) FROM customers WHERE id IN (SELECT customer FROM g WHERE n > 0)",
        "SELECT 7 IN (SELECT customer FROM g WHERE n >= 0)",
        "SELECT count(*), sum(n) FROM customers JOIN g ON customer = id",
        "SELECT id, sum(n) FROM customers LEFT JOIN g ON customer = id GROUP BY id",
        "SELECT a.k, count(*) OVER (PARTITION BY a.k) FROM g a, g b",
        "SELECT k, count(*) OVER (PARTITION BY k) FROM (SELECT k FROM g UNION ALL SELECT 'analyst' FROM g WHERE customer = 7) t",
        "SELECT k, n FROM g EXCEPT SELECT 'analyst', n FROM g WHERE customer = 7",
        "SELECT customer, n FROM g INTERSECT SELECT id, 1 FROM customers",
    ];
    let mut queries = Vec::new();
    for grouping in &groupings {
        queries.extend(consumers.iter().map(|consumer| format!("WITH g AS ({grouping}) {consumer}")));
    }
    // The total that is looked up is shown on the analyst's rows, and withheld on the others'.
    let in_doubt = "FROM loans LEFT JOIN (SELECT kind AS k, count(*) AS n FROM loans WHERE kind = 'home' GROUP BY 1) g
        ON k = CASE WHEN bank = current_user THEN 'home' END WHERE kind = 'boat'";
    queries.extend([
        format!("SELECT bank, count(*) {in_doubt} GROUP BY bank, n"),
        format!("SELECT sum(CASE WHEN bank = current_user THEN amount ELSE 0 END) {in_doubt} AND n > 0"),
        format!("SELECT max(CASE WHEN bank = current_user THEN n END) {in_doubt}"),
        format!("SELECT bank, count(*) FROM (SELECT bank {boats} UNION ALL SELECT 'analyst' {boats} AND amount > 5) t GROUP BY 1"),
        "SELECT a.bank, count(*) OVER (PARTITION BY a.bank) FROM loans a JOIN loans b USING (kind) WHERE kind = 'boat'
        GROUP BY a.bank, b.bank".to_owned(),
    ]);

    let mut with_boats = LOANS[1].1.to_vec();
    with_boats[2] = ("boat", 777);
    with_boats.push(("boat", 777));
    let people = every_use() + &threshold("loans", "customer", 50);
    for policy in [market(), people] {
        let mut before = banks(&policy);
        let mut after = banks_with(Scheme::Clear, &policy, &[LOANS[0], ("beta", &with_boats), LOANS[2]]);
        for sql in &queries {
            assert_eq!(rows(&mut after, sql), rows(&mut before, sql), "{sql}");
        }
    }
}

#[test]
fn a_window_across_owners_is_shown_only_over_groups_that_have_met_the_threshold() {
    let ranked = |kinds: &str| {
        let own = "count(*) FILTER (WHERE bank = current_user)";
        format!("SELECT kind, {own}, rank() OVER (ORDER BY kind) FROM loans WHERE kind IN ({kinds}) GROUP BY kind")
    };
    assert_shown(
        &market(),
        &[
            (&ranked("'home', 'ship'"), &["home 1 1", "ship 1 2"]),
            (&ranked("'home', 'boat'"), &["boat 1 NULL", "home 1 NULL"]),
            ("SELECT bank, count(*) OVER () FROM loans WHERE kind = 'boat' GROUP BY bank", &["analyst NULL"]),
        ],
    );
}

#[test]
fn once_all_rivals_have_waived_the_analysts_own_threshold_does_not_bind_it() {
    let schema = Arc::new(Schema::parse(SCHEMA, 8).unwrap());
    let policy = Arc::new(Policy::parse(&market(), &schema).unwrap());
    let shows_single_loans = |waivers: &[&str]| {
        let owner = |name: &str| Owner {
            waives_thresholds: waivers.contains(&name),
            ..Owner::new(name, [0].into(), policy.clone())
        };
        let owners = LOANS.iter().map(|(name, _)| owner(name)).collect();
        let governance = Governance { analyst: "analyst".into(), owners };
        let Statement::Query(query) = Script::parse("SELECT amount FROM loans").unwrap().statements.remove(0) else {
            panic!("it is a query")
        };
        Bound::new(&schema, query).unwrap().prepare(&Default::default(), Some(governance)).is_ok()
    };
    assert!(shows_single_loans(&["beta", "gamma"]));
    assert!(!shows_single_loans(&["beta"]));
}

/// The manual warns of this: a rule on shares cannot tell a total from one whose digits spell out a rival's figure.
#[test]
fn weights_can_put_a_rivals_figure_into_a_cell_that_is_shown() {
    let sql = "SELECT sum(amount * CASE WHEN bank = 'beta' THEN 1001 ELSE 1000 END) FROM loans WHERE kind = 'home'";
    assert_shown(&market(), &[(sql, &["9100030.00"])]);
}

#[test]
fn owners_are_counted_through_subqueries() {
    let with = |kind: &str| format!("(SELECT 1 FROM loans WHERE customer = id AND kind = '{kind}')");
    assert_shown(
        &market(),
        &[
            (&format!("SELECT count(*) FROM customers WHERE EXISTS {}", with("home")), &["1"]),
            (&format!("SELECT count(*) FROM customers WHERE EXISTS {}", with("car")), &[]),
            (&format!("SELECT id FROM customers WHERE EXISTS {}", with("home")), &["0"]),
            (&format!("SELECT id FROM customers WHERE EXISTS {}", with("ship")), &[]),
            (&format!("SELECT count(*) FILTER (WHERE NOT EXISTS {}) FROM customers", with("home")), &["NULL"]),
            ("SELECT count(*) FROM customers LEFT JOIN loans ON customer = id WHERE kind IS NULL", &[]),
            ("SELECT id FROM customers EXCEPT SELECT customer FROM loans", &[]),
            ("SELECT 800 < ANY (SELECT amount FROM loans WHERE kind = 'ship')", &["NULL"]),
        ],
    );
}

#[test]
fn a_query_whose_owners_cannot_be_counted_is_refused() {
    let mut engine = banks(&market());
    for (why, sql) in [
        ("single owners", "SELECT amount FROM loans"),
        ("one owner's rows", "SELECT max(s) FROM (SELECT sum(amount) OVER (PARTITION BY customer) AS s FROM loans) t"),
        ("no match", "SELECT count(*) FROM customers WHERE NOT EXISTS (SELECT 1 FROM loans WHERE customer = id)"),
        ("no match", "SELECT count(*) FROM customers WHERE id NOT IN (SELECT customer FROM loans)"),
        ("cannot be counted", "SELECT count(*) FROM customers WHERE EXISTS (SELECT 1 FROM loans WHERE amount > id)"),
        ("not nested", "SELECT count(*) FROM loans GROUP BY CUBE (kind, customer)"),
        ("could fail", "SELECT sum(CAST(amount AS SMALLINT)) FROM loans"),
    ] {
        assert_refused(&mut engine, sql, "loans: the threshold of owners");
        assert_refused(&mut engine, sql, why);
    }
    let granted = inexact_grant("*", &all_uses()) + &on_owners("loans", "other_owners = 2");
    assert_refused(&mut banks(&granted), "SELECT count(*) FROM loans", "has exact = true");
    let noise = "[[noise]]\ntable = 'loans'\nperson = 'customer'\nmax_rows = 3\nepsilon = 1\nbudget = 3\n";
    assert_refused(
        &mut banks(&(granted + noise)),
        "SELECT count(*) FROM loans",
        "noise hides a person but not an owner",
    );
}

#[test]
fn a_misspelt_threshold_is_an_error() {
    for (terms, why) in [
        ("other_owners = 0", "whole number of owners"),
        ("max_share = 70", "up to 1"),
        ("max_share = 0", "above 0"),
        ("max_share = nan", "above 0"),
        ("other_owners = 2\nat_least = 5", "needs `distinct`"),
        ("", "needs `distinct`"),
    ] {
        let mut options = options(Scheme::Clear);
        options.policy = Some(on_owners("loans", terms));
        let error = Engine::new(SCHEMA, options).err().expect(terms).to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn traffic_is_the_same_whatever_is_withheld() {
    let observe = |kind: &str| {
        let sql = format!("SELECT sum(amount) FROM loans WHERE kind = '{kind}'");
        let answer = banks_on(Scheme::Rep3, &market()).run(&sql).unwrap().remove(0);
        (answer.rows, answer.stats.bytes_sent)
    };
    let (shown, bytes) = observe("home");
    assert_eq!(shown, [[Decimal::new(910_000, 2).into()]]);
    assert_eq!(observe("ship"), (vec![vec![Value::Null]], bytes.clone()));
    assert_eq!(observe("boat"), (Vec::new(), bytes));
}
