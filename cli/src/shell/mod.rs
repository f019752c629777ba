//! `shell`: a SQL prompt on a federation or on files.

mod completion;
mod describe;
mod input;
mod interrupt;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, ValueEnum};
use orq_catalog::Schema;
use orq_engine::{Client, ErrorKind, Session};
use orq_error::excerpt;

use self::input::{Entry, Input};
use crate::failure::{Failure, Result};
use crate::options::read_sql;
use crate::output::{Format, OutputArgs, Printer, print, sized, tell};
use crate::progress::SessionProgress;
use crate::source::SourceArgs;

const HELP: &str = "\
End a statement with a semicolon. EXPLAIN shows a query's plan, and EXPLAIN ANALYZE runs it too.
  \\d [NAME]        list the tables and views, or describe one
  \\timing [on|off] show how long each statement takes, and what the parties sent
  \\format FORMAT   table, csv or json
  \\i FILE          run the statements in a file
  \\q               leave
";

#[derive(Args)]
pub struct ShellArgs {
    /// How results are printed
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    source: SourceArgs,
}

struct Shell {
    session: Box<dyn Session>,
    schema: Schema,
    progress: SessionProgress,
    output: OutputArgs,
    timing: bool,
}

pub fn main(args: ShellArgs) -> Result {
    let is_interactive = std::io::stdin().is_terminal();
    let (schema, mut session): (Schema, Box<dyn Session>) = match args.source.home() {
        Some(home) => {
            let client = Client::open(home, args.source.engine.plan.options())?;
            (client.inner().home().federation().schema().clone(), Box::new(client))
        }
        None => {
            let engine = args.source.local()?;
            (engine.schema().clone(), Box::new(engine))
        }
    };
    if is_interactive {
        interrupt::cancel_on_ctrl_c(session.canceller())?;
    }
    let progress = SessionProgress::watching(&mut *session);
    let output = OutputArgs { format: args.format, output: None, raw: false, stats: None };
    let mut shell = Shell { session, schema, progress, output, timing: is_interactive };
    let history = if is_interactive { history_file(&args.source) } else { None };
    let mut input = Input::new(&shell.schema, history)?;
    if is_interactive {
        tell("Type \\? for help, and \\q to leave.");
    }
    loop {
        let outcome = match input.next()? {
            None => return Ok(()),
            Some(Entry::Command { name, .. }) if matches!(&*name, "q" | "quit") => return Ok(()),
            Some(Entry::Command { name, argument }) => shell.command(&name, &argument),
            Some(Entry::Sql(sql)) => shell.run(&sql),
        };
        match outcome {
            // A person may go on after an error, unless a party has cheated. A script stops at its first error.
            Err(Failure::Error { kind, message }) if is_interactive && kind != ErrorKind::Cheating => {
                tell(format_args!("error: {message}"))
            }
            Err(failure) => return Err(failure),
            Ok(()) => {}
        }
    }
}

fn history_file(source: &SourceArgs) -> Option<PathBuf> {
    match source.home() {
        Some(home) => Some(home.join("history")),
        None => Some(std::env::home_dir()?.join(".orq_sql_history")),
    }
}

impl Shell {
    fn run(&mut self, sql: &str) -> Result {
        let mut printer = Printer::new(&self.output)?;
        printer.prepare(&mut *self.session);
        let mut started = Instant::now();
        let timing = self.timing;
        let show = |answer: orq_engine::Answer| -> Result {
            let seconds = started.elapsed().as_secs_f64();
            printer.answer(&answer)?;
            if timing {
                let sent = sized(answer.stats.bytes_sent.iter().copied().max().unwrap_or(0));
                tell(format!("time: {seconds:.3} s, {} rounds, up to {sent} a party", answer.stats.rounds));
            }
            started = Instant::now();
            Ok(())
        };
        self.progress.stream(&mut *self.session, sql, show)
    }

    fn command(&mut self, name: &str, argument: &str) -> Result {
        match (name, argument) {
            ("?" | "h" | "help", _) => print(HELP)?,
            ("d" | "dt", "") => print(&describe::all(&self.schema))?,
            ("d" | "dt", name) => print(&describe::one(&self.schema, name)?)?,
            ("timing", "" | "on" | "off") => {
                self.timing = if argument.is_empty() { !self.timing } else { argument == "on" };
                tell(if self.timing { "timing is on" } else { "timing is off" });
            }
            ("format", format) => {
                let format = Format::from_str(format, true);
                self.output.format = format.map_err(|_| Failure::invalid("\\format takes table, csv or json"))?;
            }
            ("i", file) if !file.is_empty() => self.run(&read_sql(file.as_ref())?)?,
            _ => {
                let typed = excerpt(format!("{name} {argument}").trim_end());
                return Err(Failure::invalid(format!("\\{typed} is no command: \\? lists them")));
            }
        }
        Ok(())
    }
}
