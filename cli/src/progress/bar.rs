//! A progress bar on standard error, which stays hidden until it is revealed and never shows off a terminal.

use std::fmt::Display;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::output::note;

/// Work that ends sooner than this shows no bar.
pub const PATIENCE: Duration = Duration::from_millis(400);
const STEPS: u64 = 1000;
const TICK: Duration = Duration::from_millis(120);

/// Clones draw the same bar.
#[derive(Clone)]
pub struct Bar(ProgressBar);

impl Bar {
    pub fn hidden() -> Bar {
        Bar(ProgressBar::hidden())
    }

    /// Sets the layout, in the syntax of `indicatif`.
    pub fn set_template(&self, template: &str) {
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.0.set_style(style);
        }
    }

    pub fn set_message(&self, message: String) {
        self.0.set_message(message);
    }

    /// Sets how much is done, from 0 to 1.
    pub fn set_fraction(&self, fraction: f64) {
        self.0.set_length(STEPS);
        self.0.set_position((fraction * STEPS as f64) as u64);
    }

    pub fn is_hidden(&self) -> bool {
        self.0.is_hidden()
    }

    /// Starts the time that the bar shows anew.
    pub fn restart_clock(&self) {
        self.0.reset_elapsed();
    }

    /// Puts the bar on the screen, if standard error is a terminal.
    pub fn reveal(&self) {
        if self.0.is_hidden() {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
            if !self.0.is_hidden() {
                self.0.enable_steady_tick(TICK);
            }
        }
    }

    /// Prints a note above the bar.
    pub fn note(&self, text: impl Display) {
        self.0.suspend(|| note(text));
    }

    /// Takes the bar off the screen, until it is revealed again.
    pub fn clear(&self) {
        self.0.disable_steady_tick();
        self.0.finish_and_clear();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
        self.0.reset();
    }
}
