//! Writes or runs a [`Benchmark`]: the `gen` and `bench` of `tpch` and `workloads`.

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use orq_catalog::Value;
use orq_engine::federation::files::folder;
use orq_engine::{Engine, Stats};

use super::ablation;
use super::benchmark::{Benchmark, NamedQuery, scratch_folder, select_queries, unwritable};
use super::report::{Figure, geometric_mean, mean_bytes_sent, text_heading};
use crate::failure::{Failure, Result};
use crate::options::EngineArgs;
use crate::output::{OutputArgs, Printer, note, tell};
use crate::progress::SessionProgress;

const FIGURES: [Figure; 5] = [
    Figure { name: "seconds", scale: 2 },
    Figure { name: "cpu_seconds", scale: 2 },
    Figure { name: "rounds", scale: 0 },
    Figure { name: "mb_a_party", scale: 2 },
    Figure { name: "bytes_a_row_and_party", scale: 1 },
];

#[derive(Args)]
pub struct BenchArgs {
    /// Run only these queries
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Use the files that `gen` wrote at this size, instead of making them anew
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Measure each query's second run, which finds its permutations stored
    #[arg(long)]
    warm: bool,
    /// Run nothing, and print how much more each planner rule's absence is predicted to cost
    #[arg(long, conflicts_with_all = ["warm", "data", "stats"])]
    rules: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

/// What one query cost, in the order of [`FIGURES`].
struct Measurement {
    query: String,
    figures: [f64; 5],
}

/// Writes a benchmark's tables, schema and queries.
pub fn generate(benchmark: &dyn Benchmark, dir: &Path) -> Result {
    let queries = benchmark.queries();
    write_files(benchmark, &queries, dir).map_err(|why| unwritable(dir, why))?;
    let first = query_path(dir, &queries[0]);
    let dir = dir.display();
    note(format!("now try: orq-sql run --schema {dir}/schema.sql --data {dir} -f {}", first.display()));
    Ok(())
}

fn write_files(benchmark: &dyn Benchmark, queries: &[NamedQuery], dir: &Path) -> io::Result<()> {
    benchmark.generate(dir)?;
    std::fs::write(dir.join("schema.sql"), benchmark.schema())?;
    std::fs::create_dir_all(dir.join("queries"))?;
    for query in queries {
        std::fs::write(query_path(dir, query), &query.sql)?;
    }
    Ok(())
}

fn query_path(dir: &Path, query: &NamedQuery) -> PathBuf {
    dir.join("queries").join(&query.name).with_extension("sql")
}

pub fn bench(benchmark: &dyn Benchmark, args: &BenchArgs) -> Result {
    let queries = select_queries(benchmark.queries(), &args.only)?;
    let options = args.engine.options()?;
    let mut printer = Printer::new(&args.output)?;
    if args.rules {
        return ablation::print_table(benchmark, &queries, &options, &mut printer);
    }
    let scratch = scratch_folder()?;
    let data = match &args.data {
        Some(data) => folder(data)?,
        None => {
            benchmark.generate(scratch.path()).map_err(Failure::failed)?;
            scratch.path()
        }
    };
    let runs = if args.warm { 2 } else { 1 };
    let mut measurements = Vec::new();
    let mut wrong = Vec::new();
    for NamedQuery { name, sql } in queries {
        let mut engine = Engine::new(&benchmark.schema(), options.clone())?;
        engine.use_folder(data);
        let progress = SessionProgress::watching(&mut engine);
        let mut answers = progress.after(engine.run(&sql.repeat(runs)))?;
        let Some(answer) = answers.pop() else { continue };
        printer.stats(&answer.stats.to_json())?;
        let verdict = match benchmark.check(&name, &answer) {
            None => String::new(),
            Some(Ok(())) => ", and gave the published answer".to_owned(),
            Some(Err(why)) => {
                wrong.push(name.clone());
                format!(", and is WRONG: {why}")
            }
        };
        tell(format_args!("{name} took {:.2} s{verdict}", answer.stats.seconds));
        measurements.push(Measurement { query: name, figures: figures(&answer.stats) });
    }
    print_measurements(&measurements, &mut printer)?;
    if !wrong.is_empty() {
        return Err(Failure::failed(format!("wrong answers to {}", wrong.join(", "))));
    }
    Ok(())
}

fn figures(stats: &Stats) -> [f64; 5] {
    let bytes = mean_bytes_sent(stats);
    [stats.seconds, stats.cpu_seconds, stats.rounds as f64, bytes / 1e6, bytes / stats.input_rows.max(1) as f64]
}

fn print_measurements(measurements: &[Measurement], printer: &mut Printer<'_>) -> Result {
    let mut headings = vec![text_heading("query")];
    let mut rows = Vec::from_iter(measurements.iter().map(|measurement| vec![Value::from(&*measurement.query)]));
    let mut totals = vec![Value::from("total")];
    let mut means = vec![Value::from("geometric mean")];
    for (index, figure) in FIGURES.iter().enumerate() {
        headings.push(figure.heading());
        let column = Vec::from_iter(measurements.iter().map(|measurement| measurement.figures[index]));
        for (row, number) in rows.iter_mut().zip(&column) {
            row.push(figure.rounded(*number));
        }
        // The last figure is a ratio, whose sum would mean nothing.
        let is_ratio = index + 1 == FIGURES.len();
        totals.push(if is_ratio { Value::Null } else { figure.rounded(column.iter().sum()) });
        means.push(figure.rounded(geometric_mean(&column)));
    }
    rows.push(totals);
    rows.push(means);
    printer.rows(&headings, &rows)
}
