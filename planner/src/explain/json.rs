//! The plan as one line of JSON, with the keys of a run's statistics.

use orq_catalog::with_deep_stack;
use orq_cost::Cost;
use serde_json::{Value, json};

use super::{Explanation, Operator};

fn totals(cost: &Cost, seconds: f64) -> Value {
    json!({
        "seconds": seconds,
        "rounds": cost.rounds(),
        "and_gates": cost.and_gates,
        "multiplications": cost.multiplications,
        "bytes_sent": cost.bytes,
    })
}

impl Explanation {
    /// The predictions under the keys of a run's statistics, with the tree under `plan`.
    pub fn json(&self) -> String {
        with_deep_stack(|| {
            let mut all = totals(&self.cost, self.seconds());
            all["input_rows"] = json!(self.input_rows);
            all["memory_bytes"] = json!(self.memory);
            all["network"] = json!(self.network.to_string());
            all["revealed"] = self.revealed();
            all["rules"] = self.rules.iter().map(|rule| rule.name()).collect();
            all["policy"] = json!(self.notices);
            all["advice"] = json!(self.advice);
            all["plan"] = self.operators.last().map_or(Value::Null, |root| self.node(root));
            if let Some(run) = &self.measured {
                all["measured"] = totals(&run.total, run.seconds);
            }
            all.to_string()
        })
    }

    fn node(&self, operator: &Operator) -> Value {
        let own = operator.predicted;
        let mut node = json!({
            "operator": operator.name,
            "detail": operator.detail,
            "place": operator.place.as_deref().unwrap_or("parties"),
            "methods": operator.methods,
            "rows": operator.rows,
            "bits": operator.width,
            "and_gates": own.and_gates as u64,
            "multiplications": own.multiplications as u64,
            "bytes": own.bytes as u64,
            "rounds": own.rounds,
            "share": (self.share(operator) * 1e3).round() / 1e3,
        });
        node["inputs"] = operator.inputs.iter().map(|&input| self.node(&self.operators[input])).collect();
        if let Some(run) = operator.measured {
            node["measured"] = json!({ "bytes": run.bytes as u64, "seconds": run.seconds });
        }
        node
    }
}
