//! Who holds each vector that a joint plan reads, and what a party keeps for the length of one query.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use orq_catalog::Table;
use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::Space;
use orq_mpc::{Bits, Form, Permutation, Protocol, SharedInput};
use orq_planner::{LivePart, MatchSide, MpcStage, Program, PublishStage, Purpose, QueryPlan, Stage};

use crate::exec::{Piece, SpreadOutcome, Store};

/// A table as far as agents hold it.
struct Entry {
    definition: Table,
    parts: Vec<LivePart>,
    /// Only a join that owners have formed has sides.
    sides: Vec<JoinSide>,
}

struct JoinSide {
    /// The sides before this one have so many columns.
    columns_before: usize,
    /// Each part of the join has its own agent for this side.
    agents: Vec<usize>,
}

/// All tables so far, which every member keeps alike.
pub(crate) struct Register(Vec<Entry>);

/// One piece that an agent shares.
pub(crate) struct Supply {
    pub table: usize,
    /// This is its place among the parts that agents hold.
    pub part: usize,
    pub side: usize,
    pub piece: Piece,
    /// This names the same piece by the agent's own columns.
    pub own_piece: Piece,
    pub from: LivePart,
    pub form: Form,
}

impl Register {
    pub fn new(plan: &QueryPlan) -> Register {
        let mut entries = Vec::new();
        for (table, parts) in plan.schema().tables.iter().zip(&plan.inputs().online.parts) {
            entries.push(Entry { definition: table.clone(), parts: parts.clone(), sides: Vec::new() });
        }
        Register(entries)
    }

    /// Gives the place of the table that the next stage makes.
    pub fn next(&self) -> usize {
        self.0.len()
    }

    /// Adds the tables that a stage has made, with the sizes that it opened.
    pub fn add(&mut self, stage: &Stage, opened: &[usize]) {
        let first = self.next();
        let part = |agent, rows| LivePart { agent, rows, padded: false };
        let mut add =
            |definition: &Table, parts, sides| self.0.push(Entry { definition: definition.clone(), parts, sides });
        match stage {
            Stage::Local(local) => add(local.work.definition(), local.parts.clone(), Vec::new()),
            Stage::Match(step) => {
                let [MatchSide { part: first, work }, MatchSide { part: second, .. }] = &step.sides;
                let sides = vec![
                    JoinSide { columns_before: 0, agents: vec![first.agent] },
                    JoinSide { columns_before: work.definition().columns.len() - 1, agents: vec![second.agent] },
                ];
                add(&step.definition, vec![part(first.agent, step.padded_to.unwrap_or(0))], sides);
            }
            Stage::Publish(step @ PublishStage { joined: Some(definition), .. }) => {
                let blocks = step.blocks();
                let mut columns_before = 0;
                let mut sides = Vec::new();
                for (at, side) in step.sides.iter().enumerate() {
                    let agents = blocks.iter().map(|parts| side.parts[parts[at]].agent).collect();
                    sides.push(JoinSide { columns_before, agents });
                    columns_before += side.work.definition().columns.len() - 1;
                }
                let parts = sides[0].agents.iter().map(|&agent| part(agent, 0)).collect();
                add(definition, parts, sides);
            }
            Stage::Publish(step) => {
                for side in step.sides.iter() {
                    add(side.work.definition(), side.parts.clone(), Vec::new());
                }
            }
            Stage::Mpc(MpcStage { purpose: Purpose::Keep(definition, _), .. }) => {
                add(definition, Vec::new(), Vec::new())
            }
            Stage::Mpc(_) => {}
        }
        let parts = self.0[first..].iter_mut().flat_map(|entry| &mut entry.parts);
        for (part, &rows) in parts.zip(opened) {
            part.rows = rows;
        }
    }

    /// Lists what agents share for a stage, in the order in which they do.
    pub fn supplies(&self, stage: &MpcStage) -> Vec<Supply> {
        let mut read = BTreeSet::new();
        for input in stage.inputs().iter() {
            read.insert((input.table as usize, Piece::holding(input.part).0));
        }
        let mut supplies = Vec::new();
        for (table, piece) in read {
            let Entry { definition, parts, sides } = &self.0[table];
            let (column, remake): (usize, fn(usize) -> Piece) = match piece {
                Piece::Codes(column) => (column, Piece::Codes),
                Piece::Nulls(column) => (column, Piece::Nulls),
                Piece::Numbers(column) => (column, Piece::Numbers),
                Piece::Valid => (0, |_| Piece::Valid),
            };
            let side = sides.iter().rposition(|side| side.columns_before < column).unwrap_or(0);
            let has_piece = |part: &LivePart| part.rows > 0 && (part.padded || piece != Piece::Valid);
            for (part, &from) in parts.iter().enumerate().filter(|(_, part)| has_piece(part)) {
                let (own_piece, from) = match sides.get(side) {
                    Some(JoinSide { columns_before, agents }) => {
                        (remake(column - columns_before), LivePart { agent: agents[part], ..from })
                    }
                    None => (piece, from),
                };
                supplies.push(Supply { table, part, side, piece, own_piece, from, form: piece.form(definition) });
            }
        }
        supplies
    }
}

/// A table that the parties have computed in an earlier stage.
pub(crate) struct KeptTable {
    pub rows: usize,
    pub pieces: BTreeMap<Piece, Arc<[Bits]>>,
}

/// A party's store, with what one query adds to it.
pub(crate) struct Held<'a> {
    store: &'a dyn Store,
    /// Each table of the schema has the parts that the store holds. One that the plan does not read has no rows here.
    uploads: Vec<Vec<(usize, bool)>>,
    pub register: Register,
    pub pieces: BTreeMap<(usize, usize, Piece), Arc<SharedInput>>,
    pub kept: BTreeMap<usize, KeptTable>,
    /// A later stage may load what this one sorts. The last stage's permutations are not held, so that they are freed.
    pub has_later_stage: bool,
    permutations: Mutex<BTreeMap<Fingerprint, Arc<Permutation>>>,
}

impl<'a> Held<'a> {
    pub fn new(store: &'a dyn Store, plan: &QueryPlan) -> Held<'a> {
        let mut uploads = Vec::new();
        for (table, planned) in plan.inputs().parts.iter().enumerate() {
            let mut parts = store.parts(table);
            for (part, _) in parts.iter_mut().zip(&planned.parts).filter(|(_, planned)| planned.rows == 0) {
                *part = (0, false);
            }
            uploads.push(parts);
        }
        Held {
            store,
            uploads,
            register: Register::new(plan),
            pieces: BTreeMap::new(),
            kept: BTreeMap::new(),
            has_later_stage: true,
            permutations: Mutex::default(),
        }
    }

    pub fn permutations(&self) -> MutexGuard<'_, BTreeMap<Fingerprint, Arc<Permutation>>> {
        lock(&self.permutations)
    }

    fn uploads(&self, table: usize) -> &[(usize, bool)] {
        self.uploads.get(table).map_or(&[], Vec::as_slice)
    }
}

impl Store for Held<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        let live = self.register.0[table].parts.iter().map(|part| (part.rows, part.padded));
        self.uploads(table)
            .iter()
            .copied()
            .chain(live)
            .chain(self.kept.get(&table).map(|kept| (kept.rows, false)))
            .collect()
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        let Some(live) = part.checked_sub(self.uploads(table).len()) else {
            return self.store.piece(table, part, piece);
        };
        self.pieces
            .get(&(table, live, piece))
            .cloned()
            .ok_or_else(|| Error::failed("an owner has not shared what a plan reads"))
    }

    fn computed(&self, table: usize, piece: Piece) -> Option<Arc<[Bits]>> {
        self.kept.get(&table)?.pieces.get(&piece).cloned()
    }

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        let Some(held) = self.permutations().get(name).cloned() else { return self.store.permutation(name, space) };
        Ok(Arc::new(held.suited_to(space)?))
    }

    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>> {
        self.store.order(order, space)
    }

    /// An agent's rows may change at any time, so only a permutation of uploads outlasts the query.
    fn keep(&self, name: Fingerprint, tables: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        if tables
            .iter()
            .all(|&LeadingRows { table, .. }| table < self.uploads.len() && self.register.0[table].parts.is_empty())
        {
            self.store.keep(name, tables, permutation)?;
        }
        if self.has_later_stage {
            self.permutations().insert(name, permutation.clone());
        }
        Ok(())
    }

    fn view_bytes(&self, name: &Fingerprint, range: Range<usize>) -> Result<Vec<u8>> {
        self.store.view_bytes(name, range)
    }

    fn keep_view(&self, name: Fingerprint, tables: &[LeadingRows], planes: &[&[u8]]) -> Result {
        self.store.keep_view(name, tables, planes)
    }

    fn temp_dir(&self) -> &Path {
        self.store.temp_dir()
    }

    fn follow_at_sites(&self, program: &Program, protocol: &mut dyn Protocol) -> Result<SpreadOutcome> {
        self.store.follow_at_sites(program, protocol)
    }
}
