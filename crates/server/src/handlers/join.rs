//! Binds an invited member's own key in the place of its token's, once and at all parties.

use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::config::{KeyBinding, Member};
use orq_engine::federation::units;
use orq_engine::federation::wire::Reply;
use orq_error::{Error, Result};

use crate::coordination::audit;
use crate::coordination::joint::JointRequest;
use crate::coordination::transaction::Transaction;
use crate::state::context::RequestContext;
use crate::state::process::used_token;
use crate::state::revalidation;

/// The caller has shown its token's key. A binding that is in force may be sent again.
pub(super) fn serve(context: &RequestContext<'_>, binding: KeyBinding) -> Result {
    let name = &context.caller.name;
    let joint = JointRequest::open(context)?;
    let invitation =
        context.caller.invitation.as_ref().ok_or_else(|| Error::refused(format!("{name} has no invitation")))?;
    let joined = Member::of(binding.verify(&invitation.certificate)?);
    if joined.certificate.has_expired() {
        return Err(Error::invalid(format!("the new certificate of {name} expired on {}", joined.expiry())));
    }
    let transaction = Transaction::begin(&joint)?;
    let snapshot = &transaction.snapshot;
    match snapshot.manifest().registry.joined.get(&invitation.id()) {
        Some(earlier) if *earlier == binding => {}
        Some(_) => return Err(used_token(name)),
        None => {
            // The handshake's check may lie far back, since the caller chooses when to send its request.
            let expiry = units::unix_seconds(invitation.certificate.expires());
            if snapshot.time > expiry {
                return Err(Error::refused(format!("the token of {name} expired at {}", units::moment(expiry))));
            }
            audit::begin(&joint, snapshot, &[], AuditEvent::Join { certificate: joined.fingerprint() }, None)?;
            let next = snapshot.next_tables(|manifest| manifest.registry.bind_key(name, invitation.id(), binding));
            transaction.commit(&next)?;
            revalidation::stop_disallowed_jobs(context);
            audit::end(context, None)?;
            tracing::info!(member = name, certificate = joined.fingerprint(), "joined");
        }
    }
    context.reply(Reply::Joined);
    Ok(())
}
