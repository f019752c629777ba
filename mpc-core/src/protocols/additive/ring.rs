//! The three steps to which all arithmetic products and conversions come down. Each has one number for each row.

use orq_cost::{Conversion, Gate};

use crate::protocol::{Convert, Product, conversion_input};
use crate::share::{Bits, Numbers};

#[derive(Clone, Copy)]
pub(crate) enum Ring<'a> {
    Multiply(&'a Numbers, &'a Numbers),
    Select(&'a Bits, &'a Numbers),
    BitsToArithmetic { planes: &'a [&'a Bits], width: u32 },
}

/// A [`Ring`] step by its public sizes.
#[derive(Clone, Copy)]
pub(crate) struct RingShape {
    pub rows: usize,
    pub width: u32,
    /// The operands: two numbers, a plane and a number, or planes alone.
    pub planes: u32,
    pub numbers: u32,
}

impl<'a> Ring<'a> {
    /// The terms of an arithmetic product, and none for a boolean one.
    pub(super) fn of_product(product: &'a Product) -> Vec<Ring<'a>> {
        match product {
            Product::Multiply(x, y) | Product::Dot(x, y) => vec![Ring::Multiply(x, y)],
            Product::MultiplyAdd(terms) => terms.iter().map(|(x, y)| Ring::Multiply(x, y)).collect(),
            Product::And(_) | Product::Lookup { .. } | Product::Tabulate { .. } => Vec::new(),
        }
    }

    pub(super) fn of_conversion(item: &'a Convert) -> Ring<'a> {
        match item.operands() {
            (planes, Some(numbers)) => Ring::Select(planes[0], numbers),
            (planes, None) => Ring::BitsToArithmetic { planes, width: conversion_input(item.conversion()).2 },
        }
    }

    pub fn operands(self) -> (Vec<&'a Bits>, Vec<&'a Numbers>) {
        match self {
            Ring::Multiply(x, y) => (Vec::new(), vec![x, y]),
            Ring::Select(bit, x) => (vec![bit], vec![x]),
            Ring::BitsToArithmetic { planes, .. } => (planes.to_vec(), Vec::new()),
        }
    }

    pub fn shape(self) -> RingShape {
        match self {
            Ring::Multiply(x, _) => RingShape { rows: x.rows(), width: x.width(), planes: 0, numbers: 2 },
            Ring::Select(_, x) => RingShape { rows: x.rows(), width: x.width(), planes: 1, numbers: 1 },
            Ring::BitsToArithmetic { planes, width } => {
                RingShape { rows: planes[0].rows(), width, planes: planes.len() as u32, numbers: 0 }
            }
        }
    }
}

impl RingShape {
    pub(super) fn of_gate(gate: Gate) -> Option<RingShape> {
        let (Gate::Multiply { rows, width } | Gate::Dot { rows, width }) = gate else { return None };
        Some(RingShape { rows, width, planes: 0, numbers: 2 })
    }

    pub(super) fn of_conversion(conversion: Conversion) -> RingShape {
        let (rows, planes, width) = conversion_input(conversion);
        let selects = matches!(conversion, Conversion::Select { .. } | Conversion::SelectTotal { .. });
        RingShape { rows, width, planes, numbers: selects.into() }
    }
}
