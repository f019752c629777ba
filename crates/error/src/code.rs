//! The codes by which programs tell errors apart.

use serde::{Deserialize, Serialize};

/// What went wrong, more closely than an error's kind says. Programs choose by it, and never by a message's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorCode {
    /// Nothing more is known than the kind.
    #[default]
    Other,
    /// The SQL does not parse.
    Syntax,
    /// No column has that name.
    UndefinedColumn,
    /// No table, view or alias has that name.
    UndefinedTable,
    /// No function or operator takes those arguments.
    UndefinedFunction,
    /// Several columns have that name.
    AmbiguousColumn,
    /// A column or an aggregate stands where the grouping does not allow it.
    Grouping,
    /// There is no cast between those types.
    CannotCast,
    /// A text does not spell a value of its type.
    InvalidText,
    /// A value does not fit its type.
    OutOfRange,
    /// A subquery that is used as a value gave several rows.
    Cardinality,
    /// Two owners' rows agree in a key.
    RepeatedKey,
    /// The statement would write.
    ReadOnly,
    /// The SQL is valid, but has no oblivious form here.
    NotSupported,
    /// A stated limit was passed.
    Limit,
    /// An owner's policy does not allow it.
    Policy,
    /// The caller stopped the planning.
    Cancelled,
}
