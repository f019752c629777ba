//! Who a member is: a key and its self-signed certificate. Peers pin the certificate; there is no authority.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use orq_error::NetError;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ClientConfig, Error, ServerConfig, SignatureScheme, client, server, version};
use zeroize::Zeroizing;

use crate::certificate::{Certificate, signed_text};
use crate::pinning::{PinnedVerifier, provider};

const THROWAWAY_LIFE: Duration = Duration::from_secs(365 * 86_400);

/// A private key and its certificate.
#[derive(Clone)]
pub struct Identity {
    certificate: Certificate,
    key: Arc<CertifiedKey>,
}

/// Draws a key to be kept, as PKCS #8 in PEM form, and makes its certificate. `name` only labels that.
pub fn generate_key(name: &str, expires: SystemTime) -> Result<(Zeroizing<String>, Certificate), NetError> {
    let key = Zeroizing::new(KeyPair::generate_for(&rcgen::PKCS_ED25519).map_err(NetError::setup)?);
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_after = expires.into();
    let certificate = Certificate::from_der(parameters.self_signed(&*key).map_err(NetError::setup)?.der());
    let certificate = certificate.ok_or(NetError::Key("the new certificate is unreadable"))?;
    Ok((Zeroizing::new(key.serialize_pem()), certificate))
}

impl Identity {
    /// Draws a key that lives only in memory.
    pub fn generate(name: &str) -> Result<Identity, NetError> {
        let (key, certificate) = generate_key(name, SystemTime::now() + THROWAWAY_LIFE)?;
        Identity::from_pem(&key, certificate)
    }

    pub fn from_pem(key: &str, certificate: Certificate) -> Result<Identity, NetError> {
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes());
        let key = key.map_err(|_| NetError::Key("expected a private key in PEM form"))?;
        let key = CertifiedKey::from_der(vec![certificate.der.clone()], key, &provider());
        let key = key.map_err(|_| NetError::Key("the key does not belong to the certificate"))?;
        Ok(Identity { certificate, key: Arc::new(key) })
    }

    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// Signs a message, for [`Certificate::verifies`]. The signature holds for this `purpose` alone, such as "policy".
    pub fn sign(&self, purpose: &str, message: &[u8]) -> Result<Vec<u8>, NetError> {
        let signer = self.key.key.choose_scheme(&[SignatureScheme::ED25519]);
        let signature = signer.and_then(|signer| signer.sign(&signed_text(purpose, message)).ok());
        signature.ok_or(NetError::Key("the key cannot sign"))
    }

    pub(crate) fn client_config(&self, server: Arc<PinnedVerifier>) -> Result<ClientConfig, Error> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(server)
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(self.key.clone())));
        config.resumption = client::Resumption::disabled();
        config.enable_sni = false;
        Ok(config)
    }

    pub(crate) fn server_config(&self, clients: Arc<PinnedVerifier>) -> Result<ServerConfig, Error> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&version::TLS13])?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.key.clone())));
        config.session_storage = Arc::new(server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

#[cfg(test)]
impl Identity {
    /// Shows this certificate, but signs with another's key.
    pub(crate) fn signing_as(&self, other: &Identity) -> Identity {
        let key = CertifiedKey::new(self.key.cert.clone(), other.key.key.clone());
        Identity { certificate: self.certificate.clone(), key: Arc::new(key) }
    }
}
