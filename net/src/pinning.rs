//! Certificate pinning, on both sides of a handshake: a certificate is trusted because it is listed, until it expires.

use std::sync::{Arc, OnceLock};

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible, SignatureScheme,
};

use crate::certificate::Certificate;

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds without a large C library")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    use crypto::ring::cipher_suite::{TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256};
    // AES-128 is the fastest suite, and as strong as the key exchange.
    let cipher_suites = vec![TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256];
    Arc::new(CryptoProvider { cipher_suites, ..crypto::ring::default_provider() })
}

/// Accepts exactly the listed certificates, from a peer that proves it holds the key. It serves one handshake.
#[derive(Debug)]
pub(crate) struct PinnedVerifier {
    certificates: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
    presented: OnceLock<Option<Certificate>>,
}

impl PinnedVerifier {
    pub(crate) fn new(certificates: Vec<Certificate>) -> Arc<PinnedVerifier> {
        let algorithms = provider().signature_verification_algorithms;
        Arc::new(PinnedVerifier { certificates, algorithms, presented: OnceLock::new() })
    }

    /// Returns the certificate that the peer showed, if it could be read.
    pub(crate) fn presented(&self) -> Option<&Certificate> {
        self.presented.get()?.as_ref()
    }

    fn check(&self, presented: &CertificateDer<'_>) -> Result<(), Error> {
        self.presented.get_or_init(|| Certificate::from_der(presented));
        match self.certificates.iter().find(|certificate| certificate.der == *presented) {
            None => Err(CertificateError::ApplicationVerificationFailure.into()),
            Some(certificate) if certificate.has_expired() => Err(CertificateError::Expired.into()),
            Some(_) => Ok(()),
        }
    }
}

/// The methods that the verifiers of both sides share.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOfferedOrEnabled.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for PinnedVerifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented)?;
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for PinnedVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented)?;
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!();
}
