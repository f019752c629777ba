//! Expands a plan's inputs from the pieces that the owners have shared.

use std::ops::Range;
use std::sync::Arc;

use orq_circuit::{Input, InputVector, Kind, NodeId, Op};
use orq_error::{Error, Result};
use orq_mpc::blocks::Vector;
use orq_mpc::{Bits, Layout, Numbers, SharedInput};
use orq_planner::Program;
use rustc_hash::FxHashMap;

use super::pieces::Piece;
use super::store::Store;
use super::values::Value;

/// A part of a table that has rows.
#[derive(Clone, Copy)]
pub struct Part {
    place: usize,
    pub rows: usize,
    padded: bool,
}

/// One part's share of a piece.
pub struct Source {
    rows: usize,
    shares: Shares,
}

enum Shares {
    Shared(Arc<SharedInput>),
    /// These are the valid bits of a part with no padding.
    AllValid,
    Computed(Arc<[Bits]>),
}

fn misfit() -> Error {
    Error::failed("stored shares do not have the size that the plan expects")
}

pub fn parts_of(store: &dyn Store, input: Input) -> Vec<Part> {
    let parts = store.parts(input.table as usize).into_iter().enumerate();
    parts.map(|(place, (rows, padded))| Part { place, rows, padded }).filter(|part| part.rows > 0).collect()
}

/// Fails unless the parts have the rows of an input's node between them.
pub fn check_rows(program: &Program, id: NodeId, parts: impl Iterator<Item = usize>) -> Result {
    if parts.sum::<usize>() == program.nodes.get(id).rows { Ok(()) } else { Err(misfit()) }
}

impl Source {
    pub fn open(store: &dyn Store, input: Input, part: Part) -> Result<Source> {
        let table = input.table as usize;
        let (piece, _) = Piece::holding(input.part);
        let shares = if input.part == InputVector::Valid && !part.padded {
            Shares::AllValid
        } else if let Some(planes) = store.computed(table, piece) {
            Shares::Computed(planes)
        } else {
            Shares::Shared(store.piece(table, part.place, piece)?)
        };
        if matches!(&shares, Shares::Shared(shared) if shared.rows() != part.rows) {
            return Err(misfit());
        }
        Ok(Source { rows: part.rows, shares })
    }

    /// Expands some of the part's rows of an input's node.
    pub fn read(&self, program: &Program, id: NodeId, rows: Range<usize>, layout: Layout) -> Result<Value> {
        let node = program.nodes.get(id);
        let Op::Input(input) = node.op else { unreachable!("the node is not an input") };
        let (_, plane) = Piece::holding(input.part);
        Ok(match (&self.shares, node.kind) {
            (Shares::Shared(shared), Kind::Numbers) => shared.numbers(program.width(id), rows)?.into(),
            (_, Kind::Numbers) => return Err(misfit()),
            (Shares::Shared(shared), _) => shared.plane(plane, rows)?.into(),
            (Shares::AllValid, _) => Bits::constant(layout, rows.len(), true).into(),
            (Shares::Computed(planes), _) => planes[plane].slice(rows).into(),
        })
    }
}

/// The pieces that a plan reads, each held from the first of its planes that is needed to the last.
pub struct OpenPieces<'a> {
    store: &'a dyn Store,
    reads_left: FxHashMap<(u32, Piece), usize>,
    open: FxHashMap<(u32, Piece), Arc<[Source]>>,
}

impl<'a> OpenPieces<'a> {
    pub fn new(program: &Program, store: &'a dyn Store) -> OpenPieces<'a> {
        let mut reads_left = FxHashMap::default();
        for input in program.inputs() {
            *reads_left.entry((input.table, Piece::holding(input.part).0)).or_default() += 1;
        }
        OpenPieces { store, reads_left, open: FxHashMap::default() }
    }

    pub fn sources(&mut self, input: Input) -> Result<Arc<[Source]>> {
        let key = (input.table, Piece::holding(input.part).0);
        let open = |part| Source::open(self.store, input, part);
        let sources = match self.open.remove(&key) {
            Some(sources) => sources,
            None => parts_of(self.store, input).into_iter().map(open).collect::<Result<_>>()?,
        };
        let left = self.reads_left.entry(key).or_insert(1);
        *left -= 1;
        if *left > 0 {
            self.open.insert(key, sources.clone());
        }
        Ok(sources)
    }
}

/// Expands all rows of each part, and joins them.
pub fn expand(program: &Program, id: NodeId, sources: &[Source], layout: Layout) -> Result<Value> {
    check_rows(program, id, sources.iter().map(|source| source.rows))?;
    let mut parts = Vec::new();
    for source in sources {
        parts.push(source.read(program, id, 0..source.rows, layout)?);
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    if program.nodes.get(id).kind == Kind::Bits {
        return Ok(Bits::concat(&Vec::from_iter(parts.iter().map(Value::bits))).into());
    }
    let parts = Vec::from_iter(parts.iter().map(|part| part.numbers(program.width(id))));
    Ok(Numbers::concat(&Vec::from_iter(&parts)).into())
}
