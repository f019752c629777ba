//! The public half of an identity. Peers pin the whole certificate, so only its name, expiry and key are ever read.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use orq_error::NetError;
use ring::signature::{ED25519, UnparsedPublicKey};
use tokio_rustls::rustls::pki_types::CertificateDer;
use x509_cert::der::Decode;
use x509_cert::spki::ObjectIdentifier;

const PEM_LABEL: &str = "CERTIFICATE";
const ED25519_ALGORITHM: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

/// A self-signed X.509 certificate for an Ed25519 key.
#[derive(Clone, PartialEq, Eq)]
pub struct Certificate {
    pub(crate) der: CertificateDer<'static>,
    name: String,
    expires: SystemTime,
    public_key: [u8; 32],
}

impl Certificate {
    pub fn from_pem(text: &str) -> Result<Certificate, NetError> {
        let blocks = pem::parse_many(text).unwrap_or_default();
        if blocks.iter().any(|block| block.tag().contains("PRIVATE KEY")) {
            return Err(NetError::Key("this is a private key, which must stay with its member"));
        }
        let [block] = &blocks[..] else { return Err(NetError::Key("expected one certificate in PEM form")) };
        let certificate = Certificate::from_der(block.contents()).filter(|_| block.tag() == PEM_LABEL);
        certificate.ok_or(NetError::Key("expected an X.509 certificate with a name and an Ed25519 key"))
    }

    pub fn to_pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new(PEM_LABEL, self.der()), config)
    }

    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// Returns what its maker called it. Only pinning says whose it is.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn expires(&self) -> SystemTime {
        self.expires
    }

    pub fn has_expired(&self) -> bool {
        self.expires < SystemTime::now()
    }

    /// Whether this certificate's holder made `signature` with [`Identity::sign`](crate::identity::Identity::sign).
    pub fn verifies(&self, purpose: &str, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.public_key).verify(&signed_text(purpose, message), signature).is_ok()
    }

    pub(crate) fn from_der(der: &[u8]) -> Option<Certificate> {
        let fields = x509_cert::Certificate::from_der(der).ok()?.tbs_certificate;
        let key = fields.subject_public_key_info;
        if key.algorithm.oid != ED25519_ALGORITHM || key.algorithm.parameters.is_some() {
            return None;
        }
        let public_key = key.subject_public_key.as_bytes()?.try_into().ok()?;
        let expires = UNIX_EPOCH.checked_add(fields.validity.not_after.to_unix_duration())?;
        let mut attributes = fields.subject.0.iter().flat_map(|names| names.0.iter());
        let name = attributes.find(|attribute| attribute.oid == COMMON_NAME)?.value.value();
        // A stranger chooses this name, and it reaches logs.
        let name = str::from_utf8(name).ok()?.chars().take(64).flat_map(char::escape_default).collect();
        Some(Certificate { der: der.to_vec().into(), name, expires, public_key })
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Certificate").field(&self.name).finish()
    }
}

/// Returns what is signed. Its prefix separates domains: these signatures from those of a TLS handshake, and the
/// purposes from each other.
pub(crate) fn signed_text(purpose: &str, message: &[u8]) -> Vec<u8> {
    [b"orq-sql signature", &(purpose.len() as u64).to_le_bytes()[..], purpose.as_bytes(), message].concat()
}
