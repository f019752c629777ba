//! One component of a share as one word for each row, the form in which a permutation is applied to it.
//!
//! Planes are transposed into row words first, so that moving a row takes one memory access and not one for each bit.

use std::ops::Range;

use orq_cost::Keep;

use crate::permutation::{FactorStep, Permutation};
use crate::prg::Prg;
use crate::share::reorder::{gather, scatter};
use crate::share::word::{Word, merge, prefix_sum, with_word};
use crate::share::{Bits, Numbers};

/// The most planes that fit one row word.
const PLANES_PER_COLUMN: usize = 256;

/// Whether a value is added or subtracted.
#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

/// One additive share of a word for each row.
pub struct Column {
    pub values: Numbers,
    /// The words are transposed planes, which add by XOR.
    pub is_boolean: bool,
}

/// Returns the widths of the columns that [`Column::load`] makes of so many planes, and of numbers of these widths.
pub(crate) fn column_widths(planes: usize, widths: &[u32]) -> impl Iterator<Item = u32> {
    let packed =
        (0..planes).step_by(PLANES_PER_COLUMN).map(move |first| (planes - first).min(PLANES_PER_COLUMN) as u32);
    packed.chain(widths.iter().copied())
}

impl Column {
    /// Sums the components in these slots.
    pub fn of_numbers(numbers: &Numbers, slots: Range<usize>) -> Column {
        Column { values: numbers.sum_components(slots), is_boolean: false }
    }

    /// Makes columns of the planes and then of the numbers, each as the sum of its components in these slots.
    pub fn load(planes: &[&Bits], numbers: &[&Numbers], slots: Range<usize>) -> Vec<Column> {
        let mut columns = Vec::new();
        for group in planes.chunks(PLANES_PER_COLUMN) {
            let values = Numbers::from_planes(group, slots.clone(), group.len() as u32);
            columns.push(Column { values, is_boolean: true });
        }
        for share in numbers {
            columns.push(Column::of_numbers(share, slots.clone()));
        }
        columns
    }

    /// Adds or subtracts the next words of `prg`.
    pub(crate) fn mask(&mut self, sign: Sign, prg: &mut Prg) {
        with_word!(self.values.width(), W => {
            let values = self.values.all_mut::<W>();
            match sign {
                _ if self.is_boolean => prg.xor_into(values),
                Sign::Plus => prg.mix(values, W::plus),
                Sign::Minus => prg.mix(values, W::minus),
            }
        });
    }

    /// Replaces each row by the sum of the rows up to and including it.
    pub fn prefix_sum(&mut self) {
        with_word!(self.values.width(), W => {
            let values = self.values.all_mut::<W>();
            if self.is_boolean { prefix_sum(values, W::xor) } else { prefix_sum(values, W::plus) }
        });
    }

    /// Adds one row to each, such as the sum of the blocks before this one.
    pub fn plus_row(mut self, row: &Numbers) -> Numbers {
        with_word!(self.values.width(), W => {
            let row = row.component::<W>(0)[0];
            for value in self.values.all_mut::<W>() {
                *value = if self.is_boolean { value.xor(row) } else { value.plus(row) };
            }
        });
        self.values
    }

    /// Takes a step whose factor this party knows. `spare` is a buffer that one call hands on to the next.
    pub(crate) fn apply_factor(&mut self, by: &Permutation, step: FactorStep, spare: &mut Option<Numbers>) {
        let factor = by.factor(step.factor);
        let width = self.values.width();
        let reusable = spare.take().filter(|spare| spare.width() == width);
        let mut out = reusable.unwrap_or_else(|| Numbers::zero(1, by.rows(), width));
        if step.prefix_sum_first {
            self.prefix_sum();
        }
        with_word!(width, W => {
            let values = self.values.all_mut::<W>();
            if step.backward { scatter(out.all_mut(), values, factor) } else { gather(out.all_mut(), values, factor) }
        });
        *spare = Some(std::mem::replace(&mut self.values, out));
    }

    /// Undoes [`Column::load`] for the kept rows, which go into `slot` of shares that are otherwise zero.
    pub fn unload(columns: Vec<Column>, keep: Keep, components: usize, slot: usize) -> (Vec<Bits>, Vec<Numbers>) {
        let mut planes = Vec::new();
        let mut numbers = Vec::new();
        for column in columns {
            if column.is_boolean {
                planes.extend(column.kept_rows(keep, 1, 0).to_planes(0, components, slot));
            } else {
                numbers.push(column.kept_rows(keep, components, slot));
            }
        }
        (planes, numbers)
    }

    fn kept_rows(&self, keep: Keep, components: usize, slot: usize) -> Numbers {
        let mut kept = Numbers::zero(components, keep.rows(), self.values.width());
        with_word!(self.values.width(), W => {
            let all = self.values.component::<W>(0);
            let out = kept.component_mut::<W>(slot);
            match keep {
                Keep::Span { start, count } => out.copy_from_slice(&all[start..start + count]),
                Keep::Ends { count } => {
                    out.copy_from_slice(&all[all.len() - count..]);
                    if self.is_boolean { merge(out, all, W::xor) } else { merge(out, all, W::minus) }
                }
            }
        });
        kept
    }
}
