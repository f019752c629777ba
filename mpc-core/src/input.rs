//! Input sharing: how an owner splits a column, and how a party expands what it was sent.
//!
//! All components but the last are expanded from seeds, and the last makes the sum right.

use std::fmt;

use orq_cost::INPUT_RING_BITS;
use zeroize::Zeroize;

use crate::error::{Error, Result};
use crate::prg::{Prg, SEED_BYTES, Seed, fresh_seed, seed_from};
use crate::scheme::Scheme;
use crate::share::word::{Word, with_word};
use crate::share::{Bits, Numbers};

type InputWord = [u64; 2];

/// What a [`SharedInput`] holds for each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// This many bits.
    Planes(usize),
    /// A number modulo `2^128`.
    Numbers,
}

/// One party's shares of a column, in the compact form in which they are sent and stored.
#[derive(Clone)]
pub struct SharedInput {
    scheme: Scheme,
    party: usize,
    rows: usize,
    form: Form,
    /// The seeds of this party's components, then the last component if it holds that.
    bytes: Vec<u8>,
}

impl fmt::Debug for SharedInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedInput({} rows of {:?}, redacted)", self.rows, self.form)
    }
}

/// One component as a party stores it.
enum StoredComponent<'a> {
    Seed(Seed),
    Explicit(&'a [u8]),
}

/// Lists the components that a party holds as seeds, in the order of its slots.
fn seeded(scheme: Scheme, party: usize) -> impl Iterator<Item = usize> {
    scheme.sharing().held(party).filter(move |component| component + 1 < scheme.parties())
}

fn holds_last(scheme: Scheme, party: usize) -> bool {
    scheme.sharing().held(party).any(|component| component + 1 == scheme.parties())
}

#[doc(hidden)]
impl Scheme {
    /// Shares bit planes of `rows` rows, 64 a word. Returns one input for each party.
    pub fn share_planes(self, rows: usize, planes: &[Vec<u64>]) -> Vec<SharedInput> {
        let seeds = self.fresh_seeds();
        let length = rows.div_ceil(8);
        let mut last = Vec::with_capacity(planes.len() * length);
        for (index, plane) in planes.iter().enumerate() {
            last.extend_from_slice(&bytemuck::cast_slice(plane)[..length]);
            for seed in &seeds {
                Prg::new(seed, index as u64).xor_into(&mut last[index * length..]);
            }
        }
        self.distribute(rows, Form::Planes(planes.len()), &seeds, &last)
    }

    /// Shares numbers modulo `2^128`. Returns one input for each party.
    pub fn share_numbers(self, values: impl ExactSizeIterator<Item = i128>) -> Vec<SharedInput> {
        let seeds = self.fresh_seeds();
        let mut last: Vec<InputWord> = values.map(bytemuck::cast).collect();
        for seed in &seeds {
            Prg::new(seed, 0).mix(&mut last, InputWord::minus);
        }
        self.distribute(last.len(), Form::Numbers, &seeds, bytemuck::cast_slice(&last))
    }

    fn fresh_seeds(self) -> Vec<Seed> {
        (1..self.parties()).map(|_| fresh_seed()).collect()
    }

    fn distribute(self, rows: usize, form: Form, seeds: &[Seed], last: &[u8]) -> Vec<SharedInput> {
        let mut inputs = Vec::with_capacity(self.parties());
        for party in 0..self.parties() {
            let mut parts: Vec<&[u8]> = seeded(self, party).map(|component| &seeds[component][..]).collect();
            if holds_last(self, party) {
                parts.push(last);
            }
            inputs.push(SharedInput { scheme: self, party, rows, form, bytes: parts.concat() });
        }
        inputs
    }
}

impl SharedInput {
    /// Returns the length of [`into_bytes`](SharedInput::into_bytes), unless there is no such party or it overflows.
    pub fn byte_length(scheme: Scheme, party: usize, rows: usize, form: Form) -> Option<usize> {
        let last = match form {
            Form::Planes(count) => rows.div_ceil(8).checked_mul(count)?,
            Form::Numbers => rows.checked_mul(size_of::<InputWord>())?,
        };
        if party >= scheme.parties() {
            return None;
        }
        (seeded(scheme, party).count() * SEED_BYTES).checked_add(if holds_last(scheme, party) { last } else { 0 })
    }

    pub fn from_bytes(scheme: Scheme, party: usize, rows: usize, form: Form, bytes: Vec<u8>) -> Result<SharedInput> {
        if rows > orq_cost::MAX_ROWS || SharedInput::byte_length(scheme, party, rows, form) != Some(bytes.len()) {
            return Err(Error::Malformed("shares of a column"));
        }
        Ok(SharedInput { scheme, party, rows, form, bytes })
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn form(&self) -> Form {
        self.form
    }

    /// Expands the shares of one plane.
    pub fn plane(&self, index: usize) -> Bits {
        assert!(matches!(self.form, Form::Planes(count) if index < count), "the input has no such plane");
        let components = self.stored_components();
        let mut bits = Bits::zero(components.len(), self.rows);
        for (slot, stored) in components.into_iter().enumerate() {
            match stored {
                StoredComponent::Seed(seed) => Prg::new(&seed, index as u64).fill(bits.component_mut(slot)),
                StoredComponent::Explicit(bytes) => bits.read(slot, &mut &bytes[index * self.rows.div_ceil(8)..]),
            }
            bits.trim(slot);
        }
        bits
    }

    /// Expands the shares of the numbers modulo `2^width`, for a width of at most 128.
    pub fn numbers(&self, width: u32) -> Numbers {
        assert!(self.form == Form::Numbers && width <= INPUT_RING_BITS, "the input has no such numbers");
        let components = self.stored_components();
        let mut numbers = Numbers::zero(components.len(), self.rows, width);
        for (slot, stored) in components.into_iter().enumerate() {
            with_word!(width, W => expand::<W>(stored, numbers.component_mut(slot)));
        }
        numbers
    }

    /// Feeds `hasher` the public shape, and the components that party `other` holds too.
    pub(crate) fn hash_common(&self, other: usize, hasher: &mut blake3::Hasher) {
        let planes = if let Form::Planes(count) = self.form { count as u64 } else { u64::MAX };
        hasher.update(bytemuck::cast_slice(&[self.rows as u64, planes]));
        let mut common = Vec::from_iter(self.scheme.sharing().held(self.party).zip(self.stored_components()));
        common.retain(|(component, _)| self.scheme.sharing().held(other).any(|held| held == *component));
        common.sort_by_key(|&(component, _)| component);
        for (_, stored) in &common {
            hasher.update(match stored {
                StoredComponent::Seed(seed) => &seed[..],
                StoredComponent::Explicit(bytes) => bytes,
            });
        }
    }

    fn seed_bytes(&self) -> usize {
        seeded(self.scheme, self.party).count() * SEED_BYTES
    }

    /// Lists this party's components in the order of its slots.
    fn stored_components(&self) -> Vec<StoredComponent<'_>> {
        let (mut seeds, last) = self.bytes.split_at(self.seed_bytes());
        let mut components = Vec::new();
        for component in self.scheme.sharing().held(self.party) {
            if component + 1 == self.scheme.parties() {
                components.push(StoredComponent::Explicit(last));
            } else {
                components.push(StoredComponent::Seed(seed_from(seeds)));
                seeds = &seeds[SEED_BYTES..];
            }
        }
        components
    }
}

/// Writes one component of shared numbers, cut down to the word `W`.
fn expand<W: Word>(stored: StoredComponent, out: &mut [W]) {
    match stored {
        StoredComponent::Seed(seed) => {
            let mut prg = Prg::new(&seed, 0);
            let mut words = [InputWord::default(); 256];
            for piece in out.chunks_mut(words.len()) {
                prg.fill(&mut words);
                for (x, word) in piece.iter_mut().zip(&words) {
                    *x = word.cast();
                }
            }
        }
        StoredComponent::Explicit(bytes) => {
            let words = bytes.as_chunks::<16>().0.iter().map(|word| bytemuck::cast::<_, InputWord>(*word));
            for (x, word) in out.iter_mut().zip(words) {
                *x = word.cast();
            }
        }
    }
}

impl Drop for SharedInput {
    fn drop(&mut self) {
        let seeds = self.seed_bytes().min(self.bytes.len());
        self.bytes[..seeds].zeroize();
    }
}
