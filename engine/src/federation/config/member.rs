//! Members, their roles and their addresses.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use orq_error::{Error, Result, excerpt};
use orq_mpc::Scheme;
use orq_net::Certificate;
use serde::{Deserialize, Serialize};

use super::{read_text, within};
use crate::federation::id::Hex;
use crate::federation::units;

const MAX_NAME_BYTES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Keeps shares and computes on them.
    Party,
    /// Supplies the parties with correlated randomness.
    Dealer,
    /// Uploads rows.
    Owner,
    /// Asks queries and sees their results.
    Analyst,
}

const ROLE_NAMES: [(Role, &str); 4] =
    [(Role::Party, "party"), (Role::Dealer, "dealer"), (Role::Owner, "owner"), (Role::Analyst, "analyst")];

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub roles: BTreeSet<Role>,
    /// `host:port`, where the others reach a party or the dealer.
    pub address: Option<String>,
    pub certificate: Certificate,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    name: String,
    roles: BTreeSet<Role>,
    address: Option<String>,
    certificate: String,
}

impl Member {
    /// A member with no roles yet, named as its certificate says.
    pub fn from_certificate(path: &Path) -> Result<Member> {
        let certificate = Certificate::from_pem(&read_text(path)?).map_err(|why| within(path, Error::invalid(why)))?;
        Ok(Member::of(certificate))
    }

    pub fn of(certificate: Certificate) -> Member {
        Member { name: certificate.name().into(), roles: BTreeSet::new(), address: None, certificate }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Such as "owner, analyst".
    pub fn role_names(&self) -> String {
        self.roles.iter().map(Role::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Of the certificate.
    pub fn fingerprint(&self) -> String {
        certificate_fingerprint(&self.certificate)
    }

    /// The day on which the certificate expires.
    pub fn expiry(&self) -> String {
        units::date(self.certificate.expires())
    }
}

fn certificate_fingerprint(certificate: &Certificate) -> String {
    grouped(Hex::of("certificate", &certificate.der()))
}

/// Whoever drafts a file could search for two with one fingerprint, so it has twice the bits of that search.
pub(super) fn grouped(hash: Hex<20>) -> String {
    let digits = hash.to_string();
    (0..digits.len()).step_by(5).map(|at| &digits[at..at + 5]).collect::<Vec<_>>().join("-")
}

/// Names become folders and appear in logs.
pub fn check_name(name: &str) -> Result {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if plain && name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`{}` cannot name a member: use a letter, then letters, digits, - or _, up to {MAX_NAME_BYTES} in all",
        excerpt(name)
    )))
}

/// Checks the entries, and puts the parties first and the dealer next.
pub(super) fn read(entries: Vec<Entry>, scheme: Scheme) -> Result<Vec<Member>> {
    let mut members: Vec<Member> = Vec::new();
    for Entry { name, roles, address, certificate } in entries {
        check_name(&name)?;
        let fault = |what: &dyn fmt::Display| Error::invalid(format!("member {name}: {what}"));
        let certificate = Certificate::from_pem(&certificate).map_err(|why| fault(&why))?;
        let member = Member { name: name.clone(), roles, address, certificate };
        check(&member, &members, scheme).map_err(|why| fault(&why))?;
        members.push(member);
    }
    members.sort_by_key(|member| (!member.has(Role::Party), !member.has(Role::Dealer)));
    Ok(members)
}

fn check(member: &Member, earlier: &[Member], scheme: Scheme) -> std::result::Result<(), String> {
    let with_role = |role| earlier.iter().filter(move |other| other.has(role));
    let find = |same: &dyn Fn(&Member) -> bool| earlier.iter().find(|other| same(other)).map(|other| &other.name);
    let is_party = member.has(Role::Party);
    let is_dealer = member.has(Role::Dealer);
    let labelled = member.certificate.name();
    if find(&|other| other.name.eq_ignore_ascii_case(&member.name)).is_some() {
        return Err("it is listed twice".into());
    } else if labelled != member.name {
        return Err(format!("its certificate was made for {labelled}: have two certificates been swapped?"));
    } else if member.roles.is_empty() {
        return Err("it has no role: choose from party, dealer, owner and analyst".into());
    } else if is_party && is_dealer {
        return Err("a dealer that is also a party would see the other parties' secrets".into());
    } else if is_party && with_role(Role::Party).count() == scheme.parties() {
        return Err(format!("{scheme} has only {} parties", scheme.parties()));
    } else if is_dealer && (scheme.dealer().is_none() || with_role(Role::Dealer).count() > 0) {
        return Err(format!("{scheme} has no place for this dealer"));
    }
    let Some(address) = &member.address else {
        return match with_role(Role::Party).find(|other| other.address.is_none()) {
            _ if is_dealer => Err("a dealer needs an address".into()),
            Some(other) if is_party => Err(format!("it needs an address, since {} has none", other.name)),
            _ => Ok(()),
        };
    };
    let is_host = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_graphic() && c != '/');
    let is_port = |port: &str| port.parse::<std::num::NonZeroU16>().is_ok();
    if !is_party && !is_dealer {
        Err("only a party or a dealer has an address".into())
    } else if !address.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && is_port(port)) {
        Err(format!("the address {} is not of the form host:port", excerpt(address)))
    } else if address.parse::<std::net::SocketAddr>().is_ok_and(|address| address.ip().is_unspecified()) {
        Err(format!("nobody can reach {address}: list the address that others dial, and start the party with --listen"))
    } else if let Some(other) = find(&|other| other.address == member.address) {
        Err(format!("{other} has the same address"))
    } else {
        Ok(())
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (_, name) in ROLE_NAMES.iter().filter(|(role, _)| role == self) {
            f.write_str(name)?;
        }
        Ok(())
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Role, String> {
        let known = ROLE_NAMES.iter().find(|(_, name)| text.trim().eq_ignore_ascii_case(name));
        known.map(|(role, _)| *role).ok_or_else(|| "expected party, dealer, owner or analyst".into())
    }
}
