//! Binds each form of SQL expression.

use orq_catalog::{MAX_TEXT_BYTES, SqlError};
use orq_error::excerpt;
use orq_meter::spend;
use sqlparser::ast::{
    self, ArrayElemTypeDef, BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, InTarget, Spanned,
    UnaryOperator,
};

use super::call_syntax::fields;
use crate::limits::MAX_EXPRESSION_SIZE;
use crate::logical::{Expr, Func, TextFunc};
use crate::sql::functions::calendar::{extract, overlaps};
use crate::sql::functions::cast::{OnMisfit, cast_to};
use crate::sql::functions::operators::{arithmetic, bitwise, comparable, compare, compare_rows, is_comparison, negate};
use crate::sql::functions::regex;
use crate::sql::functions::scalar::{self, TEXT};
use crate::sql::functions::text::concatenate;
use crate::sql::scope::Binder;
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed, parse_interval, unify};

fn negate_if(expr: Expr, negated: bool) -> Typed {
    Typed::boolean(if negated { expr.negated() } else { expr })
}

fn literal(value: &ast::Value) -> Result<Typed, SqlError> {
    use ast::Value::{DollarQuotedString, EscapedStringLiteral, NationalStringLiteral, SingleQuotedString};
    match value {
        ast::Value::Number(text, _) => Typed::number(text),
        ast::Value::Boolean(value) => Ok(negate_if(Expr::FALSE, *value)),
        ast::Value::Null => Ok(Typed::null()),
        SingleQuotedString(_)
        | EscapedStringLiteral(_)
        | DollarQuotedString(_)
        | NationalStringLiteral(_)
        | ast::Value::UnicodeStringLiteral(_) => match value.clone().into_string().unwrap_or_default() {
            text if text.contains('\0') => Err(SqlError::new("text cannot hold a NUL character")),
            text if text.len() > MAX_TEXT_BYTES as usize => {
                Err(SqlError::limit(format!("this text is over the limit of {MAX_TEXT_BYTES} bytes")))
            }
            text => Ok(Typed::new(Expr::text(text), Type::Unknown)),
        },
        other => Err(unsupported(format!("the literal {}", excerpt(&other.to_string())))),
    }
}

fn is_power(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => is_power(expr),
        _ => matches!(expr, ast::Expr::BinaryOp { op: BinaryOperator::PGExp, .. }),
    }
}

/// Whether the text ends in the operand of a prefix that the parser applies before arithmetic, and PostgreSQL after.
fn ends_in_loose_prefix(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::UnaryOp {
            op: UnaryOperator::BitwiseNot | UnaryOperator::PGAbs | UnaryOperator::PGSquareRoot,
            ..
        } => true,
        ast::Expr::UnaryOp { expr: last, .. } | ast::Expr::BinaryOp { right: last, .. } => ends_in_loose_prefix(last),
        _ => false,
    }
}

/// Returns the items of `ARRAY[1, 2]`, or of `'{1, 2}'` if none is quoted. A cast of the array is one of each item.
pub fn listed(array: &ast::Expr) -> Option<Vec<ast::Expr>> {
    let item = |text: &str| match text.trim() {
        text if text.eq_ignore_ascii_case("null") => ast::Expr::value(ast::Value::Null),
        text => ast::Expr::value(ast::Value::SingleQuotedString(text.to_owned())),
    };
    match array {
        ast::Expr::Nested(inner) => listed(inner),
        ast::Expr::Array(array) => Some(array.elem.clone()),
        ast::Expr::Cast { expr, data_type: DataType::Array(ArrayElemTypeDef::SquareBracket(ty, _)), .. } => {
            let items = listed(expr)?;
            spend(40 * items.len());
            let cast = |item| ast::Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(item),
                data_type: (**ty).clone(),
                format: None,
            };
            Some(items.into_iter().map(cast).collect())
        }
        ast::Expr::Value(literal) => literal.clone().into_string().and_then(|text| {
            let inner = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
            (!inner.contains(['"', '{', '\\'])).then(|| inner.split_terminator(',').map(item).collect())
        }),
        _ => None,
    }
}

fn quantified(array: &ast::Expr) -> Result<Vec<ast::Expr>, SqlError> {
    listed(array).ok_or_else(|| SqlError::new("ANY and ALL need a subquery or ARRAY[...]"))
}

impl Binder<'_> {
    /// Binds an expression in the innermost scope.
    pub fn expr(&mut self, expr: &ast::Expr) -> Result<Typed, SqlError> {
        let located = |error: SqlError| if error.span.is_some() { error } else { error.at(expr.span()) };
        let written = self.scope().written_keys.iter().find(|(key, _)| key == expr).map(|(_, value)| value.clone());
        let bound = match written {
            Some(key) => key,
            None => self.bare_expr(expr).map_err(located)?,
        };
        if bound.expr.size() > MAX_EXPRESSION_SIZE {
            let message = format!("written out, this expression is over the limit of {MAX_EXPRESSION_SIZE} parts");
            return Err(located(SqlError::limit(message)));
        }
        spend(40 + bound.expr.copying_steps() + 10 * self.scope().written_keys.len());
        Ok(self.as_key(bound))
    }

    /// Binds an expression that `place` needs to be a boolean.
    pub fn condition(&mut self, expr: &ast::Expr, place: &str) -> Result<Expr, SqlError> {
        Ok(self.expr(expr)?.expect(Type::Boolean, place).map_err(|error| error.at(expr.span()))?.expr)
    }

    pub fn exprs<'e>(&mut self, all: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Typed>, SqlError> {
        all.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// Returns the fields of `(a, b)`, or one value.
    fn row(&mut self, expr: &ast::Expr) -> Result<Vec<Typed>, SqlError> {
        self.exprs(fields(expr))
    }

    fn function_of(&mut self, name: &str, args: &[&ast::Expr]) -> Result<Typed, SqlError> {
        scalar::call(name, self.exprs(args.iter().copied())?)
    }

    fn bare_expr(&mut self, expr: &ast::Expr) -> Result<Typed, SqlError> {
        use ast::Expr as E;
        Ok(match expr {
            E::Identifier(name) => self.column(std::slice::from_ref(name))?,
            E::CompoundIdentifier(parts) => self.column(parts)?,
            E::Nested(inner) => self.expr(inner)?,
            E::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => self.parameter(name)?,
            E::Value(value) => literal(&value.value)?,
            E::TypedString(typed) => cast_to(literal(&typed.value.value)?, &typed.data_type, OnMisfit::Fails)?,
            E::Cast { kind, expr, data_type, format: None, .. } => {
                let misfit = match kind {
                    CastKind::Cast | CastKind::DoubleColon => OnMisfit::Fails,
                    CastKind::TryCast | CastKind::SafeCast => OnMisfit::IsNull,
                };
                cast_to(self.expr(expr)?, data_type, misfit)?
            }
            E::Interval(interval) if interval.last_field.is_none() => {
                let unit = interval.leading_field.as_ref().map(|field| field.to_string().to_lowercase());
                let value = self.expr(&interval.value)?;
                match value.as_text_constant() {
                    Some(text) => parse_interval(text, unit.as_deref())?,
                    None => arithmetic(&BinaryOperator::Multiply, parse_interval("1", unit.as_deref())?, value)?,
                }
            }

            E::IsNull(inner) | E::IsUnknown(inner) | E::IsNotNull(inner) | E::IsNotUnknown(inner) => {
                let is_null = matches!(expr, E::IsNull(_) | E::IsUnknown(_));
                let fields = self.row(inner)?;
                Typed::boolean(Expr::all(fields.iter().map(|field| negate_if(field.expr.is_present(), is_null).expr)))
            }
            E::IsTrue(inner) | E::IsNotTrue(inner) => {
                negate_if(self.condition(inner, "IS TRUE")?.apply(Func::IsTrue), matches!(expr, E::IsNotTrue(_)))
            }
            E::IsFalse(inner) | E::IsNotFalse(inner) => {
                let is_false = self.condition(inner, "IS FALSE")?.negated().apply(Func::IsTrue);
                negate_if(is_false, matches!(expr, E::IsNotFalse(_)))
            }
            E::IsDistinctFrom(a, b) | E::IsNotDistinctFrom(a, b) => {
                negate_if(self.is_not_distinct(a, b)?, matches!(expr, E::IsDistinctFrom(..)))
            }
            E::UnaryOp { op: UnaryOperator::Not, expr } => negate_if(self.condition(expr, "NOT")?, true),
            _ if is_power(expr) => self.power(expr)?,
            E::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                // The least BIGINT is one only with its sign.
                E::Value(ast::ValueWithSpan { value: ast::Value::Number(text, _), .. }) => {
                    Typed::number(&format!("-{text}"))?
                }
                _ => negate(self.expr(expr)?)?,
            },
            E::UnaryOp { op: UnaryOperator::Plus, expr } => self.expr(expr)?.expect(Type::Double, "a plus sign")?,
            E::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => {
                let value = self.expr(expr)?.expect(Type::INTEGER, "the operator ~")?;
                Typed::new(Expr::integer(-1).with(Func::Subtract, &value.expr), value.ty)
            }
            E::UnaryOp { op: UnaryOperator::PGAbs, expr } => self.function_of("abs", &[expr])?,
            E::UnaryOp { op: UnaryOperator::PGSquareRoot, expr } => self.function_of("sqrt", &[expr])?,
            E::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            E::Between { expr, negated, low, high } => {
                let value = self.row(expr)?;
                let above = compare_rows(&BinaryOperator::GtEq, &value, &self.row(low)?)?;
                negate_if(Expr::all([above, compare_rows(&BinaryOperator::LtEq, &value, &self.row(high)?)?]), *negated)
            }
            E::In { expr, target: InTarget::List(list), negated, .. } => {
                negate_if(self.compare_with_any(expr, &BinaryOperator::Eq, list)?, *negated)
            }
            E::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                let row = self.row(expr)?;
                negate_if(self.any_of_subquery(&row, &BinaryOperator::Eq, query)?, *negated)
            }
            E::AnyOp { left, compare_op, right, .. } => Typed::boolean(self.any(left, compare_op, right)?),
            E::AllOp { left, compare_op, right } => negate_if(self.any(left, &opposite(compare_op), right)?, true),
            E::Exists { subquery, negated } => negate_if(self.exists(subquery)?, *negated),
            E::Subquery(query) => self.scalar_subquery(query)?,
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }

            E::Like { negated, any, expr: text, pattern, escape_char }
            | E::ILike { negated, any, expr: text, pattern, escape_char } => {
                let patterns = if *any { quantified(pattern)? } else { vec![(**pattern).clone()] };
                let ignore_case = matches!(expr, E::ILike { .. });
                let mut tests = Vec::new();
                for pattern in &patterns {
                    let matches = self.like(text, pattern, escape_char.as_deref(), ignore_case)?;
                    tests.push(negate_if(matches, *negated).expr);
                }
                Typed::boolean(Expr::any(tests))
            }
            E::SimilarTo { negated, expr, pattern, escape_char } => {
                let escape = self.escape(escape_char.as_deref())?;
                negate_if(regex::similar_to(self.expr(expr)?, self.expr(pattern)?, escape)?, *negated)
            }
            E::AtTimeZone { timestamp, time_zone } => self.function_of("timezone", &[time_zone, timestamp])?,
            E::Extract { field, expr, .. } => extract(field.to_string().trim_matches('\''), self.expr(expr)?)?,
            E::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.function_of("ceil", &[expr])?
            }
            E::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.function_of("floor", &[expr])?
            }
            E::Position { expr, r#in } => self.function_of("strpos", &[r#in, expr])?,
            E::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let from = substring_from.as_ref().map_or(Ok(Typed::integer(1)), |from| self.expr(from))?;
                let is_quoted = from.ty == Type::Unknown && from.unbound.is_none() && from.expr != Expr::NULL;
                if is_quoted && substring_for.is_none() && !shorthand {
                    return Err(unsupported("substring with a regular expression").help("write a place without quotes"));
                }
                let args = [vec![self.expr(expr)?, from], self.exprs(substring_for.as_deref())?];
                scalar::call("substring", args.concat())?
            }
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let args = [expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(|arg| &**arg);
                scalar::call("overlay", self.exprs(args)?)?
            }
            E::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                scalar::call(name, self.exprs([&**expr].into_iter().chain(characters))?)?
            }
            E::Collate { expr, collation } if collation.to_string() == "\"C\"" => self.expr(expr)?,
            E::Function(function) => self.function(function)?,
            other => return Err(unsupported(format!("the expression {}", excerpt(&other.to_string())))),
        })
    }

    fn is_not_distinct(&mut self, a: &ast::Expr, b: &ast::Expr) -> Result<Expr, SqlError> {
        let a = self.row(a)?;
        let b = self.row(b)?;
        // This refuses rows that cannot be compared.
        compare_rows(&BinaryOperator::Eq, &a, &b)?;
        let mut tests = Vec::new();
        for (a, b) in a.into_iter().zip(b) {
            let (a, b) = comparable(a, b)?;
            tests.push(a.with(Func::Same, &b));
        }
        Ok(Expr::all(tests))
    }

    fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Typed, SqlError> {
        use BinaryOperator as B;
        Ok(match op {
            B::Plus | B::Minus | B::Multiply | B::Divide | B::Modulo if ends_in_loose_prefix(left) => {
                return Err(SqlError::new(format!(
                    "it is unclear whether ~, @ or |/ applies before this {op}, or after it"
                ))
                .help("write brackets"));
            }
            B::And => Typed::boolean(Expr::all([self.condition(left, "AND")?, self.condition(right, "AND")?])),
            B::Or => Typed::boolean(Expr::any([self.condition(left, "OR")?, self.condition(right, "OR")?])),
            B::StringConcat => concatenate(self.expr(left)?, self.expr(right)?)?,
            B::PGStartsWith => self.function_of("starts_with", &[left, right])?,
            B::PGLikeMatch | B::PGILikeMatch | B::PGNotLikeMatch | B::PGNotILikeMatch => {
                let matches = self.like(left, right, None, matches!(op, B::PGILikeMatch | B::PGNotILikeMatch))?;
                negate_if(matches, matches!(op, B::PGNotLikeMatch | B::PGNotILikeMatch))
            }
            B::PGRegexMatch | B::PGRegexIMatch | B::PGRegexNotMatch | B::PGRegexNotIMatch => {
                let ignore_case = matches!(op, B::PGRegexIMatch | B::PGRegexNotIMatch);
                let place = format!("the operator {op}");
                let matches = regex::search(self.expr(left)?, self.expr(right)?, ignore_case, &place)?;
                negate_if(matches, matches!(op, B::PGRegexNotMatch | B::PGRegexNotIMatch))
            }
            B::Plus | B::Minus | B::Multiply | B::Divide | B::Modulo => {
                arithmetic(op, self.expr(left)?, self.expr(right)?)?
            }
            B::BitwiseAnd | B::BitwiseOr | B::PGBitwiseXor | B::PGBitwiseShiftLeft | B::PGBitwiseShiftRight => {
                bitwise(op, self.expr(left)?, self.expr(right)?)?
            }
            B::Overlaps => Typed::boolean(overlaps(self.row(left)?, self.row(right)?)?),
            _ if is_comparison(op) => {
                let row = self.row(left)?;
                let other = match right {
                    ast::Expr::Subquery(query) if row.len() > 1 => self.row_subquery(query)?,
                    _ => self.row(right)?,
                };
                Typed::boolean(compare_rows(op, &row, &other)?)
            }
            _ => return Err(unsupported(format!("the operator {op}"))),
        })
    }

    /// Binds a chain of `^`, from the left. The parser applies a minus sign after it, and PostgreSQL before.
    fn power(&mut self, chain: &ast::Expr) -> Result<Typed, SqlError> {
        let mut operands = Vec::new();
        self.add_operands(chain, &mut operands)?;
        let mut result = operands.remove(0);
        for exponent in operands {
            result = self.as_key(scalar::call("power", vec![result, exponent])?);
        }
        Ok(result)
    }

    fn add_operands(&mut self, chain: &ast::Expr, operands: &mut Vec<Typed>) -> Result<(), SqlError> {
        match chain {
            ast::Expr::BinaryOp { left, op: BinaryOperator::PGExp, right } => {
                self.add_operands(left, operands)?;
                self.add_operands(right, operands)?;
            }
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } if is_power(expr) => {
                let first = operands.len();
                self.add_operands(expr, operands)?;
                operands[first] = negate(operands[first].clone())?;
            }
            operand => operands.push(self.expr(operand)?),
        }
        Ok(())
    }

    fn any(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr, SqlError> {
        if !is_comparison(op) {
            return Err(unsupported(format!("{op} with ANY or ALL")));
        }
        match right {
            ast::Expr::Nested(inner) => self.any(left, op, inner),
            ast::Expr::Subquery(query) => {
                let row = self.row(left)?;
                self.any_of_subquery(&row, op, query)
            }
            _ => self.compare_with_any(left, op, &quantified(right)?),
        }
    }

    fn compare_with_any(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        list: &[ast::Expr],
    ) -> Result<Expr, SqlError> {
        let row = self.row(left)?;
        let mut tests = Vec::new();
        for item in list {
            tests.push(compare_rows(op, &row, &self.row(item)?).map_err(|error| error.at(item.span()))?);
        }
        Ok(Expr::any(tests))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        default: Option<&ast::Expr>,
    ) -> Result<Typed, SqlError> {
        let operand = operand.map(|operand| self.expr(operand)).transpose()?;
        let mut conditions = Vec::new();
        let mut results = Vec::new();
        for branch in branches {
            conditions.push(match &operand {
                Some(operand) => compare(&BinaryOperator::Eq, operand.clone(), self.expr(&branch.condition)?)?,
                None => self.condition(&branch.condition, "WHEN")?,
            });
            results.push(self.expr(&branch.result)?);
        }
        results.push(default.map_or(Ok(Typed::null()), |default| self.expr(default))?);
        let (mut results, ty) = unify(results, "CASE")?;
        let default = results.pop().unwrap_or(Expr::NULL);
        let mut args = Vec::new();
        for (condition, result) in conditions.into_iter().zip(results) {
            args.extend([condition, result]);
        }
        args.push(default);
        Ok(Typed::new(Expr::call(Func::Case, args), ty))
    }

    fn escape(&mut self, written: Option<&ast::Expr>) -> Result<Option<char>, SqlError> {
        match self.exprs(written)?.first().map(Typed::as_text_constant) {
            None => Ok(Some('\\')),
            Some(Some(text)) if text.chars().count() <= 1 => Ok(text.chars().next()),
            Some(_) => Err(SqlError::new("ESCAPE needs one character in quotes")),
        }
    }

    fn like(
        &mut self,
        text: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::Expr>,
        ignore_case: bool,
    ) -> Result<Expr, SqlError> {
        let escape = self.escape(escape)?;
        let text = self.expr(text)?.expect(TEXT, "LIKE")?;
        let pattern = self.expr(pattern)?.expect(TEXT, "LIKE")?;
        Ok(text.expr.with(Func::Text(TextFunc::Like { escape, ignore_case }), &pattern.expr))
    }
}

fn opposite(op: &BinaryOperator) -> BinaryOperator {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match op {
        Eq => NotEq,
        NotEq => Eq,
        Lt => GtEq,
        GtEq => Lt,
        Gt => LtEq,
        LtEq => Gt,
        other => other.clone(),
    }
}
