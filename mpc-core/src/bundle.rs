//! One component of many shares, to be masked, added and sent as a whole.

use std::ops::{Deref, Range};

use orq_cost::Pattern;

use crate::permutation::Column;
use crate::prg::Prg;
use crate::protocol::{Opened, Share};
use crate::share::wire::packed_bytes;
use crate::share::word::{Word, merge, with_word};
use crate::share::{Bits, Numbers, Values};
use crate::simulation::column_widths;

#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

/// The public shape of a [`Bundle`].
#[derive(Clone, Default)]
pub(crate) struct Outline {
    /// Of all planes, each padded to whole bytes.
    pub bytes: usize,
    /// The rows and width of each column.
    pub columns: Vec<(usize, u32)>,
    /// How many of the leading columns add by XOR.
    pub boolean: usize,
}

/// Part `part` of `parts` nearly equal ones.
fn portion(length: usize, part: usize, parts: usize) -> Range<usize> {
    length * part / parts..length * (part + 1) / parts
}

impl Outline {
    pub fn planes(count: usize, rows: usize) -> Outline {
        Outline { bytes: count * rows.div_ceil(8), ..Outline::default() }
    }

    pub fn shares(rows: usize, planes: usize, widths: &[u32]) -> Outline {
        Outline { columns: widths.iter().map(|&width| (rows, width)).collect(), ..Outline::planes(planes, rows) }
    }

    /// The same shares as row words, which can move along a permutation.
    pub fn row_words(rows: usize, planes: usize, widths: &[u32]) -> Outline {
        let columns = Vec::from_iter(column_widths(planes, widths).map(|width| (rows, width)));
        Outline { bytes: 0, boolean: columns.len() - widths.len(), columns }
    }

    /// The size on the wire.
    pub fn length(&self) -> usize {
        self.bytes + self.columns.iter().map(|&(rows, width)| packed_bytes(rows, width)).sum::<usize>()
    }

    pub fn slice(&self, part: usize, parts: usize) -> Outline {
        let columns = self.columns.iter().map(|&(rows, width)| (portion(rows, part, parts).len(), width)).collect();
        Outline { bytes: portion(self.bytes, part, parts).len(), columns, ..*self }
    }

    pub fn zero(&self) -> Bundle {
        let column =
            |(index, &(rows, width))| Column { values: Numbers::zero(1, rows, width), boolean: index < self.boolean };
        Bundle { planes: vec![0; self.bytes], columns: self.columns.iter().enumerate().map(column).collect() }
    }

    pub fn random(&self, prg: &mut Prg) -> Bundle {
        let mut bundle = self.zero();
        prg.fill(&mut bundle.planes);
        for column in bundle.columns.iter_mut() {
            column.values.draw(prg);
        }
        bundle
    }

    /// The link has checked the message's length.
    pub fn read(&self, message: &[u8]) -> Bundle {
        let mut bundle = self.zero();
        let (planes, mut rest) = message.split_at(self.bytes);
        bundle.planes.copy_from_slice(planes);
        for column in bundle.columns.iter_mut() {
            column.values.read(0, &mut rest);
        }
        bundle
    }
}

#[derive(Default)]
pub(crate) struct Bundle {
    /// One string, since a batch may have very many planes of a few rows.
    pub planes: Vec<u8>,
    pub columns: Vec<Column>,
}

impl Bundle {
    /// The sum of the components in some slots.
    pub fn of(
        planes: &[impl Deref<Target = Bits>],
        numbers: &[impl Deref<Target = Numbers>],
        slots: Range<usize>,
    ) -> Bundle {
        let mut bytes = Vec::with_capacity(planes.iter().map(|plane| plane.rows().div_ceil(8)).sum());
        for plane in planes {
            let start = bytes.len();
            bytes.extend_from_slice(plane.bytes(slots.start));
            for slot in slots.clone().skip(1) {
                xor(&mut bytes[start..], plane.bytes(slot));
            }
        }
        let columns = numbers.iter().map(|numbers| Column { values: numbers.folded(slots.clone()), boolean: false });
        Bundle { planes: bytes, columns: columns.collect() }
    }

    pub fn outline_of(planes: &[impl Deref<Target = Bits>], numbers: &[impl Deref<Target = Numbers>]) -> Outline {
        let bytes = planes.iter().map(|plane| plane.rows().div_ceil(8)).sum();
        Outline { bytes, columns: numbers.iter().map(|it| (it.rows(), it.width())).collect(), boolean: 0 }
    }

    pub fn outline(&self) -> Outline {
        Outline {
            bytes: self.planes.len(),
            columns: self.columns.iter().map(|column| (column.values.rows(), column.values.width())).collect(),
            boolean: self.columns.iter().filter(|column| column.boolean).count(),
        }
    }

    pub fn add(&mut self, sign: Sign, other: &Bundle) {
        xor(&mut self.planes, &other.planes);
        for (Column { values, boolean }, other) in self.columns.iter_mut().zip(&other.columns) {
            with_word!(values.width(), W => {
                let values = values.all_mut::<W>();
                let others = other.values.component::<W>(0);
                match (*boolean, sign) {
                    (true, _) => merge(values, others, W::xor),
                    (false, Sign::Plus) => merge(values, others, W::plus),
                    (false, Sign::Minus) => merge(values, others, W::minus),
                }
            });
        }
    }

    /// Adds what [`Outline::random`] would draw.
    pub fn mask(&mut self, sign: Sign, prg: &mut Prg) {
        prg.xor_into(&mut self.planes);
        for column in self.columns.iter_mut() {
            column.mask(sign, prg);
        }
    }

    pub fn message(&self) -> Vec<u8> {
        let mut message = Vec::with_capacity(self.outline().length());
        message.extend_from_slice(&self.planes);
        for column in self.columns.iter() {
            column.values.write(0, &mut message);
        }
        message
    }

    pub fn slice(&self, part: usize, parts: usize) -> Bundle {
        let column = |column: &Column| {
            let rows = portion(column.values.rows(), part, parts);
            let values = column.values.take(Pattern::Stride { start: rows.start, step: 1, count: rows.len() });
            Column { values, ..*column }
        };
        let planes = self.planes[portion(self.planes.len(), part, parts)].to_vec();
        Bundle { planes, columns: self.columns.iter().map(column).collect() }
    }

    /// Undoes [`Bundle::slice`].
    pub fn concat(slices: &[Bundle]) -> Bundle {
        let column = |(index, first): (usize, &Column)| {
            let values = Numbers::concat(&Vec::from_iter(slices.iter().map(|slice| &slice.columns[index].values)));
            Column { values, ..*first }
        };
        let planes = Vec::from_iter(slices.iter().map(|slice| &slice.planes[..])).concat();
        Bundle { planes, columns: slices[0].columns.iter().enumerate().map(column).collect() }
    }

    /// Becomes one component of the shares that it was made of.
    pub fn store(&self, planes: &mut [&mut Bits], numbers: &mut [&mut Numbers], slot: usize) {
        let mut bytes = &self.planes[..];
        for plane in planes.iter_mut() {
            plane.read(slot, &mut bytes);
        }
        for (numbers, column) in numbers.iter_mut().zip(&self.columns) {
            with_word!(numbers.width(), W => numbers.component_mut::<W>(slot).copy_from_slice(column.values.component(0)));
        }
    }

    /// Shares of one component, given the rows of each plane.
    pub fn unpack(self, rows: impl Iterator<Item = usize>) -> (Vec<Bits>, Vec<Numbers>) {
        let mut bytes = &self.planes[..];
        let plane = |rows| {
            let mut plane = Bits::zero(1, rows);
            plane.read(0, &mut bytes);
            plane
        };
        (rows.map(plane).collect(), self.columns.into_iter().map(|column| column.values).collect())
    }

    /// The sum of all components of `planes` and some numbers.
    pub fn into_opened(self, planes: &[&Bits]) -> Opened {
        let (planes, numbers) = self.unpack(planes.iter().map(|plane| plane.rows()));
        let planes = planes.into_iter().map(|plane| (plane.rows(), plane.into_words())).collect();
        Opened { planes, numbers: numbers.into_iter().map(Values).collect() }
    }
}

#[inline]
pub(crate) fn xor(bytes: &mut [u8], others: &[u8]) {
    for (x, y) in bytes.iter_mut().zip(others) {
        *x ^= y;
    }
}

/// The boolean and the arithmetic shares of a batch.
pub(crate) fn by_kind(shares: &mut [Share]) -> (Vec<&mut Bits>, Vec<&mut Numbers>) {
    let mut planes = Vec::new();
    let mut numbers = Vec::new();
    for share in shares {
        match share {
            Share::Bits(share) => planes.push(share),
            Share::Numbers(share) => numbers.push(share),
        }
    }
    (planes, numbers)
}
