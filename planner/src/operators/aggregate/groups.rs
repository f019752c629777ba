//! What each grouping algorithm yields.

use orq_circuit::Bit;

use crate::operators::reduce::Partial;
use crate::value::Column;

pub struct Groups {
    pub rows: usize,
    /// The rows that are groups.
    pub valid: Bit,
    pub keys: Vec<Column>,
    /// There is a partial aggregate for each aggregate, over all rows of each group.
    pub partials: Vec<Partial>,
}
