//! Keys that have come from a much smaller relation are ranked there, and the large one is sorted by those ranks.
//!
//! The rule `rank-text` is sound because equal keys get the same rank, and ranks are in the keys' order.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Int, Permutation};
use orq_cost::bits_for;

use super::hash_keys::matching_word;
use super::reduce_keys::{KeyPart, OrderWord, independent_keys};
use super::runs::{run_starts, secret_planes};
use super::sorter::Sorter;
use crate::logical::ColumnId;
use crate::operators::relation::Relation;
use crate::physical::{Method, RankFacts, SourceFacts};
use crate::rewrite::Rule;
use crate::value::{Column, Data, Number, Origin, Path};

/// Keys are not ranked in a source that has more than one row for so many.
const MIN_GROWTH: usize = 4;

/// For each row, the number of the first row that has its word, in an `order` that brings equal words together.
pub fn ranks_along(graph: &Graph, order: Permutation, word: &[Bit], rows: usize) -> Vec<Bit> {
    let starts = run_starts(graph, order, word, rows);
    // The first row's number is carried down its run, over distances that double.
    let mut ranks = Vec::from_iter(graph.row_bits(rows).into_iter().map(|bit| graph.and(bit, starts)));
    let mut is_known = starts;
    for distance in (0..bits_for(rows)).map(|step| 1 << step) {
        for bit in &mut ranks {
            *bit = graph.xor(*bit, graph.and_not(graph.delay(*bit, distance, rows), is_known));
        }
        is_known = graph.or(is_known, graph.delay(is_known, distance, rows));
    }
    ranks.into_iter().map(|bit| graph.backward(order, bit)).collect()
}

/// Keys that one rank can stand for, or else a single key.
struct Bundle<'r> {
    parts: Vec<(KeyPart, &'r Column)>,
    origin: Option<&'r Origin>,
    /// Further keys with this path can join.
    path: Option<Path>,
}

/// Whether a word must be in the keys' order, or only equal where they are.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Only so many leading rows need be in their places.
    Order {
        limit: usize,
    },
    Equality,
}

/// Bundles keys with the same path. In an order they must be adjacent. Sources of more than `most_rows` do not count.
fn bundles<'r>(
    graph: &Graph,
    relation: &'r Relation,
    parts: &[KeyPart],
    purpose: Purpose,
    most_rows: usize,
) -> Vec<Bundle<'r>> {
    let mut bundles: Vec<Bundle<'r>> = Vec::new();
    for &part in parts {
        let column = &relation.columns[&part.column];
        let origin = column.origin.as_ref().filter(|origin| origin.rows <= most_rows);
        let path = origin.filter(|origin| origin.keeps_nulls).map(|origin| origin.path(graph));
        let first = if purpose == Purpose::Equality { 0 } else { bundles.len().saturating_sub(1) };
        match bundles[first..].iter_mut().find(|bundle| path.is_some() && bundle.path == path) {
            Some(bundle) => bundle.parts.push((part, column)),
            None => bundles.push(Bundle { parts: vec![(part, column)], origin, path }),
        }
    }
    bundles
}

impl Bundle<'_> {
    fn word_of<'c>(&'c self, graph: &Graph, pick: impl Fn(&'c Column) -> &'c Column) -> Vec<Bit> {
        let key = |&(part, column): &(KeyPart, &'c Column)| pick(column).key(graph, part.descending, part.nulls_first);
        self.parts.iter().rev().flat_map(key).collect()
    }

    fn word(&self, graph: &Graph) -> Vec<Bit> {
        self.word_of(graph, |column| column)
    }

    fn source_word(&self, graph: &Graph) -> Vec<Bit> {
        self.word_of(graph, |column| column.origin.as_ref().map_or(column, |origin| &origin.source))
    }

    /// The origin, if a rank there is much shorter than the keys.
    fn shorter_at(&self) -> Option<&Origin> {
        let width: usize = self.parts.iter().map(|(_, column)| column.width()).sum();
        self.origin.filter(|origin| 2 * width >= 3 * bits_for(origin.rows) as usize + 8)
    }

    fn ranked(&self, sorter: &mut Sorter<'_>, origin: &Origin, purpose: Purpose) -> Result<Vec<Bit>, SqlError> {
        let graph = sorter.graph;
        let mut word = self.source_word(graph);
        if purpose == Purpose::Equality {
            word = matching_word(graph, sorter.rules, &word, origin.rows);
        }
        let order = sorter.sort_blocks(&word, &[origin.rows])?;
        let ranks = origin.carry(graph, &ranks_along(graph, order, &word, origin.rows));
        if origin.keeps_nulls {
            return Ok(ranks);
        }
        // Such a key is alone in its bundle, and its ranks have its direction already.
        let (part, column) = self.parts[0];
        let ranks = Column::new(Data::Number(Number::from_int(Int::unsigned(ranks), 0)), column.null);
        Ok(ranks.key(graph, false, part.nulls_first))
    }
}

/// The word of these keys with ranks in it, if that makes a cheaper sort.
fn with_ranks(
    sorter: &mut Sorter<'_>,
    relation: &Relation,
    parts: &[KeyPart],
    purpose: Purpose,
) -> Result<Option<Vec<Bit>>, SqlError> {
    let graph = sorter.graph;
    if !sorter.rules.allows(Rule::RankText) {
        return Ok(None);
    }
    let bundles = bundles(graph, relation, parts, purpose, relation.rows / MIN_GROWTH);
    let limit = if let Purpose::Order { limit } = purpose { Some(limit) } else { None };
    let mut facts = RankFacts { rows: relation.rows, limit, other_bits: 0, sources: Vec::new() };
    for bundle in &bundles {
        let bits = secret_planes(&bundle.word(graph)).len();
        match bundle.shorter_at() {
            Some(origin) => facts.sources.push(SourceFacts { rows: origin.rows, bits }),
            None => facts.other_bits += bits,
        }
    }
    if facts.sources.is_empty() || !facts.ranks_pay(sorter.optimizer) {
        return Ok(None);
    }
    sorter.rules.fire(Rule::RankText);
    sorter.recorder.note(Method::RankKeys);
    let mut word = Vec::new();
    for bundle in bundles.iter().rev() {
        word.extend(match bundle.shorter_at() {
            Some(origin) => bundle.ranked(sorter, origin, purpose)?,
            None => bundle.word(graph),
        });
    }
    Ok(Some(word))
}

fn ascending(keys: &[ColumnId]) -> Vec<KeyPart> {
    keys.iter().map(|&column| KeyPart { column, descending: false, nulls_first: false }).collect()
}

/// A word that is equal in the valid rows of one group, and sorts them before all invalid rows.
pub fn ranked_group_word(
    sorter: &mut Sorter<'_>,
    relation: &Relation,
    keys: &[ColumnId],
) -> Result<Vec<Bit>, SqlError> {
    let graph = sorter.graph;
    let parts = ascending(&independent_keys(sorter.rules, relation, keys));
    let Some(ranks) = with_ranks(sorter, relation, &parts, Purpose::Equality)? else {
        return Ok(super::reduce_keys::group_word(graph, sorter.rules, relation, keys));
    };
    let mut word = matching_word(graph, sorter.rules, &ranks, relation.rows);
    word.push(graph.not(relation.valid));
    Ok(word)
}

/// A word in the same order as this one, for a sort that puts the first `limit` rows in their places.
pub fn ranked_order_word(
    sorter: &mut Sorter<'_>,
    relation: &Relation,
    order: &OrderWord,
    limit: usize,
) -> Result<Vec<Bit>, SqlError> {
    Ok(with_ranks(sorter, relation, &order.parts, Purpose::Order { limit })?.unwrap_or_else(|| order.word.clone()))
}

/// The most groups that these keys can make. Keys from one row of a source make no more than the source has rows.
pub fn most_groups(graph: &Graph, relation: &Relation, keys: &[ColumnId]) -> usize {
    let mut groups = 1usize;
    for bundle in bundles(graph, relation, &ascending(keys), Purpose::Equality, relation.rows / 2) {
        let apart = bundle.parts.iter().map(|(_, column)| column.groups()).fold(1, usize::saturating_mul);
        let at_source = bundle.origin.map_or(usize::MAX, |origin| origin.rows + usize::from(!origin.keeps_nulls));
        groups = groups.saturating_mul(apart.min(at_source));
    }
    groups
}
