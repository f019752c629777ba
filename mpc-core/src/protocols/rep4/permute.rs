//! Applies a secret permutation of four factors, each of which one party, its *outsider*, does not know.
//!
//! The paper has no shuffle. This is the resharing shuffle of Laur, Willemson and Zhang ("Round-Efficient Oblivious
//! Database Manipulation", ISC 2011) on its joint messages. The three parties that know a factor hold three components,
//! each of them twice, and apply it. Then the outsider is sent, under masks from the key that it lacks, the two
//! components of the party that leaves, or at the end all three. A party that moves a row wrongly sends a wrong half or
//! voucher.

use orq_cost::{Keep, Route};

use super::joint::JointSend;
use super::party::{PARTIES, Rep4, SLOTS};
use crate::bundle::{Bundle, BundleShape};
use crate::column::{Column, Sign};
use crate::error::Result;
use crate::permutation::Permutation;
use crate::share::{Bits, Numbers};

/// The components that a party holds, by their numbers. While a party is idle, nobody holds the one that it lacks.
type Components = [Option<Bundle>; PARTIES];

/// Returns the party that does not know a factor. It rotates with the number of rows, which spreads the heavier roles.
pub(super) fn outsider(rows: usize, factor: usize) -> usize {
    (rows + factor) % PARTIES
}

/// Lists the messages that give `joiner` its components. Each carries the component that its fourth party lacks.
pub(super) fn resharing_sends(joiner: usize, leaver: Option<usize>) -> Vec<JointSend> {
    let insiders = [1, 2, 3].map(|step| (joiner + step) % PARTIES);
    let sends = (0..SLOTS).map(|at| JointSend { from: [insiders[at], insiders[(at + 1) % SLOTS]], to: joiner });
    sends.filter(|send| Some(send.fourth()) != leaver).collect()
}

impl Rep4 {
    /// For each factor that this party knows, returns the slot of its key.
    pub(super) fn factor_slots(&self, rows: usize) -> [Option<usize>; PARTIES] {
        std::array::from_fn(|factor| {
            let outsider = outsider(rows, factor);
            (outsider != self.me).then(|| self.slot(outsider))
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
        let widths = Vec::from_iter(numbers.iter().map(|share| share.width()));

        let mut idle = outsider(rows, steps[0].factor);
        let mut held = self.load_without(idle, planes, numbers);
        let mut spare = None;
        for step in steps {
            let leaver = outsider(rows, step.factor);
            if leaver != idle {
                self.reshare_to(idle, Some(leaver), &mut held, &BundleShape::row_words(rows, planes.len(), &widths))?;
                idle = leaver;
            }
            for bundle in held.iter_mut().flatten() {
                for column in &mut bundle.columns {
                    column.apply_factor(by, step, &mut spare);
                }
            }
        }
        drop(spare);

        for bundle in held.iter_mut().flatten() {
            let (planes, numbers) = Column::unload(std::mem::take(&mut bundle.columns), keep, 1, 0);
            *bundle = Bundle::of(&Vec::from_iter(&planes), &Vec::from_iter(&numbers), 0..1);
        }
        self.reshare_to(idle, None, &mut held, &BundleShape::shares(keep.rows(), planes.len(), &widths))?;
        let mut planes = vec![Bits::zero(SLOTS, keep.rows()); planes.len()];
        let mut numbers = Vec::from_iter(widths.iter().map(|&width| Numbers::zero(SLOTS, keep.rows(), width)));
        for (component, bundle) in held.iter().enumerate() {
            if let Some(bundle) = bundle {
                bundle.store(&mut Vec::from_iter(&mut planes), &mut Vec::from_iter(&mut numbers), self.slot(component));
            }
        }
        Ok((planes, numbers))
    }

    /// Turns shares into a sharing among the three parties other than `idle`, with no message.
    fn load_without(&self, idle: usize, planes: &[&Bits], numbers: &[&Numbers]) -> Components {
        let mut held = Components::default();
        if self.me == idle {
            return held;
        }
        for (component, bundle) in held.iter_mut().enumerate() {
            if component == idle || component == self.me {
                continue;
            }
            // The component that the idle party lacks is added to the next one. It is in the slot before that one's.
            let slot = self.slot(component);
            let first_slot = if component == (idle + 1) % PARTIES { slot - 1 } else { slot };
            *bundle =
                Some(Bundle { columns: Column::load(planes, numbers, first_slot..slot + 1), ..Bundle::default() });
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
