//! Shares, and the steps on them that need no message.

mod bits;
mod lookup;
mod numbers;
mod places;
mod product;
mod records;
mod tile;
pub(crate) mod wire;
pub(crate) mod word;

pub use bits::Bits;
pub(crate) use bits::window;
pub use numbers::{Numbers, Values};
pub use places::Places;
pub(crate) use places::Run;
pub(crate) use product::{Terms, cross_terms};
pub(crate) use records::Records;
pub(crate) use tile::TILE_ROWS;
pub use tile::planes_from_rows;

/// The most components that a party holds under any protocol.
const MAX_COMPONENTS: usize = 3;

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
                const $count: usize = $crate::share::MAX_COMPONENTS;
                assert_eq!(components, $count, "no protocol has this many components");
                $body
            }
        }
    };
}
use with_components;

/// How one party holds a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    components: u8,
    public: Option<u8>,
}

impl Layout {
    /// One component, which is the value itself.
    pub(crate) const WHOLE: Layout = Layout::new(1, Some(0));

    pub(crate) const fn new(components: u8, public: Option<u8>) -> Layout {
        Layout { components, public }
    }

    /// How many components of each share this party holds.
    pub fn components(self) -> usize {
        self.components.into()
    }

    /// The component that takes public constants, if this party holds it.
    pub(crate) fn public(self) -> Option<usize> {
        self.public.map(usize::from)
    }
}
