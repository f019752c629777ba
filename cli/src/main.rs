//! The `orq-sql` command: arguments, output and progress. The other crates do the work.

mod allocator;
mod bench;
mod command;
mod demo;
mod failure;
mod federation;
mod gateway;
mod infer;
#[cfg(test)]
mod manual;
mod options;
mod output;
mod progress;
mod run;
mod shell;
mod source;
mod validate;

use std::process::ExitCode;

use clap::Parser;

use crate::command::Cli;
use crate::failure::Failure;

fn main() -> ExitCode {
    allocator::keep_freed_pages();
    match command::main(Cli::parse()) {
        Ok(()) | Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(Failure::Error { kind, message }) => {
            output::tell(format_args!("error: {message}"));
            ExitCode::from(kind.exit_status())
        }
    }
}
