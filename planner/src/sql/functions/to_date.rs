//! `to_date`, and `to_timestamp` with a format.

use orq_catalog::{MICROS_PER_DAY, SqlError};
use orq_circuit::{Bit, Graph, MomentFormat, Text};
use orq_error::{ErrorCode, excerpt};

use super::scalar::TEXT;
use crate::logical::{Expr, Func, TextFunc};
use crate::sql::types::{Type, Typed};

/// Reads text as a date or timestamp, whichever `ty` is. Text that does not fit the format gives NULL, unless it is a
/// constant and can be refused at once.
pub fn read_moment(name: &str, text: Typed, format: &str, ty: Type) -> Result<Typed, SqlError> {
    let refused = |why| SqlError::new(format!("{name} cannot use the format '{}': {why}", excerpt(format)));
    let parsed = MomentFormat::parse(format).map_err(refused)?;
    let has_value = text.unbound.is_none();
    let text = text.expect(TEXT, name)?;
    let Some(constant) = text.as_text_constant().filter(|_| has_value) else {
        let func = if ty == Type::Date { TextFunc::ReadDate } else { TextFunc::ReadTimestamp };
        return Ok(Typed::new(text.expr.with(Func::Text(func), &Expr::text(format)), ty));
    };
    let moment = parsed.read(&Graph::new(0, 1), &Text::constant(constant));
    let micros = i64::try_from(moment.days.low() * MICROS_PER_DAY + moment.micros.low());
    match micros {
        Ok(_) if moment.is_undefined == Bit::ZERO && ty == Type::Date => {
            Ok(Typed::new(Expr::integer(moment.days.low().clone()), ty))
        }
        Ok(micros) if moment.is_undefined == Bit::ZERO => Ok(Typed::timestamp(micros)),
        _ => {
            let message = format!("'{}' is not a date in the format '{}'", excerpt(constant), excerpt(format));
            Err(SqlError::new(message).code(ErrorCode::InvalidText))
        }
    }
}
