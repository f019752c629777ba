//! An inequality or a band is matched by one alignment, whose brackets open at the low end and close at the high one.
//!
//! Sound because exactly the points within a band sort between its brackets. An empty band, whose brackets would be in
//! the wrong order, neither sends nor receives.

use orq_circuit::Bit;

use super::matcher::Side;
use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{ColumnSet, Expr, Func};
use crate::value;

/// The words of a band, in one encoding.
pub struct BandWords {
    pub point: Vec<Bit>,
    /// The low and the high end, and whether each excludes itself.
    pub ends: [(Vec<Bit>, bool); 2],
}

/// One end of a band: an expression on the side that does not have the point, and whether the point must differ.
pub type Limit = (Expr, bool);

/// `low <= point <= high`, where one end may be missing.
#[derive(Clone, Debug)]
pub struct Band {
    pub point_side: usize,
    pub point: Expr,
    pub low: Option<Limit>,
    pub high: Option<Limit>,
}

impl Band {
    /// The band that `terms` amount to, with its point on `point_side`.
    pub fn of(terms: &[Expr], sides: &[ColumnSet; 2], point_side: usize) -> Option<Band> {
        let mut band: Option<Band> = None;
        for term in terms.iter().map(|term| (!term.may_fail()).then_some(term)) {
            let (smaller, larger, strict) = match term?.as_call()? {
                (Func::Less, [a, b]) => (a, b, true),
                (Func::Not, [inner]) => match inner.as_call()? {
                    (Func::Less, [a, b]) => (b, a, false),
                    _ => return None,
                },
                _ => return None,
            };
            // Of `smaller - larger`, the point's terms stay and the others cross over.
            let mut signed = Vec::new();
            additive_terms(smaller, true, &mut signed);
            additive_terms(larger, false, &mut signed);
            let (own, other): (Vec<_>, Vec<_>) =
                signed.into_iter().partition(|(term, _)| term.within(&sides[point_side]) && !term.is_constant());
            if !other.iter().all(|(term, _)| term.within(&sides[1 - point_side])) {
                return None;
            }
            let point_is_smaller = own.first()?.1;
            let point = sum(&own, point_is_smaller);
            let limit = sum(&other, !point_is_smaller);
            let band = band.get_or_insert(Band { point_side, point: point.clone(), low: None, high: None });
            let end = if point_is_smaller { &mut band.high } else { &mut band.low };
            if band.point != point || end.replace((limit, strict)).is_some() {
                return None;
            }
        }
        band
    }

    pub fn is_two_sided(&self) -> bool {
        self.low.is_some() && self.high.is_some()
    }
}

fn additive_terms(expr: &Expr, positive: bool, terms: &mut Vec<(Expr, bool)>) {
    match expr.as_call() {
        Some((func @ (Func::Add | Func::Subtract), [a, b])) => {
            additive_terms(a, positive, terms);
            additive_terms(b, positive == (func == Func::Add), terms);
        }
        _ => terms.push((expr.clone(), positive)),
    }
}

/// The terms of sign `positive` less the others. One such term is itself, so this serves text too.
fn sum(terms: &[(Expr, bool)], positive: bool) -> Expr {
    let func = |sign: bool| if sign == positive { Func::Add } else { Func::Subtract };
    terms.iter().fold(Expr::integer(0), |sum, (term, sign)| sum.with(func(*sign), term))
}

impl Lowering<'_> {
    /// Encodes a band, and marks as not usable the rows that it can match with nothing.
    pub(super) fn band_words(
        &mut self,
        relations: [&Relation; 2],
        band: &Band,
        sides: &mut [Side; 2],
    ) -> Result<BandWords> {
        let graph = self.graph;
        let points = band.point_side;
        let brackets = 1 - band.point_side;
        let limits: Vec<_> = band.low.iter().chain(&band.high).collect();
        let mut columns = vec![self.evaluate(relations[points], &band.point)?];
        for (limit, _) in &limits {
            columns.push(self.evaluate(relations[brackets], limit)?);
        }
        let mut words = value::words(graph, &columns.iter().collect::<Vec<_>>());
        sides[points].usable = graph.and_not(sides[points].usable, columns[0].null);
        sides[brackets].usable =
            graph.and_not(sides[brackets].usable, graph.any(columns[1..].iter().map(|column| column.null)));
        if band.low.is_some() && band.high.is_none() {
            // Upside down, every bracket opens at the start of its key's rows, which a scan for extremes needs.
            for bit in words.iter_mut().flatten() {
                *bit = graph.not(*bit);
            }
        }
        let high = (words[limits.len()].clone(), limits[limits.len() - 1].1);
        let point = words[0].clone();
        if !band.is_two_sided() {
            return Ok(BandWords { ends: [(vec![Bit::ZERO; point.len()], false), high], point });
        }
        let low = (words[1].clone(), limits[0].1);
        let is_open = if low.1 || high.1 {
            graph.less_words(&low.0, &high.0)
        } else {
            graph.not(graph.less_words(&high.0, &low.0))
        };
        sides[brackets].usable = graph.and(sides[brackets].usable, is_open);
        Ok(BandWords { point, ends: [low, high] })
    }
}
