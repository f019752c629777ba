//! `federation schema`: says what a new schema keeps and loses, and writes it into `federation.toml`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;
use orq_catalog::{Schema, Table, TableVersion};
use orq_engine::federation::{Client, Draft, Federation, Home, Role};
use orq_error::escape_controls;

use super::membership::confirm;
use super::setup::{note_grants_to_strangers, save};
use crate::failure::{Failure, Result};
use crate::options::read_sql;
use crate::output::tell;

#[derive(Args)]
pub struct ChangeArgs {
    /// The federation.toml
    file: PathBuf,
    /// The whole new schema
    schema: PathBuf,
    /// Only say what the change would keep and lose
    #[arg(long)]
    dry_run: bool,
    /// Ask nothing, and allow a schema that drops every table or renames one
    #[arg(long)]
    yes: bool,
}

/// What a change does to the stored rows, in sentences.
#[derive(Default)]
struct Effects {
    added: Vec<String>,
    kept: Vec<String>,
    lost: Vec<String>,
    adds_columns: bool,
    drops_keys: bool,
}

pub fn change(args: ChangeArgs) -> Result {
    let mut draft = Draft::read(&args.file)?;
    let before = draft.check().map(|(federation, _)| federation);
    draft.set_schema(&read_sql(&args.schema)?);
    let (after, _) = draft.check()?;
    let before = match before {
        Ok(before) => before,
        Err(_) if args.yes && !args.dry_run => return save(&draft, &args.file),
        Err(fault) => {
            let help = "what this change would lose cannot be told from a faulty file; --yes writes it all the same";
            return Err(Failure::from(fault.with_help(help)).in_file(&args.file));
        }
    };
    let effects = Effects::of(&before, &after, &args.file);
    effects.tell();
    note_grants_to_strangers(&after);
    if args.dry_run {
        return Ok(());
    }
    if !effects.lost.is_empty() && !args.yes {
        if !before.schema().tables.iter().any(|table| after.schema().table(&table.name).is_some()) {
            return Err(Failure::invalid(
                "this drops every table: give the whole schema, with the tables that stay, or pass --yes",
            ));
        }
        if let Some((old, new)) = renamed_table(before.schema(), after.schema()) {
            return Err(Failure::invalid(format!(
                "{new} has the columns of {old}, but a table with a new name has no rows: keep the name, or pass --yes"
            )));
        }
        if std::io::stdin().is_terminal() && !confirm("Write this schema?")? {
            return Err(Failure::invalid(format!("{} is unchanged", args.file.display())));
        }
    }
    save(&draft, &args.file)
}

/// Finds a dropped table and a new one with the same columns, which is more likely a slip or a renaming than a drop.
fn renamed_table<'a>(before: &'a Schema, after: &'a Schema) -> Option<(&'a str, &'a str)> {
    for old in before.tables.iter().filter(|old| after.table(&old.name).is_none()) {
        let is_twin = |new: &&Table| before.table(&new.name).is_none() && new.columns == old.columns;
        if let Some(new) = after.tables.iter().find(is_twin) {
            return Some((&old.name, &new.name));
        }
    }
    None
}

impl Effects {
    fn of(before: &Federation, after: &Federation, file: &Path) -> Effects {
        let mut effects = Effects::default();
        for old in &before.schema().tables {
            match after.schema().table(&old.name) {
                Some((_, new)) => effects.add_table(old, new, || owners_of(old, before, file)),
                None => effects.lost.push(format!("the table {}: the parties delete its rows", old.name)),
            }
        }
        for new in after.schema().tables.iter().filter(|new| before.schema().table(&new.name).is_none()) {
            effects.added.push(format!("the table {}", new.name));
            effects.adds_columns = true;
        }
        effects
    }

    fn add_table(&mut self, old: &Table, new: &Table, owners: impl FnOnce() -> String) {
        let name = &old.name;
        let before = TableVersion::of(old);
        let after = TableVersion::of(new);
        let mut kept = before.clone();
        kept.drop_columns(new);
        for (_, dropped) in before.columns().filter(|(_, column)| kept.column(&column.name).is_none()) {
            self.lost.push(format!(
                "the column {name}.{}: its values can never be read again, and a policy that takes it for the person \
                 must be set anew",
                dropped.name
            ));
        }
        self.drops_keys |= old.keys.iter().any(|key| after.keys_within(old, key).is_empty());
        let mut changes = Vec::new();
        for column in &new.columns {
            match old.column(&column.name) {
                None => changes.push(format!("the new column {}", column.name)),
                Some((_, earlier)) if earlier != column => changes.push(format!("a wider {}", column.name)),
                Some(_) => {}
            }
        }
        self.adds_columns |= new.columns.iter().any(|column| old.column(&column.name).is_none());
        if let Some(why) = before.narrowing(new) {
            self.lost.push(format!("the rows of {name}, since {why}: {}", owners()));
        } else if !changes.is_empty() {
            self.kept.push(format!("the rows of {name}, with {}", changes.join(", ")));
        } else if before != after {
            self.kept.push(format!("the rows of {name}"));
        }
    }

    fn tell(&self) {
        for line in &self.added {
            tell(format!("adds {}", escape_controls(line)));
        }
        for line in &self.kept {
            tell(format!("keeps {}", escape_controls(line)));
        }
        for line in &self.lost {
            tell(format!("loses {}", escape_controls(line)));
        }
        tell("keeps all other rows, the policies and budgets, and the approvals of queries that read nothing changed");
        if self.drops_keys {
            tell("a policy whose [[noise]] took a dropped key for the person must be set anew, with max_rows");
        }
        if self.adds_columns {
            tell("a * in an owner's policy covers the new columns once that owner runs `orq-sql policy set` again");
        }
    }
}

/// Says who must upload the table again. Only the parties know who has rows, and only a member can ask them.
fn owners_of(table: &Table, federation: &Federation, file: &Path) -> String {
    let until_then = "with --replace, and queries on it are refused until then";
    let home = Home::open(file.parent().unwrap_or(Path::new(".")));
    let home = home.ok().filter(|home| home.federation().fingerprint() == federation.fingerprint());
    let status = home.and_then(|home| Client::new(home).ok()).map(|client| client.status(false));
    let Some(status) = status.filter(|status| status.failure.is_none()) else {
        let owners = federation.members().iter().filter(|member| member.has(Role::Owner));
        let names = Vec::from_iter(owners.map(|owner| owner.name.as_str())).join(", ");
        return format!("whichever of {names} has rows there must upload them again {until_then}");
    };
    let uploads = status.uploads.iter().filter(|upload| upload.table == table.name && upload.rows > 0);
    let owners = BTreeSet::from_iter(uploads.map(|upload| upload.owner.as_str()));
    if owners.is_empty() {
        return "nobody has uploaded any".into();
    }
    format!("{} must upload them again {until_then}", Vec::from_iter(owners).join(", "))
}
