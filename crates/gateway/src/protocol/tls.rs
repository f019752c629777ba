//! The gateway's certificate, and TLS on one connection.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::BytesMut;
use orq_engine::Error;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, crypto};

/// A certificate chain with its private key, by which clients know the gateway.
pub struct Certificate {
    config: Arc<ServerConfig>,
    chain_pem: Vec<u8>,
}

impl Certificate {
    /// Reads two PEM files. No other user may be able to read the key's.
    pub fn read(chain_file: &Path, key_file: &Path) -> orq_engine::Result<Certificate> {
        let invalid =
            |file: &Path, why: String| Error::new(orq_engine::ErrorKind::Invalid, format!("{}: {why}", file.display()));
        let read = |file: &Path| std::fs::read(file).map_err(|why| invalid(file, why.to_string()));
        let chain_pem = read(chain_file)?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain_pem).collect::<Result<_, _>>().unwrap_or_default();
        if chain.is_empty() || ScramServerAuth::new().configure_certificate(&chain_pem).is_err() {
            return Err(invalid(chain_file, "expected a certificate in PEM".into()));
        }
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?)
            .map_err(|_| invalid(key_file, "expected a private key in PEM, without a passphrase".into()))?;
        orq_engine::federation::check_private(key_file)?;
        #[allow(deprecated, reason = "ring is the one provider of the whole program")]
        let provider = Arc::new(crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|why| invalid(key_file, format!("this key cannot serve {}: {why}", chain_file.display())))?;
        Ok(Certificate { config: Arc::new(config), chain_pem })
    }

    pub(super) fn chain_pem(&self) -> &[u8] {
        &self.chain_pem
    }
}

/// The state of TLS on one connection. It never reads the socket itself, so the wire's deadlines cover the handshake.
pub struct TlsSession(ServerConnection);

impl TlsSession {
    pub fn new(certificate: &Certificate) -> io::Result<TlsSession> {
        let mut connection = ServerConnection::new(certificate.config.clone()).map_err(io::Error::other)?;
        connection.set_buffer_limit(None);
        Ok(TlsSession(connection))
    }

    /// Takes bytes from the socket, and appends what they decrypt to.
    pub fn decrypt(&mut self, mut received: &[u8], input: &mut BytesMut) -> io::Result<()> {
        while !received.is_empty() {
            // Nothing is taken once the caller has closed its side.
            if self.0.read_tls(&mut received)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let state = self.0.process_new_packets().map_err(io::Error::other)?;
            let start = input.len();
            input.resize(start + state.plaintext_bytes_to_read(), 0);
            self.0.reader().read_exact(&mut input[start..])?;
        }
        Ok(())
    }

    /// Tells the caller that nothing follows, which libpq waits for after a request to cancel.
    pub fn close(&mut self, socket: &mut impl Write) -> io::Result<()> {
        self.0.send_close_notify();
        self.send(&[], socket)
    }

    /// Sends `output`, after whatever the handshake has to say.
    pub fn send(&mut self, output: &[u8], socket: &mut impl Write) -> io::Result<()> {
        self.0.writer().write_all(output)?;
        while self.0.wants_write() {
            match self.0.write_tls(socket) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
