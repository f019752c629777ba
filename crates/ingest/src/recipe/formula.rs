//! The SQL of a computed column. The engine evaluates it, except for the functions that only owners have.

use std::fmt::Write;
use std::ops::ControlFlow;

use orq_catalog::{Column, Encoding, MAX_TEXT_BYTES, Schema, SqlType, TableData, Value, parse_sql, with_deep_stack};
use orq_error::{escape_controls, excerpt};
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, SelectItem, SetExpr, Statement, VisitMut, VisitorMut,
};
use unicode_normalization::UnicodeNormalization;

/// A parsed SQL expression.
pub type Expression = ast::Expr;

/// Returns an expression's value in each row of a schema's only table, in order, or the reason why it has none.
pub type Evaluator = fn(&Schema, &TableData, &Expression) -> Result<Vec<Value>, String>;

pub(crate) struct Formula {
    /// The formula is kept as text, since even dropping a deep tree needs a deep stack.
    sql: String,
    /// The file's columns that the formula names.
    pub names: Vec<String>,
    is_one_name: bool,
}

/// The values of one of a formula's `names`.
pub(crate) struct FormulaInput<'a> {
    pub ty: SqlType,
    pub values: &'a [Value],
}

impl Formula {
    pub fn parse(sql: &str) -> Result<Self, String> {
        with_deep_stack(|| {
            let mut expression = parse_expression(sql)?;
            let mut names = Vec::new();
            rewrite(&mut expression, &mut |node| {
                if let Expression::Identifier(name) = node
                    && !names.contains(&name.value)
                {
                    names.push(name.value.clone());
                }
                Ok(())
            })?;
            Ok(Self { sql: sql.to_owned(), names, is_one_name: matches!(expression, Expression::Identifier(_)) })
        })
    }

    /// Returns the file's column, if the formula is nothing but its name.
    pub fn only_name(&self) -> Option<&str> {
        if self.is_one_name { self.names.first().map(String::as_str) } else { None }
    }
}

fn parse_expression(sql: &str) -> Result<Expression, String> {
    // The line end closes a comment.
    let mut statements =
        parse_sql(&format!("SELECT ({sql}\n)")).map_err(|why| escape_controls(&why.to_string()).into_owned())?;
    if let [Statement::Query(query)] = &mut statements[..]
        && let SetExpr::Select(select) = &mut *query.body
        && select.from.is_empty()
        && let [SelectItem::UnnamedExpr(Expression::Nested(expression))] = &select.projection[..]
    {
        return Ok(Expression::clone(expression));
    }
    Err(format!("'{}' is not one SQL expression", excerpt(sql)))
}

type OnNode<'a> = &'a mut dyn FnMut(&mut Expression) -> Result<(), String>;

/// Calls `on_node` for each node of the expression, the inner ones first.
fn rewrite(expression: &mut Expression, on_node: OnNode<'_>) -> Result<(), String> {
    struct Rewriter<'a>(OnNode<'a>);

    impl VisitorMut for Rewriter<'_> {
        type Break = String;

        fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<String> {
            ControlFlow::Break("a recipe computes each row from itself, so it cannot have a subquery".into())
        }

        fn pre_visit_expr(&mut self, node: &mut Expression) -> ControlFlow<String> {
            // The form in `normalize(x, NFKC)` is a keyword, and no column.
            if let Some((OwnerFunction::Normalize, arguments)) = owner_call(node)
                && let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(form))] = &mut arguments[..]
                && let Expression::Identifier(word) = form
            {
                *form = Expression::value(ast::Value::SingleQuotedString(word.value.clone()));
            }
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, node: &mut Expression) -> ControlFlow<String> {
            match (self.0)(node) {
                Ok(()) => ControlFlow::Continue(()),
                Err(why) => ControlFlow::Break(why),
            }
        }
    }

    match expression.visit(&mut Rewriter(on_node)) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(why) => Err(why),
    }
}

/// A function that is a library call at the owner, and never a circuit.
#[derive(Clone, Copy)]
enum OwnerFunction {
    Sha256,
    Normalize,
}

fn owner_call(expression: &mut Expression) -> Option<(OwnerFunction, &mut Vec<FunctionArg>)> {
    let Expression::Function(call) = expression else { return None };
    let function = match call.name.to_string().to_lowercase().as_str() {
        "sha256" => OwnerFunction::Sha256,
        "normalize" => OwnerFunction::Normalize,
        _ => return None,
    };
    match &mut call.args {
        FunctionArguments::List(list) if call.over.is_none() && call.filter.is_none() => {
            Some((function, &mut list.args))
        }
        _ => None,
    }
}

/// Returns the formula's value in each of `rows` rows. There is one input for each of its names.
pub(crate) fn evaluate(
    formula: &Formula,
    inputs: &[FormulaInput<'_>],
    rows: usize,
    evaluator: Evaluator,
) -> Result<Vec<Value>, String> {
    with_deep_stack(|| {
        let mut expression = parse_expression(&formula.sql)?;
        let mut scope = FormulaScope { columns: Vec::new(), rows, evaluator };
        rewrite(&mut expression, &mut |node| {
            if let Expression::Identifier(name) = node {
                let position = formula.names.iter().position(|known| *known == name.value);
                let input = &inputs[position.ok_or("the formula names an unknown column")?];
                *node = scope.add(&name.value, input.ty, input.values.to_vec());
            } else if let Some((function, arguments)) = owner_call(node) {
                let values = scope.call(function, arguments)?;
                *node = scope.add(&node.to_string(), SqlType::Text { max_bytes: MAX_TEXT_BYTES }, values);
            }
            Ok(())
        })?;
        scope.values_of(&expression)
    })
}

/// The file's columns that a formula names, and the results of its calls of owners' functions.
struct FormulaScope {
    columns: Vec<(Column, Vec<Value>)>,
    rows: usize,
    evaluator: Evaluator,
}

impl FormulaScope {
    /// Adds a column of these values, and returns the expression that stands for it.
    fn add(&mut self, name: &str, mut ty: SqlType, values: Vec<Value>) -> Expression {
        if ty.is_text() {
            // A column without any value has no type to go by.
            if values.iter().all(Value::is_null) {
                return Expression::value(ast::Value::Null);
            }
            // Work on text grows with the column's width.
            let lengths = values.iter().map(|value| if let Value::Text(text) = value { text.len() } else { 0 });
            ty = SqlType::Text { max_bytes: lengths.max().unwrap_or(0).clamp(1, MAX_TEXT_BYTES as usize) as u32 };
        }
        if self.columns.iter().all(|(column, _)| column.name != name) {
            let column = Column { name: name.to_owned(), ty, nullable: true, encoding: Encoding::of_type(ty) };
            self.columns.push((column, values));
        }
        Expression::Identifier(Ident::with_quote('"', name))
    }

    fn values_of(&self, expression: &Expression) -> Result<Vec<Value>, String> {
        if let Expression::Identifier(name) = expression
            && let Some((_, values)) = self.columns.iter().find(|(column, _)| column.name == name.value)
        {
            return Ok(values.clone());
        }
        let mut schema =
            Schema::parse("CREATE TABLE file (unused BOOLEAN)", MAX_TEXT_BYTES).map_err(|why| why.to_string())?;
        schema.tables[0].columns = self.columns.iter().map(|(column, _)| column.clone()).collect();
        let mut data = TableData::empty(&schema.tables[0]);
        data.rows = self.rows;
        for (held, (_, values)) in data.columns.iter_mut().flatten().zip(&self.columns) {
            for value in values {
                held.push_value(value).map_err(|misfit| misfit.to_string())?;
            }
        }
        (self.evaluator)(&schema, &data, expression)
    }

    fn call(&self, function: OwnerFunction, arguments: &[FunctionArg]) -> Result<Vec<Value>, String> {
        const USAGE: &str = "write sha256(text), normalize(text), or normalize(text, NFC) with NFC, NFD, NFKC or NFKD";
        let mut arguments = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => Ok(expression),
            _ => Err(USAGE),
        });
        let operand = arguments.next().ok_or(USAGE)??;
        let form = arguments.next().transpose()?.map(|form| form.to_string().to_uppercase());
        let apply: fn(&str) -> String = match (function, form.as_deref(), arguments.next()) {
            (OwnerFunction::Sha256, None, None) => sha256,
            (OwnerFunction::Normalize, None | Some("'NFC'"), None) => |text| text.nfc().collect(),
            (OwnerFunction::Normalize, Some("'NFD'"), None) => |text| text.nfd().collect(),
            (OwnerFunction::Normalize, Some("'NFKC'"), None) => |text| text.nfkc().collect(),
            (OwnerFunction::Normalize, Some("'NFKD'"), None) => |text| text.nfkd().collect(),
            _ => return Err(USAGE.into()),
        };
        let mut results = Vec::new();
        for value in self.values_of(operand)? {
            results.push(match value {
                Value::Null => Value::Null,
                Value::Text(text) => Value::Text(apply(&text)),
                // A key of digits alone is typed as a number in one owner's file, and as text in another's.
                Value::Number(whole) if whole.scale == 0 => Value::Text(apply(&whole.to_string())),
                other => return Err(format!("sha256 and normalize take text, and {other} is none; CAST it to TEXT")),
            });
        }
        Ok(results)
    }
}

/// Returns the digest of the text's UTF-8, in 64 lower-case hexadecimal digits.
fn sha256(text: &str) -> String {
    let mut hex = String::new();
    for byte in ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref() {
        // Writing to a string cannot fail.
        let _ = write!(hex, "{byte:02x}");
    }
    hex
}
