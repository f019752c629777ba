//! The one-party protocol, whose shares are the values. It counts gates like the others, and sends only the result.

use orq_cost::{Cost, CostModel, Keep, Operation, Route};

use crate::bundle::Outline;
use crate::error::Result;
use crate::permutation::{Column, Permutation};
use crate::prg::{Prg, fresh_seed};
use crate::protocol::{Convert, Opened, Product, Protocol, Reason, Share};
use crate::session::Session;
use crate::share::word::{Word, with_word};
use crate::share::{Bits, Layout, Numbers, Terms, Values, cross_terms};
use crate::simulation::{self, Batch, CostSimulation};

pub(crate) struct Clear {
    session: Session,
    prg: Prg,
}

impl Clear {
    pub fn start(session: Session) -> Clear {
        Clear { session, prg: Prg::new(&fresh_seed(), 0) }
    }
}

fn select(bit: &Bits, numbers: &Numbers) -> Numbers {
    let mut out = numbers.clone();
    let bit = bit.component(0);
    with_word!(out.width(), W => {
        out.all_mut::<W>().iter_mut().enumerate().for_each(|(row, x)| *x = x.kept(bit[row / 64] >> (row % 64) & 1))
    });
    out
}

impl Protocol for Clear {
    fn layout(&self) -> Layout {
        Layout::WHOLE
    }

    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        for product in products.iter() {
            self.session.count_gate(product.gate());
        }
        Ok(cross_terms(products, 1, &[Terms::Square]))
    }

    fn forks_freely(&self) -> bool {
        true
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        let convert = |item: &Convert| {
            self.session.count_conversion(item.conversion());
            match item {
                Convert::BitsToArithmetic { bits, width } => Numbers::from_planes(bits, 0..1, *width),
                Convert::Select(bit, numbers) => select(bit, numbers),
                Convert::SelectTotal(bit, numbers) => select(bit, numbers).total(),
                Convert::Count { bit, width } => {
                    let count: u64 = bit.component(0).iter().map(|word| u64::from(word.count_ones())).sum();
                    Numbers::constant(Layout::WHOLE, 1, *width, count.into())
                }
            }
        };
        Ok(items.iter().map(convert).collect())
    }

    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        Ok(numbers.iter().map(|numbers| vec![numbers.to_planes(0, 1, 0)]).collect())
    }

    fn permute(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let legs = by.plan(&[true], route, keep, planes, numbers)?;
        let mut columns = Column::load(planes, numbers, 0..1);
        let mut spare = None;
        for column in &mut columns {
            for &leg in legs.iter() {
                column.travel(by, leg, &mut spare);
            }
        }
        Ok(Column::unload(columns, keep, 1, 0))
    }

    fn shuffle(&mut self, rows: usize) -> Permutation {
        Permutation::new(rows, vec![Some(self.prg.order(rows))])
    }

    fn identity(&self, rows: usize) -> Permutation {
        Permutation::identity(rows, &[true])
    }

    fn coin_toss(&mut self) -> Result<[u8; 32]> {
        let mut seed = [0; 32];
        self.prg.fill(&mut seed);
        Ok(seed)
    }

    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        self.session.hand_over(Vec::from_iter(planes.iter().map(|plane| plane.bytes(0))).concat())
    }

    fn open(&mut self, reason: Reason, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let planes = planes.iter().map(|plane| (plane.rows(), plane.component(0).to_vec())).collect();
        let numbers = numbers.iter().map(|&numbers| Values(numbers.clone())).collect();
        Ok(self.session.report(reason, Opened { planes, numbers }))
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let child = |session| Box::new(Clear { session, prg: self.prg.child() }) as Box<dyn Protocol>;
        self.session.fork(count).into_iter().map(child).collect()
    }

    fn session(&self) -> &Session {
        &self.session
    }

    fn session_mut(&mut self) -> &mut Session {
        &mut self.session
    }

    fn into_session(self: Box<Self>) -> Session {
        self.session
    }
}

pub(crate) struct ClearCosts;

impl CostSimulation for ClearCosts {
    fn products(&self, _batch: Batch, _times: u64, _tally: &mut Cost) {}

    fn open(&self, _values: &Outline, _tally: &mut Cost) {}
}

impl CostModel for ClearCosts {
    fn senders(&self) -> usize {
        1
    }

    fn components(&self) -> usize {
        1
    }

    fn summands(&self) -> usize {
        1
    }

    fn charge(&self, operation: &Operation, tally: &mut Cost) {
        simulation::charge_shared(self, operation, tally);
    }
}
