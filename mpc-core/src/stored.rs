//! Where each component lies in the bytes that a party stores, so that its other holders can give it back.
//!
//! A column's components are seeds, but for the last. A permutation's are its factors. Under replicated sharing all
//! holders of a component store the very same bytes for it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::input::{holds_last, seeded};
use crate::permutation::{HEADER_BYTES, INVERTED, stored_header};
use crate::prg::SEED_BYTES;
use crate::protocols::{rep3, rep4};
use crate::scheme::Scheme;

/// What a stored vector is. That is public, and the same at all parties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StoredForm {
    /// The bytes of a [`SharedInput`](crate::SharedInput).
    Shares,
    /// The bytes that [`Permutation::write`](crate::Permutation::write) gives.
    Permutation { rows: u32, inverted: bool },
}

impl StoredForm {
    /// Reads the form of a permutation from its first bytes.
    pub fn of_permutation(start: &[u8]) -> Option<StoredForm> {
        let header = start.first_chunk::<HEADER_BYTES>()?;
        let rows = bytemuck::pod_read_unaligned(&header[..4]);
        Some(StoredForm::Permutation { rows, inverted: header[4] & INVERTED != 0 })
    }

    /// Lists the components that a party holds, in the order in which it stores them. It lists none unless the scheme
    /// is [replicated](Scheme::is_replicated).
    pub fn components(self, scheme: Scheme, party: usize) -> Vec<usize> {
        let outsider = match scheme {
            Scheme::Rep3 => rep3::outsider,
            Scheme::Rep4 => rep4::outsider,
            _ => return Vec::new(),
        };
        match self {
            StoredForm::Shares => {
                seeded(scheme, party).chain(holds_last(scheme, party).then_some(scheme.parties() - 1)).collect()
            }
            StoredForm::Permutation { rows, .. } => {
                (0..scheme.parties()).filter(|&factor| outsider(rows as usize, factor) != party).collect()
            }
        }
    }

    /// Returns the bytes that come before a party's components.
    pub fn header(self, scheme: Scheme, party: usize) -> Vec<u8> {
        let StoredForm::Permutation { rows, inverted } = self else { return Vec::new() };
        let held = self.components(scheme, party);
        let known = Vec::from_iter((0..scheme.parties()).map(|factor| held.contains(&factor)));
        stored_header(rows as usize, if inverted { INVERTED } else { 0 }, &known)
    }

    /// Finds each component among a party's `length` bytes, unless the form cannot have that length.
    pub fn ranges(self, scheme: Scheme, party: usize, length: usize) -> Option<BTreeMap<usize, Range<usize>>> {
        let mut ranges = BTreeMap::new();
        let mut start = self.header(scheme, party).len();
        for component in self.components(scheme, party) {
            let bytes = match self {
                StoredForm::Shares if component + 1 == scheme.parties() => length.checked_sub(start)?,
                StoredForm::Shares => SEED_BYTES,
                StoredForm::Permutation { rows, .. } => size_of::<u32>() * rows as usize,
            };
            ranges.insert(component, start..start + bytes);
            start += bytes;
        }
        (start == length).then_some(ranges)
    }
}
