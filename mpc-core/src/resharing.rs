//! Applies a secret permutation under the protocols in which all parties but one know each factor.
//!
//! After Laur, Willemson and Zhang, "Round-Efficient Oblivious Database Manipulation" (ISC 2011). The parties that know
//! a factor hold shares among themselves and apply it. Then they hand over to those that know the next. All that a
//! protocol adds is done row by row, so the same steps serve a whole column and a list of blocks.

use orq_cost::{Keep, Route};

use crate::bundle::BundleShape;
use crate::column::Column;
use crate::error::Result;
use crate::permutation::Permutation;
use crate::prg::Prg;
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
pub trait Resharing: Sync {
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
