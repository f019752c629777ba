//! What a program is told while statements run.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use orq_error::lock;

/// Something to show while statements run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A remark for the user, such as how a file was read.
    Note(String),
    /// An owner begins to read a file.
    #[non_exhaustive]
    Reading {
        /// The table that the file is a part of.
        table: String,
        /// The file.
        path: PathBuf,
    },
    /// The parties have advanced.
    #[non_exhaustive]
    Progress {
        /// The predicted seconds of the steps that are done.
        done: f64,
        /// The predicted seconds of all steps.
        total: f64,
    },
    /// An upload to a federation has advanced.
    #[non_exhaustive]
    Sent {
        /// The bytes that have left.
        done: u64,
        /// The bytes of the whole upload.
        total: u64,
    },
}

pub(crate) type OnEvent = Box<dyn FnMut(Event) + Send>;

/// Clones tell the same function.
#[derive(Clone, Default)]
pub(crate) struct Listener(Arc<Mutex<Option<OnEvent>>>);

impl Listener {
    pub fn set(&self, listener: OnEvent) {
        *lock(&self.0) = Some(listener);
    }

    pub fn tell(&self, event: Event) {
        if let Some(listener) = &mut *lock(&self.0) {
            listener(event);
        }
    }
}
