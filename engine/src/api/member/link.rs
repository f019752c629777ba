//! The host's byte streams, with mutual TLS inside them.
//!
//! Two threads for each link copy between the host's blocking streams and a pipe that tokio reads. They put a length
//! before each chunk, and end with an empty one, so that the host's streams need no way to close one direction.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use orq_error::{Error, ErrorKind, Result, lock};
use orq_net::{Certificate, HandshakeError, Mesh, Socket, Transport, Watch, accept, connect};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::runtime::{Builder, Handle, Runtime};

use super::keys::Key;

/// A peer may take this long to join, and may then be silent for as long. Idle links carry heartbeats.
const PATIENCE: Duration = Duration::from_secs(60);
/// A member that leaves waits this long for its last bytes to be taken.
const LINGER: Duration = Duration::from_secs(10);
const CHUNK: usize = 256 << 10;
const HEADER: usize = 4;

/// A reliable, ordered byte stream to another member. It need not be private or authenticated: mutual TLS runs inside.
///
/// Each half is used by a thread of its own, and is dropped when the two members have parted or it fails.
pub struct Link {
    pub(super) peer: String,
    reader: Box<dyn Read + Send>,
    writer: Box<dyn Write + Send>,
}

impl Link {
    /// Makes a link to the member named `peer`. The halves block, and must not wait for each other.
    pub fn new(peer: &str, reader: impl Read + Send + 'static, writer: impl Write + Send + 'static) -> Link {
        Link { peer: peer.to_owned(), reader: Box::new(reader), writer: Box::new(writer) }
    }

    /// Makes a link over a connected socket.
    pub fn tcp(peer: &str, stream: TcpStream) -> io::Result<Link> {
        stream.set_nodelay(true)?;
        Ok(Link::new(peer, stream.try_clone()?, stream))
    }

    /// `keep` lives until the last byte has been written.
    fn pump(self, runtime: &Handle, keep: Keep) -> io::Result<Pipe> {
        let Link { mut reader, mut writer, .. } = self;
        let (ours, theirs) = tokio::io::duplex(CHUNK);
        let (mut outgoing, mut incoming) = tokio::io::split(ours);
        let handle = runtime.clone();
        thread::Builder::new().name("orq-link-out".into()).spawn(move || -> io::Result<()> {
            let _keep = keep;
            let mut chunk = vec![0; HEADER + CHUNK];
            loop {
                let length = handle.block_on(outgoing.read(&mut chunk[HEADER..]))?;
                chunk[..HEADER].copy_from_slice(&(length as u32).to_le_bytes());
                writer.write_all(&chunk[..HEADER + length])?;
                writer.flush()?;
                if length == 0 {
                    return Ok(());
                }
            }
        })?;
        let handle = runtime.clone();
        thread::Builder::new().name("orq-link-in".into()).spawn(move || {
            let mut chunk = vec![0; CHUNK];
            while let Some(bytes) = next_chunk(&mut reader, &mut chunk) {
                // Reading goes on after this end has left, so that the peer can finish writing.
                _ = handle.block_on(incoming.write_all(bytes));
            }
            _ = handle.block_on(incoming.shutdown());
        })?;
        Ok(Pipe(theirs))
    }
}

/// Gives `None` at the end of the stream, however that came.
fn next_chunk<'a>(reader: &mut dyn Read, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut header = [0; HEADER];
    reader.read_exact(&mut header).ok()?;
    let chunk = buffer.get_mut(..u32::from_le_bytes(header) as usize).filter(|chunk| !chunk.is_empty())?;
    reader.read_exact(chunk).ok()?;
    Some(chunk)
}

struct Pipe(DuplexStream);

impl Transport for Pipe {
    fn into_socket(self) -> io::Result<Socket> {
        Ok(Box::new(self.0))
    }
}

type Keep = Arc<dyn Send + Sync>;

/// A member's links, once it knows who is at their ends.
pub(super) struct Wires {
    pub mesh: Mesh,
    /// It is dropped after the mesh.
    _carrier: Carrier,
}

/// Moves the bytes, until the links have closed.
struct Carrier {
    runtime: Option<Runtime>,
    closed: Mutex<Receiver<()>>,
}

impl Drop for Carrier {
    fn drop(&mut self) {
        _ = lock(&self.closed).recv_timeout(LINGER);
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Wires {
    /// Each link comes with its peer's number. The lower number answers the handshake.
    pub fn connect(
        me: usize,
        key: &Key,
        names: &[String],
        certificates: &[Certificate],
        links: Vec<(usize, Link)>,
    ) -> Result<Wires> {
        let failed = |why: io::Error| Error::new(ErrorKind::Failed, format!("cannot start a thread: {why}"));
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("orq-net")
            .enable_time()
            .build()
            .map_err(failed)?;
        let handle = runtime.handle().clone();
        let (sender, closed) = channel();
        // What holds `keep` is declared later, so on a failure it is dropped before the carrier waits for it.
        let carrier = Carrier { runtime: Some(runtime), closed: Mutex::new(closed) };
        let keep: Keep = Arc::new(sender);
        let mut handshakes = tokio::task::JoinSet::new();
        for (peer, link) in links {
            let pipe = link.pump(&handle, keep.clone()).map_err(failed)?;
            let identity = key.0.clone();
            let certificate = certificates[peer].clone();
            let handshake = async move {
                if me > peer {
                    return connect(pipe, &identity, &certificate).await;
                }
                let (_, connection) = accept(pipe, &identity, &[certificate]).await?;
                Ok(connection)
            };
            let silent = |_| HandshakeError::Broken(format!("it has not joined in {} s", PATIENCE.as_secs()));
            handshakes.spawn_on(
                async move { (peer, tokio::time::timeout(PATIENCE, handshake).await.map_err(silent).flatten()) },
                &handle,
            );
        }
        let mut sockets: Vec<(usize, Socket)> = Vec::new();
        while let Some(outcome) = handle.block_on(handshakes.join_next()) {
            let (peer, connection) = outcome.map_err(|why| Error::new(ErrorKind::Failed, why.to_string()))?;
            let refused = |why| Error::new(ErrorKind::Failed, format!("cannot link to {}: {why}", names[peer]));
            sockets.push((peer, Box::new(connection.map_err(refused)?)));
        }
        let watch = Watch { timeout: PATIENCE, one_stream: false, keep: Some(keep) };
        Ok(Wires { mesh: Mesh::watched(me, sockets, &handle, watch), _carrier: carrier })
    }
}
