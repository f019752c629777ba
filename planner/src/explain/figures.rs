//! Attributes the cost of a program's batches to the operators that made their gates.

use std::collections::BTreeMap;

use orq_circuit::Kind;
use orq_cost::Network;

use crate::physical::PhysicalPlan;
use crate::schedule::{BatchKind, Program};

/// One operator's own cost. Its rounds may overlap with those of others.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Figures {
    pub and_gates: f64,
    pub multiplications: f64,
    /// The bytes are the mean of the parties'.
    pub bytes: f64,
    pub rounds: u64,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OperatorFigures {
    pub predicted: Figures,
    pub measured: Option<Figures>,
}

/// An operator's part in a batch.
#[derive(Clone, Copy, Debug)]
struct BatchShare {
    operator: usize,
    fraction: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Attribution {
    /// The figures go by the operators' places in the plan.
    pub operators: Vec<OperatorFigures>,
    /// For each batch, the operators that it serves.
    batches: Vec<Vec<BatchShare>>,
}

impl Attribution {
    /// The figures of operators that cost the parties nothing.
    pub fn free(operators: usize) -> Attribution {
        Attribution { operators: vec![OperatorFigures::default(); operators], batches: Vec::new() }
    }

    pub fn new(plan: &PhysicalPlan, program: &Program, network: Network) -> Attribution {
        let mut attribution = Attribution::free(plan.operators.len());
        for batch in &program.batches {
            let mut bits: BTreeMap<usize, u64> = BTreeMap::new();
            for &id in &batch.nodes {
                let node = program.nodes.get(id);
                let operator = plan.charged_for(node.owner);
                *bits.entry(operator).or_default() += program.bits_sent(id);
                if matches!(batch.kind, BatchKind::Gates | BatchKind::Convert) {
                    let own = &mut attribution.operators[operator].predicted;
                    if node.kind == Kind::Bits {
                        own.and_gates += node.rows as f64;
                    } else {
                        own.multiplications += node.rows as f64;
                    }
                }
            }
            let all_bits = bits.values().sum::<u64>() as f64;
            let mut shares = Vec::new();
            for (operator, bits) in bits {
                let fraction = bits as f64 / all_bits;
                shares.push(BatchShare { operator, fraction });
                let own = &mut attribution.operators[operator].predicted;
                own.bytes += batch.cost.mean_bytes() * fraction;
                own.rounds += batch.cost.rounds();
                own.seconds += network.seconds(&batch.cost) * fraction;
                if batch.kind == BatchKind::Sort {
                    own.and_gates += batch.cost.and_gates as f64;
                    own.multiplications += batch.cost.multiplications as f64;
                }
            }
            attribution.batches.push(shares);
        }
        attribution
    }

    /// Divides the bytes and the seconds that each batch took in a run.
    pub fn set_measured(&mut self, batches: &[(f64, f64)]) {
        for operator in &mut self.operators {
            operator.measured = Some(Figures::default());
        }
        for (shares, (bytes, seconds)) in self.batches.iter().zip(batches) {
            for share in shares {
                let own = self.operators[share.operator].measured.get_or_insert_default();
                own.bytes += bytes * share.fraction;
                own.seconds += seconds * share.fraction;
            }
        }
    }

    /// Follows a plan that has put the operators of an earlier stage first.
    pub fn prepend(&mut self, earlier: &Attribution) {
        for share in self.batches.iter_mut().flatten() {
            share.operator += earlier.operators.len();
        }
        self.operators.splice(0..0, earlier.operators.iter().copied());
    }

    /// An operator's part of all the predicted bytes.
    pub fn share_of_bytes(&self, operator: usize) -> f64 {
        let all: f64 = self.operators.iter().map(|figures| figures.predicted.bytes).sum();
        self.operators[operator].predicted.bytes / all.max(1.0)
    }
}
