//! Runs the `sqllogictest` files in `slt/`, in the clear and among three parties.
//!
//! `CREATE` extends the schema, and `INSERT INTO t VALUES ...` gives owners rows. An empty text shows as `(empty)`.

use std::path::PathBuf;

use orq_engine::{Engine, Error, Options, Rule, Scheme, Value};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{engine_with, in_blocks, options, root};

struct Database {
    options: Options,
    schema: String,
    tables: Vec<(String, Vec<Vec<Value>>)>,
    engine: Option<Engine>,
}

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        if sql.starts_with("CREATE") {
            let schema = format!("{}{sql};\n", self.schema);
            Engine::new(&schema, options(Scheme::Clear))?;
            self.schema = schema;
            self.engine = None;
            return Ok(DBOutput::StatementComplete(0));
        }
        if let Some((table, values)) = sql.strip_prefix("INSERT INTO ").and_then(|rest| rest.split_once(' ')) {
            let rows = Engine::new(&self.schema, options(Scheme::Clear))?.run(values)?.remove(0).rows;
            self.tables.push((table.to_owned(), rows));
            self.engine = None;
            return Ok(DBOutput::StatementComplete(0));
        }
        let engine = self.engine.get_or_insert_with(|| engine_with(&self.schema, &self.tables, self.options.clone()));
        let Some(answer) = engine.run(sql)?.pop() else { return Ok(DBOutput::StatementComplete(0)) };
        let rows = answer.rows.iter().map(|row| row.iter().map(shown).collect()).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; answer.columns.len()], rows })
    }
}

/// The runner ignores spaces around a value, so those that matter are made visible.
fn shown(value: &Value) -> String {
    match value {
        Value::Text(text) if text.is_empty() => "(empty)".to_owned(),
        Value::Text(text) => text.replace(' ', "·"),
        other => other.to_string(),
    }
}

/// Runs the files whose names end in `ending`.
fn run_files(options: &Options, ending: &str) {
    let mut files: Vec<PathBuf> =
        root().join("tests/slt").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.retain(|file| file.to_string_lossy().ends_with(ending));
    assert!(!files.is_empty());
    let mut faults = Vec::new();
    for file in &files {
        let connect = || async {
            Ok(Database { options: options.clone(), schema: String::new(), tables: Vec::new(), engine: None })
        };
        if let Err(error) = Runner::new(connect).run_file(file) {
            faults.push(error.to_string());
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn in_the_clear() {
    run_files(&options(Scheme::Clear), ".slt");
}

#[test]
fn among_three_parties() {
    run_files(&options(Scheme::Rep3), ".slt");
}

#[test]
fn in_blocks_of_a_few_rows() {
    for file in ["faults.slt", "groups.slt", "joins.slt", "order.slt", "windows.slt"] {
        run_files(&in_blocks(Scheme::Clear, 3), file);
    }
}

#[test]
fn errors_are_the_same_with_owners_online() {
    let mut options = options(Scheme::Clear);
    options.federated = true;
    run_files(&options, "faults.slt");
}

#[test]
fn errors_are_the_same_without_any_rule() {
    let mut options = options(Scheme::Clear);
    options.disabled = Rule::ALL.to_vec();
    run_files(&options, "faults.slt");
}
