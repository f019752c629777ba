//! What a plan will cost and reveal, operator by operator.

mod advice;
mod html;
mod json;
mod places;
mod text;
pub(crate) mod units;

use std::collections::BTreeMap;

use orq_cost::{Cost, Network};
use orq_meter::spend;

pub(crate) use advice::advice;

use crate::rewrite::Rule;
use crate::schedule::{BatchKind, Program};

/// The method of a join that found no better one.
pub(crate) const ALL_PAIRS: &str = "all pairs";

/// The steps of planning that are counted for printing one level of indentation.
const STEPS_FOR_INDENT: usize = 50;
/// The operator that finds whether a key repeats.
pub(crate) const KEY_CHECK: &str = "Key check";

/// A plan as people and programs read it. Its layout may change between releases.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// Inputs come before the operators that read them, and the last is the root.
    operators: Vec<Operator>,
    cost: Cost,
    memory: u64,
    /// One-way trips that are no part of the protocol.
    delays: u32,
    network: Network,
    rules: Vec<Rule>,
    /// For each batch, the operators that it serves, each with its part.
    shares: Vec<Vec<(usize, f64)>>,
    measured: Option<Measured>,
    pub(crate) input_rows: u64,
    pub(crate) advice: Vec<String>,
    /// The owners' thresholds that apply.
    pub(crate) notices: Vec<String>,
    disclosures: Vec<crate::stages::Disclosure>,
}

#[derive(Clone, Debug)]
pub(crate) struct Operator {
    name: &'static str,
    detail: String,
    inputs: Vec<usize>,
    /// The owners that run it, unless the parties do.
    place: Option<String>,
    pub rows: usize,
    /// The bits in a row.
    pub width: usize,
    pub methods: Vec<String>,
    predicted: Figures,
    measured: Option<Figures>,
}

/// One operator's own cost. Its rounds may overlap with those of others.
#[derive(Clone, Copy, Debug, Default)]
struct Figures {
    and_gates: f64,
    multiplications: f64,
    /// The mean of the parties.
    bytes: f64,
    rounds: u64,
    seconds: f64,
}

/// What a run of a plan took.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    /// Bytes for each sender, and rounds as the latest clock.
    pub total: Cost,
    pub seconds: f64,
    /// For each batch of the program, the bytes that a party sent on average, and the seconds that it took.
    pub batches: Vec<(f64, f64)>,
}

impl Operator {
    pub fn new(name: &'static str, detail: String, inputs: &[usize]) -> Operator {
        let inputs = inputs.to_vec();
        let methods = Vec::new();
        let predicted = Figures::default();
        Operator { name, detail, inputs, place: None, rows: 0, width: 0, methods, predicted, measured: None }
    }
}

/// The depths of all operators added up, which is what a printed tree grows with.
fn indentation(operators: &[Operator]) -> usize {
    let mut depths = vec![0; operators.len()];
    for (place, operator) in operators.iter().enumerate().rev() {
        for &input in &operator.inputs {
            depths[input] = depths[place] + 1;
        }
    }
    depths.iter().sum()
}

impl Explanation {
    pub(crate) fn new(mut operators: Vec<Operator>, program: &Program, rules: Vec<Rule>, network: Network) -> Self {
        spend(STEPS_FOR_INDENT * indentation(&operators));
        let mut shares = Vec::new();
        let root = operators.len() - 1;
        let owner = |node: orq_circuit::Node<'_>| root.min(node.owner as usize);
        for batch in &program.batches {
            let mut bits: BTreeMap<usize, u64> = BTreeMap::new();
            for &id in &batch.nodes {
                let node = program.nodes.get(id);
                *bits.entry(owner(node)).or_default() += program.bits_sent(id);
                if matches!(batch.kind, BatchKind::Gates | BatchKind::Convert) {
                    let own = &mut operators[owner(node)].predicted;
                    let is_plane = node.kind == orq_circuit::Kind::Bits;
                    *if is_plane { &mut own.and_gates } else { &mut own.multiplications } += node.rows as f64;
                }
            }
            let all = bits.values().sum::<u64>() as f64;
            let parts: Vec<(usize, f64)> = bits.into_iter().map(|(owner, bits)| (owner, bits as f64 / all)).collect();
            for &(owner, part) in &parts {
                let own = &mut operators[owner].predicted;
                own.bytes += batch.cost.mean_bytes() * part;
                own.rounds += batch.cost.rounds();
                own.seconds += network.seconds(&batch.cost) * part;
                if batch.kind == BatchKind::Sort {
                    own.and_gates += batch.cost.and_gates as f64;
                    own.multiplications += batch.cost.multiplications as f64;
                }
            }
            shares.push(parts);
        }
        for node in program.loaded().map(|id| program.nodes.get(id)) {
            let methods = &mut operators[owner(node)].methods;
            let rows = format!(" of {} rows", node.rows);
            methods.retain(|method| !method.contains(&rows));
            methods.push(format!("stored permutation of {} rows", node.rows));
        }
        let cost = program.cost.clone();
        let memory = program.memory;
        let advice = Vec::new();
        Explanation {
            operators,
            cost,
            memory,
            delays: 0,
            network,
            rules,
            shares,
            measured: None,
            input_rows: 0,
            advice,
            notices: Vec::new(),
            disclosures: Vec::new(),
        }
    }

    /// Counts work that the parties do first, such as checking keys.
    pub(crate) fn count_earlier(&mut self, earlier: &Explanation) {
        let rounds = self.cost.rounds() + earlier.cost.rounds();
        self.cost.merge(&earlier.cost);
        self.cost.clocks.fill(rounds);
        self.memory = self.memory.max(earlier.memory);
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
        for operator in self.operators.iter_mut() {
            operator.measured = Some(Figures::default());
        }
        for (parts, (bytes, seconds)) in self.shares.iter().zip(&measured.batches) {
            for &(owner, part) in parts {
                let own = self.operators[owner].measured.get_or_insert_default();
                own.bytes += bytes * part;
                own.seconds += seconds * part;
            }
        }
        self.measured = Some(measured);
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

    /// The rules that changed the plan.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// An operator's part of all the bytes.
    fn share(&self, operator: &Operator) -> f64 {
        operator.predicted.bytes / self.operators.iter().map(|it| it.predicted.bytes).sum::<f64>().max(1.0)
    }

    /// The operators from the root down, each with whether it and each of its ancestors below the root is a last input.
    fn outline(&self) -> Vec<(&Operator, Vec<bool>)> {
        let mut lines = Vec::new();
        let mut stack = Vec::from_iter(self.operators.last().map(|root| (root, Vec::new())));
        while let Some((operator, path)) = stack.pop() {
            for (place, &input) in operator.inputs.iter().rev().enumerate() {
                stack.push((&self.operators[input], [&path[..], &[place == 0]].concat()));
            }
            lines.push((operator, path));
        }
        lines
    }

    /// Lines of the form (label, text) that follow the tree.
    fn summary(&self) -> Vec<(&'static str, String)> {
        let figures = |cost: &Cost, seconds: f64| {
            let gates = units::count(cost.and_gates as f64);
            let products = units::count(cost.multiplications as f64);
            let bytes = units::bytes(cost.mean_bytes());
            let time = units::seconds(seconds);
            format!("{bytes} a party, {} rounds, {gates} AND gates, {products} multiplications, {time}", cost.rounds())
        };
        let rules: Vec<&str> = self.rules.iter().map(|rule| rule.name()).collect();
        let mut lines = vec![("Predicted", format!("{} on {}", figures(&self.cost, self.seconds()), self.network))];
        lines.extend(self.measured.iter().map(|run| ("Measured", figures(&run.total, run.seconds))));
        lines.push(("Memory", format!("{} a party", units::bytes(self.memory as f64))));
        lines.push(("Revealed", "the result, to the analyst alone".to_owned()));
        lines.extend(self.disclosure_lines());
        lines.extend(self.notices.iter().map(|notice| ("Policy", notice.clone())));
        lines.push(("Rules", if rules.is_empty() { "none".to_owned() } else { rules.join(", ") }));
        lines.extend(self.advice.iter().map(|advice| ("Advice", advice.clone())));
        lines
    }
}
