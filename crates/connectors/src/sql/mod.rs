//! Generates the SQL that is sent to a database. Nothing here holds a connection.

pub(crate) mod canonical;
pub(crate) mod dialect;
pub(crate) mod render;
