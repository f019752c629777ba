//! Takes one column through a secret permutation, a block or a chunk at a time.

use std::ops::Range;
use std::sync::Arc;

use orq_cost::{Keep, Route};

use crate::blocks::{
    Blocked, NoticeReader, NoticeWriter, Portable, Rows, SharedRows, Space, Vector, computed, joined, read_each, refs,
    scatter, scatter_each,
};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::factor::Factor;
use crate::permutation::{FactorStep, Permutation};
use crate::protocol::Protocol;
use crate::resharing::{PayloadShape, Resharing, known_factors};
use crate::share::word::word_bytes;
use crate::share::{Bits, Numbers};

/// Resharing a chunk takes about this many times one component's size, for each component.
const COPIES: usize = 4;

/// Planes and numbers after a permutation.
#[derive(Default)]
pub struct Permuted {
    pub planes: Vec<Blocked<Bits>>,
    pub numbers: Vec<Blocked<Numbers>>,
}

/// One pass of one column. The column is up to 64 planes, or one vector of numbers.
pub(crate) struct BlockedPass<'a> {
    pub space: &'a Space<'a>,
    pub by: &'a Permutation,
    pub planes: &'a [&'a dyn Rows<Bits>],
    pub numbers: &'a [&'a dyn Rows<Numbers>],
}

/// The components of a column that this party holds. An outsider has none.
type Held = Vec<SharedRows<'static, Numbers>>;

/// Applies the factors of a permutation to one column.
struct Mover<'a> {
    space: &'a Space<'a>,
    by: &'a Permutation,
    is_boolean: bool,
    /// The bytes of one row in all components.
    row_bytes: usize,
}

pub(crate) fn resharing(protocol: &mut dyn Protocol) -> Result<&mut dyn Resharing> {
    protocol.resharing().ok_or(Error::Misuse("this protocol permutes only whole columns"))
}

impl BlockedPass<'_> {
    pub fn run(self, protocol: &mut dyn Protocol, route: Route, keep: Keep) -> Result<Permuted> {
        let BlockedPass { space, by, planes, numbers } = self;
        let rows = by.rows();
        let components = protocol.layout().components();
        let loader = resharing(protocol)?;
        let steps = by.steps(&known_factors(loader, rows), route, keep)?;
        let outsiders = loader.outsiders(rows);
        let widths = Vec::from_iter(read_each(numbers, 0..0)?.iter().map(|share| share.width()));
        let shape = |rows: usize| PayloadShape { rows, planes: planes.len(), widths: &widths };
        let word = word_bytes(widths.first().copied().unwrap_or(planes.len() as u32));
        let mover = Mover { space, by, is_boolean: !planes.is_empty(), row_bytes: word * components };
        // An inverse that is made on the way would need the memory that the column then has.
        for step in &steps {
            mover.targets(step)?;
        }
        // Between two steps, the column stays in memory if there is room for it and for the next step's window.
        let scratch = space.for_scratch(2 * (rows * word * (components - 1).max(1)) as u64);

        let mut held = Held::new();
        let first_outsider = outsiders[steps[0].factor];
        if loader.hidden_from(first_outsider).is_some() {
            let loader = &*loader;
            held = shared(scratch.build_each(rows, |block| {
                let planes = read_each(planes, block.clone())?;
                let numbers = read_each(numbers, block)?;
                Ok(values_of(loader.load(first_outsider, &refs(&planes), &refs(&numbers))))
            })?);
        }
        for (step, next) in steps.iter().zip(&steps[1..]) {
            let joiner = outsiders[step.factor];
            let leaver = outsiders[next.factor];
            let parts = mover.apply(protocol, step, held, 0..rows, |protocol, rows, mut columns| {
                if joiner != leaver {
                    columns = protocol.hand_over(joiner, leaver, columns, shape(rows))?;
                }
                let mut totals = Vec::new();
                if next.prefix_sum_first {
                    for column in &mut columns {
                        column.prefix_sum();
                        totals.push(column.values.slice(rows - 1..rows));
                    }
                }
                Ok((scratch.keep_each(values_of(columns))?, totals))
            })?;
            held = if next.prefix_sum_first {
                mover.with_carries(parts)
            } else {
                shared(Blocked::join_each(parts.into_iter().map(|(columns, _)| columns)))
            };
        }

        let last = &steps[steps.len() - 1];
        let unload = |protocol: &mut dyn Resharing, rows: usize, columns: Vec<Column>, keep: Keep| {
            let (planes, numbers) = protocol.unload(outsiders[last.factor], columns, keep, shape(rows))?;
            Ok((space.keep_each(planes)?, space.keep_each(numbers)?))
        };
        let parts = match keep {
            Keep::Span { start, count } => {
                mover.apply(protocol, last, held, start..start + count, |protocol, rows, columns| {
                    unload(protocol, rows, columns, Keep::all(rows))
                })?
            }
            Keep::Ends { count } => {
                let all = mover.moved(&scratch, last, held, 0..rows)?;
                mover.for_chunks(protocol, count, |protocol, first| {
                    let mut columns = Vec::new();
                    for component in &all {
                        let last = component.read(rows - count + first.start..rows - count + first.end)?;
                        columns.push(mover.column(Numbers::concat(&[&*component.read(first.clone())?, &*last])));
                    }
                    unload(protocol, 2 * first.len(), columns, Keep::Ends { count: first.len() })
                })?
            }
        };
        let (planes, numbers): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Ok(Permuted { planes: Blocked::join_each(planes), numbers: Blocked::join_each(numbers) })
    }
}

impl Mover<'_> {
    fn column(&self, values: Numbers) -> Column {
        Column { values, is_boolean: self.is_boolean }
    }

    /// Gives the row to which a step takes each row, unless this party is its outsider.
    fn targets(&self, step: &FactorStep) -> Result<Option<&dyn Rows<Vec<u32>>>> {
        match &self.by.factors()[step.factor] {
            Some(Factor::Blocked(factor)) => factor.targets(self.space, step.backward).map(Some),
            Some(Factor::Whole(_)) => Err(Error::Misuse("the permutation is whole")),
            None => Ok(None),
        }
    }

    /// Gives the wanted rows after a step, in the components that this party has.
    fn moved(
        &self,
        space: &Space,
        step: &FactorStep,
        held: Held,
        wanted: Range<usize>,
    ) -> Result<Vec<Blocked<Numbers>>> {
        match self.targets(step)? {
            Some(targets) => scatter_each(space, targets, held, wanted, |columns| columns),
            None => Ok(Vec::new()),
        }
    }

    /// Gives `take` the wanted rows after a step, a part at a time: its rows, and the columns that this party has of it.
    fn apply<Done: Portable>(
        &self,
        protocol: &mut dyn Protocol,
        step: &FactorStep,
        held: Held,
        wanted: Range<usize>,
        take: impl Fn(&mut dyn Resharing, usize, Vec<Column>) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        // In one process, each block goes on as it leaves its window, and is not kept in between.
        if !self.space.workspace.is_spread
            && let Some(targets) = self.targets(step)?
        {
            let protocol = resharing(protocol)?;
            let mut done = Vec::new();
            scatter(self.space, targets, held, wanted, |block| {
                let rows = block[0].rows();
                done.push(take(protocol, rows, block.into_iter().map(|values| self.column(values)).collect())?);
                Ok(())
            })?;
            return Ok(done);
        }
        let moved = self.moved(self.space, step, held, wanted.clone())?;
        self.for_chunks(protocol, wanted.len(), |protocol, rows| {
            let mut columns = Vec::new();
            for component in &moved {
                columns.push(self.column(component.read(rows.clone())?.into_owned()));
            }
            take(protocol, rows.len(), columns)
        })
    }

    /// Goes through rows on all lanes if the plan is spread, and else block after block.
    fn for_chunks<Done: Portable>(
        &self,
        protocol: &mut dyn Protocol,
        rows: usize,
        work: impl Fn(&mut dyn Resharing, Range<usize>) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        let space = self.space;
        let work = |protocol: &mut dyn Protocol, rows| work(resharing(protocol)?, rows);
        if space.workspace.is_spread {
            return space.on_lanes(protocol, space.chunks(rows, COPIES * self.row_bytes), work);
        }
        space.workspace.blocks(0..rows).into_iter().map(|block| work(protocol, block)).collect()
    }

    /// Joins parts that have each been summed alone, with their totals. Those of the parts before are added on reading.
    fn with_carries(&self, parts: Vec<(Vec<Blocked<Numbers>>, Vec<Numbers>)>) -> Held {
        let is_boolean = self.is_boolean;
        let mut carries = Vec::from_iter(parts[0].1.iter().map(|total| total.zeros(1)));
        let mut views = vec![Vec::new(); carries.len()];
        for (sums, totals) in parts {
            for (component, (sums, total)) in sums.into_iter().zip(totals).enumerate() {
                let next = self.column(total).plus_row(&carries[component]);
                let carry = std::mem::replace(&mut carries[component], next);
                views[component].push(computed(sums.row_count(), move |rows| {
                    Ok(Column { values: sums.read(rows)?.into_owned(), is_boolean }.plus_row(&carry))
                }));
            }
        }
        views.into_iter().map(joined).collect()
    }
}

fn values_of(columns: Vec<Column>) -> Vec<Numbers> {
    columns.into_iter().map(|column| column.values).collect()
}

fn shared(components: Vec<Blocked<Numbers>>) -> Held {
    components.into_iter().map(|component| Arc::new(component) as SharedRows<Numbers>).collect()
}

impl Portable for Permuted {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(self.planes);
        notice.put(self.numbers);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Permuted> {
        Ok(Permuted { planes: notice.take()?, numbers: notice.take()? })
    }
}
