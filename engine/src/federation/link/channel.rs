//! A connection between a caller and one party, with heartbeats and bounded messages.

use std::sync::{Arc, Weak};

use orq_error::{Error, NetError, Result};
use orq_net::{Connection, Mesh, StreamId, Watch};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use crate::federation::home::Home;
use crate::federation::wire::{MAX_MESSAGE, MAX_REPLY, decode, encode};

/// Each direction is a job of the mesh, so that a party can stop an upload and still say why.
#[derive(Clone, Copy)]
pub enum Lane {
    Requests,
    Replies,
    ResultShare,
}

impl Lane {
    fn id(self) -> StreamId {
        let (job, lane) = match self {
            Lane::Requests => (0, 0),
            Lane::Replies => (1, 0),
            Lane::ResultShare => (1, 1),
        };
        StreamId { job, shard: 0, lane }
    }
}

#[derive(Clone)]
pub struct Channel {
    home: Arc<Home>,
    mesh: Mesh,
    peer: usize,
    /// At the answering end, this lives for as long as the connection holds messages.
    pub life: Weak<dyn Send + Sync>,
}

impl Channel {
    /// The answering end passes the `permit` that the connection counts against.
    pub fn new(
        home: &Arc<Home>,
        peer: usize,
        connection: Connection,
        runtime: &Handle,
        permit: Option<Arc<dyn Send + Sync>>,
    ) -> Channel {
        let life = permit.as_ref().map_or(Weak::<()>::new() as Weak<dyn Send + Sync>, Arc::downgrade);
        let watch = Watch { timeout: home.federation.timeout, one_stream: permit.is_some(), keep: permit };
        // A member may call its own party, so this end has a number that no member has.
        let mesh = Mesh::watched(usize::MAX, vec![(peer, connection)], runtime, watch);
        Channel { home: home.clone(), mesh, peer, life }
    }

    pub(crate) fn peer_name(&self) -> &str {
        self.home.federation.name(self.peer)
    }

    pub fn send(&self, lane: Lane, message: &impl Serialize) -> Result {
        self.send_bytes(lane, encode(message))
    }

    pub fn send_bytes(&self, lane: Lane, bytes: Vec<u8>) -> Result {
        self.mesh.stream(lane.id()).send(self.peer, bytes).map_err(|error| self.blame(error))
    }

    pub fn receive<T: DeserializeOwned>(&self, lane: Lane) -> Result<T> {
        let fault = || self.blame(NetError::Protocol { peer: self.peer, fault: "a message is malformed".into() });
        decode(&self.receive_bytes(lane)?).ok_or_else(fault)
    }

    pub fn receive_bytes(&self, lane: Lane) -> Result<Vec<u8>> {
        self.receive_at_most(lane, if matches!(lane, Lane::Requests) { MAX_MESSAGE } else { MAX_REPLY })
    }

    pub(crate) fn receive_at_most(&self, lane: Lane, limit: usize) -> Result<Vec<u8>> {
        self.mesh.stream(lane.id()).receive_at_most(self.peer, limit).map_err(|error| self.blame(error))
    }

    pub fn receive_exactly(&self, lane: Lane, length: usize) -> Result<Vec<u8>> {
        self.mesh.stream(lane.id()).receive(self.peer, length).map_err(|error| self.blame(error))
    }

    /// Fails if the peer has gone, or no longer listens to replies.
    pub fn check(&self) -> Result {
        self.mesh.check(Lane::Replies.id().job).map_err(|error| self.blame(error))
    }

    /// Fails the calls in the lane's direction, at both ends.
    pub fn abort(&self, lane: Lane, error: &Error) {
        self.mesh.abort(lane.id().job, &error.to_reason(self.home.name()));
    }

    /// Fails the calls in both directions.
    pub fn hang_up(&self, error: &Error) {
        for lane in [Lane::Requests, Lane::Replies] {
            self.abort(lane, error);
        }
    }

    fn blame(&self, error: NetError) -> Error {
        self.home.federation.blame(error)
    }
}
