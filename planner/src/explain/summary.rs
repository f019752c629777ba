//! The totals, disclosures, rules and advice that go with the tree of operators.

use orq_cost::Cost;
use orq_error::escape_controls;

use super::explanation::Explanation;
use crate::units;

pub(super) struct SummaryLine {
    pub label: &'static str,
    pub text: String,
}

pub(super) fn summary(explanation: &Explanation) -> Vec<SummaryLine> {
    let mut lines = Vec::new();
    let mut add = |label, text| lines.push(SummaryLine { label, text });
    add("Predicted", format!("{} on {}", totals(&explanation.cost, explanation.seconds()), explanation.network));
    if let Some(run) = &explanation.measured {
        add("Measured", totals(&run.total, run.seconds));
    }
    let holder = if explanation.workers.is_empty() { "a party" } else { "a process" };
    add("Memory", format!("{} {holder}", units::bytes(explanation.memory as f64)));
    if explanation.disk > 0 {
        add(
            "Disk",
            format!(
                "{} a party, for the blocks that the memory limit has no room for",
                units::bytes(explanation.disk as f64)
            ),
        );
    }
    for needs in &explanation.workers {
        let mut each = format!("{} of memory", units::bytes(needs.memory as f64));
        if needs.disk > 0 {
            each += &format!(" and {} of disk", units::bytes(needs.disk as f64));
        }
        add("Workers", format!("{} at {}, with {each} each", needs.workers, escape_controls(&needs.party)));
    }
    add("Revealed", "the result, to the analyst alone".to_owned());
    for disclosure in &explanation.disclosures {
        add("Revealed", escape_controls(&disclosure.to_string()).into_owned());
    }
    for notice in &explanation.notices {
        add("Policy", notice.clone());
    }
    let rules = Vec::from_iter(explanation.rules.iter().map(|rule| rule.name()));
    add("Rules", if rules.is_empty() { "none".to_owned() } else { rules.join(", ") });
    for advice in &explanation.advice {
        add("Advice", advice.clone());
    }
    lines
}

fn totals(cost: &Cost, seconds: f64) -> String {
    let gates = units::count(cost.and_gates as f64);
    let products = units::count(cost.multiplications as f64);
    let bytes = units::bytes(cost.mean_bytes());
    let time = units::seconds(seconds);
    format!("{bytes} a party, {} rounds, {gates} AND gates, {products} multiplications, {time}", cost.rounds())
}
