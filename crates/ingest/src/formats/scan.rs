//! The types through which every format is scanned.

use std::ops::ControlFlow;

use orq_catalog::SqlType;

use crate::options::Separator;
use crate::record::Record;

/// The callee may change the record, which is started afresh for the next row.
pub(crate) type OnRecord<'a> = &'a mut dyn FnMut(&mut Record) -> ControlFlow<()>;

/// One way to cut a file into records.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reading {
    Separated(Separator),
    /// Fields that each end in a bar, with no quoting and no header.
    Tbl,
    Sheet(String),
    /// The file names its columns apart from its rows, all of which are data.
    Named,
}

/// What a scan must give.
#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    /// The first rows as they are stored, to find the header in.
    Head,
    /// All rows. Fields that are not marked here may be left NULL.
    Fields(&'a [bool]),
}

/// The type that a file states for a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stored {
    As(SqlType),
    /// The values decide, as for text, whose size is not stated.
    Open,
    Nested,
}
