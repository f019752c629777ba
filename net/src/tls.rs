//! Mutual TLS 1.3 handshakes, over TCP or through another connection.

use std::fmt::Debug;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{AlertDescription, CertificateError, Error};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use crate::certificate::Certificate;
use crate::identity::Identity;
use crate::pinning::PinnedVerifier;

/// rustls reads a few kilobytes at a time, which without a buffer would each be a system call.
const SOCKET_BUFFER: usize = 128 << 10;

/// An authenticated connection, for [`Mesh::over`](crate::mesh::Mesh::over).
pub type Connection = TlsStream<Socket>;

/// What carries a connection's encrypted bytes.
pub type Socket = Box<dyn Bytes>;

pub trait Bytes: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Bytes for T {}

/// What a handshake can run over: TCP, or a connection to a member who passes the bytes on and cannot read them.
pub trait Transport {
    fn into_socket(self) -> io::Result<Socket>;
}

impl Transport for TcpStream {
    fn into_socket(self) -> io::Result<Socket> {
        self.set_nodelay(true)?;
        Ok(Box::new(BufReader::with_capacity(SOCKET_BUFFER, self)))
    }
}

impl Transport for Connection {
    fn into_socket(self) -> io::Result<Socket> {
        Ok(Box::new(self))
    }
}

/// Why two members did not come to trust each other.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    /// Holds what the peer showed, if that could be read.
    #[error("the peer's certificate is not a pinned one")]
    Unknown(Option<Certificate>),
    #[error("the peer's certificate has expired")]
    Expired(Certificate),
    #[error("the peer does not hold its certificate's key")]
    WithoutKey(Certificate),
    #[error("the peer does not know our certificate")]
    WeAreUnknown,
    #[error("the peer says that our certificate has expired")]
    WeAreExpired,
    #[error("the peer does not speak TLS 1.3 with client certificates: {0}")]
    NotTls(String),
    #[error("{0}")]
    Broken(String),
}

/// Shakes hands with the holder of `server`. In TLS 1.3 the server judges our certificate last, so its refusal
/// shows only as the error of the first read, which converts to a [`HandshakeError`].
pub async fn connect(
    transport: impl Transport,
    identity: &Identity,
    server: &Certificate,
) -> Result<Connection, HandshakeError> {
    let pinned = PinnedVerifier::new(vec![server.clone()]);
    let connector = TlsConnector::from(Arc::new(identity.client_config(pinned.clone()).map_err(io::Error::other)?));
    // The name is neither sent nor checked.
    let name = ServerName::from(IpAddr::from(Ipv4Addr::UNSPECIFIED));
    // A link flushes each batch before it writes the next, so rustls needs no limit of its own.
    let handshake = connector.connect_with(name, transport.into_socket()?, |session| session.set_buffer_limit(None));
    Ok(handshake.await.map_err(|error| handshake_error(error, pinned.presented()))?.into())
}

/// Shakes hands with a holder of one of `clients`, and says which.
pub async fn accept(
    transport: impl Transport,
    identity: &Identity,
    clients: &[Certificate],
) -> Result<(usize, Connection), HandshakeError> {
    let pinned = PinnedVerifier::new(clients.to_vec());
    let acceptor = TlsAcceptor::from(Arc::new(identity.server_config(pinned.clone()).map_err(io::Error::other)?));
    let handshake = acceptor.accept_with(transport.into_socket()?, |session| session.set_buffer_limit(None));
    let connection = handshake.await.map_err(|error| handshake_error(error, pinned.presented()))?;
    let client = clients.iter().position(|client| Some(client) == pinned.presented());
    Ok((client.ok_or(HandshakeError::Unknown(None))?, connection.into()))
}

impl From<io::Error> for HandshakeError {
    fn from(error: io::Error) -> HandshakeError {
        handshake_error(error, None)
    }
}

/// Says why a handshake failed, given the certificate that the peer presented.
fn handshake_error(error: io::Error, presented: Option<&Certificate>) -> HandshakeError {
    use CertificateError::{ApplicationVerificationFailure, BadSignature, Expired};
    match (error.get_ref().and_then(|inner| inner.downcast_ref()), presented.cloned()) {
        (Some(Error::InvalidCertificate(ApplicationVerificationFailure)), shown) => HandshakeError::Unknown(shown),
        (Some(Error::InvalidCertificate(Expired)), Some(shown)) => HandshakeError::Expired(shown),
        (Some(Error::InvalidCertificate(BadSignature)), Some(shown)) => HandshakeError::WithoutKey(shown),
        (Some(Error::AlertReceived(AlertDescription::AccessDenied)), _) => HandshakeError::WeAreUnknown,
        (Some(Error::AlertReceived(AlertDescription::CertificateExpired)), _) => HandshakeError::WeAreExpired,
        (Some(other), _) => HandshakeError::NotTls(other.to_string()),
        (None, _) if error.kind() == io::ErrorKind::UnexpectedEof => HandshakeError::Broken("it hung up".into()),
        (None, _) => HandshakeError::Broken(error.to_string()),
    }
}
