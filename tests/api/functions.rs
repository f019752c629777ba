//! User-defined functions and aggregates, compared with the built-in ones that do the same.

use orq_engine::ErrorKind::{Invalid, Refused};
use orq_engine::SqlType::{BigInt, Boolean, Date, Double, Integer, SmallInt, Timestamp};
use orq_engine::circuit::Nullable;
use orq_engine::{Engine, Function, Options, Rule, Scheme, Session, SqlType, Value};
use rand::{RngExt, SeedableRng};

use super::{fails, rows, sorted};
use crate::support::{engine_with, options};

const SCHEMA: &str = "
    CREATE TABLE p (id SMALLINT PRIMARY KEY, age SMALLINT CHECK (age BETWEEN 0 AND 99), day DATE);
    CREATE TABLE c (id SMALLINT, x SMALLINT, cost DECIMAL(5,2), kind SMALLINT NOT NULL CHECK (kind BETWEEN 0 AND 2))";
const MONEY: SqlType = SqlType::Decimal { precision: 12, scale: 3 };

fn functions() -> Vec<Function> {
    vec![
        Function::aggregate("my_sum", MONEY, |_, [a, b]| a + b),
        Function::aggregate("my_max", Integer, |_, [a, b]| a.max(b)),
        Function::aggregate("my_min", Date, |_, [a, b]| a.min(b)),
        Function::aggregate("my_bool_and", Boolean, |_, [a, b]| a & b),
        Function::aggregate("small_sum", SmallInt, |_, [a, b]| a + b),
        Function::scalar("sums", [Integer; 2], BigInt, |_, [a, b]| (a + b) * (a - 3) + -b + a.abs() + a / b + a % b),
        Function::scalar("bits", [Integer; 2], BigInt, |_, [a, b]| {
            (a & b) + (a | 5) * 3 + (a ^ !b) * 7 + (a << 3) + (b >> 2)
        }),
        Function::scalar("tests", [Integer; 2], Boolean, |_, [a, b]| {
            ((a.less(b) & !a.equals(0)) ^ (a.greater(4) | b.bit(40))).into()
        }),
        Function::scalar("low_bits", [SmallInt], SmallInt, |circuit, [a]| {
            circuit.word(&[a.bit(0), a.bit(1), circuit.bit(true)])
        }),
        Function::scalar("cubed", [SmallInt], SmallInt, |_, [a]| a * a * a),
        Function::scalar("thousandths", [MONEY], BigInt, |_, [a]| a),
        Function::nullable("under_null", [Integer], Integer, |_, [a]| Nullable { value: a.value, is_null: !a.is_null }),
        Function::scalar("doubled", [Double], Double, |_, [a]| a << 1),
        Function::scalar("hour_on", [Timestamp], Timestamp, |_, [a]| a + 3_600_000_000i64),
        Function::nullable("or_true", [Boolean], Boolean, |_, [a]| (a.value | a.is_null).into()),
        Function::scalar("tower", [BigInt], BigInt, |_, [a]| (0..40).fold(a, |a, _| a << 100)),
    ]
}

fn engine(protocol: Scheme, change: impl FnOnce(&mut Options)) -> Engine {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(5);
    let mut draw = |low: i32, high: i32| {
        let value = random.random_range(low..=high);
        let is_present = random.random_ratio(5, 6);
        is_present.then_some(value)
    };
    let p = Vec::from_iter((0..9).map(|id| vec![id.into(), draw(0, 99).into(), draw(-9, 9).map(Value::Date).into()]));
    let mut claim = |row: i32| {
        let cost = draw(-9999, 9999).map(|cents| orq_engine::Decimal::new(cents, 2));
        vec![draw(2, 10).into(), draw(-40, 40).into(), cost.into(), (row % 3).into()]
    };
    let mut options = options(protocol);
    options.functions = functions();
    change(&mut options);
    engine_with(SCHEMA, &[("p", p), ("c", (0..23).map(&mut claim).collect())], options)
}

/// Each query gives the same rows when `my_` is removed, so that it calls the built-in aggregates.
const AGGREGATES: [&str; 13] = [
    "SELECT round(my_sum(cost), 3), my_max(x), my_bool_and(x > -41), my_bool_and(x > 0), round(my_sum(1), 3) FROM c",
    "SELECT my_max(x), my_sum(cost), my_max(NULL::int) FROM c WHERE x > 99",
    "SELECT kind, round(my_sum(cost) FILTER (WHERE x > 0), 3), my_max(kind) FROM c GROUP BY kind",
    "SELECT id, round(my_sum(DISTINCT kind), 3), my_max(x) FROM c GROUP BY ROLLUP (id)",
    "SELECT id, my_min(day), my_max(age) FROM p GROUP BY id",
    "SELECT p.id, round(my_sum(cost), 3), round(my_sum(age), 3) FROM p LEFT JOIN c ON p.id = c.id GROUP BY 1",
    "SELECT kind, my_min(day), round(my_sum(age * cost), 3) FROM p JOIN c USING (id) GROUP BY kind",
    "SELECT a.kind, round(my_sum(b.cost), 3), round(my_sum(a.x), 3) FROM c a JOIN c b USING (id) GROUP BY 1",
    "SELECT a.kind, round(my_sum(b.cost), 3) FROM c a LEFT JOIN c b ON a.x = b.id GROUP BY 1",
    "SELECT id, (SELECT round(my_sum(x), 3) FROM c WHERE c.id < p.id), (SELECT my_max(x) FROM c WHERE c.id <> p.id) FROM p",
    "SELECT id, (SELECT round(my_sum(x), 3) FROM c WHERE c.id BETWEEN p.id AND p.id + 2) FROM p",
    "SELECT round(my_sum(age) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING), 3), my_min(day) OVER () FROM p",
    "SELECT my_max(x) OVER (PARTITION BY kind ORDER BY id), round(my_sum(x) OVER (ORDER BY id RANGE 1 PRECEDING), 3) FROM c",
];

#[test]
fn an_aggregate_works_wherever_a_built_in_one_does() {
    let sorts_only = ["group-by-domain", "lookup-join"].map(|rule| rule.parse().unwrap()).to_vec();
    let mut reference = engine(Scheme::Clear, |_| {});
    let engines = [
        engine(Scheme::Rep3, |_| {}),
        engine(Scheme::Clear, |options| options.disabled = sorts_only),
        engine(Scheme::Clear, |options| options.disabled = Rule::ALL.to_vec()),
        engine(Scheme::Rep3, |options| options.federated = true),
    ];
    let as_floats = |rows: String| {
        let cell = |cell: &str| cell.parse::<f64>().map_or(cell.to_owned(), |number| number.to_string());
        Vec::from_iter(rows.split(' ').map(|row| Vec::from_iter(row.split(',').map(cell)).join(","))).join(" ")
    };
    let wanted = AGGREGATES.map(|sql| as_floats(rows(reference.run(&sql.replace("my_", "")))));
    for mut engine in engines {
        for (sql, wanted) in AGGREGATES.iter().zip(&wanted) {
            assert_eq!(sorted(&as_floats(rows(engine.run(sql)))), sorted(wanted), "{sql}");
        }
    }
}

#[test]
fn a_step_that_does_not_fit_makes_an_aggregate_null() {
    for federated in [false, true] {
        let mut engine = engine(Scheme::Rep3, |options| options.federated = federated);
        let sql = "SELECT kind, small_sum(kind * 2500), small_sum(CASE WHEN kind = 1 THEN 40000 ELSE 1 END) FROM c \
                   GROUP BY 1 ORDER BY 1";
        assert_eq!(rows(engine.run(sql)), "0,0,8 1,20000,NULL 2,NULL,7");
        // Partial aggregates that overflow are not skipped when they are combined.
        let sql = "SELECT small_sum(b.kind * 2500) FROM c a JOIN c b USING (kind) WHERE a.id = 4 OR a.kind = 2";
        assert_eq!(rows(engine.run(sql)), "NULL");
    }
}

#[test]
fn a_function_computes_what_sql_does() {
    let mut engine = engine(Scheme::Rep3, |_| {});
    let pairs = [
        (
            "sums(x, kind - 1)",
            "(x + kind - 1) * (x - 3) - kind + 1 + abs(x) + coalesce(x / (kind - 1) + x % (kind - 1), 0)",
        ),
        ("bits(x, id - 5)", "(x & (id - 5)) + (x | 5) * 3 + (x # ~(id - 5)) * 7 + (x << 3) + ((id - 5) >> 2)"),
        ("tests(x, id - 5)", "CASE WHEN x + id IS NOT NULL THEN (x < id - 5 AND x <> 0) <> (x > 4 OR id < 5) END"),
        ("low_bits(x)", "(x & 3) + 4"),
        ("cubed(x)", "TRY_CAST(x * x * x AS SMALLINT)"),
        ("cubed(x * 10000)", "CASE WHEN x = 0 THEN 0 END"),
        ("thousandths(cost) + thousandths(kind) + thousandths('0.0005')", "(cost + kind) * 1000 + 1"),
        ("doubled(cost) + doubled(x)", "2 * (cost + x)"),
        ("hour_on(DATE '2024-02-28' + x)", "DATE '2024-02-28' + x + INTERVAL '1 hour'"),
        ("or_true(x > 0)", "coalesce(x > 0, true)"),
        // The value is still there under a NULL of this kind.
        ("under_null(nullif(x, x))", "0"),
        ("under_null(x)", "CASE WHEN x IS NULL THEN 0 END"),
    ];
    for (ours, theirs) in pairs {
        let sql = format!("SELECT count(*) FROM c WHERE ({ours}) IS NOT DISTINCT FROM ({theirs})");
        assert_eq!(rows(engine.run(&sql)), "23", "{ours}");
    }
    assert_eq!(engine.describe("SELECT my_sum($1) FROM c", &[]).unwrap()[0].parameters, [MONEY]);
}

#[test]
fn explain_prices_the_gates_that_run() {
    let mut engine = engine(Scheme::Rep3, |_| {});
    let mut gates = |sql: &str| {
        let explanation = engine.explain(sql).unwrap().remove(0);
        assert_eq!(explanation.and_gates(), engine.run(sql).unwrap()[0].stats.and_gates, "{sql}");
        (explanation.and_gates(), explanation.text())
    };
    let (wide, text) = gates("SELECT my_max(cubed(x)) FROM c");
    let plain = gates("SELECT my_max(x) FROM c").0;
    let narrow = gates("SELECT my_max(kind) FROM c").0;
    assert!(text.contains("my_max(") && wide > 2 * plain && plain > 4 * narrow, "{wide} {plain} {narrow} {text}");
}

#[test]
fn a_faulty_function_or_call_is_refused() {
    let same = |name: &str, ty| Function::scalar(name, [ty], Integer, |_, [a]| a);
    let cases = [
        (vec![same("Big", Integer)], "lower-case"),
        (vec![same("sum", Integer)], "is built in"),
        (vec![same("f", Integer), same("f", Date)], "defined twice"),
        (vec![same("f", SqlType::Text { max_bytes: 4 })], "VARCHAR(4)"),
        (vec![Function::aggregate("f", Integer, |_, [a, _]| a)], "not commutative"),
        (vec![Function::aggregate("f", Integer, |_, [a, b]| (a + b) / 2)], "not associative"),
    ];
    for (functions, words) in cases {
        let mut options = Options::default();
        options.functions = functions;
        fails(Engine::new(SCHEMA, options), Invalid, words);
    }
    let mut engine = engine(Scheme::Clear, |_| {});
    fails(engine.run("SELECT cubed(x, 1) FROM c"), Invalid, "cubed takes 1 argument, not 2");
    fails(engine.run("SELECT cubed(cost) FROM c"), Invalid, "needs a whole number");
    fails(engine.run("SELECT cubed(DISTINCT x) FROM c"), Invalid, "not an aggregate");
    fails(engine.run("SELECT 1 FROM c WHERE my_max(x) > 0"), Invalid, "not allowed in WHERE");
    fails(engine.run("SELECT tower(x) FROM c"), Refused, "limit of 512 bits");
}

#[test]
fn no_function_gets_round_a_grant() {
    let grant = |columns: &str, uses: &str| {
        let uses = Vec::from_iter(uses.split(' '));
        format!("[[grant]]\ncolumns = ['{columns}']\nto = ['analyst']\nuses = {uses:?}\nexact = true\n")
    };
    let under = |policy: String| engine(Scheme::Clear, |options| options.policy = Some(policy));
    let all = "select filter join group order count sum avg min max";

    let mut totals = under(grant("c.x", "sum max count") + &grant("c.kind", "group"));
    for sql in [
        "SELECT my_max(x) FROM c",
        "SELECT sum(cubed(x)) FROM c",
        "SELECT count(under_null(x)) FROM c",
        "SELECT cubed(x) FROM c",
        "SELECT my_max(x) OVER () FROM c",
        "SELECT (SELECT my_sum(x) FROM c) > 0",
        "SELECT count(*) FROM c GROUP BY cubed(kind)",
        "SELECT my_sum(kind) FROM c GROUP BY kind",
    ] {
        fails(totals.run(sql), Refused, "refused by policy");
    }
    assert_eq!(rows(totals.run("SELECT cubed(count(*)) FROM c")), "12167");
    under(grant("c.x", "sum filter")).run("SELECT sum(cubed(x)) FROM c").unwrap();
    for lacking in all.split(' ') {
        let others = Vec::from_iter(all.split(' ').filter(|used| *used != lacking)).join(" ");
        // The other column is not selected, so `select` on this one stands in for no use.
        let mut engine = under(grant("c.x", &others) + &grant("c.kind", "group"));
        fails(engine.run("SELECT my_max(x) FROM c GROUP BY kind"), Refused, &format!("no grant to {lacking}"));
    }
    under(grant("c.x", all)).run("SELECT my_max(x) FROM c").unwrap();

    let mut protected = under(grant("c.*", all) + "[[threshold]]\ntable = 'c'\ndistinct = 'id'\nat_least = 3");
    fails(protected.run("SELECT my_sum(x) FROM c"), Refused, "user-defined aggregate");
    assert_eq!(
        rows(protected.run("SELECT sum(cubed(x)) FROM c")),
        rows(under(grant("c.x", all)).run("SELECT sum(cubed(x)) FROM c"))
    );
}

#[test]
fn the_analyst_computes_a_function_of_other_outputs() {
    let sql = "SELECT id, age, sums(id, age), under_null(age), cubed(id) FROM p ORDER BY id";
    let mut finishing = engine(Scheme::Rep3, |_| {});
    assert!(finishing.explain(sql).unwrap()[0].text().contains("the analyst computes sums, under_null, cubed"));
    let mut plain = engine(Scheme::Rep3, |options| options.disabled = vec![Rule::AnalystFinishes]);
    assert_eq!(finishing.run(sql).unwrap()[0].rows, plain.run(sql).unwrap()[0].rows);
}
