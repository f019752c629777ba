//! What an analyst can do, wherever the parties are.

use std::borrow::Cow;

use orq_catalog::{SqlType, Value};
use orq_error::Result;
use orq_planner::Explanation;

use super::cancel::Canceller;
use super::describe::{Description, Table};
use crate::event::Event;
use crate::exec::Answer;

/// Keeps other crates from implementing [`Session`], so that it can grow.
pub trait Sealed {}

/// Runs SQL: on the parties of an [`Engine`](crate::Engine), on a federation through a [`Client`](crate::Client), or as a
/// [`Member`](crate::member::Member) with its peers.
///
/// Calls block. They work inside an async task too, but hold up its thread. A `SET` holds for the rest of the session,
/// once its script has run to the end.
pub trait Session: Send + Sealed {
    /// Runs the statements in order, and gives an answer for each query.
    fn run(&mut self, sql: &str) -> Result<Vec<Answer>> {
        self.run_with(sql, &[])
    }

    /// Like [`run`](Session::run), with `parameters[0]` as the value of `$1`, and so on.
    ///
    /// No value can change what the SQL says. Text takes the type of its place, as a quoted literal does. Like the SQL,
    /// the values are public: the parties see them.
    fn run_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        self.stream(sql, parameters, &mut |answer| {
            answers.push(answer);
            Ok(())
        })?;
        Ok(answers)
    }

    /// Hands `take` each answer as soon as it is ready, and stops at its first error. All statements are checked before
    /// the first runs. At a `Member`, no answer is ready before the whole script has run.
    fn stream(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Answer) -> Result<()>) -> Result<()>;

    /// What each query would cost and reveal if it ran next. Only an `EXPLAIN ANALYZE` runs.
    fn explain(&mut self, sql: &str) -> Result<Vec<Explanation>> {
        self.explain_with(sql, &[])
    }

    /// Like [`explain`](Session::explain), with values for `$1` and on.
    fn explain_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Explanation>>;

    /// Each statement's parameters and result columns. Nothing runs, and no policy is asked.
    ///
    /// `types[0]` fixes the type of `$1`, and so on. Other parameters take the type of their place, or else are text.
    fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Vec<Description>>;

    /// The schema's tables, and then its views.
    fn tables(&self) -> Vec<Table>;

    /// A handle that stops this session's calls, for as long as the session lives.
    fn canceller(&self) -> Canceller;

    /// Has `listener` called with notes and progress, from any thread, in place of an earlier one.
    fn set_listener(&mut self, listener: Box<dyn FnMut(Event) + Send>);

    /// Asks for later results in [`Answer::packed`], so that a caller who writes them out need not hold their values.
    /// A session that cannot do so goes on filling [`Answer::rows`].
    #[doc(hidden)]
    fn read_in_batches(&mut self, _in_batches: bool) {}
}

/// Gives the SQL with its parameters written in.
pub(crate) fn filled<'a>(sql: &'a str, parameters: &[Value]) -> Result<Cow<'a, str>> {
    if parameters.is_empty() {
        return Ok(sql.into());
    }
    orq_planner::with_literals(sql, parameters).map(Cow::Owned).map_err(|error| error.in_source(sql))
}

/// Collects the explanations among the answers that `stream` hands out.
pub(crate) fn explanations(
    stream: impl FnOnce(&mut dyn FnMut(Answer) -> Result<()>) -> Result<()>,
) -> Result<Vec<Explanation>> {
    let mut explanations = Vec::new();
    stream(&mut |answer| {
        explanations.extend(answer.explanation);
        Ok(())
    })?;
    Ok(explanations)
}
