//! Writes the eight tables as files.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use tpchgen::csv::{CustomerCsv, LineItemCsv, NationCsv, OrderCsv, PartCsv, PartSuppCsv, RegionCsv, SupplierCsv};
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};

use crate::schema::schema;

/// The scale factors that this crate's functions are meant for.
pub const SCALES: RangeInclusive<f64> = 0.001..=100_000.0;

/// How tables are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Fields are separated by commas, and there is a header.
    Csv,
    /// The benchmark's own format has a `|` after each field, and no header.
    Tbl,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Format::Csv => "csv",
            Format::Tbl => "tbl",
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Format, String> {
        for format in [Format::Csv, Format::Tbl] {
            if text.eq_ignore_ascii_case(format.extension()) {
                return Ok(format);
            }
        }
        Err(format!("`{text}` is no format: write csv or tbl"))
    }
}

/// Writes the eight tables and `schema.sql`, with keys and checks, into `dir`. Creates it if need be, and replaces
/// files of the same names.
pub fn generate(scale: f64, dir: &Path, format: Format) -> io::Result<()> {
    if !SCALES.contains(&scale) {
        let message = format!("the scale factor must be from {} to {}, not {scale}", SCALES.start(), SCALES.end());
        return Err(io::Error::new(ErrorKind::InvalidInput, message));
    }
    fs::create_dir_all(dir).map_err(|error| write_error(dir, error))?;
    macro_rules! table {
        ($name:literal, $generator:ident, $csv:ident) => {
            let path = dir.join($name).with_extension(format.extension());
            let rows = $generator::new(scale, 1, 1).iter();
            match format {
                Format::Csv => write_lines(&path, Some($csv::header()), rows.map($csv::new))?,
                Format::Tbl => write_lines(&path, None, rows)?,
            }
        };
    }
    table!("region", RegionGenerator, RegionCsv);
    table!("nation", NationGenerator, NationCsv);
    table!("part", PartGenerator, PartCsv);
    table!("supplier", SupplierGenerator, SupplierCsv);
    table!("partsupp", PartSuppGenerator, PartSuppCsv);
    table!("customer", CustomerGenerator, CustomerCsv);
    table!("orders", OrderGenerator, OrderCsv);
    table!("lineitem", LineItemGenerator, LineItemCsv);
    write_lines(&dir.join("schema.sql"), None, schema(scale, true).lines())
}

fn write_lines(path: &Path, header: Option<&str>, lines: impl Iterator<Item = impl Display>) -> io::Result<()> {
    let write = || {
        let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
        if let Some(header) = header {
            writeln!(file, "{header}")?;
        }
        for line in lines {
            writeln!(file, "{line}")?;
        }
        file.flush()
    };
    write().map_err(|error| write_error(path, error))
}

fn write_error(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
