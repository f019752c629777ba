//! The protocols. `two` and `dealer` share `additive`, and `clear` runs a circuit on one owner's own values.

pub(crate) mod additive;
pub(crate) mod clear;
pub(crate) mod dealer;
pub(crate) mod rep3;
pub(crate) mod rep4;
pub(crate) mod two;
