//! One member's links, and the jobs that run over them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use orq_error::{NetError, lock};

use crate::frame::MAX_REASON;
use crate::jobs::{JobEnding, JobOwner, Jobs};
use crate::link::{Link, Unsent};
use crate::tap::Tap;

/// One member's links to its peers. Members are numbered from 0.
///
/// The links close when the last clone and the last stream are dropped. What was sent before is still delivered, and
/// the peers' other calls fail.
#[derive(Clone)]
pub struct Mesh(Arc<MeshHandle>);

/// Only callers hold this, and never a link, so dropping it means that the member has left.
struct MeshHandle {
    member: Arc<MemberState>,
    tap: Option<Tap>,
    /// This keeps alive whatever moves the bytes, if the mesh owns a share of it.
    _transport: Option<Arc<dyn Send + Sync>>,
}

struct MemberState {
    me: usize,
    links: BTreeMap<usize, Arc<Link>>,
    jobs: Mutex<Jobs>,
}

impl Mesh {
    /// Makes a mesh whose links have no wires yet.
    pub(crate) fn unattached(
        me: usize,
        peers: impl Iterator<Item = usize>,
        tap: Option<Tap>,
        transport: Option<Arc<dyn Send + Sync>>,
    ) -> Mesh {
        let member = Arc::new_cyclic(|member: &Weak<MemberState>| MemberState {
            me,
            links: peers.map(|peer| (peer, Arc::new(Link::new(peer, member.clone())))).collect(),
            jobs: Mutex::default(),
        });
        Mesh(Arc::new(MeshHandle { member, tap, _transport: transport }))
    }

    pub fn me(&self) -> usize {
        self.0.member.me
    }

    /// Fails every blocked or later call of the job, here and at all peers, and frees its queues.
    /// The peers are shown `reason`, so it must hold no secret.
    pub fn abort(&self, job: u64, reason: &str) {
        let reason = &reason[..reason.floor_char_boundary(MAX_REASON)];
        let error = NetError::Aborted { job, by: self.me(), reason: reason.into() };
        self.0.member.end(job, error, Unsent::Discard { announce: Some(reason) });
    }

    /// Forgets the job and drops its unread messages. Those already sent are still delivered.
    /// A job's number must not be used again, because its late messages are dropped too.
    pub fn finish(&self, job: u64) {
        self.0.member.end(job, NetError::Finished { job }, Unsent::Deliver);
    }

    /// Fails if the job has ended or any peer is gone. It serves a member that waits on something other than a message.
    pub fn check(&self, job: u64) -> Result<(), NetError> {
        if let Some(error) = self.open_job(job).get() {
            return Err(error.clone());
        }
        for (_, link) in self.links() {
            link.check()?;
        }
        Ok(())
    }

    pub(crate) fn open_job(&self, job: u64) -> JobEnding {
        lock(&self.0.member.jobs).open(job)
    }

    pub(crate) fn link(&self, peer: usize) -> Result<&Arc<Link>, NetError> {
        self.0.member.links.get(&peer).ok_or(NetError::NoLink { peer })
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = (usize, &Arc<Link>)> {
        self.0.member.links.iter().map(|(&peer, link)| (peer, link))
    }

    pub(crate) fn tap(&self) -> Option<&Tap> {
        self.0.tap.as_ref()
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mesh").field("me", &self.me()).field("peers", &self.0.member.links.keys()).finish()
    }
}

impl Drop for MeshHandle {
    fn drop(&mut self) {
        for link in self.member.links.values() {
            link.leave();
        }
    }
}

impl JobOwner for MemberState {
    fn has_ended(&self, job: u64) -> bool {
        lock(&self.jobs).has_ended(job)
    }

    fn aborted_by(&self, peer: usize, job: u64, reason: &str) {
        // The reason reaches terminals and logs.
        let reason = reason.replace(char::is_control, " ");
        self.end(job, NetError::Aborted { job, by: peer, reason }, Unsent::Discard { announce: None });
    }
}

impl MemberState {
    fn end(&self, job: u64, error: NetError, unsent: Unsent<'_>) {
        lock(&self.jobs).end(job, error);
        for link in self.links.values() {
            link.end_job(job, unsent);
        }
    }
}
