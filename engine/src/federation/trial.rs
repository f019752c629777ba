//! Sets up a federation to try things out in.

use std::fs;
use std::path::Path;

use orq_error::{Error, Result};
use orq_mpc::Scheme;

use super::config::{Draft, FILE_NAME, Federation, Member, Role, check_name};
use super::home::Home;

const CERTIFICATE_DAYS: u32 = 3650;

/// A federation on loopback, with all homes in one folder.
pub struct Trial<'a> {
    pub scheme: Scheme,
    pub schema_sql: &'a str,
    pub text_bytes: u32,
    pub owners: &'a [String],
    pub analysts: &'a [String],
    pub base_port: u16,
}

/// A member that has no key yet.
struct PlannedMember {
    name: String,
    roles: Vec<Role>,
    address: Option<String>,
}

impl Trial<'_> {
    /// Makes a home for each member under `folder`, or nothing.
    pub fn create(&self, folder: &Path) -> Result<Federation> {
        let mut draft = Draft::new(self.scheme, self.schema_sql, self.text_bytes)?;
        draft.set_trial();
        let members = self.members()?;
        if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::invalid(format!("{} is not empty", folder.display())));
        }
        let outcome = create_homes(folder, draft, &members);
        if outcome.is_err() {
            for member in &members {
                _ = fs::remove_dir_all(folder.join(&member.name));
            }
        }
        outcome
    }

    /// Lists the members. A name that is given twice has both roles.
    fn members(&self) -> Result<Vec<PlannedMember>> {
        let mut members = Vec::new();
        for server in 0..self.scheme.members() {
            let port = self.base_port.checked_add(server as u16).filter(|_| self.base_port > 0);
            let port = port.ok_or_else(|| Error::invalid("the parties' ports must be from 1 to 65535"))?;
            // The dealer's name lets `party*` list all that must be started.
            let (name, role) = match self.scheme.dealer() {
                Some(dealer) if dealer == server => ("party-dealer".to_owned(), Role::Dealer),
                _ => (format!("party{server}"), Role::Party),
            };
            members.push(PlannedMember { name, roles: vec![role], address: Some(format!("127.0.0.1:{port}")) });
        }
        for (names, role) in [(self.owners, Role::Owner), (self.analysts, Role::Analyst)] {
            for name in names {
                check_name(name)?;
                match members.iter_mut().find(|member| member.name == *name) {
                    Some(member) => member.roles.push(role),
                    None => members.push(PlannedMember { name: name.clone(), roles: vec![role], address: None }),
                }
            }
        }
        Ok(members)
    }
}

fn create_homes(folder: &Path, mut draft: Draft, members: &[PlannedMember]) -> Result<Federation> {
    for PlannedMember { name, roles, address } in members {
        let certificate = Home::create(&folder.join(name), name, CERTIFICATE_DAYS)?;
        let mut member = Member::from_certificate(&certificate)?;
        member.roles.extend(roles);
        member.address.clone_from(address);
        draft.set_member(&member)?;
    }
    for member in members {
        draft.write(&folder.join(&member.name).join(FILE_NAME))?;
    }
    let (federation, _) = draft.check()?;
    Ok(federation)
}
