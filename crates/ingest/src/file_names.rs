//! The extensions by which data files are recognised, and the names of files without them.

use std::path::Path;

/// The last two extensions stand for a table in a database, which the connectors read.
pub(crate) const EXTENSIONS: [&str; 14] = [
    "csv", "tsv", "txt", "tbl", "jsonl", "ndjson", "json", "parquet", "xlsx", "xlsm", "xls", "ods", "sqlite", "source",
];
const COMPRESSED_EXTENSIONS: [&str; 5] = ["gz", "zst", "bz2", "xz", "zip"];

pub(crate) fn is_data(path: &Path) -> bool {
    is_compressed(path) || EXTENSIONS.contains(&extension(path).as_str())
}

fn is_compressed(path: &Path) -> bool {
    COMPRESSED_EXTENSIONS.contains(&extension(path).as_str())
}

pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Returns the file's name without the extension of its compression.
fn uncompressed_name(path: &Path) -> &Path {
    let name = if is_compressed(path) { path.file_stem() } else { path.file_name() };
    Path::new(name.unwrap_or_default())
}

/// Returns the extension that tells the format: `csv` for both `pay.csv` and `pay.csv.gz`.
pub(crate) fn format_extension(path: &Path) -> String {
    extension(uncompressed_name(path))
}

/// Returns a file's or folder's name without its extensions: `pay` for `pay.csv.gz`.
pub fn name_of(path: &Path) -> String {
    let name = uncompressed_name(path);
    // A dot in the name of a folder, or before `.gz`, need not start an extension.
    let has_extension = is_data(name) || !(path.is_dir() || is_compressed(path));
    let stem = if has_extension { name.file_stem().unwrap_or_default() } else { name.as_os_str() };
    stem.to_string_lossy().into_owned()
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
