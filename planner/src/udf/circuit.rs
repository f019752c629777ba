//! The builder that user-defined functions are written on: a small, stable interface to `orq_circuit`.

use std::cell::{Cell, RefCell};
use std::ops;

use num_bigint::BigInt;
use orq_circuit::{Graph, Quotient};

use crate::logical::Func;
use crate::value::bitwise;

pub(super) type Word = orq_circuit::Int;

/// The closure by which a program defines a function.
type Body = dyn for<'c> Fn(Circuit<'c>, &[Int<'c>]) -> Nullable<'c> + Send + Sync;

/// The most bits in a step of a function.
const MAX_BITS: u32 = 512;

/// What one call of a function has built.
pub(super) struct Workspace<'g> {
    graph: &'g Graph,
    words: RefCell<Vec<Word>>,
    is_too_wide: Cell<bool>,
}

impl Workspace<'_> {
    /// Returns the body's value and where it is NULL, or the limit that it passed.
    pub(super) fn build(graph: &Graph, arguments: Vec<Word>, body: &Body) -> Result<(Word, orq_circuit::Bit), String> {
        let workspace = Workspace { graph, words: RefCell::default(), is_too_wide: Cell::new(false) };
        let circuit = Circuit(&workspace);
        let arguments: Vec<Int<'_>> = arguments.into_iter().map(|word| circuit.make(|_| word)).collect();
        let result = body(circuit, &arguments);
        if workspace.is_too_wide.get() {
            return Err(format!("has a step that is over the limit of {MAX_BITS} bits"));
        }
        Ok((result.value.word(), result.is_null.plane))
    }
}

/// Makes the values that do not follow from others.
#[derive(Clone, Copy)]
pub struct Circuit<'c>(&'c Workspace<'c>);

/// A secret whole number for each row. It never overflows: each is as wide as its range needs, up to 512 bits.
///
/// It has Rust's operators, with another `Int`, a [`Bit`] or an integer on the right. `/` rounds towards zero and `%`
/// has the dividend's sign; both give zero for a divisor of zero. `&`, `|`, `^`, `!` and `>>` act on two's complement.
/// A shift is by a public number of places.
#[derive(Clone, Copy)]
pub struct Int<'c> {
    circuit: Circuit<'c>,
    place: usize,
}

/// A secret truth for each row. `^` and `!` are free, and `&` and `|` cost one AND gate.
#[derive(Clone, Copy)]
pub struct Bit<'c> {
    circuit: Circuit<'c>,
    plane: orq_circuit::Bit,
}

/// A number that may be NULL.
#[derive(Clone, Copy)]
pub struct Nullable<'c> {
    /// The value. In an argument, it is zero where that is NULL.
    pub value: Int<'c>,
    /// It is set where the number is NULL.
    pub is_null: Bit<'c>,
}

/// What can stand for an [`Int`]: one itself, a [`Bit`] as 0 or 1, or a public integer.
pub trait Operand<'c>: sealed::Operand<'c> {}

mod sealed {
    pub trait Operand<'c> {
        fn on(self, circuit: super::Circuit<'c>) -> super::Int<'c>;
    }
}

macro_rules! operands {
    ($($ty:ty => |$value:ident, $circuit:pat_param| $int:expr,)*) => {$(
        impl<'c> Operand<'c> for $ty {}

        impl<'c> sealed::Operand<'c> for $ty {
            fn on(self, $circuit: Circuit<'c>) -> Int<'c> {
                let $value = self;
                $int
            }
        }
    )*};
}

operands! {
    Int<'c> => |int, _| int,
    Bit<'c> => |bit, circuit| circuit.word(&[bit]),
    i32 => |value, circuit| circuit.int(value.into()),
    i64 => |value, circuit| circuit.int(value.into()),
    i128 => |value, circuit| circuit.int(value),
}

impl<'c> Circuit<'c> {
    /// Returns the same public number in every row.
    pub fn int(self, value: i128) -> Int<'c> {
        self.make(|_| Word::constant(value))
    }

    /// Returns the same public truth in every row.
    pub fn bit(self, value: bool) -> Bit<'c> {
        Bit { circuit: self, plane: orq_circuit::Bit::constant(value) }
    }

    /// Returns the number, not below zero, that has these bits, lowest first. It is free.
    pub fn word(self, bits: &[Bit<'c>]) -> Int<'c> {
        self.make(|_| Word::unsigned(bits.iter().map(|bit| bit.plane).collect()))
    }

    /// Past a limit nothing more is built, and the query is refused once the function returns.
    fn make(self, build: impl FnOnce(&Graph) -> Word) -> Int<'c> {
        let Workspace { graph, words, is_too_wide } = self.0;
        let word = if is_too_wide.get() { Word::constant(0) } else { build(graph) };
        is_too_wide.update(|before| before || word.magnitude().bits() > MAX_BITS.into());
        words.borrow_mut().push(word);
        Int { circuit: self, place: words.borrow().len() - 1 }
    }

    fn test(self, build: impl FnOnce(&Graph) -> orq_circuit::Bit) -> Bit<'c> {
        Bit { circuit: self, plane: build(self.0.graph) }
    }
}

impl<'c> Int<'c> {
    /// Where this is below `other`.
    pub fn less(self, other: impl Operand<'c>) -> Bit<'c> {
        self.circuit.test(|graph| self.word().less(graph, &other.on(self.circuit).word()))
    }

    /// Where this is above `other`.
    pub fn greater(self, other: impl Operand<'c>) -> Bit<'c> {
        other.on(self.circuit).less(self)
    }

    /// Where this is `other`.
    pub fn equals(self, other: impl Operand<'c>) -> Bit<'c> {
        self.circuit.test(|graph| self.word().equal(graph, &other.on(self.circuit).word()))
    }

    /// Returns the lesser of the two.
    pub fn min(self, other: impl Operand<'c>) -> Int<'c> {
        self.with(other, |graph, a, b| {
            Word::select(graph, a.less(graph, b), a, b).within(a.low().min(b.low()), a.high().min(b.high()))
        })
    }

    /// Returns the greater of the two.
    pub fn max(self, other: impl Operand<'c>) -> Int<'c> {
        self.with(other, |graph, a, b| {
            Word::select(graph, a.less(graph, b), b, a).within(a.low().max(b.low()), a.high().max(b.high()))
        })
    }

    /// Returns the number without its sign.
    pub fn abs(self) -> Int<'c> {
        self.circuit.make(|graph| self.word().abs(graph))
    }

    /// Returns the bit that weighs `2^place` in two's complement. One that the number's range settles costs nothing
    /// later.
    pub fn bit(self, place: u32) -> Bit<'c> {
        let word = self.word();
        let sign = word.magnitude().bits() as usize;
        self.circuit.test(|graph| match place as usize {
            place if place >= sign => word.is_negative(graph),
            place => word.word(graph, &BigInt::ZERO, sign)[place],
        })
    }

    fn word(self) -> Word {
        self.circuit.0.words.borrow()[self.place].clone()
    }

    fn with(self, other: impl Operand<'c>, build: impl FnOnce(&Graph, &Word, &Word) -> Word) -> Int<'c> {
        let other = other.on(self.circuit);
        self.circuit.make(|graph| build(graph, &self.word(), &other.word()))
    }
}

impl<'c> Bit<'c> {
    /// `then` where this is set, else `otherwise`. Both are computed for every row.
    pub fn select(self, then: impl Operand<'c>, otherwise: impl Operand<'c>) -> Int<'c> {
        then.on(self.circuit).with(otherwise, |graph, then, otherwise| Word::select(graph, self.plane, then, otherwise))
    }
}

/// Gives 0 or 1.
impl<'c> From<Bit<'c>> for Int<'c> {
    fn from(bit: Bit<'c>) -> Int<'c> {
        bit.circuit.word(&[bit])
    }
}

/// Gives a number that is never NULL.
impl<'c> From<Int<'c>> for Nullable<'c> {
    fn from(value: Int<'c>) -> Nullable<'c> {
        Nullable { value, is_null: value.circuit.bit(false) }
    }
}

fn unless_by_zero(graph: &Graph, divisor: &Word, result: Word) -> Word {
    Word::select(graph, divisor.is_zero(graph), &Word::constant(0), &result)
}

/// The result needs no more bits than its operands, which lets an aggregate keep to its type.
fn on_bits(graph: &Graph, func: Func, a: &Word, b: &Word) -> Word {
    let bits = |end: &BigInt| if *end < BigInt::ZERO { (!end).bits() } else { end.bits() };
    let width = [a.low(), a.high(), b.low(), b.high()].map(bits).into_iter().fold(0, u64::max);
    let span = BigInt::from(1) << width;
    let low = if *a.low().min(b.low()) < BigInt::ZERO { -&span } else { BigInt::ZERO };
    bitwise(graph, func, a, b).within(&low, &(span - 1)).tight(graph)
}

macro_rules! int_operators {
    ($($name:ident $method:ident $build:expr,)*) => {$(
        impl<'c, T: Operand<'c>> ops::$name<T> for Int<'c> {
            type Output = Int<'c>;

            fn $method(self, other: T) -> Int<'c> {
                self.with(other, $build)
            }
        }
    )*};
}

int_operators! {
    Add add |graph, a, b| a.add(graph, b),
    Sub sub |graph, a, b| a.subtract(graph, b),
    Mul mul |graph, a, b| a.multiply(graph, b),
    Div div |graph, a, b| unless_by_zero(graph, b, a.divide(graph, b, Quotient::Truncated, None)),
    Rem rem |graph, a, b| unless_by_zero(graph, b, a.remainder(graph, b)),
    BitAnd bitand |graph, a, b| on_bits(graph, Func::BitAnd, a, b),
    BitOr bitor |graph, a, b| on_bits(graph, Func::BitOr, a, b),
    BitXor bitxor |graph, a, b| on_bits(graph, Func::BitXor, a, b),
}

impl<'c> ops::Neg for Int<'c> {
    type Output = Int<'c>;

    fn neg(self) -> Int<'c> {
        self.circuit.make(|graph| self.word().negate(graph))
    }
}

impl<'c> ops::Not for Int<'c> {
    type Output = Int<'c>;

    fn not(self) -> Int<'c> {
        -self - 1
    }
}

impl<'c> ops::Shl<u32> for Int<'c> {
    type Output = Int<'c>;

    fn shl(self, places: u32) -> Int<'c> {
        self.circuit.make(|graph| self.word().times(graph, &(BigInt::from(1) << places.min(MAX_BITS))))
    }
}

impl<'c> ops::Shr<u32> for Int<'c> {
    type Output = Int<'c>;

    fn shr(self, places: u32) -> Int<'c> {
        self.circuit.make(|graph| self.word().shift_right(graph, places.min(MAX_BITS) as usize))
    }
}

macro_rules! bit_operators {
    ($($name:ident $method:ident $gate:ident,)*) => {$(
        impl<'c> ops::$name for Bit<'c> {
            type Output = Bit<'c>;

            fn $method(self, other: Bit<'c>) -> Bit<'c> {
                self.circuit.test(|graph| graph.$gate(self.plane, other.plane))
            }
        }
    )*};
}

bit_operators! {
    BitAnd bitand and,
    BitOr bitor or,
    BitXor bitxor xor,
}

impl<'c> ops::Not for Bit<'c> {
    type Output = Bit<'c>;

    fn not(self) -> Bit<'c> {
        self.circuit.test(|graph| graph.not(self.plane))
    }
}
