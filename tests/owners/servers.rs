//! Tests against real PostgreSQL and MariaDB servers from Debian's packages, each in its own folder and on loopback.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use orq_engine::ErrorKind;
use tempfile::TempDir;

use super::databases::{
    BadValue, Database, agrees_on_random_queries, answer, ask, fails_whatever_the_filter, folder,
    gives_the_answers_of_its_rows, pay_folder, stays_in_database, tests_only_the_rows_that_a_view_gives,
};
use crate::federation::cluster::{eventually, signal};

/// Neither server runs as root.
const NOBODY: u32 = 65534;

struct Server {
    folder: TempDir,
    is_root: bool,
    port: u16,
    process: Option<Child>,
}

impl Server {
    fn new() -> Server {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Server { folder, is_root, port, process: None };
        for name in ["own", "other"] {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
            fs::write(server.path(&format!("{name}.crt")), made.cert.pem()).unwrap();
            fs::write(server.path(&format!("{name}.key")), made.signing_key.serialize_pem()).unwrap();
        }
        fs::set_permissions(server.path("own.key"), Permissions::from_mode(0o600)).unwrap();
        if is_root {
            for path in [server.path(""), server.path("own.key")] {
                chown(path, Some(NOBODY), None).unwrap();
            }
        }
        server
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// In `words`, `@` is the server's folder.
    fn command(&self, program: impl Into<PathBuf>, words: &str) -> Command {
        let mut command = Command::new(program.into());
        let folder = self.folder.path().to_str().unwrap();
        command.args(words.split_whitespace().map(|word| word.replace('@', folder))).current_dir(folder);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(&mut self, mut command: Command) {
        self.stop();
        let log = File::create(self.path("errors")).unwrap();
        self.process = Some(command.stderr(log).spawn().unwrap());
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            signal(&process, "TERM");
            process.wait().unwrap();
        }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).to_lowercase()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|why| panic!("{command:?} is not installed: {why}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// The server demands TLS of the owner.
fn is_verified_when_asked(database: &dyn Database, server: &Server) {
    let count = |ca: &str| {
        let folder = pay_folder(database, &format!("ca = '{}'", server.path(ca).display()));
        ask(&folder, "SELECT count(*) FROM pay")
    };
    assert_eq!(count("own.crt").unwrap(), [[6.into()]]);
    assert_eq!(ask(&pay_folder(database, "tls = 'unverified'"), "SELECT count(*) FROM pay").unwrap(), [[6.into()]]);
    let error = count("other.crt").unwrap_err();
    assert!(error.kind() == ErrorKind::Failed && error.to_string().contains("certificate"), "{error}");
}

/// The server offers no TLS.
fn is_plain_unless_a_certificate_is_asked_for(database: &dyn Database, server: &Server) {
    assert_eq!(ask(&pay_folder(database, ""), "SELECT count(*) FROM pay").unwrap(), [[6.into()]]);
    for demand in [format!("ca = '{}'", server.path("own.crt").display()), "tls = 'unverified'".to_owned()] {
        let error = ask(&pay_folder(database, &demand), "SELECT count(*) FROM pay").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
    }
}

/// The same server, through a changed URL.
struct Readdressed<'a> {
    database: &'a dyn Database,
    from: &'a str,
    to: &'a str,
}

impl Database for Readdressed<'_> {
    fn execute(&self, sql: &str) {
        self.database.execute(sql);
    }

    fn address(&self) -> String {
        self.database.address().replace(self.from, self.to)
    }

    fn types(&self) -> [&'static str; 2] {
        self.database.types()
    }
}

/// The user `narrow` exists, and has no rights yet.
fn needs_rights_only_to_the_columns_that_it_reads(database: &dyn Database) {
    database.execute(
        "CREATE TABLE wide (id INTEGER, secret INTEGER, n INTEGER); INSERT INTO wide VALUES (1, 0, 5), (2, 0, 7);
         GRANT SELECT (id, n) ON wide TO narrow",
    );
    let narrow = Readdressed { database, from: "reader", to: "narrow" };
    let ask = |sql: &str| answer(&narrow, "wide", "id INTEGER PRIMARY KEY, secret INTEGER, n INTEGER", sql);
    assert_eq!(ask("SELECT sum(n) FROM pay").unwrap(), ["12"]);
    assert_eq!(ask("SELECT n FROM pay WHERE id = 2").unwrap(), ["7"]);
    assert!(ask("SELECT sum(secret) FROM pay").is_err());
}

/// `instant` is the type of a timestamp with a zone, and `noon` is noon in UTC on 1 March 2024.
fn keeps_every_digit_and_hour(database: &dyn Database, instant: &str, noon: &str) {
    database.execute(&format!(
        "CREATE TABLE exact (f FLOAT4, d FLOAT8, seen {instant}, code CHAR(5));
         INSERT INTO exact VALUES (1234567, 1234567.123456789, {noon}, 'ab')"
    ));
    let columns = "f DOUBLE PRECISION, d DOUBLE PRECISION, seen TIMESTAMP, code CHAR(5)";
    let rows = answer(database, "exact", columns, "SELECT * FROM pay WHERE code = 'ab'").unwrap();
    assert_eq!(rows, ["1234567,1234567.123456789,2024-03-01 12:00:00,ab"]);
}

struct Postgres(Server);

impl Postgres {
    fn program(name: &str) -> PathBuf {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let paths = versions.map(|version| version.path().join("bin").join(name));
        paths.filter(|path| path.exists()).max().unwrap_or(name.into())
    }

    fn client(&self, sql: &str) -> Command {
        let words = format!("-X -h @ -p {} -U admin -d postgres -c", self.0.port);
        let mut command = self.0.command(Postgres::program("psql"), &words);
        command.arg(sql).env("PGCLIENTENCODING", "UTF8");
        command
    }

    fn start(&mut self, has_tls: bool) {
        let access = format!(
            "local all all trust\nhost{} all all 127.0.0.1/32 scram-sha-256\n",
            if has_tls { "ssl" } else { "" }
        );
        fs::write(self.0.path("access"), access).unwrap();
        let words = format!(
            "-D data -h 127.0.0.1 -p {} -k @ -c hba_file=@/access -c fsync=off -c log_statement=all -c DateStyle=German \
             -c ssl={has_tls} -c ssl_cert_file=@/own.crt -c ssl_key_file=@/own.key",
            self.0.port
        );
        self.0.start(self.0.command(Postgres::program("postgres"), &words));
        eventually("PostgreSQL is up", || self.client("SELECT 1").output().unwrap().status.success());
    }
}

impl Database for Postgres {
    fn execute(&self, sql: &str) {
        succeed(&mut self.client(sql));
    }

    fn address(&self) -> String {
        format!("url = 'postgresql://reader:pass%40word@127.0.0.1:{}/postgres'", self.0.port)
    }

    fn types(&self) -> [&'static str; 2] {
        ["TEXT COLLATE blind", "TIMESTAMP"]
    }
}

#[test]
fn postgresql() {
    let mut database = Postgres(Server::new());
    succeed(&mut database.0.command(Postgres::program("initdb"), "-D data -U admin -E UTF8 --no-locale --no-sync"));
    database.start(true);
    database.execute(
        "CREATE USER reader PASSWORD 'pass@word' IN ROLE pg_read_all_data;
         CREATE USER narrow PASSWORD 'pass@word';
         ALTER ROLE reader SET extra_float_digits = -15; ALTER ROLE reader SET TimeZone = 'Asia/Tokyo';
         ALTER ROLE reader SET standard_conforming_strings = off; ALTER ROLE reader SET client_encoding = 'LATIN1';
         ALTER ROLE reader SET transform_null_equals = on;
         CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
    );
    gives_the_answers_of_its_rows(&database);
    let log = database.0.read("errors");
    assert!(log.lines().any(|line| line.contains("sum(terms.") && line.ends_with("group by terms.t1")));
    assert!(log.lines().any(|line| line.contains(" where ((") && line.contains("$2") && !line.contains("terms")));
    assert!(!log.lines().any(|line| line.contains("execute") && line.contains("or ''1''")), "a value was not bound");
    agrees_on_random_queries(&database, 10..20);
    fails_whatever_the_filter(
        &database,
        &[
            BadValue { stored: "NUMERIC", declared: "DECIMAL(5,2)", good: "1", bad: "'NaN'" },
            BadValue { stored: "DATE", declared: "DATE", good: "'0001-01-01'", bad: "'0001-12-31 BC'" },
            BadValue { stored: "TIMESTAMP", declared: "TIMESTAMP", good: "'2024-03-01'", bad: "'infinity'" },
        ],
    );
    tests_only_the_rows_that_a_view_gives(&database, "1 / n");
    needs_rights_only_to_the_columns_that_it_reads(&database);
    keeps_every_digit_and_hour(&database, "TIMESTAMPTZ", "'2024-03-01 12:00Z'");

    // The number passes the database's test, and its text has more digits than the engine reads.
    database.execute("CREATE TABLE zeros AS SELECT 1 AS id, round(1, 5000) AS n");
    assert_eq!(answer(&database, "zeros", "id INTEGER, n INTEGER", "SELECT n FROM pay WHERE id = 1").unwrap(), ["1"]);

    let total = || answer(&database, "wide", "n INTEGER", "SELECT sum(n) FROM pay");
    database.execute("ALTER TABLE wide ENABLE ROW LEVEL SECURITY; CREATE POLICY theirs ON wide TO narrow USING (true)");
    assert!(total().unwrap_err().to_string().contains("row security hides all rows"));
    database.execute("CREATE POLICY consenting ON wide FOR SELECT USING (id = 2)");
    assert_eq!(total().unwrap(), ["7"]);

    // The resolver reads this name as the loopback address, and orq-sql takes it for any other name.
    let by_name = Readdressed { database: &database, from: "127.0.0.1", to: "127.1" };
    let error = ask(&pay_folder(&by_name, ""), "SELECT count(*) FROM pay").unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("add `ca = "), "{error}");
    assert_eq!(ask(&pay_folder(&database, "tls = 'optional'"), "SELECT count(*) FROM pay").unwrap(), [[6.into()]]);
    is_verified_when_asked(&database, &database.0);
    database.start(false);
    is_plain_unless_a_certificate_is_asked_for(&database, &database.0);
}

struct MariaDb(Server);

impl MariaDb {
    const SMALL: &str = "--no-defaults --datadir=@/data --innodb-log-file-size=8M --innodb-flush-method=nosync";

    fn client(&self, sql: &str) -> Command {
        let mut command =
            self.0.command("mariadb", "--no-defaults --default-character-set=utf8mb4 -S @/socket -u root -e");
        command.arg(format!(
            "CREATE DATABASE IF NOT EXISTS d CHARSET utf8mb4; USE d; SET sql_mode = 'ANSI_QUOTES,ALLOW_INVALID_DATES'; {sql}"
        ));
        command
    }

    fn start(&mut self, tls: &str) {
        let words = format!(
            "{} --bind-address=127.0.0.1 --port={} --socket=@/socket --skip-name-resolve --general-log \
             --general-log-file=@/statements {tls}",
            MariaDb::SMALL,
            self.0.port
        );
        self.0.start(self.0.command("/usr/sbin/mariadbd", &words));
        eventually("MariaDB is up", || self.client("SELECT 1").output().unwrap().status.success());
    }
}

impl Database for MariaDb {
    fn execute(&self, sql: &str) {
        succeed(&mut self.client(sql));
    }

    fn address(&self) -> String {
        format!("url = 'mariadb://reader:pass%40word@127.0.0.1:{}/d'", self.0.port)
    }

    fn types(&self) -> [&'static str; 2] {
        ["VARCHAR(40) CHARSET latin1", "DATETIME(6)"]
    }
}

fn mariadb_cuts_and_replaces_nothing(database: &MariaDb) {
    database.execute(
        "CREATE TABLE odd (note TEXT, bits BIT(8), bytes VARBINARY(9));
         INSERT INTO odd VALUES (concat(repeat('a', 999), 'x'), 49, x'4dfc'), (concat(repeat('a', 999), 'y'), 1, 'a');
         CREATE VIEW joined AS SELECT group_concat(note) AS notes FROM odd;
         CREATE TABLE loose ENGINE = MyISAM AS SELECT 5 AS n",
    );
    let ask = |sql: &str| answer(database, "odd", "note VARCHAR(1000), bits INTEGER, bytes VARCHAR(9)", sql);
    assert_eq!(ask("SELECT count(*) FROM pay GROUP BY note").unwrap(), ["1", "1"]);
    assert_eq!(ask("SELECT sum(bits) FROM pay").unwrap(), ["50"]);
    assert!(ask("SELECT bytes FROM pay").unwrap_err().to_string().contains("not UTF-8"));
    assert_eq!(answer(database, "joined", "notes VARCHAR(2001)", "SELECT length(notes) FROM pay").unwrap(), ["2001"]);

    // A table without transactions is read in one statement.
    assert_eq!(answer(database, "loose", "n INTEGER", "SELECT sum(n) FROM pay").unwrap(), ["5"]);
    assert!(!stays_in_database(&folder(database, &[("pay", "loose")], ""), "CREATE TABLE pay (n INTEGER)", &[0]));
}

#[test]
fn mariadb() {
    let mut database = MariaDb(Server::new());
    let words =
        format!("{} --auth-root-authentication-method=normal --skip-test-db --skip-name-resolve", MariaDb::SMALL);
    succeed(&mut database.0.command("mariadb-install-db", &words));
    database.start("--ssl-cert=@/own.crt --ssl-key=@/own.key");
    database.execute(
        "CREATE USER reader IDENTIFIED BY 'pass@word' REQUIRE SSL; GRANT SELECT ON d.* TO reader;
         CREATE USER narrow IDENTIFIED BY 'pass@word';
         SET GLOBAL sql_select_limit = 2, GLOBAL max_sort_length = 64, GLOBAL group_concat_max_len = 4,
             GLOBAL time_zone = '+05:00', GLOBAL div_precision_increment = 0, GLOBAL init_connect = 'SET NAMES latin1',
             GLOBAL sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES'",
    );
    gives_the_answers_of_its_rows(&database);
    let log = database.0.read("statements");
    assert!(log.lines().any(|line| line.contains("sum(terms.") && line.ends_with("group by terms.t1")));
    assert!(!log.lines().any(|line| line.contains("prepare") && line.contains("'ann'")), "a value was not bound");
    agrees_on_random_queries(&database, 20..30);
    fails_whatever_the_filter(
        &database,
        &[
            BadValue { stored: "VARCHAR(9)", declared: "VARCHAR(9)", good: "'🙂'", bad: "x'eda080'" },
            BadValue { stored: "VARCHAR(9)", declared: "VARCHAR(9)", good: "'a'", bad: "x'610062'" },
            BadValue { stored: "DATE", declared: "DATE", good: "'2024-02-29'", bad: "'2023-02-30'" },
            BadValue { stored: "DATE NOT NULL", declared: "DATE", good: "'2024-02-29'", bad: "'0000-00-00'" },
            BadValue { stored: "DATETIME", declared: "TIMESTAMP", good: "'2024-02-29'", bad: "'2023-02-30 01:00'" },
        ],
    );
    tests_only_the_rows_that_a_view_gives(&database, "CAST(n AS UNSIGNED) - 1 + 1");
    needs_rights_only_to_the_columns_that_it_reads(&database);
    keeps_every_digit_and_hour(&database, "TIMESTAMP", "'2024-03-01 17:00'");
    mariadb_cuts_and_replaces_nothing(&database);
    is_verified_when_asked(&database, &database.0);
    database.execute("ALTER USER reader REQUIRE NONE");
    database.start("--skip-ssl");
    is_plain_unless_a_certificate_is_asked_for(&database, &database.0);
}
