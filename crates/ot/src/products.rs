//! Products of shared bits and numbers, as sums of transfers on the shares themselves.
//!
//! A product of numbers is Gilboa's (Crypto 1999): each bit `j` of a party's share of `x` is multiplied by `y`, of
//! which only the low `width - j` bits matter (Demmler, Schneider and Zohner, NDSS 2015). Shared bits enter a ring by
//! `b0 ^ b1 = b0 + b1 - 2 * b0 * b1`.

use std::fmt;
use std::ops::Range;

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::endpoint::Ot;
use crate::error::{Result, require};
use crate::schedule::TransferRun;
use crate::transfer::{self, TransferChunk, TransferTask};
use crate::word::Sharing::Add;
use crate::word::{bit, check_width, from_bit, limbs, shifted, times_bit, trim, with_limbs};

/// One party's shares of the operands: bits under XOR, and numbers under addition modulo `2^width`.
#[derive(Clone)]
pub enum Product<'a> {
    Multiply {
        width: u32,
        x: &'a [u64],
        y: &'a [u64],
    },
    /// For each row, the bit times the number.
    Select {
        width: u32,
        bits: &'a [u64],
        numbers: &'a [u64],
    },
    /// The unsigned number that up to `width` planes spell, lowest first.
    BitsToArithmetic {
        width: u32,
        rows: usize,
        planes: Vec<&'a [u64]>,
    },
}

/// All that is public about a [`Product`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProductShape {
    Multiply { rows: usize, width: u32 },
    Select { rows: usize, width: u32 },
    BitsToArithmetic { rows: usize, bits: u32, width: u32 },
}

impl fmt::Debug for Product<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Product({:?}, redacted)", self.shape())
    }
}

impl Product<'_> {
    pub fn shape(&self) -> ProductShape {
        match *self {
            Product::Multiply { width, x, .. } => ProductShape::Multiply { rows: x.len() / limbs(width), width },
            Product::Select { width, numbers, .. } => {
                ProductShape::Select { rows: numbers.len() / limbs(width), width }
            }
            Product::BitsToArithmetic { width, rows, ref planes } => {
                ProductShape::BitsToArithmetic { rows, bits: planes.len() as u32, width }
            }
        }
    }

    fn width(&self) -> u32 {
        let (_, width) = self.shape().result();
        width
    }

    fn check(&self) -> Result<()> {
        let (rows, width) = self.shape().result();
        check_width(width)?;
        let numbers_fit = |numbers: &[u64]| numbers.len() == rows * limbs(width);
        let bits_fit = |bits: &[u64]| bits.len() >= rows.div_ceil(64);
        let fits = match self {
            Product::Multiply { x, y, .. } => numbers_fit(x) && numbers_fit(y),
            Product::Select { bits, numbers, .. } => bits_fit(bits) && numbers_fit(numbers),
            Product::BitsToArithmetic { planes, .. } => {
                planes.len() <= width as usize && planes.iter().all(|bits| bits_fit(bits))
            }
        };
        require(fits, "the operands of a product do not fit together")
    }
}

impl ProductShape {
    /// Returns the rows and the width of the result.
    fn result(self) -> (usize, u32) {
        let (ProductShape::Multiply { rows, width }
        | ProductShape::Select { rows, width }
        | ProductShape::BitsToArithmetic { rows, width, .. }) = self;
        (rows, width)
    }
}

/// A summand of a product, which is shifted left by `shift` bits.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    product: usize,
    shift: u32,
}

/// Lists the transfers of a batch of products, one run for each term and direction.
pub(crate) fn runs(shapes: &[ProductShape]) -> Vec<TransferRun<Term>> {
    let mut runs = Vec::new();
    for (product, &shape) in shapes.iter().enumerate() {
        let (rows, width) = shape.result();
        let (shifts, items) = match shape {
            ProductShape::Multiply { .. } => (0..width, [0..rows, 0..rows]),
            ProductShape::Select { .. } => (0..1, [0..rows, 0..rows]),
            // One direction is enough for a row, so each takes half of them.
            ProductShape::BitsToArithmetic { bits, .. } => (1..width.min(bits + 1), [0..rows / 2, rows / 2..rows]),
        };
        for (receiver, items) in items.into_iter().enumerate() {
            for shift in shifts.clone() {
                let bits = (width - shift) as usize;
                runs.push(TransferRun { receiver, items: items.clone(), bits, tag: Term { product, shift } });
            }
        }
    }
    runs
}

impl Ot {
    /// Returns additive shares of each product. The products share their messages.
    ///
    /// The shares are not masked afresh where no transfer is needed: a plane in a ring of one bit is itself.
    pub fn products(&mut self, stream: &mut Stream, products: &[Product]) -> Result<Vec<Vec<u64>>> {
        for product in products {
            product.check()?;
        }
        let shapes: Vec<ProductShape> = products.iter().map(Product::shape).collect();
        let mut task = ProductSums { products, sums: Vec::with_capacity(products.len()) };
        for product in products {
            task.sums.push(Zeroizing::new(with_limbs!(product.width(), local_terms(product))));
        }
        self.run(stream, |pools, stream| transfer::run(pools, stream, runs(&shapes), &mut task))?;
        let mut results = Vec::with_capacity(products.len());
        for (sum, product) in task.sums.iter_mut().zip(products) {
            trim(sum, product.width());
            results.push(std::mem::take(&mut **sum));
        }
        Ok(results)
    }
}

/// The sum so far of each product's terms.
struct ProductSums<'a> {
    products: &'a [Product<'a>],
    sums: Vec<Zeroizing<Vec<u64>>>,
}

impl TransferTask for ProductSums<'_> {
    type Tag = Term;

    fn choose(&self, term: Term, rows: Range<usize>, choices: &mut [u8]) {
        let (words, stride, offset) = match self.products[term.product] {
            Product::Multiply { width, x, .. } => (x, 64 * limbs(width), term.shift as usize),
            Product::Select { bits, .. } => (bits, 1, 0),
            Product::BitsToArithmetic { ref planes, .. } => (planes[term.shift as usize - 1], 1, 0),
        };
        for (choice, row) in choices.iter_mut().zip(rows) {
            *choice = bit(words, row * stride + offset);
        }
    }

    fn apply(&mut self, term: Term, rows: Range<usize>, chunk: &mut TransferChunk, scratch: &mut [u64]) {
        let product = &self.products[term.product];
        let sums = &mut self.sums[term.product];
        with_limbs!(product.width(), add_term(product, term.shift, rows, chunk, scratch, sums));
    }
}

/// Returns the sum of the terms that need no transfer.
fn local_terms<const N: usize>(product: &Product) -> Vec<u64> {
    let (rows, _) = product.shape().result();
    let mut sums = vec![[0; N]; rows];
    match product {
        Product::Multiply { .. } => {}
        Product::Select { bits, numbers, .. } => {
            for (row, (sum, &number)) in sums.iter_mut().zip(numbers.as_chunks().0).enumerate() {
                *sum = times_bit(number, bit(bits, row));
            }
        }
        Product::BitsToArithmetic { planes, .. } => {
            for (place, plane) in planes.iter().enumerate() {
                for (row, sum) in sums.iter_mut().enumerate() {
                    sum[place / 64] |= u64::from(bit(plane, row)) << (place % 64);
                }
            }
        }
    }
    sums.into_flattened()
}

/// Runs the transfers of one term for these rows, and adds its shares to `sums`.
fn add_term<const N: usize>(
    product: &Product,
    shift: u32,
    rows: Range<usize>,
    chunk: &mut TransferChunk,
    scratch: &mut [u64],
    sums: &mut [u64],
) {
    let values = &mut scratch.as_chunks_mut::<N>().0[..rows.len()];
    match product {
        Product::Multiply { y, .. } => values.copy_from_slice(&y.as_chunks().0[rows.clone()]),
        _ if chunk.is_receiver() => values.fill([0; N]),
        // `(b0 ^ b1) * x1 = b1 * x1 + b0 * (1 - 2 * b1) * x1`
        Product::Select { bits, numbers, .. } => {
            for (value, row) in values.iter_mut().zip(rows.clone()) {
                let number = numbers.as_chunks().0[row];
                *value = Add.minus(number, times_bit(shifted(number, 1), bit(bits, row)));
            }
        }
        Product::BitsToArithmetic { planes, .. } => {
            for (value, row) in values.iter_mut().zip(rows.clone()) {
                *value = Add.minus([0; N], from_bit(bit(planes[shift as usize - 1], row)));
            }
        }
    }
    chunk.multiply(Add, product.width() - shift, values);
    for (sum, &value) in sums.as_chunks_mut().0[rows].iter_mut().zip(&*values) {
        *sum = Add.plus(*sum, shifted(value, shift));
    }
}
