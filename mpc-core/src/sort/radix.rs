//! Radix sort from the lowest digit up, whose traffic follows from its shape alone.
//!
//! After Hamada, Ikarashi, Chida and Takahashi, "Oblivious Radix Sort" (ePrint 2014/121), with the digits of several
//! bits of Asharov et al. (CCS 2022). Deviations: the one-hot vector is made from boolean shares, positions live in
//! the narrowest ring, and the rest of the key and the row numbers are permuted in each pass, which saves rounds.

use std::sync::Arc;

use ethnum::U256;
use orq_cost::{Conversion, Cost, Keep, Operation, Route, SortShape, Ties, bits_for};

use super::one_hot::{charge_one_hot, one_hot};
use super::order;
use super::planes::{charge_permutation, charge_shuffle, permute_planes, row_number_planes};
use crate::blocks::{Blocked, NoticeReader, NoticeWriter, Portable, Rows, Space, borrowed, read_each, readers, refs};
use crate::error::Result;
use crate::permutation::Permutation;
use crate::permute::{Payload, permute_in, shuffle_in};
use crate::protocol::{Protocol, single};
use crate::share::{Bits, Convert, Layout, Numbers, Product};
use crate::simulation::{CostSimulation, TRANSPOSE_NS, need_scratch, random_access_ns};

pub(super) fn sort(
    protocol: &mut dyn Protocol,
    space: &Space,
    shape: &SortShape,
    digit: usize,
    key: &[&dyn Rows<Bits>],
) -> Result<Permutation> {
    let rows = shape.rows;
    let one_pass = key.len() <= digit;
    // The planes are those of `given` and then those of `own`. Once they have moved, all are the sort's own.
    let mut given = key;
    let mut own = if one_pass { Vec::new() } else { row_number_planes(protocol.layout(), rows) };
    let mut ties = None;
    if shape.ties == Ties::Random {
        let shuffle = shuffle_in(protocol, space, rows)?;
        own = permute_planes(protocol, space, &shuffle, Route::Forward, &[given, &borrowed(&own)].concat())?;
        given = &[];
        ties = Some(shuffle);
    }

    if one_pass {
        let mut destinations = destinations(protocol, space, &[given, &borrowed(&own)].concat())?;
        if let Some(ties) = ties {
            let payload = Payload { planes: &[], numbers: &[&destinations] };
            destinations =
                single(permute_in(protocol, space, &ties, Route::Backward, Keep::all(rows), payload)?.numbers)?;
        }
        return order::permutation_from_destinations(protocol, space, Arc::new(destinations));
    }
    drop(ties);
    for bits in key.chunks(digit).map(<[_]>::len) {
        let planes = [given, &borrowed(&own)].concat();
        let destinations = destinations(protocol, space, &planes[..bits])?;
        let routing = order::route(protocol, space, Arc::new(destinations), &planes[bits..])?;
        given = &[];
        own.clear();
        own = routing.into_payload(space)?;
    }
    order::from_sources(protocol, space, &borrowed(&own))
}

/// The rows of one chunk that have each value of the digit but 0, as numbers.
struct Flags {
    flags: Vec<Blocked<Numbers>>,
    /// Each value, also 0, has one row with the count of its rows in the chunk.
    counts: Vec<Numbers>,
}

impl Portable for Flags {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(self.flags);
        notice.put(self.counts);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Flags> {
        Ok(Flags { flags: notice.take()?, counts: notice.take()? })
    }
}

/// Returns the position of each row after a stable sort by one digit.
fn destinations(protocol: &mut dyn Protocol, space: &Space, digit: &[&dyn Rows<Bits>]) -> Result<Blocked<Numbers>> {
    let layout = protocol.layout();
    let rows = digit[0].row_count();
    let width = bits_for(rows);
    let chunks = space.chunks(rows, (12 * layout.components()) << digit.len());
    let chunks = space.on_lanes(protocol, chunks, |protocol, rows| {
        let planes = one_hot(protocol, &refs(&read_each(digit, rows.clone())?), digit.len())?;
        let convert = |plane| Convert::BitsToArithmetic { bits: vec![plane], width };
        let flags = protocol.convert(&Vec::from_iter(planes[1..].iter().map(convert)))?;
        let mut counts = Vec::from_iter(flags.iter().map(Numbers::total));
        counts.insert(0, remainder(layout, rows.len(), &Vec::from_iter(&counts)));
        Ok(Flags { flags: space.keep_each(flags)?, counts })
    })?;

    // A prefix sum over one value's flags after another's counts the rows that come no later. It starts at minus one.
    let mut before = Numbers::constant(layout, 1, width, U256::MAX);
    let mut starts = vec![Vec::new(); chunks.len()];
    for value in 0..1 << digit.len() {
        for (chunk, starts) in chunks.iter().zip(&mut starts) {
            starts.push(before.clone());
            before = before.add(&chunk.counts[value]);
        }
    }
    let chunks = Vec::from_iter(chunks.into_iter().zip(starts));
    let positions = space.on_lanes(protocol, chunks, |protocol, (chunk, starts)| {
        let others = read_each(&readers(&chunk.flags), 0..chunk.flags[0].row_count())?;
        let zero_flag = remainder(layout, 1, &refs(&others));
        let flags = [&[&zero_flag], &refs(&others)[..]].concat();
        let positions = Vec::from_iter(flags.iter().zip(&starts).map(|(flag, start)| flag.prefix_sum_from(start)));
        let own_position = Product::MultiplyAdd(flags.into_iter().zip(&positions).collect());
        space.keep(single(protocol.multiply(&[own_position])?)?.into_numbers())
    })?;
    Ok(Blocked::join(positions))
}

/// Returns `all` minus the others, in each row. The value 0 takes that as its flag, which spares a conversion.
fn remainder(layout: Layout, all: usize, others: &[&Numbers]) -> Numbers {
    let mut rest = Numbers::constant(layout, others[0].rows(), others[0].width(), U256::from(all as u64));
    for other in others {
        rest = rest.sub(other);
    }
    rest
}

pub(super) fn charge(model: &dyn CostSimulation, shape: &SortShape, digit: usize, cost: &mut Cost) {
    let rows = shape.rows;
    let width = bits_for(shape.rows);
    let one_pass = shape.key_bits <= digit;
    let mut planes = shape.key_bits + if one_pass { 0 } else { width as usize };
    if shape.ties == Ties::Random {
        charge_shuffle(model, rows, cost);
        charge_permutation(model, rows, Route::Forward, planes, &[], cost);
    }
    for bits in (0..shape.key_bits).step_by(digit).map(|done| digit.min(shape.key_bits - done)) {
        charge_destinations(model, rows, bits as u32, cost);
        if one_pass && shape.ties == Ties::Random {
            charge_permutation(model, rows, Route::Backward, 0, &[width], cost);
        }
        planes -= bits;
        order::charge_route(model, rows, planes, cost);
        let words = rows * planes.div_ceil(64) * model.components();
        cost.work += words as f64 * (2.0 * TRANSPOSE_NS + random_access_ns(16 * rows) / 2.0);
        need_scratch(cost, (4 * 8 * words + 24 * rows) as u64);
    }
    if !one_pass {
        order::charge_from_sources(model, rows, cost);
    }
}

fn charge_destinations(model: &dyn CostSimulation, rows: usize, bits: u32, cost: &mut Cost) {
    let width = bits_for(rows);
    charge_one_hot(model, rows, bits as usize, bits as usize, cost);
    let flag = Conversion::BitsToArithmetic { rows, bits: 1, width };
    model.charge(&Operation::Convert(vec![flag; (1 << bits) - 1]), cost);
    model.charge_multiply_add(rows, width, 1 << bits, cost);
    // A party holds the flags and the positions.
    let bytes = (2 * 4 * rows * model.components()) << bits;
    cost.work += bytes as f64 * 0.5;
    need_scratch(cost, bytes as u64);
}
