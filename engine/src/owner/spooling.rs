//! Reads an owner's file a batch at a time, so that it may be larger than the owner's memory.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use orq_catalog::{ColumnData, Schema, TableData};
use orq_error::{Error, Result};
use orq_ingest::{BatchSink, ReadOptions};
use orq_planner::TableRead;
use orq_spill::{Pool, TempFile};

use crate::exec::{Spool, SpooledColumn, check_disk, check_order_memory, failed_checks};

/// A batch is large because its checks are planned anew, and because each plane of it is a block.
const BATCH_ROWS: usize = 1 << 18;

/// The memory and the folder in which owners' columns wait to be shared.
pub struct SpoolSpace {
    pool: Arc<Pool>,
    memory_bytes: u64,
    folder: PathBuf,
    batch_rows: usize,
    /// This says how to choose another folder, where `--temp-dir` does not.
    help: Option<&'static str>,
}

impl SpoolSpace {
    pub fn new(memory_bytes: u64, folder: &Path, options: &ReadOptions) -> SpoolSpace {
        let (batch_rows, memory_bytes) = match options.batch_rows {
            Some(rows) => (rows.get().min(BATCH_ROWS).next_multiple_of(64), 0),
            None => (BATCH_ROWS, memory_bytes),
        };
        let pool = Pool::new(memory_bytes, Box::new(TempFile::in_folder(folder)));
        SpoolSpace { pool, memory_bytes, folder: folder.into(), batch_rows, help: None }
    }

    /// Uses the system's folder for temporary files.
    pub fn of_system(memory_bytes: u64, options: &ReadOptions) -> SpoolSpace {
        let help = Some("the environment variable `TMPDIR` chooses the folder");
        SpoolSpace { help, ..SpoolSpace::new(memory_bytes, &std::env::temp_dir(), options) }
    }

    fn with_help(&self, error: Error) -> Error {
        match self.help {
            Some(help) => error.with_help(help),
            None => error,
        }
    }
}

/// Checks each batch of one part, and spools the columns that need not be whole.
pub(super) struct Spooler<'a> {
    schema: &'a Schema,
    table: usize,
    space: &'a SpoolSpace,
    /// Keys are checked and orders are made on whole columns.
    whole: BTreeSet<usize>,
    spool: Spool,
    spooled_rows: usize,
    /// A short batch waits for the dummies that fill it.
    last: Option<TableData>,
    /// What the checks find is kept for the end, since a fault of the file comes first, and the file may be read again.
    failed_check: Result<Option<String>>,
    disk_error: Option<Error>,
}

impl<'a> Spooler<'a> {
    pub fn new(schema: &'a Schema, read: &TableRead, space: &'a SpoolSpace) -> Spooler<'a> {
        let table = &schema.tables[read.table];
        let mut whole = BTreeSet::from_iter(schema.ordered_columns(read.table).into_iter().flatten());
        whole.extend(table.keys.iter().flatten());
        let spooled = read.columns.difference(&whole);
        let spool = spooled.map(|&place| (place, SpooledColumn::new(&table.columns[place]))).collect();
        Spooler {
            schema,
            table: read.table,
            space,
            whole: &whole & &read.columns,
            spool,
            spooled_rows: 0,
            last: None,
            failed_check: Ok(None),
            disk_error: None,
        }
    }

    /// Fails if the disk has stopped the reading.
    pub fn check_stopped(&mut self) -> Result {
        self.disk_error.take().map_or(Ok(()), |error| Err(self.space.with_help(error)))
    }

    /// Fails with the first row that breaks a `CHECK`.
    pub fn check_rows(&self) -> Result {
        self.failed_check.clone()?.map_or(Ok(()), |message| Err(Error::invalid(message)))
    }

    /// Gives the spool, filled with dummies up to `rows` rows.
    pub fn finish(mut self, rows: usize) -> Result<Spool> {
        self.fill(rows).map_err(|error| self.space.with_help(error))?;
        Ok(self.spool)
    }

    /// Dummies are spooled in the same batches as real rows. So the padded count alone decides which blocks are on the
    /// disk, and the time that it takes to read them back tells the parties nothing.
    fn fill(&mut self, rows: usize) -> Result {
        let rows_left = rows.saturating_sub(self.spooled_rows);
        let bytes = self.spool.values().map(|column| column.bytes_for(rows_left)).fold(0, u64::saturating_add);
        // Too many dummies are refused before they fill the disk.
        check_disk(&self.space.folder, bytes.saturating_sub(self.space.memory_bytes), "this part")?;
        for order in self.schema.orders(self.table, rows) {
            check_order_memory(order.length(&self.schema.tables[self.table], rows))?;
        }
        while self.spooled_rows < rows {
            let last = self.last.take();
            self.append(last, self.space.batch_rows.min(rows - self.spooled_rows))?;
        }
        Ok(())
    }

    /// Spools `rows` rows: those of the batch, and then dummies.
    fn append(&mut self, mut batch: Option<TableData>, rows: usize) -> Result {
        for (&place, spooled) in &mut self.spool {
            let real = batch.as_mut().and_then(|batch| batch.columns[place].take());
            let mut column = real.unwrap_or_else(|| ColumnData::new(spooled.column()));
            column.pad(rows);
            spooled.append(&column, &self.space.pool)?;
        }
        self.spooled_rows += rows;
        Ok(())
    }

    /// As on whole columns, a check that cannot be evaluated in some row comes before one that is false in another.
    fn check(&mut self, batch: &TableData) {
        let Ok(earlier) = &mut self.failed_check else { return };
        let earlier = earlier.take();
        let failures = failed_checks(self.schema, self.table, batch, 1);
        self.failed_check = failures.map(|mut failures| earlier.or(failures.pop().map(|(_, message)| message)));
    }
}

impl BatchSink for Spooler<'_> {
    fn batch_rows(&self) -> usize {
        self.space.batch_rows
    }

    fn wants_whole(&self, position: usize) -> bool {
        self.whole.contains(&position)
    }

    fn restart(&mut self) {
        for spooled in self.spool.values_mut() {
            *spooled = SpooledColumn::new(spooled.column());
        }
        self.spooled_rows = 0;
        self.last = None;
        self.failed_check = Ok(None);
    }

    fn take(&mut self, batch: TableData) -> ControlFlow<()> {
        self.check(&batch);
        if self.failed_check != Ok(None) {
            // These rows will never be shared.
            return ControlFlow::Continue(());
        }
        if batch.rows < self.space.batch_rows {
            self.last = Some(batch);
        } else if let Err(error) = self.append(Some(batch), self.space.batch_rows) {
            self.disk_error = Some(error);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}
