//! A whole federation in one process, over real TLS on 127.0.0.1.

use std::net::Ipv4Addr;
use std::sync::Arc;

use orq_error::NetError;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::identity::Identity;
use crate::mesh::Mesh;
use crate::tls::{Connection, accept, connect};

/// Returns the meshes of `parties` members that are linked to each other, and then of `clients` members that are linked
/// to each party. Their keys are thrown away. This blocks, so it is not for async code.
pub fn loopback(parties: usize, clients: usize) -> Result<Vec<Mesh>, NetError> {
    // One worker serves the messages of a whole round in one wake-up, and senders encrypt for themselves.
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("orq-net").enable_io().build();
    let runtime = runtime.map_err(NetError::setup)?;
    let connections = runtime.block_on(connect_all(parties, parties + clients))?;
    let handle = runtime.handle().clone();
    let runtime = Arc::new(SharedRuntime(Some(runtime)));
    let mut meshes = Vec::with_capacity(connections.len());
    for (me, connections) in connections.into_iter().enumerate() {
        meshes.push(Mesh::owning(me, connections, &handle, Some(runtime.clone()), None));
    }
    Ok(meshes)
}

/// Returns each member's connections, with the peer of each.
async fn connect_all(parties: usize, members: usize) -> Result<Vec<Vec<(usize, Connection)>>, NetError> {
    let identities = (0..members).map(|member| Identity::generate(&format!("member {member}")));
    let identities = identities.collect::<Result<Vec<_>, _>>()?;
    let mut connections: Vec<_> = (0..members).map(|_| Vec::new()).collect();
    for party in 0..parties {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(NetError::setup)?;
        for caller in party + 1..members {
            let (dialled, answered) = socket_pair(&listener).await.map_err(NetError::setup)?;
            let expected = [identities[caller].certificate().clone()];
            let (dialled, (_, answered)) = tokio::try_join!(
                connect(dialled, &identities[caller], identities[party].certificate()),
                accept(answered, &identities[party], &expected),
            )
            .map_err(NetError::setup)?;
            connections[caller].push((party, dialled));
            connections[party].push((caller, answered));
        }
    }
    Ok(connections)
}

async fn socket_pair(listener: &TcpListener) -> std::io::Result<(TcpStream, TcpStream)> {
    let dialled = TcpStream::connect(listener.local_addr()?).await?;
    loop {
        // Another process may have found the port.
        let (answered, caller) = listener.accept().await?;
        if caller == dialled.local_addr()? {
            return Ok((dialled, answered));
        }
    }
}

/// Stops the runtime when the last mesh goes.
struct SharedRuntime(Option<Runtime>);

impl Drop for SharedRuntime {
    fn drop(&mut self) {
        // Waiting for the worker, as a plain drop does, is forbidden inside async code.
        if Handle::try_current().is_ok()
            && let Some(runtime) = self.0.take()
        {
            runtime.shutdown_background();
        }
    }
}
