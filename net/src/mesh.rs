//! One member's links, and the jobs that run over them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use orq_error::{NetError, lock};

use crate::frame::MAX_REASON;
use crate::jobs::Jobs;
use crate::link::{Link, Unsent};
use crate::memory::Tap;
use crate::stream::{Stream, StreamId};

/// One member's links to its peers. Members are numbered from 0.
///
/// The links close when the last clone and the last stream are dropped. What was sent before is still delivered, and
/// the peers' other calls fail.
#[derive(Clone)]
pub struct Mesh(Arc<Presence>);

/// Held by callers alone, never by a link, so that dropping it means that the member has left.
struct Presence {
    member: Arc<Member>,
    tap: Option<Tap>,
    /// Whatever moves the bytes, if the mesh owns a share of it.
    _transport: Option<Arc<dyn Send + Sync>>,
}

pub(crate) struct Member {
    me: usize,
    links: BTreeMap<usize, Arc<Link>>,
    jobs: Mutex<Jobs>,
}

impl Mesh {
    /// A mesh whose links have no wires yet.
    pub(crate) fn unattached(
        me: usize,
        peers: impl Iterator<Item = usize>,
        tap: Option<Tap>,
        transport: Option<Arc<dyn Send + Sync>>,
    ) -> Mesh {
        let member = Arc::new_cyclic(|member| Member {
            me,
            links: peers.map(|peer| (peer, Arc::new(Link::new(peer, member.clone())))).collect(),
            jobs: Mutex::default(),
        });
        Mesh(Arc::new(Presence { member, tap, _transport: transport }))
    }

    pub fn me(&self) -> usize {
        self.0.member.me
    }

    /// Opens a stream, with no handshake. Messages that arrived before it was opened are waiting on it, and a lane
    /// that is opened again goes on where it stopped.
    pub fn stream(&self, id: StreamId) -> Stream {
        Stream::new(self.clone(), id, lock(&self.0.member.jobs).open(id.job))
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

    /// Fails if the job has ended or any peer is gone: for a member that waits on something other than a message.
    pub fn check(&self, job: u64) -> Result<(), NetError> {
        let ending = lock(&self.0.member.jobs).open(job);
        ending.get().cloned().map_or_else(|| self.links().try_for_each(|(_, link)| link.check()), Err)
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

impl Drop for Presence {
    fn drop(&mut self) {
        for link in self.member.links.values() {
            link.leave();
        }
    }
}

impl Member {
    pub(crate) fn has_ended(&self, job: u64) -> bool {
        lock(&self.jobs).has_ended(job)
    }

    pub(crate) fn aborted_by(&self, peer: usize, job: u64, reason: &str) {
        // The reason reaches terminals and logs.
        let reason = reason.replace(char::is_control, " ");
        self.end(job, NetError::Aborted { job, by: peer, reason }, Unsent::Discard { announce: None });
    }

    fn end(&self, job: u64, error: NetError, unsent: Unsent<'_>) {
        lock(&self.jobs).end(job, error);
        for link in self.links.values() {
            link.end_job(job, unsent);
        }
    }
}
