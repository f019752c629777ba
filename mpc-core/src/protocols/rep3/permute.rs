//! Applies a secret permutation of three factors, each of which one party does not know.
//!
//! After Laur, Willemson and Zhang, "Round-Efficient Oblivious Database Manipulation" (ISC 2011), in the four-message
//! form of Asharov et al., "Efficient Secure Three-Party Sorting with Applications to Data Analysis and Heavy Hitters"
//! (CCS 2022). The pair that knows a factor holds additive shares and applies it. Then one of the two hands its share
//! to the third party, under a fresh mask that the other takes off its own. Deviations: only the kept rows are
//! reshared, and a sweep takes its prefix sum on the additive shares and turns back without resharing.

use orq_cost::{Keep, Route};

use super::party::{NEXT, PREVIOUS, Rep3, next, packed_length, previous, read_all};
use crate::bundle::BundleShape;
use crate::column::{Column, Sign};
use crate::error::Result;
use crate::permutation::Permutation;
use crate::share::{Bits, Numbers};

/// Returns the party that does not know a factor. It rotates with the number of rows, which spreads the heavier roles.
pub(super) fn outsider(rows: usize, factor: usize) -> usize {
    (rows + factor) % 3
}

impl Rep3 {
    /// For each factor that this party knows, returns the slot that it has in common with the other party that does.
    pub(super) fn factor_slots(&self, rows: usize) -> [Option<usize>; 3] {
        std::array::from_fn(|factor| {
            let outsider = outsider(rows, factor);
            (outsider != self.me).then(|| 1 - self.slot_with(outsider))
        })
    }

    pub(super) fn apply_permutation(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let rows = by.rows();
        let known = self.factor_slots(rows).map(|slot| slot.is_some());
        let steps = by.checked_steps(&known, route, keep, planes, numbers)?;
        let widths: Vec<u32> = numbers.iter().map(|share| share.width()).collect();

        // One party is idle at any time, and the other two hold additive shares.
        let mut idle = outsider(rows, steps[0].factor);
        let mut columns = if self.me == idle {
            Vec::new()
        } else if self.me == next(idle) {
            Column::load(planes, numbers, 0..2)
        } else {
            Column::load(planes, numbers, NEXT..NEXT + 1)
        };
        let mut spare = None;
        for step in steps {
            let joiner = idle;
            let leaver = outsider(rows, step.factor);
            if joiner != leaver {
                if self.me == joiner {
                    columns = self.receive_columns(leaver, rows, planes.len(), &widths)?;
                } else if self.me == leaver {
                    self.send_columns(joiner, std::mem::take(&mut columns))?;
                } else {
                    let prg = &mut self.prgs[self.slot_with(leaver)];
                    for column in &mut columns {
                        column.mask(Sign::Minus, prg);
                    }
                }
            }
            idle = leaver;
            for column in &mut columns {
                column.apply_factor(by, step, &mut spare);
            }
        }
        drop(spare);

        if self.me == idle {
            return self.receive_kept(keep.rows(), planes.len(), &widths);
        }
        let (mut planes, mut numbers) = Column::unload(columns, keep, 2, self.slot_with(idle));
        let mut message = Vec::with_capacity(packed_length(&Vec::from_iter(&planes), &Vec::from_iter(&numbers)));
        for plane in &mut planes {
            self.reshare_bits(idle, plane, &mut message);
        }
        for share in &mut numbers {
            self.reshare_numbers(idle, share, &mut message);
        }
        self.session.send(idle, message)?;
        Ok((planes, numbers))
    }

    /// Masks this party's additive shares with the key that `joiner` lacks, and sends them to it.
    fn send_columns(&mut self, joiner: usize, columns: Vec<Column>) -> Result<()> {
        let mut message = Vec::with_capacity(columns.iter().map(|column| column.values.packed_bytes()).sum());
        for mut column in columns {
            column.mask(Sign::Plus, &mut self.prgs[1 - self.slot_with(joiner)]);
            column.values.write(0, &mut message);
        }
        self.session.send(joiner, message)
    }

    fn receive_columns(&mut self, leaver: usize, rows: usize, planes: usize, widths: &[u32]) -> Result<Vec<Column>> {
        let shape = BundleShape::row_words(rows, planes, widths);
        let message = self.session.receive(leaver, shape.length())?;
        Ok(shape.read(&message).columns)
    }

    /// Receives the last outsider's two components of the kept rows.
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
