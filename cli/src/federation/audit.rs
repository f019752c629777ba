//! `audit`.

use std::collections::BTreeMap;

use clap::Args;
use orq_engine::federation::{AuditEvent, Audited, ConsentAction, Ending, Ruling, SignedStatement};
use serde_json::json;

use super::status::{Format, time};
use super::{HomeArgs, as_lines};
use crate::failure::{Failure, Result};
use crate::output::{counted, print, tell};

#[derive(Args)]
pub struct AuditArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// How it is printed
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub fn main(args: AuditArgs) -> Result {
    let audit = args.home.client()?.audit()?;
    match args.format {
        Format::Json => print(&format!("{}\n", json!(audit)))?,
        Format::Table => audit.entries.iter().try_for_each(|entry| print(&describe(entry, audit.heads.len())))?,
    }
    if !audit.faults.is_empty() {
        return Err(Failure::failed(format!("the audit found faults:\n  {}", audit.faults.join("\n  "))));
    }
    tell(format!("{}; the parties' chains are whole, and they agree", counted(audit.entries.len(), "request")));
    Ok(())
}

fn describe(audited: &Audited, parties: usize) -> String {
    let entry = &audited.entry;
    let mut facts = Vec::new();
    let pairs = |all: &BTreeMap<String, String>, form: fn(&str, &str) -> String| {
        Vec::from_iter(all.iter().map(|(name, value)| form(name, value))).join("; ")
    };
    let what = match &entry.event {
        AuditEvent::Query { sql, statement, proposal, values, under, uses, thresholds, only_explained } => {
            facts.push(("SQL", sql.clone()));
            facts.extend((*statement > 1).then(|| ("statement", statement.to_string())));
            facts.push(("values", pairs(values, |name, value| format!("${name} = {value:?}"))));
            facts.push(("under", pairs(under, |owner, ground| format!("{owner}: {ground}"))));
            facts.extend(uses.iter().map(|(column, uses)| ("uses", format!("{column}: {}", uses.join(", ")))));
            facts.extend(thresholds.iter().map(|notice| ("policy", notice.clone())));
            match (proposal, only_explained) {
                (_, true) => "an explanation, for which agents told their row counts".into(),
                (Some(id), false) => format!("a run of proposal {id}"),
                (None, false) => "a query".into(),
            }
        }
        AuditEvent::Upload { table, rows } => format!("an upload of {} to {table}", counted(*rows, "row")),
        AuditEvent::Withdrawal { table } => format!("a withdrawal from {table}"),
        AuditEvent::Proposal { id, sql, parameters } => {
            facts.push(("SQL", sql.clone()));
            facts.push(("with", pairs(parameters, |name, ty| format!("${name} {ty}"))));
            format!("proposal {id}")
        }
        AuditEvent::Deletion { id } => format!("the deletion of proposal {id}"),
        AuditEvent::Consent(signed) => statement(signed),
        AuditEvent::Discard { uploads } => {
            facts.extend(uploads.iter().map(|upload| ("rows", upload.clone())));
            "the deletion of rows that federation.toml has no place for".into()
        }
        AuditEvent::Upgrade { policies } => {
            facts.push(("owners", policies.join(", ")));
            "an upgrade, after which * in their policies covers no later member or column".into()
        }
    };
    facts.extend(endings(audited));
    if audited.parties.len() < parties {
        facts.push(("only at", Vec::from_iter(audited.parties.iter().cloned()).join(", ")));
    }
    let mut text = as_lines(&format!("{} UTC  job {}  {}: {what}", time(entry.time), entry.job, entry.member), "");
    for (label, fact) in facts {
        for (at, line) in as_lines(&fact, "").lines().enumerate() {
            text += &format!("  {:<10}{line}\n", if at == 0 { label } else { "" });
        }
    }
    text
}

fn statement(signed: &SignedStatement) -> String {
    let Ok(statement) = signed.unchecked() else { return "a paper that cannot be read".into() };
    match statement.action {
        ConsentAction::Policy { .. } => format!("policy {}", statement.serial),
        ConsentAction::Ruling { proposal, ruling: Ruling::Approved(it), .. } => {
            let runs = counted(it.runs as usize, "run");
            let until = time(it.until);
            let waiver = if it.waives_thresholds { ", without thresholds" } else { "" };
            format!("approval {} of proposal {proposal}, for {runs} until {until}{waiver}", statement.serial)
        }
        ConsentAction::Ruling { proposal, ruling: Ruling::Revoked, .. } => {
            format!("a revocation of proposal {proposal}")
        }
        ConsentAction::Ruling { proposal, ruling: Ruling::Declined { .. }, .. } => {
            format!("a refusal of proposal {proposal}")
        }
    }
}

/// Each different account of how it ended, with the parties that give it unless all do.
fn endings(Audited { entry, endings, parties, .. }: &Audited) -> Vec<(&'static str, String)> {
    if let Some(refusal) = &entry.refusal {
        return vec![("refused", refusal.trim_start_matches("refused ").into())];
    } else if endings.is_empty() {
        return vec![("ended", "not yet, or it was cut short".into())];
    }
    let mut accounts: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    for (party, Ending { error, revealed, .. }) in endings {
        let ended = error.as_deref().map_or(("ended", "done"), |error| ("failed", error));
        let all = revealed.iter().map(|what| ("revealed", what.as_str())).chain([ended]);
        for account in all {
            accounts.entry(account).or_default().push(party);
        }
    }
    let account = |((label, text), by): ((&'static str, &str), Vec<&str>)| {
        (label, if by.len() == parties.len() { text.into() } else { format!("{text} (at {})", by.join(", ")) })
    };
    accounts.into_iter().rev().map(account).collect()
}
