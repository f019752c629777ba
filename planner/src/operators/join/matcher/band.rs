//! An inequality or a band is matched by one alignment, whose brackets open at the low end and close at the high one.
//!
//! The rule is sound because exactly the points within a band sort between its brackets. An empty band, whose brackets
//! would be in the wrong order, neither sends nor receives.

use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::keys::JoinSide;
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::physical::Band;
use crate::value;

/// The words of a band, in one encoding.
pub struct BandWords {
    pub point: Vec<Bit>,
    pub low: EndWord,
    pub high: EndWord,
}

pub struct EndWord {
    pub word: Vec<Bit>,
    /// Whether the point must differ from the end.
    pub is_strict: bool,
}

/// Encodes a band, and marks as not usable the rows that it can match with nothing.
pub fn encode_band(
    evaluator: &mut Evaluator<'_>,
    relations: [&Relation; 2],
    band: &Band,
    sides: &mut [JoinSide; 2],
) -> Result<BandWords, SqlError> {
    let graph = evaluator.graph;
    let points = band.point_side;
    let brackets = 1 - band.point_side;
    let ends = Vec::from_iter(band.low.iter().chain(&band.high));
    let mut columns = vec![evaluator.evaluate(relations[points], &band.point)?];
    for end in &ends {
        columns.push(evaluator.evaluate(relations[brackets], &end.expr)?);
    }
    let mut words = value::words(graph, &Vec::from_iter(&columns));
    sides[points].usable = graph.and_not(sides[points].usable, columns[0].null);
    let an_end_is_null = graph.any(columns[1..].iter().map(|column| column.null));
    sides[brackets].usable = graph.and_not(sides[brackets].usable, an_end_is_null);
    if band.low.is_some() && band.high.is_none() {
        // Upside down, every bracket opens at the start of its key's rows, which a scan for extremes needs.
        for bit in words.iter_mut().flatten() {
            *bit = graph.not(*bit);
        }
    }
    let point = words[0].clone();
    let end_word = |index: usize| EndWord { word: words[1 + index].clone(), is_strict: ends[index].is_strict };
    if !band.is_two_sided() {
        let low = EndWord { word: vec![Bit::ZERO; point.len()], is_strict: false };
        return Ok(BandWords { point, low, high: end_word(0) });
    }
    let low = end_word(0);
    let high = end_word(1);
    let is_in_order = if low.is_strict || high.is_strict {
        graph.less_words(&low.word, &high.word)
    } else {
        graph.not(graph.less_words(&high.word, &low.word))
    };
    sides[brackets].usable = graph.and(sides[brackets].usable, is_in_order);
    Ok(BandWords { point, low, high })
}
