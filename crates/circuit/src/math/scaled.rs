//! The argument of a mathematical function.

use crate::int::Int;

/// The secret decimal number `units * 10^-scale`.
#[derive(Clone, Copy, Debug)]
pub struct ScaledInt<'a> {
    pub units: &'a Int,
    pub scale: u32,
}

impl ScaledInt<'_> {
    /// Returns other units at the same scale.
    pub(super) fn with_units(self, units: &Int) -> ScaledInt<'_> {
        ScaledInt { units, scale: self.scale }
    }
}
