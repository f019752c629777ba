//! Applies a permutation that one party knows to shared rows, by an oblivious switching network (Mohassel and
//! Sadeghian, Eurocrypt 2013).
//!
//! Deviation: a switch is one transfer, of its setting times the difference of its rows, which is added to one row and
//! taken from the other. So it sends one row, where the paper's sends four. The network runs on the shares themselves.
//!
//! For `n` rows of `w` bits that is about `(w + 3.2) * (log2(n) - 1)` bits a row. Share translation (Chase, Ghosh and
//! Poburinnaya, Asiacrypt 2020) sends fewer copies of a row, but also at least `128 * log2(n)` bits a row for its
//! punctured vectors, which only rows wider than that many bits would repay.

use std::fmt;
use std::ops::Range;

use orq_net::Stream;

use crate::endpoint::Ot;
use crate::error::{Result, require};
use crate::schedule::TransferRun;
use crate::transfer::{self, TransferChunk, TransferTask};
use crate::waksman::{Layer, WaksmanNetwork, layers};
use crate::word::{Sharing, check_width, limbs, trim, with_limbs};

/// A permutation that this party knows, or that the other one does.
#[derive(Clone, Copy, Debug)]
pub enum Factor<'a> {
    Mine(&'a WaksmanNetwork),
    Theirs,
}

/// One party's shares of a value of `width` bits for each row.
pub struct Column<'a> {
    pub sharing: Sharing,
    pub width: u32,
    pub limbs: &'a mut [u64],
}

impl fmt::Debug for Column<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Column({:?}, {} bits, redacted)", self.sharing, self.width)
    }
}

/// Lists the transfers of a network, one run for each layer. The party that knows the permutation is their receiver.
pub(crate) fn runs(permuter: usize, rows: usize, bits: usize) -> Vec<TransferRun<Layer>> {
    layers(rows).map(|layer| TransferRun { receiver: permuter, items: 0..layer.switches, bits, tag: layer }).collect()
}

impl Ot {
    /// Replaces the columns' shares by shares of the moved rows. `backward` moves them by the inverse.
    ///
    /// Each call spends new OTs, so a network may serve any number of them. With two rows or more, every share is
    /// masked afresh.
    pub fn permute(
        &mut self,
        stream: &mut Stream,
        factor: Factor,
        rows: usize,
        backward: bool,
        columns: &mut [Column],
    ) -> Result<()> {
        for column in columns.iter() {
            check_width(column.width)?;
            require(column.limbs.len() == rows * limbs(column.width), "a column has the wrong number of rows")?;
        }
        let me = self.me();
        let bits = columns.iter().map(|column| column.width as usize).sum();
        let permuter = match factor {
            Factor::Mine(network) => {
                require(network.rows() == rows, "the network is for other rows")?;
                me
            }
            Factor::Theirs => 1 - me,
        };
        self.run(stream, |pools, stream| {
            let mut runs = runs(permuter, rows, bits);
            if backward {
                runs.reverse();
            }
            transfer::run(pools, stream, runs, &mut Switching { factor, columns })
        })?;
        for column in columns {
            trim(column.limbs, column.width);
        }
        Ok(())
    }
}

struct Switching<'a, 'b> {
    factor: Factor<'a>,
    columns: &'a mut [Column<'b>],
}

impl TransferTask for Switching<'_, '_> {
    type Tag = Layer;

    fn choose(&self, layer: Layer, switches: Range<usize>, choices: &mut [u8]) {
        let Factor::Mine(network) = self.factor else { unreachable!("only the permuter chooses") };
        let setting = network.settings(layer);
        for (choice, switch) in choices.iter_mut().zip(switches) {
            *choice = setting(switch);
        }
    }

    fn apply(&mut self, layer: Layer, switches: Range<usize>, chunk: &mut TransferChunk, scratch: &mut [u64]) {
        for column in self.columns.iter_mut() {
            with_limbs!(column.width, switch(column, layer, switches.clone(), chunk, scratch));
        }
    }
}

/// Swaps each pair of rows whose setting is 1, by moving the setting times their difference from one to the other.
fn switch<const N: usize>(
    column: &mut Column,
    layer: Layer,
    switches: Range<usize>,
    chunk: &mut TransferChunk,
    scratch: &mut [u64],
) {
    let sharing = column.sharing;
    let rows = column.limbs.as_chunks_mut::<N>().0;
    let differences = &mut scratch.as_chunks_mut::<N>().0[..switches.len()];
    let pairs = switches.map(|switch| layer.rows(switch));
    for (difference, (first, second)) in differences.iter_mut().zip(pairs.clone()) {
        *difference = sharing.minus(rows[second], rows[first]);
    }
    chunk.multiply(sharing, column.width, differences);
    for (&difference, (first, second)) in differences.iter().zip(pairs) {
        rows[first] = sharing.plus(rows[first], difference);
        rows[second] = sharing.minus(rows[second], difference);
    }
}
