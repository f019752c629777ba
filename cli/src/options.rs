//! Groups of options that several commands share.

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::Args;
use orq_catalog::{DEFAULT_TEXT_BYTES, Decimal, MAX_SQL_BYTES, MAX_TEXT_BYTES, Schema, Table, closest};
use orq_cost::Network;
use orq_engine::federation::files::folder;
use orq_engine::federation::units::size;
use orq_engine::{Engine, Options, Rule, Scheme, SortChoice};
use orq_error::excerpt;
use orq_ingest::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};

use crate::failure::{Failure, Result};

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct SqlArgs {
    /// Statements, with semicolons between them
    #[arg(value_name = "SQL")]
    sql: Option<String>,
    /// Read the statements from a file, or with - from standard input
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

impl SqlArgs {
    pub fn read(&self) -> Result<String> {
        match &self.file {
            Some(path) => read_sql(path),
            None => Ok(self.sql.clone().unwrap_or_default()),
        }
    }
}

#[derive(Args)]
pub struct SchemaArgs {
    /// The public schema: CREATE TABLE and CREATE VIEW statements
    #[arg(long, value_name = "FILE")]
    pub schema: PathBuf,
    /// The size of a TEXT column, in bytes
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TEXT_BYTES)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_TEXT_BYTES)))]
    pub text_bytes: u32,
}

impl SchemaArgs {
    pub fn engine(&self, mut options: Options, read: &ReadArgs) -> Result<Engine> {
        options.read = read.options();
        self.engine_with(options)
    }

    pub fn engine_with(&self, mut options: Options) -> Result<Engine> {
        options.text_bytes = self.text_bytes;
        let schema = read_sql(&self.schema)?;
        let mut without_policy = options.clone();
        without_policy.policy = None;
        // An error names the schema's file only if it remains without the policy.
        Engine::new(&schema, options).map_err(|error| match Engine::new(&schema, without_policy) {
            Ok(_) => error.into(),
            Err(in_schema) => Failure::from(in_schema).in_file(&self.schema),
        })
    }
}

#[derive(Args)]
pub struct PolicyArgs {
    /// The owners' rules, for an analyst named `analyst`. Without them any query runs, and nothing else is revealed
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
}

impl PolicyArgs {
    pub fn added_to(&self, mut options: Options) -> Result<Options> {
        options.policy = self.policy.as_deref().map(read_sql).transpose()?;
        Ok(options)
    }
}

/// What an analyst may choose.
#[derive(Args)]
#[command(next_help_heading = "Planning")]
pub struct PlanArgs {
    /// What the planner optimises for: auto, lan, wan, or a one-way delay and a rate such as 20ms,100Mbit. With auto, a
    /// federation plans for the links that its parties have measured
    #[arg(long, value_name = "PROFILE", default_value = "auto")]
    pub network: Network,
    /// How rows are sorted: auto, quick, radix or network. With the last two, traffic follows from public facts alone,
    /// byte for byte
    #[arg(long, value_name = "ALGORITHM", default_value = "auto")]
    pub sort: SortChoice,
    /// Turn planner rules off; `orq-sql rules` lists them
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    pub disable: Vec<Rule>,
}

impl PlanArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.network = self.network;
        options.sort = self.sort;
        options.disabled.clone_from(&self.disable);
        options
    }
}

#[derive(Args)]
#[command(next_help_heading = "Protocol")]
pub struct ProtocolArgs {
    #[arg(long, value_name = "NAME", default_value = Scheme::default().name())]
    #[arg(help = format!("The protocol that the parties run: {}", Scheme::NAMES.join(", ")))]
    protocol: String,
    /// How many parties compute under the dealer protocol, from 2 to 8
    #[arg(long, value_name = "N")]
    parties: Option<usize>,
}

impl ProtocolArgs {
    pub fn scheme(&self) -> Result<Scheme> {
        Scheme::new(&self.protocol, self.parties).map_err(Failure::invalid)
    }
}

#[derive(Args)]
pub struct EngineArgs {
    #[command(flatten)]
    protocol: ProtocolArgs,
    #[command(flatten)]
    pub plan: PlanArgs,
    /// The owners stay online and compute on their own rows
    #[arg(long, help_heading = "Planning")]
    federated: bool,
    /// What planning and all parties of this process may need together, such as 16GB [default: the machine's memory]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Planning")]
    memory_limit: Option<u64>,
    /// The folder for what does not fit the memory limit [default: the system's folder for temporary files]
    #[arg(long, value_name = "DIR", help_heading = "Planning")]
    temp_dir: Option<PathBuf>,
    /// Run every plan in blocks of so many rows, and spill them all
    #[arg(long, hide = true)]
    block_rows: Option<NonZero<usize>>,
}

impl EngineArgs {
    pub fn options(&self) -> Result<Options> {
        let mut options = self.plan.options();
        options.protocol = self.protocol.scheme()?;
        options.federated = self.federated;
        options.memory_limit = self.memory_limit;
        options.temp_dir = self.temp_dir.as_deref().map(folder).transpose()?.map(PathBuf::from);
        options.block_rows = self.block_rows;
        Ok(options)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Reading files (each is taken from the file when it leaves one reading)")]
pub struct ReadArgs {
    /// The text's encoding, such as utf-8, utf-16le, windows-1252 or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<TextEncoding>,
    /// What separates fields: comma, semicolon, tab, bar, space or one punctuation character
    #[arg(long, value_name = "NAME")]
    separator: Option<Separator>,
    /// What comes before a fraction: point or comma
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,
    /// How a date such as 03/04/2024 is read: dmy or mdy
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// A recipe for every file, in place of the NAME.toml beside each NAME.ext
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
}

impl ReadArgs {
    pub fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.encoding = self.encoding;
        options.separator = self.separator;
        options.decimal_mark = self.decimal_mark;
        options.date_order = self.date_order;
        options.sheet.clone_from(&self.sheet);
        options.recipe.clone_from(&self.recipe);
        options
    }
}

/// Reads a file of SQL or other text in UTF-8, or in UTF-16 as Windows saves it. `-` is standard input.
pub fn read_sql(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = read_bounded(path).map_err(|why| Failure::invalid(format!("cannot read {name}: {why}")))?;
    if bytes.len() > MAX_SQL_BYTES {
        return Err(Failure::refused(format!("{name} is past the limit of {MAX_SQL_BYTES} bytes of SQL")));
    }
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.ok_or_else(|| Failure::invalid(format!("{name} is not text in UTF-8: save it in that encoding")))
}

/// Reads at most one byte more than SQL may have.
fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_SQL_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn utf16(bytes: &[u8], code_unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks::<2>() else { return None };
    String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(code_unit))).ok()
}

/// Returns the table of exactly this name, or else the first whose name differs only in case.
pub fn table_named<'a>(schema: &'a Schema, name: &str) -> Result<&'a Table> {
    if let Some((_, table)) = schema.table(name) {
        return Ok(table);
    }
    if let Some(table) = schema.tables.iter().find(|table| table.name.to_lowercase() == name.to_lowercase()) {
        return Ok(table);
    }
    let near = closest(name, schema.tables.iter().map(|table| table.name.as_str()));
    let help = near.map(|near| format!("; did you mean {}?", excerpt(near))).unwrap_or_default();
    Err(Failure::invalid(format!("the schema has no table {}{help}", excerpt(name))))
}

/// Parses a count such as `5000`, `5_000`, `5e3`, `5k` or `1.5M`.
pub fn row_count(text: &str) -> std::result::Result<usize, String> {
    let number = text.trim().to_lowercase().replace('_', "").replace('k', "e3").replace('m', "e6");
    let whole = number.parse::<Decimal>().ok().and_then(|number| number.rescale(0));
    whole
        .and_then(|whole| whole.units.try_into().ok())
        .ok_or_else(|| "expected a count such as 5000, 5k or 1.5M".into())
}
