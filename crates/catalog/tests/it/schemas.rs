//! Tests the reading of schemas, and the encodings that their `CHECK`s give.

use orq_catalog::{Encoding, ForeignKey, Schema, SqlType};
use proptest::prelude::*;

use crate::table;

fn range(low: i128, high: i128) -> Encoding {
    Encoding::Range { low, high }
}

fn texts(list: &[&str]) -> Encoding {
    Encoding::Texts(list.iter().map(|text| text.to_string()).collect())
}

#[test]
fn types_have_their_postgresql_spellings() {
    let table = table(
        "a int2, b int4, c bigserial, d numeric(5), e dec(7,2), f float8, g float(24), h bool, i character varying(9), \
         j char, k varchar, l timestamp(3) without time zone",
    );
    let shown: Vec<String> = table.columns.iter().map(|column| column.ty.to_string()).collect();
    assert_eq!(
        shown.join(" "),
        "SMALLINT INTEGER BIGINT DECIMAL(5,0) DECIMAL(7,2) DOUBLE PRECISION DOUBLE PRECISION BOOLEAN VARCHAR(9) \
         VARCHAR(1) VARCHAR(64) TIMESTAMP"
    );
}

#[test]
fn checks_narrow_the_encoding() {
    for (definition, encoding, left) in [
        ("DECIMAL(15,2) CHECK (x BETWEEN -999.99 AND 0.1)", range(-99_999, 10), 0),
        ("INT CHECK (-2.5 < x AND 7.5 >= t.x)", range(-2, 7), 0),
        ("INT CHECK (x > '3' AND x < CAST(9 AS BIGINT))", range(4, 8), 0),
        ("SMALLINT CHECK (x > -1e60) CHECK (x <= (0)::numeric)", range(-32_768, 0), 0),
        ("SMALLINT CHECK (x >= CAST(1.5 AS INT))", range(-32_768, 32_767), 1),
        ("INT CHECK (x IN (3, 1, 2))", range(1, 3), 0),
        ("INT CHECK (x IN (10, 1, 2.5, 5) AND x < 9)", Encoding::Numbers(vec![1, 5]), 0),
        ("INT CHECK (x = 9 OR 2 = x)", Encoding::Numbers(vec![2, 9]), 0),
        ("INT CHECK (x IS NULL OR x BETWEEN 1 AND 4)", range(1, 4), 0),
        ("INT CHECK (x BETWEEN 1 AND 9 AND x <> 5)", range(1, 9), 1),
        ("SMALLINT CHECK (x IN (1, NULL))", range(-32_768, 32_767), 1),
        ("DATE CHECK (x >= '1970-01-03' AND x < TIMESTAMP '1970-01-10 00:00:01')", range(2, 9), 0),
        ("TIMESTAMP CHECK (x > DATE '1970-01-01' AND x <= '1970-01-01 00:00:01'::timestamp)", range(1, 1_000_000), 0),
        ("BOOLEAN CHECK (x = true)", range(1, 1), 0),
        ("TEXT CHECK (x IN ('b', 'B', 'é', 'b') OR x = '')", texts(&["", "B", "b", "é"]), 0),
        ("TEXT CHECK (x = ANY (ARRAY['b'::text, 'a'::text]))", texts(&["a", "b"]), 0),
        ("TEXT CHECK (octet_length(x) < 9 AND x LIKE 'a%')", Encoding::Text { max_bytes: 8 }, 1),
        ("TEXT CHECK (octet_length(x) = 2)", Encoding::Text { max_bytes: 64 }, 1),
    ] {
        let table = table(&format!("x {definition}"));
        assert_eq!((&table.columns[0].encoding, table.checks.len()), (&encoding, left), "{definition}");
        assert!(table.columns[0].nullable);
    }
}

#[test]
fn constraints_come_from_columns_tables_and_later_statements() {
    let schema = Schema::parse(
        "\u{feff}CREATE TABLE Pay (id INT CONSTRAINT pk PRIMARY KEY, \"Who\" INT REFERENCES people, \
           low INT CHECK (low <= high), high INT DEFAULT 0, UNIQUE (id), CONSTRAINT filled CHECK (high IS NOT NULL));
         CREATE TABLE public.people (id BIGINT, name TEXT);
         ALTER TABLE ONLY people ADD CONSTRAINT k PRIMARY KEY (id);
         CREATE UNIQUE INDEX ON pay (low, high);
         CREATE VIEW v (n) AS WITH w AS (SELECT * FROM pay) SELECT count(*) FROM w;",
        20,
    )
    .unwrap();
    let (_, pay) = schema.table("pay").unwrap();
    assert_eq!(pay.columns.iter().map(|column| column.nullable).collect::<Vec<_>>(), [false, true, true, false]);
    assert_eq!((&pay.keys, pay.columns[1].name.as_str()), (&vec![vec![0], vec![2, 3]], "Who"));
    assert_eq!((pay.checks[0].expr.to_string(), &pay.checks[0].columns), ("low <= high".into(), &vec![2, 3]));
    assert_eq!(pay.foreign_keys, [ForeignKey { columns: vec![1], table: 1, referred: vec![0] }]);
    assert_eq!(schema.tables[1].columns[1].ty, SqlType::Text { max_bytes: 20 });
    assert_eq!(schema.view("v").unwrap().columns, ["n"]);
    assert_eq!(schema.indexes[0].columns, [2, 3]);
}

#[test]
fn faults_are_named_and_located() {
    for (sql, message, column) in [
        ("CREATE TABLE t (a INT, A INT)", "two columns named \"a\"", 24),
        ("CREATE TABLE t (a INT); CREATE VIEW t AS SELECT 1", "already exists", 37),
        ("CREATE TABLE t (a DECIMAL)", "(p,s)", 17),
        ("CREATE TABLE t (a UUID)", "not supported", 17),
        ("CREATE TABLE t (a TIMESTAMPTZ)", "time zones", 17),
        ("CREATE TABLE t (amount INT CHECK (amuont > 0))", "did you mean \"amount\"", 35),
        ("CREATE TABLE t (a INT CHECK (a > 5 AND a < 6))", "no value", 17),
        ("CREATE TABLE t (a INT CHECK (a IN (SELECT 1)))", "subquery", 36),
        ("CREATE TABLE t (a INT PRIMARY KEY, b INT PRIMARY KEY)", "two primary keys", 36),
        ("CREATE TABLE t (a INT, UNIQUE (a, a))", "listed twice", 35),
        ("CREATE TABLE t (a INT REFERENCES u)", "no table named \"u\"", 34),
        ("CREATE TABLE t (a INT PRIMARY KEY, b TEXT REFERENCES t)", "cannot refer", 54),
        ("CREATE VIEW v AS SELECT * FROM v", "earlier view", 32),
        ("CREATE TABLE t (a INT); GRANT SELECT ON t TO x", "only INSERT", 25),
        ("CREATE TABLE t (a INT); GRANT INSERT (a) ON t TO x", "only INSERT", 25),
        ("CREATE TABLE t (a INT); GRANT INSERT ON t TO x WITH GRANT OPTION", "only INSERT", 25),
        ("CREATE TABLE t (a INT); GRANT INSERT ON t TO GROUP x", "no owner's name", 25),
        ("CREATE TABLE t (a INT); GRANT INSERT ON u TO x", "no table named", 41),
        ("  DROP TABLE t", "DROP TABLE", 3),
        ("CREATE TABLE t (a INT,, b INT)", "syntax error", 23),
    ] {
        let error = Schema::parse(sql, 64).unwrap_err();
        let shown = error.render(sql);
        assert!(
            shown.contains(message) && shown.contains(&format!("line 1, column {column}\n")) && !error.is_refusal(),
            "{shown}"
        );
    }
}

#[test]
fn grants_say_who_may_insert() {
    let tables = r#"CREATE TABLE a (x INT); CREATE TABLE b (x INT); CREATE TABLE "C c" (x INT);"#;
    let grants = r#"GRANT INSERT ON a TO North, "south-2"; GRANT INSERT ON TABLE a, b TO east;
                    GRANT INSERT ON b TO PUBLIC;"#;
    let schema = Schema::parse(&format!("{tables}{grants}"), 64).unwrap();
    let allowed = |owner| schema.tables.iter().map(|table| table.may_insert(owner)).collect::<Vec<_>>();
    assert_eq!(allowed("North"), [true, true, false]);
    assert_eq!(allowed("west"), [false, true, false]);
    assert_eq!(schema.tables[0].inserters.named_except(["North"]), ["east", "south-2"]);

    // The line that a refusal suggests grants to that owner alone, whatever its name.
    for owner in ["north", "South-2", "public", "user", "select"] {
        let line = schema.tables[2].grant_statement(owner);
        let granted = Schema::parse(&format!("{tables}{line}"), 64).unwrap();
        assert!(granted.tables[2].may_insert(owner) && !granted.tables[2].may_insert("west"), "{line}");
    }
}

#[test]
fn sizes_have_limits() {
    let wide: Vec<_> = (0..=1000).map(|number| format!("c{number} INT")).collect();
    for body in ["a VARCHAR(4097)", "a DECIMAL(39,0)", &wide.join(",")] {
        let error = Schema::parse(&format!("CREATE TABLE t ({body})"), 64).unwrap_err();
        assert!(error.is_refusal() && error.message.contains("limit"), "{error}");
    }
}

/// Draws a condition on `x`, and whether it holds for each of -8 to 8. Constants are in halves.
fn condition() -> impl Strategy<Value = (String, Vec<bool>)> {
    fn each(test: impl Fn(f64) -> bool) -> Vec<bool> {
        (-8..=8).map(|x| test(f64::from(x))).collect()
    }
    let constant = || (-20..20).prop_map(|halves| f64::from(halves) / 2.0);
    let comparison = (constant(), 0..6usize, any::<bool>()).prop_map(|(c, op, swapped)| {
        let holds = |a: f64, b: f64| [a < b, a <= b, a == b, a != b, a >= b, a > b][op];
        let op = ["<", "<=", "=", "<>", ">=", ">"][op];
        if swapped {
            (format!("{c} {op} x"), each(|x| holds(c, x)))
        } else {
            (format!("x {op} {c}"), each(|x| holds(x, c)))
        }
    });
    let between =
        (constant(), constant()).prop_map(|(a, b)| (format!("x BETWEEN {a} AND {b}"), each(|x| a <= x && x <= b)));
    let list = (constant(), constant()).prop_map(|(a, b)| (format!("x IN ({a}, {b})"), each(|x| x == a || x == b)));
    prop_oneof![comparison, between, list].prop_recursive(3, 8, 2, |inner| {
        (inner.clone(), inner, 0..3).prop_map(|((a, in_a), (b, in_b), op)| {
            let both = in_a.iter().zip(&in_b);
            match op {
                0 => (format!("({a}) AND ({b})"), both.map(|(a, b)| *a && *b).collect()),
                1 => (format!("({a}) OR ({b})"), both.map(|(a, b)| *a || *b).collect()),
                _ => (format!("NOT ({a})"), in_a.iter().map(|a| !a).collect()),
            }
        })
    })
}

proptest! {
    #![proptest_config(crate::seeded(600))]

    #[test]
    fn an_encoding_holds_all_that_passes_and_leaves_a_check_for_the_rest((sql, passes) in condition()) {
        let schema = Schema::parse(&format!("CREATE TABLE t (x INT CHECK (x BETWEEN -8 AND 8) CHECK ({sql}))"), 64);
        prop_assert_eq!(schema.is_ok(), passes.contains(&true));
        for table in schema.iter().flat_map(|schema| &schema.tables) {
            for (x, passes) in (-8..=8).zip(&passes) {
                let fits = table.columns[0].encode_units(x).is_ok();
                prop_assert!(fits == *passes || (fits && !table.checks.is_empty()), "{}", x);
            }
        }
    }
}
