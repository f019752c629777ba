//! A workbook's sheets, a row at a time.
//!
//! Each format gives a sheet's cells, and its `Marks`: what the sheet shows of them besides their values. The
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
use self::format::Format;
use self::marks::Marks;
use self::sheet::Sheet;
pub(super) use self::xls::Survey as OldSurvey;
use self::xml::Archive;
use super::scan::{Need, OnRecord, Reading};
use crate::error::{IngestError, Place};
use crate::recipe::Recipe;

pub(super) struct Workbook(Box<dyn Format>);

impl Workbook {
    pub fn office(path: &Path, archive: Archive) -> Result<Self> {
        Ok(Self(Box::new(xlsx::Office::open(path, archive)?)))
    }

    pub fn open_document(archive: Archive) -> Result<Self> {
        Ok(Self(Box::new(ods::OpenDocument::open(archive)?)))
    }

    /// This format is held in memory whole, in about `max_bytes`.
    pub fn old(file: File, survey: OldSurvey, max_bytes: u64) -> Result<Self> {
        Ok(Self(Box::new(xls::Old::open(file, survey, max_bytes)?)))
    }

    /// The sheet that the recipe names, or else all that are visible.
    pub fn sheets(&self, recipe: &Recipe, place: &Place) -> std::result::Result<Vec<Reading>, IngestError> {
        let sheets = || self.0.sheets().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let chosen = sheets().filter(|sheet| match &recipe.sheet {
            Some(wanted) => sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase(),
            None => sheet.visible == SheetVisible::Visible,
        });
        let readings: Vec<_> = chosen.map(|sheet| Reading::Sheet(sheet.name.clone())).collect();
        if readings.is_empty() {
            let names: Vec<_> = sheets().map(|sheet| excerpt(&sheet.name)).collect();
            return Err(place.error(format!(
                "--sheet, or sheet in {}, must name one of its sheets: {}",
                recipe.name,
                names.join(", ")
            )));
        }
        Ok(readings)
    }

    pub fn scan(&mut self, name: &str, need: Need<'_>, recipe: &Recipe, on_record: OnRecord<'_>) -> Result<()> {
        let mut sheet = match need {
            Need::Head => Sheet::new(Marks::default(), &[], recipe, on_record),
            Need::Fields(wanted) => Sheet::new(self.0.marks(name)?, wanted, recipe, on_record),
        };
        self.0.read_cells(name, &mut sheet)?;
        sheet.finish();
        Ok(())
    }
}
