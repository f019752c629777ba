//! Streams an owner's rows into columns, and collects their faults.

mod batches;
mod computed;
mod mapping;
mod pass;
mod report;
mod task;
mod totals;

use std::ops::ControlFlow;
use std::path::Path;

use orq_catalog::{Table, TableData};

pub use self::batches::BatchSink;
use self::batches::Batches;
use self::mapping::ColumnMapping;
use self::pass::LoadPass;
pub use self::report::{MAX_LISTED_FAULTS, Report};
use self::task::LoadTask;
use crate::conventions::Conventions;
use crate::error::IngestError;
use crate::files::OwnerFiles;
use crate::options::ReadOptions;
use crate::recipe::{Evaluator, Recipe, RowAction};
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
    read_files(OwnerFiles::at(path, &recipe)?, LoadTask { table, keep, fails_fast: true, evaluator }, None)
}

/// Reads like [`read`], but hands the rows to `sink`. Of the columns that `keep` marks, the data that is returned holds
/// only those of keys and those that the sink wants whole.
pub fn read_in_batches(
    path: &Path,
    table: &Table,
    keep: &[bool],
    options: &ReadOptions,
    evaluator: Evaluator,
    sink: &mut dyn BatchSink,
) -> Result<(TableData, Vec<String>), IngestError> {
    let recipe = Recipe::of_file(path, options)?;
    read_files(OwnerFiles::at(path, &recipe)?, LoadTask { table, keep, fails_fast: true, evaluator }, Some(sink))
}

/// Reads all columns of a program's table from the bytes of a Parquet file, like [`read`]. Its text is taken as it is.
pub fn read_parquet(
    bytes: Vec<u8>,
    table: &Table,
    options: &ReadOptions,
    evaluator: Evaluator,
) -> Result<(TableData, Vec<String>), IngestError> {
    let recipe = Recipe::of_program(options)?;
    let files = OwnerFiles::of_parquet(bytes, &format!("table {}", table.name), &recipe);
    read_files(files, LoadTask { table, keep: &vec![true; table.columns.len()], fails_fast: true, evaluator }, None)
}

fn read_files(
    files: OwnerFiles<'_>,
    task: LoadTask<'_>,
    sink: Option<&mut dyn BatchSink>,
) -> Result<(TableData, Vec<String>), IngestError> {
    let Report { faults, notes, mut data, .. } = load(files, task, sink)?;
    if let Some(first) = faults.into_iter().next() {
        return Err(first);
    }
    for (position, column) in data.columns.iter_mut().enumerate() {
        if !task.wants(position) {
            *column = None;
        }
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
    validate_files(OwnerFiles::at(path, &Recipe::of_file(path, options)?)?, table, evaluator)
}

pub(crate) fn validate_files(
    files: OwnerFiles<'_>,
    table: &Table,
    evaluator: Evaluator,
) -> Result<Report, IngestError> {
    load(files, LoadTask { table, keep: &[], fails_fast: false, evaluator }, None)
}

/// Counts the rows that [`read`] would give. No value is parsed, unless the recipe makes the rows depend on them.
pub fn count_rows(
    path: &Path,
    table: &Table,
    options: &ReadOptions,
    evaluator: Evaluator,
) -> Result<usize, IngestError> {
    let recipe = Recipe::of_file(path, options)?;
    let mut files = OwnerFiles::at(path, &recipe)?;
    let mapping = ColumnMapping::new(table, &recipe)?;
    if recipe.totals == Some(RowAction::Skip) || !mapping.inputs.is_empty() {
        return Ok(validate_files(files, table, evaluator)?.rows);
    }
    files.fill_in_owner(table);
    let leaves_rows_out = !recipe.skip_rows.is_empty() || recipe.footer.is_some();
    let mut rows: usize = 0;
    for index in 0..files.list.len() {
        let Some((mut reader, layout)) = files.open(index, &mapping.wanted)? else { continue };
        match reader.stated_rows() {
            Some(stated) if !leaves_rows_out => {
                rows = rows.saturating_add(usize::try_from(stated).unwrap_or(usize::MAX))
            }
            _ => {
                each_row(&mut reader, &layout, &recipe, &files.totals[index], |_, _| {
                    rows += 1;
                    ControlFlow::Continue(())
                })?;
            }
        }
    }
    Ok(rows)
}

fn load(
    mut files: OwnerFiles<'_>,
    task: LoadTask<'_>,
    mut sink: Option<&mut dyn BatchSink>,
) -> Result<Report, IngestError> {
    files.fill_in_owner(task.table);
    let mapping = ColumnMapping::new(task.table, files.recipe)?;
    let mut conventions = Conventions::new(files.recipe, &files.location);
    let mut seeks_totals = files.recipe.totals != Some(RowAction::Keep);
    // Each further pass starts with one more convention settled, or with the rows of totals known.
    loop {
        let batches = sink.as_mut().map(|sink| Batches::start(task.table, &mut **sink));
        let mut pass = LoadPass::new(&files, &mapping, task, &mut conventions, seeks_totals, batches)?;
        pass.read_files()?;
        if pass.must_be_repeated() {
            conventions.forget_guesses();
        } else if let Some(totals) = pass.totals_to_skip() {
            files.totals = totals;
            seeks_totals = false;
            conventions = Conventions::new(files.recipe, &files.location);
        } else {
            return Ok(pass.finish());
        }
    }
}
