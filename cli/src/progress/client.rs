//! Shows the progress of a request to a federation's parties, such as an upload.

use orq_engine::federation::{Client, Event, JobState};

use super::bar::{Bar, PATIENCE};
use crate::output::sized;

pub struct ClientProgress {
    bar: Bar,
}

impl ClientProgress {
    pub fn watching(client: &mut Client) -> ClientProgress {
        let bar = Bar::hidden();
        bar.set_template("{spinner} {elapsed} {wide_bar} {msg}");
        let watcher = bar.clone();
        client.on_event(move |event| show(&watcher, event));
        ClientProgress { bar }
    }

    /// Takes the bar off the screen, so that `outcome` can be shown.
    pub fn after<T>(&self, outcome: T) -> T {
        self.bar.clear();
        outcome
    }
}

fn show(bar: &Bar, event: Event) {
    match event {
        Event::Note(text) => replace_by_note(bar, text),
        Event::Progress(state @ JobState::Queued { .. }) => replace_by_note(bar, state.to_string()),
        Event::Progress(state @ JobState::Running { done, total, elapsed }) if elapsed > PATIENCE.as_secs_f64() => {
            draw(bar, done / total, state.to_string());
        }
        Event::Sent { done, total } => {
            draw(bar, done as f64 / total as f64, format!("sent {} of {}", sized(done), sized(total)));
        }
        _ => {}
    }
}

fn replace_by_note(bar: &Bar, text: String) {
    bar.clear();
    bar.note(text);
}

fn draw(bar: &Bar, fraction: f64, message: String) {
    if bar.is_hidden() {
        bar.restart_clock();
    }
    bar.set_fraction(fraction);
    bar.set_message(message);
    bar.reveal();
}
