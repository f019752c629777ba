//! `audit`: verifies the parties' hash-chained logs, and prints the entries that concern this member.

use std::collections::BTreeMap;

use clap::Args;
use orq_engine::federation::units::moment;
use orq_engine::federation::{Audit, AuditEvent, Audited, Client, ConsentAction, Ending, Ruling, SignedStatement};
use serde_json::json;

use super::home::HomeArgs;
use super::report::{ReportFormat, escaped_lines, time};
use crate::failure::{Failure, Result};
use crate::output::{counted, note, print, tell};

#[derive(Args)]
pub struct AuditArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// Fetch and show only the entries since the last audit that found no fault
    #[arg(long)]
    new: bool,
    /// How it is printed
    #[arg(long, value_enum, default_value = "table")]
    format: ReportFormat,
}

pub fn main(args: AuditArgs) -> Result {
    let client = args.home.client()?;
    let parties = client.home().federation().scheme().parties();
    let audit = match args.format {
        ReportFormat::Json => print_json(&client, !args.new)?,
        ReportFormat::Table => client.audit(!args.new, |entry| print(&describe(entry, parties)))?,
    };
    for party in &audit.rebuilt {
        note(format_args!("{party} has been rebuilt, and its log now goes on from one that the last audit saw"));
    }
    if !audit.faults.is_empty() {
        return Err(Failure::failed(format!("the audit found faults:\n  {}", audit.faults.join("\n  "))));
    }
    let since = if audit.resumed { " since the last audit" } else { "" };
    tell(format!("{}{since}; the parties' chains are whole, and they agree", counted(audit.shown, "request")));
    Ok(())
}

/// Prints one object, whose entries are written as they come.
fn print_json(client: &Client, all: bool) -> Result<Audit> {
    const START: &str = "{\"entries\":[";
    let mut before = START;
    let audit =
        client.audit(all, |entry| print(&format!("{}{}", std::mem::replace(&mut before, ","), json!(entry))))?;
    let start = if audit.shown == 0 { START } else { "" };
    let other_fields = json!(audit).to_string();
    print(&format!("{start}],{}\n", &other_fields[1..]))?;
    Ok(audit)
}

/// The labelled lines under an entry's heading.
#[derive(Default)]
struct Details(String);

impl Details {
    /// Adds a text, with the label beside its first line. An empty text adds nothing.
    fn add(&mut self, mut label: &str, text: &str) {
        for line in escaped_lines(text, "").lines() {
            self.0 += &format!("  {label:<10}{line}\n");
            label = "";
        }
    }
}

fn describe(audited: &Audited, parties: usize) -> String {
    let entry = &audited.entry;
    let mut details = Details::default();
    let what = describe_event(&entry.event, &mut details);
    describe_outcome(audited, &mut details);
    if audited.parties.len() < parties {
        details.add("only at", &Vec::from_iter(audited.parties.iter().cloned()).join(", "));
    }
    let heading = format!("{} UTC  job {}  {}: {what}", time(entry.time), entry.job, entry.member);
    escaped_lines(&heading, "") + &details.0
}

/// Returns the words for the heading, and adds the rest to `details`.
fn describe_event(event: &AuditEvent, details: &mut Details) -> String {
    match event {
        AuditEvent::Query { sql, statement, proposal, values, under, uses, thresholds, only_explained, now } => {
            details.add("SQL", sql);
            if *statement > 1 {
                details.add("statement", &statement.to_string());
            }
            details.add("now()", &now.map(moment).unwrap_or_default());
            details.add("values", &joined(values, |name, value| format!("${name} = {value:?}")));
            details.add("under", &joined(under, |owner, ground| format!("{owner}: {ground}")));
            for (column, uses) in uses {
                details.add("uses", &format!("{column}: {}", uses.join(", ")));
            }
            for notice in thresholds {
                details.add("policy", notice);
            }
            match proposal {
                _ if *only_explained => "an explanation, for which agents told their row counts".into(),
                Some(id) => format!("a run of proposal {id}"),
                None => "a query".into(),
            }
        }
        AuditEvent::Upload { table, rows } => format!("an upload of {} to {table}", counted(*rows, "row")),
        AuditEvent::Withdrawal { table } => format!("a withdrawal from {table}"),
        AuditEvent::Proposal { id, sql, parameters, made_for } => {
            details.add("SQL", sql);
            details.add("with", &joined(parameters, |name, ty| format!("${name} {ty}")));
            details.add("for", &Vec::from_iter(made_for.iter().cloned()).join(", "));
            format!("proposal {id}")
        }
        AuditEvent::Deletion { id } => format!("the deletion of proposal {id}"),
        AuditEvent::Consent(signed) => describe_consent(signed),
        AuditEvent::Join { certificate } => format!("a join, with the certificate {certificate}"),
        AuditEvent::Schema { tables } => {
            for table in tables {
                details.add("table", table);
            }
            "a change of the schema".into()
        }
        AuditEvent::Discard { uploads } => {
            for upload in uploads {
                details.add("rows", upload);
            }
            "the deletion of rows that federation.toml has no place for".into()
        }
        AuditEvent::Rebuild { from_change, to_change, log_of } => {
            let before = from_change.map_or("was lost".into(), |change| format!("was at change {change}"));
            details.add("store", &format!("{before}, and takes change {to_change}"));
            details.add("log", &format!("goes on from that of {log_of}"));
            "a rebuild of its store from the other parties".into()
        }
        AuditEvent::Upgrade { policies } if policies.is_empty() => "an upgrade of the store".into(),
        AuditEvent::Upgrade { policies } => {
            details.add("owners", &policies.join(", "));
            "an upgrade, after which * in their policies covers no later member or column".into()
        }
    }
}

fn joined(entries: &BTreeMap<String, String>, spell: fn(&str, &str) -> String) -> String {
    Vec::from_iter(entries.iter().map(|(name, value)| spell(name, value))).join("; ")
}

fn describe_consent(signed: &SignedStatement) -> String {
    let Ok(statement) = signed.unchecked() else { return "a paper that cannot be read".into() };
    match statement.action {
        ConsentAction::Policy { .. } => format!("policy {}", statement.serial),
        ConsentAction::Ruling { proposal, ruling, .. } => match ruling {
            Ruling::Approved(approval) => {
                let runs = counted(approval.runs as usize, "run");
                let per = approval.per.map(|period| format!(" a {period}")).unwrap_or_default();
                let until = time(approval.until);
                let waiver = if approval.waives_thresholds { ", without thresholds" } else { "" };
                format!("approval {} of proposal {proposal}, for {runs}{per} until {until}{waiver}", statement.serial)
            }
            Ruling::Revoked => format!("a revocation of proposal {proposal}"),
            Ruling::Declined { .. } => format!("a refusal of proposal {proposal}"),
        },
    }
}

/// Adds each different account of how the request ended, with the parties that give it unless all do.
fn describe_outcome(audited: &Audited, details: &mut Details) {
    if let Some(refusal) = &audited.entry.refusal {
        // The log holds a refusal only as text. If that begins with the label, the word is not printed twice.
        details.add("refused", refusal.trim_start_matches("refused "));
        return;
    }
    if audited.endings.is_empty() {
        details.add("ended", "not yet, or it was cut short");
        return;
    }
    // The keys are a label and a text, and the values are the parties that say so.
    let mut accounts: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    for (party, Ending { error, revealed, .. }) in &audited.endings {
        for what in revealed {
            accounts.entry(("revealed", what)).or_default().push(party);
        }
        let end = match error {
            Some(error) => ("failed", error.as_str()),
            None => ("ended", "done"),
        };
        accounts.entry(end).or_default().push(party);
    }
    // In reverse order, what was revealed comes before the end.
    for ((label, text), parties) in accounts.into_iter().rev() {
        if parties.len() == audited.parties.len() {
            details.add(label, text);
        } else {
            details.add(label, &format!("{text} (at {})", parties.join(", ")));
        }
    }
}
