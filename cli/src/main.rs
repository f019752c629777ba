//! The `orq-sql` command: arguments, output and progress. The other crates do the work.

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

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use mimalloc::MiMalloc;
use orq_engine::CountingAllocator;
use orq_server::allocator;

use crate::command::Cli;
use crate::failure::Failure;

#[global_allocator]
static ALLOCATOR: CountingAllocator<MiMalloc> = CountingAllocator(MiMalloc);

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    allocator::set_purge_delay(has_memory_limit(&matches));
    match command::main(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())) {
        Ok(()) | Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(Failure::Error { kind, message }) => {
            output::tell(format_args!("error: {message}"));
            ExitCode::from(kind.exit_status())
        }
    }
}

fn has_memory_limit(matches: &ArgMatches) -> bool {
    match matches.subcommand() {
        Some((_, inner)) => has_memory_limit(inner),
        None => matches.ids().any(|id| id == "memory_limit"),
    }
}
