//! Secret permutations. Each is a product of *factors*, and every party lacks at least one of them.

use std::fmt;
use std::sync::{Arc, OnceLock};

use orq_cost::{Keep, MAX_ROWS, Route};
use orq_ot::WaksmanNetwork;

use crate::blocks::{NoticeReader, NoticeWriter, Portable, Rows, Space, Vector};
use crate::error::{Error, Result};
use crate::factor::Factor;
use crate::prg::{SEED_BYTES, Seed, seed_from};
use crate::share::reorder::invert;
use crate::share::{Bits, Numbers};

/// The flags of the stored form: the permutation is inverted, and a seed follows the factors.
pub(crate) const INVERTED: u8 = 1;
const SEEDED: u8 = 2;

/// The stored form begins with the rows, the flags and the number of factors.
pub(crate) const HEADER_BYTES: usize = 6;

/// A factor is written this many rows at a time.
const WRITTEN_ROWS: usize = 1 << 18;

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

/// Returns the start of the stored form. It ends with a marker for each factor, which says whether that follows.
pub(crate) fn stored_header(rows: usize, flags: u8, known: &[bool]) -> Vec<u8> {
    let mut header = Vec::from((rows as u32).to_le_bytes());
    header.extend([flags, known.len() as u8]);
    header.extend(known.iter().map(|&is_known| u8::from(is_known)));
    header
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

    /// Whether the factors are in memory, each in one piece.
    pub(crate) fn is_whole(&self) -> bool {
        self.factors.iter().flatten().all(|factor| matches!(factor, Factor::Whole(_)))
    }

    /// Returns this permutation in the form that the space gives one of its size.
    pub fn suited_to(&self, space: &Space) -> Result<Permutation> {
        if self.is_whole() == space.workspace.permutes_whole(self.rows) {
            return Ok(self.clone());
        }
        let copy = |factor: &Factor| {
            Factor::new(space, space.build(self.rows, |rows| Ok(factor.sources().read(rows)?.into_owned()))?)
        };
        let factors = self.factors.iter().map(|factor| factor.as_ref().map(copy).transpose()).collect::<Result<_>>()?;
        Ok(Permutation { factors: Arc::new(factors), ..self.clone() })
    }

    /// Gives `out` this party's factors, which are as secret as any share, a piece at a time.
    pub fn write(&self, mut out: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut flags = 0;
        if self.inverted {
            flags |= INVERTED;
        }
        if self.seed.is_some() {
            flags |= SEEDED;
        }
        out(&stored_header(self.rows, flags, &Vec::from_iter(self.factors.iter().map(Option::is_some))))?;
        for factor in self.factors.iter().flatten() {
            for start in (0..self.rows).step_by(WRITTEN_ROWS) {
                out(factor.sources().read(start..self.rows.min(start + WRITTEN_ROWS))?.memory())?;
            }
        }
        self.seed.as_ref().map_or(Ok(()), |seed| out(&seed[..]))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(|piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Undoes [`Permutation::write`], into the form that the space gives a permutation of its size.
    ///
    /// A whole factor is checked to be a permutation. One in blocks can move no row out of bounds, whatever it holds.
    pub fn read(stored: &dyn Rows<Vec<u8>>, space: &Space) -> Result<Permutation> {
        const MALFORMED: Error = Error::Malformed("permutation");
        let read = |start: usize, bytes: usize| {
            if start + bytes > stored.row_count() { Err(MALFORMED) } else { stored.read(start..start + bytes) }
        };
        let header = read(0, HEADER_BYTES)?;
        let rows = bytemuck::pod_read_unaligned::<u32>(&header[..4]) as usize;
        let flags = header[4];
        let markers = read(HEADER_BYTES, header[5].into())?;
        let mut done = HEADER_BYTES + markers.len();
        if markers.is_empty() || markers.iter().any(|&marker| marker > 1) || flags & !(INVERTED | SEEDED) != 0 {
            return Err(MALFORMED);
        }
        let mut factors = Vec::with_capacity(markers.len());
        for &marker in markers.iter() {
            if marker == 0 {
                factors.push(None);
                continue;
            }
            let sources = space.build(rows, |rows| {
                let bytes = read(done + 4 * rows.start, 4 * rows.len())?;
                Ok(bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
            })?;
            done += 4 * rows;
            let factor = Factor::new(space, sources)?;
            if let Factor::Whole(sources) = &factor {
                invert(sources).map_err(|_| MALFORMED)?;
            }
            factors.push(Some(factor));
        }
        let mut seed = None;
        if flags & SEEDED != 0 {
            seed = Some(seed_from(&read(done, SEED_BYTES)?));
            done += SEED_BYTES;
        }
        if done < stored.row_count() {
            return Err(MALFORMED);
        }
        Ok(Permutation { inverted: flags & INVERTED != 0, seed, ..Permutation::of(rows, factors) })
    }

    /// Makes a permutation of whole factors.
    pub(crate) fn new(rows: usize, factors: Vec<Option<Vec<u32>>>) -> Permutation {
        Permutation::of(rows, factors.into_iter().map(|factor| factor.map(Factor::Whole)).collect())
    }

    pub(crate) fn of(rows: usize, factors: Vec<Option<Factor>>) -> Permutation {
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

    /// Returns a whole factor that this party knows, as [`Permutation::checked_steps`] has made sure.
    pub(crate) fn factor(&self, index: usize) -> &[u32] {
        let Some(Factor::Whole(sources)) = &self.factors[index] else { unreachable!("the factors were checked") };
        sources
    }

    pub(crate) fn factors(&self) -> &[Option<Factor>] {
        &self.factors
    }

    /// Returns the switching network of the one factor that this party knows.
    pub(crate) fn network(&self, factor: usize) -> Result<&WaksmanNetwork> {
        if let Some(network) = self.network.get() {
            return Ok(network);
        }
        let network = WaksmanNetwork::route(self.factor(factor))?;
        Ok(self.network.get_or_init(|| network))
    }

    /// Does what [`Permutation::steps`] does, for a whole permutation of this payload.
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
        if !self.is_whole() {
            return Err(Error::Misuse("the permutation is in blocks"));
        }
        self.steps(known, route, keep)
    }

    /// Lists the steps of a route. It first checks that this party holds just the factors that `known` marks.
    pub(crate) fn steps(&self, known: &[bool], route: Route, keep: Keep) -> Result<Vec<FactorStep>> {
        let start = if let Keep::Span { start, .. } = keep { start } else { 0 };
        assert!(start + keep.rows() <= self.rows, "the kept rows pass the last row");
        if !self.factors.iter().map(Option::is_some).eq(known.iter().copied()) {
            return Err(Error::Misuse("the permutation belongs to another party or protocol"));
        }
        Ok(factor_steps(known.len(), self.inverted, route))
    }

    /// Returns the first factor of this shuffle, into which a public order that comes before it is folded.
    pub(crate) fn first_factor(&mut self) -> &mut Option<Factor> {
        &mut self.factors_mut()[0]
    }

    /// Returns the last factor of this shuffle, into which a public order that comes after it is folded.
    pub(crate) fn last_factor(&mut self) -> &mut Option<Factor> {
        self.factors_mut().last_mut().expect("a permutation has a factor")
    }

    /// Forgets the switching network, which a change to the factors would make stale.
    fn factors_mut(&mut self) -> &mut Vec<Option<Factor>> {
        debug_assert!(!self.inverted);
        self.network = Arc::default();
        Arc::make_mut(&mut self.factors)
    }
}

/// A lane makes a permutation alone only if that is whole, and then every worker gets a copy.
impl Portable for Permutation {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put_vector(&self.to_bytes().expect("a whole permutation is in memory"));
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Permutation> {
        Permutation::read(&notice.take_vector::<Vec<u8>>()?, &Space::UNLIMITED)
    }
}
