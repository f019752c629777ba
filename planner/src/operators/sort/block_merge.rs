//! Merges two sorted runs with a constant number of comparisons for each row.
//!
//! After Chakraborty, Peceny, Raghuraman and Rindal's Logstar. Both runs are cut into blocks, which are merged by their
//! first rows in the same way. A block's *partner* is the last block of the other run before it. Two rows whose order
//! the first rows do not settle are always in a block and its partner. So each block fetches its partner's keys,
//! compares all pairs, and sends the partner its counts. Deviation: no row moves. The counts add up to each row's
//! position, and only those become a permutation.
//!
//! The positions are opened under a shuffle, and are each position once only if both runs are sorted. So a run's order
//! must be the parties' own work, or an owner's that they have verified.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Num, Permutation, Vector};
use orq_cost::{Keep, Pattern, Route, bits_for};

use super::runs::secret_planes;
use crate::operators::limits::within_row_limit;
use crate::physical::{Optimizer, SortFacts, choose_block_merge, choose_sort};

/// Rows, with an order in which their words never fall.
#[derive(Clone)]
pub struct Run {
    pub rows: usize,
    /// Rows without an order are sorted as they stand.
    pub order: Option<Permutation>,
    pub word: Vec<Bit>,
}

/// The words of sorted rows.
#[derive(Clone)]
pub struct SortedList {
    pub rows: usize,
    pub word: Vec<Bit>,
}

/// The merge of two lists, in which the first list's rows go first among equals.
struct Merged {
    order: Permutation,
    positions: [Num; 2],
}

impl Run {
    /// Has the parties sort the rows. The sort is never offered to an agent.
    pub fn by_sorting(graph: &Graph, optimizer: &Optimizer<'_>, word: Vec<Bit>, rows: usize) -> Run {
        Run { rows, order: Some(stable_order(graph, optimizer, &word, rows)), word }
    }

    pub fn sorted(&self, graph: &Graph) -> SortedList {
        let moved = |&bit: &Bit| self.order.map_or(bit, |order| graph.forward(order, bit));
        SortedList { rows: self.rows, word: self.word.iter().map(moved).collect() }
    }

    /// Takes a number for each of the sorted rows back to its row.
    pub fn unsorted(&self, graph: &Graph, numbers: Num) -> Num {
        self.order.map_or(numbers, |order| graph.backward(order, numbers))
    }

    /// The run of the first one's rows followed by the second's.
    pub fn merged(graph: &Graph, optimizer: &Optimizer<'_>, runs: [&Run; 2]) -> Result<Run, SqlError> {
        let [first, second] = runs;
        let rows = within_row_limit(first.rows as u128 + second.rows as u128)?;
        let positions = merged_positions(graph, optimizer, [&first.sorted(graph), &second.sorted(graph)]);
        let own = [0, 1].map(|side| (runs[side].unsorted(graph, positions[side]), runs[side].rows));
        let order = graph.place(graph.concat(&own), rows);
        let orders = Vec::from_iter(runs.iter().filter_map(|run| run.order));
        graph.name_sort(order, graph.merged_name(&orders, &[&first.word[..], &second.word].concat(), rows));
        Ok(Run {
            rows,
            order: Some(order),
            word: joined_words(graph, [&first.word, &second.word], [first.rows, second.rows]),
        })
    }
}

/// Gives each row's position in the merge of two lists, whose words have equally many planes.
pub fn merged_positions(graph: &Graph, optimizer: &Optimizer<'_>, lists: [&SortedList; 2]) -> [Num; 2] {
    let differs = |(a, b): &(&Bit, &Bit)| a.as_constant().is_none() || a != b;
    let key_bits = lists[0].word.iter().zip(&lists[1].word).filter(differs).count();
    let plan = choose_block_merge(optimizer, lists.map(|list| list.rows), key_bits);
    merge(graph, optimizer, lists, &plan.levels).positions
}

fn stable_order(graph: &Graph, optimizer: &Optimizer<'_>, word: &[Bit], rows: usize) -> Permutation {
    let key = secret_planes(word);
    graph.sort(&key, choose_sort(optimizer, SortFacts::stable(rows, key.len())).shape)
}

fn joined_words(graph: &Graph, words: [&[Bit]; 2], rows: [usize; 2]) -> Vec<Bit> {
    words[0].iter().zip(words[1]).map(|(&a, &b)| graph.concat(&[(a, rows[0]), (b, rows[1])])).collect()
}

/// Cuts a vector into the rows of the first side and those of the second.
fn split<V: Vector>(graph: &Graph, vector: V, rows: [usize; 2]) -> [V; 2] {
    [graph.slice(vector, 0, rows[0]), graph.slice(vector, rows[0], rows[1])]
}

fn merge(graph: &Graph, optimizer: &Optimizer<'_>, lists: [&SortedList; 2], levels: &[[usize; 2]]) -> Merged {
    let rows = lists.map(|list| list.rows);
    let all = rows[0] + rows[1];
    let Some((&block_rows, later)) = levels.split_first() else {
        let order = stable_order(graph, optimizer, &joined_words(graph, [&lists[0].word, &lists[1].word], rows), all);
        return Merged { order, positions: split(graph, graph.backward(order, graph.row_numbers(all)), rows) };
    };
    let slots = [0, 1].map(|side| slots_of(graph, lists[side], block_rows[side]));
    let blocks = [0, 1].map(|side| rows[side].div_ceil(block_rows[side]));
    let heads = [0, 1].map(|side| SortedList { rows: blocks[side], word: slots[side][0].clone() });
    let Merged { order, positions: block_positions } = merge(graph, optimizer, [&heads[0], &heads[1]], later);
    let level = Level { graph, order, blocks, slots };
    let corrections = level.corrections();

    // A row comes after the other run's earlier blocks, except as the comparisons have found.
    let positions = [0, 1].map(|side| {
        let earlier_blocks = graph.subtract(block_positions[side], graph.row_numbers(blocks[side]));
        let earlier_rows = graph.scale(earlier_blocks, &block_rows[1 - side].into());
        let counts = Vec::from_iter(corrections[side].iter().map(|&correction| graph.add(earlier_rows, correction)));
        graph.add(woven(graph, &counts, rows[side]), graph.row_numbers(rows[side]))
    });
    Merged { order: graph.place(graph.concat(&[(positions[0], rows[0]), (positions[1], rows[1])]), all), positions }
}

/// Gives the word of each place in a block, with a row for each block. A plane on top makes the places that the last
/// block lacks greater than any row.
fn slots_of(graph: &Graph, list: &SortedList, block_rows: usize) -> Vec<Vec<Bit>> {
    let blocks = list.rows.div_ceil(block_rows);
    let mut slots = Vec::new();
    for start in 0..block_rows {
        let count = list.rows.saturating_sub(start).div_ceil(block_rows);
        let filled = |own: Bit, filler: Bit| graph.concat(&[(own, count), (filler, blocks - count)]);
        let every = Pattern::Stride { start, step: block_rows, count };
        let plane =
            |&bit: &Bit| if bit.as_constant().is_some() { bit } else { filled(graph.take(bit, every), Bit::ZERO) };
        let mut word = Vec::from_iter(list.word.iter().map(plane));
        word.push(filled(Bit::ZERO, Bit::ONE));
        slots.push(word);
    }
    slots
}

/// Undoes the cutting into blocks, whose rows are a power of two, for the first `rows` rows.
fn woven(graph: &Graph, slots: &[Num], rows: usize) -> Num {
    if let [only] = *slots {
        return graph.slice(only, 0, rows);
    }
    let half = |first: usize, rows| woven(graph, &Vec::from_iter(slots[first..].iter().copied().step_by(2)), rows);
    graph.interleave(half(0, rows.div_ceil(2)), half(1, rows / 2), rows)
}

/// The blocks of both lists, in the order of their first rows.
struct Level<'a> {
    graph: &'a Graph,
    order: Permutation,
    blocks: [usize; 2],
    slots: [Vec<Vec<Bit>>; 2],
}

/// How the rows of each block compare with those of its partner.
struct Counts {
    /// Each own slot counts the partner's rows that follow it.
    following: Vec<Num>,
    /// Each of the partner's slots counts the own rows that precede it. None precedes the first.
    preceding: Vec<Num>,
}

impl Level<'_> {
    /// Gives, for each slot of each side, how many more rows of the other side precede it than the earlier blocks have.
    fn corrections(&self) -> [Vec<Num>; 2] {
        let graph = self.graph;
        let has_partner = self.fetch([Some(Bit::ONE); 2], true);
        let partners = self.partners();
        let counts = [0, 1].map(|side| self.compare(side, &partners[side], has_partner[side]));
        let mut corrections = [Vec::new(), Vec::new()];
        for slot in 0..self.slots[0].len().max(self.slots[1].len()) {
            let sent = [0, 1].map(|side| counts[side].preceding.get(slot).copied().unwrap_or(graph.num(0)));
            let received = self.sums_for_partners(sent);
            for side in [0, 1] {
                if let Some(&following) = counts[side].following.get(slot) {
                    corrections[side].push(graph.subtract(received[side], following));
                }
            }
        }
        corrections
    }

    /// Gives, for each side, the words of its partner's slots after the first.
    fn partners(&self) -> [Vec<Vec<Bit>>; 2] {
        let mut partners = [Vec::new(), Vec::new()];
        for slot in 1..self.slots[0].len().max(self.slots[1].len()) {
            let words = [0, 1].map(|side| self.slots[side].get(slot));
            let fetch = |bit: usize| self.fetch(words.map(|word| word.map(|word| word[bit])), false);
            let fetched = Vec::from_iter((0..self.slots[0][0].len()).map(fetch));
            for side in [0, 1].into_iter().filter(|side| words[1 - side].is_some()) {
                partners[side].push(fetched.iter().map(|planes| planes[side]).collect());
            }
        }
        partners
    }

    /// Gives each block its partner's bit of a plane. The differences from block to block add up to that. A block
    /// without a partner gets anything, or zero if the result must be `exact`.
    fn fetch(&self, planes: [Option<Bit>; 2], exact: bool) -> [Bit; 2] {
        let graph = self.graph;
        let planes = planes.map(|plane| plane.unwrap_or(Bit::ZERO));
        let sent = planes.map(|plane| if plane.as_constant().is_some() && !exact { Bit::ZERO } else { plane });
        let differences = [0, 1].map(|side| graph.xor(sent[side], graph.delay(sent[side], 1, self.blocks[side])));
        let fetched = self.sums_of_other_side(differences, sent);
        [0, 1].map(|side| if sent[1 - side] == planes[1 - side] { fetched[side] } else { planes[1 - side] })
    }

    /// Gives each block the sum of the other side's values before it. `own_sums` are each side's own prefix sums.
    fn sums_of_other_side<V: Vector>(&self, values: [V; 2], own_sums: [V; 2]) -> [V; 2] {
        let Level { graph, order, blocks, .. } = *self;
        let zero = V::zero(graph);
        let list = graph.concat(&[(values[0], blocks[0]), (values[1], blocks[1])]);
        let swept = |start: usize, count: usize| graph.route(order, Route::Sweep, Keep::Span { start, count }, list);
        if values[0] == zero {
            return [swept(0, blocks[0]), zero];
        }
        if values[1] == zero {
            return [zero, swept(blocks[0], blocks[1])];
        }
        let sums = split(graph, swept(0, blocks[0] + blocks[1]), blocks);
        [0, 1].map(|side| sums[side].minus(graph, own_sums[side]))
    }

    /// Gives each block the sum of the values of the blocks whose partner it is.
    fn sums_for_partners(&self, values: [Num; 2]) -> [Num; 2] {
        let Level { graph, blocks, .. } = *self;
        let before = self.sums_of_other_side(values, [0, 1].map(|side| graph.running_sum(values[side], blocks[side])));
        [0, 1].map(|side| {
            let total = graph.unfused_total(values[1 - side], blocks[1 - side]);
            let later = blocks[side] - 1;
            graph.subtract(graph.concat(&[(graph.slice(before[side], 1, later), later), (total, 1)]), before[side])
        })
    }

    fn compare(&self, side: usize, partner: &[Vec<Bit>], has_partner: Bit) -> Counts {
        let graph = self.graph;
        let mut following = Vec::new();
        let mut columns = vec![Vec::new(); partner.len()];
        for own in &self.slots[side] {
            let mut row = Vec::new();
            for (other, column) in partner.iter().zip(&mut columns) {
                let precedes =
                    if side == 0 { graph.not(graph.less_words(other, own)) } else { graph.less_words(own, other) };
                let precedes = graph.and(precedes, has_partner);
                row.insert(0, precedes);
                column.push(precedes);
            }
            following.push(count_of(graph, &row));
        }
        let mut preceding = vec![graph.num(0)];
        preceding.extend(columns.iter().map(|column| count_of(graph, column)));
        Counts { following, preceding }
    }
}

/// Counts bits of which the set ones come first. A bit of the count changes at each multiple of its weight.
fn count_of(graph: &Graph, bits: &[Bit]) -> Num {
    let plane = |place: u32| graph.parity(bits.iter().copied().skip((1 << place) - 1).step_by(1 << place));
    graph.bits_to_arithmetic(&Vec::from_iter((0..bits_for(bits.len() + 1)).map(plane)))
}
