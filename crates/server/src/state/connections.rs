//! The connections that a process has accepted, so that it can cut those of a member that has lost its access.

use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use orq_engine::federation::config::{Federation, Member};
use orq_error::lock;
use orq_net::{Socket, Transport};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Default)]
pub(crate) struct OpenConnections(Mutex<Vec<OpenConnection>>);

struct OpenConnection {
    /// The caller, as `federation.toml` listed it when it called.
    member: Member,
    switch: Weak<Switch>,
}

/// Once this is turned off, its transport carries no further byte, also of what was queued for it.
#[derive(Debug, Default)]
pub(crate) struct Switch {
    is_off: AtomicBool,
}

/// A transport behind a [`Switch`]. A silent one notices the cut at its next heartbeat.
#[derive(Debug)]
pub(crate) struct Switched<T> {
    transport: T,
    switch: Arc<Switch>,
}

impl OpenConnections {
    pub(crate) fn add(&self, member: &Member, switch: &Arc<Switch>) {
        let mut open = lock(&self.0);
        open.retain(|connection| connection.switch.strong_count() > 0);
        open.push(OpenConnection { member: member.clone(), switch: Arc::downgrade(switch) });
    }

    /// Cuts the connections of those who have lost a role or their key in `federation`.
    pub(crate) fn cut_unlisted(&self, federation: &Federation) {
        for connection in lock(&self.0).iter().filter(|connection| !federation.still_lists(&connection.member)) {
            if let Some(switch) = connection.switch.upgrade() {
                switch.is_off.store(true, SeqCst);
            }
        }
    }
}

impl Switch {
    pub(crate) fn over<T>(self: &Arc<Self>, transport: T) -> Switched<T> {
        Switched { transport, switch: self.clone() }
    }
}

impl<T: Transport> Transport for Switched<T> {
    fn into_socket(self) -> io::Result<Socket> {
        Ok(Box::new(self.switch.over(self.transport.into_socket()?)))
    }
}

impl Switched<Socket> {
    fn socket(self: Pin<&mut Self>) -> io::Result<Pin<&mut Socket>> {
        if self.switch.is_off.load(SeqCst) {
            return Err(io::Error::new(io::ErrorKind::ConnectionAborted, "it has lost its access"));
        }
        Ok(Pin::new(&mut self.get_mut().transport))
    }
}

impl AsyncRead for Switched<Socket> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.socket()?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Switched<Socket> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.socket()?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket()?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket()?.poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket()?.poll_shutdown(context)
    }
}
