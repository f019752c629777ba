//! A party's part in one run of a plan that is spread: it finds its sites, tells the others of them, and has them run.

use std::sync::Arc;

use orq_circuit::Fingerprint;
use orq_engine::exec::{SpreadOutcome, Watcher};
use orq_engine::federation::id::Id;
use orq_engine::federation::link::failure_of;
use orq_error::{Error, Result};
use orq_mpc::Protocol;
use orq_planner::Program;
use orq_spill::SealingKey;

use super::joint::JointRequest;
use super::snapshot::Snapshot;
use crate::sites::driver::Driver;
use crate::sites::layout::{Endpoint, Layout};
use crate::sites::links::{SiteLinks, named_workers};
use crate::sites::messages::{Briefing, SiteEnding};
use crate::store::{ProgramFiles, Unreadable};

pub(crate) struct SpreadRun<'a> {
    pub joint: &'a JointRequest<'a>,
    pub snapshot: &'a Snapshot,
    pub program: &'a Program,
    pub files: &'a ProgramFiles,
    /// This must fail the job when it hears of a failure.
    pub watcher: &'a dyn Watcher,
    pub unreadable: &'a Unreadable<'a>,
}

impl SpreadRun<'_> {
    /// Gives the outcome, and the permutations that have been written.
    pub(crate) fn follow(&self, protocol: &mut dyn Protocol) -> Result<(SpreadOutcome, Vec<Fingerprint>)> {
        let JointRequest { context, peers } = self.joint;
        let workers = context.party.workers.as_ref();
        let driver = workers.map(|workers| Driver::invite(context.process, workers, context.job)).transpose()?;
        let briefing = Briefing {
            layout: self.agree_on_layout(driver.as_ref().map_or(&[], |driver| &driver.endpoints))?,
            site: 0,
            keys: protocol.site_keys()?,
            crew_key: SealingKey::random(),
            rounds: protocol.counters().rounds,
            files: self.files.clone(),
            temp_dir: workers.map_or(Some(context.party.temp_dir.clone()), |workers| workers.temp_dir.clone()),
        };
        let endings = match &driver {
            Some(driver) => {
                peers.barrier()?;
                driver.drive(self.program, &briefing, self.watcher, self.unreadable)?
            }
            None => vec![self.follow_here(&briefing)?],
        };

        // The job knows which failure came first.
        context.job.check()?;
        let mut reports = Vec::new();
        let mut written = Vec::new();
        for ending in endings {
            reports.push(ending.report?);
            written.extend(ending.written);
        }
        Ok((reports.swap_remove(0).into_outcome(self.program, protocol.layout())?, written))
    }

    fn agree_on_layout(&self, own: &[Endpoint]) -> Result<Layout> {
        let JointRequest { context, peers } = self.joint;
        let workspace = self.program.blocks.as_ref().ok_or_else(|| Error::failed("the plan has no lanes"))?.workspace;
        let (nonces, workers): (Vec<Id>, Vec<_>) = peers.exchange((Id::random(), own.to_vec()))?.into_iter().unzip();
        for (party, workers) in workers.iter().enumerate() {
            if self.snapshot.parties.get(party).is_none_or(|planned| planned.workers != workers.len()) {
                let name = context.federation.name(party);
                return Err(Error::failed(format!("{name} has not the workers that the plan was made for")));
            }
        }
        let layout = Layout { run: Id::of("run", &nonces), workspace, workers };
        layout.check(context.federation, context.process.home.me, &context.party.peer_workers)?;
        peers.agree("the workers of a plan", &layout)?;
        Ok(layout)
    }

    /// A party without workers is its own site.
    fn follow_here(&self, briefing: &Briefing) -> Result<SiteEnding> {
        let JointRequest { context, peers } = self.joint;
        let process = context.process;
        let accepted = process.named_workers.accept(named_workers(&briefing.layout, process.home.me)?);
        peers.barrier()?;
        let links = Arc::new(process.runtime.block_on(async {
            tokio::select! {
                links = SiteLinks::connect(&process.home, &briefing.layout, 0, &process.rendezvous, None) => links,
                error = failure_of(|| peers.check()) => Err(error),
            }
        })?);
        drop(accepted);
        let aborted = Arc::downgrade(&links);
        context.job.on_failure(move |error| {
            if let Some(links) = aborted.upgrade() {
                links.abort(error);
            }
        });
        Ok(links.follow(self.program, briefing, self.watcher, self.unreadable))
    }
}
