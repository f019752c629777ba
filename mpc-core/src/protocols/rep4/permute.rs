//! Applies a secret permutation of four factors, each of which one party, its *outsider*, does not know.
//!
//! The paper has no shuffle. This is the resharing shuffle of Laur, Willemson and Zhang ("Round-Efficient Oblivious
//! Database Manipulation", ISC 2011) on its joint messages. The three parties that know a factor hold three components,
//! each of them twice, and apply it. Then the outsider is sent, under masks from the key that it lacks, the two
//! components of the party that leaves, or at the end all three. A party that moves a row wrongly sends a wrong half or
//! voucher.

use orq_cost::Keep;

use super::joint::JointSend;
use super::party::{PARTIES, Rep4, SLOTS};
use crate::bundle::{Bundle, BundleShape};
use crate::column::{Column, Sign};
use crate::error::Result;
use crate::prg::Prg;
use crate::resharing::{PayloadShape, Resharing};
use crate::share::{Bits, Numbers};

/// The components that a party holds, by their numbers. While a party is idle, nobody holds the one that it lacks.
type Components = [Option<Bundle>; PARTIES];

/// Returns the party that does not know a factor. It rotates with the number of rows, which spreads the heavier roles.
pub(crate) fn outsider(rows: usize, factor: usize) -> usize {
    (rows + factor) % PARTIES
}

/// Lists the messages that give `joiner` its components. Each carries the component that its fourth party lacks.
pub(super) fn resharing_sends(joiner: usize, leaver: Option<usize>) -> Vec<JointSend> {
    let insiders = [1, 2, 3].map(|step| (joiner + step) % PARTIES);
    let sends = (0..SLOTS).map(|at| JointSend { from: [insiders[at], insiders[(at + 1) % SLOTS]], to: joiner });
    sends.filter(|send| Some(send.fourth()) != leaver).collect()
}

impl Resharing for Rep4 {
    fn outsiders(&self, rows: usize) -> Vec<usize> {
        (0..PARTIES).map(|factor| outsider(rows, factor)).collect()
    }

    fn hidden_from(&mut self, outsider: usize) -> Option<&mut Prg> {
        (outsider != self.me).then(|| &mut self.prgs[self.slot(outsider)])
    }

    /// A party has the columns of one component, and then those of the other.
    fn load(&self, idle: usize, planes: &[&Bits], numbers: &[&Numbers]) -> Vec<Column> {
        let mut held = Vec::new();
        for component in self.held_without(idle) {
            // The component that the idle party lacks is added to the next one. It is in the slot before that one's.
            let slot = self.slot(component);
            let first_slot = if component == (idle + 1) % PARTIES { slot - 1 } else { slot };
            held.extend(Column::load(planes, numbers, first_slot..slot + 1));
        }
        held
    }

    fn hand_over(
        &mut self,
        joiner: usize,
        leaver: usize,
        held: Vec<Column>,
        shape: PayloadShape,
    ) -> Result<Vec<Column>> {
        let mut held = self.by_component(joiner, held);
        self.reshare_to(joiner, Some(leaver), &mut held, &shape.row_words())?;
        Ok(held.into_iter().flatten().flat_map(|bundle| bundle.columns).collect())
    }

    fn unload(
        &mut self,
        idle: usize,
        held: Vec<Column>,
        keep: Keep,
        shape: PayloadShape,
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let PayloadShape { planes, widths, .. } = shape;
        let mut held = self.by_component(idle, held);
        for bundle in held.iter_mut().flatten() {
            let (planes, numbers) = Column::unload(std::mem::take(&mut bundle.columns), keep, 1, 0);
            *bundle = Bundle::of(&Vec::from_iter(&planes), &Vec::from_iter(&numbers), 0..1);
        }
        self.reshare_to(idle, None, &mut held, &BundleShape::shares(keep.rows(), planes, widths))?;
        let mut planes = vec![Bits::zero(SLOTS, keep.rows()); planes];
        let mut numbers = Vec::from_iter(widths.iter().map(|&width| Numbers::zero(SLOTS, keep.rows(), width)));
        for (component, bundle) in held.iter().enumerate() {
            if let Some(bundle) = bundle {
                bundle.store(&mut Vec::from_iter(&mut planes), &mut Vec::from_iter(&mut numbers), self.slot(component));
            }
        }
        Ok((planes, numbers))
    }
}

impl Rep4 {
    /// Lists the components that this party holds while `idle` is the outsider: two, or none if it is that party.
    fn held_without(&self, idle: usize) -> impl Iterator<Item = usize> {
        let me = self.me;
        (0..PARTIES).filter(move |&component| me != idle && component != idle && component != me)
    }

    fn by_component(&self, idle: usize, columns: Vec<Column>) -> Components {
        let each = columns.len() / 2;
        let mut columns = columns.into_iter();
        let mut held = Components::default();
        for component in self.held_without(idle) {
            held[component] = Some(Bundle { columns: columns.by_ref().take(each).collect(), ..Bundle::default() });
        }
        held
    }

    /// Masks the components that `joiner` is to hold and sends them. The component that it lacks takes the masks off,
    /// and takes in the one that `leaver` lacks.
    fn reshare_to(
        &mut self,
        joiner: usize,
        leaver: Option<usize>,
        held: &mut Components,
        shape: &BundleShape,
    ) -> Result<()> {
        let sends = resharing_sends(joiner, leaver);
        let mut messages = vec![Vec::new(); sends.len()];
        if self.me != joiner {
            let mut rest = match leaver {
                Some(leaver) => held[leaver].take(),
                None => Some(shape.zero()),
            };
            for (send, message) in sends.iter().zip(&mut messages) {
                let mask = shape.random(&mut self.prgs[self.slot(joiner)]);
                if let Some(rest) = &mut rest {
                    rest.add(Sign::Minus, &mask);
                }
                if let Some(component) = &mut held[send.fourth()] {
                    component.add(Sign::Plus, &mask);
                    *message = component.message();
                }
            }
            held[joiner] = rest;
        }
        if Some(self.me) == leaver {
            *held = Components::default();
        }
        let received = self.send_jointly(&sends, shape.length(), messages)?;
        if self.me == joiner {
            for (send, message) in sends.iter().zip(received) {
                held[send.fourth()] = Some(shape.read(&message));
            }
        }
        Ok(())
    }
}
