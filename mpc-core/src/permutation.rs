//! Secret permutations. Each is a product of *factors*, and every party lacks at least one of them.

use std::fmt;
use std::sync::{Arc, OnceLock};

use orq_cost::{Keep, MAX_ROWS, Route};
use orq_ot::WaksmanNetwork;

use crate::error::{Error, Result};
use crate::prg::{SEED_BYTES, Seed, seed_from};
use crate::share::reorder::{Swap, gather, invert, swap_all};
use crate::share::{Bits, Numbers};

/// The flags of the stored form: the permutation is inverted, and a seed follows the factors.
const INVERTED: u8 = 1;
const SEEDED: u8 = 2;

/// A plain permutation, which gives for each row that comes out the row that went in.
type Factor = Vec<u32>;

/// One party's view of a secret order of rows.
#[derive(Clone)]
pub struct Permutation {
    rows: usize,
    /// The factors are in the order in which they apply. One that this party must not know is `None`.
    factors: Arc<Vec<Option<Factor>>>,
    inverted: bool,
    /// Under `dealer`, the seed from which the dealer expands this party's own factor.
    seed: Option<Seed>,
    /// Under `two`, this party's own factor as a switching network, once that has been needed.
    network: Arc<OnceLock<WaksmanNetwork>>,
}

impl fmt::Debug for Permutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Permutation({} rows, redacted)", self.rows)
    }
}

/// The application of one factor, or of its inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FactorStep {
    pub factor: usize,
    pub backward: bool,
    /// A sweep takes its prefix sum before this step.
    pub prefix_sum_first: bool,
}

/// Lists the steps that apply a permutation of so many factors along a route.
pub(crate) fn factor_steps(factors: usize, inverted: bool, route: Route) -> Vec<FactorStep> {
    let pass = |backward: bool, prefix_sum_first: bool| {
        (0..factors).map(move |index| FactorStep {
            factor: if backward { factors - 1 - index } else { index },
            backward,
            prefix_sum_first: prefix_sum_first && index == 0,
        })
    };
    match route {
        Route::Forward => pass(inverted, false).collect(),
        Route::Backward => pass(!inverted, false).collect(),
        Route::Sweep => pass(inverted, false).chain(pass(!inverted, true)).collect(),
    }
}

impl Permutation {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Returns the inverse, at no cost. Applying it costs what the opposite route does: the same bytes in all, but two
    /// parties trade roles.
    pub fn inverse(&self) -> Permutation {
        Permutation { inverted: !self.inverted, ..self.clone() }
    }

    /// Returns the memory that this party's factors take.
    pub fn held_bytes(&self) -> usize {
        self.factors.iter().flatten().count() * self.rows * 4
    }

    /// Serialises this party's factors, which are as secret as any share.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut flags = 0;
        if self.inverted {
            flags |= INVERTED;
        }
        if self.seed.is_some() {
            flags |= SEEDED;
        }
        let mut bytes = Vec::with_capacity(6 + self.factors.len() + self.held_bytes());
        bytes.extend((self.rows as u32).to_le_bytes());
        bytes.extend([flags, self.factors.len() as u8]);
        bytes.extend(self.factors.iter().map(|factor| u8::from(factor.is_some())));
        for factor in self.factors.iter().flatten() {
            bytes.extend_from_slice(bytemuck::cast_slice(factor));
        }
        if let Some(seed) = &self.seed {
            bytes.extend_from_slice(&seed[..]);
        }
        bytes
    }

    /// Undoes [`Permutation::to_bytes`], and checks that each factor is a permutation.
    pub fn from_bytes(bytes: &[u8]) -> Result<Permutation> {
        Permutation::parse(bytes).ok_or(Error::Malformed("permutation"))
    }

    fn parse(bytes: &[u8]) -> Option<Permutation> {
        let (rows, rest) = bytes.split_first_chunk()?;
        let rows = u32::from_le_bytes(*rows) as usize;
        let (&[flags, count], rest) = rest.split_first_chunk()?;
        if count == 0 || flags & !(INVERTED | SEEDED) != 0 {
            return None;
        }
        let (markers, mut rest) = rest.split_at_checked(count.into())?;
        let mut factors = Vec::with_capacity(markers.len());
        for marker in markers {
            match marker {
                0 => factors.push(None),
                1 => {
                    let words = rest.split_off(..rows * 4)?.as_chunks().0;
                    let factor: Factor = words.iter().map(|word| u32::from_le_bytes(*word)).collect();
                    invert(&factor).ok()?;
                    factors.push(Some(factor));
                }
                _ => return None,
            }
        }
        let seed = if flags & SEEDED == 0 { None } else { Some(seed_from(rest.split_off(..SEED_BYTES)?)) };
        if !rest.is_empty() {
            return None;
        }
        Some(Permutation { inverted: flags & INVERTED != 0, seed, ..Permutation::new(rows, factors) })
    }

    pub(crate) fn new(rows: usize, factors: Vec<Option<Factor>>) -> Permutation {
        assert!(rows <= MAX_ROWS, "too many rows for a permutation");
        Permutation { rows, factors: Arc::new(factors), inverted: false, seed: None, network: Arc::default() }
    }

    /// Makes the identity, of which this party holds the factors that `known` marks.
    pub(crate) fn identity(rows: usize, known: &[bool]) -> Permutation {
        let factors = known.iter().map(|is_known| is_known.then(|| (0..rows as u32).collect()));
        Permutation::new(rows, factors.collect())
    }

    pub(crate) fn with_seed(self, seed: Seed) -> Permutation {
        Permutation { seed: Some(seed), ..self }
    }

    /// Returns the seed of this party's own factor, or zeros if there is none.
    pub(crate) fn seed(&self) -> Seed {
        self.seed.clone().unwrap_or_default()
    }

    /// Returns a factor that this party knows, as [`Permutation::checked_steps`] has made sure.
    pub(crate) fn factor(&self, index: usize) -> &[u32] {
        self.factors[index].as_ref().expect("the factors were checked")
    }

    /// Returns the switching network of the one factor that this party knows.
    pub(crate) fn network(&self, factor: usize) -> Result<&WaksmanNetwork> {
        if let Some(network) = self.network.get() {
            return Ok(network);
        }
        let network = WaksmanNetwork::route(self.factor(factor))?;
        Ok(self.network.get_or_init(|| network))
    }

    /// Lists the steps of a route. It first checks that this party holds just the factors that `known` marks, and that
    /// the payload has the permutation's rows.
    pub(crate) fn checked_steps(
        &self,
        known: &[bool],
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<Vec<FactorStep>> {
        let mut rows = planes.iter().map(|plane| plane.rows()).chain(numbers.iter().map(|numbers| numbers.rows()));
        assert!(rows.all(|rows| rows == self.rows), "the permutation has other rows");
        let start = if let Keep::Span { start, .. } = keep { start } else { 0 };
        assert!(start + keep.rows() <= self.rows, "the kept rows pass the last row");
        if !self.factors.iter().map(Option::is_some).eq(known.iter().copied()) {
            return Err(Error::Misuse("the permutation belongs to another party or protocol"));
        }
        Ok(factor_steps(known.len(), self.inverted, route))
    }

    /// Returns the permutation that applies this shuffle and then a public order.
    pub(crate) fn then_public(mut self, order: &[u32]) -> Permutation {
        if let Some(Some(last)) = self.factors_mut().last_mut() {
            let mut composed = vec![0; order.len()];
            gather(&mut composed, last, order);
            *last = composed;
        }
        self
    }

    /// Appends public swaps to this shuffle.
    pub(crate) fn then_swap(&mut self, swaps: &[Swap]) {
        if let Some(Some(last)) = self.factors_mut().last_mut() {
            swap_all(last, swaps);
        }
    }

    /// Returns the permutation that applies a public order and then this shuffle.
    pub(crate) fn after_public(mut self, order: &[u32]) -> Permutation {
        if let Some(Some(first)) = self.factors_mut().first_mut() {
            for row in first {
                *row = order[*row as usize];
            }
        }
        self
    }

    /// Forgets the switching network, which a change to the factors would make stale.
    fn factors_mut(&mut self) -> &mut Vec<Option<Factor>> {
        debug_assert!(!self.inverted);
        self.network = Arc::default();
        Arc::make_mut(&mut self.factors)
    }
}
