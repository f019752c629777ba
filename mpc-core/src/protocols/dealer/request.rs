//! What party 0 asks of the dealer: a lane, a label, a kind and sizes, all as little-endian numbers.

use orq_cost::MAX_RING_BITS;

use super::ring;
use crate::bundle::Outline;
use crate::error::{Error, Result};
use crate::prg::{SEED_BYTES, Seed, seed_from};
use crate::protocols::additive::RingShape;

/// Drawn by all parties alike, and too long to repeat.
pub(super) type Label = [u8; 16];

pub(super) const MAX_REQUEST: usize = 1 << 28;

/// The dealer refuses a correlation that no party could hold.
const MAX_CORRECTION: usize = 1 << 35;

pub(super) enum Demand {
    /// This many bytes of AND triples.
    Triples(usize),
    Ring(Vec<RingShape>),
    /// One pass of columns of equal rows along the parties' own factors. With the seed of party 0's; the others send theirs.
    Pass {
        backward: bool,
        columns: Outline,
        seed: Seed,
    },
}

impl Demand {
    /// The length of the dealer's answer.
    pub fn correction_bytes(&self) -> usize {
        match self {
            Demand::Triples(bytes) => *bytes,
            Demand::Ring(items) => items.iter().copied().map(ring::correction_bytes).fold(0, usize::saturating_add),
            Demand::Pass { columns, .. } => columns.length(),
        }
    }
}

pub(super) struct Request {
    /// Where the answer goes.
    pub lane: u32,
    pub label: Label,
    pub demand: Demand,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&self.lane.to_le_bytes()[..], &self.label].concat();
        let mut put = |value: usize, size: usize| bytes.extend_from_slice(&(value as u64).to_le_bytes()[..size]);
        match &self.demand {
            Demand::Triples(count) => {
                put(0, 1);
                put(*count, 5);
            }
            Demand::Ring(items) => {
                put(1, 1);
                for item in items {
                    put(item.rows, 4);
                    put(item.width as usize, 2);
                    put(item.planes as usize, 2);
                    put(item.numbers as usize, 1);
                }
            }
            Demand::Pass { backward, columns, seed } => {
                put(2 + usize::from(*backward), 1);
                for &byte in seed.iter() {
                    put(byte.into(), 1);
                }
                put(columns.columns[0].0, 4);
                put(columns.boolean, 4);
                for &(_, width) in columns.columns.iter() {
                    put(width as usize, 2);
                }
            }
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Request> {
        let request = Reader(bytes).request().filter(|it| (1..=MAX_CORRECTION).contains(&it.demand.correction_bytes()));
        request.ok_or(Error::Malformed("request to the dealer"))
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take(&mut self, size: usize) -> Option<usize> {
        Some(self.0.split_off(..size)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn width(&mut self) -> Option<u32> {
        Some(self.take(2)? as u32).filter(|width| (1..=MAX_RING_BITS).contains(width))
    }

    /// Items up to the end.
    fn all<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| item(self))).collect()
    }

    fn ring_shape(&mut self) -> Option<RingShape> {
        let rows = self.take(4)?;
        let width = self.width()?;
        let planes = self.take(2)? as u32;
        let numbers = self.take(1)? as u32;
        let fits = matches!((planes, numbers), (0, 2) | (1, 1) | (1.., 0)) && planes <= width;
        fits.then_some(RingShape { rows, width, planes, numbers })
    }

    fn request(&mut self) -> Option<Request> {
        let lane = self.take(4)? as u32;
        let label = self.0.split_off(..size_of::<Label>())?.try_into().ok()?;
        let demand = match self.take(1)? {
            0 => Demand::Triples(self.take(5)?),
            1 => Demand::Ring(self.all(Reader::ring_shape)?),
            kind @ (2 | 3) => {
                let seed = seed_from(self.0.split_off(..SEED_BYTES)?);
                let rows = self.take(4)?;
                let boolean = self.take(4)?;
                let columns = self.all(|reader| Some((rows, reader.width()?)))?;
                Demand::Pass { backward: kind == 3, columns: Outline { bytes: 0, columns, boolean }, seed }
            }
            _ => return None,
        };
        self.0.is_empty().then_some(Request { lane, label, demand })
    }
}
