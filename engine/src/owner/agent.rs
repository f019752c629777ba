//! An owner's side of the stages, or that of a member whom owners trust.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::TableData;
use orq_cost::bits_for;
use orq_error::{Error, Result};
use orq_mpc::{Scheme, SharedInput, planes_from_rows};
use orq_planner::{AgentSort, LocalStage, MatchStage, MpcStage, PublishStage, QueryPlan, Stage, Work};

use super::held::{Register, Supply};
use super::holding::{Holdings, part_of};
use super::links::{Links, agreed, encode_sizes, receive_sizes, receive_vouched, xor_into};
use super::pace::Pace;
use super::random::{random_bytes, stream_of};
use super::rows::{Rows, planes_in, stable_order};
use super::{local, matching, publishing};
use crate::exec::share;

/// The random planes below a shuffled key, which order its ties.
const TIE_PLANES: usize = 96;

pub struct Agent<'a> {
    pub scheme: Scheme,
    pub plan: &'a QueryPlan,
    /// This is its place among the plan's agents.
    pub me: usize,
    pub tables: &'a Holdings,
    /// These lead to the parties.
    pub links: &'a mut dyn Links,
    pub pace: Pace,
}

/// What an agent has while a query runs.
struct Run<'a> {
    scheme: Scheme,
    plan: &'a QueryPlan,
    me: usize,
    tables: &'a Holdings,
    pace: Pace,
    /// The agent has these rows of derived tables.
    made: BTreeMap<MadePart, Rows>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MadePart {
    table: usize,
    part: usize,
    side: usize,
}

impl Agent<'_> {
    pub fn run(self) -> Result<()> {
        let Agent { scheme, plan, me, tables, links, pace } = self;
        let mut run = Run { scheme, plan, me, tables, pace, made: BTreeMap::new() };
        let mut register = Register::new(plan);
        let mut opened = Vec::new();
        for index in 0.. {
            let stage = plan.stage(index, &opened).map_err(|error| error.in_source(""))?;
            match &*stage {
                Stage::Local(step) => run.local(step, register.next(), links)?,
                Stage::Match(step) => run.matched(step, register.next(), links)?,
                Stage::Publish(step) => run.publish(step, register.next(), links)?,
                Stage::Mpc(joint) => run.joint(joint, &register, links)?,
            }
            if stage.result().is_some() {
                break;
            }
            opened = stage.opens();
            if !opened.is_empty() {
                opened = agreed(0..scheme.parties(), |party| receive_sizes(links, party, &opened))?;
            }
            register.add(&stage, &opened);
        }
        Ok(())
    }
}

impl Run<'_> {
    fn compute(&self, work: &Work) -> Result<Rows> {
        let schema = self.plan.schema();
        local::compute(schema, &work.at(schema, &self.plan.inputs().online.agents[self.me]), self.tables)
    }

    fn announce(&self, sizes: &[usize], links: &mut dyn Links) -> Result<()> {
        for party in 0..self.scheme.parties() {
            links.send(party, encode_sizes(sizes))?;
        }
        Ok(())
    }

    fn local(&mut self, step: &LocalStage, table: usize, links: &mut dyn Links) -> Result<()> {
        let Some(part) = step.parts.iter().position(|part| part.agent == self.me) else { return Ok(()) };
        let rows = self.pace.hold(|| {
            let rows = self.compute(&step.work)?;
            let bound = step.parts[part].rows;
            if step.disclosure.is_none() && rows.count == bound {
                return Ok(rows);
            }
            let valid = rows.valid();
            rows.picked(&valid, if step.disclosure.is_some() { valid.len() } else { bound })
        })?;
        if step.disclosure.is_some() {
            self.announce(&[rows.count], links)?;
        }
        self.made.insert(MadePart { table, part, side: 0 }, rows);
        Ok(())
    }

    fn matched(&mut self, step: &MatchStage, table: usize, links: &mut dyn Links) -> Result<()> {
        let Some(side) = step.sides.iter().position(|side| side.part.agent == self.me) else { return Ok(()) };
        let compute = || self.compute(&step.sides[side].work);
        let rows = matching::joined(step, side, compute, links, self.scheme.parties(), self.pace)?;
        if step.padded_to.is_none() {
            self.announce(&[rows.count], links)?;
        }
        self.made.insert(MadePart { table, part: 0, side }, rows);
        Ok(())
    }

    fn publish(&mut self, step: &PublishStage, table: usize, links: &mut dyn Links) -> Result<()> {
        if !step.agents().contains(&self.me) {
            return Ok(());
        }
        let own = self.pace.hold(|| {
            let mut own = publishing::Parts::new();
            for (at, side) in step.sides.iter().enumerate() {
                let Some(part) = side.parts.iter().position(|part| part.agent == self.me) else { continue };
                let rows = self.compute(&side.work)?;
                own.insert((at, part), publishing::in_key_order(side, &rows)?);
            }
            Result::Ok(own)
        })?;
        let others = publishing::exchange(step, &own, links, self.scheme.parties())?;
        let (sizes, kept) = self.pace.hold(move || publishing::keep(step, &own, &others))?;
        for ((side, part), rows) in kept {
            let place = match step.joined {
                Some(_) => MadePart { table, part, side },
                None => MadePart { table: table + side, part, side: 0 },
            };
            self.made.insert(place, rows);
        }
        self.announce(&sizes, links)
    }

    fn joint(&self, joint: &MpcStage, register: &Register, links: &mut dyn Links) -> Result<()> {
        let mut supplies = register.supplies(joint);
        supplies.retain(|supply| supply.from.agent == self.me);
        if self.pace.0.is_none() {
            self.supply(&supplies, &mut |inputs| send_shares(inputs, links))?;
        } else if !supplies.is_empty() {
            // The gaps between pieces would show their times, so all are made first.
            let mut all = Vec::new();
            self.pace.hold(|| {
                self.supply(&supplies, &mut |inputs| {
                    all.push(inputs);
                    Ok(())
                })
            })?;
            for inputs in all {
                send_shares(inputs, links)?;
            }
        }
        for sort in joint.sorts.iter().filter(|sort| sort.agent == self.me) {
            self.sort(sort, links)?;
        }
        Ok(())
    }

    /// Gives `take` the parties' shares of each piece in turn.
    fn supply(&self, supplies: &[Supply], take: &mut dyn FnMut(Vec<SharedInput>) -> Result<()>) -> Result<()> {
        let first_made = self.plan.schema().tables.len();
        let mut stored: BTreeMap<usize, Arc<TableData>> = BTreeMap::new();
        for table in BTreeSet::from_iter(supplies.iter().map(|supply| supply.table)) {
            if table < first_made {
                stored.insert(table, part_of(self.tables, table)?.rows(&[])?);
            }
        }
        for &Supply { table, part, side, piece, own_piece, from, .. } in supplies {
            take(match (self.made.get(&MadePart { table, part, side }), stored.get(&table)) {
                (Some(rows), _) => rows.share(self.scheme, own_piece),
                (_, Some(data)) if data.rows == from.rows || (from.padded && data.rows < from.rows) => {
                    share(self.scheme, data, piece, from.rows)?
                }
                _ => return Err(Error::failed("an owner's rows have changed during the query")),
            })?;
        }
        Ok(())
    }

    /// Learns the key under a mask of its own, and shares the rows in the key's order.
    fn sort(&self, sort: &AgentSort, links: &mut dyn Links) -> Result<()> {
        let rows = sort.key.delivery.rows();
        let width = sort.shown_planes();
        let mut mask = vec![0; width * rows.div_ceil(8)];
        stream_of(&random_bytes()?, "mask").fill(&mut mask);
        send_shares(self.scheme.share_planes(rows, &planes_in(&mask, rows)), links)?;
        let mut key = receive_vouched(links, self.scheme.parties(), mask.len())?;
        xor_into(&mut key, &mask);
        if sort.shuffled_blocks.is_some() {
            // The parties open this order. Equal keys that kept their places would show that they are equal.
            let mut ties = vec![0; TIE_PLANES * rows.div_ceil(8)];
            stream_of(&random_bytes()?, "ties").fill(&mut ties);
            key.splice(0..0, ties);
        }
        let order = self.pace.hold(|| stable_order(&planes_in(&key, rows), rows));
        let order: Vec<u8> = order.into_iter().flat_map(u32::to_le_bytes).collect();
        let sources = planes_from_rows(&order, size_of::<u32>(), rows);
        send_shares(self.scheme.share_planes(rows, &sources[..bits_for(rows) as usize]), links)
    }
}

fn send_shares(inputs: Vec<SharedInput>, links: &mut dyn Links) -> Result<()> {
    for (party, input) in inputs.into_iter().enumerate() {
        links.send(party, input.to_bytes()?)?;
    }
    Ok(())
}
