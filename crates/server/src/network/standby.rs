//! The party without an address does not listen. It waits for tickets from the relay, and dials that for each caller.

use std::sync::Arc;

use orq_engine::federation::link::{Channel, Lane, REDIAL, dial};
use orq_engine::federation::wire::Purpose;
use orq_error::{Error, lock};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::reception::Reception;
use crate::state::process::Process;

/// Keeps a channel to the relay open, and dials again when it breaks.
pub(crate) async fn stand_by(process: Process) {
    let reception = Reception::new(process.clone());
    let mut last_error = None;
    loop {
        let process = process.latest();
        let relay = process.home.federation.relay();
        let name = process.home.federation.name(relay);
        let error = match dial(&process.home, relay, Purpose::Standby).await {
            Err(error) => error,
            Ok(connection) => {
                tracing::info!(relay = name, "standing by");
                last_error = None;
                let channel = Channel::new(&process.home, relay, connection, &process.runtime, None);
                *lock(&process.standby) = Some(channel.clone());
                let process = process.clone();
                let reception = reception.clone();
                spawn_blocking(move || take_tickets(&process, &channel, &reception)).await.unwrap_or_else(Error::failed)
            }
        };
        if last_error.as_ref() != Some(&error) {
            tracing::warn!(relay = name, %error, "callers cannot reach this party; dialling again");
        }
        last_error = Some(error);
        sleep(REDIAL).await;
    }
}

/// Fetches a caller for each ticket. Returns the error that has broken the channel.
fn take_tickets(process: &Process, channel: &Channel, reception: &Arc<Reception>) -> Error {
    loop {
        let ticket = match channel.receive(Lane::Replies) {
            Ok(ticket) => ticket,
            Err(error) => return error,
        };
        let home = process.latest().home;
        let reception = reception.clone();
        process.runtime.spawn(async move {
            let relay = home.federation.relay();
            match dial(&home, relay, Purpose::Callback(ticket)).await {
                Ok(connection) => reception.authenticate(connection, home.federation.name(relay).into()).await,
                Err(error) => tracing::warn!(%error, "cannot fetch a caller"),
            }
        });
    }
}
