//! The requests that party 0 sends the dealer: a lane, a label, a kind and sizes, all as little-endian numbers.

use orq_cost::MAX_RING_BITS;

use crate::bundle::{BundleShape, ColumnShape};
use crate::error::{Error, Result};
use crate::prg::{SEED_BYTES, Seed, seed_from};
use crate::protocols::additive::ArithmeticShape;
use crate::share::wire::packed_bytes;

/// A correlation's name. All parties draw it alike, and it is too long to repeat.
pub(super) type Label = [u8; 16];

pub(super) const MAX_REQUEST: usize = 1 << 28;

/// The dealer refuses a correlation that no party could hold.
const MAX_CORRECTION: usize = 1 << 35;

// The kinds of request.
const TRIPLES: usize = 0;
const ARITHMETIC: usize = 1;
const FORWARD: usize = 2;
const BACKWARD: usize = 3;

/// The correlated randomness that a request is for.
pub(super) enum Correlation {
    /// This many bytes of AND triples.
    Triples(usize),
    /// The masks of a batch of arithmetic operations.
    Arithmetic(Vec<ArithmeticShape>),
    /// The masks of one pass of a payload, whose columns have equal rows, through the parties' own factors.
    Permutation {
        backward: bool,
        payload: BundleShape,
        /// The seed of party 0's factor. The other parties send theirs.
        seed: Seed,
    },
}

impl Correlation {
    /// Returns the length of the dealer's answer.
    pub fn correction_bytes(&self) -> usize {
        match self {
            Correlation::Triples(bytes) => *bytes,
            Correlation::Arithmetic(items) => derived_bytes(items),
            Correlation::Permutation { payload, .. } => payload.length(),
        }
    }
}

/// Lists the widths of the values that the dealer derives from an item's masks: each bit as a number, then the product.
pub(super) fn derived_widths(item: ArithmeticShape) -> impl Iterator<Item = u32> {
    let bits = (0..item.planes).map(move |place| item.width - place);
    let product = (item.numbers > 0).then_some(item.width);
    bits.chain(product)
}

/// Returns the packed size of all derived values. The sum saturates, since the sizes may come from a request.
pub(super) fn derived_bytes(items: &[ArithmeticShape]) -> usize {
    let mut bytes: usize = 0;
    for &item in items {
        for width in derived_widths(item) {
            bytes = bytes.saturating_add(packed_bytes(item.rows, width));
        }
    }
    bytes
}

pub(super) struct Request {
    /// The answer goes on this lane.
    pub lane: u32,
    pub label: Label,
    pub correlation: Correlation,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&self.lane.to_le_bytes()[..], &self.label].concat();
        match &self.correlation {
            Correlation::Triples(count) => {
                put(&mut bytes, TRIPLES, 1);
                put(&mut bytes, *count, 5);
            }
            Correlation::Arithmetic(items) => {
                put(&mut bytes, ARITHMETIC, 1);
                for item in items {
                    put(&mut bytes, item.rows, 4);
                    put(&mut bytes, item.width as usize, 2);
                    put(&mut bytes, item.planes as usize, 2);
                    put(&mut bytes, item.numbers as usize, 1);
                }
            }
            Correlation::Permutation { backward, payload, seed } => {
                put(&mut bytes, if *backward { BACKWARD } else { FORWARD }, 1);
                bytes.extend_from_slice(&seed[..]);
                put(&mut bytes, payload.columns[0].rows, 4);
                put(&mut bytes, payload.boolean_columns, 4);
                for column in &payload.columns {
                    put(&mut bytes, column.width as usize, 2);
                }
            }
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Request> {
        match RequestReader(bytes).request() {
            Some(request) if (1..=MAX_CORRECTION).contains(&request.correlation.correction_bytes()) => Ok(request),
            _ => Err(Error::Malformed("request to the dealer")),
        }
    }
}

/// Appends a number of `size` bytes.
fn put(bytes: &mut Vec<u8>, value: usize, size: usize) {
    bytes.extend_from_slice(&(value as u64).to_le_bytes()[..size]);
}

/// The bytes of a request that have not been read yet.
struct RequestReader<'a>(&'a [u8]);

impl RequestReader<'_> {
    /// Reads a number of `size` bytes.
    fn take(&mut self, size: usize) -> Option<usize> {
        Some(self.0.split_off(..size)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn width(&mut self) -> Option<u32> {
        let width = self.take(2)? as u32;
        (1..=MAX_RING_BITS).contains(&width).then_some(width)
    }

    /// Reads items up to the end.
    fn all<T>(&mut self, read_item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.0.is_empty() {
            items.push(read_item(self)?);
        }
        Some(items)
    }

    fn arithmetic_shape(&mut self) -> Option<ArithmeticShape> {
        let rows = self.take(4)?;
        let width = self.width()?;
        let planes = self.take(2)? as u32;
        let numbers = self.take(1)? as u32;
        let fits = matches!((planes, numbers), (0, 2) | (1, 1) | (1.., 0)) && planes <= width;
        fits.then_some(ArithmeticShape { rows, width, planes, numbers })
    }

    fn request(&mut self) -> Option<Request> {
        let lane = self.take(4)? as u32;
        let label = self.0.split_off(..size_of::<Label>())?.try_into().ok()?;
        let correlation = match self.take(1)? {
            TRIPLES => Correlation::Triples(self.take(5)?),
            ARITHMETIC => Correlation::Arithmetic(self.all(RequestReader::arithmetic_shape)?),
            kind @ (FORWARD | BACKWARD) => {
                let seed = seed_from(self.0.split_off(..SEED_BYTES)?);
                let rows = self.take(4)?;
                let boolean_columns = self.take(4)?;
                let columns = self.all(|reader| Some(ColumnShape { rows, width: reader.width()? }))?;
                let payload = BundleShape { plane_bytes: 0, columns, boolean_columns };
                Correlation::Permutation { backward: kind == BACKWARD, payload, seed }
            }
            _ => return None,
        };
        self.0.is_empty().then_some(Request { lane, label, correlation })
    }
}
