//! Decides how TLS protects the connection to a database server.

use std::net::IpAddr;
use std::path::Path;

use orq_error::Result;

use crate::error::invalid;
use crate::source::{SourceConfig, TlsWaiver};

#[derive(Debug, PartialEq)]
pub(crate) enum TlsMode<'a> {
    /// The certificates in this file must vouch for the server's name.
    Verified(&'a Path),
    /// The link is encrypted, and any server is believed.
    Unverified,
    /// The link is encrypted if the server offers that.
    Optional,
}

impl TlsMode<'_> {
    /// Whoever poses as the server gets the password and decides the rows, so only a local one is believed by default.
    pub fn of(source: &SourceConfig, is_local: bool) -> Result<TlsMode<'_>> {
        match (&source.ca, source.tls) {
            (Some(file), None) => Ok(TlsMode::Verified(file)),
            (Some(_), Some(_)) => Err(invalid("`ca` has the server verified and `tls` waives that: keep one of them")),
            (None, Some(TlsWaiver::Unverified)) => Ok(TlsMode::Unverified),
            (None, Some(TlsWaiver::Optional)) => Ok(TlsMode::Optional),
            (None, None) if is_local => Ok(TlsMode::Optional),
            (None, None) => Err(invalid(
                "a database off this machine needs verified TLS: add `ca = \"FILE\"` with the certificates that vouch \
                 for the server, or waive the check with `tls = \"unverified\"`, or encryption too with \
                 `tls = \"optional\"`",
            )),
        }
    }
}

/// Whether the host is this machine. No name is resolved, because the answer could differ when the connection is made.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_server_is_believed_by_default() {
        let source = |more: &str| toml_edit::de::from_str::<SourceConfig>(&format!("url = ''\n{more}")).unwrap();
        assert_eq!(TlsMode::of(&source(""), true).unwrap(), TlsMode::Optional);
        assert!(TlsMode::of(&source(""), false).unwrap_err().to_string().contains("`tls = \"optional\"`"));
        assert_eq!(TlsMode::of(&source("ca = 'a.pem'"), false).unwrap(), TlsMode::Verified(Path::new("a.pem")));
        assert_eq!(TlsMode::of(&source("tls = 'unverified'"), false).unwrap(), TlsMode::Unverified);
        assert_eq!(TlsMode::of(&source("tls = 'optional'"), false).unwrap(), TlsMode::Optional);
        assert!(TlsMode::of(&source("ca = 'a.pem'\ntls = 'optional'"), true).is_err());
    }
}
