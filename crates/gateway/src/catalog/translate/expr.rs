//! Translates expressions.

use orq_catalog::normalize;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, Expr, InTarget, Query, Subscript, TrimWhereField, UnaryOperator, Value,
};

use super::cast::Unified;
use super::functions::is_keyword_function;
use super::translator::{Translator, check_length, unsupported};
use super::typed::TypedExpr;
use crate::catalog::names::quote_literal;
use crate::error::{PgError, Result};
use crate::protocol::types::*;
use crate::sqlstate;

fn predicate(sql: String, is_negated: bool) -> TypedExpr {
    TypedExpr::new(if is_negated { format!("(NOT ({sql}))") } else { format!("({sql})") }, BOOL)
}

impl Translator<'_> {
    pub fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<TypedExpr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// Translates an expression in a context that wants the type `ty`.
    pub fn expr_as(&mut self, expr: &Expr, ty: Type) -> Result<String> {
        let value = self.expr(expr)?;
        Ok(self.coerce(value, ty).sql)
    }

    pub fn expr(&mut self, expr: &Expr) -> Result<TypedExpr> {
        let value = match expr {
            Expr::Identifier(name) if name.quote_style.is_none() && is_keyword_function(&normalize(name)) => {
                self.scalar(&normalize(name), Vec::new())?
            }
            Expr::Identifier(name) => self.column(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(parts) => self.column(parts)?,
            Expr::CompoundFieldAccess { root, access_chain } => {
                self.subscript(root, access_chain)?.ok_or_else(|| unsupported(expr))?
            }
            Expr::Value(value) => self.constant(&value.value)?,
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => self.expr(inner)?,
            Expr::Cast { expr, data_type, .. } => {
                let value = self.expr(expr)?;
                self.cast(value, Type::named(&data_type.to_string()).unwrap_or(TEXT))
            }
            Expr::Function(function) => self.call(function)?,
            Expr::IsNull(inner) => predicate(format!("{} IS NULL", self.expr(inner)?.sql), false),
            Expr::IsNotNull(inner) => predicate(format!("{} IS NULL", self.expr(inner)?.sql), true),
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) => {
                predicate(format!("{} IS 1", self.expr_as(inner, BOOL)?), matches!(expr, Expr::IsNotTrue(_)))
            }
            Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                predicate(format!("{} IS 0", self.expr_as(inner, BOOL)?), matches!(expr, Expr::IsNotFalse(_)))
            }
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                let operands = self.unified_exprs([&**left, right])?.sqls;
                predicate(operands.join(" IS "), matches!(expr, Expr::IsDistinctFrom(..)))
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => predicate(self.expr_as(expr, BOOL)?, true),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                let value = self.expr(expr)?;
                self.operator(TypedExpr::new("0", value.ty.or(INT4)), "-", value)?
            }
            Expr::BinaryOp { left, op, right } => {
                let left = self.expr(left)?;
                let right = self.expr(right)?;
                self.operator(left, &symbol(op), right)?
            }
            Expr::AnyOp { left, compare_op, right, .. } => self.quantified(left, compare_op, right, false)?,
            Expr::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true)?,
            Expr::Between { expr, negated, low, high } => {
                let values = self.unified_exprs([&**expr, low, high])?.sqls;
                predicate(format!("{} BETWEEN {} AND {}", values[0], values[1], values[2]), *negated)
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                let values = self.unified_exprs([&**expr].into_iter().chain(list))?.sqls;
                predicate(format!("{} IN ({})", values[0], values[1..].join(", ")), *negated)
            }
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                let rows = self.one_column_query(query)?;
                predicate(format!("{} IN {}", self.expr_as(expr, rows.ty)?, rows.sql), *negated)
            }
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let escape = match escape_char {
                    Some(escape) => self.expr_as(escape, TEXT)?,
                    None => quote_literal("\\"),
                };
                let text = self.expr_as(text, TEXT)?;
                let pattern = self.expr_as(pattern, TEXT)?;
                predicate(like(&text, &pattern, &escape, matches!(expr, Expr::ILike { .. })), *negated)
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Exists { subquery, negated } => {
                predicate(format!("EXISTS ({})", self.query(subquery)?.sql), *negated)
            }
            Expr::Subquery(query) => self.one_column_query(query)?,
            Expr::Array(array) => {
                let items = self.unified_exprs(&array.elem)?;
                TypedExpr::new(format!("json_array({})", items.sqls.join(", ")), items.ty.array())
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call_on(name, [&**expr].into_iter().chain(characters))?
            }
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call_on("substr", [&**expr, from].into_iter().chain(substring_for.as_deref()))?
            }
            Expr::Position { expr, r#in } => self.call_on("strpos", [&**r#in, expr])?,
            _ => return Err(unsupported(expr)),
        };
        check_length(&value.sql)?;
        Ok(value)
    }

    fn call_on<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e Expr>) -> Result<TypedExpr> {
        let arguments = self.exprs(arguments)?;
        self.scalar(name, arguments)
    }

    fn unified_exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Unified> {
        let values = self.exprs(exprs)?;
        Ok(self.unify(values))
    }

    fn constant(&mut self, value: &Value) -> Result<TypedExpr> {
        Ok(match value {
            Value::Null => TypedExpr::new("NULL", UNKNOWN),
            // A bare 1 would be a position in GROUP BY.
            Value::Boolean(value) => predicate(format!("{} = 1", u8::from(*value)), false),
            Value::Number(digits, _) => number(digits).ok_or_else(|| unsupported(value))?,
            Value::Placeholder(name) => self.parameter(name)?,
            other => match other.clone().into_string() {
                Some(text) if !text.contains('\0') => TypedExpr::new(quote_literal(&text), UNKNOWN),
                _ => return Err(unsupported(other)),
            },
        })
    }

    fn parameter(&mut self, name: &str) -> Result<TypedExpr> {
        let number = match name.strip_prefix('$').map(str::parse::<u16>) {
            Some(Ok(number)) if number > 0 => usize::from(number),
            _ => return Err(PgError::missing(sqlstate::UNDEFINED_PARAMETER, "parameter", name)),
        };
        self.parameters.resize(self.parameters.len().max(number), UNKNOWN);
        Ok(TypedExpr { sql: format!("?{number}"), ty: self.parameters[number - 1], parameter: Some(number - 1) })
    }

    fn operator(&mut self, left: TypedExpr, symbol: &str, right: TypedExpr) -> Result<TypedExpr> {
        let common = left.ty.or(right.ty);
        let are_lists = left.ty.element().or(right.ty.element()).is_some();
        let wanted = match symbol {
            "AND" | "OR" => BOOL,
            "=" | "<>" | "<" | "<=" | ">" | ">=" => common,
            "+" | "-" | "*" | "/" | "%" | "&" | "|" | "<<" | ">>" => common.or(INT4),
            "||" if are_lists => return Ok(self.concatenate(left, right)),
            _ => TEXT,
        };
        let widest = [NUMERIC, FLOAT8, FLOAT4, INT8].into_iter().find(|ty| [left.ty, right.ty].contains(ty));
        let left = self.operand(left, wanted);
        let right = self.operand(right, wanted);
        let is_negated = symbol.starts_with('!');
        let ignores_case = symbol.ends_with('*');
        Ok(match symbol {
            "AND" | "OR" | "=" | "<>" | "<" | "<=" | ">" | ">=" => predicate(format!("{left} {symbol} {right}"), false),
            "+" | "-" | "*" | "/" | "%" | "&" | "|" | "<<" | ">>" => {
                TypedExpr::new(format!("({left} {symbol} {right})"), widest.unwrap_or(INT4))
            }
            "||" => TypedExpr::new(format!("({left} || {right})"), TEXT),
            "~" | "~*" | "!~" | "!~*" => predicate(format!("matches({left}, {right}, {ignores_case})"), is_negated),
            "~~" | "~~*" | "!~~" | "!~~*" => {
                predicate(like(&left, &right, &quote_literal("\\"), ignores_case), is_negated)
            }
            _ => return Err(unsupported(format!("the operator {symbol}"))),
        })
    }

    /// An operator on text takes a value of any type, as its text.
    fn operand(&mut self, value: TypedExpr, wanted: Type) -> String {
        if wanted == TEXT { self.cast(value, TEXT).sql } else { self.coerce(value, wanted).sql }
    }

    /// Translates `||` where at least one side is an array.
    fn concatenate(&mut self, left: TypedExpr, right: TypedExpr) -> TypedExpr {
        let ty = left.ty.element().or(right.ty.element()).unwrap_or(TEXT).array();
        let left = select_elements(self.coerce(left, ty));
        let right = select_elements(self.coerce(right, ty));
        TypedExpr::new(format!("(SELECT json_group_array(value) FROM ({left} UNION ALL {right}))"), ty)
    }

    /// Translates `ANY` or `ALL`. One element can decide the result; otherwise a NULL makes it NULL.
    fn quantified(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr, is_all: bool) -> Result<TypedExpr> {
        let left = self.expr(left)?;
        let list = match right {
            Expr::Subquery(query) => self.array_of(query)?,
            other => self.expr(other)?,
        };
        let list = self.coerce(list, left.ty.array());
        let alias = self.new_alias();
        let element = TypedExpr::new(format!("{alias}.value"), list.ty.element().ok_or_else(|| unsupported(right))?);
        let test = self.operator(left, &symbol(op), element)?.sql;
        let list = list.sql;
        let decides = u8::from(!is_all);
        let otherwise = u8::from(is_all);
        let verdict = format!(
            "CASE WHEN max({test} IS {decides}) THEN {decides} WHEN max({test} IS NULL) THEN NULL ELSE {otherwise} END"
        );
        Ok(predicate(format!("SELECT iif({list} IS NULL, NULL, {verdict}) FROM json_each({list}) AS {alias}"), false))
    }

    fn case(&mut self, operand: Option<&Expr>, branches: &[CaseWhen], otherwise: Option<&Expr>) -> Result<TypedExpr> {
        // Without an operand, each branch has a condition in place of a value to compare.
        let operand = match operand {
            Some(operand) => self.expr(operand)?,
            None => TypedExpr::new("", BOOL),
        };
        let results = self.unified_exprs(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let mut sql = format!("(CASE {}", operand.sql);
        for (branch, result) in branches.iter().zip(&results.sqls) {
            let condition = self.expr_as(&branch.condition, operand.ty)?;
            sql += &format!(" WHEN {condition} THEN {result}");
        }
        let last = results.sqls.get(branches.len()).map_or("NULL", String::as_str);
        Ok(TypedExpr::new(format!("{sql} ELSE {last} END)"), results.ty.or(TEXT)))
    }

    /// Translates one index after a name or an expression, or a field of what `_pg_expandarray` gives. Returns `None`
    /// for any other access.
    fn subscript(&mut self, root: &Expr, chain: &[AccessExpr]) -> Result<Option<TypedExpr>> {
        if let [AccessExpr::Dot(Expr::Identifier(field))] = chain {
            let TypedExpr { sql, ty, .. } = self.expr(root)?;
            return Ok(
                (ty == JSON).then(|| TypedExpr::new(format!("({sql} ->> {})", quote_literal(&normalize(field))), INT4))
            );
        }
        let [path @ .., AccessExpr::Subscript(Subscript::Index { index })] = chain else { return Ok(None) };
        let list = match (root, path) {
            (_, []) => self.expr(root)?,
            (Expr::Identifier(table), [AccessExpr::Dot(Expr::Identifier(name))]) => {
                self.column(&[table.clone(), name.clone()])?
            }
            _ => return Ok(None),
        };
        let index = self.expr_as(index, INT4)?;
        let first = list.ty.first_index();
        let sql = format!("(SELECT value FROM json_each({}) WHERE key = {index} - {first})", list.sql);
        Ok(list.ty.element().map(|ty| TypedExpr::new(sql, ty)))
    }

    fn one_column_query(&mut self, query: &Query) -> Result<TypedExpr> {
        let relation = self.query(query)?;
        match &relation.fields[..] {
            [field] => Ok(TypedExpr::new(format!("({})", relation.sql), field.ty.or(TEXT))),
            all => Err(PgError::new(
                sqlstate::SYNTAX_ERROR,
                format!("this subquery must give one column, not {}", all.len()),
            )),
        }
    }

    pub fn array_of(&mut self, query: &Query) -> Result<TypedExpr> {
        let rows = self.one_column_query(query)?;
        Ok(TypedExpr::new(format!("(SELECT json_group_array(c0) FROM {})", rows.sql), rows.ty.array()))
    }
}

fn number(digits: &str) -> Option<TypedExpr> {
    if let Ok(whole) = digits.parse::<i64>() {
        let ty = if i32::try_from(whole).is_ok() { INT4 } else { INT8 };
        return Some(TypedExpr::new(whole.to_string(), ty));
    }
    let float = digits.parse::<f64>().ok().filter(|float| float.is_finite())?;
    Some(TypedExpr::new(format!("{float:?}"), NUMERIC))
}

/// Returns a query with a row for each element of an array, or with one row for any other value.
fn select_elements(value: TypedExpr) -> String {
    if value.ty.element().is_some() {
        format!("SELECT value FROM json_each({})", value.sql)
    } else {
        format!("SELECT {} AS value", value.sql)
    }
}

fn symbol(op: &BinaryOperator) -> String {
    match op {
        BinaryOperator::PGCustomBinaryOperator(path) => path.last().map_or("", String::as_str).replace("!=", "<>"),
        other => other.to_string(),
    }
}

fn like(text: &str, pattern: &str, escape: &str, ignores_case: bool) -> String {
    let fold = if ignores_case { "lower" } else { "" };
    format!("{fold}({text}) LIKE {fold}({pattern}) ESCAPE {escape}")
}
