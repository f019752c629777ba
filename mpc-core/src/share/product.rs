//! The local part of a product of replicated shares: sums of products of components.
//!
//! No branch or address depends on a share.

use std::collections::BTreeMap;

use super::bits::Bits;
use super::lookup::{Lookup, look_up};
use super::numbers::Numbers;
use super::operands::{Product, Share, gate_output};
use super::terms::Terms;
use super::word::{Word, sum, with_word};

/// This many words of a plane are worked on at once, so that they stay in cache while the selectors pass by.
const BLOCK: usize = 512;

/// Lookups that have the very same selectors.
struct LookupGroup<'a> {
    selectors: &'a [&'a Bits],
    lookups: Vec<Lookup<'a>>,
}

/// Returns a share of `components` components for each product. Slot `i` has the sum of `terms_by_slot[i]`, and any
/// further slots are zero. The sums are not masked: the protocol must mask them before it sends them.
pub(crate) fn local_products(products: &[Product], components: usize, terms_by_slot: &[Terms]) -> Vec<Share> {
    let mut shares = Vec::with_capacity(products.len());
    for product in products {
        shares.push(match gate_output(product.gate()) {
            (rows, None) => Share::Bits(boolean_product(product, Bits::zero(components, rows), terms_by_slot)),
            (rows, Some(width)) => {
                Share::Numbers(arithmetic_product(product, Numbers::zero(components, rows, width), terms_by_slot))
            }
        });
    }

    // The key is the selectors' addresses.
    let mut groups: BTreeMap<Vec<*const Bits>, LookupGroup> = BTreeMap::new();
    for (product, share) in products.iter().zip(&mut shares) {
        if let Product::Lookup { selectors, table } = product
            && let Share::Bits(result) = share
        {
            let key = selectors.iter().copied().map(std::ptr::from_ref).collect();
            let group = groups.entry(key).or_insert(LookupGroup { selectors, lookups: Vec::new() });
            group.lookups.push(Lookup { table, result });
        }
    }
    for mut group in groups.into_values() {
        for (slot, &terms) in terms_by_slot.iter().enumerate() {
            look_up(group.selectors, &mut group.lookups, slot, terms);
        }
    }
    shares
}

/// Fills `result`, which starts as zeros. A lookup is left for later, to be computed with its group.
fn boolean_product(product: &Product, mut result: Bits, terms_by_slot: &[Terms]) -> Bits {
    for (slot, &terms) in terms_by_slot.iter().enumerate() {
        let out = result.component_mut(slot);
        match product {
            Product::And(pairs) => {
                for (x, y) in pairs {
                    and(out, x, y, terms);
                }
            }
            Product::Lookup { .. } => {}
            Product::Tabulate { selectors, value } => tabulate(out, selectors, value, terms),
            _ => unreachable!("the gate is boolean"),
        }
    }
    result
}

/// Fills `result`, which starts as zeros.
fn arithmetic_product(product: &Product, mut result: Numbers, terms_by_slot: &[Terms]) -> Numbers {
    with_word!(result.width(), W => for (slot, &terms) in terms_by_slot.iter().enumerate() {
        let out = result.component_mut::<W>(slot);
        match product {
            Product::Multiply(x, y) => multiply_add(out, x, y, terms),
            Product::MultiplyAdd(pairs) => {
                for (x, y) in pairs {
                    multiply_add(out, x, y, terms);
                }
            }
            Product::Dot(x, y) => out[0] = sum(row_products::<W>(x, y, terms)),
            _ => unreachable!("the gate is arithmetic"),
        }
    });
    result
}

#[inline]
fn multiply_add<W: Word>(out: &mut [W], x: &Numbers, y: &Numbers, terms: Terms) {
    for (z, product) in out.iter_mut().zip(row_products::<W>(x, y, terms)) {
        *z = z.plus(product);
    }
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
fn row_products<'a, W: Word>(x: &'a Numbers, y: &'a Numbers, terms: Terms) -> impl Iterator<Item = W> + 'a {
    let [first, second] = terms.slots();
    let rows = |numbers: &'a Numbers| numbers.component::<W>(first).iter().zip(numbers.component::<W>(second));
    rows(x).zip(rows(y)).map(move |((&x0, &x1), (&y0, &y1))| match terms {
        Terms::Square => x0.times(y0),
        Terms::Cross(_) => x0.times(y1).plus(x1.times(y0)),
        Terms::Both(_) => x0.times(y0.plus(y1)).plus(x1.times(y0)),
    })
}
