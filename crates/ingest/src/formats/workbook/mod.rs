//! Reads a workbook's sheets, a row at a time.
//!
//! Each format gives a sheet's cells, and its `SheetMarks`: what the sheet shows of them besides their values. The
//! library that reads cells tells few of those, so each format looks for them itself.

mod error;
mod format;
mod marks;
mod ods;
mod sheet;
mod xls;
mod xlsx;
mod xml;

use std::fs::File;
use std::path::Path;

use calamine::{SheetType, SheetVisible};
use orq_error::excerpt;

use self::error::Result;
use self::format::WorkbookFormat;
use self::marks::SheetMarks;
use self::sheet::RowAssembler;
pub(super) use self::xls::XlsPrescan;
use self::xml::Archive;
use super::scan::{Framing, OnRecord, ScanScope};
use crate::error::{FileLocation, IngestError};
use crate::recipe::Recipe;

pub(super) struct Workbook(Box<dyn WorkbookFormat>);

impl Workbook {
    pub fn xlsx(path: &Path, archive: Archive) -> Result<Self> {
        Ok(Self(Box::new(xlsx::XlsxWorkbook::open(path, archive)?)))
    }

    pub fn ods(archive: Archive) -> Result<Self> {
        Ok(Self(Box::new(ods::OdsWorkbook::open(archive)?)))
    }

    /// This format is held in memory whole, in about `max_bytes`.
    pub fn xls(file: File, prescan: XlsPrescan, max_bytes: u64) -> Result<Self> {
        Ok(Self(Box::new(xls::XlsWorkbook::open(file, prescan, max_bytes)?)))
    }

    /// Returns the sheet that the recipe names, or else all that are visible.
    pub fn sheets(&self, recipe: &Recipe, location: &FileLocation) -> std::result::Result<Vec<Framing>, IngestError> {
        let sheets = || self.0.sheets().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let chosen = sheets().filter(|sheet| match &recipe.sheet {
            Some(wanted) => sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase(),
            None => sheet.visible == SheetVisible::Visible,
        });
        let framings: Vec<_> = chosen.map(|sheet| Framing::Sheet(sheet.name.clone())).collect();
        if framings.is_empty() {
            let names: Vec<_> = sheets().map(|sheet| excerpt(&sheet.name)).collect();
            return Err(location.error(format!(
                "--sheet, or sheet in {}, must name one of its sheets: {}",
                recipe.name,
                names.join(", ")
            )));
        }
        Ok(framings)
    }

    pub fn scan(&mut self, name: &str, scope: ScanScope<'_>, recipe: &Recipe, on_record: OnRecord<'_>) -> Result<()> {
        let mut assembler = match scope {
            ScanScope::LeadingRows => RowAssembler::new(SheetMarks::default(), &[], recipe, on_record),
            ScanScope::Fields(wanted) => RowAssembler::new(self.0.marks(name)?, wanted, recipe, on_record),
        };
        self.0.read_cells(name, &mut assembler)?;
        assembler.finish();
        Ok(())
    }
}
