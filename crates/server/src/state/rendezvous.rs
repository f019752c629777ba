//! The place where a connection from a peer waits for the job that it is for, and the job for the connection.

use std::sync::Mutex;
use std::time::Duration;

use orq_engine::federation::id::JobId;
use orq_error::lock;
use orq_net::Connection;
use tokio::sync::{Notify, oneshot};

use super::limits::CONNECTIONS_PER_MEMBER;

/// A caller who asks only some parties leaves their connections waiting for jobs that never come. One more displaces
/// the peer's oldest, so that they cannot use up the connections that it may have.
const WAITING_PER_PEER: usize = CONNECTIONS_PER_MEMBER / 2;

pub(crate) struct Rendezvous<C = Connection, Peer = usize> {
    /// The oldest comes first.
    waiting: Mutex<Vec<Waiting<C, Peer>>>,
    arrived: Notify,
}

struct Waiting<C, Peer> {
    peer: Peer,
    job: JobId,
    connection: C,
    /// Dropping this tells that the connection waits no longer.
    _gone: oneshot::Sender<()>,
}

impl<C, Peer: PartialEq> Waiting<C, Peer> {
    fn is_for(&self, peer: &Peer, job: JobId) -> bool {
        self.peer == *peer && self.job == job
    }
}

impl<C, Peer> Default for Rendezvous<C, Peer> {
    fn default() -> Self {
        Rendezvous { waiting: Mutex::default(), arrived: Notify::new() }
    }
}

impl<C, Peer: Clone + PartialEq> Rendezvous<C, Peer> {
    /// Returns once the connection has been taken, or closed because nobody came.
    pub(crate) async fn offer(&self, peer: Peer, job: JobId, connection: C, patience: Duration) {
        let (sender, gone) = oneshot::channel();
        self.add(Waiting { peer: peer.clone(), job, connection, _gone: sender });
        if tokio::time::timeout(patience, gone).await.is_err() {
            self.remove(&peer, job);
        }
    }

    /// Waits for the connection that `peer` makes for `job`.
    pub(crate) async fn take(&self, peer: Peer, job: JobId) -> C {
        loop {
            let arrival = self.arrived.notified();
            if let Some(connection) = self.remove(&peer, job) {
                return connection;
            }
            arrival.await;
        }
    }

    fn add(&self, new: Waiting<C, Peer>) {
        let mut waiting = lock(&self.waiting);
        waiting.retain(|earlier| !earlier.is_for(&new.peer, new.job));
        let of_peer = Vec::from_iter((0..waiting.len()).filter(|&place| waiting[place].peer == new.peer));
        if of_peer.len() >= WAITING_PER_PEER {
            waiting.remove(of_peer[0]);
        }
        waiting.push(new);
        self.arrived.notify_waiters();
    }

    fn remove(&self, peer: &Peer, job: JobId) -> Option<C> {
        let mut waiting = lock(&self.waiting);
        let place = waiting.iter().position(|entry| entry.is_for(peer, job))?;
        Some(waiting.remove(place).connection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_displaces_only_that_peers_oldest_connections() {
        let rendezvous = Rendezvous::default();
        let job = |number: usize| JobId::of("test", &number);
        let add = |peer, number| {
            let (sender, gone) = oneshot::channel();
            rendezvous.add(Waiting { peer, job: job(number), connection: number, _gone: sender });
            gone
        };
        drop(add(1, 0));
        let mut oldest = add(2, 0);
        for number in 1..=WAITING_PER_PEER {
            add(2, number);
        }
        assert_eq!(oldest.try_recv(), Err(oneshot::error::TryRecvError::Closed));
        let taken = [(1, 0), (2, 0), (2, 1), (2, 1)].map(|(peer, number)| rendezvous.remove(&peer, job(number)));
        assert_eq!(taken, [Some(0), None, Some(1), None]);
    }
}
