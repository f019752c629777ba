//! The types through which every format is scanned.

use std::ops::ControlFlow;

use orq_catalog::SqlType;

use crate::options::Separator;
use crate::record::Record;

/// Takes each record of a scan. It may change the record, which is started afresh for the next row.
pub(crate) type OnRecord<'a> = &'a mut dyn FnMut(&mut Record) -> ControlFlow<()>;

/// One way to cut a file into records.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Framing {
    /// Fields have this separator between them, and may be quoted.
    Separated(Separator),
    /// Each field ends in a bar, and there is no quoting and no header.
    Tbl,
    /// The records are the rows of the sheet with this name.
    Sheet(String),
    /// The file names its columns apart from its rows, all of which are data.
    SelfDescribing,
}

/// What a scan must give.
#[derive(Clone, Copy)]
pub(crate) enum ScanScope<'a> {
    /// It gives the first rows as they are stored, to find the header in.
    LeadingRows,
    /// It gives all rows. Fields that are not marked here may be left NULL.
    Fields(&'a [bool]),
}

/// The type that a file declares for a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DeclaredType {
    Exactly(SqlType),
    /// The values decide, as for text, whose size is not stated.
    Unspecified,
    /// The column is a list, a map or a member of a struct.
    Nested,
}
