//! Writes a result to a file in the format of its extension, all or nothing.

use std::io::Write;
use std::path::Path;

use orq_catalog::Value;
use tempfile::NamedTempFile;

use crate::delimited::delimited;
use crate::error::{ExportError, Failure};
use crate::heading::Heading;
use crate::json::json;
use crate::{parquet, xlsx};

enum Format {
    Delimited(char),
    Json,
    Parquet,
    Xlsx,
}

/// Fails where [`write_file`] would for the path's sake, so that no query runs in vain. Leaves nothing behind.
pub fn check_path(path: &Path) -> Result<(), ExportError> {
    prepare(path).map(drop).map_err(|why| located(path, why))
}

/// Replaces the file, which only its owner may read, and returns notes. `raw` is as in [`csv`](crate::delimited::csv).
pub fn write_file(
    path: &Path,
    columns: &[Heading],
    rows: &[Vec<Value>],
    raw: bool,
) -> Result<Vec<String>, ExportError> {
    write(path, columns, rows, raw).map_err(|why| located(path, why))
}

fn write(path: &Path, columns: &[Heading], rows: &[Vec<Value>], raw: bool) -> Result<Vec<String>, Failure> {
    if rows.iter().any(|row| row.len() != columns.len()) {
        return Err("a row does not have one value for each column".into());
    }
    let (format, mut draft) = prepare(path)?;
    let file = draft.as_file_mut();
    let notes = match format {
        Format::Delimited(separator) => {
            let (text, notes) = delimited(columns, rows, separator, raw);
            file.write_all(text.as_bytes()).map(|()| notes)?
        }
        Format::Json => file.write_all(json(columns, rows).as_bytes()).map(|()| Vec::new())?,
        Format::Parquet => parquet::write(file, columns, rows)?,
        Format::Xlsx => xlsx::write(file, columns, rows)?,
    };
    file.sync_all()?;
    draft.persist(path).map_err(|failed| failed.error)?;
    Ok(notes)
}

/// The format, and an empty file in the same folder that is removed when dropped.
fn prepare(path: &Path) -> Result<(Format, NamedTempFile), Failure> {
    let format = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "csv" => Format::Delimited(','),
        "tsv" => Format::Delimited('\t'),
        "json" => Format::Json,
        "parquet" => Format::Parquet,
        "xlsx" => Format::Xlsx,
        _ => return Err("the name must end in .csv, .tsv, .json, .parquet or .xlsx".into()),
    };
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(format!("there is no folder {}", folder.display()).into());
    }
    if path.exists() && !path.is_file() {
        return Err("it is a folder or a device".into());
    }
    Ok((format, NamedTempFile::new_in(folder).map_err(|why| why.kind().to_string())?))
}

fn located(path: &Path, why: Failure) -> ExportError {
    ExportError { path: path.to_owned(), reason: why.to_string() }
}
