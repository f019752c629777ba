//! What a benchmark consists of, and how a run picks its queries and data.

use std::io;
use std::path::Path;

use orq_engine::Answer;
use tempfile::TempDir;

use crate::failure::{Failure, Result};

pub trait Benchmark {
    fn schema(&self) -> String;
    fn queries(&self) -> Vec<NamedQuery>;
    /// Returns each table's name and number of rows.
    fn row_counts(&self) -> Vec<(&'static str, usize)>;
    /// Writes the tables and `schema.sql`.
    fn generate(&self, dir: &Path) -> io::Result<()>;
    /// Compares an answer with the published one, if there is one.
    fn check(&self, _query: &str, _answer: &Answer) -> Option<std::result::Result<(), String>> {
        None
    }
}

#[derive(Clone)]
pub struct NamedQuery {
    pub name: String,
    pub sql: String,
}

impl NamedQuery {
    /// Converts pairs of a name and a text.
    pub fn list(pairs: &[(&str, &str)]) -> Vec<NamedQuery> {
        pairs.iter().map(|&(name, sql)| NamedQuery { name: name.to_owned(), sql: sql.to_owned() }).collect()
    }
}

/// Returns the queries that `--only` names, or all if it names none. A query such as `q5` may be named by its number.
pub fn select_queries(queries: Vec<NamedQuery>, only: &[String]) -> Result<Vec<NamedQuery>> {
    if only.is_empty() {
        return Ok(queries);
    }
    let mut selected = Vec::new();
    for wanted in only {
        let is_wanted = |name: &str| name.eq_ignore_ascii_case(wanted) || name.strip_prefix('q') == Some(wanted);
        let Some(query) = queries.iter().find(|query| is_wanted(&query.name)) else {
            let names = Vec::from_iter(queries.iter().map(|query| query.name.as_str())).join(", ");
            return Err(Failure::invalid(format!("there is no query {wanted}; the queries are {names}")));
        };
        selected.push(query.clone());
    }
    Ok(selected)
}

/// Makes a folder for generated data, which is deleted when the result is dropped.
pub fn scratch_folder() -> Result<TempDir> {
    tempfile::tempdir().map_err(|why| Failure::failed(format!("cannot make a folder for data: {why}")))
}

pub fn unwritable(dir: &Path, why: io::Error) -> Failure {
    Failure::invalid(format!("cannot write into {}: {why}", dir.display()))
}
