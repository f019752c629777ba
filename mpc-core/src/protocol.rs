//! The interface that operators and sorts use without knowing which protocol runs.

use std::ops::Range;
use std::sync::Arc;

use orq_cost::{Conversion, Gate, Keep, Route};

use crate::error::{Error, Result};
use crate::permutation::Permutation;
use crate::session::Session;
use crate::share::{Bits, Layout, Numbers, Places, Values};

#[derive(Clone, Debug)]
pub enum Share {
    Bits(Bits),
    Numbers(Numbers),
}

impl Share {
    /// The result of a boolean product.
    pub fn into_bits(self) -> Bits {
        match self {
            Share::Bits(bits) => bits,
            Share::Numbers(_) => panic!("the product is arithmetic"),
        }
    }

    /// The result of an arithmetic product.
    pub fn into_numbers(self) -> Numbers {
        match self {
            Share::Numbers(numbers) => numbers,
            Share::Bits(_) => panic!("the product is boolean"),
        }
    }
}

/// The operands of a [`Gate`].
#[derive(Clone, Debug)]
pub enum Product<'a> {
    /// For each row, the XOR of these ANDs. There is at least one.
    And(Vec<(&'a Bits, &'a Bits)>),
    /// `out[i] = XOR over j of selectors[j][i] AND table[j]`. There is at least one selector.
    Lookup {
        selectors: Vec<&'a Bits>,
        table: &'a Bits,
    },
    /// `out[j] = XOR over i of selectors[j][i] AND value[i]`.
    Tabulate {
        selectors: Vec<&'a Bits>,
        value: &'a Bits,
    },
    Multiply(&'a Numbers, &'a Numbers),
    /// For each row, the sum of these products. There is at least one.
    MultiplyAdd(Vec<(&'a Numbers, &'a Numbers)>),
    /// The sum of all rows' products.
    Dot(&'a Numbers, &'a Numbers),
}

impl Product<'_> {
    /// The public shape. Panics if the operands do not fit together.
    pub(crate) fn gate(&self) -> Gate {
        let same_rows = |planes: &[&Bits], rows| {
            assert!(planes.iter().all(|plane| plane.rows() == rows), "operands differ in rows");
            rows
        };
        let same_ring = |pairs: &[(&Numbers, &Numbers)]| {
            let first = pairs[0].0;
            for operand in pairs.iter().flat_map(|(x, y)| [x, y]) {
                first.assert_like(operand);
            }
            (first.rows(), first.width())
        };
        match self {
            Product::And(terms) => {
                let rows = terms.iter().fold(terms[0].0.rows(), |rows, &(x, y)| same_rows(&[x, y], rows));
                Gate::And { rows, terms: terms.len() }
            }
            Product::Lookup { selectors, table } => {
                assert_eq!(selectors.len(), table.rows(), "a lookup needs one selector for each entry");
                Gate::Lookup { rows: same_rows(selectors, selectors[0].rows()), entries: selectors.len() }
            }
            Product::Tabulate { selectors, value } => {
                Gate::Tabulate { rows: same_rows(selectors, value.rows()), entries: selectors.len() }
            }
            Product::Multiply(x, y) => {
                let (rows, width) = same_ring(&[(x, y)]);
                Gate::Multiply { rows, width }
            }
            Product::MultiplyAdd(terms) => {
                let (rows, width) = same_ring(terms);
                Gate::Multiply { rows, width }
            }
            Product::Dot(x, y) => {
                let (rows, width) = same_ring(&[(x, y)]);
                Gate::Dot { rows, width }
            }
        }
    }
}

/// The rows of a gate's result, and its width if it is arithmetic.
pub(crate) fn gate_output(gate: Gate) -> (usize, Option<u32>) {
    match gate {
        Gate::And { rows, .. } | Gate::Lookup { rows, .. } => (rows, None),
        Gate::Tabulate { entries, .. } => (entries, None),
        Gate::Multiply { rows, width } => (rows, Some(width)),
        Gate::Dot { width, .. } => (1, Some(width)),
    }
}

/// The operands of a [`Conversion`].
#[derive(Clone, Debug)]
pub enum Convert<'a> {
    /// The unsigned number that 1 to `width` planes spell, lowest first.
    BitsToArithmetic { bits: Vec<&'a Bits>, width: u32 },
    /// For each row, the bit times the number.
    Select(&'a Bits, &'a Numbers),
    /// The sum of the numbers whose bit is set.
    SelectTotal(&'a Bits, &'a Numbers),
    /// How many bits are set.
    Count { bit: &'a Bits, width: u32 },
}

impl Convert<'_> {
    /// The bits, lowest first, and the number that they multiply.
    pub(crate) fn operands(&self) -> (&[&Bits], Option<&Numbers>) {
        match self {
            Convert::BitsToArithmetic { bits, .. } => (bits, None),
            Convert::Select(bit, numbers) | Convert::SelectTotal(bit, numbers) => {
                (std::slice::from_ref(bit), Some(numbers))
            }
            Convert::Count { bit, .. } => (std::slice::from_ref(bit), None),
        }
    }

    /// The public shape. Panics if the operands do not fit together.
    pub(crate) fn conversion(&self) -> Conversion {
        match *self {
            Convert::BitsToArithmetic { ref bits, width } => {
                let rows = bits[0].rows();
                assert!(bits.iter().all(|bit| bit.rows() == rows), "operands differ in rows");
                assert!(bits.len() <= width as usize, "more bits than the ring has");
                Conversion::BitsToArithmetic { rows, bits: bits.len() as u32, width }
            }
            Convert::Select(bit, numbers) | Convert::SelectTotal(bit, numbers) => {
                let rows = numbers.rows();
                let width = numbers.width();
                assert_eq!(bit.rows(), rows, "operands differ in rows");
                match self {
                    Convert::Select(..) => Conversion::Select { rows, width },
                    _ => Conversion::SelectTotal { rows, width },
                }
            }
            Convert::Count { bit, width } => Conversion::Count { rows: bit.rows(), width },
        }
    }
}

/// The rows and planes that go into a conversion, and its width.
pub(crate) fn conversion_input(conversion: Conversion) -> (usize, u32, u32) {
    match conversion {
        Conversion::BitsToArithmetic { rows, bits, width } => (rows, bits, width),
        Conversion::Select { rows, width }
        | Conversion::SelectTotal { rows, width }
        | Conversion::Count { rows, width } => (rows, 1, width),
    }
}

/// The rows and width of a conversion's result.
pub(crate) fn conversion_output(conversion: Conversion) -> (usize, u32) {
    match conversion {
        Conversion::BitsToArithmetic { rows, width, .. } | Conversion::Select { rows, width } => (rows, width),
        Conversion::SelectTotal { width, .. } | Conversion::Count { width, .. } => (1, width),
    }
}

/// Why the parties may learn a value. There is no other reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Reason {
    /// It is masked by fresh randomness.
    Masked,
    /// It is a permutation under a fresh shuffle, which serves no other opening.
    ShuffledPermutation,
    /// It compares distinct keys under a fresh shuffle.
    ShuffledComparison,
    /// It is the verdict on a constraint.
    Verdict,
    /// The policy allows the leak.
    AllowedLeak,
}

/// Values that every party now knows.
#[derive(Clone, Debug)]
pub struct Opened {
    /// The rows of each plane, and its words.
    pub planes: Vec<(usize, Vec<u64>)>,
    pub numbers: Vec<Values>,
}

/// Is told of every opening.
pub type Observer = Arc<dyn Fn(Reason, &Opened) + Send + Sync>;

/// What one party has done so far, with the forks that it has joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub bytes_sent: u64,
    /// The longest chain of messages that this party waited on, or that its delivery ended.
    pub rounds: u64,
    pub and_gates: u64,
    pub multiplications: u64,
}

/// One party's side of a computation.
pub trait Protocol: Send {
    fn layout(&self) -> Layout;

    /// A batch of products in one exchange. They may differ in rows.
    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>>;

    /// Goes through these places in order, a round each. Where two keys differ, the answer becomes the right one's bit.
    #[doc(hidden)]
    fn ripple(&mut self, places: &Places, bits: Range<usize>, mut answer: Bits) -> Result<Bits> {
        for [differs, mut change] in bits.map(|bit| places.planes(bit)) {
            change.xor_assign(&answer);
            answer.xor_assign(&only(self.multiply(&[Product::And(vec![(&differs, &change)])])?)?.into_bits());
        }
        Ok(answer)
    }

    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>>;

    /// For each number, boolean-shared summands that add up to it modulo `2^width`: `[number][summand][bit]`.
    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>>;

    /// Moves planes and numbers along a permutation, which may be used any number of times.
    fn permute(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)>;

    /// A fresh uniform permutation that no party knows.
    fn shuffle(&mut self, rows: usize) -> Permutation;

    /// The permutation that leaves every row in its place.
    fn identity(&self, rows: usize) -> Permutation;

    /// A public random seed that no party could choose.
    fn coin_toss(&mut self) -> Result<[u8; 32]>;

    /// This party's share of the planes under fresh masks, for [`Scheme::reconstruct`](crate::scheme::Scheme::reconstruct).
    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8>;

    /// The only way in which the parties learn a value.
    fn open(&mut self, reason: Reason, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened>;

    /// Says that the sizes of the boolean products that follow depend on opened values, and that their ANDs will
    /// hardly pass this many bytes. A dealer is asked for that many at once, so that it sees no size. Zero ends that.
    #[doc(hidden)]
    fn reserve(&mut self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Protocols with lanes and keys of their own, which may run on other threads. No message is sent.
    ///
    /// The free lanes are divided among the children and this protocol, and return when the children are joined. That
    /// allows 20 unjoined forks of two, nested or in a row. Children beyond that fail with [`Error::Misuse`].
    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>>;

    /// Whether forks need no preparation and no checks of their own, so that a sort may use them as threads.
    #[doc(hidden)]
    fn forks_freely(&self) -> bool {
        false
    }

    /// The links and counters, which every protocol keeps in the same way.
    fn session(&self) -> &Session;
    fn session_mut(&mut self) -> &mut Session;
    fn into_session(self: Box<Self>) -> Session;

    /// Takes back finished children, with their counters and clocks.
    fn join(&mut self, children: Vec<Box<dyn Protocol>>) {
        for child in children {
            self.session_mut().absorb(child.into_session());
        }
    }

    fn counters(&self) -> Counters {
        self.session().counters()
    }

    /// Reports all later openings, those of later forks too.
    fn observe(&mut self, observer: Observer) {
        self.session_mut().observer = Some(observer);
    }
}

/// A batch of boolean products.
pub(crate) fn multiply_bits(protocol: &mut dyn Protocol, products: &[Product]) -> Result<Vec<Bits>> {
    Ok(protocol.multiply(products)?.into_iter().map(Share::into_bits).collect())
}

pub(crate) const TOSS_BYTES: usize = 32;

/// Opens shares of [`TOSS_BYTES`] random bytes.
pub(crate) fn toss_by_opening(protocol: &mut dyn Protocol, random: &Bits) -> Result<[u8; TOSS_BYTES]> {
    let (_, words) = only(protocol.open(Reason::Masked, &[random], &[])?.planes)?;
    Ok(bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words)))
}

/// The result of a batch of one.
pub(crate) fn only<T>(mut results: Vec<T>) -> Result<T> {
    results.pop().ok_or(Error::Misuse("a batch gave no result"))
}
