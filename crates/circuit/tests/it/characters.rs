//! Tests similarities, functions of characters, regular expressions and formats against other libraries.

use chrono::DateTime;
use orq_circuit::{MomentFormat, Regex, Text};
use proptest::prelude::*;
use proptest::sample::select;

use crate::evaluator::{Evaluator, seeded};
use crate::text::{hiding, string, text};

/// Some share their first bytes, and some their last.
const LETTERS: &[char] = &['a', 'a', 'b', 'b', 'c', 'A', ' ', '1', 'é', 'É', 'ĩ', '€', '₭', '😀', '😁'];

/// Draws a pattern that PostgreSQL and `regex-lite` read alike, but for the spelling of a word's edges.
fn pattern() -> impl Strategy<Value = String> {
    let atoms =
        ["a", "b", "é", "😀", ".", "[ab]", "[^a]", "[a-é]", "[^€]", r"\w", r"\D", r"[\d ]", "^", "$", r"\y", r"\Y"];
    select(atoms.to_vec()).prop_map(String::from).prop_recursive(3, 10, 3, |part| {
        let counts = select(vec!["*", "+", "?", "{2}", "{0,2}", "{2,}"]);
        prop_oneof![
            prop::collection::vec(part.clone(), 0..4).prop_map(|parts| parts.concat()),
            (part.clone(), part.clone()).prop_map(|(a, b)| format!("({a}|{b})")),
            (part, counts).prop_map(|(part, count)| format!("({part}){count}")),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn distances(a in string(LETTERS, 7), b in string(LETTERS, 7), hidden in [hiding(), hiding()], shallow: bool) {
        let eval = Evaluator::new(shallow);
        let own = text(&eval, &a, hidden[0]);
        let other = text(&eval, &b, hidden[1]);
        prop_assert_eq!(eval.read(&own.levenshtein(&eval.graph, &other)), strsim::levenshtein(&a, &b).into());

        let jaro = if a.is_empty() { 0.0 } else { strsim::generic_jaro(&Vec::from(a.as_str()), &Vec::from(b.as_str())) };
        let prefix = a.bytes().zip(b.bytes()).take(4).take_while(|(a, b)| a == b).count() as f64;
        let winkler = if jaro > 0.7 - 1e-9 { jaro + prefix * (1.0 - jaro) / 10.0 } else { jaro };
        for (got, wanted) in [(own.jaro(&eval.graph, &other, 6), jaro), (own.jaro_winkler(&eval.graph, &other, 6), winkler)] {
            let millionths = i32::try_from(eval.read(&got)).unwrap();
            prop_assert!((f64::from(millionths) - wanted * 1e6).abs() < 0.501, "{millionths} for {wanted}");
        }
    }

    #[test]
    fn single_characters(value in string(LETTERS, 7), from in string(LETTERS, 4), to in string(LETTERS, 4), hidden in hiding()) {
        let eval = Evaluator::new(false);
        let graph = &eval.graph;
        let subject = text(&eval, &value, hidden);
        prop_assert_eq!(eval.read_text(&subject.reverse(graph)), String::from_iter(value.chars().rev()));
        prop_assert_eq!(eval.read(&subject.first_code_point(graph)), value.chars().next().map_or(0, u32::from).into());
        let translated = |own| from.chars().position(|old| old == own).map_or(Some(own), |at| to.chars().nth(at));
        let wanted = String::from_iter(value.chars().filter_map(translated));
        prop_assert_eq!(eval.read_text(&subject.translate(graph, &from, &to)), wanted);
    }

    #[test]
    fn code_points(edge in select(vec![0, 0x80, 0x800, 0xd800, 0xe000, 0x1_0000, 0x11_0000]), step in -70..70, room in 0..5000) {
        let code = edge + step;
        let eval = Evaluator::new(false);
        let (character, undefined) = Text::from_code_point(&eval.graph, &eval.int(code, code - room, code + room / 3));
        let wanted = u32::try_from(code).ok().and_then(char::from_u32).filter(|&character| character != '\0');
        prop_assert_eq!((!eval.read_bit(undefined)).then(|| eval.read_text(&character)), wanted.map(String::from));
    }

    #[test]
    fn regular_expressions(values in prop::collection::vec((string(LETTERS, 5), hiding()), 4), pattern in pattern()) {
        let reference = regex_lite::Regex::new(&pattern.replace(r"\y", r"\b").replace(r"\Y", r"\B")).unwrap();
        let regex = Regex::parse(&pattern, false).unwrap();
        let eval = Evaluator::new(false);
        for (value, hidden) in values {
            let got = regex.is_match(&eval.graph, &text(&eval, &value, hidden));
            prop_assert_eq!(eval.read_bit(got), reference.is_match(&value), "{}", value);
        }
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn formats(
        seconds in 0..3_000_000_000i64, hidden in hiding(),
        (format, written) in select(vec![
            (r#"YYYY-MM-DD"T"HH24:MI:SS.US"#, "%Y-%m-%dT%H:%M:%S.000"),
            ("YYYYMMDDHH24MISS", "%Y%m%d%H%M%S"),
            ("DD/MM/YY HH12:MI:SS AM", "%-d.%-m.%y %-I:%M:%S %P"),
            ("FMMonth DD, YYYY SS MI HH24", "%B %e, %Y %S %M %H"),
            ("HH24:MI:SS DD-mon-YYYY", " %T %d-%b-%Y"),
        ]),
    ) {
        let time = DateTime::from_timestamp(seconds, 0).unwrap();
        let eval = Evaluator::new(false);
        let written = text(&eval, &time.format(written).to_string(), hidden);
        let moment = MomentFormat::parse(format).unwrap().read(&eval.graph, &written);
        prop_assert!(!eval.read_bit(moment.is_undefined));
        prop_assert_eq!(eval.read(&moment.days), (seconds / 86_400).into());
        prop_assert_eq!(eval.read(&moment.micros), (seconds % 86_400 * 1_000_000).into());
    }
}
