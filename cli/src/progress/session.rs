//! Shows the progress of the statements that a session runs.

use std::time::Instant;

use orq_engine::{Answer, Error, ErrorKind, Event, Session};
use orq_error::escape_controls;

use super::bar::{Bar, PATIENCE};
use crate::failure::Result;

/// A file that is larger than this takes long to read, so the bar shows at once.
const LARGE_FILE_BYTES: u64 = 20 << 20;

pub struct SessionProgress {
    bar: Bar,
}

impl SessionProgress {
    pub fn watching(session: &mut dyn Session) -> SessionProgress {
        let bar = Bar::hidden();
        let watcher = bar.clone();
        let started = Instant::now();
        session.set_listener(Box::new(move |event| show(&watcher, started, event)));
        SessionProgress { bar }
    }

    /// Runs a script, and has `print` show each answer while the bar is off the screen.
    pub fn stream(&self, session: &mut dyn Session, sql: &str, print: impl FnMut(Answer) -> Result) -> Result {
        self.show_each(|take| session.stream(sql, &[], take), print)
    }

    /// Has `print` show each answer that `run` hands over, while the bar is off the screen.
    pub fn show_each(
        &self,
        run: impl FnOnce(&mut dyn FnMut(Answer) -> orq_error::Result) -> orq_error::Result,
        mut print: impl FnMut(Answer) -> Result,
    ) -> Result {
        let mut printed = Ok(());
        let outcome = run(&mut |answer| {
            self.bar.clear();
            printed = print(answer);
            if printed.is_ok() { Ok(()) } else { Err(Error::new(ErrorKind::Cancelled, "an answer could not be shown")) }
        });
        self.bar.clear();
        printed?;
        Ok(outcome?)
    }

    /// Takes the bar off the screen, so that `outcome` can be shown.
    pub fn after<T>(&self, outcome: T) -> T {
        self.bar.clear();
        outcome
    }
}

fn show(bar: &Bar, started: Instant, event: Event) {
    let mut is_long = started.elapsed() > PATIENCE;
    match event {
        Event::Note(text) => return bar.note(text),
        Event::Reading { path, .. } => {
            bar.set_message(escape_controls(&path.to_string_lossy()).into_owned());
            bar.set_template("{spinner} reading {wide_msg}");
            is_long |= path.metadata().is_ok_and(|file| file.len() > LARGE_FILE_BYTES);
        }
        Event::Progress { done, total, .. } => {
            bar.set_fraction(done / total);
            bar.set_template("{spinner} computing {wide_bar} {percent:>3}% {elapsed}, about {eta} left");
        }
        _ => return,
    }
    if is_long {
        bar.reveal();
    }
}
