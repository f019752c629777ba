//! The interface that each workbook format implements.

use super::error::Result;
use super::marks::SheetMarks;
use super::sheet::RowAssembler;

pub(super) trait WorkbookFormat {
    fn sheets(&self) -> &[calamine::Sheet];

    /// Returns the marks of the sheet with this name.
    fn marks(&mut self, name: &str) -> Result<SheetMarks>;

    /// Puts the sheet's cells into `assembler` in the order of their rows, until it has enough.
    fn read_cells(&mut self, name: &str, assembler: &mut RowAssembler<'_>) -> Result<()>;
}
