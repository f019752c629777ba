//! Two parties and nobody else: correlations from oblivious transfer, which `orq_ot` makes as they are needed.
//!
//! ANDs take triples. Arithmetic steps and moves take transfers directly on the shares, which spares the opening that a
//! random correlation would need. A permutation has one factor of each party's own; an opened order is folded into one.

mod cost;

use orq_net::Stream;
use orq_ot::{Factor, Ot, Sharing};
use zeroize::Zeroizing;

pub(crate) use cost::{TwoCosts, charge_start};

use super::additive::{Additive, Peers, Ring, Source, Triples};
use crate::bundle::Bundle;
use crate::error::Result;
use crate::permutation::Leg;
use crate::permutation::Permutation;
use crate::prg::{Prg, fresh_seed};
use crate::share::Numbers;

const PARTIES: usize = 2;

pub(crate) fn start(stream: Stream) -> Result<Additive<Ot>> {
    let mut peers = Peers::start(stream, PARTIES)?;
    Ok(Additive { source: Ot::new(peers.session.stream()?)?, peers })
}

impl Source for Ot {
    fn triples(&mut self, peers: &mut Peers, bytes: usize) -> Result<Triples> {
        let orq_ot::Triples { a, b, c } = Ot::triples(self, peers.session.stream()?, 8 * bytes)?;
        let [a, b, c] = [a, b, c].map(|words| Zeroizing::new(bytemuck::cast_slice(&words)[..bytes].to_vec()));
        Ok(Triples { a, b, c })
    }

    fn ring(&mut self, peers: &mut Peers, items: &[Ring]) -> Result<Vec<Numbers>> {
        let operands = items.iter().map(|item| item.operands().1);
        let limbs = Vec::from_iter(operands.map(|numbers| Vec::from_iter(numbers.into_iter().map(Numbers::to_limbs))));
        let products = items.iter().zip(&limbs).map(|(item, limbs)| match *item {
            Ring::Multiply(x, _) => orq_ot::Product::Multiply { width: x.width(), x: &limbs[0], y: &limbs[1] },
            Ring::Select(bit, x) => {
                orq_ot::Product::Select { width: x.width(), bits: bit.component(0), numbers: &limbs[0] }
            }
            Ring::BitsToArithmetic { planes, width } => {
                let rows = planes[0].rows();
                let planes = planes.iter().map(|plane| plane.component(0)).collect();
                orq_ot::Product::BitsToArithmetic { width, rows, planes }
            }
        });
        let results = self.products(peers.session.stream()?, &Vec::from_iter(products))?;
        Ok(results.into_iter().zip(items).map(|(limbs, item)| Numbers::from_limbs(limbs, item.shape().width)).collect())
    }

    fn held(peers: &Peers) -> Vec<bool> {
        (0..PARTIES).map(|party| party == peers.me).collect()
    }

    fn shuffle(peers: &mut Peers, rows: usize) -> Permutation {
        let factor = |party| (party == peers.me).then(|| Prg::new(&fresh_seed(), 0).order(rows));
        Permutation::new(rows, (0..PARTIES).map(factor).collect())
    }

    fn travel(&mut self, peers: &mut Peers, by: &Permutation, legs: &[Leg], cargo: &mut Bundle) -> Result<()> {
        // Both route their factors first, and so at the same time.
        let network = by.network(peers.me)?;
        for pass in legs.chunks(PARTIES) {
            for column in cargo.columns.iter_mut() {
                column.take_sums(pass[0]);
            }
            let mut limbs = Vec::from_iter(cargo.columns.iter().map(|column| column.values.to_limbs().into_owned()));
            let mut columns = Vec::from_iter(cargo.columns.iter().zip(&mut limbs).map(|(column, limbs)| {
                let sharing = if column.boolean { Sharing::Xor } else { Sharing::Add };
                orq_ot::Column { sharing, width: column.values.width(), limbs }
            }));
            for leg in pass {
                let factor = if leg.factor == peers.me { Factor::Mine(network) } else { Factor::Theirs };
                self.permute(peers.session.stream()?, factor, by.rows(), leg.backward, &mut columns)?;
            }
            for (column, limbs) in cargo.columns.iter_mut().zip(limbs) {
                column.values = Numbers::from_limbs(limbs, column.values.width());
            }
        }
        Ok(())
    }

    fn fork(&mut self) -> Ot {
        Ot::fork(self)
    }
}
