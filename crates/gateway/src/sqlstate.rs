//! The SQLSTATE codes that the gateway sends, under the names of PostgreSQL's conditions.

use orq_engine::{Error, ErrorCode, ErrorKind};

pub const SUCCESSFUL_COMPLETION: &str = "00000";
pub const CONNECTION_FAILURE: &str = "08006";
pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const FEATURE_NOT_SUPPORTED: &str = "0A000";
pub const CARDINALITY_VIOLATION: &str = "21000";
pub const NUMERIC_VALUE_OUT_OF_RANGE: &str = "22003";
pub const CHARACTER_NOT_IN_REPERTOIRE: &str = "22021";
pub const INVALID_PARAMETER_VALUE: &str = "22023";
pub const INVALID_TEXT_REPRESENTATION: &str = "22P02";
pub const INVALID_BINARY_REPRESENTATION: &str = "22P03";
pub const UNIQUE_VIOLATION: &str = "23505";
pub const READ_ONLY_SQL_TRANSACTION: &str = "25006";
pub const NO_ACTIVE_SQL_TRANSACTION: &str = "25P01";
pub const IN_FAILED_SQL_TRANSACTION: &str = "25P02";
pub const INVALID_SQL_STATEMENT_NAME: &str = "26000";
pub const INVALID_AUTHORIZATION_SPECIFICATION: &str = "28000";
pub const INVALID_PASSWORD: &str = "28P01";
pub const INVALID_CURSOR_NAME: &str = "34000";
pub const INVALID_SAVEPOINT_SPECIFICATION: &str = "3B001";
pub const SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION: &str = "42000";
pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
pub const SYNTAX_ERROR: &str = "42601";
pub const AMBIGUOUS_COLUMN: &str = "42702";
pub const UNDEFINED_COLUMN: &str = "42703";
pub const UNDEFINED_OBJECT: &str = "42704";
pub const GROUPING_ERROR: &str = "42803";
pub const DATATYPE_MISMATCH: &str = "42804";
pub const CANNOT_COERCE: &str = "42846";
pub const UNDEFINED_FUNCTION: &str = "42883";
pub const UNDEFINED_TABLE: &str = "42P01";
pub const UNDEFINED_PARAMETER: &str = "42P02";
pub const DUPLICATE_CURSOR: &str = "42P03";
pub const DUPLICATE_PREPARED_STATEMENT: &str = "42P05";
pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const PROGRAM_LIMIT_EXCEEDED: &str = "54000";
pub const CANT_CHANGE_RUNTIME_PARAM: &str = "55P02";
pub const QUERY_CANCELED: &str = "57014";
pub const SYSTEM_ERROR: &str = "58000";
pub const INTERNAL_ERROR: &str = "XX000";
/// A party was caught cheating. PostgreSQL calls this code `data_corrupted`.
pub const CHEATING: &str = "XX001";

/// Returns the code for an error of the engine.
pub fn of(error: &Error) -> &'static str {
    match (error.code(), error.kind()) {
        (_, ErrorKind::Cheating) => CHEATING,
        (_, ErrorKind::Cancelled) => QUERY_CANCELED,
        (ErrorCode::Syntax, _) => SYNTAX_ERROR,
        (ErrorCode::UndefinedColumn, _) => UNDEFINED_COLUMN,
        (ErrorCode::UndefinedTable, _) => UNDEFINED_TABLE,
        (ErrorCode::UndefinedFunction, _) => UNDEFINED_FUNCTION,
        (ErrorCode::AmbiguousColumn, _) => AMBIGUOUS_COLUMN,
        (ErrorCode::Grouping, _) => GROUPING_ERROR,
        (ErrorCode::CannotCast, _) => CANNOT_COERCE,
        (ErrorCode::InvalidText, _) => INVALID_TEXT_REPRESENTATION,
        (ErrorCode::OutOfRange, _) => NUMERIC_VALUE_OUT_OF_RANGE,
        (ErrorCode::Cardinality, _) => CARDINALITY_VIOLATION,
        (ErrorCode::RepeatedKey, _) => UNIQUE_VIOLATION,
        (ErrorCode::ReadOnly, _) => READ_ONLY_SQL_TRANSACTION,
        (ErrorCode::NotSupported, _) => FEATURE_NOT_SUPPORTED,
        (ErrorCode::Policy, _) => INSUFFICIENT_PRIVILEGE,
        (_, ErrorKind::Invalid) => SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
        (_, ErrorKind::Refused) => PROGRAM_LIMIT_EXCEEDED,
        _ => SYSTEM_ERROR,
    }
}
