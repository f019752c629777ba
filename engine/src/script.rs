//! From a script's text to the queries that it asks for.

use orq_catalog::Schema;
use orq_planner::{Functions, Options, Prepared, Script, Statement, prepare_under};
use orq_policy::Governance;

use crate::{Error, Result};

/// One statement that is not a setting.
pub(crate) struct Task<'a> {
    pub prepared: Prepared<'a>,
    pub options: Options,
    pub explains: bool,
    pub runs: bool,
}

pub(crate) fn parse(sql: &str, functions: &Functions) -> Result<Script> {
    Ok(Script::parse(sql).map_err(|error| Error::in_sql(&error, sql))?.with_functions(functions))
}

/// The script's queries, each allowed by the policies, and the options that its settings leave.
pub(crate) fn tasks<'a>(
    schema: &'a Schema,
    (script, sql): (&'a Script, &str),
    options: &Options,
    governance: Option<Governance>,
) -> Result<(Vec<Task<'a>>, Options)> {
    let (mut tasks, mut options) = (Vec::new(), options.clone());
    for statement in &script.statements {
        let (query, explains, runs) = match statement {
            Statement::Query(query) => (query, false, true),
            Statement::Explain { query, analyze } => (query, true, *analyze),
            Statement::Set(setting) => {
                setting.apply(&mut options);
                continue;
            }
        };
        let prepared =
            prepare_under(schema, query, &options, governance.clone()).map_err(|error| Error::in_sql(&error, sql))?;
        tasks.push(Task { prepared, options: options.clone(), explains, runs });
    }
    Ok((tasks, options))
}
