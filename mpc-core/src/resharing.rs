//! Applies a secret permutation under the protocols in which all parties but one know each factor.
//!
//! After Laur, Willemson and Zhang, "Round-Efficient Oblivious Database Manipulation" (ISC 2011). The parties that know
//! a factor hold shares among themselves and apply it. Then they hand over to those that know the next. All that a
//! protocol adds is done row by row, so the same steps serve a whole column and a list of blocks.

use std::ops::Range;
use std::sync::Arc;

use orq_cost::{Keep, Route};

use crate::blocks::{Blocked, Rows, SharedRows, Space, Vector, read_each, refs, scatter};
use crate::bundle::BundleShape;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::factor::Factor;
use crate::permutation::{FactorStep, Permutation};
use crate::prg::Prg;
use crate::share::word::word_bytes;
use crate::share::{Bits, Numbers};

/// The public sizes of what a permutation moves.
#[derive(Clone, Copy)]
pub struct PayloadShape<'a> {
    pub rows: usize,
    pub planes: usize,
    pub widths: &'a [u32],
}

impl PayloadShape<'_> {
    pub(crate) fn row_words(self) -> BundleShape {
        BundleShape::row_words(self.rows, self.planes, self.widths)
    }
}

/// A protocol's part in a permutation. The party that does not know a factor is its *outsider*, and holds no columns
/// while that factor is applied.
pub trait Resharing {
    /// Lists the outsider of each factor of a permutation of so many rows.
    fn outsiders(&self, rows: usize) -> Vec<usize>;

    /// Returns the PRG that all parties but `outsider` have, unless this is that party.
    fn hidden_from(&mut self, outsider: usize) -> Option<&mut Prg>;

    /// Turns shares into columns that are shared among the parties other than `outsider`, with no message.
    fn load(&self, outsider: usize, planes: &[&Bits], numbers: &[&Numbers]) -> Vec<Column>;

    /// Shares the columns anew, so that the last outsider joins and another party leaves.
    fn hand_over(
        &mut self,
        joiner: usize,
        leaver: usize,
        held: Vec<Column>,
        shape: PayloadShape,
    ) -> Result<Vec<Column>>;

    /// Shares the kept rows of the columns among all parties again.
    fn unload(
        &mut self,
        outsider: usize,
        held: Vec<Column>,
        keep: Keep,
        shape: PayloadShape,
    ) -> Result<(Vec<Bits>, Vec<Numbers>)>;
}

/// Marks the factors that this party knows.
pub(crate) fn known_factors(protocol: &mut dyn Resharing, rows: usize) -> Vec<bool> {
    protocol.outsiders(rows).into_iter().map(|outsider| protocol.hidden_from(outsider).is_some()).collect()
}

/// Has `draw` make each factor that this party knows, from the PRG of those that know it.
pub(crate) fn draw_factors<T>(
    protocol: &mut dyn Resharing,
    rows: usize,
    draw: impl Fn(&mut Prg) -> T,
) -> Vec<Option<T>> {
    protocol.outsiders(rows).into_iter().map(|outsider| protocol.hidden_from(outsider).map(&draw)).collect()
}

pub(crate) fn permute_whole(
    protocol: &mut dyn Resharing,
    by: &Permutation,
    route: Route,
    keep: Keep,
    planes: &[&Bits],
    numbers: &[&Numbers],
) -> Result<(Vec<Bits>, Vec<Numbers>)> {
    let rows = by.rows();
    let steps = by.checked_steps(&known_factors(protocol, rows), route, keep, planes, numbers)?;
    let outsiders = protocol.outsiders(rows);
    let widths = Vec::from_iter(numbers.iter().map(|share| share.width()));
    let shape = PayloadShape { rows, planes: planes.len(), widths: &widths };

    let mut idle = outsiders[steps[0].factor];
    let mut held = protocol.load(idle, planes, numbers);
    let mut spare = None;
    for step in steps {
        let leaver = outsiders[step.factor];
        if leaver != idle {
            held = protocol.hand_over(idle, leaver, held, shape)?;
            idle = leaver;
        }
        for column in &mut held {
            column.apply_factor(by, step, &mut spare);
        }
    }
    drop(spare);
    protocol.unload(idle, held, keep, shape)
}

/// Planes and numbers after a permutation.
#[derive(Default)]
pub struct Permuted {
    pub planes: Vec<Blocked<Bits>>,
    pub numbers: Vec<Blocked<Numbers>>,
}

/// One pass of one column through a permutation in blocks. The column is up to 64 planes, or one vector of numbers.
pub(crate) struct BlockedPass<'a> {
    pub protocol: &'a mut dyn Resharing,
    pub space: &'a Space<'a>,
    pub by: &'a Permutation,
    pub planes: &'a [&'a dyn Rows<Bits>],
    pub numbers: &'a [&'a dyn Rows<Numbers>],
}

/// The components of a column that this party holds. An outsider has none.
type Held = Vec<Blocked<Numbers>>;

impl BlockedPass<'_> {
    pub fn run(self, route: Route, keep: Keep) -> Result<Permuted> {
        let BlockedPass { protocol, space, by, planes, numbers } = self;
        let rows = by.rows();
        let steps = by.steps(&known_factors(protocol, rows), route, keep)?;
        let outsiders = protocol.outsiders(rows);
        let widths = Vec::from_iter(read_each(numbers, 0..0)?.iter().map(|share| share.width()));
        let shape = |rows: usize| PayloadShape { rows, planes: planes.len(), widths: &widths };
        let is_boolean = !planes.is_empty();
        let mover = Mover { space, by, is_boolean };
        // An inverse that is made on the way would need the memory that the column then has.
        for step in &steps {
            mover.targets(step)?;
        }
        // Between two steps, the column stays in memory if there is room for it and for the next step's window.
        let word = word_bytes(widths.first().copied().unwrap_or(planes.len() as u32));
        let keep_columns = |held: &mut Held, columns: Vec<Column>| {
            let scratch = space.for_scratch(2 * (rows * word * columns.len()) as u64);
            Blocked::append_each(held, scratch.keep_each(columns.into_iter().map(|column| column.values))?);
            Ok(())
        };

        let mut held = Held::new();
        let first_outsider = outsiders[steps[0].factor];
        if protocol.hidden_from(first_outsider).is_some() {
            for block in space.workspace.blocks(0..rows) {
                let planes = read_each(planes, block.clone())?;
                let numbers = read_each(numbers, block)?;
                keep_columns(&mut held, protocol.load(first_outsider, &refs(&planes), &refs(&numbers)))?;
            }
        }
        for (step, next) in steps.iter().zip(&steps[1..]) {
            let joiner = outsiders[step.factor];
            let leaver = outsiders[next.factor];
            let mut carries = Vec::new();
            mover.apply(step, std::mem::take(&mut held), 0..rows, |rows, mut columns| {
                if joiner != leaver {
                    columns = protocol.hand_over(joiner, leaver, columns, shape(rows))?;
                }
                if next.prefix_sum_first {
                    continue_prefix_sums(&mut columns, &mut carries);
                }
                keep_columns(&mut held, columns)
            })?;
        }

        let last = &steps[steps.len() - 1];
        let mut moved = Permuted::default();
        let mut unload = |rows: usize, columns: Vec<Column>, keep: Keep| {
            let (planes, numbers) = protocol.unload(outsiders[last.factor], columns, keep, shape(rows))?;
            Blocked::append_each(&mut moved.planes, space.keep_each(planes)?);
            Blocked::append_each(&mut moved.numbers, space.keep_each(numbers)?);
            Ok(())
        };
        match keep {
            Keep::Span { start, count } => {
                mover
                    .apply(last, held, start..start + count, |rows, columns| unload(rows, columns, Keep::all(rows)))?;
            }
            Keep::Ends { count } => {
                let mut all = Held::new();
                mover.apply(last, held, 0..rows, |_, columns| keep_columns(&mut all, columns))?;
                for first in space.workspace.blocks(0..count) {
                    let mut columns = Vec::new();
                    for component in &all {
                        let last = component.read(rows - count + first.start..rows - count + first.end)?;
                        let values = Numbers::concat(&[&*component.read(first.clone())?, &*last]);
                        columns.push(Column { values, is_boolean });
                    }
                    unload(2 * first.len(), columns, Keep::Ends { count: first.len() })?;
                }
            }
        }
        Ok(moved)
    }
}

/// Applies the factors of a permutation to one column.
struct Mover<'a> {
    space: &'a Space<'a>,
    by: &'a Permutation,
    is_boolean: bool,
}

impl Mover<'_> {
    /// Gives the row to which a step takes each row, unless this party is its outsider.
    fn targets(&self, step: &FactorStep) -> Result<Option<&dyn Rows<Vec<u32>>>> {
        match &self.by.factors()[step.factor] {
            Some(Factor::Blocked(factor)) => factor.targets(self.space, step.backward).map(Some),
            Some(Factor::Whole(_)) => Err(Error::Misuse("the permutation is whole")),
            None => Ok(None),
        }
    }

    /// Gives `take` each block of the wanted rows after the step: its rows, and the columns that this party has of it.
    fn apply(
        &self,
        step: &FactorStep,
        held: Held,
        wanted: Range<usize>,
        mut take: impl FnMut(usize, Vec<Column>) -> Result<()>,
    ) -> Result<()> {
        let Some(targets) = self.targets(step)? else {
            for block in self.space.workspace.blocks(wanted) {
                take(block.len(), Vec::new())?;
            }
            return Ok(());
        };
        let components = held.into_iter().map(|component| Arc::new(component) as SharedRows<Numbers>).collect();
        scatter(self.space, targets, components, wanted, |block| {
            let rows = block[0].rows();
            take(rows, block.into_iter().map(|values| Column { values, is_boolean: self.is_boolean }).collect())
        })
    }
}

/// Takes the prefix sums of one block of each column. `carries` has the last row of each one's block before.
fn continue_prefix_sums(columns: &mut [Column], carries: &mut Vec<Numbers>) {
    for (column, carry) in columns.iter_mut().zip(&*carries) {
        column.carry_in(carry);
    }
    carries.clear();
    for column in columns {
        column.prefix_sum();
        let rows = column.values.rows();
        carries.push(column.values.slice(rows - 1..rows));
    }
}
