//! The top level of the command line: its grammar, and which function serves each command.

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Result;
use crate::{bench, demo, federation, gateway, infer, output, run, shell, validate};

const EXIT_STATUSES: &str = "Exit status: 0 done, 1 the run failed, 2 bad usage, SQL, schema or data, \
                             3 refused by a policy or a limit, 4 a party was caught cheating.";

#[derive(Parser)]
#[command(version, about, after_help = EXIT_STATUSES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show a made-up pay-gap study of three employers, and what a party sees of it
    Demo(demo::DemoArgs),
    /// Run SQL over files, with all parties inside this process
    Run(run::RunArgs),
    /// Tell what a query would cost and reveal, without reading a value
    Explain(run::ExplainArgs),
    #[command(flatten)]
    Federation(federation::Command),
    /// Open a SQL prompt, on a federation or on files
    Shell(shell::ShellArgs),
    /// Serve PostgreSQL's clients on this machine, from a federation or from files
    Gateway(gateway::GatewayArgs),
    /// Propose a CREATE TABLE for a file
    Infer(infer::InferArgs),
    /// Check files against the schema and list their faults, sending nothing
    Validate(validate::ValidateArgs),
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

pub fn main(cli: Cli) -> Result {
    match cli.command {
        Command::Demo(args) => demo::main(args),
        Command::Run(args) => run::run(args),
        Command::Explain(args) => run::explain(args),
        Command::Federation(command) => federation::main(command),
        Command::Shell(args) => shell::main(args),
        Command::Infer(args) => infer::main(args),
        Command::Validate(args) => validate::main(args),
        Command::Tpch(command) => bench::tpch::main(command),
        Command::Workloads(command) => bench::workloads::main(command),
        Command::Federated(command) => bench::federated::main(command),
        Command::Rules => run::rules(),
        Command::Gateway(args) => gateway::main(args),
        Command::Completions { shell } => completions(shell),
    }
}

fn completions(shell: clap_complete::Shell) -> Result {
    // The generator panics if it cannot write, so it does not get standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    output::print(&String::from_utf8_lossy(&script))
}
