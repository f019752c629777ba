//! The operands of the interactive operations, products and conversions, and the public sizes of their results.

use orq_cost::{Conversion, Gate};

use super::bits::Bits;
use super::numbers::Numbers;

/// One party's share of the result of a [`Product`].
#[derive(Clone, Debug)]
pub enum Share {
    Bits(Bits),
    Numbers(Numbers),
}

impl Share {
    /// Returns the result of a boolean product, and panics on an arithmetic one.
    pub fn into_bits(self) -> Bits {
        match self {
            Share::Bits(bits) => bits,
            Share::Numbers(_) => panic!("the product is arithmetic"),
        }
    }

    /// Returns the result of an arithmetic product, and panics on a boolean one.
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
    /// Returns the public shape. Panics if the operands do not fit together.
    pub(crate) fn gate(&self) -> Gate {
        match self {
            Product::And(terms) => {
                let rows = terms[0].0.rows();
                for &(x, y) in terms {
                    assert_rows(&[x, y], rows);
                }
                Gate::And { rows, terms: terms.len() }
            }
            Product::Lookup { selectors, table } => {
                assert_eq!(selectors.len(), table.rows(), "a lookup needs one selector for each entry");
                let rows = selectors[0].rows();
                assert_rows(selectors, rows);
                Gate::Lookup { rows, entries: selectors.len() }
            }
            Product::Tabulate { selectors, value } => {
                assert_rows(selectors, value.rows());
                Gate::Tabulate { rows: value.rows(), entries: selectors.len() }
            }
            Product::Multiply(x, y) => {
                x.assert_like(y);
                Gate::Multiply { rows: x.rows(), width: x.width() }
            }
            Product::MultiplyAdd(terms) => {
                let first = terms[0].0;
                for (x, y) in terms {
                    first.assert_like(x);
                    first.assert_like(y);
                }
                Gate::Multiply { rows: first.rows(), width: first.width() }
            }
            Product::Dot(x, y) => {
                x.assert_like(y);
                Gate::Dot { rows: x.rows(), width: x.width() }
            }
        }
    }
}

fn assert_rows(planes: &[&Bits], rows: usize) {
    assert!(planes.iter().all(|plane| plane.rows() == rows), "operands differ in rows");
}

/// Returns the rows of a gate's result, and its width if it is arithmetic.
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
    /// Returns the bits, lowest first, and the number that they multiply if there is one.
    pub(crate) fn operands(&self) -> (&[&Bits], Option<&Numbers>) {
        match self {
            Convert::BitsToArithmetic { bits, .. } => (bits, None),
            Convert::Select(bit, numbers) | Convert::SelectTotal(bit, numbers) => {
                (std::slice::from_ref(bit), Some(numbers))
            }
            Convert::Count { bit, .. } => (std::slice::from_ref(bit), None),
        }
    }

    /// Returns the public shape. Panics if the operands do not fit together.
    pub(crate) fn conversion(&self) -> Conversion {
        match *self {
            Convert::BitsToArithmetic { ref bits, width } => {
                let rows = bits[0].rows();
                assert_rows(bits, rows);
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

/// The public sizes of what goes into a conversion.
#[derive(Clone, Copy)]
pub(crate) struct ConversionInput {
    pub rows: usize,
    pub planes: u32,
    /// The bits of the ring into which the planes are converted.
    pub width: u32,
}

pub(crate) fn conversion_input(conversion: Conversion) -> ConversionInput {
    match conversion {
        Conversion::BitsToArithmetic { rows, bits, width } => ConversionInput { rows, planes: bits, width },
        Conversion::Select { rows, width }
        | Conversion::SelectTotal { rows, width }
        | Conversion::Count { rows, width } => ConversionInput { rows, planes: 1, width },
    }
}

/// Whether a conversion multiplies its bit by a number.
pub(crate) fn is_selection(conversion: Conversion) -> bool {
    matches!(conversion, Conversion::Select { .. } | Conversion::SelectTotal { .. })
}

/// Returns the rows and the width of a conversion's result.
pub(crate) fn conversion_output(conversion: Conversion) -> (usize, u32) {
    match conversion {
        Conversion::BitsToArithmetic { rows, width, .. } | Conversion::Select { rows, width } => (rows, width),
        Conversion::SelectTotal { width, .. } | Conversion::Count { width, .. } => (1, width),
    }
}

/// Separates the boolean shares of a batch from the arithmetic ones.
pub(crate) fn by_kind(shares: &mut [Share]) -> (Vec<&mut Bits>, Vec<&mut Numbers>) {
    let mut planes = Vec::new();
    let mut numbers = Vec::new();
    for share in shares {
        match share {
            Share::Bits(share) => planes.push(share),
            Share::Numbers(share) => numbers.push(share),
        }
    }
    (planes, numbers)
}
