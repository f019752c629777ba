//! One site's part in a plan that is spread, and what it hands back to its party.

use orq_error::Result;
use orq_mpc::blocks::{Site, Vector};
use orq_mpc::{Bits, Counters, Layout, Protocol};
use orq_planner::Program;
use serde::{Deserialize, Serialize};

use super::blocks;
use super::run::{Run, Watcher, internal, watched};
use super::store::{SpreadOutcome, Store};

/// Every site has the figures of its whole party. Only the one with the first lane has the outputs.
#[derive(Serialize, Deserialize)]
pub struct SiteReport {
    outputs: Vec<Vec<u8>>,
    batches: Vec<(u64, f64)>,
    counters: Counters,
}

/// Follows the program on the site's lanes, up to its outputs.
pub fn follow_at_site(
    program: &Program,
    protocol: &mut dyn Protocol,
    site: &Site,
    store: &dyn Store,
    watcher: &dyn Watcher,
) -> Result<SiteReport> {
    watched(watcher, || {
        let mut run = Run::new(program, protocol.layout(), store, watcher);
        let outputs = blocks::follow(&mut run, program.blocks.as_ref().ok_or_else(internal)?, protocol, Some(site))?;
        let outputs = outputs.iter().map(|output| output.bits().memory().to_vec()).collect();
        Ok(SiteReport { outputs, batches: run.batches, counters: protocol.counters() })
    })
}

impl SiteReport {
    /// Reads the report of the site with the first lane.
    pub fn into_outcome(self, program: &Program, layout: Layout) -> Result<SpreadOutcome> {
        let mut reported = self.outputs.into_iter();
        let mut outputs = Vec::new();
        for &id in &program.outputs {
            let mut plane = Bits::constant(layout, program.nodes.get(id).rows, false);
            let bytes = reported.next().filter(|bytes| bytes.len() == plane.memory().len());
            plane.memory_mut().copy_from_slice(&bytes.ok_or_else(internal)?);
            outputs.push(plane);
        }
        Ok(SpreadOutcome { outputs, batches: self.batches, counters: self.counters })
    }
}
