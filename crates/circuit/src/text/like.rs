//! `LIKE`, as the oblivious simulation of a nondeterministic automaton.
//!
//! The state is a flag for each position in the text, which says that the pattern so far matches up to there. Each
//! token of the pattern maps those flags to the next ones.

use super::byte::{MAX_CHARACTER_BYTES, byte_is, character_width, is_present};
use super::case::lower_character;
use super::flags;
use super::string::Text;
use crate::graph::{Bit, Graph};
use crate::scan::prefix_scan;

enum LikeToken {
    Literal(String),
    /// `_` matches one character.
    One,
    /// `%` matches any run of characters.
    Any,
}

fn parse(pattern: &str, escape: Option<char>) -> Result<Vec<LikeToken>, String> {
    let mut tokens = Vec::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let token = match character {
            _ if Some(character) == escape => {
                let escaped = characters.next().ok_or("a LIKE pattern must not end with its escape character")?;
                LikeToken::Literal(escaped.into())
            }
            '_' => LikeToken::One,
            '%' => LikeToken::Any,
            _ => LikeToken::Literal(character.into()),
        };
        match (tokens.last_mut(), token) {
            (Some(LikeToken::Literal(literal)), LikeToken::Literal(more)) => literal.push_str(&more),
            (Some(LikeToken::Any), LikeToken::Any) => {}
            (_, token) => tokens.push(token),
        }
    }
    Ok(tokens)
}

/// Returns the positions one character after those in `reached`.
fn advance_one_character(graph: &Graph, widths: &[[Bit; MAX_CHARACTER_BYTES]], reached: &[Bit]) -> Vec<Bit> {
    let arrives = |position: usize| {
        let sizes = 1..=position.min(MAX_CHARACTER_BYTES);
        graph.and_sum(sizes.map(|size| (reached[position - size], widths[position - size][size - 1])))
    };
    (0..reached.len()).map(arrives).collect()
}

impl Text {
    /// Computes `LIKE`, or `ILIKE` under the case mapping of [`lower`](Text::lower). A pattern that ends in its escape
    /// is an error if it is a constant, and else matches nothing.
    pub fn like(&self, graph: &Graph, pattern: &Text, escape: Option<char>, ignore_case: bool) -> Result<Bit, String> {
        let Some(constant) = pattern.as_constant() else {
            if ignore_case {
                return Ok(self.lower(graph).like_secret(graph, pattern, &pattern.lower(graph), escape));
            }
            return Ok(self.like_secret(graph, pattern, pattern, escape));
        };
        let mut tokens = parse(&constant, escape)?;
        if !ignore_case {
            return Ok(self.like_public(graph, &tokens));
        }
        for token in &mut tokens {
            if let LikeToken::Literal(literal) = token {
                *literal = literal.chars().map(lower_character).collect();
            }
        }
        let lowered = if constant.is_ascii() { self.lower_for_ascii(graph, &constant) } else { self.lower(graph) };
        Ok(lowered.like_public(graph, &tokens))
    }

    fn initial_state(&self) -> Vec<Bit> {
        (0..=self.max_bytes()).map(|position| Bit::constant(position == 0)).collect()
    }

    fn widths(&self, graph: &Graph) -> Vec<[Bit; MAX_CHARACTER_BYTES]> {
        self.bytes.iter().map(|byte| character_width(graph, byte)).collect()
    }

    fn ends_at_one_of(&self, graph: &Graph, positions: Vec<Bit>) -> Bit {
        graph.and_sum(positions.into_iter().zip(self.ends(graph)))
    }

    fn like_public(&self, graph: &Graph, tokens: &[LikeToken]) -> Bit {
        let mut reached = self.initial_state();
        let mut rest = tokens;
        loop {
            let mut consumed = 1;
            match rest {
                [] if tokens.is_empty() => return graph.not(is_present(graph, self.byte(0))),
                [] if matches!(tokens.last(), Some(LikeToken::Any)) => return reached[self.max_bytes()],
                [] => return self.ends_at_one_of(graph, reached),
                [LikeToken::Literal(last)] => return self.ends_with_literal(graph, last.as_bytes(), &reached),
                [LikeToken::Literal(literal), LikeToken::Any, ..] => {
                    reached = self.seen_by(graph, literal.as_bytes(), &reached);
                    consumed = 2;
                }
                [LikeToken::Literal(literal), ..] => {
                    let starts = self.occurrences(graph, literal.as_bytes(), &reached);
                    reached = std::iter::repeat_n(Bit::ZERO, literal.len()).chain(starts).take(reached.len()).collect();
                }
                [LikeToken::One, ..] => reached = advance_one_character(graph, &self.widths(graph), &reached),
                [LikeToken::Any, ..] => reached = flags::prefix_or(graph, reached),
            }
            rest = &rest[consumed..];
        }
    }

    /// Matches a secret pattern. Wildcards and escapes are read from `pattern`, and the bytes to match from `literals`.
    fn like_secret(&self, graph: &Graph, pattern: &Text, literals: &Text, escape: Option<char>) -> Bit {
        let escape = escape.filter(|&escape| escape != '\0').map(String::from).unwrap_or_default();
        let widths = self.widths(graph);
        let present = pattern.presence(graph);
        let mut reached = self.initial_state();
        // Each byte so far has a flag that says whether an escape starts there.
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
            let after_any = prefix_scan(reached.clone(), false, |&a, &b| graph.or(a, b));
            let after_one = advance_one_character(graph, &widths, &reached);
            let mut next = Vec::with_capacity(reached.len());
            for position in 0..reached.len() {
                let mut matched = (Bit::ZERO, Bit::ZERO);
                if let Some(at) = position.checked_sub(1) {
                    let is_same_byte = graph.equal_words(&self.bytes[at], literals.byte(index));
                    matched = (graph.and(literal, is_same_byte), reached[at]);
                }
                let transitions =
                    [matched, (one, after_one[position]), (any, after_any[position]), (skip, reached[position])];
                next.push(graph.and_sum(transitions));
            }
            reached = next;
        }
        let ends = pattern.ends(graph);
        let dangling = graph.and_sum(escapes.into_iter().zip(ends.into_iter().skip(escape.len())));
        graph.and_not(self.ends_at_one_of(graph, reached), dangling)
    }
}
