//! Delivery: the analyst's part in a query.
//!
//! How long a result takes to read, and whether that fails, depends on its rows. So reading is apart from receiving, and
//! no fault in a result changes what the parties see.

use std::sync::Arc;

use orq_error::{Error, ErrorKind, Result};
use orq_mpc::Scheme;
use orq_planner::{Plan, QueryPlan, Stage};

use super::encoding::Hex;
use super::report::Report;
use super::task::{Mode, Task};
use crate::exec::{Answer, PackedRows, Stats, Stopwatch, measured, reconstruct};

/// What the parties have sent of a run.
pub struct Delivered {
    last_stage: Arc<Stage>,
    reports: Vec<Report>,
    shares: Vec<Vec<u8>>,
}

impl Delivered {
    /// Checks the parties' reports against the analyst's own plan. Then `share_of` is given each party with the length
    /// that its share may have, so that no party can make the analyst hold more.
    pub fn receive(
        plan: &QueryPlan,
        reports: Vec<Report>,
        mut share_of: impl FnMut(usize, usize) -> Result<Vec<u8>>,
    ) -> Result<Delivered> {
        let last_stage = last_stage(plan, &reports)?;
        let length = last_stage.result().map_or(0, Plan::share_bytes);
        let mut shares = Vec::new();
        for party in 0..reports.len() {
            shares.push(share_of(party, length)?);
        }
        Ok(Delivered { last_stage, reports, shares })
    }
}

/// Plans the stages again from the sizes that the parties say they opened. Gives the last, if they all ran that plan.
fn last_stage(plan: &QueryPlan, reports: &[Report]) -> Result<Arc<Stage>> {
    let first = reports.first().ok_or_else(|| Error::failed("no party has answered"))?;
    if reports.iter().any(|report| report.staged != first.staged || report.plan != first.plan) {
        return Err(Error::failed("the parties differ on the plan, or on what it revealed"));
    }
    let stage_at = |index: usize, opened: &[usize]| plan.stage(index, opened).map_err(|error| error.in_source(""));
    let mut stage = stage_at(0, &[])?;
    for (before, sizes) in first.staged.opened.iter().enumerate() {
        let bounds = stage.opens();
        let fits = sizes.len() == bounds.len() && sizes.iter().zip(bounds).all(|(size, bound)| *size <= bound);
        if stage.result().is_some() || !fits {
            return Err(Error::failed("the parties tell of sizes that the query cannot have"));
        }
        stage = stage_at(before + 1, sizes)?;
    }
    if stage.result().is_none_or(|result| Hex(result.digest()) != first.plan) {
        return Err(Error::failed("the parties ran another plan than this build of orq-sql makes for the query"));
    }
    Ok(stage)
}

/// An answer that has yet to be put together.
pub struct Unread {
    scheme: Scheme,
    mode: Mode,
    plan: Arc<QueryPlan>,
    delivered: Option<Delivered>,
    /// The figures begin as the parties' own.
    pub stats: Stats,
    /// The members set a job up in this many one-way trips, which a prediction counts too.
    pub job_delays: u32,
    /// The answer keeps its rows packed, for a caller that takes them a batch at a time.
    pub in_batches: bool,
}

impl Unread {
    /// Nothing is `delivered` of a query that did not run.
    pub fn new(task: &Task, plan: Arc<QueryPlan>, delivered: Option<Delivered>) -> Unread {
        let mut stats = Stats::default();
        if let Some(Delivered { reports, .. }) = &delivered
            && let Some(first) = reports.first()
        {
            let members = reports.iter().map(|report| report.metrics).chain(first.dealer);
            stats.count_job(&Vec::from_iter(members.map(Into::into)));
            stats.input_rows = plan.explanation.input_rows();
            stats.seconds = first.seconds;
            stats.cpu_seconds = reports.iter().map(|report| report.cpu_seconds).sum();
            stats.sharing_bytes = reports.iter().fold(0, |sum, report| report.sharing_bytes.saturating_add(sum));
            stats.reveal(first.staged.revealed.iter().cloned());
        }
        Unread { scheme: task.scheme(), mode: task.mode, plan, delivered, stats, job_delays: 0, in_batches: false }
    }

    /// Estimates the bytes that the analyst needs to keep and read such a result, if every row of it is real.
    pub fn memory_for(scheme: Scheme, result: &Plan, in_batches: bool) -> u64 {
        let delivery = &result.delivery;
        let planes: u64 = delivery.planes.iter().map(|(_, rows)| rows.div_ceil(8) as u64).sum();
        let received = planes * (scheme.parties() as u64 + 1);
        if in_batches {
            // The shares and their sum are freed before the planes are read.
            return planes + received.max(PackedRows::memory_for(delivery));
        }
        let row = (delivery.columns.len() + 2) * size_of::<orq_catalog::Value>();
        received + delivery.rows() as u64 * row as u64
    }

    /// Estimates the bytes that it takes to keep and read this result.
    pub fn memory(&self) -> u64 {
        let result = self.delivered.as_ref().and_then(|delivered| delivered.last_stage.result());
        result.map_or(0, |result| Unread::memory_for(self.scheme, result, self.in_batches))
    }

    /// Reconstructs the result from the shares. An error here is the analyst's secret.
    pub fn read(self) -> Result<Answer> {
        let Unread { scheme, mode, plan, delivered, mut stats, job_delays, in_batches } = self;
        let mut explanation = plan.explanation.clone();
        if let Some(Delivered { last_stage, reports, shares }) = delivered {
            let stopwatch = Stopwatch::start();
            let result = last_stage.result().ok_or_else(|| Error::failed("no stage gives a result"))?;
            let planes = reconstruct(scheme, &result.delivery, &shares)?;
            drop(shares);
            let packed = PackedRows::new(&result.delivery, planes)?;
            let rows = if in_batches { Vec::new() } else { packed.all() };
            stopwatch.add_to(&mut stats);
            if mode == Mode::Run {
                let packed = in_batches.then(|| Arc::new(packed));
                return Ok(Answer { packed, ..Answer::of_query(result, rows, stats) });
            }
            explanation = result.explanation.clone();
            explanation.set_input_rows(stats.input_rows);
            explanation
                .set_measured(measured(&stats, &Vec::from_iter(reports.iter().map(|report| &report.batches[..]))));
        }
        explanation.set_advice(plan.advice());
        explanation.count_job(job_delays);
        Ok(Answer::of_explanation(explanation, stats))
    }
}

/// How a script has ended at the analyst.
pub struct ScriptEnd {
    /// Every statement has run, so the script's settings hold. A result may still have had a fault.
    pub is_complete: bool,
    pub outcome: Result,
}

/// Reads each of a script's results in turn, and gives `take` its answer.
///
/// The parties would see a script end early. So after a fault in one result the other statements still run, and their
/// answers are dropped. The script stops only if a statement fails for all to see, `take` fails, or a party has cheated.
pub fn hand_out(results: impl Iterator<Item = Result<Unread>>, take: &mut dyn FnMut(Answer) -> Result) -> ScriptEnd {
    let mut secret_fault: Option<Error> = None;
    for unread in results {
        let step = match unread.map(Unread::read) {
            Ok(Ok(answer)) if secret_fault.is_none() => take(answer),
            Ok(Ok(_)) => Ok(()),
            Ok(Err(fault)) if fault.kind() != ErrorKind::Cheating => {
                secret_fault.get_or_insert(fault);
                Ok(())
            }
            Ok(Err(error)) | Err(error) => Err(error),
        };
        if let Err(error) = step {
            // The first error counts, unless a later one tells of a cheat.
            let cause = if error.kind() == ErrorKind::Cheating { error } else { secret_fault.unwrap_or(error) };
            return ScriptEnd { is_complete: false, outcome: Err(cause) };
        }
    }
    ScriptEnd { is_complete: true, outcome: secret_fault.map_or(Ok(()), Err) }
}
