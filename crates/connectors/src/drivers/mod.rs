//! The drivers, each of which implements [`Connection`] for one kind of database.

#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgresql")]
mod postgresql;
mod spark;
mod sqlite;
#[cfg(any(feature = "postgresql", feature = "mysql"))]
mod tls;

use orq_error::{Error, Result};

pub use self::spark::Frame;
use crate::connection::Connection;
use crate::error::invalid;
use crate::source::SourceConfig;

/// Opens a read-only transaction with the driver that the source's URL names.
pub(crate) fn connect(source: &SourceConfig) -> Result<Box<dyn Connection>> {
    let password = read_password(source)?;
    if let Some(file) = &source.file {
        if password.is_some() || source.ca.is_some() || source.tls.is_some() {
            return Err(invalid("a file of SQLite takes no password_env, ca or tls"));
        }
        return sqlite::connect(file);
    }
    let scheme = source.url.split_once("://").map_or("", |(scheme, _)| scheme);
    match scheme {
        #[cfg(feature = "postgresql")]
        "postgresql" | "postgres" => postgresql::connect(source, password),
        #[cfg(feature = "mysql")]
        "mysql" | "mariadb" => mysql::connect(source, password),
        _ if scheme.starts_with("postgres") && !cfg!(feature = "postgresql") => Err(missing_feature("postgresql")),
        _ if ["mysql", "mariadb"].contains(&scheme) => Err(missing_feature("mysql")),
        _ => Err(invalid("the url must start with postgresql://, mysql://, mariadb:// or sqlite:")),
    }
}

fn read_password(source: &SourceConfig) -> Result<Option<String>> {
    let Some(name) = &source.password_env else { return Ok(None) };
    match std::env::var(name) {
        Ok(password) => Ok(Some(password)),
        Err(_) => Err(invalid(format!("the environment variable {name}, which holds the password, is not set"))),
    }
}

fn missing_feature(feature: &str) -> Error {
    invalid(format!("this orq-sql was built without `--features {feature}`"))
}
