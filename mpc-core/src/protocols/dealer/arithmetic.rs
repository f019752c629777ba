//! Arithmetic operations from dealt correlations. Every operand is revealed under a one-time mask of its own form.
//!
//! - A product takes Beaver's triple `(a, b, ab)`.
//! - A plane takes a random bit `r` that is shared in both forms, the daBit of Rotaru and Wood (Indocrypt 2019). The
//!   revealed `m = bit XOR r` gives the bit as `m + (1 - 2m) r`. Deviation: plane `j`'s ring is `j` bits narrower.
//! - A selection also takes `ra`, for the number's mask `a`, so that it needs no second round.

use super::client::receive_correction;
use super::request::{derived_bytes, derived_widths};
use crate::bundle::{Bundle, BundleShape, ColumnShape};
use crate::column::Sign;
use crate::error::Result;
use crate::prg::{Prg, Seed};
use crate::protocols::additive::{ArithmeticOp, ArithmeticShape, Peers};
use crate::share::wire::{pack, unpack};
use crate::share::word::{Word, merge, with_word};
use crate::share::{Bits, Numbers};

/// Under a correlation's key, the PRG with this nonce gives a party's shares of the masks.
const MASKS: u64 = 0;
/// The PRG with this nonce gives its shares of the values that the dealer derives from the masks.
const DERIVED: u64 = 1;

/// Returns the shape of all items' operands, and so of their masks.
pub(super) fn operand_shape(items: &[ArithmeticShape]) -> BundleShape {
    let mut shape = BundleShape::default();
    for item in items {
        shape.plane_bytes += item.planes as usize * item.rows.div_ceil(8);
        for _ in 0..item.numbers {
            shape.columns.push(ColumnShape { rows: item.rows, width: item.width });
        }
    }
    shape
}

/// The masks, or the masked operands, of one item.
struct Operands {
    planes: Vec<Bits>,
    numbers: Vec<Numbers>,
}

/// Splits a bundle of [`operand_shape`] among the items.
fn by_item(bundle: Bundle, items: &[ArithmeticShape]) -> Vec<Operands> {
    let (planes, numbers) = bundle.unpack(items.iter().flat_map(|item| (0..item.planes).map(|_| item.rows)));
    let mut planes = planes.into_iter();
    let mut numbers = numbers.into_iter();
    let mut operands = Vec::with_capacity(items.len());
    for item in items {
        operands.push(Operands {
            planes: planes.by_ref().take(item.planes as usize).collect(),
            numbers: numbers.by_ref().take(item.numbers as usize).collect(),
        });
    }
    operands
}

fn bits(plane: &Bits) -> impl Iterator<Item = u64> {
    let words = plane.component(0);
    (0..plane.rows()).map(move |row| words[row / 64] >> (row % 64) & 1)
}

/// Computes the dealer's correction: each derived value minus the shares of it that the parties draw.
pub(super) fn deal(keys: &[Seed], items: &[ArithmeticShape]) -> Vec<u8> {
    let mut masks = operand_shape(items).zero();
    for key in keys {
        masks.mask(Sign::Plus, &mut Prg::new(key, MASKS));
    }
    let mut prgs = Vec::from_iter(keys.iter().map(|key| Prg::new(key, DERIVED)));
    let mut message = Vec::with_capacity(derived_bytes(items));
    for (&item, masks) in items.iter().zip(by_item(masks, items)) {
        with_word!(item.width, W => for (index, width) in derived_widths(item).enumerate() {
            let mut values = derive::<W>(&masks, index);
            for prg in &mut prgs {
                prg.mix(&mut values, W::minus);
            }
            pack(&values, width, &mut message);
        });
    }
    message
}

/// Computes one of an item's derived values: a bit `r` as a number, or after the bits the product `ab` or `ra`.
fn derive<W: Word>(masks: &Operands, index: usize) -> Vec<W> {
    if let Some(r) = masks.planes.get(index) {
        return bits(r).map(W::from_u64).collect();
    }
    let a = masks.numbers[0].component::<W>(0);
    match masks.numbers.get(1) {
        Some(b) => a.iter().zip(b.component::<W>(0)).map(|(a, &b)| a.times(b)).collect(),
        None => a.iter().zip(bits(&masks.planes[0])).map(|(a, r)| a.times_bit(r)).collect(),
    }
}

/// One party's shares of the derived values, in the dealer's order.
struct DerivedShares<'a> {
    prg: Prg,
    correction: Option<&'a [u8]>,
}

impl DerivedShares<'_> {
    fn next<W: Word>(&mut self, rows: usize, width: u32) -> Vec<W> {
        let mut values = vec![W::zeroed(); rows];
        if let Some(correction) = &mut self.correction {
            unpack(correction, width, &mut values);
        }
        self.prg.mix(&mut values, W::plus);
        values
    }
}

/// Runs a party's side of a batch. `key` is that of its share of the correlation.
pub(super) fn compute(peers: &mut Peers, key: &Seed, items: &[ArithmeticOp]) -> Result<Vec<Numbers>> {
    let shapes = Vec::from_iter(items.iter().map(|item| item.shape()));
    let (planes, numbers): (Vec<_>, Vec<_>) = items.iter().map(|item| item.operands()).unzip();
    let mut masked = Bundle::of(&planes.concat(), &numbers.concat(), 0..1);
    let masks = masked.shape().random(&mut Prg::new(key, MASKS));
    masked.add(Sign::Minus, &masks);
    let revealed = peers.reveal_masked(masked)?;
    let correction = receive_correction(peers, derived_bytes(&shapes))?;

    let correction = correction.as_ref().map(|bytes| &bytes[..]);
    let mut derived = DerivedShares { prg: Prg::new(key, DERIVED), correction };
    let mut results = Vec::with_capacity(items.len());
    for ((&item, revealed), masks) in items.iter().zip(by_item(revealed, &shapes)).zip(by_item(masks, &shapes)) {
        let ArithmeticShape { rows, width, .. } = item.shape();
        let mut result = Numbers::zero(1, rows, width);
        with_word!(width, W => {
            let out = result.all_mut::<W>();
            match item {
                ArithmeticOp::Multiply(_, y) => {
                    let ab = derived.next(rows, width);
                    multiply(out, y, &revealed.numbers, &masks.numbers[0], &ab);
                }
                ArithmeticOp::Select(_, x) => {
                    let r = derived.next(rows, width);
                    let ra = derived.next(rows, width);
                    select(out, x, &revealed.planes[0], &revealed.numbers[0], r, ra);
                }
                ArithmeticOp::BitsToArithmetic { .. } => {
                    for (m, place) in revealed.planes.iter().zip(0..) {
                        let r = derived.next(rows, width - place);
                        add_bit(out, m, r, place, peers.me == 0);
                    }
                }
            }
        });
        results.push(result);
    }
    Ok(results)
}

/// Adds `2^place` times the bit `m + (1 - 2m) r`. Only one party adds the public term `m`.
fn add_bit<W: Word>(out: &mut [W], m: &Bits, r: Vec<W>, place: u32, adds_public: bool) {
    let adds_public = u64::from(adds_public);
    for ((sum, r), m) in out.iter_mut().zip(r).zip(bits(m)) {
        *sum = sum.plus(r.negated_if(m).plus(W::from_u64(m & adds_public)).shifted(place));
    }
}

/// Computes `xy = (x - a) y + (y - b) a + ab`.
fn multiply<W: Word>(out: &mut [W], y: &Numbers, revealed: &[Numbers], a: &Numbers, ab: &[W]) {
    let [d, y, e, a] = [&revealed[0], y, &revealed[1], a].map(|numbers| numbers.component::<W>(0));
    let terms = d.iter().zip(y).zip(e.iter().zip(a));
    for (z, ((d, &y), (e, &a))) in out.iter_mut().zip(terms) {
        *z = d.times(y).plus(e.times(a));
    }
    merge(out, ab, W::plus);
}

/// Computes `bit x = mx + (1 - 2m) rx`, where `rx = (x - a) r + ra`.
fn select<W: Word>(out: &mut [W], x: &Numbers, m: &Bits, d: &Numbers, r: Vec<W>, ra: Vec<W>) {
    let terms = x.component::<W>(0).iter().zip(bits(m)).zip(d.component::<W>(0).iter().zip(r).zip(ra));
    for (z, ((x, m), ((d, r), ra))) in out.iter_mut().zip(terms) {
        *z = x.times_bit(m).plus(d.times(r).plus(ra).negated_if(m));
    }
}
