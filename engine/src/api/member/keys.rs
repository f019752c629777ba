//! Who the members are.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, SystemTime};

use orq_error::{Error, Result, excerpt};
use orq_mpc::Scheme;
use orq_net::Identity;

const MAX_DAYS: u32 = 36_500;

/// A member's private key, with its certificate. It prints as nothing.
#[derive(Clone, Debug)]
pub struct Key(pub(super) Identity);

/// What others know a member by. It is public, and must reach them by a way that they trust.
#[derive(Clone, PartialEq, Eq)]
pub struct Certificate(pub(super) orq_net::Certificate);

/// All members, their roles and their certificates. Every member must list the same in the same order.
#[derive(Clone, Debug)]
#[must_use]
pub struct Roster {
    analyst: String,
    parties: Vec<Seat>,
    dealers: Vec<Seat>,
    guests: Vec<Seat>,
    owners: Vec<String>,
}

#[derive(Clone, Debug)]
struct Seat {
    name: String,
    certificate: Certificate,
}

/// A roster that has been checked. The members are in the order of their numbers on the links.
pub(super) struct Seats {
    pub names: Vec<String>,
    pub certificates: Vec<orq_net::Certificate>,
    pub analyst: usize,
    pub owners: BTreeSet<usize>,
}

impl Key {
    /// Draws a key that lives only in memory, with a certificate for so many days.
    pub fn generate(days: u32) -> Result<Key> {
        if !(1..=MAX_DAYS).contains(&days) {
            return Err(Error::invalid(format!("a certificate lasts from 1 to {MAX_DAYS} days")));
        }
        let expires = SystemTime::now() + Duration::from_secs(86_400) * days;
        let (key, certificate) = orq_net::generate_key("member", expires)?;
        Ok(Key(Identity::from_pem(&key, certificate)?))
    }

    /// Reads the `key.pem` and `certificate.pem` that `orq-sql keygen` writes.
    pub fn from_pem(key: &str, certificate: &str) -> Result<Key> {
        Identity::from_pem(key, Certificate::from_pem(certificate)?.0).map(Key).map_err(Error::invalid)
    }

    /// Gives the key's public half.
    pub fn certificate(&self) -> Certificate {
        Certificate(self.0.certificate().clone())
    }
}

impl Certificate {
    /// Reads one certificate.
    pub fn from_pem(text: &str) -> Result<Certificate> {
        orq_net::Certificate::from_pem(text).map(Certificate).map_err(Error::invalid)
    }

    /// Gives the certificate as text, to send to the other members.
    pub fn to_pem(&self) -> String {
        self.0.to_pem()
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Roster {
    /// Makes a roster with no members yet. The party or guest of this name alone will get results.
    pub fn new(analyst: &str) -> Roster {
        Roster {
            analyst: analyst.to_owned(),
            parties: Vec::new(),
            dealers: Vec::new(),
            guests: Vec::new(),
            owners: Vec::new(),
        }
    }

    /// Adds a member who computes. It may be an [owner](Roster::owner) and the analyst too.
    pub fn party(mut self, name: &str, certificate: Certificate) -> Roster {
        self.parties.push(Seat { name: name.to_owned(), certificate });
        self
    }

    /// Adds a member who holds no shares: an [owner](Roster::owner), the analyst, or both.
    pub fn guest(mut self, name: &str, certificate: Certificate) -> Roster {
        self.guests.push(Seat { name: name.to_owned(), certificate });
        self
    }

    /// Adds the dealer that the `dealer` protocol needs. It has no other role.
    pub fn dealer(mut self, name: &str, certificate: Certificate) -> Roster {
        self.dealers.push(Seat { name: name.to_owned(), certificate });
        self
    }

    /// Lets the party or guest of this name add rows. The others trust it for them: made-up rows can fill a threshold.
    pub fn owner(mut self, name: &str) -> Roster {
        self.owners.push(name.to_owned());
        self
    }

    pub(super) fn seats(&self, scheme: Scheme) -> Result<Seats> {
        let parties = scheme.parties();
        let dealers = usize::from(scheme.dealer().is_some());
        if parties < 2 || self.parties.len() != parties || self.dealers.len() != dealers {
            let dealer = if dealers == 0 { "no" } else { "one" };
            return Err(Error::invalid(format!("the roster for {scheme} needs {parties} parties and {dealer} dealer")));
        }
        let mut names = Vec::new();
        let mut certificates = Vec::new();
        for Seat { name, certificate } in self.parties.iter().chain(&self.dealers).chain(&self.guests) {
            if names.contains(name) || certificates.contains(&certificate.0) {
                return Err(Error::invalid(format!(
                    "the roster has the name or the certificate of {} twice",
                    excerpt(name)
                )));
            }
            names.push(name.clone());
            certificates.push(certificate.0.clone());
        }
        let number = |role: &str, name: &String| match names.iter().position(|other| other == name) {
            Some(member) if Some(member) != scheme.dealer() => Ok(member),
            _ => Err(Error::invalid(format!("the {role} {} is no party or guest of the roster", excerpt(name)))),
        };
        let analyst = number("analyst", &self.analyst)?;
        let owners = self.owners.iter().map(|name| number("owner", name)).collect::<Result<_>>()?;
        Ok(Seats { names, certificates, analyst, owners })
    }
}
