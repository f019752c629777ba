//! A table in a database gives the answers that its rows give, however much the database computes.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use orq_catalog::Schema;
use orq_engine::owner::Holding;
use orq_engine::{Engine, Error, ErrorKind, Scheme, Value};
use orq_planner::TableRead;
use tempfile::TempDir;

use crate::differential::generator::Generator;
use crate::support::{engine_with, options, orq_sql};

pub trait Database {
    /// Runs statements in standard SQL.
    fn execute(&self, sql: &str);
    /// Returns the lines of a source file that say how to reach it.
    fn address(&self) -> String;
    /// Returns a type of text that ignores case, and a type for timestamps.
    fn types(&self) -> [&'static str; 2];
}

const SCHEMA: &str =
    "CREATE TABLE pay (id INTEGER PRIMARY KEY, name VARCHAR(12), amount DECIMAL(7,2) CHECK (amount > -10),
                      day DATE, seen TIMESTAMP, remote BOOLEAN, rate DOUBLE PRECISION)";
const ROWS: &str = "(1, 'ann', 0.10, '2024-02-29', '2024-02-29 13:00:00.25', TRUE, 0.5),
                    (2, 'ANN', 0.20, '1969-12-31', '1969-12-31 23:59:59', FALSE, 1.25),
                    (3, 'ann ', 99999.99, '2024-03-01', NULL, TRUE, NULL),
                    (4, 'x'' OR ''1''=''1', -9.99, NULL, '2001-01-01 00:00:00', NULL, -3),
                    (5, 'Ånn', NULL, '2024-02-29', '2024-02-29 13:00:00', FALSE, 2),
                    (6, NULL, 0.70, '1000-01-01', NULL, TRUE, 2)";
const STORED: &str = r#""odd "" `name`""#;

const QUERIES: &str = "SELECT * FROM pay ORDER BY id;
    SELECT name, count(*), sum(amount), max(day) FROM pay GROUP BY name ORDER BY name;
    SELECT min(name), max(name), count(name), avg(amount), sum(amount * (1 - amount)) FROM pay WHERE name < 'b';
    SELECT id FROM pay WHERE name = 'ann' OR name = 'x'' OR ''1''=''1' ORDER BY id;
    SELECT remote, day, count(*) FILTER (WHERE amount + 0.1 = 0.3) FROM pay GROUP BY 1, 2 ORDER BY 1, 2;
    SELECT count(*), min(seen), max(seen) FROM pay WHERE seen > TIMESTAMP '2001-01-01 00:00:00' OR NOT remote;
    SELECT sum(amount), count(*) FROM pay WHERE day < DATE '1970-01-01' AND upper(name) LIKE 'A%';
    SELECT sum(amount), count(*) FROM pay WHERE id > 1000;
    SELECT sum(rate), count(*) FROM pay WHERE rate > 0;
    SELECT count(*) FROM pay;
    SELECT count(*) FROM pay WHERE id NOT IN (1, NULL) OR NOT (name = 'ann' OR NULL);
    SELECT count(*) FILTER (WHERE name > ''), count(*) FILTER (WHERE name = '\\'' OR 1 = 1 --') FROM pay;
    SELECT a.id, b.id FROM pay a JOIN pay b ON a.day = b.day WHERE a.id < 2 AND b.id > 2;";

/// Makes a data folder whose tables are in the database, each under the name that is given for it.
pub fn folder(database: &dyn Database, tables: &[(&str, &str)], more: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (table, stored) in tables {
        let text = format!("{}\ntable = '{stored}'\n{more}", database.address());
        fs::write(folder.path().join(format!("{table}.source")), text).unwrap();
    }
    folder
}

fn online(schema: &str, folder: &Path) -> Engine {
    let mut options = options(Scheme::Clear);
    options.federated = true;
    let mut engine = Engine::new(schema, options).unwrap();
    engine.over(orq_net::memory(2));
    engine.use_folder(folder);
    engine
}

pub fn pay_folder(database: &dyn Database, more: &str) -> TempDir {
    folder(database, &[("pay", "odd \" `name`")], more)
}

pub fn ask(folder: &TempDir, sql: &str) -> Result<Vec<Vec<Value>>, Error> {
    Ok(online(SCHEMA, folder.path()).run(sql)?.remove(0).rows)
}

/// Returns the result's rows as text, when the schema's table `pay` has these columns and is `stored` in the database.
pub fn answer(database: &dyn Database, stored: &str, columns: &str, sql: &str) -> Result<Vec<String>, Error> {
    let folder = folder(database, &[("pay", stored)], "");
    let rows = online(&format!("CREATE TABLE pay ({columns})"), folder.path()).run(sql)?.remove(0).rows;
    Ok(rows.iter().map(|row| Vec::from_iter(row.iter().map(Value::to_string)).join(",")).collect())
}

pub fn stays_in_database(folder: &TempDir, schema: &str, columns: &[usize]) -> bool {
    let schema = Schema::parse(schema, 64).unwrap();
    let read = TableRead { table: 0, columns: columns.iter().copied().collect() };
    let opened = Holding::open(&folder.path().join("pay.source"), &schema, &read, &Default::default(), true);
    matches!(opened.unwrap().0, Holding::Database(_))
}

pub fn gives_the_answers_of_its_rows(database: &dyn Database) {
    let [text, timestamp] = database.types();
    database.execute(&format!(
        "CREATE TABLE {STORED} (\"ID\" INTEGER, name {text}, amount DECIMAL(12,4), day DATE, seen {timestamp},
                                remote BOOLEAN, rate DOUBLE PRECISION, unread INTEGER DEFAULT 7);
         INSERT INTO {STORED} (\"ID\", name, amount, day, seen, remote, rate) VALUES {ROWS};"
    ));
    let rows =
        Engine::new(SCHEMA, options(Scheme::Clear)).unwrap().run(&format!("VALUES {ROWS}")).unwrap().remove(0).rows;
    let wanted = engine_with(SCHEMA, &[("pay", rows)], options(Scheme::Clear)).run(QUERIES).unwrap();
    let pushing = pay_folder(database, "");
    let fetching = pay_folder(database, "push = false");
    for (sql, wanted) in QUERIES.split_terminator(';').zip(&wanted) {
        assert_eq!(ask(&pushing, sql).unwrap(), wanted.rows, "{sql}");
    }
    assert!(stays_in_database(&pushing, SCHEMA, &[0, 1, 2, 3, 5]) && !stays_in_database(&fetching, SCHEMA, &[0]));

    fs::write(fetching.path().join("schema.sql"), SCHEMA).unwrap();
    let args =
        ["run", "--schema", "schema.sql", "--data", ".", "--format", "csv", "SELECT sum(amount) AS sum FROM pay"];
    assert_eq!(orq_sql(fetching.path(), &args, "").out, "sum\n99991.00\n");

    // A row that breaks the schema is refused, whether or not the query would keep it.
    for (row, complaint) in [
        ("7, 'a', -10", "fails the column's CHECK"),
        ("7, 'a', 0.125", "more fractional digits"),
        ("7, 'ÅÅÅÅÅÅÅ', 1", "14 bytes long"),
        ("NULL, 'a', 1", "NOT NULL"),
        ("6, 'a', 1", "must be unique"),
    ] {
        database.execute(&format!("INSERT INTO {STORED} (\"ID\", name, amount, unread) VALUES ({row}, 0)"));
        let error = ask(&pushing, "SELECT sum(amount), max(name) FROM pay WHERE id < 3").unwrap_err();
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::Invalid && message.contains(complaint) && message.contains("pay.source, row"),
            "{message}"
        );
        database.execute(&format!("DELETE FROM {STORED} WHERE unread = 0"));
    }
    assert_eq!(
        ask(&folder(database, &[("pay", "absent")], ""), "SELECT id FROM pay").unwrap_err().kind(),
        ErrorKind::Invalid
    );
}

/// A value that a database can hold and a schema's column cannot.
pub struct BadValue {
    pub stored: &'static str,
    pub declared: &'static str,
    pub good: &'static str,
    pub bad: &'static str,
}

const BAD_EVERYWHERE: [BadValue; 7] = [
    BadValue { stored: "VARCHAR(9)", declared: "VARCHAR(3)", good: "'abc'", bad: "'abcd'" },
    BadValue { stored: "VARCHAR(9)", declared: "VARCHAR(3) CHECK (v IN ('a', 'b'))", good: "'a'", bad: "'A'" },
    BadValue { stored: "BIGINT", declared: "SMALLINT", good: "32767", bad: "32768" },
    BadValue { stored: "DECIMAL(9,3)", declared: "INTEGER", good: "1", bad: "1.5" },
    BadValue { stored: "INTEGER", declared: "BOOLEAN", good: "1", bad: "2" },
    BadValue { stored: "INTEGER", declared: "INTEGER NOT NULL", good: "1", bad: "NULL" },
    BadValue { stored: "INTEGER", declared: "INTEGER UNIQUE", good: "1", bad: "1" },
];

/// Checks that a bad value fails every query that reads its column. Otherwise an analyst could learn a bad row's other
/// values from which filters fail.
pub fn fails_whatever_the_filter(database: &dyn Database, own_cases: &[BadValue]) {
    for (number, case) in BAD_EVERYWHERE.iter().chain(own_cases).enumerate() {
        let BadValue { stored, declared, good, bad } = case;
        let table = format!("bad{number}");
        let columns = format!("id INTEGER, v {declared}");
        database
            .execute(&format!("CREATE TABLE {table} (id INTEGER, v {stored}); INSERT INTO {table} VALUES (1, {good})"));
        let source = folder(database, &[("pay", &table)], "");
        assert!(stays_in_database(&source, &format!("CREATE TABLE pay ({columns})"), &[0, 1]), "{good}");
        database.execute(&format!("INSERT INTO {table} VALUES (2, {bad})"));
        for sql in [
            "SELECT v FROM pay WHERE id < 2",
            "SELECT v FROM pay WHERE id < 3",
            "SELECT v, count(*) FROM pay WHERE id < 2 GROUP BY v",
        ] {
            let error = answer(database, &table, &columns, sql).expect_err(bad);
            assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("row 2"), "{bad}: {error}");
        }
    }
}

/// The SQL expression `risky` must be 1 where `n` is 1, and an error where `n` is 0.
pub fn tests_only_the_rows_that_a_view_gives(database: &dyn Database, risky: &str) {
    database.execute(&format!(
        "CREATE TABLE base (id INTEGER, n INTEGER); INSERT INTO base VALUES (1, 1), (2, 0), (3, 1);
         CREATE TABLE listed (id INTEGER); INSERT INTO listed VALUES (1), (3);
         CREATE VIEW shown AS SELECT id, {risky} AS v FROM base WHERE (SELECT count(*) FROM listed WHERE listed.id = base.id) > 0"
    ));
    for (most, count) in [(1, "1"), (3, "2")] {
        let sql = format!("SELECT count(*) FROM pay WHERE CASE WHEN id <= {most} THEN v END = 1");
        assert_eq!(answer(database, "shown", "id INTEGER, v INTEGER", &sql).unwrap(), [count]);
    }
}

pub fn agrees_on_random_queries(database: &dyn Database, seeds: Range<u64>) {
    let literal = |value: &Value| if let Value::Text(text) = value { format!("'{text}'") } else { value.to_string() };
    for seed in crate::differential::seeds_or(seeds) {
        let mut generator = Generator::new(seed);
        let (schema, tables) = generator.tables();
        let mut statements = String::new();
        let stored = Vec::from_iter(tables.iter().map(|(name, _)| format!("{name}{seed}")));
        for ((_, rows), name) in tables.iter().zip(&stored) {
            let text = database.types()[0];
            statements += &format!(
                "CREATE TABLE {name} (id BIGINT, tag INTEGER, size SMALLINT, price DECIMAL(5,2), word {text});"
            );
            let rows = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(literal)).join(", ")));
            if !rows.is_empty() {
                statements += &format!("INSERT INTO {name} VALUES ({});", rows.join("), ("));
            }
        }
        database.execute(&statements);
        let names = Vec::from_iter(tables.iter().zip(&stored).map(|((table, _), name)| (*table, name.as_str())));
        let folder = folder(database, &names, "");
        let mut engines = [engine_with(&schema, &tables, options(Scheme::Clear)), online(&schema, folder.path())];
        for _ in 0..4 {
            let query = generator.query();
            let [wanted, got] = engines.each_mut().map(|engine| {
                let answers = engine.run(&query.sql).map_err(|error| (error.kind(), error.to_string()))?;
                let mut rows = Vec::from_iter(answers[0].rows.iter().map(|row| format!("{row:?}")));
                rows.sort();
                Ok(rows)
            });
            // A few queries are past a limit wherever their rows are.
            let is_refused = matches!(wanted, Err((ErrorKind::Refused, _)));
            assert!(is_refused || (got.is_ok() && got == wanted), "seed {seed}: {}\n{got:?}\n{wanted:?}", query.sql);
        }
    }
}

struct Sqlite(PathBuf);

impl Database for Sqlite {
    fn execute(&self, sql: &str) {
        let connection = rusqlite::Connection::open(&self.0).unwrap();
        connection.execute_batch(&format!("PRAGMA synchronous = OFF; {sql}")).unwrap();
    }

    fn address(&self) -> String {
        format!("url = 'sqlite:{}'", self.0.display())
    }

    fn types(&self) -> [&'static str; 2] {
        ["TEXT COLLATE NOCASE", "TEXT"]
    }
}

#[test]
fn sqlite() {
    let folder = TempDir::new().unwrap();
    let database = Sqlite(folder.path().join("pay.sqlite"));
    gives_the_answers_of_its_rows(&database);
    agrees_on_random_queries(&database, 0..10);
    fails_whatever_the_filter(
        &database,
        &[
            BadValue { stored: "TEXT", declared: "VARCHAR(9)", good: "'ü'", bad: "CAST(x'4dfc' AS TEXT)" },
            BadValue { stored: "TEXT", declared: "VARCHAR(9)", good: "'a'", bad: "CAST(x'610062' AS TEXT)" },
            BadValue { stored: "INTEGER", declared: "INTEGER", good: "1", bad: "'one'" },
            BadValue { stored: "REAL", declared: "DECIMAL(5,2)", good: "0.07", bad: "1e999" },
            BadValue { stored: "TEXT", declared: "DATE", good: "'0300-03-01'", bad: "'0300-02-29'" },
        ],
    );
    tests_only_the_rows_that_a_view_gives(&database, "json(CASE n WHEN 1 THEN '1' ELSE '{' END) + 0");

    database.execute(&format!("ALTER TABLE {STORED} RENAME TO pay; UPDATE pay SET day = '2023-02-29' WHERE id = 1"));
    assert_eq!(ask(&folder, "SELECT max(id) FROM pay").unwrap(), [[6.into()]]);
    assert!(ask(&folder, "SELECT max(day) FROM pay").unwrap_err().to_string().contains("2023-02-29 is not"));
}

#[test]
fn a_faulty_source_is_refused_without_its_password() {
    let folder = TempDir::new().unwrap();
    for (text, complaint) in [
        ("url = 'oracle://me:secret@127.0.0.1'", "must start with"),
        ("url = postgresql://me:secret@127.0.0.1", "line 1"),
        ("url = 'sqlite:x'\npassword = 'secret'", "unknown field `password`"),
        ("url = 'sqlite:x'\nversion = 2", "version 1"),
        ("url = 'sqlite:x'", "unable to open"),
        ("url = 'mysql://127.0.0.1'\npassword_env = 'ORQ_SQL_UNSET'", "ORQ_SQL_UNSET"),
        ("url = 'sqlite:x'\ntls = 'off'", "expected `unverified` or `optional`"),
        ("", "missing field `url`"),
    ] {
        fs::write(folder.path().join("pay.source"), text).unwrap();
        let error = ask(&folder, "SELECT id FROM pay").unwrap_err();
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::Invalid && message.contains(complaint) && !message.contains("secret"),
            "{message}"
        );
    }
}
