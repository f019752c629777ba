//! The parties measure their links, so that a query is planned for them unless its analyst names a network.

use std::time::{Duration, Instant};

use orq_cost::Network;
use orq_engine::federation::wire::CHUNK;
use orq_error::{Result, lock};

use super::joint::JointRequest;
use super::peers::PeerGroup;
use crate::state::process::{MeasuredLinks, PartyState};

const MEASUREMENT_LIFE: Duration = Duration::from_secs(3600);

/// The delay is that of the quickest of these series of rounds, since a busy machine only ever adds to it.
const SERIES: usize = 3;
const ROUNDS_IN_SERIES: u32 = 4;

/// A shorter delay cannot be told from a busy machine, and is taken for a local network.
const MIN_WIDE_DELAY: Duration = Duration::from_millis(2);

/// Bursts double, which lets TCP's window open, until one is this long or takes this many delays.
const FIRST_BURST_BYTES: usize = 1 << 16;
const LAST_BURST_BYTES: usize = 1 << 23;
const DELAYS_IN_BURST: u32 = 8;

pub(super) fn recent(party: &PartyState) -> Option<Network> {
    lock(&party.links).filter(|links| links.at.elapsed() < MEASUREMENT_LIFE).map(|links| links.network)
}

/// Gives the same profile at every party. The caller holds the manifest's lock, so no other measurement runs.
pub(super) fn measure(joint: &JointRequest<'_>) -> Result<Network> {
    let delay = delay(&joint.peers)?;
    let mut network = Network::LAN;
    if delay >= MIN_WIDE_DELAY {
        let others = joint.context.federation.scheme.parties() - 1;
        network = Network::of_link(delay, others as f64 * bytes_per_second(&joint.peers, delay)?);
    }
    tracing::info!(%network, "measured the links");
    *lock(&joint.context.party.links) = Some(MeasuredLinks { network, at: Instant::now() });
    Ok(network)
}

/// All parties send at once, so a round takes the delay of one way.
fn delay(peers: &PeerGroup<'_>) -> Result<Duration> {
    let mut least = Duration::MAX;
    for _ in 0..SERIES {
        let start = Instant::now();
        for _ in 0..ROUNDS_IN_SERIES {
            peers.barrier()?;
        }
        least = least.min(start.elapsed() / ROUNDS_IN_SERIES);
    }
    median(peers, least)
}

/// Gives the rate to one peer, while all send to all.
fn bytes_per_second(peers: &PeerGroup<'_>, delay: Duration) -> Result<f64> {
    let mut bytes = FIRST_BURST_BYTES;
    loop {
        let start = Instant::now();
        let messages = bytes.div_ceil(CHUNK);
        for _ in 0..messages {
            peers.broadcast(&vec![0u8; bytes / messages])?;
        }
        for party in peers.other_parties() {
            for _ in 0..messages {
                peers.receive::<Vec<u8>>(party)?;
            }
        }
        let time = median(peers, start.elapsed())?;
        if bytes >= LAST_BURST_BYTES || time >= delay.saturating_mul(DELAYS_IN_BURST) {
            return Ok(bytes as f64 / time.saturating_sub(delay).max(MIN_WIDE_DELAY).as_secs_f64());
        }
        bytes *= 2;
    }
}

fn median(peers: &PeerGroup<'_>, own: Duration) -> Result<Duration> {
    let mut all = peers.exchange(own)?;
    all.sort_unstable();
    Ok(all[all.len() / 2])
}
