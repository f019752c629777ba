//! The driver for MySQL and MariaDB.

use std::borrow::Cow;
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Opts, OptsBuilder, Row, SslOpts, Value};
use orq_error::Result;

use super::tls::{TlsMode, is_loopback};
use crate::connection::{Connection, OnRow, Relation, RelationKind, StoredColumn, TableName};
use crate::error::{failed, invalid};
use crate::source::SourceConfig;
use crate::sql::dialect::{Dialect, StoredType};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A session inherits the server's variables, so each one that could change an answer is set here.
const BEGIN: [&str; 6] = [
    "SET NAMES utf8mb4",
    // Some modes change what SQL means, such as that an empty string is NULL.
    "SET sql_mode = ''",
    // Only MariaDB reads the comment. Its variable would show the rows of an earlier time.
    "SET time_zone = '+00:00', sql_auto_is_null = 0 /*M!100304 , system_versioning_asof = DEFAULT */",
    // These cut off a result, a group's key and a view's text, without an error.
    "SET sql_select_limit = 18446744073709551615, max_sort_length = 2048, group_concat_max_len = 16777216",
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
];

/// Only InnoDB's tables are sure to be in the transaction's snapshot. A view has no engine.
const ENGINE: &str = "SELECT engine FROM information_schema.tables
                      WHERE table_schema = coalesce(?, database()) AND table_name = ?";

struct MySqlConnection(Conn);

pub(crate) fn connect(source: &SourceConfig, password: Option<String>) -> Result<Box<dyn Connection>> {
    let given =
        Opts::from_url(&source.url.replacen("mariadb://", "mysql://", 1)).map_err(|why| invalid(why.to_string()))?;
    let tls = TlsMode::of(source, is_local(&given))?;
    let password = password.or(given.get_pass().map(String::from));
    let timeout = given.get_tcp_connect_timeout().or(Some(CONNECT_TIMEOUT));
    let options = OptsBuilder::from_opts(given).pass(password).tcp_connect_timeout(timeout).prefer_socket(false);
    let encryption = match tls {
        TlsMode::Verified(file) => SslOpts::default().with_root_cert_path(Some(file.to_owned())),
        TlsMode::Unverified | TlsMode::Optional => SslOpts::default().with_danger_accept_invalid_certs(true),
    };
    let connected = match Conn::new(options.clone().ssl_opts(encryption)) {
        Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if tls == TlsMode::Optional => Conn::new(options),
        outcome => outcome,
    };
    let mut connection = connected.map_err(failed)?;
    for statement in BEGIN {
        connection.query_drop(statement).map_err(failed)?;
    }
    Ok(Box::new(MySqlConnection(connection)))
}

fn is_local(options: &Opts) -> bool {
    options.get_socket().is_some() || is_loopback(&options.get_ip_or_hostname())
}

/// Classifies a type as MySQL writes it, such as `int(11) unsigned`.
fn stored_type(ty: &str) -> StoredType {
    match ty.split(['(', ' ']).next().unwrap_or_default() {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" => StoredType::Exact,
        "date" => StoredType::Date,
        "datetime" | "timestamp" => StoredType::Timestamp,
        "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" | "uuid" => {
            StoredType::Text
        }
        "float" | "double" | "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
            StoredType::Raw
        }
        "bit" => StoredType::Bits,
        _ => StoredType::Other,
    }
}

fn cell_text(value: Option<&Value>) -> Result<Option<Cow<'_, [u8]>>> {
    match value {
        Some(Value::NULL) => Ok(None),
        Some(Value::Bytes(bytes)) => Ok(Some(bytes.into())),
        Some(Value::Float(float)) => Ok(Some(float.to_string().into_bytes().into())),
        Some(Value::Double(float)) => Ok(Some(float.to_string().into_bytes().into())),
        _ => Err(failed("the database did not give a value as text")),
    }
}

/// Reads a field in a row of `SHOW COLUMNS`.
fn description_field(row: &Row, position: usize) -> Result<String> {
    match row.get_opt(position) {
        Some(Ok(text)) => Ok(text),
        _ => Err(failed("the database did not describe a column")),
    }
}

impl Connection for MySqlConnection {
    fn dialect(&self) -> Dialect {
        Dialect::MySql
    }

    fn describe(&mut self, name: &TableName<'_>) -> Result<Relation> {
        let from = name.quoted(Dialect::MySql);
        // Unlike `SELECT *`, this needs no right to the columns that are not read.
        let rows: Vec<Row> =
            self.0.query(format!("SHOW COLUMNS FROM {from}")).map_err(|why| invalid(why.to_string()))?;
        let mut columns = Vec::new();
        for row in rows {
            let name = description_field(&row, 0)?;
            let ty = description_field(&row, 1)?;
            columns.push(StoredColumn::new(Dialect::MySql, &name, stored_type(&ty)));
        }
        let engines: Vec<Option<String>> = self.0.exec(ENGINE, (name.schema, name.table)).map_err(failed)?;
        let kind = match &engines[..] {
            [Some(engine)] if engine == "InnoDB" => RelationKind::Table,
            _ => RelationKind::Unstable,
        };
        Ok(Relation { from, columns, kind })
    }

    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        for row in self.0.exec_iter(sql, parameters.to_vec()).map_err(failed)? {
            let row = row.map_err(failed)?;
            let cells = (0..row.len()).map(|at| cell_text(row.as_ref(at))).collect::<Result<Vec<_>>>()?;
            on_row(&Vec::from_iter(cells.iter().map(Option::as_deref)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_local_by_the_address_that_is_dialled() {
        let is_local = |place: &str| is_local(&Opts::from_url(&format!("mysql://me@{place}")).unwrap());
        for place in ["localhost/d", "127.0.0.2:1/d", "[::1]/d", "db.example/d?socket=/run/mysql"] {
            assert!(is_local(place), "{place}");
        }
        for place in ["db.example/d", "192.0.2.1/d", "localhost.example/d", "localhost/d?host=db.example"] {
            assert!(!is_local(place), "{place}");
        }
    }
}
