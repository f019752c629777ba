//! Keys with a small domain get one row for each value that they can take, by one-hot inner products or by a collect.
//!
//! Sound because a row of the domain is valid only if some input row has its keys.

use num_bigint::BigInt;
use orq_circuit::{Bit, Int, Vector};
use orq_cost::bits_for;

use super::aggregate::Groups;
use super::group_join::cargo_of;
use super::matcher::Side;
use super::partial::{Partial, Reduction};
use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{Aggregate, ColumnId};
use crate::rewrite::pre_aggregate::Aggregates;
use crate::value::{Column, Data, Number};

/// One-hot grouping makes a circuit for each group and aggregate, and this bounds them.
const MAX_ONE_HOT_CELLS: usize = 4096;

/// From this many sums on, converting each selector once and taking cheap inner products beats selecting each.
const SUMS_FOR_INNER_PRODUCTS: usize = 3;

/// A key as a number below `size`, with NULL as the last.
pub struct Code {
    word: Vec<Bit>,
    size: usize,
    template: Column,
}

impl Lowering<'_> {
    fn code(&self, column: &Column) -> Code {
        let graph = self.graph;
        let values = column.domain();
        let own = match &column.data {
            Data::Number(number) => number.int(graph).word_above(graph, &number.low),
            _ => column.word(graph),
        };
        let size = values + usize::from(column.null != Bit::ZERO);
        let mut word = graph.mux_words(
            column.null,
            &orq_circuit::Graph::constant_word(&BigInt::from(values), bits_for(size) as usize),
            &own,
        );
        word.truncate(bits_for(size) as usize);
        Code { word, size, template: column.clone() }
    }

    /// One row for each value that a column can take, NULL too.
    pub(super) fn each_value(&self, column: &Column) -> (Column, usize) {
        let code = self.code(column);
        (self.enumerate(std::slice::from_ref(&code)).remove(0).1, code.size)
    }

    /// For each key, its code in each of the domain's rows, the first key changing slowest.
    fn enumerate(&self, codes: &[Code]) -> Vec<(Vec<Bit>, Column)> {
        let graph = self.graph;
        let rows = codes.iter().map(|code| code.size).product::<usize>();
        let mut period = rows;
        let each = |code: &Code| {
            period /= code.size;
            let plane =
                |test: &dyn Fn(usize) -> bool| graph.public((0..rows).map(|row| test(row / period % code.size)));
            let word: Vec<Bit> = (0..code.word.len()).map(|bit| plane(&|value| value >> bit & 1 == 1)).collect();
            let null = plane(&|value| value == code.template.domain());
            let column = match &code.template.data {
                Data::Number(number) => {
                    let int = Int::new(number.low.clone(), word.clone()).within(&number.low, &number.high);
                    Column::new(Data::Number(Number::from_int(int, number.scale)), null)
                }
                _ => code.template.with_word(graph, word.clone(), null),
            };
            (word, column)
        };
        codes.iter().map(each).collect()
    }

    pub(super) fn group_over_domain(
        &mut self,
        input: &Relation,
        keys: &[ColumnId],
        reductions: &[Reduction],
        calls: &Aggregates,
    ) -> Result<Groups> {
        let graph = self.graph;
        let codes: Vec<Code> = keys.iter().map(|id| self.code(&input.columns[id])).collect();
        let rows = codes.iter().map(|code| code.size).product::<usize>();
        let key_bits = codes.iter().map(|code| code.word.len()).sum();
        let widths =
            |sums: bool| reductions.iter().filter(move |it| it.is_sum() == sums).map(|it| it.width(input.bound));
        let sum_bits: usize = widths(true).sum();
        let extreme_bits: usize = widths(false).sum();
        let selected_bits = match self.prices.has_cheap_inner_products {
            true => (sum_bits as f64 / 2.0).min(widths(true).max().unwrap_or(0) as f64),
            false => sum_bits as f64,
        };
        let for_sums = selected_bits * self.prices.select;
        let one_hot = (input.rows * rows) as f64 * (for_sums + (2 + 2 * extreme_bits) as f64 * self.prices.gate);
        let aligned = self.alignment_price([rows, input.rows], key_bits, sum_bits + 3 * extreme_bits + 16, false);
        if one_hot <= aligned && rows * (reductions.len() + 1) <= MAX_ONE_HOT_CELLS {
            self.note(format!("one-hot over {rows} groups"));
            return Ok(self.group_one_hot(input, &codes, reductions));
        }
        self.note(format!("collect into {rows} groups"));
        let (words, columns): (Vec<Vec<Bit>>, Vec<Column>) = self.enumerate(&codes).into_iter().unzip();
        let domain = Side { rows, word: words.into_iter().rev().flatten().collect(), usable: Bit::ONE };
        let word = codes.into_iter().rev().flat_map(|code| code.word).collect();
        let matcher = [self.matcher_of(
            [domain, Side { rows: input.rows, word, usable: input.valid }],
            usize::MAX,
            cargo_of(calls),
        )?];
        let members = self.reduction(input, &Aggregate::count())?;
        let most = input.most_alike(keys, &[]);
        let valid = self.transfer(&matcher, &members, most).present;
        let transferred = |reduction: &Reduction| {
            let partial = self.transfer(&matcher, reduction, most);
            // A group that exists has a row that counts, unless a filter or a NULL keeps it out.
            Partial { present: graph.or(reduction.counts_always(), partial.present), ..partial }
        };
        Ok((columns, valid, reductions.iter().map(transferred).collect()))
    }

    pub(super) fn group_one_hot(&self, input: &Relation, codes: &[Code], reductions: &[Reduction]) -> Groups {
        let graph = self.graph;
        let rows = input.rows;
        let selectors = codes.iter().fold(vec![input.valid], |outer, code| {
            let inner = graph.one_hot(&code.word, code.size);
            outer.iter().flat_map(|&outer| inner.iter().map(move |&inner| graph.and(outer, inner))).collect()
        });
        let is_secret_sum = |it: &&Reduction| it.is_sum() && it.argument.as_constant().is_none();
        let inner_products = self.prices.has_cheap_inner_products
            && reductions.iter().filter(is_secret_sum).count() >= SUMS_FOR_INNER_PRODUCTS;
        let over_group = |reduction: &Reduction, selector: Bit| {
            let own = reduction.start(graph, selector);
            if !reduction.is_sum() {
                return own.folded(graph, rows, 1);
            }
            let sum = match inner_products {
                true => graph.dot(graph.bits_to_arithmetic(&[selector]), reduction.start(graph, Bit::ONE).sum, rows),
                false => graph.total(own.sum, rows),
            };
            Partial { present: graph.any_row(own.present, rows), ..Partial::of_sum(sum) }
        };
        let stacked = |reduction: &Reduction| {
            let groups: Vec<Partial> = selectors.iter().map(|&selector| over_group(reduction, selector)).collect();
            let word =
                (0..groups[0].word.len()).map(|bit| stack(graph, groups.iter().map(|group| group.word[bit]))).collect();
            let present = stack(graph, groups.iter().map(|group| group.present));
            let present = if codes.is_empty() { present } else { graph.or(reduction.counts_always(), present) };
            Partial {
                present,
                word,
                sum: stack(graph, groups.iter().map(|group| group.sum)),
                choice: groups[0].choice.clone(),
            }
        };
        let valid = stack(graph, selectors.iter().map(|&selector| graph.any_row(selector, rows)));
        (
            self.enumerate(codes).into_iter().map(|(_, column)| column).collect(),
            valid,
            reductions.iter().map(stacked).collect(),
        )
    }
}

/// One vector from vectors of one row.
fn stack<V: Vector>(graph: &orq_circuit::Graph, rows: impl Iterator<Item = V>) -> V {
    graph.concat(&rows.map(|row| (row, 1)).collect::<Vec<_>>())
}
