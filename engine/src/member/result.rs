//! What a member is to be handed, kept unread until no peer waits for it.
//!
//! How long a result takes to read, and whether that fails, depends on its rows.

use orq_net::StreamId;
use orq_planner::Plan;
use orq_runtime::{Stopwatch, collect, measured};

use crate::{Answer, Result, Scheme, Stats, Value};

pub(super) struct Unread {
    pub plan: Plan,
    pub explains: bool,
    pub stats: Stats,
    /// If the plan has run.
    pub delivered: Option<Delivered>,
}

/// By party.
pub(super) struct Delivered {
    pub shares: Vec<Vec<u8>>,
    pub batches: Vec<Vec<(u64, f64)>>,
}

impl Unread {
    pub fn read(self, scheme: Scheme) -> Result<Answer> {
        let (Unread { mut plan, explains, mut stats, delivered }, stopwatch) = (self, Stopwatch::start());
        let Some(Delivered { shares, batches }) = delivered else {
            return Ok(Answer::of_explanation(plan.explanation, stats));
        };
        // The shares are played to the protocol's collector as if the parties were sending them.
        let (meshes, id) = (orq_net::memory(scheme.members() + 1), StreamId { job: 0, shard: 0, lane: 0 });
        meshes.iter().zip(shares).try_for_each(|(mesh, share)| mesh.stream(id).send(scheme.members(), share))?;
        let rows = collect(scheme, &plan.delivery, &mut meshes[scheme.members()].stream(id))?;
        stopwatch.add_to(&mut stats);
        if !explains {
            return Ok(Answer::of_query(&plan, rows, stats));
        }
        plan.explanation.set_measured(measured(&stats, &Vec::from_iter(batches.iter().map(Vec::as_slice))));
        Ok(Answer::of_explanation(plan.explanation, stats))
    }
}

/// A party's share of a result is one message of this length.
pub(super) fn share_bytes(plan: &Plan) -> usize {
    plan.delivery.secret_planes().map(|(_, rows)| rows.div_ceil(8)).sum()
}

/// About what the analyst needs to keep and read a result in which every row is real.
pub(super) fn memory(scheme: Scheme, Plan { delivery, .. }: &Plan) -> u64 {
    let planes: u64 = delivery.planes.iter().map(|(_, rows)| rows.div_ceil(8) as u64).sum();
    let row = (delivery.columns.len() + 2) * size_of::<Value>();
    planes * (scheme.parties() as u64 + 1) + delivery.rows() as u64 * row as u64
}
