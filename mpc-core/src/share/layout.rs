//! Which components of a shared value each party holds.

/// A secret-sharing scheme. A value is the sum of one component for each party, and party `i` holds `slots`
/// consecutive components from `i + offset` on, counted modulo the number of parties.
#[derive(Clone, Copy)]
pub(crate) struct Sharing {
    pub parties: usize,
    pub offset: usize,
    pub slots: usize,
}

impl Sharing {
    /// Returns the sharing in which each party holds its own component alone.
    pub fn additive(parties: usize) -> Sharing {
        Sharing { parties, offset: 0, slots: 1 }
    }

    /// Returns the component in one of a party's slots.
    pub fn component(self, party: usize, slot: usize) -> usize {
        (party + self.offset + slot) % self.parties
    }

    /// Lists the component in each of a party's slots.
    pub fn held(self, party: usize) -> impl Iterator<Item = usize> {
        (0..self.slots).map(move |slot| self.component(party, slot))
    }

    pub fn layout(self, party: usize) -> Layout {
        let constant_slot = self.held(party).position(|component| component == 0);
        Layout { components: self.slots as u8, constant_slot: constant_slot.map(|slot| slot as u8) }
    }
}

/// How one party holds a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    components: u8,
    constant_slot: Option<u8>,
}

impl Layout {
    /// The layout of a plain value, which is its own one component.
    pub(crate) const PLAIN: Layout = Layout { components: 1, constant_slot: Some(0) };

    /// Counts the components of each share that this party holds.
    pub fn components(self) -> usize {
        self.components.into()
    }

    /// Returns the slot of component 0, to which public constants are added, if this party holds it.
    pub(crate) fn constant_slot(self) -> Option<usize> {
        self.constant_slot.map(usize::from)
    }
}

/// The most components that a party holds under any protocol.
pub(super) const MAX_COMPONENTS: usize = 3;

/// Evaluates `$body` with the number of components as the constant `$count`.
macro_rules! with_components {
    ($components:expr, $count:ident => $body:expr) => {
        match $components {
            1 => {
                const $count: usize = 1;
                $body
            }
            2 => {
                const $count: usize = 2;
                $body
            }
            components => {
                const $count: usize = $crate::share::layout::MAX_COMPONENTS;
                assert_eq!(components, $count, "no protocol has this many components");
                $body
            }
        }
    };
}
pub(super) use with_components;
