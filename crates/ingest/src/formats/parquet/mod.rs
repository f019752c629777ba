//! A Parquet file's flat columns, decoded in batches and handed on a row at a time.

mod cells;
mod semantic_type;

use std::sync::Arc;

use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, SerializedPageReader};

use self::cells::Batch;
use self::semantic_type::Meaning;
use super::scan::{OnRecord, Stored};
use crate::record::{Cell, Record};

/// Few enough that a batch stays in the processor's cache.
const BATCH_ROWS: usize = 256;

/// Opens the pages of a column in a row group of so many rows.
type Pages = Box<dyn Fn(&ColumnChunkMetaData, usize) -> Result<Box<dyn PageReader>>>;

pub(super) struct Parquet {
    metadata: ParquetMetaData,
    pages: Pages,
    fields: Vec<Field>,
}

struct Field {
    name: String,
    /// Its place among the file's leaf columns.
    leaf: usize,
    meaning: Meaning,
}

impl Parquet {
    pub fn open(file: impl ChunkReader + 'static) -> Result<Self> {
        // Statistics are of no use here, and some programs have written them wrongly.
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata = ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(&file)?;
        let mut fields: Vec<Field> = Vec::new();
        for (leaf, meaning) in semantic_type::of_columns(metadata.file_metadata()).into_iter().enumerate() {
            let column = metadata.file_metadata().schema_descr().column(leaf);
            // A struct's members are columns of their own, but the leaves of a list or a map are one.
            let is_repeated = column.max_rep_level() > 0;
            let name = if is_repeated { column.path().parts()[0].clone() } else { column.path().string() };
            if !is_repeated || fields.last().is_none_or(|last| last.name != name) {
                fields.push(Field { name, leaf, meaning });
            }
        }
        let file = Arc::new(file);
        let pages: Pages =
            Box::new(move |chunk, rows| Ok(Box::new(SerializedPageReader::new(file.clone(), chunk, rows, None)?)));
        Ok(Self { metadata, pages, fields })
    }

    fn column_reader(&self, chunk: &ColumnChunkMetaData, rows: usize) -> Result<ColumnReader> {
        const MAX_PAGE_HEADER_BYTES: i64 = 100;
        // The first versions of parquet-mr left the dictionary's header out of a column's size, and later ones gave
        // 0 as the place of a dictionary that is not there.
        let is_early = self.metadata.file_metadata().created_by() == Some("parquet-mr");
        let mended = chunk
            .clone()
            .into_builder()
            .set_dictionary_page_offset(chunk.dictionary_page_offset().filter(|offset| *offset > 0))
            .set_total_compressed_size(chunk.compressed_size().saturating_add(if is_early {
                MAX_PAGE_HEADER_BYTES
            } else {
                0
            }))
            .build()?;
        Ok(get_column_reader(chunk.column_descr_ptr(), (self.pages)(&mended, rows)?))
    }

    pub fn header(&self) -> Record {
        Record::of_names(self.fields.iter().map(|field| &field.name))
    }

    pub fn stored(&self, field: usize) -> Option<Stored> {
        let field = self.fields.get(field)?;
        Some(semantic_type::stored(&self.metadata.file_metadata().schema_descr().column(field.leaf), field.meaning))
    }

    pub fn rows(&self) -> u64 {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add)
    }

    fn wanted<'a>(&'a self, wanted: &'a [bool]) -> impl Iterator<Item = (usize, &'a Field)> {
        self.fields.iter().enumerate().filter(|(position, _)| wanted.get(*position) == Some(&true))
    }

    /// The size of these columns' pages, or of their values if that is more: a run of any length takes a few bytes.
    pub fn unpacked_bytes(&self, wanted: &[bool]) -> u64 {
        let mut pages: u64 = 0;
        for group in self.metadata.row_groups() {
            for chunk in self.wanted(wanted).filter_map(|(_, field)| group.columns().get(field.leaf)) {
                pages = pages.saturating_add(chunk.uncompressed_size() as u64);
            }
        }
        pages.max(self.rows().saturating_mul(4 * self.wanted(wanted).count().max(1) as u64))
    }

    /// Only the `wanted` columns are decoded. The library tests each page that has a checksum.
    pub fn scan(&self, wanted: &[bool], on_record: OnRecord<'_>) -> Result<()> {
        let schema = self.metadata.file_metadata().schema_descr();
        let mut batch = vec![Record::default(); BATCH_ROWS];
        let mut line = 0;
        for group in self.metadata.row_groups() {
            let mut left = usize::try_from(group.num_rows())?;
            let mut columns = Vec::new();
            for (position, field) in self.wanted(wanted).filter(|_| left > 0) {
                columns.push((position, field, self.column_reader(group.column(field.leaf), left)?));
            }
            while left > 0 {
                let records = &mut batch[..left.min(BATCH_ROWS)];
                left -= records.len();
                for record in records.iter_mut() {
                    line += 1;
                    record.start(line);
                    record.cells.resize(self.fields.len(), Cell::Null);
                }
                for (position, field, reader) in &mut columns {
                    Batch { column: &schema.column(field.leaf), position: *position, records }
                        .fill(reader, field.meaning)?;
                }
                if records.iter_mut().try_for_each(&mut *on_record).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
