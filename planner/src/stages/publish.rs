//! Plans and prices the stage in which owners publish their keys.

use std::collections::BTreeSet;

use orq_catalog::SqlError;
use orq_cost::Cost;

use super::course::{Course, GUESSED_PART, OPEN_WORK};
use super::members::Disclosure;
use super::public::Share;
use super::stage::{Publish, Role, Side, Stage};
use crate::limits::MAX_PAIRS;
use crate::logical::ColumnId;
use crate::operators::Derived;

/// An aligned join has a block of rows for each way to take one part of each side.
const MAX_BLOCKS: usize = 1024;

/// Counts, keys, and the sizes that follow, each to the parties and back.
const ROUNDS: u64 = 4;

impl Course<'_> {
    pub(super) fn published(
        &mut self,
        shares: &[Share],
        is_aligned: bool,
        disclosure: Disclosure,
    ) -> Result<Stage, SqlError> {
        let mut sides = Vec::new();
        let mut explanations = Vec::new();
        for Share { task, keys, role, on } in shares {
            let (work, parts, explanation) = self.work(task)?;
            sides.push(Side { work, parts, keys: *keys, role: *role, on: on.clone() });
            explanations.push(explanation);
        }
        let mut publish = Publish { sides, joined: None, limit: 0, guess: 0, disclosure: disclosure.clone() };

        // The first party passes each owner's keys on to the others.
        let mut relayed = Cost::new(self.context.model.senders());
        let agents = publish.agents().len();
        for side in publish.sides.iter().filter(|side| side.role != Role::Secret) {
            relayed.bytes[0] += (side.key_planes() * side.rows().div_ceil(8) * (agents - 1)) as u64;
        }
        relayed.clocks.fill(ROUNDS);
        self.state.agent_seconds += publish.sides.iter().map(Side::rows).sum::<usize>() as f64 * OPEN_WORK / 1e9;
        explanations[0].count_tally(&relayed);
        explanations[0].disclose(Some(disclosure));

        if !is_aligned {
            for (side, mut explanation) in publish.sides.iter().zip(explanations) {
                explanation.note(if side.role == Role::Whole { "keys published" } else { "predicate transfer" });
                let mut derived = side.work.derived.clone();
                derived.all_valid = true;
                self.add_table(derived, side.rows(), explanation);
            }
            self.state.opening = publish.sides.iter().map(|side| side.parts.len()).collect();
            return Ok(Stage::Publish(publish));
        }
        let (derived, bound) = self.joined(shares, &publish.sides)?;
        let blocks = publish.sides.iter().fold(1usize, |blocks, side| blocks.saturating_mul(side.parts.len()));
        if blocks > MAX_BLOCKS {
            return Err(SqlError::new("too many owners would align their rows"));
        }
        let (public, secret): (Vec<&Side>, Vec<&Side>) = publish.sides.iter().partition(|it| it.role != Role::Secret);
        let pairs = public.iter().fold(1usize, |pairs, side| pairs.saturating_mul(side.rows()));
        let limit = bound.unwrap_or(self.context.options.max_join_rows.unwrap_or(MAX_PAIRS).min(pairs));
        // Keys that repeat on both sides may make many rows, which a plan that only aggregates them need not form.
        let guess = bound.unwrap_or(limit.div_ceil(GUESSED_PART));
        let copies: usize = secret.iter().map(|side| side.parts.len()).product();
        publish.joined = Some(derived.definition.clone());
        publish.limit = limit;
        publish.guess = guess * copies;
        let explanation =
            explanations.into_iter().reduce(|left, right| left.matched_with(right, "aligned on public keys", limit));
        self.add_table(derived, limit * copies, explanation.ok_or_else(|| SqlError::new("a join has no side"))?);
        Ok(Stage::Publish(publish))
    }

    /// The table of all sides' columns, and the bound that keys put on the join of the public ones.
    fn joined(&mut self, shares: &[Share], sides: &[Side]) -> Result<(Derived, Option<usize>), SqlError> {
        let mut joined = sides[0].work.derived.clone();
        let mut bound = Some(sides[0].rows());
        for (share, side) in shares.iter().zip(sides).skip(1) {
            let id = |share: &Share, column: usize| share.task.columns[column - 1];
            let (ours, theirs): (Vec<ColumnId>, Vec<ColumnId>) =
                share.on.iter().map(|it| (id(share, it.column), id(&shares[it.side], it.other))).unzip();
            let is_unique = side.work.derived.is_unique(&ours);
            if side.role == Role::Secret && !is_unique {
                return Err(SqlError::new("a side whose keys stay secret must have at most one row for each"));
            } else if side.role != Role::Secret {
                let bounds = [bound.filter(|_| is_unique), joined.is_unique(&theirs).then(|| side.rows())];
                bound = bounds.into_iter().flatten().min();
            }
            joined = Derived::joined([&joined, &side.work.derived], [&theirs, &ours], &mut self.state.names);
        }
        joined.all_valid = true;
        Ok((joined, bound))
    }
}

impl Side {
    /// The most rows of all its parts.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// How many planes it publishes: for each key, its NULLs and its codes.
    pub fn key_planes(&self) -> usize {
        super::stage::planes_of(self.work.definition(), self.keys).1.end - 1
    }
}

impl Publish {
    /// The owners of all sides.
    pub fn agents(&self) -> BTreeSet<usize> {
        self.sides.iter().flat_map(|side| &side.parts).map(|part| part.agent).collect()
    }

    /// For each block of an aligned join's rows, the part of each side that it is made of. The last changes fastest.
    pub fn blocks(&self) -> Vec<Vec<usize>> {
        self.sides.iter().fold(vec![Vec::new()], |blocks, side| {
            blocks.iter().flat_map(|block| (0..side.parts.len()).map(|part| [block, &[part][..]].concat())).collect()
        })
    }

    /// The bound on the rows of each block if the sides are aligned, else on those of each side's parts.
    pub(super) fn bounds(&self) -> Vec<usize> {
        match self.joined {
            Some(_) => vec![self.limit; self.blocks().len()],
            None => self.sides.iter().flat_map(|side| &side.parts).map(|part| part.rows).collect(),
        }
    }

    pub(super) fn guesses(&self) -> Vec<usize> {
        if self.joined.is_some() {
            return vec![self.guess];
        }
        let guess =
            |side: &Side, rows: usize| if side.role == Role::Whole { rows } else { rows.div_ceil(GUESSED_PART) };
        self.sides.iter().flat_map(|side| side.parts.iter().map(move |part| guess(side, part.rows))).collect()
    }
}
