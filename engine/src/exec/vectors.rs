//! A party's shares of the nodes of a plan that runs in blocks, between its steps.

use std::ops::Range;
use std::sync::Arc;

use orq_circuit::{Kind, NodeId, Op};
use orq_mpc::blocks::{
    Blocked, NoticeReader, NoticeWriter, Portable, Rows, ShareVector, SharedRows, Space, computed, interleaved, joined,
    taken,
};
use orq_mpc::{Bits, Numbers, Result};
use orq_planner::Program;

use super::inputs::{Source, check_rows, parts_of};
use super::local::compute;
use super::run::Run;
use super::values::Value;
use super::views::read_plane;

/// The planner guarantees each node's kind, so a vector of another kind is a fault in this program and panics.
#[derive(Clone)]
pub enum Kept<'a> {
    Bits(SharedRows<'a, Bits>),
    Numbers(SharedRows<'a, Numbers>),
    /// A seed or a permutation, or nothing.
    Other(Value),
}

/// The blocks of a vector that is being made.
pub enum Blocks {
    Bits(Blocked<Bits>),
    Numbers(Blocked<Numbers>),
}

impl Blocks {
    pub fn new(space: &Space, value: Value) -> Result<Blocks> {
        Ok(match value {
            Value::Numbers(numbers) => Blocks::Numbers(space.keep(numbers)?),
            bits => Blocks::Bits(space.keep(bits.into_bits())?),
        })
    }

    pub fn append(&mut self, more: Blocks) {
        match (self, more) {
            (Blocks::Bits(blocks), Blocks::Bits(more)) => blocks.append(more),
            (Blocks::Numbers(blocks), Blocks::Numbers(more)) => blocks.append(more),
            _ => unreachable!("the blocks of a vector have one kind"),
        }
    }
}

impl Portable for Blocks {
    fn pack(self, notice: &mut NoticeWriter) {
        match self {
            Blocks::Bits(blocks) => notice.put((0u64, blocks)),
            Blocks::Numbers(blocks) => notice.put((1u64, blocks)),
        }
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Blocks> {
        Ok(if notice.take::<u64>()? == 0 { Blocks::Bits(notice.take()?) } else { Blocks::Numbers(notice.take()?) })
    }
}

impl From<Blocks> for Kept<'_> {
    fn from(blocks: Blocks) -> Self {
        match blocks {
            Blocks::Bits(blocks) => Kept::Bits(Arc::new(blocks)),
            Blocks::Numbers(blocks) => Kept::Numbers(Arc::new(blocks)),
        }
    }
}

impl<'a> Kept<'a> {
    pub const ABSENT: Kept<'static> = Kept::Other(Value::Absent);

    /// Gives some rows of a vector, or all of any other value.
    pub fn read(&self, rows: Range<usize>) -> Result<Value> {
        Ok(match self {
            Kept::Bits(bits) => bits.read(rows)?.into_owned().into(),
            Kept::Numbers(numbers) => numbers.read(rows)?.into_owned().into(),
            Kept::Other(value) => value.clone(),
        })
    }

    pub fn bits(&self) -> SharedRows<'a, Bits> {
        let Kept::Bits(bits) = self else { unreachable!("the node is not a plane") };
        bits.clone()
    }

    /// The numbers in a ring that is no wider than their own.
    pub fn numbers(&self, width: u32) -> SharedRows<'a, Numbers> {
        let Kept::Numbers(numbers) = self.clone() else { unreachable!("the node is not a number") };
        computed(numbers.row_count(), move |rows| Ok(numbers.read(rows)?.narrow(width)))
    }

    /// Makes some rows of a view once, and keeps them.
    pub fn copied(&self, space: &Space, rows: Range<usize>) -> Result<Blocks> {
        fn copy<T: ShareVector>(space: &Space, view: &dyn Rows<T>, rows: Range<usize>) -> Result<Blocked<T>> {
            space.build_in_order(rows, |rows| Ok(view.read(rows)?.into_owned()))
        }
        Ok(match self {
            Kept::Bits(view) => Blocks::Bits(copy(space, &**view, rows)?),
            Kept::Numbers(view) => Blocks::Numbers(copy(space, &**view, rows)?),
            Kept::Other(_) => unreachable!("only vectors are rearranged"),
        })
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Kept::Other(Value::Absent))
    }

    /// Makes the view that stands for an input, a public or random vector, or a rearrangement of others.
    pub fn view(run: &Run<'a>, id: NodeId, args: Vec<Kept<'a>>, block_rows: usize) -> Result<Kept<'a>> {
        let Run { program, layout, store, .. } = *run;
        let node = program.nodes.get(id);
        let mut parts = args;
        match node.op {
            Op::Take(_) | Op::Concat | Op::Interleave => {}
            Op::Input(input) => {
                let table = parts_of(store, input);
                check_rows(program, id, table.iter().map(|part| part.rows))?;
                for part in table {
                    let read = move |rows| Ok(Source::open(store, input, part)?.read(program, id, rows, layout)?);
                    parts.push(Kept::computed(program, id, part.rows, read));
                }
            }
            Op::StoredPlane { view, plane } => {
                let read = move |rows| Ok(read_plane(program, store, layout, view, plane, rows)?);
                return Ok(Kept::Bits(computed(node.rows, read)));
            }
            _ => {
                let seed = parts.first().map_or(Ok(Value::Absent), |seed| seed.read(0..0))?;
                let make = move |rows| Ok(compute(program, id, rows, |_| &seed, layout));
                return Ok(Kept::computed(program, id, node.rows, make));
            }
        }
        if node.kind == Kind::Bits {
            return Ok(Kept::Bits(rearranged(node.op, parts.iter().map(Kept::bits).collect(), block_rows)));
        }
        let parts = parts.iter().map(|part| part.numbers(program.width(id))).collect();
        Ok(Kept::Numbers(rearranged(node.op, parts, block_rows)))
    }

    fn computed(
        program: &Program,
        id: NodeId,
        rows: usize,
        make: impl Fn(Range<usize>) -> Result<Value> + Send + Sync + 'a,
    ) -> Kept<'a> {
        let width = program.width(id);
        match program.nodes.get(id).kind {
            Kind::Numbers => Kept::Numbers(computed(rows, move |rows| Ok(make(rows)?.numbers(width)))),
            _ => Kept::Bits(computed(rows, move |rows| Ok(make(rows)?.into_bits()))),
        }
    }
}

fn rearranged<'a, T: ShareVector>(op: Op, mut parts: Vec<SharedRows<'a, T>>, block_rows: usize) -> SharedRows<'a, T> {
    match op {
        Op::Take(pattern) => taken(parts.remove(0), pattern, block_rows),
        Op::Interleave => interleaved(parts.remove(0), parts.remove(0)),
        _ => joined(parts),
    }
}
