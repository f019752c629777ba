//! `init`, `keygen` and `federation`: making homes and the file that they share.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use orq_engine::federation::{Draft, Federation, Home, Member, Role, Trial};
use orq_error::{escape_controls, excerpt};

use super::membership::{InviteArgs, invite};
use super::schema::{self, ChangeArgs};
use crate::failure::{Failure, Result};
use crate::options::{ProtocolArgs, SchemaArgs, read_sql};
use crate::output::{listing, note, print, tell};

#[derive(Args)]
pub struct InitArgs {
    /// A new folder, which gets a home for each member
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    schema: SchemaArgs,
    /// The members who upload rows
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', required = true)]
    owners: Vec<String>,
    /// The members who ask
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', required = true)]
    analysts: Vec<String>,
    /// The port of party0. The others follow it
    #[arg(long, value_name = "N", default_value_t = 7400)]
    base_port: u16,
    #[command(flatten)]
    protocol: ProtocolArgs,
}

pub fn init(args: InitArgs) -> Result {
    let trial = Trial {
        scheme: args.protocol.scheme()?,
        schema_sql: &read_sql(&args.schema.schema)?,
        text_bytes: args.schema.text_bytes,
        owners: &args.owners,
        analysts: &args.analysts,
        base_port: args.base_port,
    };
    let federation = trial.create(&args.folder)?;
    tell("All keys are on this machine, so this federation is for trying things. Start it with:");
    for member in federation.members().iter().filter(|member| member.address.is_some()) {
        let verb = if member.has(Role::Dealer) { "dealer" } else { "party" };
        tell(format!("  orq-sql {verb} --home {} &", args.folder.join(&member.name).display()));
    }
    Ok(())
}

#[derive(Args)]
pub struct KeygenArgs {
    /// What the member is called in the federation
    #[arg(required_unless_present = "renew", conflicts_with = "renew")]
    name: Option<String>,
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// How long the certificate lasts
    #[arg(long, value_name = "N", default_value_t = 730)]
    days: u32,
    /// Make a new key for this home. The old one serves until federation.toml lists the new certificate
    #[arg(long)]
    renew: bool,
}

pub fn keygen(args: KeygenArgs) -> Result {
    let path = match &args.name {
        Some(name) => Home::create(&args.home, name, args.days)?,
        None => Home::renew(&args.home, args.days)?,
    };
    let member = Member::from_certificate(&path)?;
    note(format!("send {} to whoever keeps federation.toml; the key stays here", path.display()));
    print(&format!("{}: certificate {}, until {}\n", member.name, member.fingerprint(), member.expiry()))
}

#[derive(Subcommand)]
pub enum FileCommand {
    /// Begin a federation.toml, with no members yet
    New {
        /// The federation.toml to make
        file: PathBuf,
        #[command(flatten)]
        schema: SchemaArgs,
        #[command(flatten)]
        protocol: ProtocolArgs,
    },
    /// Add the member that a certificate names, or give it this certificate
    Add {
        /// The federation.toml
        file: PathBuf,
        /// The certificate.pem that the member's keygen made
        certificate: PathBuf,
        /// Any of party, dealer, owner and analyst. A member that is listed keeps its roles without this
        #[arg(long, value_name = "ROLE,...", value_delimiter = ',')]
        roles: Vec<Role>,
        /// Where the others reach a party or the dealer. One party may have none, and then only dials out
        #[arg(long, value_name = "HOST:PORT")]
        address: Option<String>,
    },
    /// Add an owner or an analyst that has no key yet, and print the secret token with which it joins
    Invite(InviteArgs),
    /// Remove a member
    Remove {
        /// The federation.toml
        file: PathBuf,
        /// The member
        name: String,
    },
    /// Replace the schema, and say what that keeps and loses
    Schema(ChangeArgs),
    /// List the members, and print the fingerprint that all should compare
    Show {
        /// The federation.toml
        file: PathBuf,
    },
}

pub fn file(command: FileCommand) -> Result {
    match command {
        FileCommand::New { file, .. } if file.exists() => {
            Err(Failure::invalid(format!("{} exists already", file.display())))
        }
        FileCommand::New { file, schema, protocol } => {
            save(&Draft::new(protocol.scheme()?, &read_sql(&schema.schema)?, schema.text_bytes)?, &file)
        }
        FileCommand::Add { file, certificate, roles, address } => {
            let mut draft = Draft::read(&file)?;
            let mut member = Member::from_certificate(&certificate)?;
            member.roles = roles.into_iter().collect();
            member.address = address;
            if member.certificate.has_expired() {
                return Err(Failure::invalid(format!("it expired on {}", member.expiry())).in_file(&certificate));
            }
            if draft.set_member(&member)? {
                note(format!("this replaces the earlier entry of {}", member.name));
            }
            save(&draft, &file)
        }
        FileCommand::Invite(args) => invite(args),
        FileCommand::Remove { file, name } => {
            let mut draft = Draft::read(&file)?;
            draft.remove_member(&name)?;
            save(&draft, &file)
        }
        FileCommand::Schema(args) => schema::change(args),
        FileCommand::Show { file } => show(&Draft::read(&file)?, &file),
    }
}

pub(super) fn save(draft: &Draft, file: &Path) -> Result {
    draft.write(file)?;
    print_fingerprint(draft)
}

fn print_fingerprint(draft: &Draft) -> Result {
    match draft.check()? {
        (_, Some(missing)) => note(format!("not complete yet: {missing}")),
        (federation, None) => {
            note_missing_grants(&federation);
            print(&format!("fingerprint {}\n", federation.fingerprint()))?;
        }
    }
    Ok(())
}

fn note_missing_grants(federation: &Federation) {
    let tables = federation.schema().tables.iter();
    let closed = Vec::from_iter(tables.filter(|table| table.inserters.is_empty()).map(|table| &*table.name));
    if !closed.is_empty() && !federation.is_trial() {
        let names = excerpt(&closed.join(", "));
        note(format!("nobody may upload to {names} until the schema has a line `GRANT INSERT ON table TO owner;`"));
    }
}

fn owner_names(federation: &Federation) -> Vec<&str> {
    federation.members().iter().filter(|member| member.has(Role::Owner)).map(|member| &*member.name).collect()
}

pub(super) fn note_grants_to_strangers(federation: &Federation) {
    for table in &federation.schema().tables {
        let name = escape_controls(&table.name);
        for grantee in table.inserters.named_except(owner_names(federation)) {
            note(format!("the schema grants INSERT on {name} to {}, who is no owner", excerpt(grantee)));
        }
    }
}

/// Says who may upload to each table, with a note on any name that is no owner's.
fn print_grants(federation: &Federation) -> Result {
    let owners = owner_names(federation);
    for table in federation.schema().tables.iter().filter(|table| !table.inserters.is_empty()) {
        let granted = Vec::from_iter(owners.iter().copied().filter(|owner| table.may_insert(owner))).join(", ");
        let uploaders = if table.inserters.is_public { "every owner" } else { &granted };
        print(&format!("may upload to {}: {uploaders}\n", escape_controls(&table.name)))?;
    }
    note_grants_to_strangers(federation);
    Ok(())
}

fn show(draft: &Draft, file: &Path) -> Result {
    let (federation, _) = draft.check().map_err(|error| Failure::from(error).in_file(file))?;
    let row = |member: &Member| {
        let address = member.address.clone().unwrap_or_default();
        if member.invitation.is_some() {
            return [member.name.clone(), member.role_names(), address, "by invitation".into(), String::new()];
        }
        [member.name.clone(), member.role_names(), address, member.fingerprint(), member.expiry()]
    };
    let tables: Vec<&str> = federation.schema().tables.iter().map(|table| &*table.name).collect();
    print(&listing(["member", "roles", "address", "certificate", "until"], federation.members().iter().map(row)))?;
    print(&format!("protocol {}\ntables {}\n", federation.scheme(), escape_controls(&tables.join(", "))))?;
    if federation.is_trial() {
        print("trial: an owner without a policy allows any query\n")?;
    } else {
        print_grants(&federation)?;
    }
    print_fingerprint(draft)
}
