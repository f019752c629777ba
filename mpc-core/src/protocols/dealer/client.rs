//! A party's side of its exchange with the dealer: the key that they share, the requests, and the corrections.

use std::sync::{Arc, Mutex, PoisonError};

use orq_net::Stream;
use zeroize::Zeroizing;

use super::request::{Correlation, Label, Request};
use crate::error::Result;
use crate::prg::{Seed, fresh_seed, seed_from};
use crate::protocols::additive::Peers;

/// Forks share a client's key. Their correlations are independent because their labels differ.
#[derive(Clone)]
pub(super) struct DealerClient {
    key: Seed,
    /// Only party 0 sends requests.
    requests: Option<Arc<RequestStream>>,
}

/// Party 0's stream to the dealer. All forks share it, and the last to go says goodbye with an empty request.
struct RequestStream {
    stream: Mutex<Stream>,
    dealer: usize,
}

impl Drop for RequestStream {
    fn drop(&mut self) {
        // If this fails the job has ended, and the dealer knows.
        let _ = self.stream.get_mut().unwrap_or_else(PoisonError::into_inner).send(self.dealer, Vec::new());
    }
}

impl DealerClient {
    pub fn new(stream: &Stream, dealer: usize) -> DealerClient {
        let mut requests = None;
        if stream.me() == 0 {
            let stream = Mutex::new(stream.sibling(stream.id().lane));
            requests = Some(Arc::new(RequestStream { stream, dealer }));
        }
        DealerClient { key: fresh_seed(), requests }
    }

    pub fn send_key(&self, peers: &mut Peers) -> Result<()> {
        peers.session.send(dealer(peers), self.key.to_vec())
    }

    /// Requests a fresh correlation, and returns the key of this party's share of it.
    pub fn request(&self, peers: &mut Peers, correlation: Correlation) -> Result<Seed> {
        let mut label = Label::default();
        peers.common.fill(&mut label);
        if let Some(requests) = &self.requests {
            let request = Request { lane: peers.session.stream()?.id().lane, label, correlation }.encode();
            let stream = requests.stream.lock().unwrap_or_else(PoisonError::into_inner);
            peers.session.send_on(stream.id().lane, requests.dealer, request)?;
        }
        Ok(correlation_key(&self.key, &label))
    }
}

/// Returns the dealer's number, which follows those of the parties.
pub(super) fn dealer(peers: &Peers) -> usize {
    peers.parties
}

/// Derives the key of one party's share of one correlation.
pub(super) fn correlation_key(key: &Seed, label: &Label) -> Seed {
    let mut hasher = Zeroizing::new(blake3::Hasher::new());
    seed_from(Zeroizing::new(hasher.update(&key[..]).update(label).finalize()).as_bytes())
}

/// Receives the dealer's answer to the last request, which only the last party gets.
pub(super) fn receive_correction(peers: &mut Peers, length: usize) -> Result<Option<Zeroizing<Vec<u8>>>> {
    if peers.me + 1 != peers.parties {
        return Ok(None);
    }
    Ok(Some(Zeroizing::new(peers.session.receive(dealer(peers), length)?)))
}
