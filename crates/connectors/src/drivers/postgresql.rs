//! The driver for PostgreSQL.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orq_error::{Error, Result};
use postgres::config::{Host, SslMode};
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::tls::{TlsMode, is_loopback};
use crate::connection::{Connection, OnRow, Relation, RelationKind, StoredColumn, TableName};
use crate::error::{failed, invalid};
use crate::source::SourceConfig;
use crate::sql::dialect::{Dialect, StoredType};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A session inherits settings from the server, the database and the role, so each one that could change an answer
/// is set here. No statement depends on the time zone, and none has a backslash in a literal.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
                     SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO';
                     SET LOCAL IntervalStyle = 'postgres'; SET LOCAL bytea_output = 'hex';
                     SET LOCAL extra_float_digits = 3; SET LOCAL transform_null_equals = off;
                     SET LOCAL gin_fuzzy_search_limit = 0";

/// This asks whether a relation stores its rows, and whether row security hides them all because no policy covers this
/// user.
const RELATION: &str = "
    SELECT relkind IN ('r', 'p', 'm'), row_security_active(c.oid) AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_policy, unnest(polroles) AS grantee
        WHERE polrelid = c.oid AND polpermissive AND polcmd IN ('r', '*')
          AND (grantee = 0 OR pg_has_role(grantee, 'USAGE')))
    FROM pg_catalog.pg_class AS c WHERE c.oid = CAST(CAST($1 AS text) AS regclass)";

struct PostgresConnection {
    client: Client,
    /// In a database that is not in UTF-8, texts have other lengths and another order than in the engine.
    is_utf8: bool,
}

/// Returns the error's message with its cause, since the client's own text is only the kind of error.
fn error_message(error: &postgres::Error) -> String {
    if let Some(from_server) = error.as_db_error() {
        return from_server.message().to_owned();
    }
    match std::error::Error::source(error) {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

fn client_failure(error: postgres::Error) -> Error {
    failed(error_message(&error))
}

pub(crate) fn connect(source: &SourceConfig, password: Option<String>) -> Result<Box<dyn Connection>> {
    let mut config: Config = source.url.parse().map_err(|error| invalid(error_message(&error)))?;
    if let Some(password) = password {
        config.password(password);
    }
    // With `sslmode=disable` the URL itself waives TLS.
    let tls = TlsMode::of(source, is_local(&config) || config.get_ssl_mode() == SslMode::Disable)?;
    if tls != TlsMode::Optional {
        config.ssl_mode(SslMode::Require);
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    let mut client = config.connect(MakeRustlsConnect::new(tls_config(&tls)?)).map_err(client_failure)?;
    client.batch_execute(BEGIN).map_err(client_failure)?;
    let row = client.query_one("SHOW server_encoding", &[]).map_err(client_failure)?;
    let encoding: String = row.try_get(0).map_err(client_failure)?;
    Ok(Box::new(PostgresConnection { client, is_utf8: encoding == "UTF8" }))
}

fn tls_config(mode: &TlsMode<'_>) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring is the one provider of the whole program")]
    let provider = Arc::new(crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(failed)?;
    let builder = match mode {
        TlsMode::Verified(file) => builder.with_root_certificates(read_roots(file)?),
        TlsMode::Unverified | TlsMode::Optional => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AcceptAnyCertificate(algorithms)))
        }
    };
    Ok(builder.with_no_client_auth())
}

fn read_roots(file: &Path) -> Result<RootCertStore> {
    let unusable = |why: &dyn Display| invalid(format!("cannot use {}: {why}", file.display()));
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file).map_err(|why| unusable(&why))? {
        let certificate = certificate.map_err(|why| unusable(&why))?;
        roots.add(certificate).map_err(|why| unusable(&why))?;
    }
    Ok(roots)
}

/// Whether each server that may be tried is on this machine. A `hostaddr` is dialled in place of its host.
fn is_local(config: &Config) -> bool {
    let is_local_host = |host: &Host| match host {
        Host::Tcp(name) => is_loopback(name),
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    match config.get_hostaddrs() {
        [] => config.get_hosts().iter().all(is_local_host),
        addresses => addresses.iter().all(|address| address.is_loopback()),
    }
}

impl PostgresConnection {
    fn stored_type(&self, ty: &Type) -> StoredType {
        match *ty {
            Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC => StoredType::Exact,
            Type::BOOL => StoredType::Boolean,
            Type::DATE => StoredType::Date,
            Type::TIMESTAMP => StoredType::Timestamp,
            Type::TIMESTAMPTZ => StoredType::TimestampWithZone,
            Type::TEXT | Type::VARCHAR | Type::BPCHAR if self.is_utf8 => StoredType::Text,
            _ => StoredType::Other,
        }
    }
}

impl Connection for PostgresConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn describe(&mut self, name: &TableName<'_>) -> Result<Relation> {
        let from = name.quoted(Dialect::Postgres);
        // Rights to columns are checked only when a statement runs.
        let statement =
            self.client.prepare(&format!("SELECT * FROM {from}")).map_err(|error| invalid(error_message(&error)))?;
        let mut columns = Vec::new();
        for column in statement.columns() {
            columns.push(StoredColumn::new(Dialect::Postgres, column.name(), self.stored_type(column.type_())));
        }
        let facts = self.client.query_one(RELATION, &[&from]).map_err(client_failure)?;
        let is_table: bool = facts.try_get(0).map_err(client_failure)?;
        let is_hidden: bool = facts.try_get(1).map_err(client_failure)?;
        if is_hidden {
            return Err(invalid("row security hides all rows from this user: create a policy that lets it SELECT"));
        }
        Ok(Relation { from, columns, kind: if is_table { RelationKind::Table } else { RelationKind::View } })
    }

    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        let mut rows = self.client.query_raw(sql, parameters).map_err(client_failure)?;
        while let Some(row) = rows.next().map_err(client_failure)? {
            let mut cells = Vec::with_capacity(row.len());
            for position in 0..row.len() {
                let text: Option<&str> = row.try_get(position).map_err(client_failure)?;
                cells.push(text.map(str::as_bytes));
            }
            on_row(&cells)?;
        }
        Ok(())
    }
}

/// A verifier that accepts any certificate, and checks only that the server holds its key.
#[derive(Debug)]
struct AcceptAnyCertificate(WebPkiSupportedAlgorithms);

type TlsResult<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for AcceptAnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> TlsResult<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_local_by_each_address_that_is_dialled() {
        let is_local = |place: &str| is_local(&format!("postgresql://me@{place}").parse().unwrap());
        for place in ["localhost/d", "127.0.0.2:1,[::1]/d", "%2Frun%2Fpostgresql/d", "db.example/d?hostaddr=127.0.0.1"]
        {
            assert!(is_local(place), "{place}");
        }
        for place in
            ["192.0.2.1/d", "localhost,db.example/d", "localhost/d?host=db.example", "localhost/d?hostaddr=192.0.2.1"]
        {
            assert!(!is_local(place), "{place}");
        }
    }
}
