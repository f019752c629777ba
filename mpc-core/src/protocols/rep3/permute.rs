//! Moving rows along a secret permutation of three factors, each of which one party does not know.
//!
//! After Laur, Willemson and Zhang, "Round-Efficient Oblivious Database Manipulation" (ISC 2011), in the four-message
//! form of Asharov et al., "Efficient Secure Three-Party Sorting with Applications to Data Analysis and Heavy Hitters"
//! (CCS 2022). The pair that knows a factor holds additive shares and applies it. Then one of the two hands its share
//! to the third party, under a fresh mask that the other takes off its own. Deviations: only the kept rows are
//! reshared, and a sweep takes its running sums on the additive shares and turns back without resharing.

use orq_cost::{Keep, Route};

use super::{NEXT, PREVIOUS, Rep3, next, packed_length, previous, read_all};
use crate::bundle::{Outline, Sign};
use crate::error::Result;
use crate::permutation::{Column, Permutation};
use crate::share::{Bits, Numbers};

/// The party that does not know a factor. It turns with the number of rows, which spreads the heavier roles.
pub(super) fn outsider(rows: usize, factor: usize) -> usize {
    (rows + factor) % 3
}

impl Rep3 {
    /// For each factor that this party knows, the slot that it has in common with the other party that does.
    pub(super) fn factor_slots(&self, rows: usize) -> [Option<usize>; 3] {
        [0, 1, 2]
            .map(|factor| outsider(rows, factor))
            .map(|party| (party != self.me).then(|| 1 - self.slot_with(party)))
    }

    pub(super) fn travel(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let rows = by.rows();
        let legs = by.plan(&self.factor_slots(rows).map(|slot| slot.is_some()), route, keep, planes, numbers)?;
        let widths: Vec<u32> = numbers.iter().map(|numbers| numbers.width()).collect();

        let mut idle = outsider(rows, legs[0].factor);
        let mut columns = match self.me {
            me if me == idle => Vec::new(),
            me if me == next(idle) => Column::load(planes, numbers, 0..2),
            _ => Column::load(planes, numbers, NEXT..NEXT + 1),
        };
        let mut spare = None;
        for leg in legs {
            let joiner = idle;
            let leaver = outsider(rows, leg.factor);
            if joiner != leaver {
                if self.me == joiner {
                    columns = self.take_over(leaver, rows, planes.len(), &widths)?;
                } else if self.me == leaver {
                    self.hand_over(joiner, std::mem::take(&mut columns))?;
                } else {
                    let prg = &mut self.prgs[self.slot_with(leaver)];
                    for column in columns.iter_mut() {
                        column.mask(Sign::Minus, prg);
                    }
                }
            }
            idle = leaver;
            for column in columns.iter_mut() {
                column.travel(by, leg, &mut spare);
            }
        }
        drop(spare);

        if self.me == idle {
            return self.receive_kept(keep.rows(), planes.len(), &widths);
        }
        let (mut planes, mut numbers) = Column::unload(columns, keep, 2, self.slot_with(idle));
        let mut message = Vec::with_capacity(packed_length(&Vec::from_iter(&planes), &Vec::from_iter(&numbers)));
        for plane in planes.iter_mut() {
            self.reshare_bits(idle, plane, &mut message);
        }
        for numbers in numbers.iter_mut() {
            self.reshare_numbers(idle, numbers, &mut message);
        }
        self.session.send(idle, message)?;
        Ok((planes, numbers))
    }

    fn hand_over(&mut self, joiner: usize, columns: Vec<Column>) -> Result<()> {
        let mut message = Vec::with_capacity(columns.iter().map(|column| column.values.packed_bytes()).sum());
        for mut column in columns {
            column.mask(Sign::Plus, &mut self.prgs[1 - self.slot_with(joiner)]);
            column.values.write(0, &mut message);
        }
        self.session.send(joiner, message)
    }

    fn take_over(&mut self, leaver: usize, rows: usize, planes: usize, widths: &[u32]) -> Result<Vec<Column>> {
        let outline = Outline::row_words(rows, planes, widths);
        Ok(outline.read(&self.session.receive(leaver, outline.length())?).columns)
    }

    fn receive_kept(&mut self, rows: usize, planes: usize, widths: &[u32]) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let mut planes: Vec<Bits> = (0..planes).map(|_| Bits::zero(2, rows)).collect();
        let mut numbers: Vec<Numbers> = widths.iter().map(|&width| Numbers::zero(2, rows, width)).collect();
        let mut plane_slots = Vec::from_iter(&mut planes);
        let mut number_slots = Vec::from_iter(&mut numbers);
        for (slot, holder) in [(PREVIOUS, previous(self.me)), (NEXT, next(self.me))] {
            let message = self.session.receive(holder, packed_length(&plane_slots, &number_slots))?;
            read_all(&mut plane_slots, &mut number_slots, slot, &message);
        }
        Ok((planes, numbers))
    }
}
