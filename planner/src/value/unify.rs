//! Brings columns to one representation, to compare, choose between or concatenate them.

use std::collections::BTreeSet;
use std::rc::Rc;

use orq_circuit::{Bit, Graph, Int, Num, Text};
use orq_cost::bits_for;

use super::column::{Column, Data, at_one_scale};
use super::number::Number;
use super::origin::Origin;
use super::word::merge_words;
use crate::logical::Constant;

/// Returns the columns' data, all of one kind: one dictionary, one scale or one length.
fn unify(graph: &Graph, columns: &[&Column]) -> Vec<Data> {
    let present: Vec<&Data> =
        columns.iter().map(|column| &column.data).filter(|data| !matches!(data, Data::Absent)).collect();
    let Some(&first) = present.first() else { return vec![Data::Absent; columns.len()] };
    let shares_codes = |data: &&Data| match (first, data) {
        (Data::Coded(a, _), Data::Coded(b, _)) => Rc::ptr_eq(a, b) || a == b,
        (Data::Ranked(a, _), Data::Ranked(b, _)) => a.texts == b.texts,
        _ => false,
    };
    let dictionaries: Option<Vec<&[Constant]>> =
        present.iter().map(|data| if let Data::Coded(entries, _) = data { Some(&entries[..]) } else { None }).collect();
    let mut all: Vec<Data> = match dictionaries {
        _ if present.iter().all(shares_codes) => columns.iter().map(|column| column.data.clone()).collect(),
        Some(dictionaries) => merge_dictionaries(graph, columns, &dictionaries),
        None => columns.iter().map(|column| column.decoded(graph)).collect(),
    };
    let scale = columns.iter().map(|column| column.scale()).max().unwrap_or(0);
    let bytes =
        all.iter().map(|data| if let Data::Text(text) = data { text.max_bytes() } else { 0 }).max().unwrap_or(0);
    for data in &mut all {
        match data {
            Data::Number(number) => *number = number.at_scale(graph, scale),
            Data::Text(text) => *text = text.padded(bytes),
            _ => {}
        }
    }
    // A column of NULLs takes any constant that widens nothing.
    let filler = match all.iter().find(|data| !matches!(data, Data::Absent)) {
        Some(Data::Number(number)) => {
            let near_zero = num_bigint::BigInt::ZERO.clamp(number.low.clone(), number.high.clone());
            Data::Number(Number::constant(graph, near_zero, scale))
        }
        Some(Data::Text(_)) => Data::Text(Text::constant("").padded(bytes)),
        Some(Data::Coded(dictionary, _)) => Data::Coded(dictionary.clone(), Vec::new()),
        Some(Data::Ranked(ranks, _)) => Data::Ranked(ranks.clone(), Vec::new()),
        _ => Data::Boolean(Bit::ZERO),
    };
    all.into_iter().map(|data| if matches!(data, Data::Absent) { filler.clone() } else { data }).collect()
}

/// Recodes the columns in the union of their dictionaries. Those with no values have no dictionary.
fn merge_dictionaries(graph: &Graph, columns: &[&Column], dictionaries: &[&[Constant]]) -> Vec<Data> {
    let entries = at_one_scale(dictionaries.iter().copied().flatten());
    let merged: Rc<[Constant]> = entries.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect();
    let mut all_new_codes = entries.iter().map(|entry| merged.binary_search(entry).unwrap_or(0));
    let mut recoded = Vec::new();
    for column in columns {
        let Data::Coded(dictionary, code) = &column.data else {
            recoded.push(Data::Absent);
            continue;
        };
        let new_codes: Vec<usize> = all_new_codes.by_ref().take(dictionary.len()).collect();
        let plane = |bit| graph.table(code, &Vec::from_iter(new_codes.iter().map(|new| new >> bit & 1 == 1)));
        recoded.push(Data::Coded(merged.clone(), (0..bits_for(merged.len())).map(plane).collect()));
    }
    recoded
}

/// Returns words of one width whose order across the columns is that of the values.
pub fn words(graph: &Graph, columns: &[&Column]) -> Vec<Vec<Bit>> {
    let all = unify(graph, columns);
    let ints: Vec<Int> = all
        .iter()
        .filter_map(|data| if let Data::Number(number) = data { Some(number.int(graph)) } else { None })
        .collect();
    let mut words: Vec<Vec<Bit>> = if ints.is_empty() {
        all.into_iter().map(|data| Column::new(data, Bit::ZERO).word(graph)).collect()
    } else {
        let offset = Int::common_offset(&ints);
        ints.iter().map(|int| int.word_above(graph, &offset)).collect()
    };
    let width = words.iter().map(Vec::len).max().unwrap_or(0);
    for word in &mut words {
        word.resize(width, Bit::ZERO);
    }
    words
}

/// Makes one column of several, by applying `bits` to their planes and `numbers` to their arithmetic forms.
fn merge(graph: &Graph, columns: &[&Column], bits: &dyn Fn(&[Bit]) -> Bit, numbers: &dyn Fn(&[Num]) -> Num) -> Column {
    let null = bits(&columns.iter().map(|column| column.null).collect::<Vec<_>>());
    let all: Vec<Column> = unify(graph, columns).into_iter().map(|data| Column::new(data, Bit::ZERO)).collect();
    let mut merged = match all.first() {
        None => return Column::NULL,
        Some(Column { data: Data::Number(_), .. }) => {
            let parts: Vec<Number> = all.iter().map(|column| column.number(graph)).collect();
            Column::new(Data::Number(Number::merged(graph, &parts, bits, numbers)), null)
        }
        Some(first) => {
            let words: Vec<Vec<Bit>> = all.iter().map(|column| column.word(graph)).collect();
            first.with_word(graph, merge_words(&words, bits), null)
        }
    };
    merged.distinct =
        columns.iter().fold(0, |sum: usize, column| sum.saturating_add(column.distinct.min(column.domain())));
    merged
}

/// Returns `then` where the condition is set, and `otherwise` elsewhere.
pub fn select(graph: &Graph, condition: Bit, then: &Column, otherwise: &Column) -> Column {
    match (condition.as_constant(), &then.data, &otherwise.data) {
        (Some(true), ..) => then.clone(),
        (Some(false), ..) => otherwise.clone(),
        (_, _, Data::Absent) => then.or_null(graph, graph.not(condition)),
        (_, Data::Absent, _) => otherwise.or_null(graph, condition),
        _ => {
            let bits = |both: &[Bit]| graph.mux(condition, both[0], both[1]);
            merge(graph, &[then, otherwise], &bits, &|both| graph.choose(condition, both[0], both[1]))
        }
    }
}

/// Returns the columns, each given with its rows, one after another.
pub fn concat(graph: &Graph, parts: &[(&Column, usize)]) -> Column {
    let (columns, rows): (Vec<&Column>, Vec<usize>) = parts.iter().copied().filter(|&(_, rows)| rows > 0).unzip();
    let bits = |all: &[Bit]| graph.concat(&all.iter().copied().zip(rows.iter().copied()).collect::<Vec<_>>());
    let numbers = |all: &[Num]| graph.concat(&all.iter().copied().zip(rows.iter().copied()).collect::<Vec<_>>());
    Column { origin: Origin::of_concatenation(graph, &columns, &rows), ..merge(graph, &columns, &bits, &numbers) }
}
