//! The `orq-sql` command: arguments, output and progress. The work is the other crates'.

mod allocator;
mod bench;
mod demo;
mod failure;
mod federation;
mod files;
mod gateway;
#[cfg(test)]
mod manual;
mod options;
mod output;
mod progress;
mod run;
mod source;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXIT_STATUSES: &str = "Exit status: 0 done, 1 the run failed, 2 bad usage, SQL, schema or data, \
                             3 refused by a policy or a limit, 4 a party was caught cheating.";

#[derive(Parser)]
#[command(version, about, after_help = EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show a made-up pay-gap study of three employers, and what a party sees of it
    Demo,
    /// Run SQL over files, with all parties inside this process
    Run(run::RunArgs),
    /// Tell what a query would cost and reveal, without reading a value
    Explain(run::ExplainArgs),
    #[command(flatten)]
    Federation(federation::Command),
    /// Serve PostgreSQL's clients on this machine, from a federation or from files
    Gateway(gateway::GatewayArgs),
    /// Propose a CREATE TABLE for a file
    Infer(files::InferArgs),
    /// Check files against the schema and list their faults, sending nothing
    Validate(files::ValidateArgs),
    /// Generate or run the TPC-H benchmark
    #[command(subcommand)]
    Tpch(bench::tpch::Command),
    /// Generate or run example queries from medicine, credit and competition
    #[command(subcommand)]
    Workloads(bench::workloads::Command),
    /// Generate or run the queries that systems with online owners measure
    #[command(subcommand)]
    Federated(bench::federated::Command),
    /// List the planner's rules, by the names that --disable takes
    Rules,
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell that will load the script
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    allocator::keep_freed_pages();
    let outcome = match Cli::parse().command {
        Command::Demo => demo::main(),
        Command::Run(args) => run::run(args),
        Command::Explain(args) => run::explain(args),
        Command::Federation(command) => federation::main(command),
        Command::Infer(args) => files::infer(args),
        Command::Validate(args) => files::validate(args),
        Command::Tpch(command) => bench::tpch::main(command),
        Command::Workloads(command) => bench::workloads::main(command),
        Command::Federated(command) => bench::federated::main(command),
        Command::Rules => run::rules(),
        Command::Gateway(args) => gateway::main(args),
        Command::Completions { shell } => completions(shell),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    if failure.status != 0 {
        output::tell(format_args!("error: {}", failure.message));
    }
    ExitCode::from(failure.status)
}

fn completions(shell: clap_complete::Shell) -> failure::Result {
    // The generator panics if it cannot write, so it does not get standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    output::print(&String::from_utf8_lossy(&script))
}
