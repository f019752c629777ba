//! What the benchmarks share: running named queries, and pricing the planner's rules on them.

pub mod federated;
pub mod tpch;
pub mod workloads;
mod worth;

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use orq_catalog::{Decimal, SqlType, Value};
use orq_engine::{Answer, Engine, Stats};

use crate::failure::{Failure, Result};
use crate::options::EngineArgs;
use crate::output::{OutputArgs, Printer, note, tell};
use crate::progress::Progress;

trait Benchmark {
    fn schema(&self) -> String;
    /// Each query's name and text.
    fn queries(&self) -> Vec<(String, String)>;
    fn row_counts(&self) -> Vec<(&'static str, usize)>;
    /// Writes the tables and `schema.sql`.
    fn generate(&self, dir: &Path) -> io::Result<()>;
    /// Whether the answer is the published one, if there is one.
    fn check(&self, _query: &str, _answer: &Answer) -> Option<std::result::Result<(), String>> {
        None
    }
}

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

/// Writes a benchmark's tables, schema and queries.
fn generate(benchmark: &dyn Benchmark, dir: &Path) -> Result {
    let folder = dir.join("queries");
    let queries = benchmark.queries();
    let file = |name: &str| folder.join(name).with_extension("sql");
    let write = || -> std::io::Result<()> {
        benchmark.generate(dir)?;
        std::fs::write(dir.join("schema.sql"), benchmark.schema())?;
        std::fs::create_dir_all(&folder)?;
        for (name, sql) in queries.iter() {
            std::fs::write(file(name), sql)?;
        }
        Ok(())
    };
    write().map_err(|why| Failure::invalid(format!("cannot write into {}: {why}", dir.display())))?;
    let dir = dir.display();
    let first = file(&queries[0].0);
    note(format!("now try: orq-sql run --schema {dir}/schema.sql --data {dir} -f {}", first.display()));
    Ok(())
}

fn bench(benchmark: &dyn Benchmark, args: &BenchArgs) -> Result {
    let queries = chosen(benchmark.queries(), &args.only)?;
    let options = args.engine.options()?;
    let mut printer = Printer::new(&args.output)?;
    if args.rules {
        return worth::print_table(benchmark, &queries, &options, &mut printer);
    }
    let scratch =
        tempfile::tempdir().map_err(|why| Failure::failed(format!("cannot make a folder for data: {why}")))?;
    let data = match &args.data {
        Some(data) => crate::options::folder(data)?,
        None => benchmark.generate(scratch.path()).map(|()| scratch.path()).map_err(Failure::failed)?,
    };
    let mut measured = Vec::new();
    let mut wrong = Vec::new();
    for (name, sql) in queries {
        let mut engine = Engine::new(&benchmark.schema(), options.clone())?;
        engine.use_folder(data);
        let progress = Progress::watching(&mut engine);
        let answers = engine.run(&sql.repeat(1 + usize::from(args.warm)));
        progress.clear();
        let Some(answer) = answers?.pop() else { continue };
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
        measured.push((name, figures(&answer.stats)));
    }
    print_figures(&measured, &mut printer)?;
    if wrong.is_empty() { Ok(()) } else { Err(Failure::failed(format!("wrong answers to {}", wrong.join(", ")))) }
}

/// A query that is named by a number may be asked for by it alone.
fn chosen(queries: Vec<(String, String)>, only: &[String]) -> Result<Vec<(String, String)>> {
    let find = |wanted: &String| {
        let is_wanted = |name: &str| name.eq_ignore_ascii_case(wanted) || name.strip_prefix('q') == Some(wanted);
        queries.iter().find(|(name, _)| is_wanted(name)).cloned().ok_or_else(|| {
            let names = Vec::from_iter(queries.iter().map(|(name, _)| name.as_str())).join(", ");
            Failure::invalid(format!("there is no query {wanted}; the queries are {names}"))
        })
    };
    if only.is_empty() { Ok(queries) } else { only.iter().map(find).collect() }
}

/// Each figure's heading, and its digits after the point.
const FIGURES: [(&str, u32); 5] =
    [("seconds", 2), ("cpu_seconds", 2), ("rounds", 0), ("mb_a_party", 2), ("bytes_a_row_and_party", 1)];

fn figures(stats: &Stats) -> [f64; 5] {
    let bytes = stats.bytes_sent.iter().sum::<u64>() as f64 / stats.bytes_sent.len().max(1) as f64;
    [stats.seconds, stats.cpu_seconds, stats.rounds as f64, bytes / 1e6, bytes / stats.input_rows.max(1) as f64]
}

fn print_figures(measured: &[(String, [f64; 5])], printer: &mut Printer<'_>) -> Result {
    let row = |name: &str, figure: &dyn Fn(usize) -> Option<f64>| {
        let shown =
            FIGURES.iter().enumerate().map(|(at, &(_, digits))| figure(at).map(|it| rounded(it, digits)).into());
        Vec::from_iter([name.into()].into_iter().chain(shown))
    };
    let column = |at: usize| measured.iter().map(move |(_, figures)| figures[at]);
    let mut rows = Vec::from_iter(measured.iter().map(|(name, figures)| row(name, &|at| Some(figures[at]))));
    rows.push(row("total", &|at| (at + 1 < FIGURES.len()).then(|| column(at).sum())));
    rows.push(row("geometric mean", &|at| Some(geometric_mean(column(at)))));
    let numbers = FIGURES.iter().map(|&(name, scale)| (name.to_owned(), SqlType::Decimal { precision: 18, scale }));
    printer.rows(&Vec::from_iter([("query".to_owned(), NAME)].into_iter().chain(numbers)), &rows)
}

const NAME: SqlType = SqlType::Text { max_bytes: 256 };

fn rounded(number: f64, digits: u32) -> Value {
    Decimal::new((number * 10f64.powi(digits as i32)).round() as i64, digits).into()
}

fn geometric_mean(numbers: impl Iterator<Item = f64>) -> f64 {
    let (count, logs) = numbers.fold((0, 0.0), |(count, logs), number| (count + 1, logs + number.ln()));
    (logs / f64::from(count.max(1))).exp()
}
