//! Reads a Parquet file's flat columns, which are decoded in batches and handed on a row at a time.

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

use self::cells::ColumnBatch;
use self::semantic_type::SemanticType;
use super::scan::{DeclaredType, OnRecord};
use crate::record::{Cell, Record};

/// A batch of so few rows stays in the processor's cache.
const BATCH_ROWS: usize = 256;

/// Opens the pages of a column in a row group of so many rows.
type OpenPages = Box<dyn Fn(&ColumnChunkMetaData, usize) -> Result<Box<dyn PageReader>>>;

pub(super) struct ParquetFile {
    metadata: ParquetMetaData,
    open_pages: OpenPages,
    fields: Vec<ParquetField>,
}

struct ParquetField {
    name: String,
    /// The field's position among the file's leaf columns.
    leaf: usize,
    semantic_type: SemanticType,
}

/// A wanted column of the current row group.
struct OpenColumn<'a> {
    position: usize,
    field: &'a ParquetField,
    reader: ColumnReader,
}

impl ParquetFile {
    pub fn open(file: impl ChunkReader + 'static) -> Result<Self> {
        // Statistics are of no use here, and some programs have written them wrongly.
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata = ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(&file)?;
        let mut fields: Vec<ParquetField> = Vec::new();
        for (leaf, semantic_type) in semantic_type::of_columns(metadata.file_metadata()).into_iter().enumerate() {
            let column = metadata.file_metadata().schema_descr().column(leaf);
            // A struct's members are columns of their own, but the leaves of a list or a map are one.
            let is_repeated = column.max_rep_level() > 0;
            let name = if is_repeated { column.path().parts()[0].clone() } else { column.path().string() };
            if !is_repeated || fields.last().is_none_or(|last| last.name != name) {
                fields.push(ParquetField { name, leaf, semantic_type });
            }
        }
        let file = Arc::new(file);
        let open_pages: OpenPages =
            Box::new(move |chunk, rows| Ok(Box::new(SerializedPageReader::new(file.clone(), chunk, rows, None)?)));
        Ok(Self { metadata, open_pages, fields })
    }

    fn column_reader(&self, chunk: &ColumnChunkMetaData, rows: usize) -> Result<ColumnReader> {
        const MAX_PAGE_HEADER_BYTES: i64 = 100;
        // The first versions of parquet-mr left the dictionary's header out of a column's size, and later ones gave
        // 0 as the place of a dictionary that is not there.
        let is_early = self.metadata.file_metadata().created_by() == Some("parquet-mr");
        let omitted_bytes = if is_early { MAX_PAGE_HEADER_BYTES } else { 0 };
        let mended = chunk
            .clone()
            .into_builder()
            .set_dictionary_page_offset(chunk.dictionary_page_offset().filter(|offset| *offset > 0))
            .set_total_compressed_size(chunk.compressed_size().saturating_add(omitted_bytes))
            .build()?;
        Ok(get_column_reader(chunk.column_descr_ptr(), (self.open_pages)(&mended, rows)?))
    }

    pub fn header(&self) -> Record {
        Record::of_names(self.fields.iter().map(|field| &field.name))
    }

    pub fn declared_type(&self, field: usize) -> Option<DeclaredType> {
        let field = self.fields.get(field)?;
        let column = self.metadata.file_metadata().schema_descr().column(field.leaf);
        Some(semantic_type::declared_type(&column, field.semantic_type))
    }

    pub fn rows(&self) -> u64 {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add)
    }

    fn wanted<'a>(&'a self, wanted: &'a [bool]) -> impl Iterator<Item = (usize, &'a ParquetField)> {
        self.fields.iter().enumerate().filter(|(position, _)| wanted.get(*position) == Some(&true))
    }

    /// Returns the size of these columns' pages, or of their values if that is more, since run-length encoding stores a
    /// run of any length in a few bytes.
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
            let mut rows_left = usize::try_from(group.num_rows())?;
            if rows_left == 0 {
                continue;
            }
            let mut columns = Vec::new();
            for (position, field) in self.wanted(wanted) {
                let reader = self.column_reader(group.column(field.leaf), rows_left)?;
                columns.push(OpenColumn { position, field, reader });
            }
            while rows_left > 0 {
                let records = &mut batch[..rows_left.min(BATCH_ROWS)];
                rows_left -= records.len();
                for record in records.iter_mut() {
                    line += 1;
                    record.start(line);
                    record.cells.resize(self.fields.len(), Cell::Null);
                }
                for OpenColumn { position, field, reader } in &mut columns {
                    ColumnBatch { column: &schema.column(field.leaf), position: *position, records }
                        .fill(reader, field.semantic_type)?;
                }
                for record in records {
                    if on_record(record).is_break() {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}
