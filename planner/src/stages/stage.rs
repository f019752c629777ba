//! What the members do in each stage of a query.

use std::collections::BTreeSet;
use std::fmt::Debug;

use orq_catalog::Table;
use orq_circuit::{Fingerprint, Input};

use super::work::{Work, planes_of};
use crate::context::{Disclosure, LivePart, UnverifiedKey};
use crate::plan::Plan;

/// The tables that stages make follow those of the schema, in the order of the stages.
#[derive(Debug)]
pub enum Stage {
    Local(LocalStage),
    Match(MatchStage),
    Publish(PublishStage),
    Mpc(MpcStage),
}

/// Owners each compute a part of a table.
#[derive(Debug)]
pub struct LocalStage {
    pub work: Work,
    /// Each part has the rows to which it is padded.
    pub parts: Vec<LivePart>,
    /// With a disclosure, each owner announces its valid rows and does not pad.
    pub disclosure: Option<Disclosure>,
}

/// Two owners join their rows, and each holds its own columns of the result.
#[derive(Debug)]
pub struct MatchStage {
    pub sides: [MatchSide; 2],
    /// The table has the first side's columns, then the second's. Its first column says which rows are valid.
    pub definition: Table,
    /// How many of each side's columns, after that first one, are keys.
    pub keys: usize,
    /// Whether keys are compared by private set intersection, and not shown.
    pub is_blind: bool,
    /// The rows to which the result is padded. Without padding, its size is announced.
    pub padded_to: Option<usize>,
    /// The most rows that the result may have.
    pub limit: usize,
    pub disclosure: Disclosure,
}

#[derive(Debug)]
pub struct MatchSide {
    pub part: LivePart,
    pub work: Work,
}

/// Owners publish keys, and each keeps those of its rows that a join on them needs.
#[derive(Debug)]
pub struct PublishStage {
    /// Each side is joined with some before it. The secret ones come last.
    pub sides: Vec<PublishSide>,
    /// If this is given, the rows of the join make one table of all sides' columns, in [`blocks`](Self::blocks).
    /// Otherwise each side makes a table of its rows that have a match.
    pub joined: Option<Table>,
    /// The most rows that the join of the public sides may have, if it is formed.
    pub limit: usize,
    pub(super) guessed_rows: usize,
    pub disclosure: Disclosure,
}

#[derive(Debug)]
pub struct PublishSide {
    pub work: Work,
    pub parts: Vec<LivePart>,
    /// How many of the side's columns, after the first, are keys.
    pub keys: usize,
    pub role: Role,
    pub on: Vec<Equality>,
}

/// What a side of a publication shows and keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The side publishes its keys, and keeps its rows that have a match.
    Public,
    /// The side publishes its keys, and keeps its rows with no match too.
    Whole,
    /// The side publishes nothing, and gives its one row or a dummy for each row of the public sides' join.
    Secret,
}

/// A key `column` of one side equals the `other` of an earlier `side`.
#[derive(Clone, Copy, Debug)]
pub struct Equality {
    pub column: usize,
    pub side: usize,
    pub other: usize,
}

/// The parties run a plan, once agents have done the sorts that they may.
#[derive(Debug)]
pub struct MpcStage {
    pub sorts: Vec<AgentSort>,
    pub plan: Plan,
    pub purpose: Purpose,
}

#[derive(Debug)]
pub enum Purpose {
    /// The parties open the verdict on this key.
    Key(UnverifiedKey),
    /// The first plane is opened, and the rows where it is set become a table.
    Keep(Table, Disclosure),
    Result,
}

/// A sort whose key an agent learns, or knows already. It shares the permutation, which the plan finds under `name`.
#[derive(Debug)]
pub struct AgentSort {
    /// The outputs of this plan are the key's planes, lowest first.
    pub key: Plan,
    pub agent: usize,
    pub name: Fingerprint,
    pub disclosure: Option<Disclosure>,
    /// If the agent does not know the key, it gets the rows shuffled. Each then bears the number of its block, as the
    /// key's lowest planes. These are the blocks' lengths.
    pub shuffled_blocks: Option<Vec<usize>>,
}

/// What a size is taken to be before it is opened.
pub(super) fn guess_below(bound: usize) -> usize {
    bound.div_ceil(4)
}

impl Stage {
    /// The plan that delivers the result, if this is the last stage.
    pub fn result(&self) -> Option<&Plan> {
        match self {
            Stage::Mpc(MpcStage { plan, purpose: Purpose::Result, .. }) => Some(plan),
            _ => None,
        }
    }

    /// The bound on each size that is opened when the stage has run.
    pub fn opens(&self) -> Vec<usize> {
        match self {
            Stage::Local(LocalStage { parts, disclosure: Some(_), .. }) => parts.iter().map(|part| part.rows).collect(),
            Stage::Match(MatchStage { padded_to: None, limit, .. }) => vec![*limit],
            Stage::Mpc(MpcStage { plan, purpose: Purpose::Keep(..), .. }) => vec![plan.delivery.rows()],
            Stage::Publish(publish) => publish.bounds(),
            Stage::Local(_) | Stage::Match(_) | Stage::Mpc(_) => Vec::new(),
        }
    }

    /// The sizes that later stages are priced with, before the real ones are opened.
    pub(super) fn guesses(&self) -> Vec<usize> {
        match self {
            Stage::Match(MatchStage { padded_to: None, sides: [left, right], limit, .. }) => {
                vec![left.part.rows.max(right.part.rows).min(*limit)]
            }
            Stage::Publish(publish) => publish.guesses(),
            _ => self.opens().into_iter().map(guess_below).collect(),
        }
    }

    /// Adds what the members must agree on to a digest.
    pub(crate) fn digest_into(&self, hasher: &mut blake3::Hasher) {
        let mut add = |fact: &dyn Debug| {
            hasher.update(format!("{fact:?};").as_bytes());
        };
        match self {
            Stage::Local(stage) => add(&(&stage.work.plan, &stage.parts, &stage.disclosure)),
            Stage::Match(stage) => {
                for side in &stage.sides {
                    add(&(&side.part, &side.work.plan));
                }
                add(&(stage.keys, stage.is_blind, stage.padded_to, stage.limit, &stage.disclosure));
            }
            Stage::Publish(stage) => {
                for side in &stage.sides {
                    add(&(&side.work.plan, &side.parts, side.keys, side.role, &side.on));
                }
                add(&(stage.joined.is_some(), stage.limit, &stage.disclosure));
            }
            Stage::Mpc(stage) => {
                for sort in &stage.sorts {
                    add(&(sort.key.digest(), sort.agent, &sort.disclosure, &sort.shuffled_blocks));
                }
                if let Purpose::Keep(_, disclosure) = &stage.purpose {
                    add(disclosure);
                }
                add(&stage.plan.digest());
            }
        }
    }
}

impl PublishStage {
    /// The owners of all sides.
    pub fn agents(&self) -> BTreeSet<usize> {
        self.sides.iter().flat_map(|side| &side.parts).map(|part| part.agent).collect()
    }

    /// For each block of an aligned join's rows, the part of each side that it is made of. The last changes fastest.
    pub fn blocks(&self) -> Vec<Vec<usize>> {
        let mut blocks = vec![Vec::new()];
        for side in &self.sides {
            for block in std::mem::take(&mut blocks) {
                blocks.extend((0..side.parts.len()).map(|part| [&block[..], &[part]].concat()));
            }
        }
        blocks
    }

    /// The bound on the rows of each block if the sides are aligned, else on those of each side's parts.
    fn bounds(&self) -> Vec<usize> {
        match self.joined {
            Some(_) => vec![self.limit; self.blocks().len()],
            None => self.sides.iter().flat_map(|side| &side.parts).map(|part| part.rows).collect(),
        }
    }

    fn guesses(&self) -> Vec<usize> {
        if self.joined.is_some() {
            return vec![self.guessed_rows];
        }
        let mut guesses = Vec::new();
        for side in &self.sides {
            for part in &side.parts {
                guesses.push(if side.role == Role::Whole { part.rows } else { guess_below(part.rows) });
            }
        }
        guesses
    }
}

impl PublishSide {
    /// The most rows of all its parts.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// How many planes it publishes: for each key, its NULLs and its codes.
    pub fn key_planes(&self) -> usize {
        let (_, last_key) = planes_of(self.work.definition(), self.keys);
        last_key.end - 1
    }
}

impl MpcStage {
    /// The vectors that its plans read.
    pub fn inputs(&self) -> BTreeSet<Input> {
        inputs_of(&self.sorts, &self.plan)
    }
}

/// The vectors that a plan and the keys of its agents' sorts read.
pub(super) fn inputs_of(sorts: &[AgentSort], plan: &Plan) -> BTreeSet<Input> {
    sorts.iter().map(|sort| &sort.key).chain([plan]).flat_map(|plan| plan.program.inputs()).collect()
}

impl AgentSort {
    /// The planes that number these blocks.
    pub fn block_bits(blocks: &[usize]) -> usize {
        blocks.len().next_power_of_two().ilog2() as usize
    }

    /// The planes that the agent is shown.
    pub fn shown_planes(&self) -> usize {
        self.key.delivery.planes.len() + self.shuffled_blocks.as_deref().map_or(0, AgentSort::block_bits)
    }
}
