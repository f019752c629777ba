//! PostgreSQL.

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

use super::tls::{Tls, is_loopback};
use crate::connection::{Connection, OnRow, Relation, RelationKind, StoredColumn, TableName};
use crate::error::{failed, invalid};
use crate::source::Source;
use crate::sql::dialect::{Dialect, Kind};

const CONNECTING: Duration = Duration::from_secs(20);

/// A session inherits settings from the server, the database and the role, so each one that could change an answer
/// is set here. No statement depends on the time zone, and none has a backslash in a literal.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
                     SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO';
                     SET LOCAL IntervalStyle = 'postgres'; SET LOCAL bytea_output = 'hex';
                     SET LOCAL extra_float_digits = 3; SET LOCAL transform_null_equals = off;
                     SET LOCAL gin_fuzzy_search_limit = 0";

/// Whether a relation stores its rows, and whether row security hides them all for want of a policy for this user.
const RELATION: &str = "
    SELECT relkind IN ('r', 'p', 'm'), row_security_active(c.oid) AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_policy, unnest(polroles) AS grantee
        WHERE polrelid = c.oid AND polpermissive AND polcmd IN ('r', '*')
          AND (grantee = 0 OR pg_has_role(grantee, 'USAGE')))
    FROM pg_catalog.pg_class AS c WHERE c.oid = CAST(CAST($1 AS text) AS regclass)";

struct Postgres {
    client: Client,
    /// Otherwise its texts have other lengths and another order than the engine's.
    is_utf8: bool,
}

/// The client's own text is only the kind of error.
fn described(error: &postgres::Error) -> String {
    let cause = error.as_db_error().map(|it| it.message().to_owned());
    cause.or(std::error::Error::source(error).map(|cause| format!("{error}: {cause}"))).unwrap_or(error.to_string())
}

fn broken(error: postgres::Error) -> Error {
    failed(described(&error))
}

pub(crate) fn connect(source: &Source, password: Option<String>) -> Result<Box<dyn Connection>> {
    let mut config: Config = source.url.parse().map_err(|error| invalid(described(&error)))?;
    if let Some(password) = password {
        config.password(password);
    }
    // With `sslmode=disable` the URL itself waives TLS.
    let tls = Tls::of(source, is_local(&config) || config.get_ssl_mode() == SslMode::Disable)?;
    if tls != Tls::Optional {
        config.ssl_mode(SslMode::Require);
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECTING));
    #[allow(deprecated, reason = "ring is the one provider of the whole program")]
    let provider = Arc::new(crypto::ring::default_provider());
    let unchecked = Arc::new(AnyServer(provider.signature_verification_algorithms));
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(failed)?;
    let builder = match tls {
        Tls::Unverified | Tls::Optional => builder.dangerous().with_custom_certificate_verifier(unchecked),
        Tls::Verified(file) => {
            let unusable = |why: &dyn std::fmt::Display| invalid(format!("cannot use {}: {why}", file.display()));
            let mut roots = RootCertStore::empty();
            for certificate in CertificateDer::pem_file_iter(file).map_err(|why| unusable(&why))? {
                roots.add(certificate.map_err(|why| unusable(&why))?).map_err(|why| unusable(&why))?;
            }
            builder.with_root_certificates(roots)
        }
    };
    let mut client = config.connect(MakeRustlsConnect::new(builder.with_no_client_auth())).map_err(broken)?;
    client.batch_execute(BEGIN).map_err(broken)?;
    let encoding = client.query_one("SHOW server_encoding", &[]).and_then(|row| row.try_get::<_, String>(0));
    Ok(Box::new(Postgres { is_utf8: encoding.map_err(broken)? == "UTF8", client }))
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

impl Connection for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn describe(&mut self, name: &TableName<'_>) -> Result<Relation> {
        let kind = |ty: &Type| match *ty {
            Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC => Kind::Exact,
            Type::BOOL => Kind::Boolean,
            Type::DATE => Kind::Date,
            Type::TIMESTAMP => Kind::Timestamp,
            Type::TIMESTAMPTZ => Kind::Zoned,
            Type::TEXT | Type::VARCHAR | Type::BPCHAR if self.is_utf8 => Kind::Text,
            _ => Kind::Other,
        };
        let from = name.quoted(Dialect::Postgres);
        // Rights to columns are checked only when a statement runs.
        let statement = self.client.prepare(&format!("SELECT * FROM {from}")).map_err(|it| invalid(described(&it)))?;
        let stored =
            |column: &postgres::Column| StoredColumn::new(Dialect::Postgres, column.name(), kind(column.type_()));
        let columns = statement.columns().iter().map(stored).collect();
        let facts = self.client.query_one(RELATION, &[&from]).map_err(broken)?;
        let is_table: bool = facts.try_get(0).map_err(broken)?;
        let is_hidden: bool = facts.try_get(1).map_err(broken)?;
        if is_hidden {
            return Err(invalid("row security hides all rows from this user: create a policy that lets it SELECT"));
        }
        Ok(Relation { from, columns, kind: if is_table { RelationKind::Table } else { RelationKind::View } })
    }

    fn query(&mut self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        let mut rows = self.client.query_raw(sql, parameters).map_err(broken)?;
        while let Some(row) = rows.next().map_err(broken)? {
            let text = |at: usize| Ok(row.try_get::<_, Option<&str>>(at).map_err(broken)?.map(str::as_bytes));
            on_row(&(0..row.len()).map(text).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }
}

/// Takes the server's name on trust.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

type Checked<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Checked<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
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
