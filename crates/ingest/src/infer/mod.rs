//! Proposes a `CREATE TABLE` for a file.

mod names;
mod variety;

use std::path::Path;

use orq_catalog::{DEFAULT_TEXT_BYTES, Schema};
use orq_error::excerpt;

use self::variety::Variety;
use crate::error::IngestError;
use crate::file_names::name_of;
use crate::files::OwnerFiles;
use crate::layout::{WantedColumn, WantedColumns, column_names};
use crate::load::validate_files;
use crate::options::ReadOptions;
use crate::profile::profile_columns_with;
use crate::recipe::Recipe;

/// A proposed `CREATE TABLE` statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub sql: String,
    /// The notes give warnings, suggest constraints, and tell how the file was read.
    pub notes: Vec<String>,
}

const BOUNDS_WARNING: &str = "the schema is public, so these bounds and NOT NULLs tell everyone about this file's \
                              values; replace them with bounds that would hold for any data";

const NO_BOUNDS_NOTE: &str = "keys, NOT NULL and CHECK bounds make queries cheaper; the schema is public, so tight \
                              bounds taken from real data become public too";

/// Proposes a table that is named like the file. With `bounds`, columns get `NOT NULL` and `CHECK`s that their values
/// pass.
pub fn infer(path: &Path, options: &ReadOptions, bounds: bool) -> Result<Proposal, IngestError> {
    // The proposal is of the file's own columns, over which a recipe's SQL is written.
    let recipe = Recipe::of_file(path, options)?.without_columns();
    let files = OwnerFiles::at(path, &recipe)?;
    let wanted =
        WantedColumns { table: names::identifier(&name_of(path), &mut Vec::new()), columns: own_columns(&files)? };
    let mut varieties = Vec::from_iter(wanted.columns.iter().map(|_| Variety::among(wanted.columns.len())));
    let profiles = profile_columns_with(&files, &wanted, |column, record, field| {
        varieties[column].add(record.to_text(field).trim(), &recipe);
    })?;

    let mut lines = Vec::new();
    let mut taken = Vec::new();
    let mut left_out = Vec::new();
    let mut suggestions = Vec::new();
    for ((column, profile), variety) in wanted.columns.iter().zip(&profiles.columns).zip(&varieties) {
        if let Some(why) = profile.unsupported() {
            left_out.push(format!("column {} is left out: {why}", excerpt(&column.name)));
            continue;
        }
        let name = names::identifier(&column.name, &mut taken);
        lines.push(format!("  {name} {}", profile.definition(&name, profiles.mark, bounds)));
        if let Some(suggestion) = variety.suggestion(&name, profile.ty(profiles.mark)) {
            suggestions.push(format!("{}: {suggestion}", files.location.file));
        }
    }
    if lines.is_empty() {
        left_out.insert(0, "it has no column that a table can hold".into());
        return Err(files.location.error(left_out[..left_out.len().min(9)].join("; ")));
    }
    let warning =
        if bounds { format!("-- Warning: {}.\n", BOUNDS_WARNING.replace("; ", ";\n-- ")) } else { String::new() };
    let sql = format!("{warning}CREATE TABLE {} (\n{}\n);\n", wanted.table, lines.join(",\n"));

    let schema = Schema::parse(&sql, DEFAULT_TEXT_BYTES);
    let schema = schema.map_err(|why| files.location.error(format!("its header does not make a table: {why}")))?;
    let mut notes = Vec::from_iter(left_out.iter().map(|note| format!("{}: {note}", files.location.file)));
    // Reading the file as proposed finds what its owner must still settle, such as the order in its dates.
    let report = validate_files(files, &schema.tables[0], |_, _, _| Err("a proposal computes no column".into()))?;
    notes.extend(report.notes);
    notes.extend(report.faults.iter().take(3).map(IngestError::to_string));
    notes.extend(suggestions);
    notes.push(if bounds { BOUNDS_WARNING } else { NO_BOUNDS_NOTE }.to_owned());
    Ok(Proposal { sql, notes })
}

/// Returns the columns of the first file that has any.
fn own_columns(files: &OwnerFiles<'_>) -> Result<Vec<WantedColumn>, IngestError> {
    for (index, file) in files.list.iter().enumerate() {
        if let Some(mut reader) = files.reader(index)? {
            let names = column_names(&mut reader, &file.partition_columns, files.recipe)?;
            return Ok(names
                .into_iter()
                .map(|name| WantedColumn { name, is_text: false, is_from_recipe: false })
                .collect());
        }
    }
    Err(files.location.error("all its files are empty"))
}
