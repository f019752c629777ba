//! The one-party protocol, whose shares are the values. It has no security: it serves tests, and an owner's work on its
//! own rows. It counts gates like the others, and sends only the result.

use orq_cost::{Cost, CostModel, Keep, Operation, Route};

use super::common_cost::charge_common;
use crate::bundle::{Bundle, BundleShape};
use crate::column::Column;
use crate::error::Result;
use crate::opening::Opened;
use crate::permutation::Permutation;
use crate::prg::{Prg, fresh_seed};
use crate::protocol::{COIN_TOSS_BYTES, OpeningPermit, Protocol};
use crate::resharing::{PayloadShape, Resharing, draw_factors, known_factors, permute_whole};
use crate::secret_seed::SecretSeed;
use crate::session::Session;
use crate::share::word::{Word, with_word};
use crate::share::{Bits, Convert, Layout, Numbers, Product, Share, Terms, Values, local_products};
use crate::simulation::{CostSimulation, ProductBatch};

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
    with_word!(out.width(), W => for (row, x) in out.all_mut::<W>().iter_mut().enumerate() {
        *x = x.times_bit(bit[row / 64] >> (row % 64) & 1);
    });
    out
}

fn convert(item: &Convert) -> Numbers {
    match item {
        Convert::BitsToArithmetic { bits, width } => Numbers::from_planes(bits, 0..1, *width),
        Convert::Select(bit, numbers) => select(bit, numbers),
        Convert::SelectTotal(bit, numbers) => select(bit, numbers).total(),
        Convert::Count { bit, width } => {
            let count: u64 = bit.component(0).iter().map(|word| u64::from(word.count_ones())).sum();
            Numbers::constant(Layout::PLAIN, 1, *width, count.into())
        }
    }
}

impl Protocol for Clear {
    fn layout(&self) -> Layout {
        Layout::PLAIN
    }

    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        self.session.count_products(products);
        Ok(local_products(products, 1, &[Terms::Square]))
    }

    fn forks_freely(&self) -> bool {
        true
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.session.count_conversions(items);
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
        permute_whole(self, by, route, keep, planes, numbers)
    }

    fn resharing(&mut self) -> Option<&mut dyn Resharing> {
        Some(self)
    }

    fn shuffle(&mut self, rows: usize) -> Permutation {
        Permutation::new(rows, draw_factors(self, rows, |prg| prg.permutation(rows)))
    }

    fn identity(&mut self, rows: usize) -> Permutation {
        Permutation::identity(rows, &known_factors(self, rows))
    }

    fn secret_seed(&mut self) -> SecretSeed {
        SecretSeed::private(self.prg.seed())
    }

    fn coin_toss(&mut self) -> Result<[u8; COIN_TOSS_BYTES]> {
        let mut seed = [0; COIN_TOSS_BYTES];
        self.prg.fill(&mut seed);
        Ok(seed)
    }

    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8> {
        let share = Bundle::of_planes(planes, 0..1).planes;
        self.session.count_result_share(&share);
        share
    }

    fn reveal(&mut self, _: OpeningPermit, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let planes = planes.iter().map(|plane| (plane.rows(), plane.component(0).to_vec())).collect();
        let numbers = numbers.iter().map(|&numbers| Values(numbers.clone())).collect();
        Ok(Opened { planes, numbers })
    }

    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>> {
        let mut children: Vec<Box<dyn Protocol>> = Vec::with_capacity(count);
        for session in self.session.fork(count) {
            children.push(Box::new(Clear { session, prg: self.prg.child() }));
        }
        children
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

/// A permutation has one factor, whose outsider is a party that does not exist.
impl Resharing for Clear {
    fn outsiders(&self, _rows: usize) -> Vec<usize> {
        vec![1]
    }

    fn hidden_from(&mut self, _outsider: usize) -> Option<&mut Prg> {
        Some(&mut self.prg)
    }

    fn load(&self, _outsider: usize, planes: &[&Bits], numbers: &[&Numbers]) -> Vec<Column> {
        Column::load(planes, numbers, 0..1)
    }

    fn hand_over(&mut self, _joiner: usize, _leaver: usize, held: Vec<Column>, _: PayloadShape) -> Result<Vec<Column>> {
        Ok(held)
    }

    fn unload(
        &mut self,
        _: usize,
        held: Vec<Column>,
        keep: Keep,
        _: PayloadShape,
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        Ok(Column::unload(held, keep, 1, 0))
    }
}

pub(crate) struct ClearCosts;

impl CostSimulation for ClearCosts {
    fn charge_products(&self, _batch: ProductBatch, _times: u64, _cost: &mut Cost) {}

    fn charge_opening(&self, _values: &BundleShape, _cost: &mut Cost) {}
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

    fn permutes_in_blocks(&self) -> bool {
        true
    }

    fn charge(&self, operation: &Operation, cost: &mut Cost) {
        charge_common(self, operation, cost);
    }
}
