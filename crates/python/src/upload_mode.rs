//! The argument `mode`, which says what becomes of an owner's earlier rows.

use crate::failure::{Failure, Result};

/// Returns `replace` or `append` by the mode's name. The caller gives both, since the engine has two types of mode.
pub fn parse<T>(name: Option<&str>, replace: T, append: T) -> Result<Option<T>> {
    match name {
        None => Ok(None),
        Some("replace") => Ok(Some(replace)),
        Some("append") => Ok(Some(append)),
        Some(other) => Err(Failure::invalid(format!("the mode is \"replace\", \"append\" or None, not {other:?}"))),
    }
}
