//! One of the four parties, and the slots in which it keeps its components and keys.

use std::ops::Range;

use crate::prg::Prg;
use crate::session::Session;
use crate::share::Sharing;

pub(super) const PARTIES: usize = 4;
pub(super) const SLOTS: usize = 3;

/// Party `i` holds components `i + 1`, `i + 2` and `i + 3`.
pub(crate) const SHARING: Sharing = Sharing { parties: PARTIES, offset: 1, slots: SLOTS };

pub(crate) struct Rep4 {
    pub(super) me: usize,
    pub(super) session: Session,
    /// Each slot has a PRG. The three holders of its key draw from it in the same order.
    pub(super) prgs: [Prg; SLOTS],
    /// All four parties have this PRG's key, so its masks hide only from the analyst.
    pub(super) common: Prg,
}

impl Rep4 {
    /// Returns the slot of the component and of the key that another party lacks.
    pub(super) fn slot(&self, other: usize) -> usize {
        debug_assert_ne!(other, self.me);
        (other + SLOTS - self.me) % PARTIES
    }

    /// Parties 0 and 1 are one *half*, and parties 2 and 3 the other. Returns the slots of the components that both
    /// parties of this half hold, which are those that the other half's parties lack.
    pub(super) fn common_slots(&self) -> Range<usize> {
        if self.me.is_multiple_of(2) { 1..3 } else { 0..2 }
    }
}
