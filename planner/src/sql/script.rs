//! Parses the statements that an analyst may write.

use orq_catalog::{SqlError, parse_located, with_deep_stack};
use orq_error::{ErrorCode, excerpt};
use sqlparser::ast;

use super::argument::{Arguments, Clock};
use super::parameter_setting::ParameterSetting;
use super::setting::Setting;
use super::syntax::read_only;
use crate::budget::Budget;
use crate::logical::Functions;

pub use sqlparser::tokenizer::Location;

#[derive(Debug)]
pub struct Script {
    pub statements: Vec<Statement>,
    /// Where each statement begins.
    pub starts: Vec<Location>,
}

#[derive(Debug)]
pub enum Statement {
    Query(Query),
    /// With `analyze`, the query also runs.
    Explain {
        query: Query,
        analyze: bool,
    },
    Set(Setting),
    SetToParameter(ParameterSetting),
}

/// A parsed query.
#[derive(Debug)]
pub struct Query {
    /// The one tree is in a list so that `drop` can move it to a deep stack.
    tree: Vec<ast::Query>,
    pub(crate) arguments: Arguments,
    pub(crate) clock: Option<Clock>,
    pub(crate) analyst: Option<String>,
    pub(crate) functions: Functions,
    pub(crate) budget: Budget,
}

impl Script {
    pub fn parse(sql: &str) -> Result<Script, SqlError> {
        Script::parse_within(sql, &Budget::default())
    }

    /// Refuses SQL whose syntax tree would not fit the budget's memory.
    pub fn parse_within(sql: &str, budget: &Budget) -> Result<Script, SqlError> {
        budget.within(|| {
            let mut statements = Vec::new();
            let mut starts = Vec::new();
            for (parsed, first_word) in parse_located(sql)? {
                statements.push(statement(parsed)?);
                starts.push(first_word.start);
            }
            if statements.is_empty() {
                return Err(SqlError::new("there is no statement to run"));
            }
            Ok(Script { statements, starts })
        })
    }

    /// Lets its queries call these functions.
    pub fn with_functions(mut self, functions: &Functions) -> Script {
        for statement in &mut self.statements {
            if let Statement::Query(query) | Statement::Explain { query, .. } = statement {
                query.functions = functions.clone();
            }
        }
        self
    }
}

impl Query {
    pub(crate) fn tree(&self) -> &ast::Query {
        &self.tree[0]
    }

    /// Gives each `$name` in it a value.
    pub fn with_arguments(mut self, arguments: Arguments) -> Query {
        self.arguments = arguments;
        self
    }

    /// Sets the time that `now()` gives, in seconds since 1970. A query without one cannot call it.
    pub fn at_time(mut self, seconds: u64) -> Query {
        self.clock = Some(Clock::at(seconds));
        self
    }

    /// Sets the name that `current_user` gives. Without one, it stands for any analyst.
    pub fn for_analyst(mut self, name: &str) -> Query {
        self.analyst = Some(name.to_owned());
        self
    }

    /// Has its time stand for any other, so that no part of the query is dropped because of it.
    pub fn with_open_time(mut self) -> Query {
        self.clock = self.clock.map(|clock| Clock { is_open: true, ..clock });
        self
    }

    /// Bounds the work of binding it.
    pub fn with_budget(mut self, budget: Budget) -> Query {
        self.budget = budget;
        self
    }

    /// Returns the query in a standard spelling, without comments.
    pub fn text(&self) -> String {
        with_deep_stack(|| self.tree().to_string())
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        let tree = std::mem::take(&mut self.tree);
        with_deep_stack(|| drop(tree));
    }
}

fn statement(parsed: ast::Statement) -> Result<Statement, SqlError> {
    match parsed {
        ast::Statement::Query(query) => Ok(Statement::Query(Query {
            tree: vec![*query],
            arguments: Arguments::new(),
            clock: None,
            analyst: None,
            functions: Functions::default(),
            budget: Budget::default(),
        })),
        ast::Statement::Explain { analyze, statement: inner, options, format, .. } => {
            let analyze = options.iter().flatten().try_fold(analyze, asks_to_analyze)?;
            let inner = statement(*inner)?;
            if format.is_some() {
                return Err(explain_option("FORMAT"));
            }
            match inner {
                Statement::Query(query) => Ok(Statement::Explain { query, analyze }),
                _ => Err(SqlError::new("only a query can be explained")),
            }
        }
        ast::Statement::Set(ast::Set::SingleAssignment { variable, values, .. }) => {
            match ParameterSetting::parse(&variable, &values)? {
                Some(setting) => Ok(Statement::SetToParameter(setting)),
                None => Ok(Statement::Set(Setting::parse(&variable, &values)?)),
            }
        }
        ast::Statement::Reset(reset) => match &reset.reset {
            ast::Reset::ConfigurationParameter(name) => Ok(Statement::Set(Setting::reset(name)?)),
            _ => Ok(Statement::Set(Setting::ResetAll)),
        },
        other => Err(read_only(&other.to_string())),
    }
}

fn explain_option(name: &str) -> SqlError {
    SqlError::new(format!("the EXPLAIN option {} is not supported", excerpt(name)))
        .code(ErrorCode::NotSupported)
        .help("EXPLAIN takes ANALYZE, and --format chooses the layout")
}

fn asks_to_analyze(before: bool, option: &ast::UtilityOption) -> Result<bool, SqlError> {
    let is_off = |arg: &ast::Expr| ["false", "off", "0"].contains(&arg.to_string().to_lowercase().as_str());
    match option.name.value.to_lowercase().as_str() {
        "analyze" | "analyse" => Ok(!option.arg.as_ref().is_some_and(is_off)),
        "verbose" | "costs" => Ok(before),
        _ => Err(explain_option(&option.name.value).at(option.name.span)),
    }
}
