//! Translates expressions. A boolean is 0 or 1, and an array is a JSON list.

use orq_catalog::normalize;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, Expr, InTarget, Query, Subscript, TrimWhereField, UnaryOperator, Value,
};

use super::call::is_keyword;
use super::cast::{Typed, literal};
use super::query::{Translator, check_length, unsupported};
use crate::fault::{Fault, Result};
use crate::types::*;

fn truth(sql: String, is_negated: bool) -> Typed {
    Typed::new(if is_negated { format!("(NOT ({sql}))") } else { format!("({sql})") }, BOOL)
}

impl Translator<'_> {
    pub fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// In a place that wants `ty`.
    pub fn typed(&mut self, expr: &Expr, ty: Type) -> Result<String> {
        let value = self.expr(expr)?;
        Ok(self.coerce(value, ty).sql)
    }

    pub fn expr(&mut self, expr: &Expr) -> Result<Typed> {
        let value = match expr {
            Expr::Identifier(name) if name.quote_style.is_none() && is_keyword(&normalize(name)) => {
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
            Expr::IsNull(inner) => truth(format!("{} IS NULL", self.expr(inner)?.sql), false),
            Expr::IsNotNull(inner) => truth(format!("{} IS NULL", self.expr(inner)?.sql), true),
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) => {
                truth(format!("{} IS 1", self.typed(inner, BOOL)?), matches!(expr, Expr::IsNotTrue(_)))
            }
            Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                truth(format!("{} IS 0", self.typed(inner, BOOL)?), matches!(expr, Expr::IsNotFalse(_)))
            }
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                truth(self.alike([&**left, right])?.0.join(" IS "), matches!(expr, Expr::IsDistinctFrom(..)))
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => truth(self.typed(expr, BOOL)?, true),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                let value = self.expr(expr)?;
                self.operator(Typed::new("0", value.ty.or(INT4)), "-", value)?
            }
            Expr::BinaryOp { left, op, right } => {
                let left = self.expr(left)?;
                let right = self.expr(right)?;
                self.operator(left, &sign(op), right)?
            }
            Expr::AnyOp { left, compare_op, right, .. } => self.quantified(left, compare_op, right, false)?,
            Expr::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true)?,
            Expr::Between { expr, negated, low, high } => {
                let (values, _) = self.alike([&**expr, low, high])?;
                truth(format!("{} BETWEEN {} AND {}", values[0], values[1], values[2]), *negated)
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                let (values, _) = self.alike([&**expr].into_iter().chain(list))?;
                truth(format!("{} IN ({})", values[0], values[1..].join(", ")), *negated)
            }
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                let rows = self.one_column(query)?;
                truth(format!("{} IN {}", self.typed(expr, rows.ty)?, rows.sql), *negated)
            }
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let escape = escape_char.as_ref().map_or(Ok(literal("\\")), |escape| self.typed(escape, TEXT))?;
                let text = self.typed(text, TEXT)?;
                let pattern = self.typed(pattern, TEXT)?;
                truth(like(&text, &pattern, &escape, matches!(expr, Expr::ILike { .. })), *negated)
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Exists { subquery, negated } => truth(format!("EXISTS ({})", self.query(subquery)?.sql), *negated),
            Expr::Subquery(query) => self.one_column(query)?,
            Expr::Array(array) => {
                let (items, ty) = self.alike(&array.elem)?;
                Typed::new(format!("json_array({})", items.join(", ")), ty.array())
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
        check_length(&value.sql).map(|()| value)
    }

    fn call_on<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e Expr>) -> Result<Typed> {
        let arguments = self.exprs(arguments)?;
        self.scalar(name, arguments)
    }

    fn alike<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<(Vec<String>, Type)> {
        let values = self.exprs(exprs)?;
        Ok(self.unify(values))
    }

    fn constant(&mut self, value: &Value) -> Result<Typed> {
        Ok(match value {
            Value::Null => Typed::new("NULL", UNKNOWN),
            // A bare 1 would be a position in GROUP BY.
            Value::Boolean(value) => truth(format!("{} = 1", u8::from(*value)), false),
            Value::Number(digits, _) => match (digits.parse::<i64>(), digits.parse::<f64>()) {
                (Ok(whole), _) => Typed::new(whole.to_string(), if i32::try_from(whole).is_ok() { INT4 } else { INT8 }),
                (_, Ok(number)) if number.is_finite() => Typed::new(format!("{number:?}"), NUMERIC),
                _ => return Err(unsupported(value)),
            },
            Value::Placeholder(name) => {
                let number = name.strip_prefix('$').and_then(|digits| digits.parse::<u16>().ok()).filter(|it| *it > 0);
                let number = usize::from(number.ok_or_else(|| Fault::missing("42P02", "parameter", name))?);
                self.parameters.resize(self.parameters.len().max(number), UNKNOWN);
                Typed { sql: format!("?{number}"), ty: self.parameters[number - 1], parameter: Some(number - 1) }
            }
            other => {
                let text = other.clone().into_string().filter(|text| !text.contains('\0'));
                Typed::new(literal(&text.ok_or_else(|| unsupported(other))?), UNKNOWN)
            }
        })
    }

    fn operator(&mut self, left: Typed, sign: &str, right: Typed) -> Result<Typed> {
        let wanted = left.ty.or(right.ty);
        let are_lists = left.ty.element().or(right.ty.element()).is_some();
        let wanted = match sign {
            "AND" | "OR" => BOOL,
            "=" | "<>" | "<" | "<=" | ">" | ">=" => wanted,
            "+" | "-" | "*" | "/" | "%" | "&" | "|" | "<<" | ">>" => wanted.or(INT4),
            "||" if are_lists => return Ok(self.concatenate(left, right)),
            _ => TEXT,
        };
        let widest = [NUMERIC, FLOAT8, FLOAT4, INT8].into_iter().find(|ty| [left.ty, right.ty].contains(ty));
        let [left, right] =
            [left, right].map(|it| if wanted == TEXT { self.cast(it, TEXT) } else { self.coerce(it, wanted) }.sql);
        let is_negated = sign.starts_with('!');
        let ignores_case = sign.ends_with('*');
        Ok(match sign {
            "AND" | "OR" | "=" | "<>" | "<" | "<=" | ">" | ">=" => truth(format!("{left} {sign} {right}"), false),
            "+" | "-" | "*" | "/" | "%" | "&" | "|" | "<<" | ">>" => {
                Typed::new(format!("({left} {sign} {right})"), widest.unwrap_or(INT4))
            }
            "||" => Typed::new(format!("({left} || {right})"), TEXT),
            "~" | "~*" | "!~" | "!~*" => truth(format!("matches({left}, {right}, {ignores_case})"), is_negated),
            "~~" | "~~*" | "!~~" | "!~~*" => truth(like(&left, &right, &literal("\\"), ignores_case), is_negated),
            _ => return Err(unsupported(format!("the operator {sign}"))),
        })
    }

    fn concatenate(&mut self, left: Typed, right: Typed) -> Typed {
        let ty = left.ty.element().or(right.ty.element()).unwrap_or(TEXT).array();
        let [left, right] = [left, right].map(|side| match self.coerce(side, ty) {
            Typed { sql, ty, .. } if ty.element().is_some() => format!("SELECT value FROM json_each({sql})"),
            Typed { sql, .. } => format!("SELECT {sql} AS value"),
        });
        Typed::new(format!("(SELECT json_group_array(value) FROM ({left} UNION ALL {right}))"), ty)
    }

    /// `ANY` or `ALL`. One element can decide it; otherwise a NULL leaves it open.
    fn quantified(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr, is_all: bool) -> Result<Typed> {
        let left = self.expr(left)?;
        let list = match right {
            Expr::Subquery(query) => self.array_of(query)?,
            other => self.expr(other)?,
        };
        let list = self.coerce(list, left.ty.array());
        let alias = self.alias();
        let element = Typed::new(format!("{alias}.value"), list.ty.element().ok_or_else(|| unsupported(right))?);
        let test = self.operator(left, &sign(op), element)?.sql;
        let list = list.sql;
        let decides = u8::from(!is_all);
        let otherwise = u8::from(is_all);
        let verdict = format!(
            "CASE WHEN max({test} IS {decides}) THEN {decides} WHEN max({test} IS NULL) THEN NULL ELSE {otherwise} END"
        );
        Ok(truth(format!("SELECT iif({list} IS NULL, NULL, {verdict}) FROM json_each({list}) AS {alias}"), false))
    }

    fn case(&mut self, operand: Option<&Expr>, branches: &[CaseWhen], otherwise: Option<&Expr>) -> Result<Typed> {
        let operand = operand.map(|operand| self.expr(operand)).transpose()?;
        let (results, ty) = self.alike(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let mut sql = format!("(CASE {}", operand.as_ref().map_or("", |operand| &operand.sql));
        for (branch, result) in branches.iter().zip(&results) {
            let condition = self.typed(&branch.condition, operand.as_ref().map_or(BOOL, |operand| operand.ty))?;
            sql += &format!(" WHEN {condition} THEN {result}");
        }
        let last = results.get(branches.len()).map_or("NULL", String::as_str);
        Ok(Typed::new(format!("{sql} ELSE {last} END)"), ty.or(TEXT)))
    }

    /// `None` unless it is one index after a name or an expression, or a field of what `_pg_expandarray` gives.
    fn subscript(&mut self, root: &Expr, chain: &[AccessExpr]) -> Result<Option<Typed>> {
        if let [AccessExpr::Dot(Expr::Identifier(field))] = chain {
            let Typed { sql, ty, .. } = self.expr(root)?;
            return Ok((ty == JSON).then(|| Typed::new(format!("({sql} ->> {})", literal(&normalize(field))), INT4)));
        }
        let [path @ .., AccessExpr::Subscript(Subscript::Index { index })] = chain else { return Ok(None) };
        let list = match (root, path) {
            (_, []) => self.expr(root)?,
            (Expr::Identifier(table), [AccessExpr::Dot(Expr::Identifier(name))]) => {
                self.column(&[table.clone(), name.clone()])?
            }
            _ => return Ok(None),
        };
        let index = self.typed(index, INT4)?;
        let first = list.ty.first_index();
        let sql = format!("(SELECT value FROM json_each({}) WHERE key = {index} - {first})", list.sql);
        Ok(list.ty.element().map(|ty| Typed::new(sql, ty)))
    }

    fn one_column(&mut self, query: &Query) -> Result<Typed> {
        let relation = self.query(query)?;
        match &relation.fields[..] {
            [field] => Ok(Typed::new(format!("({})", relation.sql), field.ty.or(TEXT))),
            all => Err(Fault::new("42601", format!("this subquery must give one column, not {}", all.len()))),
        }
    }

    pub fn array_of(&mut self, query: &Query) -> Result<Typed> {
        let rows = self.one_column(query)?;
        Ok(Typed::new(format!("(SELECT json_group_array(c0) FROM {})", rows.sql), rows.ty.array()))
    }
}

fn sign(op: &BinaryOperator) -> String {
    match op {
        BinaryOperator::PGCustomBinaryOperator(path) => path.last().map_or("", String::as_str).replace("!=", "<>"),
        other => other.to_string(),
    }
}

fn like(text: &str, pattern: &str, escape: &str, ignores_case: bool) -> String {
    let fold = if ignores_case { "lower" } else { "" };
    format!("{fold}({text}) LIKE {fold}({pattern}) ESCAPE {escape}")
}
