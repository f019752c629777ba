//! One node of a graph, and the operations that it can be.
//!
//! A fingerprint hashes the `Debug` text of [`Op`] and [`Input`], so a new name here changes the names of stored sorts.

use orq_cost::{Keep, Pattern, Route, SortShape};
use serde::{Deserialize, Serialize};

/// A node's place in its graph. Arguments come before the nodes that read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(pub(super) u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A vector that owners shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Input {
    pub table: u32,
    pub part: InputVector,
}

/// Which of a table's shared vectors an [`Input`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum InputVector {
    /// The plane that is set for real rows and clear for padding.
    Valid,
    /// The plane that is set where the column is NULL.
    Null { column: u32 },
    /// One bit of the column's code.
    Plane { column: u32, bit: u32 },
    /// The column's arithmetic form.
    Number { column: u32 },
}

/// An order that an owner has shared with its part of a table, and that the parties have verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OwnerOrder {
    pub table: u32,
    /// The part goes by its place in the table, and the order by its place among the part's.
    pub part: u32,
    pub order: u32,
    /// The table has this many rows up to the end of the part.
    pub end_row: u32,
}

/// The type of value that a node holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Bits,
    Numbers,
    Permutation,
    /// A random seed, public or secret.
    Seed,
    /// Several planes, which [`Op::Pick`] reads.
    Planes,
}

/// The operation of a node. Those before [`Op::And`] are local, and the others call the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// The same public bit in every row.
    Constant(bool),
    /// The same public number in every row, given as an index into the graph's integers.
    Integer(u32),
    /// A public plane, given as an index into the graph's planes.
    Public(u32),
    /// One bit of each row's index.
    RowBit(u32),
    /// Each row's index.
    RowNumbers,
    Input(Input),
    Order(OwnerOrder),
    /// One plane of a materialized view that the parties have stored. Both go by their places in the program.
    StoredPlane {
        view: u32,
        plane: u32,
    },
    /// Never runs. It names the order that merging runs gives, whatever gates the merge takes. The arguments are the
    /// runs' orders, and then their words.
    Merged,

    Xor,
    Not,
    Add,
    Subtract,
    /// Multiplies by one of the graph's integers.
    Scale(u32),
    /// Adds one of the graph's integers.
    AddConstant(u32),
    /// The inclusive prefix sum over the rows.
    RunningSum,
    /// The sum of all rows, as one row.
    Total,
    Take(Pattern),
    Concat,
    Interleave,
    /// Stands for the first argument if its readers need no more than an input's ring, and else for the second.
    Widen,
    /// Reads one plane of a node of [`Kind::Planes`].
    Pick {
        group: u32,
        bit: u32,
    },
    /// A public random linear map of planes. The first argument is the seed.
    Digest {
        bits: u32,
    },
    /// Uniform bits from a secret seed. The number is this node's identity, so that no two draws are ever merged.
    Random(u32),

    /// The XOR of the ANDs of consecutive pairs of arguments.
    And,
    /// Reads a secret table at a one-hot index. The arguments are the table, then the selectors.
    Lookup,
    /// XORs each row into the entry of a table that its selectors name. The arguments are the value, then the
    /// selectors.
    Tabulate,
    Multiply,
    /// The inner product, as one row.
    Dot,
    BitsToArithmetic,
    /// A bit times a number.
    Select,
    /// The sum of a number over the rows whose bit is set, as one row.
    SelectTotal,
    /// The number of rows whose bit is set, as one row.
    Count,
    /// Splits a number into boolean-shared summands, which an adder must still sum.
    ArithmeticToBits,
    /// The arguments are the permutation, then the vector.
    ApplyPermutation(Route, Keep),
    /// The arguments are the key's planes, least significant first, or the numbers that are the rows' destinations.
    Sort(SortShape),
    /// Draws a public random seed that no party could choose.
    CoinToss,
    /// Draws a seed that no party knows.
    SecretSeed,
}

/// A view of one node.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    pub op: Op,
    pub kind: Kind,
    pub rows: usize,
    /// The label of the operator that made the node.
    pub owner: u32,
    pub args: &'a [NodeId],
}
