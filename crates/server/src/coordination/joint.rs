//! A request that all parties serve together.

use orq_error::Result;

use super::peers::PeerGroup;
use crate::state::context::RequestContext;

/// This party's view of a request, with its links to the other parties that serve it.
pub(crate) struct JointRequest<'a> {
    pub context: &'a RequestContext<'a>,
    pub peers: PeerGroup<'a>,
}

impl<'a> JointRequest<'a> {
    /// Returns once every other party has joined the job.
    pub(crate) fn open(context: &'a RequestContext<'a>) -> Result<JointRequest<'a>> {
        let peers = PeerGroup::open(context.process, context.job)?;
        Ok(JointRequest { context, peers })
    }
}
