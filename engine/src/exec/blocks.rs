//! Follows a program's plan in blocks, for vectors that do not fit the memory.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ethnum::U256;
use orq_circuit::{Kind, NodeId, Op};
use orq_cost::{SortAlgorithm, SortShape};
use orq_error::{Result, lock};
use orq_mpc::blocks::{Blocked, Site, Space, Vector, borrowed};
use orq_mpc::{Numbers, Payload, Permutation, Protocol, permutation_from_destinations, permute_in, sort_in};
use orq_planner::{BatchKind, BlockPlan, BlockStep, BlockWork, Pipeline};
use orq_spill::TempFile;
use rustc_hash::FxHashMap;

use super::batch;
use super::memory::check_disk;
use super::pipeline::{PipelineRun, Totals};
use super::run::{Run, internal, timed};
use super::values::Value;
use super::vectors::{Blocks, Kept};

/// Workers look so many steps ahead for copies that they can make together.
const COPY_LOOKAHEAD: usize = 4096;

struct Party<'run, 'env> {
    run: &'run mut Run<'env>,
    space: &'run Space<'run>,
    values: Vec<Kept<'env>>,
}

/// Gives the program's outputs, unless they are another site's to give. Whatever has been spilled is gone when this
/// returns.
pub(super) fn follow(
    run: &mut Run,
    plan: &BlockPlan,
    protocol: &mut dyn Protocol,
    site: Option<&Site>,
) -> Result<Vec<Value>> {
    let Run { program, store, watcher, .. } = *run;
    let failed = |error: &orq_mpc::Error| watcher.failed(&error.clone().into());
    let space = &Space::new(plan.workspace, site, Box::new(TempFile::in_folder(store.temp_dir())), &failed);
    // A stage may have been sized only as the query ran, and other jobs may have taken room since it was admitted.
    check_disk(store.temp_dir(), space.own_part(program.disk), "this plan")?;
    let mut party = Party { run, space, values: vec![Kept::ABSENT; program.nodes.count()] };
    for (place, step) in plan.steps.iter().enumerate() {
        match step.work {
            BlockWork::View(id) => party.values[id.index()] = party.view(id)?,
            BlockWork::Copy(id) if party.values[id.index()].is_absent() => party.copy(&plan.steps[place..])?,
            BlockWork::Copy(_) => {}
            BlockWork::RunningSum(id) => party.values[id.index()] = party.running_sum(id)?.into(),
            BlockWork::Load(id) => {
                party.values[id.index()] = Kept::Other(Value::Permutation(party.run.load(id, space)?))
            }
            BlockWork::Batch(batch) => party.run_batch(protocol, batch)?,
            BlockWork::Pipeline(ref pipeline) => party.run_pipeline(protocol, pipeline)?,
        }
        for id in &step.frees {
            party.values[id.index()] = Kept::ABSENT;
        }
    }
    let mut outputs = Vec::new();
    if site.is_none_or(|site| site.lanes.start == 0) {
        for &id in &program.outputs {
            outputs.push(party.values[id.index()].read(0..program.nodes.get(id).rows)?);
        }
    }
    // No worker leaves while another may still read its rows.
    space.gather(())?;
    Ok(outputs)
}

impl<'env> Party<'_, 'env> {
    fn arg(&self, id: NodeId, place: usize) -> &Kept<'env> {
        &self.values[self.run.program.args(id)[place].index()]
    }

    fn view(&self, id: NodeId) -> Result<Kept<'env>> {
        let args = self.run.program.args(id).iter().map(|arg| self.values[arg.index()].clone()).collect();
        Ok(Kept::view(self.run, id, args, self.space.workspace.block_rows)?)
    }

    /// Makes the copy of the first step. Workers meet after each step, so they also make those that follow and are ready.
    fn copy(&mut self, steps: &[BlockStep]) -> Result {
        let space = self.space;
        let program = self.run.program;
        let lanes = if space.has_workers() { space.workspace.lanes } else { 1 };
        let mut hands = vec![Vec::new(); lanes];
        for step in steps.iter().take(if space.has_workers() { COPY_LOOKAHEAD } else { 1 }) {
            let id = match step.work {
                BlockWork::Copy(id) => id,
                BlockWork::View(_) => continue,
                _ => break,
            };
            let is_there = |id: &NodeId| !self.values[id.index()].is_absent();
            if !is_there(&id) && program.args(id).iter().all(is_there) {
                let view = self.view(id)?;
                let stretches = space.stretches(program.nodes.get(id).rows);
                for (place, stretch) in stretches.iter().enumerate() {
                    hands[place * lanes / stretches.len()].push((id.index(), view.clone(), stretch.clone()));
                }
            }
        }
        let copies = space.on_workers(hands, |hand| {
            hand.into_iter().map(|(node, view, rows)| Ok((node, view.copied(space, rows)?))).collect()
        })?;
        self.keep_joined(copies);
        Ok(())
    }

    /// Joins the parts of each node in their order. The nodes go by their indexes.
    fn keep_joined(&mut self, parts: Vec<Vec<(usize, Blocks)>>) {
        let mut kept: FxHashMap<usize, Blocks> = FxHashMap::default();
        for (node, part) in parts.into_iter().flatten() {
            match kept.entry(node) {
                Entry::Occupied(mut blocks) => blocks.get_mut().append(part),
                Entry::Vacant(place) => _ = place.insert(part),
            }
        }
        for (node, blocks) in kept {
            self.values[node] = blocks.into();
        }
    }

    /// Each block starts from the last row of the one before. Workers first learn the totals of each other's rows.
    fn running_sum(&self, id: NodeId) -> Result<Blocks> {
        let space = self.space;
        let width = self.run.program.width(id);
        let terms = self.arg(id, 0).numbers(width);
        let zero = Numbers::constant(self.run.layout, 1, width, U256::ZERO);
        let stretches = space.stretches(terms.row_count());
        let is_last = |stretch: &Range<usize>| stretch.end == terms.row_count();
        let totals = space.on_workers(stretches.clone(), |stretch| {
            let mut total = zero.clone();
            if !is_last(&stretch) {
                for rows in space.workspace.blocks(stretch) {
                    total = total.add(&terms.read(rows)?.total());
                }
            }
            Ok(total)
        })?;
        let mut before = zero.clone();
        let mut tasks = Vec::new();
        for (stretch, total) in stretches.into_iter().zip(totals) {
            tasks.push((stretch, before.clone()));
            before = before.add(&total);
        }
        let sums = space.on_workers(tasks, |(stretch, mut carry)| {
            space.build_in_order(stretch, |rows| {
                let sums = terms.read(rows)?.prefix_sum_from(&carry);
                carry = sums.slice(sums.rows().saturating_sub(1)..sums.rows());
                Ok(sums)
            })
        })?;
        Ok(Blocks::Numbers(Blocked::join(sums)))
    }

    fn run_pipeline(&mut self, protocol: &mut dyn Protocol, pipeline: &Pipeline) -> Result {
        let space = self.space;
        let program = self.run.program;
        let totals = Mutex::default();
        let chunks = &space.workspace.chunks(pipeline.rows, pipeline.chunk_rows);
        let run = PipelineRun { program, pipeline, space, chunks, earlier: &self.values, totals: &totals };
        let places = Vec::from_iter(0..chunks.len());
        let chunks = space.on_lanes(protocol, places, |protocol, place| run.run(protocol, place))?;
        self.keep_joined(chunks);
        let mut all = Totals::default();
        for own in space.gather::<Totals>(std::mem::take(&mut lock(&totals)))? {
            all.add(own);
        }
        for (node, sum) in all.sums {
            self.values[node] = Blocks::new(space, sum)?.into();
        }
        for (batch, spent) in all.batches {
            self.run.complete(batch, spent);
        }
        Ok(())
    }

    fn run_batch(&mut self, protocol: &mut dyn Protocol, index: usize) -> Result {
        let program = self.run.program;
        let batch = &program.batches[index];
        let first = batch.nodes[0];
        let (values, spent) = timed(protocol, |protocol| match program.nodes.get(first).op {
            Op::ApplyPermutation(..) => self.permute(protocol, &batch.nodes),
            Op::Sort(shape) => {
                let permutation = Arc::new(self.sort(protocol, first, shape)?);
                self.run.offer(first, &permutation)?;
                Ok(vec![Kept::Other(Value::Permutation(permutation))])
            }
            _ => {
                let draw = |protocol: &mut dyn Protocol| batch::run(protocol, program, batch.kind, &batch.nodes, &[]);
                // A secret seed takes no message, so every worker draws it for itself.
                let seeds = match batch.kind {
                    BatchKind::SecretSeed => draw(protocol)?,
                    _ => self.space.on_one_lane(protocol, |protocol, _| draw(protocol))?,
                };
                Ok(seeds.into_iter().map(Kept::Other).collect())
            }
        })?;
        for (id, value) in batch.nodes.iter().zip(values) {
            self.values[id.index()] = value;
        }
        self.run.complete(index, spent);
        Ok(())
    }

    fn sort(&self, protocol: &mut dyn Protocol, id: NodeId, shape: SortShape) -> Result<Permutation> {
        if shape.algorithm == SortAlgorithm::Destinations {
            let destinations = self.arg(id, 0).numbers(shape.key_bits as u32);
            return Ok(permutation_from_destinations(protocol, self.space, destinations)?);
        }
        let key = Vec::from_iter(self.run.program.args(id).iter().map(|arg| self.values[arg.index()].bits()));
        Ok(sort_in(protocol, self.space, &shape, &borrowed(&key))?)
    }

    /// Computes nodes that all apply one permutation by one route.
    fn permute(&self, protocol: &mut dyn Protocol, nodes: &[NodeId]) -> Result<Vec<Kept<'env>>> {
        let program = self.run.program;
        let Op::ApplyPermutation(route, keep) = program.nodes.get(nodes[0]).op else { return Err(internal()) };
        let is_plane = |id: NodeId| program.nodes.get(id).kind == Kind::Bits;
        let mut planes = Vec::new();
        let mut numbers = Vec::new();
        for &id in nodes {
            if is_plane(id) {
                planes.push(self.arg(id, 1).bits());
            } else {
                numbers.push(self.arg(id, 1).numbers(program.width(id)));
            }
        }
        let by = self.arg(nodes[0], 0).read(0..0)?;
        let payload = Payload { planes: &borrowed(&planes), numbers: &borrowed(&numbers) };
        let permuted = permute_in(protocol, self.space, by.order(), route, keep, payload)?;
        let mut planes = permuted.planes.into_iter().map(Blocks::Bits);
        let mut numbers = permuted.numbers.into_iter().map(Blocks::Numbers);
        let blocks = nodes.iter().filter_map(|&id| if is_plane(id) { planes.next() } else { numbers.next() });
        Ok(blocks.map(Kept::from).collect())
    }
}
