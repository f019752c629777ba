//! The relay, through which owners and analysts reach the party that only dials out.
//!
//! That party keeps a channel open to the relay, which is the first party with an address. For each caller the relay
//! sends it a ticket; it dials the relay with that; and the relay joins the two connections. The caller's own TLS
//! session runs inside them, so the relay can neither read nor change it.

use std::io;
use std::time::Duration;

use orq_engine::federation::id::JobId;
use orq_engine::federation::link::{Lane, answer};
use orq_error::{Error, Result, lock};
use orq_net::Connection;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::state::process::Process;

const BUFFER_BYTES: usize = 64 << 10;

/// Joins `caller` to the party without an address, until either hangs up.
pub(super) async fn pass_on(process: &Process, mut caller: Connection) -> Result {
    let party = match request_callback(process).await {
        Ok(party) => party,
        Err(error) => {
            answer(&mut caller, Err(error.clone())).await?;
            return Err(error);
        }
    };
    answer(&mut caller, Ok(())).await?;
    let (from_caller, to_caller) = split(caller);
    let (from_party, to_party) = split(party);
    // The two ends time out first, and can then name the setting.
    let patience = 2 * process.home.federation.timeout;
    _ = tokio::join!(copy(from_caller, to_party, patience), copy(from_party, to_caller, patience));
    Ok(())
}

/// Sends the party without an address a ticket, and returns the connection that it makes with that.
async fn request_callback(process: &Process) -> Result<Connection> {
    let federation = &process.home.federation;
    let me = process.home.name();
    let Some(party) = (0..federation.scheme.parties()).find(|&party| federation.members[party].address.is_none())
    else {
        return Err(Error::failed(format!("every party has an address in the federation.toml of {me}")));
    };
    let absent = format!("{}, which only dials out, has not called {me}", federation.name(party));
    let Some(standby) = lock(&process.standby).clone() else { return Err(Error::failed(&absent)) };
    let ticket = JobId::random();
    let callback = async {
        let sent = spawn_blocking(move || standby.send(Lane::Replies, &ticket)).await;
        if !matches!(sent, Ok(Ok(()))) {
            return Err(Error::failed(&absent));
        }
        Ok(process.rendezvous.take(party, ticket).await)
    };
    timeout(federation.timeout, callback).await.map_err(|_| federation.timed_out(&absent))?
}

/// Copies until the source ends or falls silent, and then passes the end on.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, patience: Duration) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(Ok(count @ 1..)) = timeout(patience, from.read(&mut buffer)).await {
        timeout(patience, to.write_all(&buffer[..count])).await??;
        timeout(patience, to.flush()).await??;
    }
    timeout(patience, to.shutdown()).await?
}
