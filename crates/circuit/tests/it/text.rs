//! Tests the circuits on text against Rust's strings.

use num_bigint::BigInt;
use orq_circuit::{Bit, Int, Text};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::evaluator::{Evaluator, seeded};

/// There are few letters, so that matches and overlaps are common. They come in every width and both cases.
const LETTERS: &[char] = &['a', 'a', 'a', 'b', 'b', 'A', 'q', ' ', 'é', 'É', '€', '😀', '%', '_', '\\'];
const PATTERN_LETTERS: &[char] = &['a', 'a', 'a', 'b', 'b', 'A', 'é', 'É', '😀', '%', '%', '%', '_', '\\'];

pub fn string(letters: &'static [char], most: usize) -> impl Strategy<Value = String> {
    let of = |letters: &'static [char]| prop::collection::vec(select(letters), 0..=most).prop_map(String::from_iter);
    prop_oneof![of(letters), of(&['a', 'b'])]
}

/// Draws how the builder sees an argument: as a constant, or as a secret with that much room to spare.
pub fn hiding() -> impl Strategy<Value = Option<usize>> {
    prop::option::weighted(0.7, prop_oneof![Just(0), 0..12usize])
}

pub fn text(eval: &Evaluator, value: &str, spare: Option<usize>) -> Text {
    spare.map_or_else(|| Text::constant(value), |spare| eval.text(value, spare))
}

fn int(eval: &Evaluator, value: i64, spare: Option<usize>) -> Int {
    let spare = spare.map_or(0, |spare| 1 << (3 * spare));
    eval.int(value, value - spare, value + spare / 2)
}

fn like(text: &[char], pattern: &[char], escape: Option<char>, fold: bool) -> bool {
    let on = |text: &[char], pattern: &[char]| like(text, pattern, escape, fold);
    let same = |a: &char, b: &char| a == b || (fold && a.to_lowercase().eq(b.to_lowercase()));
    match pattern {
        [] => text.is_empty(),
        [first, rest @ ..] if Some(*first) == escape => {
            !rest.is_empty() && !text.is_empty() && same(&text[0], &rest[0]) && on(&text[1..], &rest[1..])
        }
        ['%', rest @ ..] => (0..=text.len()).any(|skip| on(&text[skip..], rest)),
        [first, rest @ ..] => !text.is_empty() && (*first == '_' || same(&text[0], first)) && on(&text[1..], rest),
    }
}

fn characters(text: &str) -> Vec<char> {
    text.chars().collect()
}

/// Returns the characters at positions `from..to`, counted from one.
fn slice(text: &str, from: i64, to: i64) -> String {
    text.chars().zip(1..).filter(|(_, place)| (from..to).contains(place)).map(|(character, _)| character).collect()
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn patterns(
        value in string(LETTERS, 9), pattern in string(PATTERN_LETTERS, 5), ends: (bool, bool),
        hidden in hiding(), hidden_pattern in prop::option::weighted(0.3, 0..3usize),
        escape in select(&[None, Some('\\'), Some('\\'), Some('é'), Some('A'), Some('%')][..]),
        fold: bool, shallow: bool,
    ) {
        let pattern = format!("{}{pattern}{}", if ends.0 { "%" } else { "" }, if ends.1 { "%" } else { "" });
        let eval = Evaluator::new(shallow);
        let subject = text(&eval, &value, hidden);
        let form = text(&eval, &pattern, hidden_pattern);
        let dangling = pattern.chars().fold(false, |escaped, character| !escaped && Some(character) == escape);
        let got = subject.like(&eval.graph, &form, escape, fold);
        prop_assert_eq!(got.is_err(), dangling && form.as_constant().is_some());
        if let Ok(got) = got {
            prop_assert_eq!(eval.read_bit(got), like(&characters(&value), &characters(&pattern), escape, fold));
        }
    }

    /// Patterns that are cut from the text match it, or miss it narrowly.
    #[test]
    fn patterns_from_the_text(
        value in string(&['s', 'p', 'e', 'c', 'i', 'a', 'l', 'é', 'S', '3'], 30), hidden in hiding(), shallow: bool,
        edits in prop::collection::vec((any::<Index>(), 0..6usize, select(&["%", "%", "%", "_", "a"][..])), 0..4),
    ) {
        let mut pattern = characters(&value);
        for (at, removed, with) in edits {
            let at = at.index(pattern.len() + 1);
            pattern.splice(at..pattern.len().min(at + if with == "%" { removed } else { 1 }), with.chars());
        }
        let eval = Evaluator::new(shallow);
        let form = Text::constant(&String::from_iter(&pattern));
        let got = text(&eval, &value, hidden).like(&eval.graph, &form, None, false).unwrap();
        prop_assert_eq!(eval.read_bit(got), like(&characters(&value), &pattern, None, false));
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn pairs(
        a in string(LETTERS, 9), b in string(LETTERS, 3), hidden in [hiding(), hiding()], flag: bool, shallow: bool,
    ) {
        let eval = Evaluator::new(shallow);
        let g = &eval.graph;
        let x = text(&eval, &a, hidden[0]);
        let y = text(&eval, &b, hidden[1]);
        let joined = x.concat(g, &y);
        let both = format!("{a}{b}");
        let width = x.max_bytes().max(y.max_bytes());
        let tests = [
            (x.equal(g, &y), a == b),
            (x.equal(g, &Text::constant(&a)), true),
            (x.less(g, &y), a < b),
            (y.less(g, &x), b < a),
            (x.less(g, &joined), !b.is_empty()),
            (g.less_words(&x.padded(width).key(), &y.padded(width).key()), a < b),
            (x.starts_with(g, &y), a.starts_with(&b)),
            (y.starts_with(g, &x), b.starts_with(&a)),
            (x.ends_with(g, &y), a.ends_with(&b)),
            (y.ends_with(g, &x), b.ends_with(&a)),
            (joined.ends_with(g, &y), true),
        ];
        for (index, &(got, wanted)) in tests.iter().enumerate() {
            prop_assert_eq!(eval.read_bit(got), wanted, "test {}", index);
            prop_assert!(hidden != [None, None] || got == Bit::constant(wanted));
        }
        let place = |text: &str, needle: &str| text.find(needle).map_or(0, |at| text[..at].chars().count() + 1);
        let numbers = [
            (x.length(g), a.chars().count()),
            (x.octet_length(g), a.len()),
            (joined.length(g), both.chars().count()),
            (x.position(g, &y), place(&a, &b)),
            (y.position(g, &x), place(&b, &a)),
            (joined.position(g, &y), place(&both, &b)),
        ];
        for (index, (got, wanted)) in numbers.iter().enumerate() {
            prop_assert_eq!(eval.read(got), BigInt::from(*wanted), "number {}", index);
            prop_assert!(hidden != [None, None] || got.as_constant().is_some());
        }
        prop_assert_eq!(eval.read_text(&joined.concat(g, &x)), format!("{both}{a}"));
        prop_assert_eq!(eval.read_text(&Text::select(g, eval.bit(flag), &x, &y)), if flag { a } else { b });
    }

    #[test]
    fn cuts(
        a in string(LETTERS, 12), from in -6..14i64, count in 0..14i64,
        hidden in [hiding(), hiding(), hiding()], shallow: bool,
    ) {
        let eval = Evaluator::new(shallow);
        let g = &eval.graph;
        let x = text(&eval, &a, hidden[0]);
        let start = int(&eval, from, hidden[1]);
        let size = int(&eval, count, hidden[2]);
        let end = a.chars().count() as i64 + 1;
        let cases = [
            (x.substring(g, &start, Some(&size)), slice(&a, from, from + count)),
            (x.substring(g, &start, None), slice(&a, from, end)),
            (x.left(g, &start), slice(&a, 1, if from < 0 { end + from } else { from + 1 })),
            (x.right(g, &start), slice(&a, if from < 0 { 1 - from } else { end - from }, end)),
        ];
        for (index, (got, wanted)) in cases.iter().enumerate() {
            prop_assert_eq!(&eval.read_text(got), wanted, "case {}", index);
            prop_assert!(hidden != [None; 3] || got.as_constant().is_some());
        }
        prop_assert!(hidden[2].is_some() || cases[0].0.max_bytes() <= 4 * count as usize);
    }

    #[test]
    fn rewrites(
        a in string(LETTERS, 14), from in string(LETTERS, 3), to in string(LETTERS, 3), field in -4..5i64,
        hidden in hiding(), shallow: bool,
    ) {
        let eval = Evaluator::new(shallow);
        let g = &eval.graph;
        let x = text(&eval, &a, hidden);
        let listed = |character| from.contains(character);
        let fields: Vec<&str> = if from.is_empty() { vec![&a] } else { a.split(&from).collect() };
        let part = usize::try_from(if field < 0 { fields.len() as i64 + field } else { field - 1 }).ok();
        let cases = [
            (x.trim(g, &from, true, true), a.trim_matches(listed).to_owned()),
            (x.trim(g, &from, true, false), a.trim_start_matches(listed).to_owned()),
            (x.trim(g, &from, false, true), a.trim_end_matches(listed).to_owned()),
            (x.replace(g, &from, &to), fields.join(&to)),
            (x.split_part(g, &from, field), part.and_then(|at| fields.get(at)).unwrap_or(&"").to_string()),
        ];
        for (index, (got, wanted)) in cases.iter().enumerate() {
            prop_assert_eq!(&eval.read_text(got), wanted, "case {}", index);
            prop_assert!(hidden.is_some() || got.as_constant().is_some());
        }
    }
}

#[test]
fn case_mapping() {
    let has_case = |letter: &char| !letter.to_lowercase().eq(letter.to_uppercase());
    let every: String = ('\u{1}'..'\u{180}').chain(('\u{180}'..=char::MAX).filter(has_case).step_by(7)).collect();
    for letters in characters(&every).chunks(64).map(String::from_iter) {
        let eval = Evaluator::new(false);
        let g = &eval.graph;
        let secret = eval.text(&letters, 1);
        let plain = Text::constant(&letters);
        assert_eq!(Some(eval.read_text(&secret.lower(g))), plain.lower(g).as_constant());
        assert_eq!(Some(eval.read_text(&secret.upper(g))), plain.upper(g).as_constant());
    }
    let eval = Evaluator::new(false);
    let mixed = eval.text("Az@[`{ Éÿ×ß Łž İıſ Ωςά Жёґ Ⅷ Șț Ệữ ẞᾳ 𐐀", 0);
    assert_eq!(eval.read_text(&mixed.lower(&eval.graph)), "az@[`{ éÿ×ß łž iıſ ωςά жёґ ⅷ șț ệữ ßᾳ 𐐨");
    assert_eq!(eval.read_text(&mixed.upper(&eval.graph)), "AZ@[`{ ÉŸ×ß ŁŽ İIS ΩΣΆ ЖЁҐ Ⅷ ȘȚ ỆỮ ẞᾼ 𐐀");
}

#[test]
fn constant_patterns_are_cheap() {
    for (pattern, bytes, most) in
        [("%several%phrases%", 80, 1_550), ("%sweet%", 56, 720), ("prefix%", 56, 47), ("%TAIL", 25, 170)]
    {
        let eval = Evaluator::new(false);
        let matches = eval.text("", bytes).like(&eval.graph, &Text::constant(pattern), None, false).unwrap();
        let gates = eval.and_gates(&[matches]);
        assert!(gates <= most, "{pattern} takes {gates} gates");
    }
}
