//! The in-memory transport: the same links, frames and credit, with no runtime and no sockets.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;

use crate::link::Link;
use crate::mesh::Mesh;
use crate::tap::{Tap, Tapped};

/// Returns the meshes of `members` members, each linked to all others.
pub fn memory(members: usize) -> Vec<Mesh> {
    linked(members, None)
}

/// Does what [`memory`] does, and `tap` sees every message first, on its sender's thread.
pub fn memory_with_tap(members: usize, tap: Arc<dyn Fn(Tapped<'_>) + Send + Sync>) -> Vec<Mesh> {
    linked(members, Some(tap))
}

fn linked(members: usize, tap: Option<Tap>) -> Vec<Mesh> {
    let mesh = |me| Mesh::unattached(me, (0..members).filter(|&peer| peer != me), tap.clone(), None);
    let meshes: Vec<Mesh> = (0..members).map(mesh).collect();
    for mesh in &meshes {
        for (peer, link) in mesh.links() {
            link.attach(MemoryWire(meshes[peer].link(mesh.me()).expect("all members are linked").clone()));
        }
    }
    meshes
}

/// Hands each batch of frames straight to the link's other end.
struct MemoryWire(Arc<Link>);

impl AsyncWrite for MemoryWire {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, batch: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(self.0.read(batch)))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Drop for MemoryWire {
    fn drop(&mut self) {
        self.0.lose("it closed the link");
    }
}
