//! `policy`: an owner signs its rules, and any member reads them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use orq_engine::ErrorKind;
use orq_engine::federation::Role;

use super::home::HomeArgs;
use super::report::{escaped_lines, time};
use crate::failure::{Failure, Result};
use crate::options::read_sql;
use crate::output::{print, tell};
use crate::progress::ClientProgress;

#[derive(Subcommand)]
pub enum Command {
    /// Sign this owner's policy, and put it in the place of its earlier one at all parties
    Set {
        /// The rules, in TOML
        file: PathBuf,
        #[command(flatten)]
        home: HomeArgs,
    },
    /// Print the policies in force
    Show {
        /// Only this owner's
        owner: Option<String>,
        #[command(flatten)]
        home: HomeArgs,
    },
}

pub fn main(command: Command) -> Result {
    match command {
        Command::Set { file, home } => set(&file, &home),
        Command::Show { owner, home } => show(owner.as_deref(), &home),
    }
}

fn set(file: &Path, home: &HomeArgs) -> Result {
    let text = read_sql(file)?;
    let mut client = home.client()?;
    let serial = match ClientProgress::watching(&mut client).after(client.set_policy(&text)) {
        Ok(serial) => serial,
        Err(error) if error.kind() == ErrorKind::Invalid => return Err(Failure::from(error).in_file(file)),
        Err(error) => return Err(error.into()),
    };
    tell(format!("policy {serial} of {} is in force", client.home().member().name));
    Ok(())
}

fn show(wanted: Option<&str>, home: &HomeArgs) -> Result {
    let client = home.client()?;
    let federation = client.home().federation();
    let policies = client.policies()?;
    let listed = federation.members().iter().filter(|member| member.has(Role::Owner)).map(|member| &member.name);
    let mut owners = BTreeSet::from_iter(listed.chain(policies.keys()));
    owners.retain(|owner| wanted.is_none_or(|wanted| wanted == *owner));
    if let Some(wanted) = wanted
        && owners.is_empty()
    {
        return Err(Failure::invalid(format!("there is no owner {}", orq_error::excerpt(wanted))));
    }
    let describe = |owner: &String| match policies.get(owner) {
        Some(policy) => {
            let mut heading = format!("# policy {} of {owner}, set at {} UTC", policy.serial, time(policy.time));
            let uncovered = policy.uncovered(federation);
            if !uncovered.is_empty() {
                heading += &format!("\n# its * does not cover what came later: {}", uncovered.join(", "));
            }
            format!("{heading}\n{}", policy.text)
        }
        None if federation.is_trial() => format!("# {owner} has no policy, so in this trial it allows any query"),
        None => format!("# {owner} has no policy, so it grants nothing"),
    };
    print(&Vec::from_iter(owners.into_iter().map(|owner| escaped_lines(&describe(owner), ""))).join("\n"))
}
