//! The one primitive behind every join: each row of one side receives the sum over the rows of the other that match.
//!
//! An *alignment* sorts `brackets ++ points ++ brackets` stably by key, so that each bracket row opens and closes
//! around the points that match it. Running sums along that order carry values either way. Validity is no part of the
//! key: a row that must not count sends zero.

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Permutation, Vector};
use orq_cost::{Keep, Route};

use super::band_join::{Band, BandWords};
use super::condition::Key;
use super::lookup::Table;
use super::partial::{Choice, Partial};
use super::relation::Relation;
use super::unique_join::from_neighbour;
use super::{Lowering, Result};
use crate::value::{self, Column, Data, Movement};

/// One side's keys, in an encoding that both sides share.
#[derive(Clone, Debug)]
pub struct Side {
    pub rows: usize,
    pub word: Vec<Bit>,
    /// Not set where the key is NULL or outside the encoding. Such a row neither sends nor receives.
    pub usable: Bit,
}

#[derive(Clone, Copy, Debug)]
pub struct Alignment {
    pub order: Permutation,
    pub brackets: usize,
    pub points: usize,
}

impl Alignment {
    fn spread<V: Vector>(self, graph: &Graph, values: V) -> V {
        let list = [(values, self.brackets), (V::zero(graph), self.points), (values.opposite(graph), self.brackets)];
        graph.route(self.order, Route::Sweep, self.point_rows(), graph.concat(&list))
    }

    /// For each row that is kept, the sum of `values` over the points up to it in the order.
    pub fn sweep_points<V: Vector>(self, graph: &Graph, values: V, keep: Keep) -> V {
        let list = [(V::zero(graph), self.brackets), (values, self.points), (V::zero(graph), self.brackets)];
        graph.route(self.order, Route::Sweep, keep, graph.concat(&list))
    }

    pub fn point_rows(self) -> Keep {
        Keep::Span { start: self.brackets, count: self.points }
    }

    /// For each bracket, the aggregate of the points since the last bracket opened.
    fn scan_points(self, graph: &Graph, partial: &Partial) -> Partial {
        let rows = 2 * self.brackets + self.points;
        let opens =
            graph.forward(self.order, graph.concat(&[(Bit::ONE, self.brackets), (Bit::ZERO, rows - self.brackets)]));
        let list = partial.padded(graph, self.brackets, self.points, self.brackets);
        let scanned =
            list.moved(graph, Movement::Route(self.order, Route::Forward, Keep::all(rows))).scanned(graph, opens, rows);
        let closers = Keep::Span { start: rows - self.brackets, count: self.brackets };
        scanned.moved(graph, Movement::Route(self.order, Route::Backward, closers))
    }
}

#[derive(Clone, Debug)]
pub enum Link {
    /// Nothing matches.
    Nothing,
    /// There is no key, so everything matches.
    Everything,
    /// The senders are the brackets.
    Spread(Alignment),
    /// The receivers are the brackets.
    Collect(Alignment),
    /// Both sides are the same rows with the same keys, which one sort gathers into runs.
    Runs { order: Permutation, starts: Bit, ends: Bit },
    /// No key repeats on either side, so a receiver's sender is the row before it in the order of both.
    Neighbours(Permutation),
    /// Carries planes only.
    Table(Table),
}

#[derive(Clone, Debug)]
pub struct Matcher {
    pub link: Link,
    pub receiver: Side,
    /// Only its usable rows send, and those are valid.
    pub sender: Side,
}

impl Matcher {
    /// For each receiver, the sums and parities over its senders. What it says of `present` is their parity too.
    pub fn sum(&self, graph: &Graph, partial: &Partial) -> Partial {
        self.carried(graph, &partial.masked(graph, self.sender.usable)).masked(graph, self.receiver.usable)
    }

    /// As [`sum`](Matcher::sum), for a partial that is already nothing where a row does not send. A receiver that is
    /// not usable gets anything.
    pub fn carried(&self, graph: &Graph, partial: &Partial) -> Partial {
        match &self.link {
            Link::Nothing => partial.folded(graph, 0, 0),
            Link::Everything => {
                let rows = self.sender.rows;
                let whole = Partial {
                    sum: graph.total(partial.sum, rows),
                    ..Partial { sum: graph.num(0), ..partial.clone() }.folded(graph, rows, 1)
                };
                whole.moved(graph, Movement::Take(orq_cost::Pattern::Repeat { times: self.receiver.rows }))
            }
            Link::Spread(alignment) => {
                partial.map(|bit| alignment.spread(graph, bit), |num| alignment.spread(graph, num))
            }
            Link::Collect(alignment) if partial.choice.needs_scan() => alignment.scan_points(graph, partial),
            Link::Collect(alignment) => {
                let keep = Keep::Ends { count: alignment.brackets };
                partial
                    .map(|bit| alignment.sweep_points(graph, bit, keep), |num| alignment.sweep_points(graph, num, keep))
            }
            Link::Runs { order, starts, ends } => {
                let along = |route| Movement::Route(*order, route, Keep::all(self.sender.rows));
                let whole =
                    partial.moved(graph, along(Route::Forward)).over_runs(graph, *starts, *ends, self.sender.rows);
                whole.moved(graph, along(Route::Backward))
            }
            Link::Neighbours(order) => from_neighbour(graph, *order, partial, self.sender.rows, self.receiver.rows),
            Link::Table(table) => partial.map(|bit| table.carry(graph, bit), |num| num),
        }
    }

    /// For each receiver, the column's value in its one sender. With none or several, anything.
    pub fn fetch(&self, graph: &Graph, column: &Column) -> Column {
        // With one sender and no key there is nothing to tell apart, so nothing to mask.
        let lone = matches!(self.link, Link::Everything) && self.sender.rows == 1;
        let sends = if lone { Bit::ONE } else { self.sender.usable };
        let bits = |bit: Bit| {
            self.carried(graph, &Partial::of_word(graph, Bit::ZERO, vec![graph.and(bit, sends)], Choice::Parity)).word
                [0]
        };
        let numbers = |num: orq_circuit::Num| self.carried(graph, &Partial::of_sum(num.masked(graph, sends))).sum;
        let numbers = (!matches!(self.link, Link::Table(_))).then_some(&numbers as &dyn Fn(_) -> _);
        column.mapped(graph, self.receiver.rows > self.sender.rows, &bits, numbers)
    }

    /// Whether each receiver has a sender, if none has several.
    pub fn found(&self, graph: &Graph) -> Bit {
        self.sum(graph, &Partial::of_word(graph, Bit::ZERO, vec![Bit::ONE], Choice::Parity)).word[0]
    }
}

/// What a matcher must be able to carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cargo {
    /// About this many planes, from at most one sender.
    Planes(usize),
    Sums,
    /// Minima, maxima and a program's own aggregates too.
    Extremes,
}

impl Lowering<'_> {
    /// Both sides' keys, the first most significant, and how many values their words can take.
    pub(super) fn sides(&self, relations: [&Relation; 2], keys: &[Key]) -> ([Side; 2], usize) {
        let graph = self.graph;
        let mut sides = relations.map(|relation| Side { rows: relation.rows, word: Vec::new(), usable: Bit::ONE });
        let mut domain = 1;
        for key in keys.iter().rev() {
            let columns = [0, 1].map(|side| &relations[side].columns[&key.columns[side]]);
            let (mut encoded, mut size) = self.encode(columns);
            if key.nulls_match && columns.iter().any(|column| column.null != Bit::ZERO) {
                for ((word, fits), column) in encoded.iter_mut().zip(columns) {
                    *word = word.iter().map(|&bit| graph.and_not(bit, column.null)).chain([column.null]).collect();
                    *fits = graph.or(*fits, column.null);
                }
                size = usize::MAX;
            } else {
                for ((_, fits), column) in encoded.iter_mut().zip(columns) {
                    *fits = graph.and_not(*fits, column.null);
                }
            }
            let capacity = |bits: usize| 1usize.checked_shl(bits as u32).unwrap_or(usize::MAX);
            domain = capacity(sides[0].word.len()).saturating_mul(size.min(capacity(encoded[0].0.len())));
            for (side, (word, fits)) in sides.iter_mut().zip(encoded) {
                side.word.extend(word);
                side.usable = graph.and(side.usable, fits);
            }
        }
        (sides, domain)
    }

    /// One key on both sides: each word with where it fits, and a bound on the words that can match.
    fn encode(&self, columns: [&Column; 2]) -> ([(Vec<Bit>, Bit); 2], usize) {
        let graph = self.graph;
        if !columns.iter().any(|column| matches!(column.data, Data::Number(_))) {
            let mut words = value::words(graph, &columns).into_iter().map(|word| (word, Bit::ONE));
            return (std::array::from_fn(|_| words.next().unwrap_or((Vec::new(), Bit::ONE))), usize::MAX);
        }
        // The narrower encoding serves both, since a value outside it has no match.
        let (a, b) = columns[0].number(graph).aligned_ints(graph, &columns[1].number(graph));
        let narrow = if b.bits().len() < a.bits().len() { &b } else { &a };
        let offset = narrow.offset();
        let width = narrow.bits().len();
        let last = offset + (BigInt::from(1) << width) - 1;
        let size = usize::try_from(a.high().min(b.high()) - offset + 1).unwrap_or(usize::MAX);
        ([&a, &b].map(|int| (int.word(graph, offset, width), int.between(graph, offset, &last))), size)
    }

    fn alignment_word(&self, brackets: &Side, points: &Side, band: Option<&BandWords>) -> Vec<Bit> {
        let list = |[open, point, close]: [Bit; 3]| {
            self.graph.concat(&[(open, brackets.rows), (point, points.rows), (close, brackets.rows)])
        };
        let key: Vec<Bit> =
            brackets.word.iter().zip(&points.word).map(|(&bracket, &point)| list([bracket, point, bracket])).collect();
        let key = self.shortened(&key, 2 * brackets.rows + points.rows);
        let Some(BandWords { point, ends: [(low, low_is_strict), (high, high_is_strict)] }) = band else { return key };
        // Among equal values, a strict end moves to the other side of the points.
        let places: &[[bool; 3]] = match (low_is_strict, high_is_strict) {
            (false, false) => &[],
            (true, false) => &[[true, false, false]],
            (false, true) => &[[true, true, false]],
            (true, true) => &[[false, true, false], [true, false, false]],
        };
        let value = (0..point.len()).map(|bit| list([low[bit], point[bit], high[bit]]));
        places.iter().map(|place| list(place.map(Bit::constant))).chain(value).chain(key).collect()
    }

    pub(super) fn align(&mut self, brackets: &Side, points: &Side, band: Option<&BandWords>) -> Result<Alignment> {
        self.note(if band.is_some() { "band alignment" } else { "alignment" });
        let key = self.alignment_word(brackets, points, band);
        let merged = if band.is_none() { self.merged_order(brackets, points, &key)? } else { None };
        let order = merged.map_or_else(|| self.sort_blocks(&key, &[brackets.rows, points.rows, brackets.rows]), Ok)?;
        self.reusable.push(order);
        Ok(Alignment { order, brackets: brackets.rows, points: points.rows })
    }

    /// Whether the alignment of these sides costs nothing: this query has it already, or the parties have stored it.
    pub(super) fn is_aligned(&self, sides: &[Side; 2]) -> bool {
        let (brackets, points) =
            if sides[1].rows <= sides[0].rows { (&sides[1], &sides[0]) } else { (&sides[0], &sides[1]) };
        let key = self.graph.tentatively(|| self.alignment_word(brackets, points, None));
        brackets.rows > 0 && self.existing_sort(&key, 2 * brackets.rows + points.rows).is_some()
    }

    /// What aligning two sides and carrying `bits` to the first costs.
    pub(super) fn alignment_price(&self, rows: [usize; 2], key_bits: usize, bits: usize, exists: bool) -> f64 {
        let all = rows[0].saturating_add(rows[1]).saturating_add(rows[0].min(rows[1]));
        let sort = if exists { 0.0 } else { self.prices.full_sort(all, self.short_width(key_bits, all)) };
        sort + self.prices.sweep(all, rows[0], bits)
    }

    /// A matcher that carries from the second relation's valid rows to the first's rows.
    pub(super) fn matcher(
        &mut self,
        relations: [&Relation; 2],
        keys: &[Key],
        band: Option<&Band>,
        cargo: Cargo,
    ) -> Result<Matcher> {
        let (mut sides, domain) = self.sides(relations, keys);
        sides[1].usable = self.graph.and(relations[1].valid, sides[1].usable);
        let Some(band) = band else { return self.matcher_of(sides, domain, cargo) };
        let words = self.band_words(relations, band, &mut sides)?;
        let link = match band.point_side {
            _ if is_void(&sides) => Link::Nothing,
            0 => Link::Spread(self.align(&sides[1], &sides[0], Some(&words))?),
            _ => Link::Collect(self.align(&sides[0], &sides[1], Some(&words))?),
        };
        let [receiver, sender] = sides;
        Ok(Matcher { link, receiver, sender })
    }

    pub(super) fn matcher_of(&mut self, sides: [Side; 2], domain: usize, cargo: Cargo) -> Result<Matcher> {
        let [receiver, sender] = &sides;
        let link = if is_void(&sides) {
            Link::Nothing
        } else if receiver.word.is_empty() {
            Link::Everything
        } else if let Some(runs) = self.self_link(&sides)? {
            runs
        } else if let Some(table) = self.lookup_table(&sides, domain, cargo) {
            Link::Table(table)
        } else if let Some(matcher) = self.unique_matcher(&sides, cargo)? {
            return Ok(matcher);
        } else if cargo != Cargo::Extremes && sender.rows <= receiver.rows {
            Link::Spread(self.align(sender, receiver, None)?)
        } else {
            Link::Collect(self.align(receiver, sender, None)?)
        };
        let [receiver, sender] = sides;
        Ok(Matcher { link, receiver, sender })
    }
}

fn is_void(sides: &[Side; 2]) -> bool {
    sides.iter().any(|side| side.rows == 0 || side.usable == Bit::ZERO)
}
