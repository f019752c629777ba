//! AND gates from Beaver triples: Beaver, "Efficient Multiparty Protocols Using Circuit Randomization" (CRYPTO 1991).
//!
//! With `c = ab`, the parties reveal `d = x - a` and `e = y - b`, which are uniform. Deviation: the result is
//! `c + dy + ea`, which equals the paper's `c + db + ea + de` and is computed in the same way by every party.

use zeroize::Zeroizing;

use super::peers::Peers;
use super::source::{CorrelationSource, Triples};
use crate::bundle::{Bundle, xor};
use crate::error::Result;
use crate::share::operands::gate_output;
use crate::share::{Bits, Product};

/// Returns the results of the boolean ones among `products`.
pub(super) fn multiply(
    source: &mut impl CorrelationSource,
    peers: &mut Peers,
    products: &[Product],
) -> Result<Vec<Bits>> {
    let (x, y) = operands(products);
    let ands = if x.is_empty() { Zeroizing::default() } else { and(source, peers, x, &y)? };
    let mut ands = &ands[..];
    let mut results = Vec::new();
    for product in products {
        if let (rows, None) = gate_output(product.gate()) {
            results.push(sum_ands(product, rows, &mut ands));
        }
    }
    Ok(results)
}

/// Returns this party's share of the bitwise AND of `x` and `y`.
fn and(source: &mut impl CorrelationSource, peers: &mut Peers, x: Vec<u8>, y: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    let mut triples = source.triples(peers, y.len())?;
    let mut masked = x;
    masked.extend_from_slice(y);
    xor(&mut masked, &triples.a);
    xor(&mut masked[y.len()..], &triples.b);
    let revealed = peers.reveal_masked(Bundle { planes: masked, ..Bundle::default() })?.planes;
    source.complete_triples(peers, &mut triples)?;

    let (d, e) = revealed.split_at(y.len());
    let Triples { a, mut c, .. } = triples;
    let terms = d.iter().zip(y).zip(e.iter().zip(a.iter()));
    for (z, ((d, y), (e, a))) in c.iter_mut().zip(terms) {
        *z ^= d & y ^ e & a;
    }
    Ok(c)
}

/// Returns the left and the right operands of all single ANDs, each padded to whole bytes.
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
fn sum_ands(product: &Product, rows: usize, ands: &mut &[u8]) -> Bits {
    let mut take = |plane: &Bits| ands.split_off(..plane.rows().div_ceil(8)).expect("each AND has its bytes");
    let mut result = Bits::zero(1, rows);
    let out: &mut [u8] = bytemuck::cast_slice_mut(result.component_mut(0));
    match product {
        Product::And(terms) => {
            for (x, _) in terms {
                xor(out, take(x));
            }
        }
        Product::Lookup { selectors, .. } => {
            for selector in selectors {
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
    result
}
