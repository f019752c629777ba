//! Secret permutations, as products of factors that are each known to some of the parties.

use std::fmt;
use std::sync::{Arc, OnceLock};

use orq_cost::{Keep, MAX_ROWS, Route};
use orq_ot::Network;
use rayon::prelude::*;

use crate::bundle::Sign;
use crate::error::{Error, Result};
use crate::prg::{Prg, SEED_BYTES, Seed, seed_from};
use crate::processor::prefetch;
use crate::share::word::{Word, accumulate, merge, with_word};
use crate::share::{Bits, Numbers};

/// From this many rows on, a gather is spread over threads.
const PARALLEL_ROWS: usize = 1 << 21;

/// How many rows ahead a move fetches what it will touch.
const AHEAD: usize = 48;

/// In the stored form, the flag that a seed follows the factors.
const SEEDED: u8 = 2;

/// For each row that comes out, the row that went in.
type Factor = Vec<u32>;

/// Two positions whose rows trade places.
pub(crate) type Swap = [u32; 2];

/// One party's view of a secret order of rows.
#[derive(Clone)]
pub struct Permutation {
    rows: usize,
    /// In the order in which they apply, and `None` where this party must not know one.
    factors: Arc<Vec<Option<Factor>>>,
    inverted: bool,
    /// What a dealer needs to follow this party's own factor.
    seed: Option<Seed>,
    /// That factor as switches for oblivious transfers, once they have been needed.
    network: Arc<OnceLock<Network>>,
}

impl fmt::Debug for Permutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Permutation({} rows, redacted)", self.rows)
    }
}

/// One factor on a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leg {
    pub factor: usize,
    pub backward: bool,
    /// Running sums are taken before this leg.
    pub after_sums: bool,
}

/// The legs of a route along a permutation of `factors` factors.
pub(crate) fn legs(factors: usize, inverted: bool, route: Route) -> Vec<Leg> {
    let pass = |backward: bool, sums: bool| {
        (0..factors).map(move |step| Leg {
            factor: if backward { factors - 1 - step } else { step },
            backward,
            after_sums: sums && step == 0,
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

    /// Free. A move along the inverse costs what the opposite route does: the same bytes in all, but two parties
    /// trade roles.
    pub fn inverse(&self) -> Permutation {
        Permutation { inverted: !self.inverted, ..self.clone() }
    }

    /// The memory that this party's factors take.
    pub fn held_bytes(&self) -> usize {
        self.factors.iter().flatten().count() * self.rows * 4
    }

    /// This party's factors, which are as secret as any share.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(6 + self.factors.len() + self.held_bytes());
        bytes.extend((self.rows as u32).to_le_bytes());
        bytes
            .extend([u8::from(self.inverted) | if self.seed.is_some() { SEEDED } else { 0 }, self.factors.len() as u8]);
        bytes.extend(self.factors.iter().map(|factor| u8::from(factor.is_some())));
        for factor in self.factors.iter().flatten() {
            bytes.extend_from_slice(bytemuck::cast_slice(factor));
        }
        bytes.extend(self.seed.iter().flat_map(|seed| **seed));
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Permutation> {
        let parse = || {
            let (rows, rest) = bytes.split_first_chunk()?;
            let rows = u32::from_le_bytes(*rows) as usize;
            let (&[flags, count], rest) = rest.split_first_chunk()?;
            let (held, mut rest) = rest.split_at_checked(count.into())?;
            let mut factors = vec![None; held.len()];
            for (factor, _) in factors.iter_mut().zip(held).filter(|(_, held)| **held == 1) {
                let words = rest.split_off(..rows * 4)?.as_chunks().0;
                let order: Factor = words.iter().map(|word| u32::from_le_bytes(*word)).collect();
                invert(&order).ok()?;
                *factor = Some(order);
            }
            let seed = if flags & SEEDED == 0 { None } else { Some(seed_from(rest.split_off(..SEED_BYTES)?)) };
            (rest.is_empty() && count > 0 && flags & !SEEDED <= 1 && held.iter().all(|&held| held <= 1))
                .then(|| Permutation { inverted: flags & 1 == 1, seed, ..Permutation::new(rows, factors) })
        };
        parse().ok_or(Error::Malformed("permutation"))
    }

    pub(crate) fn new(rows: usize, factors: Vec<Option<Factor>>) -> Permutation {
        assert!(rows <= MAX_ROWS, "too many rows for a permutation");
        Permutation { rows, factors: Arc::new(factors), inverted: false, seed: None, network: Arc::default() }
    }

    pub(crate) fn with_seed(self, seed: Seed) -> Permutation {
        Permutation { seed: Some(seed), ..self }
    }

    /// Zeros if there is none.
    pub(crate) fn seed(&self) -> Seed {
        self.seed.clone().unwrap_or_default()
    }

    /// The switches of the one factor that this party holds.
    pub(crate) fn network(&self, factor: usize) -> Result<&Network> {
        if let Some(network) = self.network.get() {
            return Ok(network);
        }
        let network = Network::route(self.factors[factor].as_ref().expect("the plan checked the factors"))?;
        Ok(self.network.get_or_init(|| network))
    }

    /// With the factors that `held` marks.
    pub(crate) fn identity(rows: usize, held: &[bool]) -> Permutation {
        Permutation::new(rows, held.iter().map(|held| held.then(|| (0..rows as u32).collect())).collect())
    }

    /// Checks that this party holds just the factors that `held` marks, and that the cargo fits. Gives the route's legs.
    pub(crate) fn plan(
        &self,
        held: &[bool],
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<Vec<Leg>> {
        let mut rows = planes.iter().map(|plane| plane.rows()).chain(numbers.iter().map(|numbers| numbers.rows()));
        assert!(rows.all(|rows| rows == self.rows), "the permutation has other rows");
        let start = if let Keep::Span { start, .. } = keep { start } else { 0 };
        assert!(start + keep.rows() <= self.rows, "the kept rows pass the last row");
        if !self.factors.iter().map(Option::is_some).eq(held.iter().copied()) {
            return Err(Error::Misuse("the permutation belongs to another party or protocol"));
        }
        Ok(legs(held.len(), self.inverted, route))
    }

    /// This shuffle, then a public order.
    pub(crate) fn then_public(mut self, order: &[u32]) -> Permutation {
        debug_assert!(!self.inverted);
        self.network = Arc::default();
        if let Some(Some(last)) = Arc::make_mut(&mut self.factors).last_mut() {
            let mut moved = vec![0; order.len()];
            gather(&mut moved, last, order);
            *last = moved;
        }
        self
    }

    /// This shuffle, then public swaps.
    pub(crate) fn then_swap(&mut self, swaps: &[Swap]) {
        debug_assert!(!self.inverted);
        self.network = Arc::default();
        if let Some(Some(last)) = Arc::make_mut(&mut self.factors).last_mut() {
            swap_all(last, swaps);
        }
    }

    /// A public order, then this shuffle.
    pub(crate) fn after_public(mut self, order: &[u32]) -> Permutation {
        debug_assert!(!self.inverted);
        self.network = Arc::default();
        if let Some(Some(first)) = Arc::make_mut(&mut self.factors).first_mut() {
            for row in first.iter_mut() {
                *row = order[*row as usize];
            }
        }
        self
    }
}

/// The inverse of an order, which need not be trusted to be one.
pub(crate) fn invert(order: &[u32]) -> Result<Vec<u32>> {
    let mut inverse = vec![u32::MAX; order.len()];
    for (position, &row) in order.iter().enumerate() {
        *inverse.get_mut(row as usize).ok_or(Error::Malformed("order"))? = position as u32;
    }
    if inverse.contains(&u32::MAX) { Err(Error::Malformed("order")) } else { Ok(inverse) }
}

/// The most planes that travel in one row word.
pub(crate) const PLANES_PER_COLUMN: usize = 256;

/// One additive share of row words on their way along a permutation.
pub(crate) struct Column {
    pub values: Numbers,
    /// The words are transposed planes, which add by XOR.
    pub boolean: bool,
}

impl Column {
    /// The planes and then the numbers, each as the sum of some of its components.
    pub fn load(planes: &[&Bits], numbers: &[&Numbers], slots: std::ops::Range<usize>) -> Vec<Column> {
        let planes = planes.chunks(PLANES_PER_COLUMN).map(|planes| Column {
            values: Numbers::from_planes(planes, slots.clone(), planes.len() as u32),
            boolean: true,
        });
        planes.chain(numbers.iter().map(|x| Column { values: x.folded(slots.clone()), boolean: false })).collect()
    }

    pub fn mask(&mut self, sign: Sign, prg: &mut Prg) {
        with_word!(self.values.width(), W => match (self.values.all_mut::<W>(), self.boolean, sign) {
            (values, true, _) => prg.xor_into(values),
            (values, false, Sign::Plus) => prg.mix(values, W::plus),
            (values, false, Sign::Minus) => prg.mix(values, W::minus),
        });
    }

    /// The running sums, if they come before this leg.
    pub fn take_sums(&mut self, leg: Leg) {
        with_word!(self.values.width(), W => match (leg.after_sums, self.boolean) {
            (false, _) => {}
            (true, true) => accumulate(self.values.all_mut(), W::xor),
            (true, false) => accumulate(self.values.all_mut(), W::plus),
        });
    }

    /// Moves along a leg whose factor this party holds. `spare` is a buffer that the legs of a route hand on.
    pub fn travel(&mut self, by: &Permutation, leg: Leg, spare: &mut Option<Numbers>) {
        let factor = by.factors[leg.factor].as_ref().expect("the plan checked the factors");
        let width = self.values.width();
        let mut out =
            spare.take().filter(|spare| spare.width() == width).unwrap_or_else(|| Numbers::zero(1, by.rows, width));
        self.take_sums(leg);
        with_word!(width, W => {
            let values = self.values.all_mut::<W>();
            if leg.backward { scatter(out.all_mut(), values, factor) } else { gather(out.all_mut(), values, factor) }
        });
        *spare = Some(std::mem::replace(&mut self.values, out));
    }

    /// The kept rows, as component `slot` of shares that are otherwise zero.
    pub fn unload(columns: Vec<Column>, keep: Keep, components: usize, slot: usize) -> (Vec<Bits>, Vec<Numbers>) {
        let mut planes = Vec::new();
        let mut numbers = Vec::new();
        for Column { values, boolean } in columns {
            let mut kept = Numbers::zero(if boolean { 1 } else { components }, keep.rows(), values.width());
            with_word!(values.width(), W => {
                let all = values.component::<W>(0);
                let out = kept.component_mut::<W>(if boolean { 0 } else { slot });
                match keep {
                    Keep::Span { start, count } => out.copy_from_slice(&all[start..start + count]),
                    Keep::Ends { count } => {
                        out.copy_from_slice(&all[all.len() - count..]);
                        if boolean { merge(out, all, W::xor) } else { merge(out, all, W::minus) }
                    }
                }
            });
            if boolean { planes.extend(kept.to_planes(0, components, slot)) } else { numbers.push(kept) }
        }
        (planes, numbers)
    }
}

fn gather<W: Word>(out: &mut [W], from: &[W], factor: &[u32]) {
    let piece = |(out, factor): (&mut [W], &[u32])| {
        for (position, (x, &row)) in out.iter_mut().zip(factor).enumerate() {
            factor.get(position + AHEAD).inspect(|&&later| prefetch(from, later as usize));
            *x = from[row as usize];
        }
    };
    if out.len() < PARALLEL_ROWS {
        piece((out, factor));
    } else {
        out.par_chunks_mut(1 << 16).zip(factor.par_chunks(1 << 16)).for_each(piece);
    }
}

fn scatter<W: Word>(out: &mut [W], from: &[W], factor: &[u32]) {
    for (position, (&x, &row)) in from.iter().zip(factor).enumerate() {
        factor.get(position + AHEAD).inspect(|&&later| prefetch(out, later as usize));
        out[row as usize] = x;
    }
}

/// Exchanges these pairs of rows, one after another.
#[inline]
pub(crate) fn swap_all<T>(rows: &mut [T], swaps: &[Swap]) {
    for (index, &[first, second]) in swaps.iter().enumerate() {
        for &later in swaps.get(index + AHEAD).into_iter().flatten() {
            prefetch(rows, later as usize);
        }
        rows.swap(first as usize, second as usize);
    }
}
