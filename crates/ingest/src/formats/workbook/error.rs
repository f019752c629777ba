//! The error of the workbook readers, to which their caller adds the file's name.

pub(super) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
