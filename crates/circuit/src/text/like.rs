//! `LIKE`. Each piece of the pattern maps the places that the pattern has reached in the text to the next such places.

use super::search::byte_is;
use super::{Byte, MAX_CHARACTER_BYTES, Text, flags, is_present};
use crate::graph::{Bit, Graph};
use crate::math::integers::scan;

enum Piece {
    Literal(String),
    /// `_`
    One,
    /// `%`
    Any,
}

fn parse(pattern: &str, escape: Option<char>) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let piece = match character {
            _ if Some(character) == escape => {
                Piece::Literal(characters.next().ok_or("a LIKE pattern must not end with its escape character")?.into())
            }
            '_' => Piece::One,
            '%' => Piece::Any,
            _ => Piece::Literal(character.into()),
        };
        match (pieces.last_mut(), piece) {
            (Some(Piece::Literal(literal)), Piece::Literal(more)) => literal.push_str(&more),
            (Some(Piece::Any), Piece::Any) => {}
            (_, piece) => pieces.push(piece),
        }
    }
    Ok(pieces)
}

/// For each number of bytes from one, whether this byte starts a character of that many.
fn widths(graph: &Graph, byte: &Byte) -> [Bit; MAX_CHARACTER_BYTES] {
    let two_up = graph.and(byte[7], byte[6]);
    let three_up = graph.and(two_up, byte[5]);
    let four = graph.and(three_up, byte[4]);
    [graph.xor(is_present(graph, byte), byte[7]), graph.xor(two_up, three_up), graph.xor(three_up, four), four]
}

/// The places one character after those in `reached`.
fn step(graph: &Graph, widths: &[[Bit; MAX_CHARACTER_BYTES]], reached: &[Bit]) -> Vec<Bit> {
    let arrives = |place: usize| {
        let sizes = 1..=place.min(MAX_CHARACTER_BYTES);
        graph.and_sum(sizes.map(|size| (reached[place - size], widths[place - size][size - 1])))
    };
    (0..reached.len()).map(arrives).collect()
}

impl Text {
    /// `LIKE`, or `ILIKE` under the case mapping of [`lower`](Text::lower). A pattern that ends in its escape is an
    /// error if it is a constant, and else matches nothing.
    pub fn like(&self, graph: &Graph, pattern: &Text, escape: Option<char>, ignore_case: bool) -> Result<Bit, String> {
        let Some(constant) = pattern.as_constant() else {
            return Ok(match ignore_case {
                true => self.lower(graph).like_secret(graph, pattern, &pattern.lower(graph), escape),
                false => self.like_secret(graph, pattern, pattern, escape),
            });
        };
        let mut pieces = parse(&constant, escape)?;
        if !ignore_case {
            return Ok(self.like_pieces(graph, &pieces));
        }
        for piece in &mut pieces {
            if let Piece::Literal(literal) = piece {
                *literal = literal.chars().map(super::case::lower_character).collect();
            }
        }
        let lowered = if constant.is_ascii() { self.lower_for_ascii(graph, &constant) } else { self.lower(graph) };
        Ok(lowered.like_pieces(graph, &pieces))
    }

    fn only_the_start(&self) -> Vec<Bit> {
        (0..=self.max_bytes()).map(|place| Bit::constant(place == 0)).collect()
    }

    fn widths(&self, graph: &Graph) -> Vec<[Bit; MAX_CHARACTER_BYTES]> {
        self.bytes.iter().map(|byte| widths(graph, byte)).collect()
    }

    fn ends_at_one_of(&self, graph: &Graph, places: Vec<Bit>) -> Bit {
        graph.and_sum(places.into_iter().zip(self.ends(graph)))
    }

    fn like_pieces(&self, graph: &Graph, pieces: &[Piece]) -> Bit {
        let mut reached = self.only_the_start();
        let mut rest = pieces;
        loop {
            (reached, rest) = match rest {
                [] if pieces.is_empty() => return graph.not(is_present(graph, self.byte(0))),
                [] if matches!(pieces.last(), Some(Piece::Any)) => return reached[self.max_bytes()],
                [] => return self.ends_at_one_of(graph, reached),
                [Piece::Literal(last)] => return self.ends_with_literal(graph, last.as_bytes(), &reached),
                [Piece::Literal(literal), Piece::Any, rest @ ..] => {
                    (self.passed(graph, literal.as_bytes(), &reached), rest)
                }
                [Piece::Literal(literal), rest @ ..] => {
                    let starts = self.occurrences(graph, literal.as_bytes(), &reached);
                    (std::iter::repeat_n(Bit::ZERO, literal.len()).chain(starts).take(reached.len()).collect(), rest)
                }
                [Piece::One, rest @ ..] => (step(graph, &self.widths(graph), &reached), rest),
                [Piece::Any, rest @ ..] => (flags::any_so_far(graph, reached), rest),
            };
        }
    }

    /// Wildcards and escapes are read from `pattern`, and the bytes to match from `literals`.
    fn like_secret(&self, graph: &Graph, pattern: &Text, literals: &Text, escape: Option<char>) -> Bit {
        let escape = escape.filter(|&escape| escape != '\0').map(String::from).unwrap_or_default();
        let widths = self.widths(graph);
        let present = pattern.presence(graph);
        let mut reached = self.only_the_start();
        // Whether an escape starts at each byte so far.
        let mut escapes: Vec<Bit> = Vec::new();
        for (index, byte) in pattern.bytes.iter().enumerate() {
            let mut escaped = Bit::ZERO;
            if !escape.is_empty() {
                escaped = index.checked_sub(escape.len()).map_or(Bit::ZERO, |start| escapes[start]);
                escapes.push(graph.and_not(pattern.has_literal_at(graph, index, escape.as_bytes()), escaped));
            }
            let in_escape = graph.parity(escapes.iter().rev().take(escape.len()).copied());
            let plain = graph.not(graph.xor(escaped, in_escape));
            let [one, any] = [b'_', b'%'].map(|wildcard| graph.and(plain, byte_is(graph, byte, wildcard)));
            let skip = graph.xor(in_escape, graph.not(present[index]));
            let literal = graph.not(graph.parity([one, any, skip]));
            // The ripples of successive bytes overlap, which is shallower than a tree for each.
            let after_any = scan(reached.clone(), false, |&a, &b| graph.or(a, b));
            let after_one = step(graph, &widths, &reached);
            let next = |place: usize| {
                let matched = place.checked_sub(1).map_or((Bit::ZERO, Bit::ZERO), |at| {
                    (graph.and(literal, graph.equal_words(&self.bytes[at], literals.byte(index))), reached[at])
                });
                graph.and_sum([matched, (one, after_one[place]), (any, after_any[place]), (skip, reached[place])])
            };
            reached = (0..reached.len()).map(next).collect();
        }
        let ends = pattern.ends(graph);
        let dangling = graph.and_sum(escapes.into_iter().zip(ends.into_iter().skip(escape.len())));
        graph.and_not(self.ends_at_one_of(graph, reached), dangling)
    }
}
