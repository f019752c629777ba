//! Members, their roles and their addresses.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::Path;
use std::str::FromStr;

use orq_error::{Error, Result, excerpt};
use orq_mpc::Scheme;
use orq_net::Certificate;
use serde::{Deserialize, Serialize};

use super::invitation::Invitation;
use crate::federation::files::{in_file, read_text};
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

impl Role {
    fn name(self) -> &'static str {
        match self {
            Role::Party => "party",
            Role::Dealer => "dealer",
            Role::Owner => "owner",
            Role::Analyst => "analyst",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub roles: BTreeSet<Role>,
    /// `host:port`, where the others reach a party or the dealer.
    pub address: Option<String>,
    /// For an invited member, this is its token's certificate until its own is [known](Member::has_key).
    pub certificate: Certificate,
    pub invitation: Option<Invitation>,
}

/// A `[[member]]` table of the file, before it is checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    name: String,
    roles: BTreeSet<Role>,
    address: Option<String>,
    certificate: Option<String>,
    invitation: Option<String>,
    proposed_policy: Option<String>,
}

impl Member {
    /// Makes a member with no roles yet, named as its certificate says.
    pub fn from_certificate(path: &Path) -> Result<Member> {
        let certificate = Certificate::from_pem(&read_text(path)?).map_err(|why| in_file(path, Error::invalid(why)))?;
        Ok(Member::of(certificate))
    }

    pub fn of(certificate: Certificate) -> Member {
        Member { name: certificate.name().into(), roles: BTreeSet::new(), address: None, certificate, invitation: None }
    }

    /// Returns the certificate that the file has for this member, which for an invited one is its token's.
    pub fn listed_certificate(&self) -> &Certificate {
        self.invitation.as_ref().map_or(&self.certificate, |invitation| &invitation.certificate)
    }

    /// Whether `certificate` is the member's own.
    pub fn has_key(&self) -> bool {
        self.invitation.as_ref().is_none_or(|invitation| invitation.certificate != self.certificate)
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Lists the roles, such as "owner, analyst".
    pub fn role_names(&self) -> String {
        self.roles.iter().map(Role::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Returns the fingerprint of the certificate.
    pub fn fingerprint(&self) -> String {
        format_fingerprint(Hex::of("certificate", &self.certificate.der()))
    }

    /// Returns the day on which the certificate expires.
    pub fn expiry(&self) -> String {
        units::date(self.certificate.expires())
    }
}

/// Writes a hash in groups of five digits. Whoever drafts a file could search for a collision, so a fingerprint has
/// twice the bits of that search.
pub(super) fn format_fingerprint(hash: Hex<20>) -> String {
    let digits = hash.to_string();
    (0..digits.len()).step_by(5).map(|at| &digits[at..at + 5]).collect::<Vec<_>>().join("-")
}

/// Refuses a name that is not plain, since names become folders and appear in logs.
pub(crate) fn check_name(name: &str) -> Result {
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
    for Entry { name, roles, address, certificate, invitation, proposed_policy } in entries {
        check_name(&name)?;
        let fault = |what: &dyn fmt::Display| Error::invalid(format!("member {name}: {what}"));
        let is_invited = invitation.is_some();
        let Some(pem) = certificate.xor(invitation) else {
            return Err(fault(&"it needs either a certificate or an invitation"));
        };
        if proposed_policy.is_some() && !(is_invited && roles.contains(&Role::Owner)) {
            return Err(fault(&"only the invitation of an owner can propose a policy"));
        }
        let certificate = Certificate::from_pem(&pem).map_err(|why| fault(&why))?;
        let invitation = is_invited.then(|| Invitation { certificate: certificate.clone(), policy: proposed_policy });
        let member = Member { name: name.clone(), roles, address, certificate, invitation };
        check_identity(&member, &members).map_err(|why| fault(&why))?;
        check_roles(&member, &members, scheme).map_err(|why| fault(&why))?;
        check_address(&member, &members).map_err(|why| fault(&why))?;
        members.push(member);
    }
    members.sort_by_key(|member| (!member.has(Role::Party), !member.has(Role::Dealer)));
    Ok(members)
}

fn check_identity(member: &Member, earlier: &[Member]) -> std::result::Result<(), String> {
    if earlier.iter().any(|other| other.name.eq_ignore_ascii_case(&member.name)) {
        return Err("it is listed twice".into());
    }
    let subject = member.certificate.name();
    if subject != member.name {
        return Err(format!("its certificate was made for {subject}: have two certificates been swapped?"));
    }
    Ok(())
}

fn check_roles(member: &Member, earlier: &[Member], scheme: Scheme) -> std::result::Result<(), String> {
    let count = |role| earlier.iter().filter(|other| other.has(role)).count();
    let is_party = member.has(Role::Party);
    let is_dealer = member.has(Role::Dealer);
    if member.roles.is_empty() {
        return Err("it has no role: choose from party, dealer, owner and analyst".into());
    }
    if (is_party || is_dealer) && member.invitation.is_some() {
        return Err("only an owner or an analyst can be invited: add a party's or a dealer's certificate".into());
    }
    if is_party && is_dealer {
        return Err("a dealer that is also a party would see the other parties' secrets".into());
    }
    if is_party && count(Role::Party) == scheme.parties() {
        return Err(format!("{scheme} has only {} parties", scheme.parties()));
    }
    if is_dealer && (scheme.dealer().is_none() || count(Role::Dealer) > 0) {
        return Err(format!("{scheme} has no place for this dealer"));
    }
    Ok(())
}

fn check_address(member: &Member, earlier: &[Member]) -> std::result::Result<(), String> {
    let is_party = member.has(Role::Party);
    let is_dealer = member.has(Role::Dealer);
    let Some(address) = &member.address else {
        if is_dealer {
            return Err("a dealer needs an address".into());
        }
        // Only one party may do without an address.
        if is_party && let Some(other) = earlier.iter().find(|other| other.has(Role::Party) && other.address.is_none())
        {
            return Err(format!("it needs an address, since {} has none", other.name));
        }
        return Ok(());
    };
    if !is_party && !is_dealer {
        return Err("only a party or a dealer has an address".into());
    }
    if !is_host_and_port(address) {
        return Err(format!("the address {} is not of the form host:port", excerpt(address)));
    }
    if address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified()) {
        return Err(format!(
            "nobody can reach {address}: list the address that others dial, and start the party with --listen"
        ));
    }
    if let Some(other) = earlier.iter().find(|other| other.address == member.address) {
        return Err(format!("{} has the same address", other.name));
    }
    Ok(())
}

fn is_host_and_port(address: &str) -> bool {
    let Some((host, port)) = address.rsplit_once(':') else { return false };
    let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_graphic() && c != '/');
    is_host && port.parse::<NonZeroU16>().is_ok()
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Role, String> {
        let roles = [Role::Party, Role::Dealer, Role::Owner, Role::Analyst];
        let named = roles.into_iter().find(|role| text.trim().eq_ignore_ascii_case(role.name()));
        named.ok_or_else(|| "expected party, dealer, owner or analyst".into())
    }
}
