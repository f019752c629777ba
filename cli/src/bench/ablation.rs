//! The ablation of the planner's rules: the predicted cost of the queries without a rule, over their cost with it.

use orq_catalog::Value;
use orq_engine::{Engine, ErrorKind, Options, Rule};

use super::benchmark::{Benchmark, NamedQuery};
use super::report::{Figure, geometric_mean, text_heading};
use crate::failure::Result;
use crate::output::Printer;

const BYTES: Figure = Figure { name: "times_the_bytes", scale: 2 };
const ROUNDS: Figure = Figure { name: "times_the_rounds", scale: 2 };
const SECONDS: Figure = Figure { name: "times_the_seconds", scale: 2 };

/// A smaller ratio is printed as 1.00.
const NOTICEABLE_RATIO: f64 = 1.005;

/// What a query is predicted to cost.
struct Prediction {
    bytes: f64,
    rounds: f64,
    seconds: f64,
}

pub fn print_table(
    benchmark: &dyn Benchmark,
    queries: &[NamedQuery],
    options: &Options,
    printer: &mut Printer<'_>,
) -> Result {
    let row_counts = benchmark.row_counts();
    let baseline = predict(benchmark, &row_counts, queries, options, None)?;
    let mut rows = Vec::new();
    for &rule in Rule::ALL {
        let ablated = predict(benchmark, &row_counts, queries, options, Some(rule))?;
        rows.push(compare(rule, queries, &baseline, &ablated));
    }
    let headings = [
        text_heading("without"),
        BYTES.heading(),
        ROUNDS.heading(),
        SECONDS.heading(),
        text_heading("most_bytes"),
        text_heading("refused"),
    ];
    printer.rows(&headings, &rows)
}

/// Plans each query without the `disabled` rule. One that is then past a limit has no prediction.
fn predict(
    benchmark: &dyn Benchmark,
    row_counts: &[(&str, usize)],
    queries: &[NamedQuery],
    options: &Options,
    disabled: Option<Rule>,
) -> Result<Vec<Option<Prediction>>> {
    let mut options = options.clone();
    if let Some(rule) = disabled {
        options.disabled.push(rule);
    }
    let mut engine = Engine::new(&benchmark.schema(), options)?;
    for (table, rows) in row_counts {
        engine.assume_rows(table, *rows)?;
    }
    let mut predictions = Vec::new();
    for query in queries {
        let plan = match engine.explain(&query.sql) {
            Ok(mut plans) => plans.pop(),
            Err(error) if disabled.is_some() && error.kind() == ErrorKind::Refused => None,
            Err(error) => return Err(error.into()),
        };
        predictions.push(plan.map(|plan| Prediction {
            bytes: plan.bytes(),
            rounds: plan.rounds() as f64,
            seconds: plan.seconds(),
        }));
    }
    Ok(predictions)
}

/// Returns a rule's row of the table.
fn compare(
    rule: Rule,
    queries: &[NamedQuery],
    baseline: &[Option<Prediction>],
    ablated: &[Option<Prediction>],
) -> Vec<Value> {
    let mut byte_ratios = Vec::new();
    let mut round_ratios = Vec::new();
    let mut second_ratios = Vec::new();
    let mut refused = Vec::new();
    let mut most_bytes = String::new();
    let mut largest_ratio = NOTICEABLE_RATIO;
    for (index, query) in queries.iter().enumerate() {
        let (Some(with), Some(without)) = (&baseline[index], &ablated[index]) else {
            refused.push(query.name.as_str());
            continue;
        };
        let byte_ratio = without.bytes / with.bytes;
        byte_ratios.push(byte_ratio);
        round_ratios.push(without.rounds / with.rounds);
        second_ratios.push(without.seconds / with.seconds);
        if byte_ratio >= largest_ratio {
            largest_ratio = byte_ratio;
            most_bytes = format!("{}: {byte_ratio:.2}", query.name);
        }
    }
    vec![
        rule.name().into(),
        BYTES.rounded(geometric_mean(&byte_ratios)),
        ROUNDS.rounded(geometric_mean(&round_ratios)),
        SECONDS.rounded(geometric_mean(&second_ratios)),
        most_bytes.into(),
        refused.join(" ").into(),
    ]
}
