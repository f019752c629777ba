//! The local part of a product of replicated shares: sums of products of components.
//!
//! No branch or address depends on a share.

use std::collections::BTreeMap;

use super::bits::Bits;
use super::lookup::look_up;
use super::numbers::Numbers;
use super::word::{Word, sum, with_word};
use crate::protocol::{Product, Share, gate_output};

/// Words of a plane that are worked on at once, so that they stay in cache while the selectors pass by.
const BLOCK: usize = 512;

/// Which products of the components in two slots are summed.
#[derive(Clone, Copy)]
pub(crate) enum Terms {
    /// `x0 y0`, of slot 0.
    Square,
    /// `x0 y1 + x1 y0`.
    Cross([usize; 2]),
    /// `x0 y0 + x0 y1 + x1 y0`.
    Both([usize; 2]),
}

impl Terms {
    #[inline]
    fn slots(self) -> [usize; 2] {
        match self {
            Terms::Square => [0, 0],
            Terms::Cross(slots) | Terms::Both(slots) => slots,
        }
    }

    #[inline]
    pub(super) fn of(self, bits: &Bits) -> (&[u64], &[u64]) {
        (bits.component(self.slots()[0]), bits.component(self.slots()[1]))
    }

    /// The terms that do not count are masked away.
    #[inline]
    pub(super) fn and(self) -> impl Fn((&u64, &u64), (&u64, &u64)) -> u64 {
        let unless = |absent: bool| u64::from(!absent).wrapping_neg();
        let square = unless(matches!(self, Terms::Cross(_)));
        let cross = unless(matches!(self, Terms::Square));
        move |(x0, x1), (y0, y1)| x0 & y0 & square ^ (x0 & y1 ^ x1 & y0) & cross
    }
}

/// For each product a share of `components` components, whose first ones are these `parts` and whose others are zero.
pub(crate) fn cross_terms(products: &[Product], components: usize, parts: &[Terms]) -> Vec<Share> {
    let mut shares = Vec::from_iter(products.iter().map(|product| unless_lookup(product, components, parts)));
    let mut alike: BTreeMap<Vec<*const Bits>, (&[&Bits], Vec<_>)> = BTreeMap::new();
    for (product, share) in products.iter().zip(&mut shares) {
        if let (Product::Lookup { selectors, table }, Share::Bits(result)) = (product, share) {
            let key = selectors.iter().copied().map(std::ptr::from_ref).collect();
            alike.entry(key).or_insert((selectors, Vec::new())).1.push((*table, result));
        }
    }
    for (selectors, mut lookups) in alike.into_values() {
        for (slot, &terms) in parts.iter().enumerate() {
            look_up(selectors, &mut lookups, slot, terms);
        }
    }
    shares
}

/// One product's part of [`cross_terms`], or zeros for a lookup.
fn unless_lookup(product: &Product, components: usize, parts: &[Terms]) -> Share {
    let (rows, width) = gate_output(product.gate());
    let Some(width) = width else {
        let mut bits = Bits::zero(components, rows);
        for (slot, &terms) in parts.iter().enumerate() {
            let out = bits.component_mut(slot);
            match product {
                Product::And(pairs) => {
                    for (x, y) in pairs.iter() {
                        and(out, x, y, terms);
                    }
                }
                Product::Lookup { .. } => {}
                Product::Tabulate { selectors, value } => tabulate(out, selectors, value, terms),
                _ => unreachable!("the gate is boolean"),
            }
        }
        return Share::Bits(bits);
    };
    let mut numbers = Numbers::zero(components, rows, width);
    with_word!(width, W => for (slot, &terms) in parts.iter().enumerate() {
        let out = numbers.component_mut::<W>(slot);
        let mut add = |x, y| out.iter_mut().zip(products::<W>(x, y, terms)).for_each(|(z, p)| *z = z.plus(p));
        match product {
            Product::Multiply(x, y) => add(x, y),
            Product::MultiplyAdd(pairs) => pairs.iter().for_each(|(x, y)| add(x, y)),
            Product::Dot(x, y) => out[0] = sum(products::<W>(x, y, terms)),
            _ => unreachable!("the gate is arithmetic"),
        }
    });
    Share::Numbers(numbers)
}

#[inline]
fn and(out: &mut [u64], x: &Bits, y: &Bits, terms: Terms) {
    let (x0, x1) = terms.of(x);
    let (y0, y1) = terms.of(y);
    let and = terms.and();
    let operands = x0.iter().zip(x1).zip(y0.iter().zip(y1));
    for (z, (x, y)) in out.iter_mut().zip(operands) {
        *z ^= and(x, y);
    }
}

fn tabulate(out: &mut [u64], selectors: &[&Bits], value: &Bits, terms: Terms) {
    let (y0, y1) = terms.of(value);
    let and = terms.and();
    for (block, (y0, y1)) in y0.chunks(BLOCK).zip(y1.chunks(BLOCK)).enumerate() {
        for (entry, selector) in selectors.iter().enumerate() {
            let (x0, x1) = terms.of(selector);
            let operands = x0[block * BLOCK..].iter().zip(&x1[block * BLOCK..]).zip(y0.iter().zip(y1));
            let word = operands.fold(0, |word, (x, y)| word ^ and(x, y));
            out[entry / 64] ^= u64::from(word.count_ones() & 1) << (entry % 64);
        }
    }
}

#[inline]
fn products<'a, W: Word>(x: &'a Numbers, y: &'a Numbers, terms: Terms) -> impl Iterator<Item = W> + 'a {
    let [first, second] = terms.slots();
    let rows = |numbers: &'a Numbers| numbers.component::<W>(first).iter().zip(numbers.component::<W>(second));
    rows(x).zip(rows(y)).map(move |((&x0, &x1), (&y0, &y1))| match terms {
        Terms::Square => x0.times(y0),
        Terms::Cross(_) => x0.times(y1).plus(x1.times(y0)),
        Terms::Both(_) => x0.times(y0.plus(y1)).plus(x1.times(y0)),
    })
}
