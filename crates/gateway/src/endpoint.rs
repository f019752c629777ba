//! Where a gateway listens.

use std::net::SocketAddr;

use orq_engine::{Error, ErrorKind, Result};

use crate::protocol::tls::Certificate;

/// An address on which results do not leave this machine in the clear.
pub struct Endpoint {
    pub(crate) address: SocketAddr,
    /// With a certificate, every client must use TLS.
    pub(crate) certificate: Option<Certificate>,
}

impl Endpoint {
    /// Port 0 is any free one.
    pub fn new(address: SocketAddr, certificate: Option<Certificate>) -> Result<Endpoint> {
        if certificate.is_none() && !address.ip().is_loopback() {
            let message = format!(
                "other machines can reach {}, so listening there needs TLS: add --tls-cert and --tls-key",
                address.ip()
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Endpoint { address, certificate })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn without_tls_only_loopback_is_allowed() {
        let is_allowed = |address: &str| super::Endpoint::new(address.parse().unwrap(), None).is_ok();
        assert!(is_allowed("127.0.0.2:0") && is_allowed("[::1]:0"));
        assert!(!is_allowed("0.0.0.0:0") && !is_allowed("[::]:0"));
    }
}
