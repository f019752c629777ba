//! Reads sample files through the crate's public functions.
mod damage;
mod delimited;
mod formats;
mod inference;
mod literals;
mod parts;
mod recipes;
mod rows;
mod texts;
mod typed;
mod workbooks;

use std::path::PathBuf;

use orq_catalog::{Schema, Table, Value};
use orq_ingest::{Evaluator, ReadOptions};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

/// The engine's evaluation lies above this crate, and is tested there.
const NO_SQL: Evaluator = |_, _, _| Err("no SQL is evaluated here".into());

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn table(columns: &str) -> Table {
    Schema::parse(&format!("CREATE TABLE pay ({columns})"), 64).unwrap().tables.remove(0)
}

/// A file or a folder of parts in a temporary folder.
struct Sample {
    path: PathBuf,
    options: ReadOptions,
    _folder: TempDir,
}

impl Sample {
    fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        Self { path, options: ReadOptions::default(), _folder: folder }
    }

    /// Makes a folder of parts with these files.
    fn folder(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pay.parquet");
        for (name, content) in files {
            std::fs::create_dir_all(path.join(name).parent().unwrap()).unwrap();
            std::fs::write(path.join(name), content).unwrap();
        }
        Self { path, options: ReadOptions::default(), _folder: folder }
    }

    /// Puts this recipe beside the file, in place of any other.
    fn recipe(&self, text: &str) -> &Self {
        std::fs::write(self.path.with_file_name("pay.toml"), text).unwrap();
        self
    }

    fn csv(content: impl AsRef<[u8]>) -> Self {
        Self::new("pay.csv", content)
    }

    fn with(mut self, set: impl FnOnce(&mut ReadOptions)) -> Self {
        set(&mut self.options);
        self
    }

    fn read(&self, columns: &str) -> Result<(Vec<Vec<Value>>, Vec<String>), String> {
        let table = table(columns);
        let keep = vec![true; table.columns.len()];
        let (data, notes) =
            orq_ingest::read(&self.path, &table, &keep, &self.options, NO_SQL).map_err(|why| why.to_string())?;
        assert_eq!(orq_ingest::count_rows(&self.path, &table, &self.options, NO_SQL), Ok(data.rows));
        let row = |row| data.columns.iter().flatten().map(|column| column.value(row)).collect();
        Ok(((0..data.rows).map(row).collect(), notes))
    }

    /// Shows the values between bars and the rows between slashes, with `~` for NULL.
    #[track_caller]
    fn shown(&self, columns: &str) -> String {
        let show = |value: &Value| if value.is_null() { "~".to_owned() } else { value.to_string() };
        let rows = self.read(columns).unwrap().0;
        rows.iter().map(|row| row.iter().map(show).collect::<Vec<_>>().join("|")).collect::<Vec<_>>().join(" / ")
    }

    #[track_caller]
    fn notes(&self, columns: &str) -> String {
        self.read(columns).unwrap().1.join("\n")
    }

    #[track_caller]
    fn assert_refused(&self, columns: &str, expected: &str) {
        let message = self.read(columns).unwrap_err();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}
