//! `proposal`: an analyst asks, each owner rules, and the analyst runs what was approved.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::{Args, Subcommand};
use orq_catalog::{MICROS_PER_DAY, parse_date, parse_timestamp};
use orq_engine::Client;
use orq_engine::federation::{Approval, Period, Proposal, ProposalId, QueryReview, Review, Ruling};
use orq_error::excerpt;
use serde_json::json;

use super::analyst::print_detached;
use super::home::HomeArgs;
use super::report::{ReportFormat, escaped_lines, time};
use crate::failure::{Failure, Result};
use crate::options::{PlanArgs, SqlArgs};
use crate::output::{OutputArgs, Printer, listing, note, print, tell};
use crate::progress::{ClientProgress, SessionProgress};

#[derive(Subcommand)]
pub enum Command {
    /// Ask the owners to approve a query or a script, or a template with $parameters. Prints the proposal's id
    New {
        #[command(flatten)]
        sql: SqlArgs,
        #[command(flatten)]
        home: HomeArgs,
        /// Declare $NAME, such as from:DATE or 'zip:VARCHAR(5)'
        #[arg(long, value_name = "NAME:TYPE", value_parser = pair::<':'>)]
        param: Vec<(String, String)>,
        /// The analysts who may run it, each with runs of its own [default: this analyst]
        #[arg(long = "for", value_name = "NAMES", value_delimiter = ',')]
        analysts: Vec<String>,
    },
    /// List the proposals and the rulings on them
    List {
        #[command(flatten)]
        home: HomeArgs,
        /// How it is printed
        #[arg(long, value_enum, default_value = "table")]
        format: ReportFormat,
    },
    /// Show a proposal's SQL, what it uses and reveals, and its cost
    Show(ProposalArgs),
    /// Sign this owner's approval, for the proposal's analysts alone
    Approve {
        #[command(flatten)]
        target: ProposalArgs,
        /// How often each of its analysts may run it
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        runs: u32,
        /// Renew the runs in each day, week or month of the calendar, in UTC
        #[arg(long, value_name = "PERIOD")]
        per: Option<Period>,
        /// The last day on which it may run, or a moment such as '2031-05-17 12:00', in UTC
        #[arg(long, value_name = "DATE", value_parser = last_second)]
        until: u64,
        /// Let it show rows that this owner's thresholds would withhold
        #[arg(long)]
        waive_thresholds: bool,
    },
    /// Sign this owner's refusal
    Decline {
        #[command(flatten)]
        target: ProposalArgs,
        /// What the analyst is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Take this owner's approval back
    Revoke(ProposalArgs),
    /// Run a proposal, which uses up one of its approved runs
    Run(Box<RunArgs>),
    /// Remove one of this analyst's proposals, with its approvals
    Delete(ProposalArgs),
}

#[derive(Args)]
pub struct ProposalArgs {
    /// What `proposal new` printed
    id: ProposalId,
    #[command(flatten)]
    home: HomeArgs,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    target: ProposalArgs,
    /// The value of $NAME, without SQL's quotes
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<'='>)]
    param: Vec<(String, String)>,
    /// Print the plan or the refusal, and use up no run
    #[arg(long, conflicts_with_all = ["detach", "output"])]
    explain: bool,
    /// Print each query's job id and do not wait; `orq-sql fetch` gets the result
    #[arg(long, conflicts_with_all = ["format", "output", "raw", "stats"])]
    detach: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    plan: PlanArgs,
}

/// Parses a name and what follows its mark, such as `from:DATE`.
fn pair<const MARK: char>(text: &str) -> std::result::Result<(String, String), String> {
    let (name, rest) = text.split_once(MARK).ok_or(format!("a `{MARK}` must follow the name"))?;
    Ok((name.trim_start_matches('$').into(), rest.into()))
}

fn by_name(pairs: Vec<(String, String)>) -> Result<BTreeMap<String, String>> {
    let mut named = BTreeMap::new();
    for (name, rest) in pairs {
        if named.insert(name.clone(), rest).is_some() {
            return Err(Failure::invalid(format!("--param {} is given twice", excerpt(&name))));
        }
    }
    Ok(named)
}

/// Parses `--until` into the last second, since 1970, that it allows.
fn last_second(text: &str) -> std::result::Result<u64, String> {
    let end_of_day = parse_date(text).map(|days| (i64::from(days) + 1) * MICROS_PER_DAY - 1);
    let micros = end_of_day.or_else(|| parse_timestamp(text)).ok_or("write 2031-05-17 or '2031-05-17 12:00'")?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
    match u64::try_from(micros / 1_000_000) {
        Ok(until) if until >= now => Ok(until),
        _ => Err("that has passed".into()),
    }
}

pub fn main(command: Command) -> Result {
    match command {
        Command::New { sql, home, param, analysts } => {
            let id = home.client()?.propose(&sql.read()?, by_name(param)?, analysts.into_iter().collect())?;
            note(format!("an owner reads it with: orq-sql proposal show --home DIR {id}"));
            print(&format!("{id}\n"))
        }
        Command::List { home, format } => list(&home, format),
        Command::Show(ProposalArgs { id, home }) => print(&describe(&home.client()?.review(id)?)),
        Command::Approve { target, runs, per, until, waive_thresholds } => {
            let approval = Approval { runs, per, until, waives_thresholds: waive_thresholds };
            rule(&target, Ruling::Approved(approval), "approved")
        }
        Command::Decline { target, reason } => {
            rule(&target, Ruling::Declined { reason: reason.unwrap_or_default() }, "declined")
        }
        Command::Revoke(target) => rule(&target, Ruling::Revoked, "revoked the approval of"),
        Command::Run(args) => run(*args),
        Command::Delete(ProposalArgs { id, home }) => {
            home.client()?.delete_proposal(id)?;
            tell(format!("deleted proposal {id}"));
            Ok(())
        }
    }
}

/// Signs this owner's ruling. `verb` tells the owner what it has done.
fn rule(target: &ProposalArgs, ruling: Ruling, verb: &str) -> Result {
    let ProposalArgs { id, home } = target;
    let mut client = home.client()?;
    ClientProgress::watching(&mut client);
    let leaks = client.rule(*id, ruling)?;
    tell(format!("{verb} proposal {id}"));
    for leak in leaks {
        note(format!("a run may reveal {leak}"));
    }
    Ok(())
}

fn run(args: RunArgs) -> Result {
    let values = by_name(args.param)?;
    let ProposalArgs { id, home } = args.target;
    let mut session = Client::open(&home.home, args.plan.options())?;
    let progress = SessionProgress::watching(&mut session);
    let proposal = session.inner().proposal(id)?;
    if args.detach {
        return session.inner().detach_proposal(&proposal, &values, |job| print_detached(job, &home));
    }
    args.output.expect_results_of(&proposal.sql)?;
    let mut printer = Printer::new(&args.output)?;
    printer.prepare(&mut session);
    progress.show_each(
        |take| session.inner().run_proposal(&proposal, &values, args.explain, take),
        |answer| printer.answer(&answer),
    )
}

fn list(home: &HomeArgs, format: ReportFormat) -> Result {
    let (proposals, now) = home.client()?.proposals()?;
    if format == ReportFormat::Json {
        return print(&format!("{}\n", json!(proposals)));
    }
    let mut rows = Vec::new();
    for proposal in &proposals {
        let sql = excerpt(&Vec::from_iter(proposal.sql.split_whitespace()).join(" "));
        let mut rulings = proposal.rulings(now).into_iter().map(|(owner, ruling)| format!("{owner}: {ruling}"));
        rows.push([proposal.id.to_string(), authorship(proposal), sql, rulings.next().unwrap_or_default()]);
        for ruling in rulings {
            rows.push([String::new(), String::new(), String::new(), ruling]);
        }
    }
    print(&listing(["proposal", "analyst", "SQL", "rulings"], rows))
}

/// Names the analyst who made the proposal, and any that it is made for.
fn authorship(proposal: &Proposal) -> String {
    if proposal.made_for.is_empty() {
        return proposal.analyst.clone();
    }
    format!("{} for {}", proposal.analyst, proposal.analysts().join(", "))
}

fn describe(review: &Review) -> String {
    let Review { proposal, owners, queries, leaks, remarks } = review;
    let mut text =
        format!("Proposal {} of {}, made at {} UTC\n", proposal.id, authorship(proposal), time(proposal.time));
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            text += &format!("\n{title}\n{}", escaped_lines(&lines.join("\n"), "  "));
        }
    };
    let of_query = |place: usize| if queries.len() > 1 { format!(" of query {}", place + 1) } else { String::new() };
    section("SQL", vec![proposal.sql.clone()]);
    section("Parameters", proposal.parameters.iter().map(|(name, ty)| format!("${name} {ty}")).collect());
    for (place, QueryReview { uses, result, .. }) in queries.iter().enumerate() {
        let uses = uses.iter().map(|(column, uses)| format!("{column}: {}", uses.join(", ")));
        section(&format!("Uses{}", of_query(place)), uses.collect());
        section(&format!("Result{}", of_query(place)), result.clone());
    }
    section("May also reveal", leaks.iter().cloned().collect());
    section("Owners", owners.iter().map(|(owner, stance)| format!("{owner}: {stance}")).collect());
    let samples = if proposal.parameters.is_empty() { "" } else { ", with sample values" };
    for (place, query) in queries.iter().enumerate() {
        let plan = query.explanation.iter().map(|explanation| explanation.text());
        section(&format!("Plan{}{samples}", of_query(place)), plan.collect());
    }
    section("Remarks", remarks.clone());
    text
}
