//! The choice of protocol.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use orq_cost::{Cost, CostModel};
use orq_net::Stream;

use crate::bundle::{Bundle, xor};
use crate::error::{Error, Result};
use crate::protocol::{Counters, Protocol};
use crate::protocols::additive::AdditiveCosts;
use crate::protocols::clear::{Clear, ClearCosts};
use crate::protocols::dealer::{DealerCosts, Dealt};
use crate::protocols::rep3::{Rep3, Rep3Costs};
use crate::protocols::rep4::{Rep4, Rep4Costs};
use crate::protocols::two::TwoCosts;
use crate::protocols::{dealer, rep3, rep4, two};
use crate::share::{Bits, Layout};

/// A protocol. It parses from `rep3`, `rep4`, `two`, or such as `dealer:5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheme {
    /// One party that sees everything: for tests, and for an owner's work on its own rows.
    #[doc(hidden)]
    Clear,
    /// Three parties, secret against one that follows the protocol.
    #[default]
    Rep3,
    /// Four parties, secret and right against one that cheats.
    Rep4,
    /// Two parties, secret against either if it follows the protocol.
    Two,
    /// Parties and a dealer, secret against all parties but one if they follow the protocol and the dealer helps none.
    #[non_exhaustive]
    Dealer {
        /// From 2 to 8.
        parties: u8,
    },
}

const DEALER_PARTIES: RangeInclusive<usize> = 2..=8;

impl Scheme {
    /// The names that a user may choose.
    pub const NAMES: &[&str] = &["rep3", "rep4", "two", "dealer"];

    /// The scheme of this name. Only `dealer` leaves a choice of `parties`.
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

    /// One of [`NAMES`](Scheme::NAMES).
    pub fn name(self) -> &'static str {
        match self {
            Scheme::Clear => "clear",
            Scheme::Rep3 => "rep3",
            Scheme::Rep4 => "rep4",
            Scheme::Two => "two",
            Scheme::Dealer { .. } => "dealer",
        }
    }

    /// The member that deals correlations, if there is one. It follows the parties.
    pub fn dealer(self) -> Option<usize> {
        matches!(self, Scheme::Dealer { .. }).then(|| self.parties())
    }

    /// The parties and the dealer.
    pub fn members(self) -> usize {
        self.parties() + usize::from(self.dealer().is_some())
    }

    /// The parties are the members `0..parties`.
    pub fn parties(self) -> usize {
        match self {
            Scheme::Clear => 1,
            Scheme::Rep3 => 3,
            Scheme::Rep4 => 4,
            Scheme::Two => 2,
            Scheme::Dealer { parties } => parties.into(),
        }
    }

    /// Whether a party that leaves the protocol is caught.
    pub fn catches_cheats(self) -> bool {
        self == Scheme::Rep4
    }

    #[doc(hidden)]
    pub fn layout(self, party: usize) -> Layout {
        let public = self.held(party).position(|component| component == 0);
        Layout::new(self.held(party).count() as u8, public.map(|slot| slot as u8))
    }

    /// The component in each of a party's slots. A value has as many components as there are parties.
    pub(crate) fn held(self, party: usize) -> impl Iterator<Item = usize> {
        let steps = match self {
            Scheme::Clear | Scheme::Two | Scheme::Dealer { .. } => 0..1,
            Scheme::Rep3 => 0..2,
            Scheme::Rep4 => 1..4,
        };
        steps.map(move |step| (party + step) % self.parties())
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
            Scheme::Clear => Box::new(Clear::start(crate::session::Session::new(stream))),
            Scheme::Rep3 => Box::new(Rep3::start(stream)?),
            Scheme::Rep4 => Box::new(Rep4::start(stream)?),
            Scheme::Two => Box::new(two::start(stream)?),
            Scheme::Dealer { .. } => Box::new(Dealt::start(stream, self.parties())?),
        })
    }

    /// The protocol of a member who computes on its own rows, and so needs no links.
    #[doc(hidden)]
    pub fn start_alone() -> Box<dyn Protocol> {
        Box::new(Clear::start(crate::session::Session::alone()))
    }

    /// The dealer's side of one [`start`](Scheme::start). Returns when party 0 has dropped its protocol and all forks.
    #[doc(hidden)]
    pub fn deal(self, stream: Stream) -> Result<Counters> {
        if self.dealer() != Some(stream.me()) {
            return Err(Error::Misuse("this member is not a dealer"));
        }
        dealer::serve(stream, self.parties())
    }

    /// Adds the cost of [`start`](Scheme::start).
    #[doc(hidden)]
    pub fn charge_start(self, tally: &mut Cost) {
        match self {
            Scheme::Clear => {}
            Scheme::Rep3 => rep3::charge_start(tally),
            Scheme::Rep4 => rep4::charge_start(tally),
            Scheme::Two => two::charge_start(tally),
            Scheme::Dealer { .. } => dealer::charge_start(self.parties(), tally),
        }
    }

    /// The words of planes with these numbers of rows, from each party's [`Protocol::result_share`].
    #[doc(hidden)]
    pub fn reconstruct(self, shares: &[Vec<u8>], rows: &[usize]) -> Result<Vec<Vec<u64>>> {
        let length = rows.iter().map(|rows| rows.div_ceil(8)).sum();
        if shares.len() != self.parties() {
            return Err(Error::Misuse("a result needs one share of each party"));
        }
        if let Some(peer) = shares.iter().position(|share| share.len() != length) {
            let fault = "its share of the result has the wrong length".into();
            let error = Error::from(orq_error::NetError::Protocol { peer, fault });
            return Err(if self == Scheme::Rep4 { error.blamed() } else { error });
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

/// The name, and after a colon the number of parties if there is a choice.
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
        Scheme::new(name, Some(parties.parse().map_err(|_| format!("`{parties}` is no number of parties"))?))
    }
}
