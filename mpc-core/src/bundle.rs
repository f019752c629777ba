//! One component of many shares, which a protocol masks, adds and sends as a whole.

use std::ops::{Deref, Range};

use orq_cost::Pattern;

use crate::column::{Column, Sign, column_widths};
use crate::opening::Opened;
use crate::prg::Prg;
use crate::share::wire::packed_bytes;
use crate::share::word::{Word, merge, with_word};
use crate::share::{Bits, Numbers, Values};

/// One component of each of some planes and columns.
#[derive(Default)]
pub(crate) struct Bundle {
    /// The planes form one string, since a batch may have very many planes of a few rows.
    pub planes: Vec<u8>,
    pub columns: Vec<Column>,
}

impl Bundle {
    /// Sums the components in these slots of each share.
    pub fn of(
        planes: &[impl Deref<Target = Bits>],
        numbers: &[impl Deref<Target = Numbers>],
        slots: Range<usize>,
    ) -> Bundle {
        let mut bundle = Bundle::of_planes(planes, slots.clone());
        bundle.columns = numbers.iter().map(|share| Column::of_numbers(share, slots.clone())).collect();
        bundle
    }

    /// Does what [`Bundle::of`] does, for planes alone.
    pub fn of_planes(planes: &[impl Deref<Target = Bits>], slots: Range<usize>) -> Bundle {
        let mut bytes = Vec::with_capacity(plane_bytes(planes));
        for plane in planes {
            let start = bytes.len();
            bytes.extend_from_slice(plane.bytes(slots.start));
            for slot in slots.clone().skip(1) {
                xor(&mut bytes[start..], plane.bytes(slot));
            }
        }
        Bundle { planes: bytes, columns: Vec::new() }
    }

    pub fn shape(&self) -> BundleShape {
        BundleShape {
            plane_bytes: self.planes.len(),
            columns: self.columns.iter().map(|column| ColumnShape::of(&column.values)).collect(),
            boolean_columns: self.columns.iter().filter(|column| column.is_boolean).count(),
        }
    }

    /// Adds or subtracts a bundle of the same shape. For boolean shares, either is an XOR.
    pub fn add(&mut self, sign: Sign, other: &Bundle) {
        xor(&mut self.planes, &other.planes);
        for (Column { values, is_boolean }, other) in self.columns.iter_mut().zip(&other.columns) {
            with_word!(values.width(), W => {
                let values = values.all_mut::<W>();
                let others = other.values.component::<W>(0);
                match sign {
                    _ if *is_boolean => merge(values, others, W::xor),
                    Sign::Plus => merge(values, others, W::plus),
                    Sign::Minus => merge(values, others, W::minus),
                }
            });
        }
    }

    /// Adds or subtracts what [`BundleShape::random`] would draw.
    pub fn mask(&mut self, sign: Sign, prg: &mut Prg) {
        prg.xor_into(&mut self.planes);
        for column in &mut self.columns {
            column.mask(sign, prg);
        }
    }

    /// Packs the bundle for the wire.
    pub fn message(&self) -> Vec<u8> {
        let mut message = Vec::with_capacity(self.shape().length());
        message.extend_from_slice(&self.planes);
        for column in &self.columns {
            column.values.write(0, &mut message);
        }
        message
    }

    /// Returns slice `index` of `count` nearly equal ones.
    pub fn slice(&self, index: usize, count: usize) -> Bundle {
        let mut columns = Vec::with_capacity(self.columns.len());
        for column in &self.columns {
            let rows = slice_range(column.values.rows(), index, count);
            let values = column.values.take(Pattern::Stride { start: rows.start, step: 1, count: rows.len() });
            columns.push(Column { values, ..*column });
        }
        Bundle { planes: self.planes[slice_range(self.planes.len(), index, count)].to_vec(), columns }
    }

    /// Undoes [`Bundle::slice`].
    pub fn concat(slices: &[Bundle]) -> Bundle {
        let mut columns = Vec::with_capacity(slices[0].columns.len());
        for (index, first) in slices[0].columns.iter().enumerate() {
            let parts = Vec::from_iter(slices.iter().map(|slice| &slice.columns[index].values));
            columns.push(Column { values: Numbers::concat(&parts), ..*first });
        }
        let planes = Vec::from_iter(slices.iter().map(|slice| &slice.planes[..])).concat();
        Bundle { planes, columns }
    }

    /// Writes the bundle into one slot of shares that have its shape.
    pub fn store(&self, planes: &mut [&mut Bits], numbers: &mut [&mut Numbers], slot: usize) {
        let mut bytes = &self.planes[..];
        for plane in planes {
            plane.read(slot, &mut bytes);
        }
        for (share, column) in numbers.iter_mut().zip(&self.columns) {
            with_word!(share.width(), W => share.component_mut::<W>(slot).copy_from_slice(column.values.component(0)));
        }
    }

    /// Splits the bundle into shares of one component, given the rows of each plane.
    pub fn unpack(self, plane_rows: impl Iterator<Item = usize>) -> (Vec<Bits>, Vec<Numbers>) {
        let mut bytes = &self.planes[..];
        let mut planes = Vec::new();
        for rows in plane_rows {
            let mut plane = Bits::zero(1, rows);
            plane.read(0, &mut bytes);
            planes.push(plane);
        }
        (planes, self.columns.into_iter().map(|column| column.values).collect())
    }

    /// Reads the sum of all parties' components as plain values. `planes` only give their numbers of rows.
    pub fn into_opened(self, planes: &[&Bits]) -> Opened {
        let (planes, numbers) = self.unpack(planes.iter().map(|plane| plane.rows()));
        let planes = planes.into_iter().map(|plane| (plane.rows(), plane.into_words())).collect();
        Opened { planes, numbers: numbers.into_iter().map(Values).collect() }
    }
}

/// The public sizes of a [`Bundle`].
#[derive(Clone, Default)]
pub(crate) struct BundleShape {
    /// The length of all planes, each of which is padded to whole bytes.
    pub plane_bytes: usize,
    pub columns: Vec<ColumnShape>,
    /// This many of the leading columns add by XOR.
    pub boolean_columns: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct ColumnShape {
    pub rows: usize,
    pub width: u32,
}

impl ColumnShape {
    fn of(numbers: &Numbers) -> ColumnShape {
        ColumnShape { rows: numbers.rows(), width: numbers.width() }
    }
}

impl BundleShape {
    /// Returns the shape of [`Bundle::of`] these shares.
    pub fn of(planes: &[impl Deref<Target = Bits>], numbers: &[impl Deref<Target = Numbers>]) -> BundleShape {
        let columns = numbers.iter().map(|share| ColumnShape::of(share)).collect();
        BundleShape { plane_bytes: plane_bytes(planes), columns, boolean_columns: 0 }
    }

    /// Returns the shape of `count` planes.
    pub fn planes(count: usize, rows: usize) -> BundleShape {
        BundleShape { plane_bytes: count * rows.div_ceil(8), ..BundleShape::default() }
    }

    /// Returns the shape of so many planes, and of numbers of these widths.
    pub fn shares(rows: usize, planes: usize, widths: &[u32]) -> BundleShape {
        let columns = widths.iter().map(|&width| ColumnShape { rows, width }).collect();
        BundleShape { columns, ..BundleShape::planes(planes, rows) }
    }

    /// Returns the shape of the same shares as row words, to which a permutation can be applied.
    pub fn row_words(rows: usize, planes: usize, widths: &[u32]) -> BundleShape {
        let columns = Vec::from_iter(column_widths(planes, widths).map(|width| ColumnShape { rows, width }));
        BundleShape { plane_bytes: 0, boolean_columns: columns.len() - widths.len(), columns }
    }

    /// Returns the size on the wire.
    pub fn length(&self) -> usize {
        self.plane_bytes + self.columns.iter().map(|column| packed_bytes(column.rows, column.width)).sum::<usize>()
    }

    /// Returns the shape of [`Bundle::slice`].
    pub fn slice(&self, index: usize, count: usize) -> BundleShape {
        let mut slice = self.clone();
        slice.plane_bytes = slice_range(self.plane_bytes, index, count).len();
        for column in &mut slice.columns {
            column.rows = slice_range(column.rows, index, count).len();
        }
        slice
    }

    pub fn zero(&self) -> Bundle {
        let mut columns = Vec::with_capacity(self.columns.len());
        for (index, column) in self.columns.iter().enumerate() {
            let values = Numbers::zero(1, column.rows, column.width);
            columns.push(Column { values, is_boolean: index < self.boolean_columns });
        }
        Bundle { planes: vec![0; self.plane_bytes], columns }
    }

    pub fn random(&self, prg: &mut Prg) -> Bundle {
        let mut bundle = self.zero();
        prg.fill(&mut bundle.planes);
        for column in &mut bundle.columns {
            column.values.randomize(prg);
        }
        bundle
    }

    /// Undoes [`Bundle::message`]. The link has checked the message's length.
    pub fn read(&self, message: &[u8]) -> Bundle {
        let mut bundle = self.zero();
        let (planes, mut rest) = message.split_at(self.plane_bytes);
        bundle.planes.copy_from_slice(planes);
        for column in &mut bundle.columns {
            column.values.read(0, &mut rest);
        }
        bundle
    }
}

fn plane_bytes(planes: &[impl Deref<Target = Bits>]) -> usize {
    planes.iter().map(|plane| plane.rows().div_ceil(8)).sum()
}

/// Returns range `index` of the `count` nearly equal ones that cover `0..length`.
fn slice_range(length: usize, index: usize, count: usize) -> Range<usize> {
    length * index / count..length * (index + 1) / count
}

#[inline]
pub(crate) fn xor(bytes: &mut [u8], others: &[u8]) {
    for (x, y) in bytes.iter_mut().zip(others) {
        *x ^= y;
    }
}
