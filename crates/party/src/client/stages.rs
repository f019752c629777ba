//! The analyst's side of a query with agents. It plans the stages again from the sizes that they opened.

use std::time::Instant;

use orq_catalog::Schema;
use orq_runtime::{Answer, Stats};

use super::call::Call;
use super::{Client, Event};
use crate::basis::{Basis, Question};
use crate::wire::{Reply, Report};
use crate::{Error, Result, consent};

impl Client {
    /// Without a `call` that runs it, the query is only explained.
    pub(super) fn staged(
        &self,
        call: Option<&mut Call<'_>>,
        (schema, question, basis): (&Schema, &Question, &Basis),
        explains: bool,
        started: Option<Instant>,
    ) -> Result<Answer> {
        let ((query, _, options), in_sql) = (question.parse()?, |error| Error::in_sql(&error, &question.sql));
        let prepared = consent::prepare(schema, &query, &options, basis.rules.as_ref()).map_err(in_sql)?;
        prepared.verdict.notices.iter().filter(|_| !explains).for_each(|it| (self.listener)(Event::Note(it.clone())));
        basis.place(self.home.federation.scheme, (&prepared, &options, &question.sql), |placement| {
            let Some(call) = call else {
                return Ok(Answer::of_explanation(placement.explanation.clone(), Stats::default()));
            };
            let reports = call.gather(|reply| if let Reply::Answered(report) = reply { Some(report) } else { None })?;
            let account = |it: &Report| (it.staged.opened.clone(), it.staged.revealed.clone());
            let (opened, revealed) = call.unanimous(reports.iter().map(account).collect(), "what was revealed")?;
            let mut stage = placement.stage(0, &[]).map_err(in_sql)?;
            for (sizes, index) in opened.iter().zip(1..) {
                let bounds = stage.opens();
                if stage.result().is_some()
                    || sizes.len() != bounds.len()
                    || sizes.iter().zip(bounds).any(|(it, most)| *it > most)
                {
                    return Err(Error::failed("the parties tell of sizes that the query cannot have"));
                }
                stage = placement.stage(index, sizes).map_err(in_sql)?;
            }
            let plan = stage.result().ok_or_else(|| Error::failed("the parties stopped before the last stage"))?;
            let mut answer =
                self.answer_from(call, &reports, (plan, placement.explanation.input_rows()), explains, started)?;
            answer.stats.reveal(revealed);
            Ok(answer)
        })
    }
}
