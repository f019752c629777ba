//! A query in stages: where each operator runs, and who learns what.

use orq_cost::Cost;

use super::{Explanation, Figures, Operator};
use crate::stages::Disclosure;

impl Explanation {
    /// What members learn beyond public facts and the result, in the order in which they do.
    #[doc(hidden)]
    pub fn disclosures(&self) -> &[Disclosure] {
        &self.disclosures
    }

    /// The most bytes that a party holds at once.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    #[doc(hidden)]
    pub fn input_rows(&self) -> u64 {
        self.input_rows
    }

    /// Counts shares that a party holds throughout.
    pub(crate) fn hold(&mut self, bytes: u64) {
        self.memory += bytes;
    }

    pub(crate) fn disclose(&mut self, disclosure: Option<Disclosure>) {
        self.disclosures.extend(disclosure);
    }

    /// The disclosures as `--stats` has them: each kind once for each audience, in one order.
    pub(super) fn revealed(&self) -> serde_json::Value {
        let all: std::collections::BTreeSet<_> = self.disclosures.iter().map(|it| (it.what.name(), &it.to)).collect();
        all.into_iter().map(|(what, to)| serde_json::json!({ "what": what, "to": to })).collect()
    }

    pub(super) fn disclosure_lines(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.disclosures.iter().map(|it| ("Revealed", orq_error::escape_controls(&it.to_string()).into_owned()))
    }

    /// As work in the clear, which costs the `senders` nothing.
    pub(crate) fn done_at(mut self, place: String, senders: usize) -> Explanation {
        for operator in &mut self.operators {
            operator.place = Some(place.clone());
            operator.predicted = Figures::default();
            operator.methods.clear();
        }
        Explanation { cost: Cost::new(senders), memory: 0, shares: Vec::new(), ..self }
    }

    pub(crate) fn count_tally(&mut self, cost: &Cost) {
        let rounds = self.cost.rounds() + cost.rounds();
        self.cost.merge(cost);
        self.cost.clocks.fill(rounds);
    }

    pub(crate) fn discount(&mut self, cost: &Cost) {
        for (bytes, less) in self.cost.bytes.iter_mut().zip(&cost.bytes) {
            *bytes = bytes.saturating_sub(*less);
        }
    }

    /// Counts the cost and the disclosures of an earlier stage.
    pub(crate) fn count_stage(&mut self, earlier: &Explanation) {
        self.count_earlier(earlier);
        self.disclosures.splice(0..0, earlier.disclosures.iter().cloned());
    }

    /// Names a method of the root.
    pub(crate) fn note(&mut self, method: &str) {
        if let Some(root) = self.operators.last_mut() {
            root.methods.push(method.to_owned());
        }
    }

    /// Adds rules that changed the plan before it was lowered.
    pub(crate) fn count_rules(&mut self, rules: &[crate::rewrite::Rule]) {
        let has_fired = |rule: &crate::rewrite::Rule| self.rules.contains(rule) || rules.contains(rule);
        self.rules = crate::rewrite::Rule::ALL.iter().copied().filter(has_fired).collect();
    }

    /// Shows the checks of keys, which no operator reads, below the root.
    pub(crate) fn show_key_checks(&mut self) {
        let root = self.operators.len() - 1;
        let checks = Vec::from_iter((0..root).filter(|&place| self.operators[place].name == super::KEY_CHECK));
        self.operators[root].inputs.extend(checks);
    }

    pub(crate) fn note_agent_sort(&mut self, operator: usize, rows: usize, agent: &str) {
        let operator = operator.min(self.operators.len() - 1);
        let methods = &mut self.operators[operator].methods;
        let stored = format!("stored permutation of {rows} rows");
        methods.retain(|method| *method != stored);
        methods.push(format!("{rows} rows sorted at {agent}"));
    }

    /// Puts the operators of an earlier stage first.
    fn prepend(&mut self, earlier: &Explanation) {
        let count = earlier.operators.len();
        for input in self.operators.iter_mut().flat_map(|operator| &mut operator.inputs) {
            *input += count;
        }
        for (operator, _) in self.shares.iter_mut().flatten() {
            *operator += count;
        }
        self.operators.splice(0..0, earlier.operators.iter().cloned());
        self.count_stage(earlier);
    }

    /// Hangs an earlier stage below the scan of the table that it made. False if there is no such scan.
    pub(crate) fn graft(&mut self, table: &str, earlier: &Explanation) -> bool {
        let is_scan = |it: &Operator| it.name == "Scan" && it.detail == table && it.place.is_none();
        let Some(scan) = self.operators.iter().position(is_scan) else { return false };
        self.prepend(earlier);
        let root = earlier.operators.len() - 1;
        let by_owners = earlier.operators.last().is_some_and(|it| it.place.is_some());
        let scan = &mut self.operators[root + 1 + scan];
        scan.name = if by_owners { "Share" } else { "Keep" };
        scan.detail = String::new();
        scan.inputs = vec![root];
        true
    }

    /// Two owners' work, and the join that they then do together.
    pub(crate) fn matched_with(self, mut other: Explanation, method: &str, rows: usize) -> Explanation {
        other.prepend(&self);
        let inputs = [self.operators.len() - 1, other.operators.len() - 1];
        let sides = inputs.map(|input| &other.operators[input]);
        let mut join = Operator::new("Match", String::new(), &inputs);
        join.place = Some(sides.map(|side| side.place.clone().unwrap_or_default()).join(" and "));
        join.rows = rows;
        join.width = sides[0].width + sides[1].width;
        join.methods = vec![method.to_owned()];
        other.operators.push(join);
        other
    }
}

impl Operator {
    /// Its name, and where it runs unless that is at the parties.
    pub(super) fn title(&self) -> String {
        match &self.place {
            Some(place) => format!("{} @ {}", self.name, orq_error::escape_controls(place)),
            None => self.name.to_owned(),
        }
    }
}
