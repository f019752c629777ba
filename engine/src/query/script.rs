//! A script of several statements, cut into its queries.

use std::sync::Arc;

use orq_error::Result;
use orq_planner::{Arguments, Location, Options, Statement};

use super::task::{BindContext, Excerpt, Mode, Task};

/// What the caller wants of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Goal {
    /// Each query runs, unless it stands under `EXPLAIN`.
    Answers,
    /// Only an `EXPLAIN ANALYZE` runs, and no setting outlasts the script.
    Plans,
}

/// A script whose queries are all bound.
pub struct Script {
    pub tasks: Vec<Task>,
    /// The session has these options once the script has run to its end.
    pub options_after: Options,
}

/// Binds every query of the script, so that a mistake in the last is found before the first runs.
pub fn parse_script(sql: &str, goal: Goal, context: BindContext<'_>, session_options: &Options) -> Result<Script> {
    // The parser counts places from after a byte order mark.
    let text: Arc<str> = sql.trim_start_matches('\u{feff}').into();
    let parsed = orq_planner::Script::parse_within(&text, context.budget).map_err(|error| error.in_source(&text))?;
    let mut excerpts = excerpts(&text, &parsed).into_iter();
    let mut options = session_options.clone();
    let mut tasks = Vec::new();
    for statement in parsed.with_functions(context.functions).statements {
        let (query, mode) = match statement {
            Statement::Query(query) if goal == Goal::Answers => (query, Mode::Run),
            Statement::Query(query) | Statement::Explain { query, analyze: false } => (query, Mode::Explain),
            Statement::Explain { query, analyze: true } => (query, Mode::Analyze),
            Statement::Set(setting) => {
                setting.apply(&mut options);
                continue;
            }
            Statement::SetToParameter(setting) => {
                setting.filled(&Arguments::new()).map_err(|error| error.in_source(&text))?.apply(&mut options);
                continue;
            }
        };
        let mut task = Task::new(context, text.clone(), query, mode, options.clone())?;
        task.excerpt = excerpts.next().expect("each query has an excerpt");
        tasks.push(task);
    }
    let options_after = if goal == Goal::Answers { options } else { session_options.clone() };
    Ok(Script { tasks, options_after })
}

/// Gives the excerpt of each query of a script that was parsed from `text`.
pub(crate) fn excerpts(text: &str, script: &orq_planner::Script) -> Vec<Excerpt> {
    let offsets = byte_offsets(text, &script.starts);
    let mut excerpts = Vec::new();
    let mut first = 0;
    for (place, statement) in script.statements.iter().enumerate() {
        if !matches!(statement, Statement::Query(_) | Statement::Explain { .. }) {
            continue;
        }
        let end = offsets.get(place + 1).copied().unwrap_or(text.len());
        let mut excerpt = Excerpt { bytes: 0..end, start: Location::new(1, 1), statement: place - first };
        if first > 0 {
            excerpt.bytes.start = offsets[first];
            excerpt.start = script.starts[first];
        }
        excerpts.push(excerpt);
        first = place + 1;
    }
    excerpts
}

/// Gives the offset of each of these places, which come in the order of the text.
fn byte_offsets(text: &str, places: &[Location]) -> Vec<usize> {
    let mut offsets = Vec::new();
    let mut here = Location::new(1, 1);
    for (offset, character) in text.char_indices() {
        if places.get(offsets.len()) == Some(&here) {
            offsets.push(offset);
        }
        if character == '\n' {
            here = Location::new(here.line + 1, 1);
        } else {
            here.column += 1;
        }
    }
    offsets.resize(places.len(), text.len());
    offsets
}

#[cfg(test)]
mod tests {
    use orq_catalog::Schema;
    use orq_mpc::Scheme;
    use orq_planner::{Budget, Functions};

    use super::*;

    #[test]
    fn the_excerpts_of_a_script_hold_each_query_once_with_its_settings() {
        let schema = Arc::new(Schema::parse("CREATE TABLE t (a INTEGER)", 8).unwrap());
        let context = BindContext {
            scheme: Scheme::Rep3,
            schema: &schema,
            functions: &Functions::default(),
            budget: &Budget::default(),
            analyst: "study",
            time: 0,
        };
        let sql = "\u{feff}-- é\r\nSELECT 'é;'; SET max_join_rows = 5;\r\n;EXPLAIN SELECT a FROM t; (SELECT 1) -- end";
        let Script { tasks, options_after } = parse_script(sql, Goal::Answers, context, &Options::default()).unwrap();
        let excerpts = Vec::from_iter(tasks.iter().map(|task| (task.sql(), task.excerpt.statement, task.mode)));
        let expected = [
            ("-- é\r\nSELECT 'é;'; ", 0, Mode::Run),
            ("SET max_join_rows = 5;\r\n;EXPLAIN SELECT a FROM t; ", 1, Mode::Explain),
            ("(SELECT 1) -- end", 0, Mode::Run),
        ];
        assert_eq!(excerpts, expected);
        assert_eq!(options_after.max_join_rows, Some(5));
    }
}
