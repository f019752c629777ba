//! An owner's rows of a derived table, in the clear, as planes of bits.

use std::ops::Range;

use orq_catalog::{Encoding, Table};
use orq_error::{Error, Result};
use orq_mpc::{Scheme, SharedInput};
use orq_planner::planes_of;
use rayon::prelude::*;

use crate::exec::Piece;

pub(crate) type Plane = Vec<u64>;

/// Where it is picked, there is a dummy.
pub(crate) const NO_ROW: u32 = u32::MAX;

pub(crate) fn is_set(plane: &[u64], row: usize) -> bool {
    plane[row / 64] >> (row % 64) & 1 == 1
}

pub(crate) fn set_rows(plane: &[u64], rows: usize) -> Vec<u32> {
    (0..rows as u32).filter(|&row| is_set(plane, row as usize)).collect()
}

/// Gives, for each row, the number that up to 128 planes spell, lowest first.
pub(crate) fn words(planes: &[Plane], rows: usize) -> Vec<u128> {
    let mut words = vec![0; rows];
    words.par_chunks_mut(64).enumerate().with_min_len(256).for_each(|(block, words)| {
        for (bit, plane) in planes.iter().enumerate() {
            let mut rest = plane[block] & (u64::MAX >> (64 - words.len()));
            while rest != 0 {
                words[rest.trailing_zeros() as usize] |= 1 << bit;
                rest &= rest - 1;
            }
        }
    });
    words
}

/// Encodes planes of so many rows for sending, each in whole bytes.
pub(crate) fn bytes_of(planes: &[Plane], rows: usize) -> Vec<u8> {
    planes.iter().flat_map(|plane| plane.iter().flat_map(|word| word.to_le_bytes()).take(rows.div_ceil(8))).collect()
}

/// Undoes [`bytes_of`].
pub(crate) fn planes_in(bytes: &[u8], rows: usize) -> Vec<Plane> {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(rows.div_ceil(8).max(1)).map(|plane| plane.chunks(8).map(word).collect()).collect()
}

/// Orders the rows by the key that the planes spell, lowest first, with ties in their own order.
pub(crate) fn stable_order(key: &[Plane], rows: usize) -> Vec<u32> {
    const DIGIT: usize = 96;
    let mut order: Vec<u32> = (0..rows as u32).collect();
    for digit in key.chunks(DIGIT) {
        let digits = words(digit, rows);
        let mut placed = Vec::from_iter(order.iter().zip(0..).map(|(&row, place)| digits[row as usize] << 32 | place));
        placed.par_sort_unstable();
        order = placed.into_iter().map(|placed| order[placed as u32 as usize]).collect();
    }
    order
}

/// The planes are those of [`planes_of`]. All bits of a row that is not valid are zero.
pub(crate) struct Rows {
    pub definition: Table,
    pub count: usize,
    planes: Vec<Plane>,
}

impl Rows {
    /// The first plane says which rows are valid.
    pub fn new(definition: &Table, count: usize, mut planes: Vec<Plane>) -> Rows {
        if let Some((valid, rest)) = planes.split_first_mut() {
            if let Some(last) = valid.last_mut() {
                *last &= u64::MAX >> (count.wrapping_neg() % 64);
            }
            for plane in rest.iter_mut() {
                for (word, valid) in plane.iter_mut().zip(&*valid) {
                    *word &= valid;
                }
            }
        }
        Rows { definition: definition.clone(), count, planes }
    }

    pub fn valid(&self) -> Vec<u32> {
        set_rows(&self.planes[0], self.count)
    }

    /// Gives these rows in this order, and then dummies up to `count`.
    pub fn picked(&self, rows: &[u32], count: usize) -> Result<Rows> {
        if rows.len() > count {
            return Err(Error::failed("an owner's step gave more rows than its public bound"));
        }
        let pick = |plane: &Plane| {
            let bit = |row: u32| u64::from(row != NO_ROW && is_set(plane, row as usize));
            let word = |rows: &[u32]| rows.iter().rfold(0, |word, &row| word << 1 | bit(row));
            let mut picked: Plane = rows.chunks(64).map(word).collect();
            picked.resize(count.div_ceil(64), 0);
            picked
        };
        Ok(Rows { definition: self.definition.clone(), count, planes: self.planes.par_iter().map(pick).collect() })
    }

    fn codes(&self, column: usize) -> &[Plane] {
        let (_, Range { start, end }) = planes_of(&self.definition, column);
        &self.planes[start..end]
    }

    pub fn nulls(&self, column: usize) -> &Plane {
        &self.planes[planes_of(&self.definition, column).0]
    }

    /// Gives the NULLs and the codes of the first columns. Under a NULL, where a code may be anything, it is zero.
    pub fn key_planes(&self, keys: usize) -> Vec<Plane> {
        let planes = |column: usize| {
            let nulls = self.nulls(column);
            let masked = |codes: &Plane| codes.iter().zip(nulls).map(|(code, null)| code & !null).collect();
            [vec![nulls.clone()], self.codes(column).iter().map(masked).collect()].concat()
        };
        (1..=keys).flat_map(planes).collect()
    }

    /// Gives a numeric column's units. Under a NULL they are anything.
    fn units(&self, column: usize) -> Vec<i128> {
        let encoding = &self.definition.columns[column].encoding;
        let units = |code: u128| match encoding {
            Encoding::Range { low, .. } => low.wrapping_add_unsigned(code),
            Encoding::Numbers(list) => list.get(code as usize).copied().unwrap_or(0),
            Encoding::Texts(_) | Encoding::Text { .. } => 0,
        };
        words(self.codes(column), self.count).into_iter().map(units).collect()
    }

    /// Appends to each row's key the column's value, spelled alike whatever its encoding and scale.
    pub fn spell(&self, column: usize, keys: &mut [Vec<u8>]) {
        let definition = &self.definition.columns[column];
        let codes = self.codes(column);
        match &definition.encoding {
            Encoding::Texts(list) => {
                for (key, code) in keys.iter_mut().zip(words(codes, self.count)) {
                    key.extend(list.get(code as usize).map_or(&[][..], String::as_bytes));
                }
            }
            Encoding::Text { .. } => {
                for planes in codes.chunks(128) {
                    for (key, word) in keys.iter_mut().zip(words(planes, self.count)) {
                        key.extend(word.to_le_bytes().into_iter().filter(|&byte| byte != 0));
                    }
                }
            }
            Encoding::Range { .. } | Encoding::Numbers(_) => {
                for (key, mut units) in keys.iter_mut().zip(self.units(column)) {
                    let mut scale = definition.ty.scale();
                    while scale > 0 && units % 10 == 0 {
                        units /= 10;
                        scale -= 1;
                    }
                    key.extend(units.to_le_bytes());
                    key.push(scale as u8);
                }
            }
        }
        // No text holds a NUL, so this ends one.
        for key in keys.iter_mut() {
            key.push(0);
        }
    }

    pub fn share(&self, scheme: Scheme, piece: Piece) -> Vec<SharedInput> {
        match piece {
            Piece::Valid => scheme.share_planes(self.count, self.codes(0)),
            Piece::Codes(column) => scheme.share_planes(self.count, self.codes(column)),
            Piece::Nulls(column) => scheme.share_planes(self.count, std::slice::from_ref(self.nulls(column))),
            Piece::Numbers(column) => scheme.share_numbers(self.units(column).into_iter()),
        }
    }
}
