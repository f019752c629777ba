//! Oblivious transfer as the additive protocol's source of correlations.

use std::borrow::Cow;

use orq_net::Stream;
use orq_ot::{Factor, Ot, Sharing};
use zeroize::Zeroizing;

use crate::bundle::Bundle;
use crate::error::Result;
use crate::permutation::{FactorStep, Permutation};
use crate::prg::{Prg, fresh_seed};
use crate::protocols::additive::{Additive, ArithmeticOp, CorrelationSource, Peers, Triples};
use crate::share::Numbers;

pub(crate) const PARTIES: usize = 2;

/// Agrees on keys, and runs the base OTs.
pub(crate) fn start(stream: Stream) -> Result<Additive<Ot>> {
    let mut peers = Peers::start(stream, PARTIES)?;
    let source = Ot::new(peers.session.stream()?)?;
    Ok(Additive { peers, source })
}

impl CorrelationSource for Ot {
    fn triples(&mut self, peers: &mut Peers, bytes: usize) -> Result<Triples> {
        let orq_ot::Triples { a, b, c } = Ot::triples(self, peers.session.stream()?, 8 * bytes)?;
        let [a, b, c] = [a, b, c].map(|words| Zeroizing::new(bytemuck::cast_slice(&words)[..bytes].to_vec()));
        Ok(Triples { a, b, c })
    }

    fn arithmetic(&mut self, peers: &mut Peers, items: &[ArithmeticOp]) -> Result<Vec<Numbers>> {
        let mut limbs = Vec::with_capacity(items.len());
        for item in items {
            let (_, numbers) = item.operands();
            limbs.push(Vec::from_iter(numbers.into_iter().map(Numbers::to_limbs)));
        }
        let products = Vec::from_iter(items.iter().zip(&limbs).map(|(&item, limbs)| ot_product(item, limbs)));
        let results = self.products(peers.session.stream()?, &products)?;
        Ok(results.into_iter().zip(items).map(|(limbs, item)| Numbers::from_limbs(limbs, item.shape().width)).collect())
    }

    fn known_factors(peers: &Peers) -> Vec<bool> {
        (0..PARTIES).map(|party| party == peers.me).collect()
    }

    fn shuffle(peers: &mut Peers, rows: usize) -> Permutation {
        let mut factors = vec![None; PARTIES];
        factors[peers.me] = Some(Prg::new(&fresh_seed(), 0).permutation(rows));
        Permutation::new(rows, factors)
    }

    fn apply_permutation(
        &mut self,
        peers: &mut Peers,
        by: &Permutation,
        steps: &[FactorStep],
        payload: &mut Bundle,
    ) -> Result<()> {
        // Both route their factors first, and so at the same time.
        let network = by.network(peers.me)?;
        for pass in steps.chunks(PARTIES) {
            if pass[0].prefix_sum_first {
                for column in &mut payload.columns {
                    column.prefix_sum();
                }
            }
            let mut limbs = Vec::from_iter(payload.columns.iter().map(|column| column.values.to_limbs().into_owned()));
            let mut columns = Vec::with_capacity(limbs.len());
            for (column, limbs) in payload.columns.iter().zip(&mut limbs) {
                let sharing = if column.is_boolean { Sharing::Xor } else { Sharing::Add };
                columns.push(orq_ot::Column { sharing, width: column.values.width(), limbs });
            }
            for step in pass {
                let factor = if step.factor == peers.me { Factor::Mine(network) } else { Factor::Theirs };
                self.permute(peers.session.stream()?, factor, by.rows(), step.backward, &mut columns)?;
            }
            for (column, limbs) in payload.columns.iter_mut().zip(limbs) {
                column.values = Numbers::from_limbs(limbs, column.values.width());
            }
        }
        Ok(())
    }

    fn fork(&mut self) -> Ot {
        Ot::fork(self)
    }
}

/// Describes an operation to [`orq_ot`], given the limbs of each of its numbers.
fn ot_product<'a>(item: ArithmeticOp<'a>, limbs: &'a [Cow<'a, [u64]>]) -> orq_ot::Product<'a> {
    match item {
        ArithmeticOp::Multiply(x, _) => orq_ot::Product::Multiply { width: x.width(), x: &limbs[0], y: &limbs[1] },
        ArithmeticOp::Select(bit, x) => {
            orq_ot::Product::Select { width: x.width(), bits: bit.component(0), numbers: &limbs[0] }
        }
        ArithmeticOp::BitsToArithmetic { planes, width } => {
            let rows = planes[0].rows();
            let planes = planes.iter().map(|plane| plane.component(0)).collect();
            orq_ot::Product::BitsToArithmetic { width, rows, planes }
        }
    }
}
