//! Applies a secret permutation of three factors, each of which one party does not know.
//!
//! After Laur, Willemson and Zhang, "Round-Efficient Oblivious Database Manipulation" (ISC 2011), in the four-message
//! form of Asharov et al., "Efficient Secure Three-Party Sorting with Applications to Data Analysis and Heavy Hitters"
//! (CCS 2022). The pair that knows a factor holds additive shares and applies it. Then one of the two hands its share
//! to the third party, under a fresh mask that the other takes off its own. Deviations: only the kept rows are
//! reshared, and a sweep takes its prefix sum on the additive shares and turns back without resharing.

use orq_cost::Keep;

use super::party::{NEXT, PREVIOUS, Rep3, next, packed_length, previous, read_all};
use crate::column::{Column, Sign};
use crate::error::Result;
use crate::prg::Prg;
use crate::resharing::{PayloadShape, Resharing};
use crate::share::{Bits, Numbers};

/// Returns the party that does not know a factor. It rotates with the number of rows, which spreads the heavier roles.
pub(crate) fn outsider(rows: usize, factor: usize) -> usize {
    (rows + factor) % 3
}

impl Resharing for Rep3 {
    fn outsiders(&self, rows: usize) -> Vec<usize> {
        (0..3).map(|factor| outsider(rows, factor)).collect()
    }

    fn hidden_from(&mut self, outsider: usize) -> Option<&mut Prg> {
        let slot = 1 - self.slot_with(outsider);
        (outsider != self.me).then(|| &mut self.prgs[slot])
    }

    /// The other two parties hold additive shares.
    fn load(&self, outsider: usize, planes: &[&Bits], numbers: &[&Numbers]) -> Vec<Column> {
        if self.me == outsider {
            Vec::new()
        } else if self.me == next(outsider) {
            Column::load(planes, numbers, 0..2)
        } else {
            Column::load(planes, numbers, NEXT..NEXT + 1)
        }
    }

    fn hand_over(
        &mut self,
        joiner: usize,
        leaver: usize,
        mut held: Vec<Column>,
        shape: PayloadShape,
    ) -> Result<Vec<Column>> {
        if self.me == joiner {
            let shape = shape.row_words();
            return Ok(shape.read(&self.session.receive(leaver, shape.length())?).columns);
        }
        if self.me == leaver {
            self.send_columns(joiner, held)?;
            return Ok(Vec::new());
        }
        let prg = &mut self.prgs[self.slot_with(leaver)];
        for column in &mut held {
            column.mask(Sign::Minus, prg);
        }
        Ok(held)
    }

    fn unload(
        &mut self,
        idle: usize,
        held: Vec<Column>,
        keep: Keep,
        shape: PayloadShape,
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        if self.me == idle {
            return self.receive_kept(keep.rows(), shape.planes, shape.widths);
        }
        let (mut planes, mut numbers) = Column::unload(held, keep, 2, self.slot_with(idle));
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
}

impl Rep3 {
    /// Masks this party's additive shares with the key that `joiner` lacks, and sends them to it.
    fn send_columns(&mut self, joiner: usize, columns: Vec<Column>) -> Result<()> {
        let mut message = Vec::with_capacity(columns.iter().map(|column| column.values.packed_bytes()).sum());
        for mut column in columns {
            column.mask(Sign::Plus, &mut self.prgs[1 - self.slot_with(joiner)]);
            column.values.write(0, &mut message);
        }
        self.session.send(joiner, message)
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
