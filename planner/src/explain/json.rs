//! The plan as one line of JSON, with the keys of a run's statistics.

use std::collections::BTreeSet;

use orq_catalog::with_deep_stack;
use orq_cost::Cost;
use serde_json::{Value, json};

use super::explanation::Explanation;
use super::labels;
use crate::schedule::WorkerNeeds;

impl Explanation {
    /// The predictions under the keys of a run's statistics, with the tree under `plan`.
    pub fn json(&self) -> String {
        with_deep_stack(|| {
            let mut all = totals(&self.cost, self.seconds());
            all["input_rows"] = json!(self.input_rows);
            all["memory_bytes"] = json!(self.memory);
            all["disk_bytes"] = json!(self.disk);
            if !self.workers.is_empty() {
                all["workers"] = self.workers.iter().map(workers).collect();
            }
            all["network"] = json!(self.network.to_string());
            all["revealed"] = self.revealed();
            all["rules"] = self.rules.iter().map(|rule| rule.name()).collect();
            all["policy"] = json!(self.notices);
            if let Some(noise) = &self.noise {
                all["noise"] = noise.json();
            }
            all["advice"] = json!(self.advice);
            all["plan"] = self.node(self.plan.root());
            if let Some(run) = &self.measured {
                all["measured"] = totals(&run.total, run.seconds);
            }
            all.to_string()
        })
    }

    /// The disclosures as `--stats` has them: each kind once for each audience, in one order.
    fn revealed(&self) -> Value {
        let all =
            BTreeSet::from_iter(self.disclosures.iter().map(|disclosure| (disclosure.what.name(), &disclosure.to)));
        all.into_iter().map(|(what, to)| json!({ "what": what, "to": to })).collect()
    }

    fn node(&self, place: usize) -> Value {
        let operator = &self.plan.operators[place];
        let figures = self.figures(place);
        let predicted = figures.predicted;
        let mut node = json!({
            "operator": labels::name(&operator.kind),
            "detail": labels::detail(&operator.kind),
            "place": operator.owners.as_deref().unwrap_or("parties"),
            "methods": labels::methods(operator),
            "rows": operator.rows,
            "bits": operator.width,
            "and_gates": predicted.and_gates as u64,
            "multiplications": predicted.multiplications as u64,
            "bytes": predicted.bytes as u64,
            "rounds": predicted.rounds,
            "share": (self.share(place) * 1e3).round() / 1e3,
        });
        node["inputs"] = operator.inputs.iter().map(|&input| self.node(input)).collect();
        if let Some(run) = figures.measured {
            node["measured"] = json!({ "bytes": run.bytes as u64, "seconds": run.seconds });
        }
        node
    }
}

fn totals(cost: &Cost, seconds: f64) -> Value {
    json!({
        "seconds": seconds,
        "rounds": cost.rounds(),
        "and_gates": cost.and_gates,
        "multiplications": cost.multiplications,
        "bytes_sent": cost.bytes,
    })
}

fn workers(needs: &WorkerNeeds) -> Value {
    json!({ "party": needs.party, "count": needs.workers, "memory_bytes": needs.memory, "disk_bytes": needs.disk })
}
