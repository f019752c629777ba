//! A physical plan with its predicted cost, and how those of several stages add up.

use orq_cost::{Cost, Network};
use orq_meter::spend;

use super::figures::{Attribution, OperatorFigures};
use crate::context::{Disclosure, Noise};
use crate::physical::{OwnerJoin, PhysicalPlan};
use crate::rewrite::Rule;
use crate::schedule::{Program, WorkerNeeds};

/// The steps of planning that are counted for printing one level of indentation.
const STEPS_FOR_INDENT: usize = 50;

/// A plan as people and programs read it. Its layout may change between releases.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub(crate) plan: PhysicalPlan,
    attribution: Attribution,
    pub(super) cost: Cost,
    pub(super) memory: u64,
    pub(super) disk: u64,
    pub(super) workers: Vec<WorkerNeeds>,
    /// One-way trips that are no part of the protocol.
    delays: u32,
    pub(super) network: Network,
    pub(super) rules: Vec<Rule>,
    pub(super) measured: Option<Measured>,
    pub(super) input_rows: u64,
    pub(super) advice: Vec<String>,
    /// The owners' thresholds or noise that apply.
    pub(crate) notices: Vec<String>,
    pub(crate) noise: Option<Noise>,
    pub(super) disclosures: Vec<Disclosure>,
}

/// What a run of a plan took.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    /// The total has the bytes of each sender, and the rounds as the latest clock.
    pub total: Cost,
    pub seconds: f64,
    /// For each batch of the program, the bytes that a party sent on average, and the seconds that it took.
    pub batches: Vec<(f64, f64)>,
}

impl Explanation {
    pub(crate) fn new(plan: PhysicalPlan, program: &Program, rules: Vec<Rule>, network: Network) -> Explanation {
        spend(STEPS_FOR_INDENT * indentation(&plan));
        Explanation {
            attribution: Attribution::new(&plan, program, network),
            plan,
            cost: program.cost.clone(),
            memory: program.memory,
            disk: program.disk,
            workers: program.workers.clone(),
            delays: 0,
            network,
            rules,
            measured: None,
            input_rows: 0,
            advice: Vec::new(),
            notices: Vec::new(),
            noise: None,
            disclosures: Vec::new(),
        }
    }

    /// The predicted time on the planned network, when each party has a processor of its own.
    pub fn seconds(&self) -> f64 {
        self.network.seconds(&self.cost) + f64::from(self.delays) * self.network.seconds_per_round()
    }

    /// The predicted bytes that a party sends, on average.
    pub fn bytes(&self) -> f64 {
        self.cost.mean_bytes()
    }

    /// The longest chain of messages that wait on each other.
    pub fn rounds(&self) -> u64 {
        self.cost.rounds()
    }

    /// The predicted AND gates, each on one bit of one row.
    pub fn and_gates(&self) -> u64 {
        self.cost.and_gates
    }

    /// The most bytes that a party holds at once.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// About the most bytes that a party spills at once. It is zero for a plan that fits the memory limit.
    pub fn disk(&self) -> u64 {
        self.disk
    }

    /// What the query would spend, and its margins, if its answer is noisy.
    pub fn noise(&self) -> Option<&Noise> {
        self.noise.as_ref()
    }

    /// The rules that changed the plan.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// What members learn beyond public facts and the result, in the order in which they do.
    #[doc(hidden)]
    pub fn disclosures(&self) -> &[Disclosure] {
        &self.disclosures
    }

    #[doc(hidden)]
    pub fn input_rows(&self) -> u64 {
        self.input_rows
    }

    #[doc(hidden)]
    pub fn set_advice(&mut self, advice: Vec<String>) {
        self.advice = advice;
    }

    #[doc(hidden)]
    pub fn set_input_rows(&mut self, rows: u64) {
        self.input_rows = rows;
    }

    /// Counts the trips by which a federation sets a job up.
    #[doc(hidden)]
    pub fn count_job(&mut self, delays: u32) {
        self.delays = delays;
    }

    /// Puts the figures of a run beside the predicted ones.
    #[doc(hidden)]
    pub fn set_measured(&mut self, measured: Measured) {
        self.attribution.set_measured(&measured.batches);
        self.measured = Some(measured);
    }

    pub(crate) fn figures(&self, operator: usize) -> OperatorFigures {
        self.attribution.operators[operator]
    }

    /// An operator's part of all the bytes.
    pub(crate) fn share(&self, operator: usize) -> f64 {
        self.attribution.share_of_bytes(operator)
    }

    /// Counts shares that a party holds throughout.
    pub(crate) fn hold(&mut self, bytes: u64) {
        self.memory += bytes;
    }

    pub(crate) fn disclose(&mut self, disclosure: &Disclosure) {
        self.disclosures.push(disclosure.clone());
    }

    /// Counts work whose rounds overlap with none of the plan's.
    pub(crate) fn count_cost(&mut self, cost: &Cost) {
        let rounds = self.cost.rounds() + cost.rounds();
        self.cost.merge(cost);
        self.cost.clocks.fill(rounds);
    }

    /// Takes back bytes that were priced, but are not sent.
    pub(crate) fn discount(&mut self, cost: &Cost) {
        for (bytes, unsent) in self.cost.bytes.iter_mut().zip(&cost.bytes) {
            *bytes = bytes.saturating_sub(*unsent);
        }
    }

    /// Counts the cost, the memory and the disclosures of a plan that runs first.
    pub(crate) fn count_earlier(&mut self, earlier: &Explanation) {
        self.count_cost(&earlier.cost);
        self.memory = self.memory.max(earlier.memory);
        self.disk = self.disk.max(earlier.disk);
        self.disclosures.splice(0..0, earlier.disclosures.iter().cloned());
    }

    /// Adds rules that changed the plan before it was lowered.
    pub(crate) fn count_rules(&mut self, rules: &[Rule]) {
        let has_fired = |rule: &Rule| self.rules.contains(rule) || rules.contains(rule);
        self.rules = Rule::ALL.iter().copied().filter(has_fired).collect();
    }

    /// The plan as these owners' work in the clear, which costs the protocol's `senders` nothing.
    pub(crate) fn run_at(mut self, owners: &str, senders: usize) -> Explanation {
        self.plan.run_at(owners);
        let attribution = Attribution::free(self.plan.operators.len());
        Explanation { attribution, cost: Cost::new(senders), memory: 0, disk: 0, ..self }
    }

    /// Hangs an earlier stage below the scan of the table that it made. Returns false if there is no such scan.
    pub(crate) fn graft(&mut self, table: usize, earlier: &Explanation) -> bool {
        if !self.plan.graft(table, &earlier.plan) {
            return false;
        }
        self.attribution.prepend(&earlier.attribution);
        self.count_earlier(earlier);
        true
    }

    /// Two owners' work, and the join of so many rows that they then do together.
    pub(crate) fn join_at_owners(&self, mut right: Explanation, method: OwnerJoin, rows: usize) -> Explanation {
        right.plan.join_at_owners(&self.plan, method, rows);
        right.attribution.prepend(&self.attribution);
        right.attribution.operators.push(OperatorFigures::default());
        right.count_earlier(self);
        right
    }
}

/// The depths of all operators added up, which is what a printed tree grows with.
fn indentation(plan: &PhysicalPlan) -> usize {
    let mut depths = vec![0; plan.operators.len()];
    for (place, operator) in plan.operators.iter().enumerate().rev() {
        for &input in &operator.inputs {
            depths[input] = depths[place] + 1;
        }
    }
    depths.iter().sum()
}
