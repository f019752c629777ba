//! Keys with a small domain get one row for each value that they can take, by one-hot inner products or by a join.
//!
//! The rule is sound because a row of the domain is valid only if some input row has its keys.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Vector};

use super::groups::Groups;
use crate::logical::{Aggregate, ColumnId};
use crate::operators::join::{JoinSide, KeyColumns, Matcher, aggregate_matches, orders_of};
use crate::operators::lowering::Lowering;
use crate::operators::reduce::{Partial, Reduction};
use crate::operators::relation::Relation;
use crate::operators::scalar::{DomainCode, enumerate_domain};
use crate::physical::{
    DomainFacts, DomainGrouping, Method, Optimizer, Payload, choose_domain_grouping, prefers_inner_products,
};
use crate::value::Data;

pub fn group_over_domain(
    cx: &mut Lowering<'_>,
    input: &Relation,
    keys: &[ColumnId],
    reductions: &[Reduction],
    payload: Payload,
) -> Result<Groups, SqlError> {
    let codes: Vec<DomainCode> = keys.iter().map(|id| DomainCode::of(cx.graph, &input.columns[id])).collect();
    let columns = range_columns(cx, input, &codes);
    let mut facts = DomainFacts {
        rows: input.rows,
        groups: codes.iter().map(|code| code.size).product(),
        key_bits: codes.iter().map(|code| code.word.len()).sum(),
        orders: orders_of(cx.sorter.orders, columns.as_ref()),
        sum_widths: Vec::new(),
        extreme_widths: Vec::new(),
    };
    for reduction in reductions {
        let widths = if reduction.is_sum() { &mut facts.sum_widths } else { &mut facts.extreme_widths };
        widths.push(reduction.width(input.bound));
    }
    let algorithm = choose_domain_grouping(cx.optimizer, &facts);
    cx.recorder.note(Method::DomainGrouping { algorithm, groups: facts.groups });
    match algorithm {
        DomainGrouping::OneHot => Ok(group_one_hot(cx.graph, cx.optimizer, input, &codes, reductions)),
        DomainGrouping::Collect => group_by_join(cx, input, keys, &codes, columns.as_ref(), reductions, payload),
    }
}

/// The key's columns in the domain and in the input, if it is one number that is never NULL.
fn range_columns(cx: &Lowering<'_>, input: &Relation, codes: &[DomainCode]) -> Option<[KeyColumns; 2]> {
    let [code] = codes else { return None };
    if code.column.null != Bit::ZERO || !matches!(code.column.data, Data::Number(_)) {
        return None;
    }
    let orders = cx.sorter.orders;
    let listed = cx.graph.tentatively(|| enumerate_domain(cx.graph, codes)).remove(0).column;
    Some([
        KeyColumns::new(orders, vec![listed], code.size),
        KeyColumns::new(orders, vec![code.column.clone()], input.rows),
    ])
}

/// Each row of the domain receives the aggregates of the input rows that match it.
fn group_by_join(
    cx: &mut Lowering<'_>,
    input: &Relation,
    keys: &[ColumnId],
    codes: &[DomainCode],
    columns: Option<&[KeyColumns; 2]>,
    reductions: &[Reduction],
    payload: Payload,
) -> Result<Groups, SqlError> {
    let graph = cx.graph;
    let rows = codes.iter().map(|code| code.size).product();
    let domain = enumerate_domain(graph, codes);
    let word_of = |codes: &[DomainCode]| codes.iter().rev().flat_map(|code| &code.word).copied().collect();
    let receiver = JoinSide { rows, word: word_of(&domain), usable: Bit::ONE };
    let sender = JoinSide { rows: input.rows, word: word_of(codes), usable: input.valid };
    let matcher = Matcher::on_words(cx, [receiver, sender], columns, payload)?;
    let members = Reduction::new(&mut cx.evaluator, input, &Aggregate::count())?;
    let largest_group = input.most_alike(keys, &[]);
    let valid = aggregate_matches(graph, &matcher, None, &members, largest_group).present;
    let mut partials = Vec::new();
    for reduction in reductions {
        let mut partial = aggregate_matches(graph, &matcher, None, reduction, largest_group);
        // A group that exists has a row that counts, unless a filter or a NULL keeps it out.
        partial.present = graph.or(reduction.counts_always(), partial.present);
        partials.push(partial);
    }
    Ok(Groups { rows, valid, keys: domain.into_iter().map(|code| code.column).collect(), partials })
}

/// Each group aggregates all rows, masked by a plane that selects its own. Without keys there is one group.
pub fn group_one_hot(
    graph: &Graph,
    optimizer: &Optimizer<'_>,
    input: &Relation,
    codes: &[DomainCode],
    reductions: &[Reduction],
) -> Groups {
    let rows = input.rows;
    let mut selectors = vec![input.valid];
    for code in codes {
        let values = graph.one_hot(&code.word, code.size);
        let outer = std::mem::take(&mut selectors);
        for selector in outer {
            selectors.extend(values.iter().map(|&value| graph.and(selector, value)));
        }
    }
    let is_secret_sum = |reduction: &&Reduction| reduction.is_sum() && reduction.argument.as_constant().is_none();
    let by_inner_products = prefers_inner_products(optimizer, reductions.iter().filter(is_secret_sum).count());

    let valid = stack(graph, selectors.iter().map(|&selector| graph.any_row(selector, rows)));
    let keys = enumerate_domain(graph, codes).into_iter().map(|code| code.column).collect();
    let mut partials = Vec::new();
    for reduction in reductions {
        let over_group = |&selector: &Bit| over_selected(graph, reduction, selector, rows, by_inner_products);
        let groups: Vec<Partial> = selectors.iter().map(over_group).collect();
        let plane = |bit: usize| stack(graph, groups.iter().map(|group| group.word[bit]));
        let word = (0..groups[0].word.len()).map(plane).collect();
        let mut present = stack(graph, groups.iter().map(|group| group.present));
        if !codes.is_empty() {
            present = graph.or(reduction.counts_always(), present);
        }
        let sum = stack(graph, groups.iter().map(|group| group.sum));
        partials.push(Partial { present, word, sum, combine: groups[0].combine.clone() });
    }
    Groups { rows: selectors.len(), valid, keys, partials }
}

/// One row with the aggregate over the rows where `selector` is set.
fn over_selected(graph: &Graph, reduction: &Reduction, selector: Bit, rows: usize, by_inner_product: bool) -> Partial {
    let selected = reduction.start(graph, selector);
    if !reduction.is_sum() {
        return selected.folded(graph, rows, 1);
    }
    let sum = if by_inner_product {
        graph.dot(graph.bits_to_arithmetic(&[selector]), reduction.start(graph, Bit::ONE).sum, rows)
    } else {
        graph.total(selected.sum, rows)
    };
    Partial { present: graph.any_row(selected.present, rows), ..Partial::of_sum(sum) }
}

/// One vector from vectors of one row.
fn stack<V: Vector>(graph: &Graph, rows: impl Iterator<Item = V>) -> V {
    graph.concat(&Vec::from_iter(rows.map(|row| (row, 1))))
}
