//! The terms of a product of two replicated shares that one party computes.

use super::bits::Bits;

/// Which products of the components in two slots are summed.
#[derive(Clone, Copy)]
pub(crate) enum Terms {
    /// `x0 y0`, where both are in slot 0.
    Square,
    /// `x0 y1 + x1 y0`.
    Cross([usize; 2]),
    /// `x0 y0 + x0 y1 + x1 y0`.
    Both([usize; 2]),
}

impl Terms {
    #[inline]
    pub(super) fn slots(self) -> [usize; 2] {
        match self {
            Terms::Square => [0, 0],
            Terms::Cross(slots) | Terms::Both(slots) => slots,
        }
    }

    /// Returns a plane's components in the two slots.
    #[inline]
    pub(super) fn of(self, bits: &Bits) -> (&[u64], &[u64]) {
        (bits.component(self.slots()[0]), bits.component(self.slots()[1]))
    }

    /// Returns the function that sums these terms over GF(2). It masks the others away, and so has no branch.
    #[inline]
    pub(super) fn and(self) -> impl Fn((&u64, &u64), (&u64, &u64)) -> u64 {
        let unless = |absent: bool| u64::from(!absent).wrapping_neg();
        let square = unless(matches!(self, Terms::Cross(_)));
        let cross = unless(matches!(self, Terms::Square));
        move |(x0, x1), (y0, y1)| x0 & y0 & square ^ (x0 & y1 ^ x1 & y0) & cross
    }
}
