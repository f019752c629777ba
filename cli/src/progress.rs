//! Notes, and a progress bar that shows only on a terminal and only once the work has proved long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use orq_engine::{Answer, Error, ErrorKind, Event, Session};

use crate::failure::Result;
use crate::output::note;

const PATIENCE: Duration = Duration::from_millis(400);
const STEPS: u64 = 1000;
const TICK: Duration = Duration::from_millis(120);

/// Clones draw the same bar.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    pub fn new() -> Progress {
        Progress { bar: ProgressBar::hidden(), started: Instant::now() }
    }

    pub fn watching(session: &mut dyn Session) -> Progress {
        let progress = Progress::new();
        let watcher = progress.clone();
        session.set_listener(Box::new(move |event| watcher.show(event)));
        progress
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Note(text) => self.bar.suspend(|| note(text)),
            Event::Reading { path, .. } => {
                self.bar.set_message(orq_error::escape_controls(&path.to_string_lossy()).into_owned());
                self.draw("{spinner} reading {wide_msg}", path.metadata().is_ok_and(|file| file.len() > 20 << 20));
            }
            Event::Progress { done, total, .. } => {
                self.bar.set_length(STEPS);
                self.bar.set_position((done / total * STEPS as f64) as u64);
                self.draw("{spinner} computing {wide_bar} {percent:>3}% {elapsed}, about {eta} left", false);
            }
            _ => {}
        }
    }

    fn draw(&self, template: &str, is_long: bool) {
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style);
        }
        if self.bar.is_hidden() && (is_long || self.started.elapsed() > PATIENCE) {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            if !self.bar.is_hidden() {
                self.bar.enable_steady_tick(TICK);
            }
        }
    }

    /// Runs a script, and has `show` print each answer while the bar is off the screen.
    pub fn stream(&self, session: &mut dyn Session, sql: &str, mut show: impl FnMut(Answer) -> Result) -> Result {
        let mut shown = Ok(());
        let outcome = session.stream(sql, &[], &mut |answer| {
            self.clear();
            shown = show(answer);
            if shown.is_ok() { Ok(()) } else { Err(Error::new(ErrorKind::Cancelled, "an answer could not be shown")) }
        });
        self.clear();
        shown?;
        Ok(outcome?)
    }

    /// Takes the bar off the screen before `outcome` is shown.
    pub fn after<T>(&self, outcome: T) -> T {
        self.clear();
        outcome
    }

    /// Takes the bar off the screen, until the next event.
    pub fn clear(&self) {
        self.bar.disable_steady_tick();
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
        self.bar.reset();
    }
}
