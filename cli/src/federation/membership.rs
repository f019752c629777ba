//! `federation invite`, `join` and `sync`: how an owner or an analyst comes into a federation, and follows its changes.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;
use orq_engine::federation::units::{DAY, moment};
use orq_engine::federation::{Client, Draft, Role, Token, Update, UploadInfo, files};
use orq_error::{escape_controls, excerpt};
use orq_policy::Policy;

use super::home::HomeArgs;
use crate::failure::{Failure, Result};
use crate::options::read_sql;
use crate::output::{counted, note, print, tell};
use crate::progress::ClientProgress;

/// `join` leaves here the policy that an invitation proposes.
const PROPOSED_POLICY: &str = "proposed-policy.toml";

#[derive(Args)]
pub struct InviteArgs {
    /// The federation.toml
    file: PathBuf,
    /// What the new member is called
    name: String,
    /// Owner, analyst or both
    #[arg(long, value_name = "ROLE,...", value_delimiter = ',', required = true)]
    roles: Vec<Role>,
    /// A policy to propose to the owner, who is shown it and may decline
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// How long the token is good
    #[arg(long, value_name = "N", default_value_t = 14, value_parser = clap::value_parser!(u32).range(1..=365))]
    days: u32,
}

pub fn invite(args: InviteArgs) -> Result {
    let InviteArgs { file, name, roles, policy, days } = args;
    let mut draft = Draft::read(&file)?;
    let policy = policy.map(|path| read_sql(&path)).transpose()?.map(|text| text.replace("\r\n", "\n"));
    let is_owner = roles.contains(&Role::Owner);
    let token = Token::issue(&mut draft, &name, roles.into_iter().collect(), policy, SystemTime::now() + DAY * days)?;
    draft.write(&file)?;
    let (federation, _) = draft.check()?;
    if is_owner && !federation.is_trial() && !federation.schema().tables.iter().any(|table| table.may_insert(&name)) {
        note(format!("{name} may upload nothing until the schema has a line `GRANT INSERT ON table TO {name};`"));
    }
    note(format!("have every party reload this file, whose fingerprint is {}", federation.fingerprint()));
    note(format!("send this token to {name} alone: whoever uses it first becomes that member"));
    print(&format!("{}\n", *token.reveal()))
}

#[derive(Args)]
pub struct JoinArgs {
    /// The token of the invitation. Without it, or with -, it is asked for, which keeps it out of the shell's history
    token: Option<String>,
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// Sign the policy that the invitation proposes, without being asked
    #[arg(long)]
    yes: bool,
    /// How long the member's certificate lasts
    #[arg(long, value_name = "N", default_value_t = 730)]
    days: u32,
}

pub fn join(args: JoinArgs) -> Result {
    let token: Token = match args.token.filter(|token| token != "-") {
        Some(token) => token.parse()?,
        None => ask_for_token()?.parse()?,
    };
    let mut client = Client::join(&args.home, &token, args.days)?;
    let federation = client.home().federation();
    let member = client.home().member().clone();
    let parties = Vec::from_iter(federation.server_names()).join(", ");
    tell(format!("{} has joined as {}, with the parties {parties}", member.name, member.role_names()));
    print(&format!("fingerprint {}\n", federation.fingerprint()))?;
    if federation.is_trial() {
        note("this is a trial, in which an owner without a policy allows any query");
    }
    if !member.has(Role::Owner) {
        return Ok(());
    }
    match client.policies()?.get(&member.name) {
        // This key has signed it, so the join is only being run again.
        Some(policy) if !policy.is_lapsed => return Ok(()),
        Some(policy) => note(format!(
            "policy {} of {} has lapsed, as do all policies and approvals of an earlier key. Nothing is allowed until you \
             sign a policy",
            policy.serial, member.name
        )),
        None => {}
    }
    note_inherited_rows(&client)?;
    match member.invitation.and_then(|invitation| invitation.policy) {
        Some(text) => offer_policy(&mut client, &text, args.yes),
        None => Ok(()),
    }
}

/// Lists what the parties hold under this owner's name, which a thief of an earlier token may have put there.
fn note_inherited_rows(client: &Client) -> Result {
    let uploads = client.own_uploads()?;
    for upload in &uploads {
        let rows = match upload {
            UploadInfo { live: true, .. } => "an agent's rows".to_owned(),
            UploadInfo { padded: true, .. } => format!("up to {}", counted(upload.rows, "row")),
            _ => counted(upload.rows, "row"),
        };
        note(format!("{} already has {rows} in {}, from {}", upload.owner, upload.table, moment(upload.time)));
    }
    if !uploads.is_empty() {
        note("your next policy covers those rows too: `orq-sql withdraw` deletes any that are not yours");
    }
    Ok(())
}

/// Shows the proposed policy in words, and signs it on a yes.
fn offer_policy(client: &mut Client, text: &str, yes: bool) -> Result {
    let path = client.home().path.join(PROPOSED_POLICY);
    files::replace(&path, text.as_bytes()).map_err(orq_error::Error::of_file("write", &path))?;
    let unsigned = format!("no policy is signed: edit {}, and pass it to `orq-sql policy set`", path.display());
    let schema = client.home().federation().schema();
    let Ok(policy) = Policy::parse(text, schema) else {
        note(format!("the proposed policy does not fit the schema, so {unsigned}"));
        return Ok(());
    };
    print("The invitation proposes this policy:\n")?;
    for sentence in policy.in_words(schema) {
        print(&format!("  {}\n", escape_controls(&sentence)))?;
    }
    if !yes && !confirm("Sign it?")? {
        note(unsigned);
        return Ok(());
    }
    let serial = ClientProgress::watching(client).after(client.set_policy(text))?;
    tell(format!("policy {serial} of {} is in force", client.home().name()));
    Ok(())
}

#[derive(Args)]
pub struct SyncArgs {
    #[command(flatten)]
    home: HomeArgs,
    /// Take it without being asked
    #[arg(long)]
    yes: bool,
    /// Take only the file with this fingerprint. New keys of parties, or another dealer, protocol or `trial`, need it
    #[arg(long, value_name = "FINGERPRINT")]
    fingerprint: Option<String>,
}

pub fn sync(args: SyncArgs) -> Result {
    let update = Update::fetch(&args.home.home, args.fingerprint.as_deref())?;
    if update.is_empty() {
        tell("federation.toml is that of the parties already");
    } else {
        for line in update.changes() {
            print(&format!("{}\n", escape_controls(&line)))?;
        }
        update.check()?;
        if !args.yes && !confirm("Take the parties' federation.toml?")? {
            return Err(Failure::invalid("federation.toml stays as it was: answer yes, or pass --yes"));
        }
        update.take()?;
        note_uncovered(&args.home.client()?);
    }
    print(&format!("fingerprint {}\n", update.fingerprint()))
}

/// Tells an owner what its policy leaves out. The file has been taken, so a failure here is only noted.
fn note_uncovered(client: &Client) {
    let home = client.home();
    let policies = match client.policies() {
        Ok(policies) => policies,
        Err(error) => return note(error),
    };
    let Some(policy) = policies.get(home.name()) else { return };
    let uncovered = policy.uncovered(home.federation());
    if policy.is_lapsed {
        note("your policy has lapsed, and allows nothing until you run `orq-sql policy set` again");
    } else if policy.rules(home.federation()).is_none() {
        note("your policy no longer fits the schema, and allows nothing until you run `orq-sql policy set` again");
    } else if !uncovered.is_empty() {
        let names = excerpt(&uncovered.join(", "));
        note(format!("your policy does not cover {names} until you run `orq-sql policy set` again"));
    }
}

fn ask_for_token() -> Result<String> {
    if !io::stdin().is_terminal() {
        return read_line();
    }
    // A terminal's own line editing may cut a line of this length.
    rustyline::DefaultEditor::new().and_then(|mut editor| editor.readline("token: ")).map_err(Failure::invalid)
}

/// Asks on standard error. Anything but a yes is a no, and so is the end of the input.
pub(super) fn confirm(question: &str) -> Result<bool> {
    _ = write!(io::stderr(), "{question} [y/N] ");
    let answer = read_line()?;
    if !io::stdin().is_terminal() {
        tell("");
    }
    Ok(["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()))
}

fn read_line() -> Result<String> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(|why| Failure::invalid(format!("cannot read standard input: {why}")))?;
    Ok(line)
}
