//! Results go to standard output or a file; notes go to standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use orq_catalog::{SqlType, Value};
use orq_engine::{Answer, Noise, Session};
use orq_error::escape_controls;
use orq_export::{Heading, Rows};
use orq_planner::{Script, Statement};

use crate::failure::{Failure, Result};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How results are printed
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
    /// Write the result to a .csv, .tsv, .json, .parquet or .xlsx file instead
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// In CSV, do not put a ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub raw: bool,
    /// Write one line of JSON for each query: time, rounds, gates, bytes and what was revealed
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
}

impl OutputArgs {
    /// Refuses to write over one of the `inputs`.
    pub fn check_not_among(&self, inputs: impl IntoIterator<Item = PathBuf>) -> Result {
        let written: Vec<PathBuf> =
            self.output.iter().chain(&self.stats).flat_map(|path| path.canonicalize()).collect();
        if written.is_empty() {
            return Ok(());
        }
        match inputs.into_iter().find(|input| input.canonicalize().is_ok_and(|input| written.contains(&input))) {
            Some(input) => Err(Failure::invalid(format!("{} is an input, and is not written over", input.display()))),
            None => Ok(()),
        }
    }

    /// Refuses `--output` unless the statements give exactly one result. Bad SQL is left for its runner to report.
    pub fn expect_results_of(&self, sql: &str) -> Result {
        if self.output.is_none() {
            return Ok(());
        }
        let Ok(script) = Script::parse(sql) else { return Ok(()) };
        match script.statements.iter().filter(|statement| matches!(statement, Statement::Query(_))).count() {
            1 => Ok(()),
            count => Err(Failure::invalid(format!("--output holds the result of one query, and there are {count}"))),
        }
    }
}

pub struct Printer<'a> {
    args: &'a OutputArgs,
    stats: Option<StatsFile<'a>>,
}

/// The file that `--stats` names.
struct StatsFile<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Printer<'a> {
    /// Fails now, before any work, if a file cannot be written.
    pub fn new(args: &'a OutputArgs) -> Result<Printer<'a>> {
        if let Some(path) = &args.output {
            orq_export::check_path(path)?;
        }
        let mut stats = None;
        if let Some(path) = &args.stats {
            let file = File::create(path)
                .map_err(|why| Failure::invalid(format!("cannot write {}: {why}", path.display())))?;
            stats = Some(StatsFile { path, file });
        }
        Ok(Printer { args, stats })
    }

    /// Has the session leave its results packed if they are written in batches. Otherwise all their values are held, and
    /// must count against the memory limit.
    pub fn prepare(&self, session: &mut dyn Session) {
        session.read_in_batches(match &self.args.output {
            Some(path) => orq_export::is_written_in_batches(path),
            None => self.args.format != Format::Table,
        });
    }

    pub fn answer(&mut self, answer: &Answer) -> Result {
        self.stats(&answer.stats.to_json())?;
        match (&answer.explanation, self.args.format) {
            (Some(explanation), Format::Json) => print(&format!("{}\n", explanation.json().trim_end())),
            (Some(explanation), _) => print(&explanation.text()),
            (None, _) => {
                let columns = headings(answer);
                let noise = answer.noise.as_ref();
                match &answer.packed {
                    Some(packed) => {
                        self.write(&columns, Rows::InBatches(&|index| packed.batch(index)), packed.count(), noise)
                    }
                    None => self.write(&columns, Rows::Whole(&answer.rows), answer.rows.len(), noise),
                }
            }
        }
    }

    pub fn rows(&mut self, columns: &[Heading], rows: &[Vec<Value>]) -> Result {
        self.write(columns, Rows::Whole(rows), rows.len(), None)
    }

    fn write(&self, columns: &[Heading], rows: Rows<'_>, count: usize, noise: Option<&Noise>) -> Result {
        let raw = self.args.raw;
        if let Some(path) = &self.args.output {
            for text in orq_export::write_file(path, columns, rows, raw)? {
                note(text);
            }
            note(format!("wrote {} to {}", counted(count, "row"), path.display()));
            return Ok(());
        }
        match self.args.format {
            Format::Table => print(&orq_export::table(columns, &rows.whole())),
            Format::Json => {
                let noise = noise.map(|noise| ("noise", noise.to_json()));
                orq_export::json(columns, rows, noise.as_slice(), print)
            }
            Format::Csv => {
                for text in orq_export::csv_notes(columns, rows, raw) {
                    note(text);
                }
                if io::stdout().is_terminal() {
                    orq_export::csv(columns, rows, raw, |text| print(&orq_export::for_terminal(text)))
                } else {
                    orq_export::csv(columns, rows, raw, print)
                }
            }
        }
    }

    pub fn stats(&mut self, json: &str) -> Result {
        let Some(StatsFile { path, file }) = &mut self.stats else { return Ok(()) };
        writeln!(file, "{}", json.trim_end())
            .map_err(|why| Failure::failed(format!("cannot write {}: {why}", path.display())))
    }
}

pub fn headings(answer: &Answer) -> Vec<Heading> {
    answer.columns.iter().map(|column| (column.name.clone(), column.ty)).collect()
}

/// Unlike `print!`, this does not panic when the reader has gone.
pub fn print(text: &str) -> Result {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).map_err(Failure::of_standard_output)?;
    out.flush().map_err(Failure::of_standard_output)
}

pub fn note(text: impl Display) {
    tell(format_args!("note: {text}"));
}

/// Writes a line on standard error. If that is closed, there is nobody left to tell.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Spells a size, such as `12.3 MB`.
pub fn sized(bytes: u64) -> String {
    orq_planner::spelled_bytes(bytes as f64)
}

/// Spells a count, such as `1 row` or `12,000 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

/// Lays out rows of text as a table for a person.
pub fn listing<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let columns = headings.map(|name| (name.to_owned(), SqlType::Text { max_bytes: u32::MAX }));
    let row = |cells: [String; N]| cells.iter().map(|cell| Value::from(&*escape_controls(cell))).collect();
    orq_export::table(&columns, &rows.into_iter().map(row).collect::<Vec<_>>())
}
