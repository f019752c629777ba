//! ANDs from triples: Beaver, "Efficient Multiparty Protocols Using Circuit Randomization" (CRYPTO 1991).
//!
//! With `c = ab`, the parties open `d = x - a` and `e = y - b`. Deviation: the result is `c + dy + ea`, which equals the
//! paper's `c + db + ea + de` and is the same for every party.

use zeroize::Zeroizing;

use super::{Additive, Source};
use crate::bundle::{Bundle, xor};
use crate::error::Result;
use crate::protocol::{Product, gate_output};
use crate::share::Bits;

/// Shares of random bits `a` and `b`, and of their AND.
pub(crate) struct Triples {
    pub a: Zeroizing<Vec<u8>>,
    pub b: Zeroizing<Vec<u8>>,
    pub c: Zeroizing<Vec<u8>>,
}

/// The operands of all single ANDs, each padded to whole bytes.
fn operands(products: &[Product]) -> (Vec<u8>, Vec<u8>) {
    let mut left = Vec::new();
    let mut right = Vec::new();
    for product in products {
        match product {
            Product::And(terms) => {
                for (x, y) in terms {
                    left.extend_from_slice(x.bytes(0));
                    right.extend_from_slice(y.bytes(0));
                }
            }
            Product::Lookup { selectors, table } => {
                for (entry, selector) in selectors.iter().enumerate() {
                    left.extend_from_slice(selector.bytes(0));
                    right.resize(left.len(), (table.bytes(0)[entry / 8] >> (entry % 8) & 1).wrapping_neg());
                }
            }
            Product::Tabulate { selectors, value } => {
                for selector in selectors {
                    left.extend_from_slice(selector.bytes(0));
                    right.extend_from_slice(value.bytes(0));
                }
            }
            Product::Multiply(..) | Product::MultiplyAdd(_) | Product::Dot(..) => {}
        }
    }
    (left, right)
}

/// Sums a boolean product's ANDs off the front of `ands`.
fn sum(product: &Product, ands: &mut &[u8]) -> Option<Bits> {
    let (rows, None) = gate_output(product.gate()) else { return None };
    let mut take = |plane: &Bits| ands.split_off(..plane.rows().div_ceil(8)).expect("each AND has its bytes");
    let mut result = Bits::zero(1, rows);
    let out: &mut [u8] = bytemuck::cast_slice_mut(result.component_mut(0));
    match product {
        Product::And(terms) => {
            for (x, _) in terms.iter() {
                xor(out, take(x));
            }
        }
        Product::Lookup { selectors, .. } => {
            for selector in selectors.iter() {
                xor(out, take(selector));
            }
        }
        Product::Tabulate { selectors, .. } => {
            for (entry, selector) in selectors.iter().enumerate() {
                // The padding is a sharing of zeros.
                let parity = take(selector).iter().fold(0, |sum, byte| sum ^ byte).count_ones() as u8 & 1;
                out[entry / 8] |= parity << (entry % 8);
            }
        }
        _ => unreachable!("the gate is boolean"),
    }
    result.trim(0);
    Some(result)
}

impl<S: Source> Additive<S> {
    /// The results of the boolean ones among `products`.
    pub(super) fn conjunctions(&mut self, products: &[Product]) -> Result<Vec<Bits>> {
        let (x, y) = operands(products);
        let ands = if x.is_empty() { Zeroizing::default() } else { self.and(x, &y)? };
        let mut ands = &ands[..];
        Ok(products.iter().filter_map(|product| sum(product, &mut ands)).collect())
    }

    fn and(&mut self, mut masked: Vec<u8>, y: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let mut triples = self.source.triples(&mut self.peers, y.len())?;
        masked.extend_from_slice(y);
        xor(&mut masked, &triples.a);
        xor(&mut masked[y.len()..], &triples.b);
        let opened = self.peers.reveal(Bundle { planes: masked, ..Bundle::default() })?.planes;
        self.source.settle(&mut self.peers, &mut triples)?;

        let (d, e) = opened.split_at(y.len());
        let Triples { a, mut c, .. } = triples;
        let terms = d.iter().zip(y).zip(e.iter().zip(a.iter()));
        for (z, ((d, y), (e, a))) in c.iter_mut().zip(terms) {
            *z ^= d & y ^ e & a;
        }
        Ok(c)
    }
}
