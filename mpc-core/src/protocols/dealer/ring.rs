//! Arithmetic steps from dealt correlations. Every operand is opened under a mask of its own form.
//!
//! - A product takes Beaver's triple `(a, b, ab)`.
//! - A plane takes a random bit `r` that is shared in both forms, the daBit of Rotaru and Wood (Indocrypt 2019). The
//!   opened `m = bit XOR r` gives the bit as `m + (1 - 2m) r`. Deviation: plane `j` has a ring that is `j` bits narrower.
//! - A selection also takes `ra`, for the number's mask `a`, so that it needs no second round.

use super::correction;
use crate::bundle::{Bundle, Outline, Sign};
use crate::error::Result;
use crate::prg::{Prg, Seed};
use crate::protocols::additive::{Peers, Ring, RingShape};
use crate::share::wire::{pack, packed_bytes, unpack};
use crate::share::word::{Word, merge, with_word};
use crate::share::{Bits, Numbers};

/// The streams of a correlation's key.
const MASKS: u64 = 0;
const DERIVED: u64 = 1;

/// The widths of the values that the dealer derives from an item's masks: each bit as a number, then the product.
fn derived_widths(RingShape { width, planes, numbers, .. }: RingShape) -> impl Iterator<Item = u32> {
    (0..planes).map(move |place| width - place).chain((numbers > 0).then_some(width))
}

pub(super) fn correction_bytes(item: RingShape) -> usize {
    derived_widths(item).map(|width| packed_bytes(item.rows, width)).sum()
}

pub(super) fn operand_outline(items: &[RingShape]) -> Outline {
    let bytes = items.iter().map(|item| item.planes as usize * item.rows.div_ceil(8)).sum();
    let columns = items.iter().flat_map(|item| (0..item.numbers).map(|_| (item.rows, item.width))).collect();
    Outline { bytes, columns, boolean: 0 }
}

/// The planes and numbers of one item.
type Operands = (Vec<Bits>, Vec<Numbers>);

fn by_item(bundle: Bundle, items: &[RingShape]) -> Vec<Operands> {
    let (planes, numbers) = bundle.unpack(items.iter().flat_map(|item| (0..item.planes).map(|_| item.rows)));
    let mut planes = planes.into_iter();
    let mut numbers = numbers.into_iter();
    let take = |item: &RingShape| {
        (planes.by_ref().take(item.planes as usize).collect(), numbers.by_ref().take(item.numbers as usize).collect())
    };
    items.iter().map(take).collect()
}

fn bits(plane: &Bits) -> impl Iterator<Item = u64> {
    let words = plane.component(0);
    (0..plane.rows()).map(move |row| words[row / 64] >> (row % 64) & 1)
}

/// The dealer's answer.
pub(super) fn deal(keys: &[Seed], items: &[RingShape]) -> Vec<u8> {
    let mut masks = operand_outline(items).zero();
    for key in keys.iter() {
        masks.mask(Sign::Plus, &mut Prg::new(key, MASKS));
    }
    let mut prgs = Vec::from_iter(keys.iter().map(|key| Prg::new(key, DERIVED)));
    let mut message = Vec::with_capacity(items.iter().copied().map(correction_bytes).sum());
    for (&item, (planes, numbers)) in items.iter().zip(by_item(masks, items)) {
        with_word!(item.width, W => for (index, width) in derived_widths(item).enumerate() {
            let numbers = Vec::from_iter(numbers.iter().map(|numbers| numbers.component::<W>(0)));
            let mut values: Vec<W> = match (planes.get(index), &numbers[..]) {
                (Some(r), _) => bits(r).map(W::small).collect(),
                (None, [a, b]) => a.iter().zip(*b).map(|(a, &b)| a.times(b)).collect(),
                (None, _) => numbers[0].iter().zip(bits(&planes[0])).map(|(a, r)| a.kept(r)).collect(),
            };
            prgs.iter_mut().for_each(|prg| prg.mix(&mut values, W::minus));
            pack(&values, width, &mut message);
        });
    }
    message
}

/// One party's shares of the derived values, in the dealer's order.
struct Derived<'a> {
    prg: Prg,
    correction: Option<&'a [u8]>,
}

impl Derived<'_> {
    fn next<W: Word>(&mut self, rows: usize, width: u32) -> Vec<W> {
        let mut values = vec![W::zeroed(); rows];
        for correction in self.correction.iter_mut() {
            unpack(correction, width, &mut values);
        }
        self.prg.mix(&mut values, W::plus);
        values
    }
}

/// A party's side.
pub(super) fn compute(peers: &mut Peers, key: &Seed, items: &[Ring]) -> Result<Vec<Numbers>> {
    let shapes = Vec::from_iter(items.iter().map(|item| item.shape()));
    let (planes, numbers): (Vec<_>, Vec<_>) = items.iter().map(|item| item.operands()).unzip();
    let mut masked = Bundle::of(&planes.concat(), &numbers.concat(), 0..1);
    let masks = masked.outline().random(&mut Prg::new(key, MASKS));
    masked.add(Sign::Minus, &masks);
    let opened = peers.reveal(masked)?;
    let correction = correction(peers, shapes.iter().copied().map(correction_bytes).sum())?;

    let mut derived = Derived { prg: Prg::new(key, DERIVED), correction: correction.as_ref().map(|it| &it[..]) };
    let leads = u64::from(peers.me == 0);
    let result = |((&item, (planes, opened)), (_, masks)): ((&Ring, Operands), Operands)| {
        let RingShape { rows, width, .. } = item.shape();
        let mut result = Numbers::zero(1, rows, width);
        with_word!(width, W => {
            let out = result.all_mut::<W>();
            match item {
                Ring::Multiply(_, y) => multiply(out, y, &opened, &masks[0], &derived.next(rows, width)),
                Ring::Select(_, x) => select(out, x, &planes[0], &opened[0], [(); 2].map(|()| derived.next(rows, width))),
                Ring::BitsToArithmetic { .. } => for (m, place) in planes.iter().zip(0..) {
                    for ((sum, r), m) in out.iter_mut().zip(derived.next::<W>(rows, width - place)).zip(bits(m)) {
                        *sum = sum.plus(r.signed(m).plus(W::small(m & leads)).shifted(place));
                    }
                },
            }
        });
        result
    };
    Ok(items.iter().zip(by_item(opened, &shapes)).zip(by_item(masks, &shapes)).map(result).collect())
}

/// `xy = (x - a) y + (y - b) a + ab`.
fn multiply<W: Word>(out: &mut [W], y: &Numbers, opened: &[Numbers], a: &Numbers, ab: &[W]) {
    let [d, y, e, a] = [&opened[0], y, &opened[1], a].map(|numbers| numbers.component::<W>(0));
    let terms = d.iter().zip(y).zip(e.iter().zip(a));
    for (z, ((d, &y), (e, &a))) in out.iter_mut().zip(terms) {
        *z = d.times(y).plus(e.times(a));
    }
    merge(out, ab, W::plus);
}

/// `bit x = mx + (1 - 2m) rx`, where `rx = (x - a) r + ra`.
fn select<W: Word>(out: &mut [W], x: &Numbers, m: &Bits, d: &Numbers, [r, ra]: [Vec<W>; 2]) {
    let terms = x.component::<W>(0).iter().zip(bits(m)).zip(d.component::<W>(0).iter().zip(r).zip(ra));
    for (z, ((x, m), ((d, r), ra))) in out.iter_mut().zip(terms) {
        *z = x.kept(m).plus(d.times(r).plus(ra).signed(m));
    }
}
