//! Emits sorts, and finds those that exist already.
//!
//! By the rule `sort-reuse`, one sort serves every prefix of its key. That is sound because rows that are sorted by a
//! longer key are adjacent wherever they agree in its start.

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Bit, Graph, Nodes, Permutation};
use orq_cost::{MAX_ROWS, Ties};

use super::block_merge::Run;
use super::owner_orders::{OwnerOrders, StoredKey};
use super::runs::secret_planes;
use crate::context::Context;
use crate::operators::limits::within_row_limit;
use crate::operators::recorder::Recorder;
use crate::physical::{Method, Optimizer, SortFacts, choose_sort};
use crate::rewrite::{Rule, Rules};
use crate::value::Column;

/// Tells whether an online member may sort by a key in the clear.
pub type HasAgent<'a> = dyn Fn(&Nodes, &[Bit]) -> bool + 'a;

/// A stable sort of all rows.
#[derive(Clone)]
pub struct FullSort {
    pub key: Vec<Bit>,
    pub order: Permutation,
    /// The lengths of consecutive blocks of rows, if equal keys need only keep the order of their blocks.
    pub blocks: Option<Vec<usize>>,
}

/// An order in which the rows with equal words are adjacent.
pub struct Gathered {
    pub order: Permutation,
    pub word: Vec<Bit>,
}

pub struct Sorter<'a> {
    pub graph: &'a Graph,
    pub rules: &'a Rules,
    pub optimizer: &'a Optimizer<'a>,
    pub recorder: &'a Recorder<'a>,
    pub orders: OwnerOrders<'a>,
    has_agent: &'a HasAgent<'a>,
    /// The names of the alignments that this query has merged.
    pub merged: Vec<Permutation>,
    pub full_sorts: Vec<FullSort>,
    /// The sorts that a later query may need again.
    pub worth_storing: Vec<Permutation>,
}

impl<'a> Sorter<'a> {
    pub fn new(
        recorder: &'a Recorder<'a>,
        optimizer: &'a Optimizer<'a>,
        schema: &'a Schema,
        context: &'a Context<'a>,
        has_agent: &'a HasAgent<'a>,
    ) -> Sorter<'a> {
        Sorter {
            graph: recorder.graph,
            rules: optimizer.rules,
            optimizer,
            recorder,
            orders: OwnerOrders { graph: recorder.graph, optimizer, schema, context },
            has_agent,
            merged: Vec::new(),
            full_sorts: Vec::new(),
            worth_storing: Vec::new(),
        }
    }

    /// The order of `word`, in which at least the first `limit` rows are in their places.
    pub fn sort(&mut self, word: &[Bit], rows: usize, limit: usize, ties: Ties) -> Result<Permutation, SqlError> {
        let key = secret_planes(word);
        let rows = within_row_limit(rows as u128)?;
        let shape =
            choose_sort(self.optimizer, SortFacts { rows, key_bits: key.len(), limit: limit.min(rows), ties }).shape;
        let order = self.graph.sort(&key, shape);
        self.recorder.note(Method::Sort(shape));
        if limit >= rows && ties == Ties::Stable {
            self.full_sorts.push(FullSort { key, order, blocks: None });
        }
        Ok(order)
    }

    /// The order of `word`, for a caller that asks no more of equal words than that they come block by block.
    pub fn sort_blocks(&mut self, word: &[Bit], blocks: &[usize]) -> Result<Permutation, SqlError> {
        let rows = blocks.iter().sum();
        let order = self.sort(word, rows, rows, Ties::Stable)?;
        if let Some(sort) = self.full_sorts.last_mut() {
            sort.blocks = Some(blocks.to_vec());
        }
        Ok(order)
    }

    /// Some order in which rows with equal words are adjacent.
    pub fn gather(&mut self, word: &[Bit], rows: usize) -> Result<Permutation, SqlError> {
        let key = secret_planes(word);
        match self.longer_sort(&key) {
            Some(order) => Ok(order),
            None => self.sort_blocks(&key, &[rows]),
        }
    }

    /// An earlier sort whose key has these planes on top.
    pub fn longer_sort(&self, key: &[Bit]) -> Option<Permutation> {
        if key.is_empty() {
            return None;
        }
        let earlier = self.full_sorts.iter().find(|sort| sort.key.ends_with(key))?;
        self.rules.fire(Rule::SortReuse).then_some(earlier.order)
    }

    /// The stable sort by these planes, if it costs nothing: this query has it already, or the parties have stored it.
    pub fn existing_sort(&self, key: &[Bit], rows: usize) -> Option<Permutation> {
        if rows > MAX_ROWS {
            return None;
        }
        let shape = choose_sort(self.optimizer, SortFacts::stable(rows, key.len())).shape;
        let order = self.graph.tentatively(|| self.graph.sort(key, shape));
        (self.worth_storing.contains(&order) || self.is_stored(order)).then_some(order)
    }

    pub fn is_stored(&self, order: Permutation) -> bool {
        self.orders.context.stored_name(&self.graph.nodes(), order).is_some_and(|name| name.is_stored)
    }

    /// Gathers the rows by these columns along their owners' orders, if they are stored ones that have such. Invalid
    /// rows stay among the valid ones with their keys.
    pub fn gather_stored(&mut self, columns: &[Column]) -> Result<Option<Gathered>, SqlError> {
        let Some(key) = self.orders.stored_key(columns) else { return Ok(None) };
        let places = self.orders.sequence(&key).into_iter().map(|index| key.places[index]).collect();
        let key = StoredKey { places, ..key };
        let word = self.orders.own_word(&key);
        let Some(Run { order: Some(order), .. }) = self.orders.run(&key, &word)? else { return Ok(None) };
        self.rules.fire(Rule::OwnerOrders);
        self.recorder.note(Method::OwnerOrder);
        self.store(order);
        Ok(Some(Gathered { order, word }))
    }

    /// Has the parties store this sort for later queries.
    pub fn store(&mut self, order: Permutation) {
        self.worth_storing.push(order);
    }

    /// Whether an online member may sort by this word in the clear.
    pub fn has_agent_for(&self, word: &[Bit]) -> bool {
        (self.has_agent)(&self.graph.nodes(), &secret_planes(word))
    }
}
