//! Owners' exported files are imported through recipes, whose SQL the engine evaluates.

use std::fs;

use orq_engine::{Engine, Options, Value};
use tempfile::TempDir;

use crate::support::{Outcome, orq_sql};

struct Export(TempDir);

impl Export {
    fn new(columns: &str, rows: &str, recipe: &str) -> Export {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("schema.sql"), format!("CREATE TABLE t ({columns});")).unwrap();
        fs::write(folder.path().join("t.csv"), rows).unwrap();
        fs::write(folder.path().join("t.toml"), recipe).unwrap();
        Export(folder)
    }

    fn call(&self, args: &str, last: &str) -> Outcome {
        orq_sql(self.0.path(), &Vec::from_iter(args.split(' ').chain([last])), "")
    }

    #[track_caller]
    fn answer(&self, sql: &str) -> String {
        let outcome = self.call("run --schema schema.sql --data . --format csv", sql);
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome.out.split_once('\n').unwrap().1.to_owned()
    }

    fn validate(&self) -> Outcome {
        self.call("validate --schema schema.sql", "t.csv")
    }
}

#[test]
fn a_recipe_computes_columns_from_the_files_own() {
    let recipe = r#"
        null = ["-"]
        [columns]
        email = 'lower(trim("E-Mail"))'
        gender = """CASE sex WHEN 'F' THEN 'woman' WHEN 'M' THEN 'man' END"""
        pay = 'round("Salary", 2)'
        born = 'make_date(y, 7, 1)'
        year = '2026'
        bonus = 'coalesce(unused, 0)'
    "#;
    let export = Export::new(
        "id INT, email TEXT, gender TEXT, pay DECIMAL(8,2), born DATE, year INT, bonus INT",
        "id,E-Mail,Sex,Salary,y,unused\n1, Ann@Example.org,F,42894.2144705319,1980,\n2,bo@example.org,M,-,1975,\n",
        recipe,
    );
    let rows = "1,ann@example.org,woman,42894.21,1980-07-01,2026,0\n2,bo@example.org,man,,1975-07-01,2026,0\n";
    assert_eq!(export.answer("SELECT * FROM t ORDER BY id"), rows);
}

#[test]
fn owners_prepare_keys_alike() {
    let recipe = "[columns]\nk = 'left(sha256(lower(normalize(mail, NFKC))), 16)'\nn = 'octet_length(normalize(name))'";
    let export = Export::new("k TEXT, n INT", "mail,name\nＡBC,e\u{301}\nabc,é\n,\"\"\n", recipe);
    // FIPS 180 gives the digest of "abc".
    assert_eq!(export.answer("SELECT k, n, count(*) FROM t GROUP BY k, n ORDER BY k"), "ba7816bf8f01cfea,2,2\n,0,1\n");
}

#[test]
fn rows_keep_their_places_across_batches() {
    let rows: String = (0..40_000).map(|id| format!("{id}\n")).collect();
    let export = Export::new(
        "id INT, twice INT, CHECK (twice = id + id)",
        &format!("id\n{rows}"),
        "[columns]\ntwice = 'id * 2'",
    );
    let outcome = export.validate();
    assert_eq!(outcome.out, "t.csv: 40,000 rows, 0 faults\n");
    assert!(outcome.err.contains("twice: 0 NULLs, least 0, greatest 79998"), "{}", outcome.err);
}

#[test]
fn a_computed_value_is_checked_like_any_other() {
    for (sql, fault) in [
        ("x * 100", "t.csv, line 3, column n: 200 fails the column's CHECK"),
        ("x / 3.0", "t.csv, line 2, column n: 0.33"),
        ("x - 1 - (x - 1)", "line 3: the key (n) = (0) must be unique"),
        ("CAST(x * 20000 AS SMALLINT) / 1000", "line 3, column n: the recipe's SQL for it fails"),
        ("sum(x)", "column n: the recipe's SQL for it fails"),
        ("md5(x)", "column n: the recipe's SQL for it fails"),
        ("sha256(x, x)", "write sha256(text)"),
    ] {
        let outcome =
            Export::new("n INT UNIQUE CHECK (n < 150)", "x\n1\n2\n", &format!("[columns]\nn = '{sql}'")).validate();
        assert!(outcome.status == 2 && outcome.out.contains(fault), "{sql}: {}", outcome.out);
    }
}

#[test]
fn validate_proposes_a_recipe_and_then_shows_what_was_read() {
    let export = Export::new("dept TEXT, pay INT", "Abteilung;Lohn\nb;100\na;\n", "");
    let proposal = export.validate().out;
    assert!(proposal.contains("[columns]\ndept = '\"Abteilung\"'\npay = '\"Lohn\"'\n"), "{proposal}");
    fs::write(export.0.path().join("other.toml"), &proposal[proposal.find("# The file").unwrap()..]).unwrap();
    let outcome = export.call("validate --schema schema.sql --recipe other.toml", "t.csv");
    let summary = "  dept: 0 NULLs, least 'a', greatest 'b'\n  pay: 1 NULL, least 100, greatest 100\n";
    assert!(outcome.status == 0 && outcome.err.ends_with(summary), "{}", outcome.err);
}

#[test]
fn an_engine_reads_a_file_again_when_its_recipe_changes() {
    let export = Export::new("n INT", "n\n1\n", "");
    let mut engine = Engine::new("CREATE TABLE t (n INT)", Options::default()).unwrap();
    engine.use_folder(export.0.path());
    let mut read = || engine.run("SELECT n FROM t").unwrap().remove(0).rows;
    assert_eq!(read(), [[Value::from(1)]]);
    fs::write(export.0.path().join("t.toml"), "[columns]\nn = 'n + 1'").unwrap();
    assert_eq!(read(), [[Value::from(2)]]);
}
