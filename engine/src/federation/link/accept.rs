//! The answering end of a connection: mutual TLS against the pinned certificates, then the caller's greeting.

use std::sync::Arc;

use orq_error::{Error, Result};
use orq_net::{Certificate, Connection, Transport, accept};

use super::diagnosis::explain_to_answerer;
use super::greeting::{answer, read_hello};
use crate::federation::home::Home;
use crate::federation::wire::{Hello, Purpose};

/// The certificate with which deputies may call in the name of a member.
pub struct DeputyCertificate<'a> {
    pub member: usize,
    pub certificate: &'a Certificate,
}

/// An authenticated call, whose caller waits for an [`answer`].
pub struct IncomingCall {
    /// The caller's place among the members, or that of the member whose deputy it is.
    pub member: usize,
    /// If the caller is a deputy, this is the place of its certificate among the deputies'.
    pub deputy: Option<usize>,
    /// The caller has shown the key of the member's token, and is not known to be that member.
    pub is_invitee: bool,
    pub purpose: Purpose,
    pub connection: Connection,
}

/// Finds out who is calling, and why. The `running` homes are those with which the jobs under way began.
pub async fn accept_call(
    home: &Home,
    transport: impl Transport,
    deputies: &[DeputyCertificate<'_>],
    running: &[Arc<Home>],
) -> Result<IncomingCall> {
    let members = &home.federation.members;
    let mut pinned = Vec::from_iter(members.iter().map(|member| member.certificate.clone()));
    // A used token is still let in, so that a join that was cut off can end.
    let joined =
        Vec::from_iter((0..members.len()).filter(|&at| members[at].invitation.is_some() && members[at].has_key()));
    pinned.extend(joined.iter().map(|&member| members[member].listed_certificate().clone()));
    let first_deputy = pinned.len();
    pinned.extend(deputies.iter().map(|deputy| deputy.certificate.clone()));
    let tls = accept(transport, &home.identity, &pinned).await;
    let (place, mut connection) = tls.map_err(|error| explain_to_answerer(home, error))?;
    let deputy = place.checked_sub(first_deputy);
    let (member, is_invitee) = match (deputy, place.checked_sub(members.len())) {
        (Some(deputy), _) => (deputies[deputy].member, false),
        (None, Some(token)) => (joined[token], true),
        (None, None) => (place, !members[place].has_key()),
    };
    match read_purpose(home, running, &mut connection, &members[member].name, deputy.is_some()).await {
        Ok(purpose) => Ok(IncomingCall { member, deputy, is_invitee, purpose, connection }),
        Err(refusal) => {
            _ = answer(&mut connection, Err(refusal.clone())).await;
            Err(refusal)
        }
    }
}

/// Reads the greeting, and refuses a caller whose release or `federation.toml` differs.
async fn read_purpose(
    home: &Home,
    running: &[Arc<Home>],
    connection: &mut Connection,
    caller: &str,
    is_deputy: bool,
) -> Result<Purpose> {
    let Hello { config, purpose } = read_hello(connection, home.name(), caller).await?;
    // The first is how a copy that differs is mended. The others carry a connection whose own ends compare theirs.
    if matches!(purpose, Purpose::File | Purpose::Relay | Purpose::Callback(_)) {
        return Ok(purpose);
    }
    let difference =
        |own: &Home| own.config_summary.difference(&config, home.name(), caller, purpose.is_between_servers());
    let Some(refusal) = difference(home) else { return Ok(purpose) };
    // A job that began before a reload goes on making connections under its own copy.
    let is_for_job = is_deputy || matches!(purpose, Purpose::Job(_));
    if is_for_job && running.iter().any(|earlier| difference(earlier).is_none()) {
        return Ok(purpose);
    }
    Err(Error::failed(refusal))
}
