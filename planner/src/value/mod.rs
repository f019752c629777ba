//! SQL values as circuits: the representations of a secret column, and the scalar functions on them.

mod column;
mod fold;
mod functions;
mod number;
mod origin;
mod text_functions;
mod unify;
mod word;

pub use column::{Column, Data, Movement, Ranks};
pub use fold::folded;
pub use functions::apply;
pub use number::{Number, Range};
pub use origin::{Origin, Path};
pub use unify::{concat, select, words};
pub use word::bitwise;
