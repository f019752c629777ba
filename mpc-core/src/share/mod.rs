//! Boolean and arithmetic shares, and the local operations on them, which need no message.

mod bits;
mod comparison;
mod digits;
mod layout;
mod lookup;
mod numbers;
pub(crate) mod operands;
mod product;
pub(crate) mod reorder;
mod row_major;
mod terms;
mod tile;
pub(crate) mod wire;
pub(crate) mod word;

pub use bits::Bits;
pub(crate) use bits::window;
pub use comparison::ComparisonPlanes;
pub(crate) use comparison::PairRun;
pub use digits::DigitPairs;
pub(crate) use digits::{DigitTerms, LIMB_DIGITS};
pub use layout::Layout;
pub(crate) use layout::Sharing;
pub use numbers::{Numbers, Values};
pub use operands::{Convert, Product, Share};
pub(crate) use product::local_products;
pub(crate) use row_major::RowMajorBits;
pub(crate) use terms::Terms;
pub(crate) use tile::TILE_ROWS;
pub use tile::planes_from_rows;
