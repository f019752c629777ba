//! What each planner rule is worth: the predicted cost of the queries without it, over their cost with it.

use orq_catalog::SqlType;
use orq_engine::{Engine, ErrorKind, Options, Rule};

use super::{Benchmark, NAME, geometric_mean, rounded};
use crate::failure::Result;
use crate::output::Printer;

/// Bytes, rounds and seconds, or nothing if the query is past a limit.
type Cost = Option<[f64; 3]>;

pub fn print_table(
    benchmark: &dyn Benchmark,
    queries: &[(String, String)],
    options: &Options,
    printer: &mut Printer<'_>,
) -> Result {
    let row_counts = benchmark.row_counts();
    let costs = |without: Option<Rule>| -> Result<Vec<Cost>> {
        let mut options = options.clone();
        options.disabled.extend(without);
        let mut engine = Engine::new(&benchmark.schema(), options)?;
        for (table, rows) in row_counts.iter() {
            engine.assume_rows(table, *rows)?;
        }
        let cost = |(_, sql): &(String, String)| match engine.explain(sql) {
            Ok(plans) => Ok(plans.last().map(|plan| [plan.bytes(), plan.rounds() as f64, plan.seconds()])),
            Err(error) if without.is_some() && error.kind() == ErrorKind::Refused => Ok(None),
            Err(error) => Err(error.into()),
        };
        queries.iter().map(cost).collect()
    };
    let best = costs(None)?;
    let mut rows = Vec::new();
    for &rule in Rule::ALL {
        let mut ratios = Vec::new();
        let mut refused = Vec::new();
        for (((name, _), with), without) in queries.iter().zip(&best).zip(costs(Some(rule))?) {
            match with.zip(without) {
                Some((with, without)) => ratios.push((name.as_str(), [0, 1, 2].map(|at| without[at] / with[at]))),
                None => refused.push(name.as_str()),
            }
        }
        let mean = |at: usize| rounded(geometric_mean(ratios.iter().map(|(_, ratio)| ratio[at])), 2);
        let most = ratios.iter().filter(|(_, ratio)| ratio[0] >= 1.005).max_by(|a, b| a.1[0].total_cmp(&b.1[0]));
        let most = most.map(|(name, ratio)| format!("{name}: {:.2}", ratio[0])).unwrap_or_default();
        rows.push(vec![rule.name().into(), mean(0), mean(1), mean(2), most.into(), refused.join(" ").into()]);
    }
    let ratio = SqlType::Decimal { precision: 18, scale: 2 };
    let columns = [
        ("without", NAME),
        ("times_the_bytes", ratio),
        ("times_the_rounds", ratio),
        ("times_the_seconds", ratio),
        ("most_bytes", NAME),
        ("refused", NAME),
    ];
    printer.rows(&columns.map(|(name, ty)| (name.to_owned(), ty)), &rows)
}
