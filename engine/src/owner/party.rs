//! A party's side of the stages.

use std::collections::BTreeMap;
use std::sync::Arc;

use orq_catalog::Table;
use orq_cost::{Keep, Route, bits_for};
use orq_error::{Error, ErrorKind, Result};
use orq_mpc::{
    Bits, Form, InputCheck, Protocol, Reason, Scheme, SharedInput, permutation_after_shuffle, permutation_from_sources,
};
use orq_net::Stream;
use orq_planner::{AgentSort, Disclosure, MpcStage, Plan, Purpose, QueryPlan, Stage, planes_of};

use super::held::{Held, KeptTable, Supply};
use super::links::{Links, agreed, carry, encode_sizes, receive_sizes, vouch};
use super::rows::{bytes_of, set_rows};
use super::{matching, publishing};
use crate::exec::{Execution, Piece, Store, Watcher, evaluate, execute};

pub struct Party<'a> {
    pub scheme: Scheme,
    pub plan: &'a QueryPlan,
    /// These lead to the agents.
    pub links: &'a mut dyn Links,
    /// This leads to the other parties, beside the protocol's streams.
    pub peers: &'a mut Stream,
    /// A stage that needs more bytes, once its sizes are known, is refused.
    pub memory_limit: u64,
    pub watcher: &'a dyn Watcher,
    /// This is told of each disclosure before it happens, so that a query that then fails has it on record too.
    pub record: &'a mut dyn FnMut(&Disclosure),
    /// This is called once the first stages have checked the keys, and found no collision.
    pub keys_verified: &'a dyn Fn(),
}

#[derive(Debug)]
pub struct Outcome {
    pub last: Arc<Stage>,
    /// This is the run of the last stage.
    pub execution: Execution,
    /// Each stage before that has the sizes that it opened.
    pub opened: Vec<Vec<usize>>,
}

/// Two parts of a table have a key in common. Every party has seen that verdict, and stopped there.
#[derive(Debug)]
pub struct Collision {
    pub table: usize,
    pub error: Error,
}

/// The shape of shares that an agent is to send.
struct Expected {
    agent: usize,
    rows: usize,
    form: Form,
}

impl Party<'_> {
    /// Runs all stages, up to this party's share of the result.
    pub fn run(
        &mut self,
        protocol: &mut dyn Protocol,
        store: &dyn Store,
    ) -> Result<std::result::Result<Outcome, Collision>> {
        let mut held = Held::new(store, self.plan);
        let mut opened: Vec<Vec<usize>> = Vec::new();
        loop {
            if opened.len() == self.plan.checked_keys().len() {
                (self.keys_verified)();
            }
            let before = opened.last().map_or(&[][..], Vec::as_slice);
            let stage = self.plan.stage(opened.len(), before).map_err(|error| error.in_source(""))?;
            let bounds = stage.opens();
            let mut sizes = Vec::new();
            match &*stage {
                Stage::Local(local) => {
                    if let Some(disclosure) = &local.disclosure {
                        (self.record)(disclosure);
                    }
                    for (part, bound) in local.parts.iter().zip(&bounds) {
                        sizes.extend(receive_sizes(self.links, part.agent, &[*bound])?);
                    }
                }
                Stage::Match(step) => {
                    (self.record)(&step.disclosure);
                    let agents = step.sides.each_ref().map(|side| side.part.agent);
                    for lengths in matching::lengths(step) {
                        carry(self.links, self.peers.me(), agents, lengths)?;
                    }
                    if !bounds.is_empty() {
                        sizes = agreed(agents, |agent| receive_sizes(self.links, agent, &bounds))?;
                    }
                }
                Stage::Publish(step) => {
                    (self.record)(&step.disclosure);
                    publishing::relay(step, self.peers.me(), self.links)?;
                    sizes = agreed(step.agents(), |agent| receive_sizes(self.links, agent, &bounds))?;
                }
                Stage::Mpc(joint) => {
                    if joint.plan.explanation.memory() > self.memory_limit {
                        let message = "a stage of this query needs more memory than a party's --memory-limit";
                        return Err(Error::new(ErrorKind::Refused, message));
                    }
                    self.prepare(joint, protocol, &mut held)?;
                    match &joint.purpose {
                        Purpose::Result => {
                            held.has_later_stage = false;
                            let execution = execute(&joint.plan, protocol, &held, self.watcher)?;
                            return Ok(Ok(Outcome { last: stage.clone(), execution, opened }));
                        }
                        Purpose::Key(key) => {
                            if execute(&joint.plan, protocol, &held, self.watcher)?.verdicts.contains(&true) {
                                let error = key.collision(self.plan.schema()).in_source("");
                                return Ok(Err(Collision { table: key.table, error }));
                            }
                        }
                        Purpose::Keep(definition, disclosure) => {
                            sizes.push(self.keep(&joint.plan, definition, disclosure, protocol, &mut held)?);
                        }
                    }
                }
            }
            if !sizes.is_empty() {
                for agent in 0..self.plan.inputs().online.agents.len() {
                    self.links.send(agent, encode_sizes(&sizes))?;
                }
            }
            held.register.add(&stage, &sizes);
            opened.push(sizes);
        }
    }

    /// Receives agents' shares, and checks with the other parties that they fit together.
    fn inputs(&mut self, wanted: impl IntoIterator<Item = Expected>) -> Result<Vec<SharedInput>> {
        let scheme = self.scheme;
        let me = self.peers.me();
        let mut check = InputCheck::new(scheme, me);
        let mut inputs = Vec::new();
        for Expected { agent, rows, form } in wanted {
            let bytes = self.links.receive(agent, SharedInput::byte_length(scheme, me, rows, form).unwrap_or(0))?;
            inputs.push(SharedInput::from_bytes(scheme, me, rows, form, bytes)?);
        }
        // A plan with agents has no merge that opens positions, so only a cheating party could use unequal copies.
        if scheme.is_maliciously_secure() && !inputs.is_empty() {
            for input in &inputs {
                check.add(input)?;
            }
            check.finish(self.peers)?;
        }
        Ok(inputs)
    }

    fn planes(&mut self, agent: usize, rows: usize, count: usize) -> Result<Vec<Bits>> {
        let inputs = self.inputs([Expected { agent, rows, form: Form::Planes(count) }])?;
        let mut planes = Vec::new();
        for plane in 0..count {
            planes.push(inputs[0].plane(plane, 0..rows)?);
        }
        Ok(planes)
    }

    /// Takes in the shares and the orders that a stage needs of the agents.
    fn prepare(&mut self, joint: &MpcStage, protocol: &mut dyn Protocol, held: &mut Held<'_>) -> Result<()> {
        let supplies = held.register.supplies(joint);
        let expected =
            |supply: &Supply| Expected { agent: supply.from.agent, rows: supply.from.rows, form: supply.form };
        let inputs = self.inputs(supplies.iter().map(expected))?;
        held.pieces.clear();
        for (supply, input) in supplies.iter().zip(inputs) {
            held.pieces.insert((supply.table, supply.part, supply.piece), Arc::new(input));
        }
        for sort in joint.sorts.iter() {
            self.sort(sort, protocol, held)?;
        }
        Ok(())
    }

    /// This is the one place where the parties open what an owner has allowed them, or an agent through them, to learn.
    fn open(
        &mut self,
        protocol: &mut dyn Protocol,
        disclosure: Option<&Disclosure>,
        planes: &[Bits],
    ) -> Result<Vec<Vec<u64>>> {
        let mut reason = Reason::Masked;
        if let Some(disclosure) = disclosure {
            (self.record)(disclosure);
            reason = Reason::AllowedLeak;
        }
        Ok(protocol.open(reason, &Vec::from_iter(planes), &[])?.planes.into_iter().map(|(_, words)| words).collect())
    }

    /// Opens the key under a mask that only the agent knows, and makes a permutation of the order that it shares.
    fn sort(&mut self, sort: &AgentSort, protocol: &mut dyn Protocol, held: &Held<'_>) -> Result<()> {
        let rows = sort.key.delivery.rows();
        let mut key = evaluate(&sort.key, protocol, held, self.watcher)?;
        let mut shuffle = None;
        if let Some(blocks) = &sort.shuffled_blocks {
            key.splice(0..0, block_numbers(protocol, blocks));
            let by = shuffle.insert(protocol.shuffle(rows));
            key = protocol.permute(by, Route::Forward, Keep::all(rows), &Vec::from_iter(&key), &[])?.0;
        }
        let mut masked = self.planes(sort.agent, rows, key.len())?;
        for (mask, plane) in masked.iter_mut().zip(key) {
            mask.xor_assign(&plane);
        }
        let opened = self.open(protocol, sort.disclosure.as_ref(), &masked)?;
        self.links.send(sort.agent, vouch(self.peers.me(), &bytes_of(&opened, rows)))?;
        let sources = self.planes(sort.agent, rows, bits_for(rows) as usize)?;
        let permutation = match shuffle {
            Some(shuffle) => permutation_after_shuffle(protocol, shuffle, &sources)?,
            None => permutation_from_sources(protocol, &sources)?,
        };
        held.permutations().insert(sort.name, Arc::new(permutation));
        Ok(())
    }

    /// Runs the plan, opens which rows are valid, and keeps the shares of those as the next table. Gives their count.
    fn keep(
        &mut self,
        plan: &Plan,
        definition: &Table,
        disclosure: &Disclosure,
        protocol: &mut dyn Protocol,
        held: &mut Held<'_>,
    ) -> Result<usize> {
        let planes = evaluate(plan, protocol, held, self.watcher)?;
        let opened = self.open(
            protocol,
            Some(disclosure),
            planes.get(..1).ok_or_else(|| Error::failed("a stage has no rows"))?,
        )?;
        let valid = set_rows(&opened.concat(), plan.delivery.rows());
        let mut pieces = BTreeMap::new();
        for column in 1..definition.columns.len() {
            let (nulls, codes) = planes_of(definition, column);
            for (piece, places) in [(Piece::Nulls(column), nulls..nulls + 1), (Piece::Codes(column), codes)] {
                pieces.insert(piece, planes[places].iter().map(|plane| plane.gather(&valid)).collect());
            }
        }
        held.kept.insert(held.register.next(), KeptTable { rows: valid.len(), pieces });
        Ok(valid.len())
    }
}

/// Makes the public planes that give each row the number of its block.
fn block_numbers(protocol: &dyn Protocol, blocks: &[usize]) -> Vec<Bits> {
    let rows: usize = blocks.iter().sum();
    let mut planes = vec![vec![0u64; rows.div_ceil(64)]; AgentSort::block_bits(blocks)];
    let numbers = blocks.iter().enumerate().flat_map(|(block, &length)| std::iter::repeat_n(block, length));
    for (row, block) in numbers.enumerate() {
        for (bit, plane) in planes.iter_mut().enumerate() {
            plane[row / 64] |= (block as u64 >> bit & 1) << (row % 64);
        }
    }
    planes.iter().map(|words| Bits::public(protocol.layout(), rows, words)).collect()
}
