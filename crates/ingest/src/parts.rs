//! Finds a table's files in a data folder, and the files of a folder of parts. None is ever passed over.

use std::path::{Path, PathBuf};

use orq_catalog::closest;
use orq_error::excerpt;
use percent_encoding::percent_decode_str;

use crate::error::{IngestError, Place};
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
pub(crate) struct Piece {
    pub path: PathBuf,
    /// The columns that its `key=value` folders give to each of its rows.
    pub constants: Vec<(String, Option<String>)>,
}

/// `TABLE.ext`, whose owner is named like the table, or each `TABLE/OWNER.ext` in the order of the owners' names.
pub fn find_parts(dir: &Path, table_name: &str) -> Result<Vec<Part>, IngestError> {
    let entries = entries(dir)?;
    let usable = || entries.iter().filter(|path| path.is_dir() || is_data(path));
    let named = |path: &&PathBuf| name_of(path).to_lowercase() == table_name.to_lowercase();
    match usable().filter(named).collect::<Vec<_>>()[..] {
        [folder] if folder.is_dir() && !holds_parts(folder)? => owners_in(folder),
        [path] => Ok(vec![Part { owner: table_name.to_owned(), path: path.clone() }]),
        [first, second, ..] => Err(two_files(dir, first, second, &format!("table {table_name}"))),
        [] => {
            let names: Vec<String> = entries.iter().map(|path| name_of(path)).collect();
            let near = closest(table_name, names.iter().map(String::as_str));
            let near = entries.iter().find(|path| Some(name_of(path).as_str()) == near);
            let hint = near.map(|path| format!("; the nearest name is {}", shown(path))).unwrap_or_default();
            Err(Place::new(dir).error(format!(
                "no data for table {table_name}: expected {table_name}.EXT or {table_name}/OWNER.EXT, \
                 where EXT is one of {}{hint}",
                EXTENSIONS.join(", ")
            )))
        }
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

fn owners_in(folder: &Path) -> Result<Vec<Part>, IngestError> {
    let (recipes, files): (Vec<_>, Vec<_>) = entries(folder)?.into_iter().partition(|path| extension(path) == "toml");
    let mut parts: Vec<Part> = Vec::new();
    for path in files {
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
    let recipe_of = |path: &Path| Recipe::path(path, &ReadOptions::default());
    let unused = recipes.into_iter().find(|recipe| parts.iter().all(|part| recipe_of(&part.path) != *recipe));
    if let Some(recipe) = unused.or(Some(recipe_of(folder)).filter(|recipe| recipe.exists())) {
        let example = recipe_of(&parts[0].path);
        let message =
            format!("this recipe belongs to no file; name it like its owner's file, as in {}", example.display());
        return Err(Place::new(&recipe).error(orq_error::escape_controls(&message)));
    }
    parts.sort_by(|a, b| a.owner.cmp(&b.owner));
    Ok(parts)
}

/// The file itself, or all files under a folder, in the order of their names.
pub(crate) fn pieces(path: &Path) -> Result<Vec<Piece>, IngestError> {
    if !path.is_dir() {
        return Ok(vec![Piece { path: path.to_owned(), constants: Vec::new() }]);
    }
    let mut pieces = Vec::new();
    gather(path, &[], 0, &mut pieces)?;
    if pieces.is_empty() { Err(no_files(path)) } else { Ok(pieces) }
}

fn gather(
    folder: &Path,
    constants: &[(String, Option<String>)],
    depth: usize,
    pieces: &mut Vec<Piece>,
) -> Result<(), IngestError> {
    if depth > MAX_FOLDER_DEPTH {
        return Err(
            Place::new(folder).error(format!("folders of parts are past the limit of {MAX_FOLDER_DEPTH} levels"))
        );
    }
    for path in entries(folder)? {
        if path.is_dir() {
            let name = file_name(&path);
            // Another folder may be a job's unfinished work, or the log of a table whose files are partly outdated.
            let Some((key, value)) = name.split_once('=') else {
                return Err(Place::new(&path).error(
                    "a folder of parts holds only data files and key=value folders; write the table out again as \
                     plain Parquet, or move this folder away if it is no part of it",
                ));
            };
            let unescape = |text| {
                let decoded = percent_decode_str(text).decode_utf8();
                decoded.map(String::from).map_err(|why| Place::new(&path).unreadable(why))
            };
            let value = Some(unescape(value)?).filter(|value| value != "__HIVE_DEFAULT_PARTITION__");
            gather(&path, &[constants, &[(unescape(key)?, value)]].concat(), depth + 1, pieces)?;
        } else if !is_data(&path) {
            return Err(not_data(&path));
        } else {
            pieces.push(Piece { path, constants: constants.to_vec() });
        }
    }
    Ok(())
}

/// Sorted, without hidden files, the lock files of spreadsheets and the markers of jobs.
fn entries(dir: &Path) -> Result<Vec<PathBuf>, IngestError> {
    const HIDDEN_STARTS: [&str; 5] = [".", "~$", "_SUCCESS", "_started_", "_committed_"];
    const HIDDEN: [&str; 5] = ["__MACOSX", "Thumbs.db", "desktop.ini", "_metadata", "_common_metadata"];
    let listed = std::fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|why| Place::new(dir).unreadable(why))?;
    paths.retain(|path| {
        let name = file_name(path);
        !HIDDEN.contains(&name.as_str()) && !HIDDEN_STARTS.iter().any(|start| name.starts_with(start))
    });
    paths.sort();
    Ok(paths)
}

fn two_files(dir: &Path, first: &Path, second: &Path, what: &str) -> IngestError {
    Place::new(dir).error(format!("both {} and {} could be the data of {what}; keep one", shown(first), shown(second)))
}

fn no_files(folder: &Path) -> IngestError {
    Place::new(folder).error(format!("holds no file ending in one of {}", EXTENSIONS.join(", ")))
}

fn not_data(path: &Path) -> IngestError {
    Place::new(path).error(format!(
        "no file in a table's folder is passed over, and this one does not end in one of {}; rename it if it holds \
         rows, and move it away if not",
        EXTENSIONS.join(", ")
    ))
}

fn shown(path: &Path) -> String {
    excerpt(&file_name(path))
}
