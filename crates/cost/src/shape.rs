//! Operations described by their public sizes.

use serde::{Deserialize, Serialize};

/// The widest ring of arithmetic shares, in bits.
pub const MAX_RING_BITS: u32 = 256;

/// The ring in which owners share the arithmetic form of a number, in bits.
pub const INPUT_RING_BITS: u32 = 128;

/// The bits in a digit of [`SortAlgorithm::Digits`].
pub const DIGIT_BITS: usize = 4;

/// The most rows in one vector: permutations hold 32-bit positions.
pub const MAX_ROWS: usize = u32::MAX as usize;

/// Returns the bits needed to tell `count` things apart.
pub fn bits_for(count: usize) -> u32 {
    usize::BITS - count.saturating_sub(1).leading_zeros()
}

/// A public rearrangement of rows, which each party applies to its own shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pattern {
    /// Takes `count` rows: `start`, `start + step` and so on.
    Stride {
        start: usize,
        step: usize,
        count: usize,
    },
    Reverse,
    /// Repeats each row `times` times: `a a b b`.
    Repeat {
        times: usize,
    },
    /// Repeats the whole vector `times` times: `a b a b`.
    Tile {
        times: usize,
    },
}

impl Pattern {
    /// Returns how many rows come out when `rows` go in.
    pub fn rows(self, rows: usize) -> usize {
        match self {
            Pattern::Stride { count, .. } => count,
            Pattern::Reverse => rows,
            Pattern::Repeat { times } | Pattern::Tile { times } => rows * times,
        }
    }
}

/// The direction in which a secret permutation is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Route {
    /// Moves rows into the permutation's order. For a sort, the smallest key comes first.
    Forward,
    /// Applies the inverse, which moves rows back to their original order.
    Backward,
    /// Moves rows forward, takes inclusive prefix sums (XOR for bits, addition for numbers), and moves them backward.
    Sweep,
}

/// The rows that are wanted at the end of a [`Route`]. The others need not be reshared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Keep {
    /// Keeps `count` rows from `start` on.
    Span { start: usize, count: usize },
    /// Keeps the last `count` rows minus the first `count` rows.
    Ends { count: usize },
}

impl Keep {
    pub fn all(count: usize) -> Keep {
        Keep::Span { start: 0, count }
    }

    pub fn rows(self) -> usize {
        match self {
            Keep::Span { count, .. } | Keep::Ends { count } => count,
        }
    }
}

/// A product of secret values. A batch of them takes one exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// For each row, the XOR of `terms` ANDs.
    And { rows: usize, terms: usize },
    /// `out[i] = XOR over j of selector_j[i] AND table[j]`, with `rows` results.
    Lookup { rows: usize, entries: usize },
    /// `out[j] = XOR over i of selector_j[i] AND value[i]`, with `entries` results.
    Tabulate { rows: usize, entries: usize },
    /// For each row, a product modulo `2^width`.
    Multiply { rows: usize, width: u32 },
    /// The sum of all rows' products, with one result.
    Dot { rows: usize, width: u32 },
}

/// A step from boolean shares to arithmetic shares modulo `2^width`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// For each row, the unsigned number that `bits` planes spell, lowest first. `bits <= width`.
    BitsToArithmetic { rows: usize, bits: u32, width: u32 },
    /// For each row, a bit times a number.
    Select { rows: usize, width: u32 },
    /// The sum of a number over the rows whose bit is set, with one result.
    SelectTotal { rows: usize, width: u32 },
    /// The number of rows whose bit is set, with one result.
    Count { rows: usize, width: u32 },
}

/// The order of rows whose keys are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ties {
    /// They stay in the order in which they came.
    Stable,
    /// They take the order of a fresh secret shuffle.
    Random,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SortAlgorithm {
    /// Shuffles, and then runs quicksort on opened comparisons. `shallow` comparators have logarithmic depth and more
    /// gates.
    Quick { shallow: bool },
    /// The same quicksort on keys whose digits have been expanded to one-hot planes. A comparison then sends about half
    /// as many bits, in a quarter of the rounds.
    Digits { shallow: bool },
    /// A radix sort from the least significant digit, with `digit` bits a pass.
    Radix { digit: u32 },
    /// Batcher's odd-even merge sort, a sorting network.
    Network { shallow: bool },
    /// Batcher's bitonic merge of a falling run and then a rising one. The key's lowest `bits_for(rows)` planes are not
    /// compared: they hold the number that each row had before the runs were sorted, and the result starts from those.
    Merge { shallow: bool },
    /// The order is known, and only becomes a permutation. The key's planes give, for each position, the row that goes
    /// there.
    Sources,
    /// The order is known likewise, as one number for each row: the position that it goes to.
    Destinations,
}

/// An ascending sort by an unsigned key, whose result is a secret permutation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortShape {
    pub rows: usize,
    pub key_bits: usize,
    /// Only this many leading rows need be in their places.
    pub limit: usize,
    pub ties: Ties,
    pub algorithm: SortAlgorithm,
}

impl SortShape {
    /// The shape that makes a permutation of an order that is known, as sources or as destinations.
    pub fn of_known_order(rows: usize, algorithm: SortAlgorithm) -> SortShape {
        SortShape { rows, key_bits: bits_for(rows) as usize, limit: rows, ties: Ties::Stable, algorithm }
    }
}

/// One call of a protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    Gates(Vec<Gate>),
    Convert(Vec<Conversion>),
    /// Splits numbers, each given as rows and width, into boolean-shared summands.
    ArithmeticToBits(Vec<(usize, u32)>),
    /// Moves `planes` bit planes, and numbers of these `widths`, along one permutation of `rows` rows.
    ApplyPermutation {
        rows: usize,
        route: Route,
        keep: Keep,
        planes: usize,
        widths: Vec<u32>,
    },
    Sort(SortShape),
    /// Draws a public random seed that no party could choose.
    CoinToss,
    /// Sends bit planes with these numbers of rows to the analyst, under fresh masks.
    Deliver(Vec<usize>),
}
