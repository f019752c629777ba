//! When the points of an alignment have been sorted already, the brackets are sorted alone and the two runs are merged.
//!
//! The rule is sound because each row carries its number and its block: among equal keys, openers come before points
//! and points before closers, which is all that a sweep asks of the order.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Permutation};
use orq_cost::{Pattern, bits_for};

use super::keys::JoinSide;
use crate::operators::limits::within_row_limit;
use crate::operators::sort::{Sorter, secret_planes};
use crate::physical::{MergeFacts, Method, choose_merge, hashed_width};
use crate::rewrite::Rule;

/// The planes that tell openers, points and closers apart.
const BLOCK_PLANES: [[Bit; 3]; 2] = [[Bit::ZERO, Bit::ONE, Bit::ZERO], [Bit::ZERO, Bit::ZERO, Bit::ONE]];

/// The order of `brackets ++ points ++ brackets` by `key`, if a merge is the cheapest way to it.
pub fn merged_order(
    sorter: &mut Sorter<'_>,
    brackets: &JoinSide,
    points: &JoinSide,
    key: &[Bit],
) -> Result<Option<Permutation>, SqlError> {
    let graph = sorter.graph;
    let rows = within_row_limit(2 * brackets.rows as u128 + points.rows as u128)?;
    let point_key = secret_planes(&points.word);
    let is_hashed = hashed_width(sorter.rules, points.word.len(), rows) < points.word.len();
    if is_hashed || point_key.is_empty() || sorter.existing_sort(key, rows).is_some() {
        return Ok(None);
    }
    // Owners that are online sort their own runs, unless one member may sort all of it.
    let sorted_points = sorter.longer_sort(&point_key).or_else(|| sorter.existing_sort(&point_key, points.rows));
    let points_are_free = sorted_points.is_some() || sorter.has_agent_for(&point_key);
    if !points_are_free || sorter.has_agent_for(key) {
        return Ok(None);
    }
    let facts = MergeFacts {
        rows,
        key_bits: key.len(),
        planes: bits_for(rows) as usize + BLOCK_PLANES.len() + key.len(),
        bracket_rows: 2 * brackets.rows,
        agent_sorts_brackets: sorter.has_agent_for(&brackets.word),
    };
    let Some(shape) = choose_merge(sorter.optimizer, &facts) else { return Ok(None) };
    sorter.rules.fire(Rule::MergeRuns);

    let point_order = match sorted_points {
        Some(order) => order,
        None => sorter.sort_blocks(&point_key, &[points.rows])?,
    };
    let bracket_rows_of = |plane: Bit| {
        let starts = [0, brackets.rows + points.rows];
        graph.concat(&starts.map(|start| (graph.slice(plane, start, brackets.rows), brackets.rows)))
    };
    // A slice of the whole key would seem to depend on the points too, which an agent may not see.
    let bracket_key: Vec<Bit> = if facts.agent_sorts_brackets {
        brackets.word.iter().map(|&plane| graph.concat(&[(plane, brackets.rows); 2])).collect()
    } else {
        key.iter().map(|&plane| bracket_rows_of(plane)).collect()
    };
    let bracket_order = sorter.sort_blocks(&bracket_key, &[brackets.rows, brackets.rows])?;

    let mut word = graph.row_bits(rows);
    for [opener, point, closer] in BLOCK_PLANES {
        word.push(graph.concat(&[(opener, brackets.rows), (point, points.rows), (closer, brackets.rows)]));
    }
    word.extend(key);
    // A bitonic merge takes a falling run and then a rising one.
    for plane in &mut word {
        let falling = graph.take(graph.forward(bracket_order, bracket_rows_of(*plane)), Pattern::Reverse);
        let rising = graph.forward(point_order, graph.slice(*plane, brackets.rows, points.rows));
        *plane = graph.concat(&[(falling, facts.bracket_rows), (rising, points.rows)]);
    }
    sorter.store(point_order);
    sorter.recorder.note(Method::Sort(shape));
    Ok(Some(graph.sort(&word, shape)))
}
