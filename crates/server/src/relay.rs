//! How owners and analysts reach the party that only dials out.
//!
//! It keeps a line open to the relay, which is the first party with an address. For each caller the relay sends it a
//! ticket; it dials the relay with that; and the relay joins the two connections. The caller's own TLS session runs
//! inside them, so the relay can neither read nor change it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{Channel, Lane, answer, dial};
use orq_engine::federation::wire::Purpose;
use orq_error::{Error, Result, lock};
use orq_net::Connection;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::listener::Reception;
use crate::server::Node;

const REDIAL: Duration = Duration::from_millis(500);

/// At the party without an address: keeps the line open, and dials again when it breaks.
pub(crate) async fn stand_by(node: Arc<Node>) {
    let reception = Reception::new(node.clone());
    let relay = node.home.federation.relay();
    let name = node.home.federation.name(relay);
    let mut last = None;
    loop {
        let error = match dial(&node.home, relay, Purpose::Standby).await {
            Err(error) => error,
            Ok(connection) => {
                tracing::info!(relay = name, "standing by");
                last = None;
                let line = Channel::new(&node.home, (relay, connection), &node.runtime, None);
                let node = node.clone();
                let reception = reception.clone();
                spawn_blocking(move || take_tickets(&node, &line, &reception)).await.unwrap_or_else(Error::failed)
            }
        };
        if last.as_ref() != Some(&error) {
            tracing::warn!(relay = name, %error, "callers cannot reach this party; dialling again");
        }
        last = Some(error);
        sleep(REDIAL).await;
    }
}

fn take_tickets(node: &Node, line: &Channel, reception: &Arc<Reception>) -> Error {
    loop {
        let ticket = match line.receive(Lane::Replies) {
            Ok(ticket) => ticket,
            Err(error) => return error,
        };
        let home = node.home.clone();
        let reception = reception.clone();
        node.runtime.spawn(async move {
            let relay = home.federation.relay();
            match dial(&home, relay, Purpose::Callback(ticket)).await {
                Ok(connection) => reception.greet(connection, home.federation.name(relay).into()).await,
                Err(error) => tracing::warn!(%error, "cannot fetch a caller"),
            }
        });
    }
}

/// At the relay: joins `caller` to the party without an address, until either hangs up.
pub(crate) async fn pass_on(node: &Node, mut caller: Connection) -> Result {
    let callback = request_callback(node).await;
    answer(&mut caller, callback.as_ref().map(drop).map_err(Error::clone)).await?;
    let (from_caller, to_caller) = split(caller);
    let (from_party, to_party) = split(callback?);
    // The two ends time out first, and can then name the setting.
    let patience = 2 * node.home.federation.timeout;
    _ = tokio::join!(pump(from_caller, to_party, patience), pump(from_party, to_caller, patience));
    Ok(())
}

async fn request_callback(node: &Node) -> Result<Connection> {
    let federation = &node.home.federation;
    let me = node.home.name();
    let hidden = (0..federation.scheme.parties()).find(|&party| federation.members[party].address.is_none());
    let hidden =
        hidden.ok_or_else(|| Error::failed(format!("every party has an address in the federation.toml of {me}")))?;
    let absent = format!("{}, which only dials out, has not called {me}", federation.name(hidden));
    let line = lock(&node.standby).clone();
    let ticket = JobId::random();
    let call = async {
        let sent = spawn_blocking(move || line?.send(Lane::Replies, &ticket).ok()).await;
        sent.ok().flatten().ok_or_else(|| Error::failed(&absent))?;
        Ok(node.rendezvous.take((hidden, ticket)).await)
    };
    timeout(federation.timeout, call).await.map_err(|_| federation.timed_out(&absent))?
}

/// Copies until the source ends or falls silent, and then passes the end on.
async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, patience: Duration) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(Ok(count @ 1..)) = timeout(patience, from.read(&mut buffer)).await {
        timeout(patience, to.write_all(&buffer[..count])).await??;
        timeout(patience, to.flush()).await??;
    }
    timeout(patience, to.shutdown()).await?
}
