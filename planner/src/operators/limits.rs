//! The limit on the rows of any step.

use orq_catalog::SqlError;
use orq_cost::MAX_ROWS;

pub fn within_row_limit(rows: u128) -> Result<usize, SqlError> {
    match usize::try_from(rows) {
        Ok(rows) if rows <= MAX_ROWS => Ok(rows),
        _ => Err(SqlError::limit(format!("a step would have {rows} rows, over the limit of {MAX_ROWS}"))),
    }
}
