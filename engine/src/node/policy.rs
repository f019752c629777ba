//! The members' policies. Each is signed by its member as the members join, and checked by all.

use std::sync::Arc;

use orq_catalog::Schema;
use orq_error::{Error, Result, lock};
use orq_net::{Certificate, Identity};
use orq_policy::Policy;

use super::audit::Stamp;
use super::membership::Membership;
use super::peers::NodePeers;
use super::state::Node;
use crate::federation::audit::AuditEvent;
use crate::federation::consent::{ConsentAction, ConsentStatement, check_limited_members, parse_new_policy};
use crate::query::Digest;

/// A member's policy does not change while it is joined, so each is its member's first statement.
const SERIAL: u64 = 1;

pub(crate) fn parse_policy(text: &str, schema: &Schema) -> Result<Arc<Policy>> {
    match parse_new_policy(text, schema) {
        Ok(policy) => Ok(Arc::new(policy)),
        Err(fault) => Err(Error::invalid(format!("in the policy, {fault}"))),
    }
}

impl Membership {
    /// Reads the policy of a member of a roster.
    pub fn checked_policy(&self, text: &str) -> Result<Arc<Policy>> {
        let policy = parse_policy(text, &self.schema)?;
        check_limited_members(&policy, |name| self.names.iter().any(|member| member == name), "the roster has")?;
        Ok(policy)
    }
}

impl Node {
    /// Signs this member's policy, and checks and logs everyone's. `certificates` has those of all members.
    pub fn exchange_policies(
        &mut self,
        peers: &NodePeers,
        own_policy: Option<String>,
        identity: &Identity,
        certificates: &[Certificate],
    ) -> Result {
        // The signatures cover everyone's nonce, so none of them holds for another join.
        let stamps = peers.gather(&Stamp::fresh())?;
        let keys = Vec::from_iter(certificates.iter().map(Certificate::der));
        let signed_for = Digest::of("members", &(keys, &stamps));
        let mut own = None;
        if let Some(text) = own_policy {
            let name = &self.membership.names[self.me];
            own = Some(ConsentStatement::new(signed_for, name, SERIAL, ConsentAction::Policy { text }).sign(identity)?);
        }
        let all = peers.gather(&own)?;
        peers.agree_on("the members' policies", &(signed_for, &all))?;

        let mut membership = Membership::clone(&self.membership);
        let mut audit = lock(&self.audit);
        audit.begin_call(&stamps);
        for (member, signed) in all.into_iter().enumerate() {
            let Some(signed) = signed else { continue };
            let name = &self.membership.names[member];
            let statement = signed.verify(name, &certificates[member], signed_for)?;
            let ConsentAction::Policy { text } = statement.action else {
                return Err(Error::failed(format!("{name} has signed something that is no policy")));
            };
            membership.policies[member] = Some(membership.checked_policy(&text)?);
            audit.begin(name, AuditEvent::Consent(signed), None)?;
            audit.end(None)?;
        }
        self.membership = Arc::new(membership);
        Ok(())
    }
}
