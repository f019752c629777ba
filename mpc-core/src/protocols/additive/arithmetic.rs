//! The three operations to which all arithmetic products and conversions reduce. Each gives one number for each row.

use orq_cost::{Conversion, Gate};

use crate::share::operands::{ConversionInput, conversion_input, is_selection};
use crate::share::{Bits, Convert, Numbers, Product};

/// An interactive operation whose result is an arithmetic share.
#[derive(Clone, Copy)]
pub(crate) enum ArithmeticOp<'a> {
    Multiply(&'a Numbers, &'a Numbers),
    /// The bit times the number.
    Select(&'a Bits, &'a Numbers),
    /// The unsigned number that the planes spell, lowest first.
    BitsToArithmetic {
        planes: &'a [&'a Bits],
        width: u32,
    },
}

/// The public sizes of an [`ArithmeticOp`].
#[derive(Clone, Copy)]
pub(crate) struct ArithmeticShape {
    pub rows: usize,
    pub width: u32,
    /// The operands are two numbers, a plane and a number, or planes alone.
    pub planes: u32,
    pub numbers: u32,
}

impl<'a> ArithmeticOp<'a> {
    /// Lists the terms of an arithmetic product, and none for a boolean one.
    pub(super) fn of_product(product: &'a Product) -> Vec<ArithmeticOp<'a>> {
        match product {
            Product::Multiply(x, y) | Product::Dot(x, y) => vec![ArithmeticOp::Multiply(x, y)],
            Product::MultiplyAdd(terms) => terms.iter().map(|(x, y)| ArithmeticOp::Multiply(x, y)).collect(),
            Product::And(_) | Product::Lookup { .. } | Product::Tabulate { .. } => Vec::new(),
        }
    }

    pub(super) fn of_conversion(item: &'a Convert) -> ArithmeticOp<'a> {
        match item.operands() {
            (planes, Some(numbers)) => ArithmeticOp::Select(planes[0], numbers),
            (planes, None) => {
                ArithmeticOp::BitsToArithmetic { planes, width: conversion_input(item.conversion()).width }
            }
        }
    }

    pub fn operands(self) -> (Vec<&'a Bits>, Vec<&'a Numbers>) {
        match self {
            ArithmeticOp::Multiply(x, y) => (Vec::new(), vec![x, y]),
            ArithmeticOp::Select(bit, x) => (vec![bit], vec![x]),
            ArithmeticOp::BitsToArithmetic { planes, .. } => (planes.to_vec(), Vec::new()),
        }
    }

    pub fn shape(self) -> ArithmeticShape {
        match self {
            ArithmeticOp::Multiply(x, _) => ArithmeticShape { rows: x.rows(), width: x.width(), planes: 0, numbers: 2 },
            ArithmeticOp::Select(_, x) => ArithmeticShape { rows: x.rows(), width: x.width(), planes: 1, numbers: 1 },
            ArithmeticOp::BitsToArithmetic { planes, width } => {
                ArithmeticShape { rows: planes[0].rows(), width, planes: planes.len() as u32, numbers: 0 }
            }
        }
    }
}

impl ArithmeticShape {
    pub(super) fn of_gate(gate: Gate) -> Option<ArithmeticShape> {
        let (Gate::Multiply { rows, width } | Gate::Dot { rows, width }) = gate else { return None };
        Some(ArithmeticShape { rows, width, planes: 0, numbers: 2 })
    }

    pub(super) fn of_conversion(conversion: Conversion) -> ArithmeticShape {
        let ConversionInput { rows, planes, width } = conversion_input(conversion);
        ArithmeticShape { rows, width, planes, numbers: is_selection(conversion).into() }
    }
}
