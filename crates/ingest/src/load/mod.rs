//! Streams an owner's rows into columns, and collects their faults.

mod computed;
mod mapping;
mod pass;
mod report;
mod task;
mod totals;

use std::ops::ControlFlow;
use std::path::Path;

use orq_catalog::{Table, TableData};

use self::mapping::Mapping;
use self::pass::Pass;
pub use self::report::{MAX_LISTED_FAULTS, Report};
use self::task::Task;
use crate::conventions::Conventions;
use crate::error::IngestError;
use crate::files::Files;
use crate::options::ReadOptions;
use crate::recipe::{Evaluator, Fate, Recipe};
use crate::rows::each_row;

/// Checks every value and key of a file or a folder of parts, and returns the data with notes on how it was read.
///
/// The data holds the columns that `keep` marks, and those of the table's `checks`, which the caller must evaluate.
pub fn read(
    path: &Path,
    table: &Table,
    keep: &[bool],
    options: &ReadOptions,
    evaluator: Evaluator,
) -> Result<(TableData, Vec<String>), IngestError> {
    let recipe = Recipe::of_file(path, options)?;
    read_files(Files::at(path, &recipe)?, Task { table, keep, is_hasty: true, evaluator })
}

/// Like [`read`] with all columns, for a program's table as the bytes of a Parquet file. Its text is taken as it is.
pub fn read_parquet(
    bytes: Vec<u8>,
    table: &Table,
    options: &ReadOptions,
    evaluator: Evaluator,
) -> Result<(TableData, Vec<String>), IngestError> {
    let recipe = Recipe::of_program(options)?;
    let files = Files::of_parquet(bytes, &format!("table {}", table.name), &recipe);
    read_files(files, Task { table, keep: &vec![true; table.columns.len()], is_hasty: true, evaluator })
}

fn read_files(files: Files<'_>, task: Task<'_>) -> Result<(TableData, Vec<String>), IngestError> {
    let Report { faults, notes, mut data, .. } = load(files, task)?;
    if let Some(first) = faults.into_iter().next() {
        return Err(first);
    }
    for position in (0..task.table.columns.len()).filter(|position| !task.wants(*position)) {
        data.columns[position] = None;
    }
    Ok((data, notes))
}

/// Lists a file's faults. It fails only if the file or its recipe cannot be opened, or it has no header that fits.
pub fn validate(
    path: &Path,
    table: &Table,
    options: &ReadOptions,
    evaluator: Evaluator,
) -> Result<Report, IngestError> {
    validate_files(Files::at(path, &Recipe::of_file(path, options)?)?, table, evaluator)
}

pub(crate) fn validate_files(files: Files<'_>, table: &Table, evaluator: Evaluator) -> Result<Report, IngestError> {
    load(files, Task { table, keep: &[], is_hasty: false, evaluator })
}

/// The number of rows that [`read`] would give. No value is parsed, unless the recipe makes the rows depend on them.
pub fn count_rows(
    path: &Path,
    table: &Table,
    options: &ReadOptions,
    evaluator: Evaluator,
) -> Result<usize, IngestError> {
    let recipe = Recipe::of_file(path, options)?;
    let files = Files::at(path, &recipe)?;
    let mapping = Mapping::new(table, &recipe)?;
    if recipe.totals == Some(Fate::Skip) || !mapping.inputs.is_empty() {
        return Ok(validate_files(files, table, evaluator)?.rows);
    }
    let mut rows: usize = 0;
    for index in 0..files.pieces.len() {
        let Some((mut source, layout)) = files.open(index, &mapping.wanted)? else { continue };
        match source.stated_rows().filter(|_| recipe.skip_rows.is_empty() && recipe.footer.is_none()) {
            Some(stated) => rows = rows.saturating_add(usize::try_from(stated).unwrap_or(usize::MAX)),
            None => {
                each_row(&mut source, &layout, &recipe, &files.totals[index], |_, _| {
                    rows += 1;
                    ControlFlow::Continue(())
                })?;
            }
        }
    }
    Ok(rows)
}

fn load(mut files: Files<'_>, task: Task<'_>) -> Result<Report, IngestError> {
    let mapping = Mapping::new(task.table, files.recipe)?;
    let mut conventions = Conventions::new(files.recipe, &files.place);
    let mut seeks_totals = files.recipe.totals != Some(Fate::Keep);
    // Each further pass starts with one more convention settled, or with the rows of totals known.
    loop {
        let mut pass = Pass::new(&files, &mapping, task, &mut conventions, seeks_totals)?;
        pass.read_files()?;
        if pass.must_be_repeated() {
            conventions.forget_guesses();
        } else if let Some(totals) = pass.totals_to_skip() {
            files.totals = totals;
            seeks_totals = false;
            conventions = Conventions::new(files.recipe, &files.place);
        } else {
            return Ok(pass.finish());
        }
    }
}
