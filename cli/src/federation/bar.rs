//! Shows a client's notes, and on a terminal how far its job is and how long it may still take.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use orq_engine::federation::{Client, Event, JobState};

use crate::output::{note, sized};

/// A job that ends sooner shows no bar.
const PATIENCE_SECONDS: f64 = 0.4;

#[derive(Clone, Default)]
pub struct Bar(Arc<Mutex<Option<ProgressBar>>>);

impl Bar {
    pub fn watching(client: &mut Client) -> Bar {
        let bar = Bar::default();
        let watcher = bar.clone();
        client.on_event(move |event| watcher.show(event));
        bar
    }

    fn show(&self, event: Event) {
        match event {
            Event::Note(text) => self.note(text),
            Event::Progress(state @ JobState::Queued { .. }) => self.note(state.to_string()),
            Event::Progress(state @ JobState::Running { done, total, elapsed }) if elapsed > PATIENCE_SECONDS => {
                self.draw(done / total, state.to_string());
            }
            Event::Sent { done, total } => {
                self.draw(done as f64 / total as f64, format!("sent {} of {}", sized(done), sized(total)));
            }
            _ => {}
        }
    }

    fn note(&self, text: String) {
        self.clear();
        note(text);
    }

    fn draw(&self, fraction: f64, message: String) {
        let mut shown = self.shown();
        let bar = shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_bar} {msg}");
            let bar = ProgressBar::new(1000).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        bar.set_position((1000.0 * fraction) as u64);
        bar.set_message(message);
    }

    pub fn clear(&self) {
        self.shown().take().inspect(|bar| bar.finish_and_clear());
    }

    /// Takes the bar off the screen before `outcome` is shown.
    pub fn after<T>(&self, outcome: T) -> T {
        self.clear();
        outcome
    }

    fn shown(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
