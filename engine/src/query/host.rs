//! What a deployment supplies to the lifecycle: the other members, and the place where this one runs.

use std::sync::Arc;

use orq_error::Result;
use orq_mpc::Protocol;
use orq_net::Stream;
use orq_planner::{Disclosure, PlanningInputs, Prepared, QueryPlan};
use orq_policy::Governance;

use super::encoding::Digest;
use super::report::Metrics;
use super::task::Task;

/// The other members of one job.
pub trait Peers {
    /// Fails unless all of them have the same digest.
    fn agree(&self, what: &str, digest: Digest) -> Result;

    /// Gives a stream to the other parties, beside those of the protocol.
    fn control(&self) -> Stream;

    /// Runs `work` on a protocol with fresh keys, which the dealer serves if there is one.
    fn compute<T>(&self, work: impl FnOnce(&mut dyn Protocol) -> Result<T>) -> Result<Computed<T>>;
}

/// The outcome of work on a protocol, and what it took.
pub struct Computed<T> {
    pub outcome: T,
    pub metrics: Metrics,
    /// Only the first party knows the dealer's figures.
    pub dealer: Option<Metrics>,
}

/// The place where a member runs. It knows what is held and allowed, keeps the log, and shares out memory.
pub trait Host {
    /// Gives the owners' policies, or `None` where no owner has any.
    fn governance(&mut self, task: &Task) -> Result<Option<Governance>>;

    /// Logs the query with its verdict, and gives the verdict back.
    fn audit(&mut self, task: &Task, verdict: Result<Arc<Prepared>>) -> Result<Arc<Prepared>>;

    /// Says what the members hold. Owners that are online are first reached here, for a query that has been allowed.
    fn inputs(&mut self, prepared: &Prepared) -> Result<PlanningInputs>;

    /// Gives the digest of all that this host has told, which the members compare with their plans.
    fn digest(&self) -> Digest;

    /// Refuses a plan that is past a limit.
    fn check(&mut self, plan: &QueryPlan) -> Result;

    /// Counts the run against the approvals and budgets that allow it. A run that is cut short counts too.
    fn charge(&mut self, prepared: &Prepared) -> Result;

    /// Gives the most bytes that one stage may need.
    fn memory_limit(&self) -> u64;

    /// Does `work` once so many bytes are free.
    fn with_memory<T>(&self, _bytes: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work()
    }

    /// Hears of a disclosure before it happens, so that a query that then fails has it on record too.
    fn disclose(&self, disclosure: &Disclosure);

    /// Hears that the checks of keys have found no collision.
    fn keys_verified(&self) {}

    /// Hears at once that the parties have opened a collision in a key of this table.
    fn collided(&self, _table: usize) {}
}
