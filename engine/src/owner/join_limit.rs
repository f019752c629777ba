//! The refusal of a join that is larger than its bound.

use orq_error::{Error, ErrorKind};

pub(super) fn too_many_rows(limit: usize) -> Error {
    Error::new(ErrorKind::Refused, format!("a join has more than {limit} rows: allow more with SET max_join_rows = N"))
}
