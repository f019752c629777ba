//! Sums and products start from the arithmetic shares that owners send beside the bits, and so need no conversion.
//!
//! Sound because both forms hold the same value, modulo the input's ring. A reader that needs a wider ring converts
//! the bits after all.

use orq_circuit::Input;

use super::Lowering;
use crate::rewrite::Rule;
use crate::value::Number;

impl Lowering<'_> {
    pub(super) fn with_shared_form(&self, number: Number, input: Input, rows: usize) -> Number {
        if !self.rules.fire(Rule::DualSharing) {
            return number;
        }
        let num = self.graph.widen(self.graph.input_num(input, rows), number.num(self.graph));
        number.with_num(num)
    }
}
