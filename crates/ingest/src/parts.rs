//! Finds a table's files in a data folder, and the files of a folder of parts. No file is silently skipped.

use std::path::{Path, PathBuf};

use orq_catalog::closest;
use orq_error::{escape_controls, excerpt};
use percent_encoding::percent_decode_str;

use crate::error::{FileLocation, IngestError};
use crate::file_names::{EXTENSIONS, extension, file_name, is_data, name_of};
use crate::options::ReadOptions;
use crate::recipe::Recipe;

const MAX_FOLDER_DEPTH: usize = 16;

/// One owner's file of a table, or its folder of parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub owner: String,
    pub path: PathBuf,
}

/// One file of an owner's rows.
pub(crate) struct DataFile {
    pub path: PathBuf,
    /// The columns that the folders above the file give to each of its rows.
    pub partition_columns: Vec<PartitionColumn>,
}

/// The column that a `key=value` folder of Hive's partitioning stands for.
#[derive(Clone)]
pub(crate) struct PartitionColumn {
    pub name: String,
    /// `None` stands for NULL.
    pub value: Option<String>,
}

/// Finds `TABLE.ext`, whose owner is named like the table, or each `TABLE/OWNER.ext` in the order of the owners' names.
pub fn find_parts(dir: &Path, table_name: &str) -> Result<Vec<Part>, IngestError> {
    let entries = entries(dir)?;
    let mut candidates = Vec::new();
    for path in &entries {
        if (path.is_dir() || is_data(path)) && name_of(path).to_lowercase() == table_name.to_lowercase() {
            candidates.push(path);
        }
    }
    match candidates[..] {
        [folder] if folder.is_dir() && !holds_parts(folder)? => owners_in(folder),
        [path] => Ok(vec![Part { owner: table_name.to_owned(), path: path.clone() }]),
        [first, second, ..] => Err(two_files(dir, first, second, &format!("table {table_name}"))),
        [] => Err(no_data(dir, &entries, table_name)),
    }
}

/// Whether a table's folder is one owner's parts, as Spark, Hive, Arrow and DuckDB name them.
fn holds_parts(folder: &Path) -> Result<bool, IngestError> {
    let is_part = |path: &PathBuf| {
        let name = file_name(path);
        let number = ["part-", "part.", "data_"].iter().find_map(|start| name.strip_prefix(start));
        number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
            || (path.is_dir() && name.contains('='))
    };
    let entries = entries(folder)?;
    Ok(is_data(folder) || folder.join("_SUCCESS").exists() || (!entries.is_empty() && entries.iter().all(is_part)))
}

/// Lists the owners' parts in a table's folder.
fn owners_in(folder: &Path) -> Result<Vec<Part>, IngestError> {
    let mut recipes = Vec::new();
    let mut parts: Vec<Part> = Vec::new();
    for path in entries(folder)? {
        if extension(&path) == "toml" {
            recipes.push(path);
            continue;
        }
        if !path.is_dir() && !is_data(&path) {
            return Err(not_data(&path));
        }
        let owner = name_of(&path);
        if let Some(earlier) = parts.iter().find(|part| part.owner.to_lowercase() == owner.to_lowercase()) {
            return Err(two_files(folder, &earlier.path, &path, &format!("owner {}", excerpt(&owner))));
        }
        parts.push(Part { owner, path });
    }
    if parts.is_empty() {
        return Err(no_files(folder));
    }
    refuse_unused_recipes(folder, recipes, &parts)?;
    parts.sort_by(|a, b| a.owner.cmp(&b.owner));
    Ok(parts)
}

/// Refuses a recipe in or beside a table's folder that no part would use.
fn refuse_unused_recipes(folder: &Path, mut recipes: Vec<PathBuf>, parts: &[Part]) -> Result<(), IngestError> {
    let recipe_of = |path: &Path| Recipe::path(path, &ReadOptions::default());
    recipes.retain(|recipe| parts.iter().all(|part| recipe_of(&part.path) != *recipe));
    let beside_folder = recipe_of(folder);
    if beside_folder.exists() {
        recipes.push(beside_folder);
    }
    let Some(unused) = recipes.first() else { return Ok(()) };
    let example = recipe_of(&parts[0].path);
    let message = format!("this recipe belongs to no file; name it like its owner's file, as in {}", example.display());
    Err(FileLocation::new(unused).error(escape_controls(&message)))
}

/// Lists the file itself, or all files under a folder in the order of their names.
pub(crate) fn data_files(path: &Path) -> Result<Vec<DataFile>, IngestError> {
    if !path.is_dir() {
        return Ok(vec![DataFile { path: path.to_owned(), partition_columns: Vec::new() }]);
    }
    let mut files = Vec::new();
    collect_files(path, &[], &mut files)?;
    if files.is_empty() { Err(no_files(path)) } else { Ok(files) }
}

/// Adds the files under `folder` to `files`. There is one partition column for each level above the folder.
fn collect_files(
    folder: &Path,
    partition_columns: &[PartitionColumn],
    files: &mut Vec<DataFile>,
) -> Result<(), IngestError> {
    if partition_columns.len() > MAX_FOLDER_DEPTH {
        let message = format!("folders of parts are past the limit of {MAX_FOLDER_DEPTH} levels");
        return Err(FileLocation::new(folder).error(message));
    }
    for path in entries(folder)? {
        if path.is_dir() {
            let mut columns = partition_columns.to_vec();
            columns.push(partition_column(&path)?);
            collect_files(&path, &columns, files)?;
        } else if is_data(&path) {
            files.push(DataFile { path, partition_columns: partition_columns.to_vec() });
        } else {
            return Err(not_data(&path));
        }
    }
    Ok(())
}

fn partition_column(folder: &Path) -> Result<PartitionColumn, IngestError> {
    let location = FileLocation::new(folder);
    let folder_name = file_name(folder);
    // Another folder may be a job's unfinished work, or the log of a table whose files are partly outdated.
    let Some((key, value)) = folder_name.split_once('=') else {
        return Err(location.error(
            "a folder of parts holds only data files and key=value folders; write the table out again as plain \
             Parquet, or move this folder away if it is no part of it",
        ));
    };
    let unescape = |text| percent_decode_str(text).decode_utf8().map_err(|why| location.unreadable(why));
    let value = unescape(value)?;
    let value = if value == "__HIVE_DEFAULT_PARTITION__" { None } else { Some(value.into_owned()) };
    Ok(PartitionColumn { name: unescape(key)?.into_owned(), value })
}

/// Lists a folder in order, without hidden files, the lock files of spreadsheets and the markers of jobs.
fn entries(dir: &Path) -> Result<Vec<PathBuf>, IngestError> {
    const HIDDEN_STARTS: [&str; 5] = [".", "~$", "_SUCCESS", "_started_", "_committed_"];
    const HIDDEN: [&str; 5] = ["__MACOSX", "Thumbs.db", "desktop.ini", "_metadata", "_common_metadata"];
    let unreadable = |why| FileLocation::new(dir).unreadable(why);
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(dir).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = file_name(&path);
        let is_hidden = HIDDEN.contains(&name.as_str()) || HIDDEN_STARTS.iter().any(|start| name.starts_with(start));
        if !is_hidden {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn no_data(dir: &Path, entries: &[PathBuf], table_name: &str) -> IngestError {
    let names: Vec<String> = entries.iter().map(|path| name_of(path)).collect();
    let nearest = closest(table_name, names.iter().map(String::as_str));
    let hint = match entries.iter().find(|path| Some(name_of(path).as_str()) == nearest) {
        Some(path) => format!("; the nearest name is {}", name_excerpt(path)),
        None => String::new(),
    };
    FileLocation::new(dir).error(format!(
        "no data for table {table_name}: expected {table_name}.EXT or {table_name}/OWNER.EXT, where EXT is one of \
         {}{hint}",
        EXTENSIONS.join(", ")
    ))
}

fn two_files(dir: &Path, first: &Path, second: &Path, what: &str) -> IngestError {
    FileLocation::new(dir).error(format!(
        "both {} and {} could be the data of {what}; keep one",
        name_excerpt(first),
        name_excerpt(second)
    ))
}

fn no_files(folder: &Path) -> IngestError {
    FileLocation::new(folder).error(format!("holds no file ending in one of {}", EXTENSIONS.join(", ")))
}

fn not_data(path: &Path) -> IngestError {
    FileLocation::new(path).error(format!(
        "no file in a table's folder is passed over, and this one does not end in one of {}; rename it if it holds \
         rows, and move it away if not",
        EXTENSIONS.join(", ")
    ))
}

fn name_excerpt(path: &Path) -> String {
    excerpt(&file_name(path))
}
