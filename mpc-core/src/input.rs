//! Input sharing: how an owner splits a column, and how a party expands what it was sent.
//!
//! All components but the last are expanded from seeds, and the last makes the sum right. A party's bytes are the seeds
//! of its components, and then the last component if it holds that. Either side can work on any range of them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use orq_cost::INPUT_RING_BITS;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::blocks::SharedRows;
use crate::error::{Error, Result};
use crate::prg::{Prg, SEED_BYTES, Seed, fresh_seed, seed_from};
use crate::scheme::Scheme;
use crate::share::word::{Word, with_word};
use crate::share::{Bits, Numbers};

type InputWord = [u64; 2];
const WORD_BYTES: usize = size_of::<InputWord>();

/// The last component is made, sent and read at most this many bytes at a time.
const SEGMENT_BYTES: usize = 1 << 20;

/// What a [`SharedInput`] holds for each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// This many bits. One plane comes after another, each in whole bytes.
    Planes(usize),
    /// A number modulo `2^128`.
    Numbers,
}

impl Form {
    /// Returns the length of one component of so many rows, unless that overflows.
    fn component_bytes(self, rows: usize) -> Option<usize> {
        match self {
            Form::Planes(count) => rows.div_ceil(8).checked_mul(count),
            Form::Numbers => rows.checked_mul(WORD_BYTES),
        }
    }

    /// Cuts the bytes of one component into the ranges that an owner shares one after another. There is at least one.
    pub fn segments(self, rows: usize) -> impl Iterator<Item = Range<usize>> {
        let length = self.component_bytes(rows).unwrap_or(0);
        (0..length.max(1)).step_by(SEGMENT_BYTES).map(move |start| start..length.min(start + SEGMENT_BYTES))
    }
}

/// Lists the components that a party holds as seeds, in the order of its slots.
pub(crate) fn seeded(scheme: Scheme, party: usize) -> impl Iterator<Item = usize> {
    scheme.sharing().held(party).filter(move |component| component + 1 < scheme.parties())
}

pub(crate) fn holds_last(scheme: Scheme, party: usize) -> bool {
    scheme.sharing().held(party).any(|component| component + 1 == scheme.parties())
}

/// An owner's fresh seeds for one column.
pub struct Sharer {
    scheme: Scheme,
    rows: usize,
    form: Form,
    seeds: Vec<Seed>,
}

impl Sharer {
    pub fn new(scheme: Scheme, rows: usize, form: Form) -> Sharer {
        Sharer { scheme, rows, form, seeds: (1..scheme.parties()).map(|_| fresh_seed()).collect() }
    }

    /// Takes the plain column's bytes from `start` on, and gives what each party gets for them. The first bytes come
    /// with the seeds. A range of numbers has whole ones.
    pub fn share(&self, start: usize, mut plain: Vec<u8>) -> Vec<Vec<u8>> {
        for seed in &self.seeds {
            self.take_off(seed, start, &mut plain);
        }
        let mut shares = Vec::with_capacity(self.scheme.parties());
        for party in 0..self.scheme.parties() {
            let mut parts: Vec<&[u8]> = Vec::new();
            if start == 0 {
                parts.extend(seeded(self.scheme, party).map(|component| &self.seeds[component][..]));
            }
            if holds_last(self.scheme, party) {
                parts.push(&plain);
            }
            shares.push(parts.concat());
        }
        shares
    }

    /// Subtracts the component that a seed stands for.
    fn take_off(&self, seed: &Seed, start: usize, mut bytes: &mut [u8]) {
        if self.form == Form::Numbers {
            let minus =
                |x: [u8; WORD_BYTES], mask| bytemuck::cast(InputWord::minus(bytemuck::cast(x), bytemuck::cast(mask)));
            return Prg::at(seed, 0, start).mix(bytes.as_chunks_mut().0, minus);
        }
        let plane_bytes = self.rows.div_ceil(8);
        let mut done = start;
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at_mut(bytes.len().min(plane_bytes - done % plane_bytes));
            Prg::at(seed, (done / plane_bytes) as u64, done % plane_bytes).xor_into(part);
            done += part.len();
            bytes = rest;
        }
    }

    /// Shares a whole column. Returns one input for each party.
    fn share_whole(&self, plain: Vec<u8>) -> Vec<SharedInput> {
        let Sharer { scheme, rows, form, .. } = *self;
        let input = |(party, bytes)| SharedInput::from_bytes(scheme, party, rows, form, bytes);
        let inputs: Result<_> = self.share(0, plain).into_iter().enumerate().map(input).collect();
        inputs.expect("the column has its form's length")
    }
}

#[doc(hidden)]
impl Scheme {
    /// Shares bit planes of `rows` rows, 64 a word. Returns one input for each party.
    pub fn share_planes(self, rows: usize, planes: &[Vec<u64>]) -> Vec<SharedInput> {
        let plain = Vec::from_iter(planes.iter().map(|plane| &bytemuck::cast_slice(plane)[..rows.div_ceil(8)]));
        Sharer::new(self, rows, Form::Planes(planes.len())).share_whole(plain.concat())
    }

    /// Shares numbers modulo `2^128`. Returns one input for each party.
    pub fn share_numbers(self, values: impl ExactSizeIterator<Item = i128>) -> Vec<SharedInput> {
        let sharer = Sharer::new(self, values.len(), Form::Numbers);
        sharer.share_whole(Vec::from_iter(values.map(i128::to_le_bytes)).into_flattened())
    }
}

/// One party's shares of a column, in the compact form in which they are sent and stored.
#[derive(Clone)]
pub struct SharedInput {
    scheme: Scheme,
    party: usize,
    rows: usize,
    form: Form,
    seeds: Zeroizing<Vec<u8>>,
    /// These are all of the party's bytes, wherever they are kept.
    bytes: SharedRows<'static, Vec<u8>>,
    filler: Option<Filler>,
}

/// What stands in for the part of a column that was added after its rows were shared. It is public.
#[derive(Clone, Copy)]
struct Filler {
    /// So many planes were shared.
    shared_planes: usize,
    /// Every row has this in the later planes. Numbers are zero.
    bit: bool,
}

impl fmt::Debug for SharedInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedInput({} rows of {:?}, redacted)", self.rows, self.form)
    }
}

impl SharedInput {
    /// Returns the length of a party's bytes, unless there is no such party or it overflows.
    pub fn byte_length(scheme: Scheme, party: usize, rows: usize, form: Form) -> Option<usize> {
        let last = form.component_bytes(rows)?;
        if party >= scheme.parties() {
            return None;
        }
        SharedInput::seed_bytes(scheme, party).checked_add(if holds_last(scheme, party) { last } else { 0 })
    }

    /// Lists the lengths of the messages in which a party gets its bytes: one for each of the column's
    /// [`segments`](Form::segments) if it holds the last component, and else one.
    pub fn message_lengths(scheme: Scheme, party: usize, rows: usize, form: Form) -> Vec<usize> {
        let mut lengths = vec![0];
        if holds_last(scheme, party) {
            lengths = form.segments(rows).map(|segment| segment.len()).collect();
        }
        lengths[0] += SharedInput::seed_bytes(scheme, party);
        lengths
    }

    /// Returns the length of the seeds with which a party's bytes begin.
    fn seed_bytes(scheme: Scheme, party: usize) -> usize {
        seeded(scheme, party).count() * SEED_BYTES
    }

    pub fn from_bytes(scheme: Scheme, party: usize, rows: usize, form: Form, bytes: Vec<u8>) -> Result<SharedInput> {
        SharedInput::open(scheme, party, rows, form, Arc::new(bytes))
    }

    /// Reads the seeds, and leaves the other bytes where they are until they are needed.
    pub fn open(
        scheme: Scheme,
        party: usize,
        rows: usize,
        form: Form,
        bytes: SharedRows<'static, Vec<u8>>,
    ) -> Result<SharedInput> {
        if rows > orq_cost::MAX_ROWS || SharedInput::byte_length(scheme, party, rows, form) != Some(bytes.row_count()) {
            return Err(Error::Malformed("shares of a column"));
        }
        let seeds = Zeroizing::new(bytes.read(0..SharedInput::seed_bytes(scheme, party))?.into_owned());
        Ok(SharedInput { scheme, party, rows, form, seeds, bytes, filler: None })
    }

    /// Makes shares of a column that nobody has sent, whose planes all have this bit and whose numbers are zero.
    pub fn constant(scheme: Scheme, party: usize, rows: usize, form: Form, bit: bool) -> SharedInput {
        let filler = Some(Filler { shared_planes: 0, bit });
        SharedInput { scheme, party, rows, form, seeds: Zeroizing::default(), bytes: Arc::new(Vec::new()), filler }
    }

    /// Adds planes of zeros at the top, until there are so many.
    pub fn with_planes(self, planes: usize) -> SharedInput {
        match self.form {
            Form::Planes(shared_planes) if shared_planes < planes => {
                SharedInput { form: Form::Planes(planes), filler: Some(Filler { shared_planes, bit: false }), ..self }
            }
            _ => self,
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.bytes.read_all()?.into_owned())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn form(&self) -> Form {
        self.form
    }

    /// Expands the shares of some rows of one plane.
    pub fn plane(&self, index: usize, rows: Range<usize>) -> Result<Bits> {
        assert!(matches!(self.form, Form::Planes(count) if index < count), "the input has no such plane");
        if let Some(filler) = self.filler.filter(|filler| index >= filler.shared_planes) {
            return Ok(Bits::constant(self.scheme.layout(self.party), rows.len(), filler.bit));
        }
        let components = self.components();
        let first = self.seeds.len() + index * self.rows.div_ceil(8);
        let last = if holds_last(self.scheme, self.party) {
            first + rows.start / 64 * 8..first + rows.end.div_ceil(8)
        } else {
            0..0
        };
        let last = self.bytes.read(last)?;
        Ok(Bits::of_span(rows, |first_word, rows| {
            Bits::build(components.len(), rows, |slot, words| match &components[slot] {
                Some(seed) => Prg::at(seed, index as u64, 8 * first_word).fill(words),
                None => bytemuck::cast_slice_mut(words)[..last.len()].copy_from_slice(&last),
            })
        }))
    }

    /// Expands the shares of some rows of the numbers modulo `2^width`, for a width of at most 128.
    pub fn numbers(&self, width: u32, rows: Range<usize>) -> Result<Numbers> {
        assert!(self.form == Form::Numbers && width <= INPUT_RING_BITS, "the input has no such numbers");
        let components = self.components();
        let mut numbers = Numbers::zero(components.len(), rows.len(), width);
        if self.filler.is_some() {
            return Ok(numbers);
        }
        for (slot, seed) in components.iter().enumerate() {
            with_word!(width, W => match seed {
                Some(seed) => expand::<W>(Prg::at(seed, 0, rows.start * WORD_BYTES), numbers.component_mut(slot)),
                None => self.read_last::<W>(rows.start, numbers.component_mut(slot))?,
            });
        }
        Ok(numbers)
    }

    /// Writes the last component of the numbers from one row on, cut down to the word `W`.
    fn read_last<W: Word>(&self, first_row: usize, out: &mut [W]) -> Result<()> {
        let mut start = self.seeds.len() + first_row * WORD_BYTES;
        for piece in out.chunks_mut(SEGMENT_BYTES / WORD_BYTES) {
            let bytes = self.bytes.read(start..start + piece.len() * WORD_BYTES)?;
            for (x, word) in piece.iter_mut().zip(bytes.as_chunks::<WORD_BYTES>().0) {
                *x = bytemuck::cast::<_, InputWord>(*word).cast();
            }
            start += bytes.len();
        }
        Ok(())
    }

    /// Feeds `hasher` the public shape, and the components that party `other` holds too.
    pub(crate) fn hash_common(&self, other: usize, hasher: &mut blake3::Hasher) -> Result<()> {
        let planes = if let Form::Planes(count) = self.form { count as u64 } else { u64::MAX };
        hasher.update(bytemuck::cast_slice(&[self.rows as u64, planes]));
        let mut common = Vec::from_iter(self.scheme.sharing().held(self.party).zip(self.components()));
        common.retain(|(component, _)| self.scheme.sharing().held(other).any(|held| held == *component));
        common.sort_by_key(|&(component, _)| component);
        let end = self.bytes.row_count();
        for (_, seed) in &common {
            if let Some(seed) = seed {
                hasher.update(&seed[..]);
                continue;
            }
            for start in (self.seeds.len()..end).step_by(SEGMENT_BYTES) {
                hasher.update(&self.bytes.read(start..end.min(start + SEGMENT_BYTES))?);
            }
        }
        Ok(())
    }

    /// Lists the seed of the component in each of this party's slots. The last component has none.
    fn components(&self) -> Vec<Option<Seed>> {
        let mut seeds = self.seeds.chunks(SEED_BYTES).map(seed_from);
        let held = self.scheme.sharing().held(self.party);
        held.map(|component| if component + 1 == self.scheme.parties() { None } else { seeds.next() }).collect()
    }
}

/// Writes the next numbers of a component that a seed stands for, cut down to the word `W`.
fn expand<W: Word>(mut prg: Prg, out: &mut [W]) {
    let mut words = [InputWord::default(); 256];
    for piece in out.chunks_mut(words.len()) {
        prg.fill(&mut words);
        for (x, word) in piece.iter_mut().zip(&words) {
            *x = word.cast();
        }
    }
}
