//! The circuit of each function of text.

use orq_catalog::{DOUBLE_SCALE, MICROS_PER_DAY, SqlError};
use orq_circuit::{Bit, Graph, MomentFormat, Regex, Text};

use super::column::{Column, Data};
use crate::limits::MAX_COMPUTED_TEXT;
use crate::logical::{Constant, Rounding, TextFunc};

/// Builds a function of text on values that are not NULL. The bit is set where it has no answer.
pub fn on_text(graph: &Graph, func: TextFunc, args: &[Column]) -> Result<(Data, Bit), SqlError> {
    let text = |index: usize| args[index].text(graph);
    let int = |index: usize| args[index].number(graph).int(graph);
    let literal = |index: usize| match args[index].as_constant() {
        Some(Constant::Text(text)) => text,
        _ => String::new(),
    };
    let check_length = |bytes: usize| match bytes {
        ..=MAX_COMPUTED_TEXT => Ok(()),
        _ => Err(SqlError::limit(format!("a computed text could be over the limit of {MAX_COMPUTED_TEXT} bytes"))),
    };
    let data = match func {
        TextFunc::Like { escape, ignore_case } => {
            Data::Boolean(text(0).like(graph, &text(1), escape, ignore_case).map_err(SqlError::new)?)
        }
        TextFunc::Length => Data::scaled(text(0).length(graph), 0),
        TextFunc::OctetLength => Data::scaled(text(0).octet_length(graph), 0),
        TextFunc::Position => Data::scaled(text(0).position(graph, &text(1)), 0),
        TextFunc::StartsWith => Data::Boolean(text(0).starts_with(graph, &text(1))),
        TextFunc::EndsWith => Data::Boolean(text(0).ends_with(graph, &text(1))),
        TextFunc::Substring => {
            let count = (args.len() > 2).then(|| int(2));
            let negative = count.as_ref().map_or(Bit::ZERO, |count| count.is_negative(graph));
            return Ok((Data::Text(text(0).substring(graph, &int(1), count.as_ref())), negative));
        }
        TextFunc::Left => Data::Text(text(0).left(graph, &int(1))),
        TextFunc::Right => Data::Text(text(0).right(graph, &int(1))),
        TextFunc::Concat => {
            check_length(text(0).max_bytes() + text(1).max_bytes())?;
            Data::Text(text(0).concat(graph, &text(1)))
        }
        TextFunc::Trim { leading, trailing } => Data::Text(text(0).trim(graph, &literal(1), leading, trailing)),
        TextFunc::Lower => Data::Text(text(0).lower(graph)),
        TextFunc::Upper => Data::Text(text(0).upper(graph)),
        TextFunc::Initcap => Data::Text(text(0).initcap(graph)),
        TextFunc::Replace => {
            check_length(text(0).max_bytes() * literal(2).len().div_ceil(literal(1).len().max(1)))?;
            Data::Text(text(0).replace(graph, &literal(1), &literal(2)))
        }
        TextFunc::SplitPart => match i64::try_from(int(2).offset()) {
            Ok(field) if field != 0 => Data::Text(text(0).split_part(graph, &literal(1), field)),
            _ => return Err(SqlError::new("split_part counts fields from 1, or back from -1")),
        },
        TextFunc::FromNumber { scale } => {
            let number = args[0].number(graph).round(graph, scale as i32, Rounding::Nearest);
            Data::Text(Text::from_number(graph, &number.int_at(graph, scale), scale))
        }
        TextFunc::FromDate => Data::Text(Text::from_date(graph, &int(0))),
        TextFunc::FromTimestamp => Data::Text(Text::from_timestamp(graph, &int(0))),
        TextFunc::ToNumber { scale, digits, point } => {
            let (units, undefined) = text(0).to_number(graph, scale, digits, point);
            return Ok((Data::scaled(units, scale), undefined));
        }
        TextFunc::ToDate => {
            let (days, undefined) = text(0).to_date(graph);
            return Ok((Data::scaled(days, 0), undefined));
        }
        TextFunc::ReadDate | TextFunc::ReadTimestamp => {
            let moment = MomentFormat::parse(&literal(1)).map_err(SqlError::new)?.read(graph, &text(0));
            let units = match func {
                TextFunc::ReadDate => moment.days,
                _ => moment.days.times(graph, &MICROS_PER_DAY.into()).add(graph, &moment.micros),
            };
            return Ok((Data::scaled(units, 0), moment.is_undefined));
        }
        TextFunc::Matches { ignore_case } => {
            Data::Boolean(Regex::parse(&literal(1), ignore_case).map_err(SqlError::new)?.is_match(graph, &text(0)))
        }
        TextFunc::Reverse => Data::Text(text(0).reverse(graph)),
        TextFunc::Translate => {
            check_length(text(0).max_bytes() * Text::translation_growth(&literal(1), &literal(2)))?;
            Data::Text(text(0).translate(graph, &literal(1), &literal(2)))
        }
        TextFunc::Unaccent => Data::Text(text(0).unaccent(graph)),
        TextFunc::Ascii => Data::scaled(text(0).first_code_point(graph), 0),
        TextFunc::Chr => {
            let (character, undefined) = Text::from_code_point(graph, &int(0));
            return Ok((Data::Text(character), undefined));
        }
        TextFunc::Levenshtein => Data::scaled(text(0).levenshtein(graph, &text(1)), 0),
        TextFunc::Jaro => Data::scaled(text(0).jaro(graph, &text(1), DOUBLE_SCALE), DOUBLE_SCALE),
        TextFunc::JaroWinkler => Data::scaled(text(0).jaro_winkler(graph, &text(1), DOUBLE_SCALE), DOUBLE_SCALE),
        TextFunc::Soundex => Data::Text(text(0).soundex(graph)),
    };
    Ok((data, Bit::ZERO))
}
