//! Binds an invited member's own key in the place of its token's, once and at all parties.

use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::config::{KeyBinding, Member};
use orq_engine::federation::wire::Reply;
use orq_error::{Error, Result};

use crate::coordination::audit;
use crate::coordination::joint::JointRequest;
use crate::coordination::transaction::Transaction;
use crate::state::context::RequestContext;
use crate::state::process::used_token;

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
            audit::begin(&joint, snapshot, &[], AuditEvent::Join { certificate: joined.fingerprint() }, None)?;
            let next = snapshot.next_tables(|manifest| _ = manifest.registry.joined.insert(invitation.id(), binding));
            transaction.commit(&next)?;
            audit::end(context, None)?;
            tracing::info!(member = name, certificate = joined.fingerprint(), "joined");
        }
    }
    context.reply(Reply::Joined);
    Ok(())
}
