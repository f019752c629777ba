//! The interface that each workbook format implements.

use super::error::Result;
use super::marks::Marks;
use super::sheet::Sheet;

pub(super) trait Format {
    fn sheets(&self) -> &[calamine::Sheet];
    fn marks(&mut self, name: &str) -> Result<Marks>;
    /// Puts the cells into `sheet` in the order of their rows, until it has enough.
    fn read_cells(&mut self, name: &str, sheet: &mut Sheet<'_>) -> Result<()>;
}
