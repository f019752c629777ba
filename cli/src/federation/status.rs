//! `status`, `jobs` and `cancel`.

use clap::{Args, ValueEnum};
use indicatif::HumanCount;
use orq_catalog::Value;
use orq_engine::federation::{JobId, JobInfo, PartyStatus, Status, UploadInfo};
use serde_json::json;

use super::bar::Bar;
use super::{HomeArgs, listing};
use crate::failure::Result;
use crate::output::{note, print, sized, tell};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Args)]
pub struct StatusArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// Also have the parties read all their shares and test the checksums
    #[arg(long)]
    verify: bool,
    /// How it is printed
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub fn status(args: StatusArgs) -> Result {
    let client = args.home.client()?;
    let federation = client.home().federation();
    let status = client.status(args.verify);
    for text in status.warnings.iter() {
        note(text);
    }
    if args.format == Format::Json {
        let party =
            |it: &PartyStatus| json!({ "name": it.name, "reachable": it.is_reachable, "holdings": it.holdings });
        let parties: Vec<_> = status.parties.iter().map(party).collect();
        let fingerprint = federation.fingerprint();
        let ready = status.failure.is_none();
        let line = json!({ "ready": ready, "fingerprint": fingerprint, "parties": parties, "uploads": status.uploads });
        print(&format!("{line}\n"))?;
    } else {
        print(&format!("protocol {}\nfingerprint {}\n", federation.scheme(), federation.fingerprint()))?;
        print(&describe(&status))?;
    }
    status.failure.map_or(Ok(()), |failure| Err(failure.into()))
}

fn describe(status: &Status) -> String {
    let party = |party: &PartyStatus| {
        let state = if party.is_reachable { "up" } else { "unreachable" };
        let [jobs, memory, stored] = party.holdings.as_ref().map_or_else(Default::default, |it| {
            let stored = format!("{} ({})", it.permutations, sized(it.permutation_bytes));
            [it.jobs.to_string(), sized(it.memory_limit), stored]
        });
        [party.name.clone(), state.into(), jobs, memory, stored]
    };
    let upload = |it: &UploadInfo| {
        let rows = format!("{}{}", if it.padded { "at most " } else { "" }, HumanCount(it.rows as u64));
        [it.table.clone(), it.owner.clone(), if it.live { "at its agent".into() } else { rows }, time(it.time)]
    };
    let mut text =
        listing(["party", "state", "jobs", "memory limit", "permutations"], status.parties.iter().map(party));
    if status.failure.is_none() {
        text += &listing(["table", "owner", "rows", "uploaded (UTC)"], status.uploads.iter().map(upload));
    }
    text
}

pub fn time(seconds: u64) -> String {
    const YEAR_9999: u64 = 253_370_764_800;
    Value::Timestamp(seconds.min(YEAR_9999) as i64 * 1_000_000).to_string()
}

#[derive(Args)]
pub struct JobsArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// How it is printed
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub fn jobs(args: JobsArgs) -> Result {
    let mut client = args.home.client()?;
    let jobs = Bar::watching(&mut client).after(client.jobs())?;
    if args.format == Format::Json {
        let job = |it: &JobInfo| {
            let state = it.state.name();
            let left = it.state.seconds_left();
            json!({ "id": it.id, "member": it.member, "started": it.started, "state": state, "seconds_left": left, "what": it.what })
        };
        return print(&format!("{}\n", json!(jobs.iter().map(job).collect::<Vec<_>>())));
    }
    let row =
        |it: &JobInfo| [it.id.to_string(), it.member.clone(), time(it.started), it.state.to_string(), it.what.clone()];
    print(&listing(["job", "member", "started (UTC)", "state", "what"], jobs.iter().map(row)))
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
    Bar::watching(&mut client).after(client.cancel(args.job))?;
    tell(format!("cancelled {}", args.job));
    Ok(())
}
