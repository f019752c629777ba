//! Notes, and a progress bar that shows only on a terminal and only once the work has proved long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use orq_engine::{Engine, Event};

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

    pub fn watching(engine: &mut Engine) -> Progress {
        let progress = Progress::new();
        let watcher = progress.clone();
        engine.on_event(move |event| watcher.show(event));
        progress
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Note(text) => self.bar.suspend(|| note(text)),
            Event::Reading { path, .. } => {
                self.bar.set_message(orq_catalog::escape_controls(&path.to_string_lossy()).into_owned());
                self.draw("{spinner} reading {wide_msg}", path.metadata().is_ok_and(|file| file.len() > 20 << 20));
            }
            Event::Progress { done, total, .. } => {
                self.bar.set_length(STEPS);
                self.bar.set_position((done / total * STEPS as f64) as u64);
                self.draw("{spinner} computing {wide_bar} {percent:>3}% {elapsed}", false);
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

    /// Takes the bar off the screen, until the next event.
    pub fn clear(&self) {
        self.bar.disable_steady_tick();
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
        self.bar.reset();
    }
}
