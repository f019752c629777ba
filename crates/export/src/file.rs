//! Writes a result to a file atomically, in the format that its extension names.
//!
//! A format has a module of its own, a variant of [`FileFormat`], and an arm in each `match` below.

use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::delimited::delimited;
use crate::error::{ExportError, WriteError};
use crate::heading::Heading;
use crate::json::json;
use crate::rows::Rows;
use crate::{parquet, xlsx};

enum FileFormat {
    Delimited(char),
    Json,
    Parquet,
    Xlsx,
}

impl FileFormat {
    fn of(path: &Path) -> Result<Self, WriteError> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "csv" => Ok(Self::Delimited(',')),
            "tsv" => Ok(Self::Delimited('\t')),
            "json" => Ok(Self::Json),
            "parquet" => Ok(Self::Parquet),
            "xlsx" => Ok(Self::Xlsx),
            _ => Err("the name must end in .csv, .tsv, .json, .parquet or .xlsx".into()),
        }
    }
}

/// Fails where [`write_file`] would because of the path, so that no query runs in vain. It leaves nothing behind.
pub fn check_path(path: &Path) -> Result<(), ExportError> {
    FileFormat::of(path).map_err(|why| located(path, why))?;
    create_draft(path).map_err(|why| located(path, why))?;
    Ok(())
}

/// Whether [`write_file`] holds only a batch of rows at a time for a file of this name.
pub fn is_written_in_batches(path: &Path) -> bool {
    !matches!(FileFormat::of(path), Ok(FileFormat::Xlsx))
}

/// Replaces the file with one that only its owner may read, and returns notes. `raw` is as in [`csv`](crate::csv).
pub fn write_file(path: &Path, columns: &[Heading], rows: Rows<'_>, raw: bool) -> Result<Vec<String>, ExportError> {
    write(path, columns, rows, raw).map_err(|why| located(path, why))
}

fn write(path: &Path, columns: &[Heading], rows: Rows<'_>, raw: bool) -> Result<Vec<String>, WriteError> {
    // Later batches come from the same maker as the first.
    if rows.batches().next().is_some_and(|batch| batch.iter().any(|row| row.len() != columns.len())) {
        return Err("a row does not have one value for each column".into());
    }
    let format = FileFormat::of(path)?;
    let mut draft = create_draft(path)?;
    let file = draft.as_file_mut();
    let notes = match format {
        FileFormat::Delimited(separator) => {
            delimited(columns, rows, separator, raw, |text| file.write_all(text.as_bytes()))?
        }
        FileFormat::Json => {
            json(columns, rows, &[], |text| file.write_all(text.as_bytes()))?;
            Vec::new()
        }
        FileFormat::Parquet => parquet::write(file, columns, rows)?,
        FileFormat::Xlsx => xlsx::write(file, columns, &rows.whole())?,
    };
    file.sync_all()?;
    draft.persist(path).map_err(|failed| failed.error)?;
    Ok(notes)
}

/// Creates an empty file in the folder of `path`, which is removed when it is dropped.
fn create_draft(path: &Path) -> Result<NamedTempFile, WriteError> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(format!("there is no folder {}", folder.display()).into());
    }
    if path.exists() && !path.is_file() {
        return Err("it is a folder or a device".into());
    }
    Ok(orq_private::create_draft(folder).map_err(|why| why.kind().to_string())?)
}

fn located(path: &Path, why: WriteError) -> ExportError {
    ExportError { path: path.to_owned(), reason: why.to_string() }
}
