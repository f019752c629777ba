//! Runs links over byte streams, on tokio.

use std::future::{pending, poll_fn};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::runtime::Handle;

use crate::frame::{HEADER, MAX_PAYLOAD};
use crate::link::Link;
use crate::mesh::Mesh;

const READ_BUFFER: usize = 4 * (HEADER + MAX_PAYLOAD);

/// A link beats this often within its time-out, and gives up after as many intervals of silence.
const BEATS: u32 = 8;

/// How links to other processes are guarded.
#[derive(Clone)]
pub struct Watch {
    /// A peer that sends nothing for this long is lost. Both ends must use the same, since it sets the heartbeat.
    pub timeout: Duration,
    /// Peers send on one stream only, and are cut off if they make us hold more than that stream may.
    pub one_stream: bool,
    /// This is kept alive until the connections have closed, which may be after the mesh is dropped.
    pub keep: Option<Arc<dyn Send + Sync>>,
}

impl Mesh {
    /// Makes the mesh of member `me`, over one authenticated connection to each peer. `runtime` moves the bytes, and
    /// the links are lost when it stops.
    pub fn over<C>(me: usize, connections: Vec<(usize, C)>, runtime: &Handle) -> Mesh
    where
        C: AsyncRead + AsyncWrite + Send + 'static,
    {
        Mesh::owning(me, connections, runtime, None, None)
    }

    /// Does what [`over`](Mesh::over) does, with heartbeats that tell a slow peer from a dead one. `runtime` needs its
    /// timers.
    pub fn watched<C>(me: usize, connections: Vec<(usize, C)>, runtime: &Handle, watch: Watch) -> Mesh
    where
        C: AsyncRead + AsyncWrite + Send + 'static,
    {
        Mesh::owning(me, connections, runtime, None, Some(watch))
    }

    /// Does what `over` does, and keeps `transport` for as long as the mesh lives.
    pub(crate) fn owning<C>(
        me: usize,
        connections: Vec<(usize, C)>,
        runtime: &Handle,
        transport: Option<Arc<dyn Send + Sync>>,
        watch: Option<Watch>,
    ) -> Mesh
    where
        C: AsyncRead + AsyncWrite + Send + 'static,
    {
        let mesh = Mesh::unattached(me, connections.iter().map(|(peer, _)| *peer), None, transport);
        for (peer, connection) in connections {
            let link = mesh.link(peer).expect("each connection has a link").clone();
            let (reader, writer) = tokio::io::split(connection);
            link.attach(writer);
            if watch.as_ref().is_some_and(|watch| watch.one_stream) {
                link.limit_to_one_stream();
            }
            runtime.spawn(ConnectionTask { link, watch: watch.clone(), silent_beats: AtomicU32::new(0) }.run(reader));
        }
        mesh
    }
}

/// Reads for a link, and writes when its callers cannot. Nobody waits on a link whose task is gone.
struct ConnectionTask {
    link: Arc<Link>,
    watch: Option<Watch>,
    silent_beats: AtomicU32,
}

impl ConnectionTask {
    async fn run(self, reader: impl AsyncRead + Unpin) {
        tokio::select! {
            biased;
            // First, so that a busy reader cannot use up the task's turn before it beats.
            timeout = self.watch_heartbeats() => self.link.time_out(timeout),
            outcome = self.read(reader) => if let Err(error) = outcome && error.kind() != io::ErrorKind::UnexpectedEof {
                self.link.lose(error);
            },
            () = poll_fn(|context| self.link.poll_write(context)) => {}
        }
    }

    /// Returns once the peer is silent. It counts beats, not time, so that a pause of this process blames nobody.
    async fn watch_heartbeats(&self) -> Duration {
        let Some(Watch { timeout, .. }) = self.watch else { return pending().await };
        while self.silent_beats.fetch_add(1, Relaxed) <= BEATS {
            tokio::time::sleep(timeout / BEATS).await;
            self.link.beat();
        }
        timeout
    }

    async fn read(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut buffer = Vec::with_capacity(READ_BUFFER);
        while reader.read_buf(&mut buffer).await? > 0 {
            self.silent_beats.store(0, Relaxed);
            let used = self.link.read(&buffer);
            buffer.drain(..used);
        }
        Ok(())
    }
}

impl Drop for ConnectionTask {
    fn drop(&mut self) {
        self.link.lose("the connection closed");
    }
}
