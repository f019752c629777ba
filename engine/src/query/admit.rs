//! Admission: the one place where a member decides whether a query may run.
//!
//! A member trusts nothing that the analyst or a party has worked out. It binds, checks and plans for itself.

use std::sync::Arc;

use orq_error::Result;
use orq_planner::{PlanningInputs, Prepared, QueryPlan};

use super::encoding::Digest;
use super::host::{Host, Peers};
use super::task::Task;
use crate::exec::{Stats, Stopwatch};

/// Proves that this member has allowed the plan, and that its peers have the same. Only [`admit`] makes one.
pub struct Admitted {
    plan: Arc<QueryPlan>,
    time_spent: Stats,
}

/// A query that the owners' policies allow, with the public facts that it is to be planned from.
pub struct Allowed {
    prepared: Arc<Prepared>,
    inputs: PlanningInputs,
}

impl Admitted {
    pub fn plan(&self) -> &Arc<QueryPlan> {
        &self.plan
    }

    pub(super) fn time_spent(&self) -> &Stats {
        &self.time_spent
    }
}

/// Checks the query against the owners' policies, and logs it whatever the verdict.
pub fn judge(task: &Task, host: &mut impl Host) -> Result<Allowed> {
    let verdict = host.governance(task).and_then(|governance| task.prepare(governance));
    let prepared = host.audit(task, verdict)?;
    let inputs = host.inputs(&prepared)?;
    Ok(Allowed { prepared, inputs })
}

/// Checks the query, plans it, agrees on the plan with the peers, and charges the run.
pub fn admit(task: &Task, peers: &impl Peers, host: &mut impl Host) -> Result<Admitted> {
    let stopwatch = Stopwatch::start();
    let Allowed { prepared, inputs } = judge(task, host)?;
    let plan = task.plan(&prepared, inputs)?;
    if task.mode.runs() {
        host.check(&plan)?;
    }
    peers.agree("the query or its plan", Digest::of("plan", &(plan.digest(), host.digest())))?;
    if task.mode.runs() {
        host.charge(&prepared)?;
    }
    let mut time_spent = Stats::default();
    stopwatch.add_to(&mut time_spent);
    Ok(Admitted { plan, time_spent })
}
