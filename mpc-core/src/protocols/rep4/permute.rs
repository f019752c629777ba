//! Moving rows along a secret permutation of four factors, each of which one party does not know.
//!
//! The paper has no shuffle. This is the resharing shuffle of Laur, Willemson and Zhang ("Round-Efficient Oblivious
//! Database Manipulation", ISC 2011) on its relays. The three parties that know a factor hold three components, each
//! of them twice, and apply it. Then the outsider is sent, under masks from the key that it lacks, the two components
//! of the party that leaves, or at the end all three. A party that moves a row wrongly sends a wrong half or voucher.

use orq_cost::{Keep, Route};

use super::relay::Relay;
use super::{PARTIES, Rep4, SLOTS};
use crate::bundle::{Bundle, Outline, Sign};
use crate::error::Result;
use crate::permutation::{Column, Permutation};
use crate::share::{Bits, Numbers};

/// By component, what a party holds. While there is an outsider, nobody holds the component that it lacks.
type Held = [Option<Bundle>; PARTIES];

/// The party that does not know a factor. It turns with the number of rows, which spreads the heavier roles.
pub(super) fn outsider(rows: usize, factor: usize) -> usize {
    (rows + factor) % PARTIES
}

/// The relays that bring `joiner` in. Each carries the component that its fourth party lacks.
pub(super) fn admission(joiner: usize, leaver: Option<usize>) -> Vec<Relay> {
    let insiders = [1, 2, 3].map(|step| (joiner + step) % PARTIES);
    let relays = (0..SLOTS).map(|at| Relay { from: [insiders[at], insiders[(at + 1) % SLOTS]], to: joiner });
    relays.filter(|relay| Some(relay.fourth()) != leaver).collect()
}

impl Rep4 {
    /// For each factor that this party knows, the slot of its key.
    pub(super) fn factor_slots(&self, rows: usize) -> [Option<usize>; PARTIES] {
        std::array::from_fn(|factor| outsider(rows, factor)).map(|party| (party != self.me).then(|| self.slot(party)))
    }

    pub(super) fn travel(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)> {
        let me = self.me;
        let rows = by.rows();
        let legs = by.plan(&self.factor_slots(rows).map(|slot| slot.is_some()), route, keep, planes, numbers)?;
        let widths = Vec::from_iter(numbers.iter().map(|numbers| numbers.width()));

        let mut idle = outsider(rows, legs[0].factor);
        let mut held: Held = std::array::from_fn(|component| {
            (me != idle && component != idle && component != me).then(|| {
                // The component that the outsider lacks is in the slot before, and joins this one.
                let slot = self.slot(component);
                let joined = usize::from(component == (idle + 1) % PARTIES);
                Bundle { columns: Column::load(planes, numbers, slot - joined..slot + 1), ..Bundle::default() }
            })
        });
        let mut spare = None;
        for leg in legs {
            let leaver = outsider(rows, leg.factor);
            if leaver != idle {
                self.admit(&mut held, &Outline::row_words(rows, planes.len(), &widths), idle, Some(leaver))?;
                idle = leaver;
            }
            for it in held.iter_mut().flatten().flat_map(|it| &mut it.columns) {
                it.travel(by, leg, &mut spare);
            }
        }
        drop(spare);

        for bundle in held.iter_mut().flatten() {
            let (planes, numbers) = Column::unload(std::mem::take(&mut bundle.columns), keep, 1, 0);
            *bundle = Bundle::of(&Vec::from_iter(&planes), &Vec::from_iter(&numbers), 0..1);
        }
        self.admit(&mut held, &Outline::shares(keep.rows(), planes.len(), &widths), idle, None)?;
        let mut planes = vec![Bits::zero(SLOTS, keep.rows()); planes.len()];
        let mut numbers = Vec::from_iter(widths.iter().map(|&width| Numbers::zero(SLOTS, keep.rows(), width)));
        for (component, bundle) in held.iter().enumerate().filter_map(|(at, bundle)| Some((at, bundle.as_ref()?))) {
            bundle.store(&mut Vec::from_iter(&mut planes), &mut Vec::from_iter(&mut numbers), self.slot(component));
        }
        Ok((planes, numbers))
    }

    /// Masks the components that `joiner` is to hold and sends them. The component that it lacks takes the masks off,
    /// and takes in the one that `leaver` lacks.
    fn admit(&mut self, held: &mut Held, outline: &Outline, joiner: usize, leaver: Option<usize>) -> Result<()> {
        let relays = admission(joiner, leaver);
        let mut messages = vec![Vec::new(); relays.len()];
        if self.me != joiner {
            let mut rest = leaver.map_or_else(|| Some(outline.zero()), |leaver| held[leaver].take());
            for (relay, message) in relays.iter().zip(&mut messages) {
                let mask = outline.random(&mut self.prgs[self.slot(joiner)]);
                for rest in rest.iter_mut() {
                    rest.add(Sign::Minus, &mask);
                }
                if let Some(component) = &mut held[relay.fourth()] {
                    component.add(Sign::Plus, &mask);
                    *message = component.message();
                }
            }
            held[joiner] = rest;
        }
        if Some(self.me) == leaver {
            *held = Held::default();
        }
        let received = self.relay(&relays, outline.length(), messages)?;
        for (relay, message) in relays.iter().zip(received).filter(|_| self.me == joiner) {
            held[relay.fourth()] = Some(outline.read(&message));
        }
        Ok(())
    }
}
