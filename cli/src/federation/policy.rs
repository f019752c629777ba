//! `policy set` and `policy show`.

use std::path::PathBuf;

use clap::Subcommand;
use orq_engine::federation::Role;

use super::bar::Bar;
use super::status::time;
use super::{HomeArgs, as_lines};
use crate::failure::{Failure, Result};
use crate::options::read_sql;
use crate::output::{print, tell};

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
        Command::Set { file, home } => {
            let text = read_sql(&file)?;
            let mut client = home.client()?;
            let serial = Bar::watching(&mut client).after(client.set_policy(&text)).map_err(Failure::from);
            let serial = serial.map_err(|it| if it.status == 2 { it.in_file(&file) } else { it })?;
            tell(format!("policy {serial} of {} is in force", client.home().member().name));
            Ok(())
        }
        Command::Show { owner, home } => show(owner.as_deref(), &home),
    }
}

fn show(wanted: Option<&str>, home: &HomeArgs) -> Result {
    let client = home.client()?;
    let federation = client.home().federation();
    let policies = client.policies()?;
    let listed = federation.members().iter().filter(|member| member.has(Role::Owner)).map(|member| &member.name);
    let mut owners = std::collections::BTreeSet::from_iter(listed.chain(policies.keys()));
    owners.retain(|owner| wanted.is_none_or(|wanted| wanted == *owner));
    if let Some(wanted) = wanted.filter(|_| owners.is_empty()) {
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
    print(&Vec::from_iter(owners.into_iter().map(|owner| as_lines(&describe(owner), ""))).join("\n"))
}
