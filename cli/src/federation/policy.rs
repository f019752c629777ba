//! `policy`: an owner drafts and signs its rules, and any member reads them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use orq_engine::federation::{Home, Role};
use orq_engine::{ErrorKind, Options};
use orq_error::escape_controls;
use orq_policy::{rivals_policy, starter_policy};

use super::home::HomeArgs;
use super::report::{escaped_lines, time};
use crate::failure::{Failure, Result};
use crate::options::{SchemaArgs, read_sql};
use crate::output::{print, tell};
use crate::progress::ClientProgress;

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented policy to start from, which allows only noisy answers
    New(NewArgs),
    /// Sign this owner's policy, and put it in the place of its earlier one at all parties
    Set {
        /// The rules, in TOML
        file: PathBuf,
        #[command(flatten)]
        home: HomeArgs,
    },
    /// Print the policies in force, and say in words what each allows
    Show {
        /// Only this owner's
        owner: Option<String>,
        #[command(flatten)]
        home: HomeArgs,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
#[command(mut_arg("schema", |schema| schema.required(false).group("source")))]
pub struct NewArgs {
    /// The file to make; without it, the policy is printed
    file: Option<PathBuf>,
    /// Take the schema from this member's folder
    #[arg(long, value_name = "DIR", group = "source")]
    home: Option<PathBuf>,
    #[command(flatten)]
    schema: Option<SchemaArgs>,
    /// Write one for benchmarking among rivals instead: exact totals, where enough other owners stand behind them
    #[arg(long)]
    rivals: bool,
}

pub fn main(command: Command) -> Result {
    match command {
        Command::New(args) => new(args),
        Command::Set { file, home } => set(&file, &home),
        Command::Show { owner, home } => show(owner.as_deref(), &home),
    }
}

fn new(args: NewArgs) -> Result {
    let policy_for = if args.rivals { rivals_policy } else { starter_policy };
    let text = match (&args.home, &args.schema) {
        (Some(home), _) => policy_for(Home::open(home)?.federation().schema()),
        (None, Some(schema)) => policy_for(schema.engine_with(Options::default())?.schema()),
        (None, None) => return Err(Failure::invalid("pass --home or --schema")),
    };
    let Some(path) = args.file else { return print(&text) };
    let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|why| Failure::invalid(format!("cannot write {}: {why}", path.display())))?;
    let guess = if args.rivals { "the `columns` of each grant" } else { "the `person` of each table" };
    tell(format!("wrote {}: check {guess} before you set it", path.display()));
    Ok(())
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
                heading += &format!("\n# it does not cover what came later: {}", uncovered.join(", "));
            }
            let words = match policy.rules(federation) {
                Some(rules) => rules.in_words(federation.schema()),
                None if policy.is_lapsed => {
                    vec!["It has lapsed, so it allows nothing until it is set again.".to_owned()]
                }
                None => vec!["It no longer fits the schema, so it allows nothing.".to_owned()],
            };
            for sentence in words {
                heading += &format!("\n#   {}", escape_controls(&sentence));
            }
            format!("{heading}\n{}", policy.text)
        }
        None if federation.is_trial() => format!("# {owner} has no policy, so in this trial it allows any query"),
        None => format!("# {owner} has no policy, so it grants nothing"),
    };
    print(&Vec::from_iter(owners.into_iter().map(|owner| escaped_lines(&describe(owner), ""))).join("\n"))
}
