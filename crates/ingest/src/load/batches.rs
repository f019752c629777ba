//! Hands the rows of a load to the caller a batch at a time, so that few columns are held whole.

use std::ops::ControlFlow;

use orq_catalog::{ColumnData, Origin, Table, TableData};

use crate::convert::Converter;

/// Takes a file's rows while they are read. They are free of faults only if the whole reading succeeds.
pub trait BatchSink {
    /// Gives the rows of every batch but the last, which may have fewer.
    fn batch_rows(&self) -> usize;

    /// Whether the reading is to return all rows of the column at this position.
    fn wants_whole(&self, position: usize) -> bool;

    /// Forgets all batches. A file is read again from its start if it settles a convention late, or has totals to skip.
    fn restart(&mut self);

    /// Takes the next rows, which know their places in the file. A break makes the reading fail.
    fn take(&mut self, batch: TableData) -> ControlFlow<()>;
}

/// The batches of one pass.
pub(super) struct Batches<'a> {
    sink: &'a mut dyn BatchSink,
    batch_rows: usize,
    /// The number of rows that the sink has been given.
    pub handed_rows: usize,
    /// These are those rows of the keys' columns, and of the columns that the sink wants whole.
    pub whole: Vec<Option<ColumnData>>,
}

impl<'a> Batches<'a> {
    pub fn start(table: &Table, sink: &'a mut dyn BatchSink) -> Self {
        sink.restart();
        let mut whole = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            let is_whole = sink.wants_whole(position) || table.keys.iter().any(|key| key.contains(&position));
            whole.push(is_whole.then(|| ColumnData::new(column)));
        }
        Self { batch_rows: sink.batch_rows(), sink, handed_rows: 0, whole }
    }

    /// Whether a batch ends with the first `rows` rows of the pass.
    #[inline]
    pub fn is_full(&self, rows: usize) -> bool {
        rows - self.handed_rows == self.batch_rows
    }

    /// Moves the converters' values, which end with the first `rows` rows of the pass, to the sink.
    pub fn hand_over(&mut self, converters: &mut [Converter<'_>], origin: &Origin, rows: usize) -> ControlFlow<()> {
        let first = std::mem::replace(&mut self.handed_rows, rows);
        if first == rows {
            return ControlFlow::Continue(());
        }
        let mut columns = Vec::new();
        for (converter, whole) in converters.iter_mut().zip(&mut self.whole) {
            let data = converter.data.as_mut().map(ColumnData::take);
            if let (Some(whole), Some(data)) = (whole, &data) {
                whole.append(data);
            }
            columns.push(data);
        }
        self.sink.take(TableData { rows: rows - first, columns, origin: origin.starting_at(first) })
    }
}
