//! `status`, `jobs` and `cancel`: what the parties hold and what they are working on.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use indicatif::HumanCount;
use orq_engine::federation::{JobId, JobInfo, PartyStatus, Status, UploadInfo};
use serde_json::json;

use super::home::HomeArgs;
use super::report::{ReportFormat, time};
use crate::failure::Result;
use crate::output::{counted, listing, note, print, sized, tell};
use crate::progress::ClientProgress;

#[derive(Args)]
pub struct StatusArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// Also have the parties read all their shares and test the checksums
    #[arg(long)]
    verify: bool,
    /// How it is printed
    #[arg(long, value_enum, default_value = "table")]
    format: ReportFormat,
}

pub fn status(args: StatusArgs) -> Result {
    let client = args.home.client()?;
    let federation = client.home().federation();
    let status = client.status(args.verify);
    for text in &status.warnings {
        note(text);
    }
    if args.format == ReportFormat::Json {
        let parties = Vec::from_iter(status.parties.iter().map(party_json));
        let fingerprint = federation.fingerprint();
        let ready = status.failure.is_none();
        let line = json!({ "ready": ready, "fingerprint": fingerprint, "parties": parties, "uploads": status.uploads });
        print(&format!("{line}\n"))?;
    } else {
        print(&format!("protocol {}\nfingerprint {}\n", federation.scheme(), federation.fingerprint()))?;
        print(&describe(&status))?;
    }
    match status.failure {
        Some(failure) => Err(failure.into()),
        None => Ok(()),
    }
}

fn party_json(party: &PartyStatus) -> serde_json::Value {
    json!({ "name": party.name, "reachable": party.is_reachable, "holdings": party.holdings })
}

fn describe(status: &Status) -> String {
    let mut text =
        listing(["party", "state", "jobs", "memory limit", "permutations"], status.parties.iter().map(party_row));
    if status.failure.is_none() {
        text += &listing(["table", "owner", "rows", "uploaded (UTC)"], upload_rows(&status.uploads));
    }
    text
}

fn party_row(party: &PartyStatus) -> [String; 5] {
    let name = party.name.clone();
    let state = String::from(match &party.holdings {
        Some(holdings) if holdings.write_fault.is_some() => "cannot write",
        _ if party.is_reachable => "up",
        _ => "unreachable",
    });
    let Some(holdings) = &party.holdings else { return [name, state, String::new(), String::new(), String::new()] };
    let permutations = format!("{} ({})", holdings.permutations, sized(holdings.permutation_bytes));
    let memory_limit = match holdings.workers {
        0 => sized(holdings.memory_limit),
        1 => format!("{} at 1 worker", sized(holdings.memory_limit)),
        workers => format!("{} at each of {workers} workers", sized(holdings.memory_limit)),
    };
    [name, state, holdings.jobs.to_string(), memory_limit, permutations]
}

/// Gives each upload a line, but all partitions of one owner in a table only one, which has the time of the last.
fn upload_rows(uploads: &[UploadInfo]) -> Vec<[String; 4]> {
    let mut lines = Vec::new();
    let mut partitioned: BTreeMap<_, Vec<&UploadInfo>> = BTreeMap::new();
    for upload in uploads {
        match upload.partition {
            Some(_) => partitioned.entry((&upload.table, &upload.owner)).or_default().push(upload),
            None => lines.push(upload_row(upload)),
        }
    }
    for parts in partitioned.values() {
        let rows = parts.iter().map(|part| part.rows).sum();
        let padded = parts.iter().any(|part| part.padded);
        let partitions = BTreeSet::from_iter(parts.iter().map(|part| &part.partition)).len();
        let [table, owner, rows, time] = upload_row(&UploadInfo { rows, padded, ..parts[parts.len() - 1].clone() });
        lines.push([table, owner, format!("{rows} in {}", counted(partitions, "partition")), time]);
    }
    lines
}

fn upload_row(upload: &UploadInfo) -> [String; 4] {
    let count = HumanCount(upload.rows as u64);
    let rows = if upload.live {
        "at its agent".to_owned()
    } else if upload.padded {
        format!("at most {count}")
    } else {
        count.to_string()
    };
    [upload.table.clone(), upload.owner.clone(), rows, time(upload.time)]
}

#[derive(Args)]
pub struct JobsArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// How it is printed
    #[arg(long, value_enum, default_value = "table")]
    format: ReportFormat,
}

pub fn jobs(args: JobsArgs) -> Result {
    let mut client = args.home.client()?;
    let jobs = ClientProgress::watching(&mut client).after(client.jobs())?;
    if args.format == ReportFormat::Json {
        return print(&format!("{}\n", json!(Vec::from_iter(jobs.iter().map(job_json)))));
    }
    print(&listing(["job", "member", "started (UTC)", "state", "what"], jobs.iter().map(job_row)))
}

fn job_json(job: &JobInfo) -> serde_json::Value {
    json!({
        "id": job.id,
        "member": job.member,
        "started": job.started,
        "state": job.state.name(),
        "seconds_left": job.state.seconds_left(),
        "what": job.what,
    })
}

fn job_row(job: &JobInfo) -> [String; 5] {
    [job.id.to_string(), job.member.clone(), time(job.started), job.state.to_string(), job.what.clone()]
}

#[derive(Args)]
pub struct CancelArgs {
    /// As `orq-sql jobs` lists it
    job: JobId,
    #[command(flatten)]
    home: HomeArgs,
}

pub fn cancel(args: CancelArgs) -> Result {
    let mut client = args.home.client()?;
    ClientProgress::watching(&mut client).after(client.cancel(args.job))?;
    tell(format!("cancelled {}", args.job));
    Ok(())
}
