//! The choice of protocol. This is the one file that names them all.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use orq_cost::{Cost, CostModel};
use orq_net::{Mesh, Stream};

use crate::bundle::{Bundle, xor};
use crate::error::{Error, Result};
use crate::protocol::{NOT_SPREAD, Protocol};
use crate::protocols::additive::AdditiveCosts;
use crate::protocols::clear::{Clear, ClearCosts};
use crate::protocols::dealer::{self, DealerCosts};
use crate::protocols::rep3::{self, Rep3, Rep3Costs};
use crate::protocols::rep4::{self, Rep4, Rep4Costs};
use crate::protocols::two::{self, TwoCosts};
use crate::session::{Counters, Session};
use crate::share::{Bits, Layout, Sharing};
use crate::site_keys::SiteKeys;

/// A protocol. It parses from `rep3`, `rep4`, `two`, or such as `dealer:5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheme {
    /// One party that sees everything: for tests, and for an owner's work on its own rows.
    #[doc(hidden)]
    Clear,
    /// Three parties with replicated shares, secure against one semi-honest party (honest majority).
    #[default]
    Rep3,
    /// Four parties with replicated shares, secure with abort against one malicious party (honest majority).
    Rep4,
    /// Two parties with additive shares, secure against either if it is semi-honest (dishonest majority).
    Two,
    /// Parties with additive shares, secure against all but one if they are semi-honest (dishonest majority). A trusted
    /// dealer, who must collude with none of them, supplies correlated randomness.
    #[non_exhaustive]
    Dealer {
        /// There are 2 to 8 parties.
        parties: u8,
    },
}

const DEALER_PARTIES: RangeInclusive<usize> = 2..=8;

impl Scheme {
    /// The names that a user may choose.
    pub const NAMES: &[&str] = &["rep3", "rep4", "two", "dealer"];

    /// Returns the scheme of this name. Only `dealer` leaves a choice of `parties`.
    pub fn new(name: &str, parties: Option<usize>) -> std::result::Result<Scheme, String> {
        let scheme = match name.to_ascii_lowercase().as_str() {
            "rep3" => Scheme::Rep3,
            "rep4" => Scheme::Rep4,
            "two" => Scheme::Two,
            "dealer" => match parties.unwrap_or(2) {
                parties if DEALER_PARTIES.contains(&parties) => Scheme::Dealer { parties: parties as u8 },
                parties => return Err(format!("dealer takes 2 to 8 parties, not {parties}")),
            },
            _ => return Err(format!("`{name}` is no protocol: choose from {}", Scheme::NAMES.join(", "))),
        };
        match parties {
            Some(parties) if parties != scheme.parties() => {
                Err(format!("{scheme} has {} parties, not {parties}: only dealer has a choice", scheme.parties()))
            }
            _ => Ok(scheme),
        }
    }

    /// Returns one of [`NAMES`](Scheme::NAMES).
    pub fn name(self) -> &'static str {
        match self {
            Scheme::Clear => "clear",
            Scheme::Rep3 => "rep3",
            Scheme::Rep4 => "rep4",
            Scheme::Two => "two",
            Scheme::Dealer { .. } => "dealer",
        }
    }

    /// Returns the member that deals correlated randomness, if there is one. Its number follows those of the parties.
    pub fn dealer(self) -> Option<usize> {
        matches!(self, Scheme::Dealer { .. }).then(|| self.parties())
    }

    /// Counts the parties and the dealer.
    pub fn members(self) -> usize {
        self.parties() + usize::from(self.dealer().is_some())
    }

    /// Counts the computing parties, which are the members `0..parties`.
    pub fn parties(self) -> usize {
        self.sharing().parties
    }

    /// Whether the protocol is maliciously secure, so that it aborts if a party deviates from it.
    pub fn is_maliciously_secure(self) -> bool {
        self == Scheme::Rep4
    }

    /// Whether each component of a share has several holders, so that the others can restore what one party has lost.
    pub fn is_replicated(self) -> bool {
        self.sharing().slots > 1
    }

    #[doc(hidden)]
    pub fn layout(self, party: usize) -> Layout {
        self.sharing().layout(party)
    }

    pub(crate) fn sharing(self) -> Sharing {
        match self {
            Scheme::Clear => Sharing::additive(1),
            Scheme::Rep3 => rep3::SHARING,
            Scheme::Rep4 => rep4::SHARING,
            Scheme::Two => Sharing::additive(two::PARTIES),
            Scheme::Dealer { parties } => Sharing::additive(parties.into()),
        }
    }

    #[doc(hidden)]
    pub fn cost_model(self) -> Box<dyn CostModel> {
        match self {
            Scheme::Clear => Box::new(ClearCosts),
            Scheme::Rep3 => Box::new(Rep3Costs),
            Scheme::Rep4 => Box::new(Rep4Costs),
            Scheme::Two => Box::new(AdditiveCosts::new(TwoCosts)),
            Scheme::Dealer { .. } => Box::new(AdditiveCosts::new(DealerCosts { parties: self.parties() })),
        }
    }

    /// Agrees on fresh keys. The protocol and its forks use the stream's lane and all higher ones.
    #[doc(hidden)]
    pub fn start(self, stream: Stream) -> Result<Box<dyn Protocol>> {
        if stream.me() >= self.parties() {
            return Err(Error::Misuse("this member is not a party"));
        }
        Ok(match self {
            Scheme::Clear => Box::new(Clear::start(Session::new(stream))),
            Scheme::Rep3 => Box::new(Rep3::start(stream)?),
            Scheme::Rep4 => Box::new(Rep4::start(stream)?),
            Scheme::Two => Box::new(two::start(stream)?),
            Scheme::Dealer { .. } => Box::new(dealer::start(stream, self.parties())?),
        })
    }

    /// Whether a party can spread its lanes over several workers.
    pub fn runs_on_workers(self) -> bool {
        matches!(self, Scheme::Rep3 | Scheme::Rep4)
    }

    /// Starts the protocol of one site of a party. `meshes` has an entry for each lane of the plan, and the links of
    /// those that run here. Only its forks can send.
    #[doc(hidden)]
    pub fn start_site(
        self,
        party: usize,
        keys: &SiteKeys,
        job: u64,
        meshes: &[Option<Mesh>],
    ) -> Result<Box<dyn Protocol>> {
        let session = Session::of_site(job, meshes);
        match self {
            Scheme::Rep3 => Ok(Box::new(Rep3::start_site(party, session, keys)?)),
            Scheme::Rep4 => Ok(Box::new(Rep4::start_site(party, session, keys)?)),
            _ => Err(NOT_SPREAD),
        }
    }

    /// Starts the protocol of a member who computes on its own rows, and so needs no links.
    #[doc(hidden)]
    pub fn start_alone() -> Box<dyn Protocol> {
        Box::new(Clear::start(Session::alone()))
    }

    /// Runs the dealer's side of one [`start`](Scheme::start), until party 0 has dropped its protocol and all forks.
    #[doc(hidden)]
    pub fn deal(self, stream: Stream) -> Result<Counters> {
        if self.dealer() != Some(stream.me()) {
            return Err(Error::Misuse("this member is not a dealer"));
        }
        dealer::serve(stream, self.parties())
    }

    /// Adds the cost of [`start`](Scheme::start).
    #[doc(hidden)]
    pub fn charge_start(self, cost: &mut Cost) {
        match self {
            Scheme::Clear => {}
            Scheme::Rep3 => rep3::charge_start(cost),
            Scheme::Rep4 => rep4::charge_start(cost),
            Scheme::Two => two::charge_start(cost),
            Scheme::Dealer { .. } => dealer::charge_start(self.parties(), cost),
        }
    }

    /// Reconstructs a result at the analyst, from each party's [`Protocol::result_share`]. Returns the words of planes
    /// with these numbers of rows.
    #[doc(hidden)]
    pub fn reconstruct(self, shares: &[Vec<u8>], rows: &[usize]) -> Result<Vec<Vec<u64>>> {
        let length = rows.iter().map(|rows| rows.div_ceil(8)).sum();
        if shares.len() != self.parties() {
            return Err(Error::Misuse("a result needs one share of each party"));
        }
        if let Some(peer) = shares.iter().position(|share| share.len() != length) {
            let fault = "its share of the result has the wrong length".into();
            let error = Error::from(orq_error::NetError::Protocol { peer, fault });
            return Err(if self.is_maliciously_secure() { error.into_cheating() } else { error });
        }
        let sum = if self == Scheme::Rep4 {
            rep4::reconstruct(shares, length)?
        } else {
            let mut sum = vec![0; length];
            for share in shares {
                xor(&mut sum, share);
            }
            sum
        };
        let (planes, _) = Bundle { planes: sum, ..Bundle::default() }.unpack(rows.iter().copied());
        Ok(planes.into_iter().map(Bits::into_words).collect())
    }
}

/// Writes the name, and after a colon the number of parties if there is a choice.
impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dealer() {
            Some(parties) => write!(f, "{}:{parties}", self.name()),
            None => f.write_str(self.name()),
        }
    }
}

impl FromStr for Scheme {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Scheme, String> {
        let Some((name, parties)) = text.split_once(':') else { return Scheme::new(text, None) };
        let parties = parties.parse().map_err(|_| format!("`{parties}` is no number of parties"))?;
        Scheme::new(name, Some(parties))
    }
}
