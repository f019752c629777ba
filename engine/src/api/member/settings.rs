//! The options that `SET` changes.
//!
//! A cancel at the very end of a call can fail it at some members only. The others then take its settings back.

use orq_planner::Options;

pub(super) struct Settings {
    /// Each with the call that left it, or 0.
    now: (u64, Options),
    before: (u64, Options),
}

impl Settings {
    pub fn new(options: Options) -> Settings {
        Settings { now: (0, options.clone()), before: (0, options) }
    }

    pub fn call(&self) -> u64 {
        self.now.0
    }

    pub fn options(&self) -> &Options {
        &self.now.1
    }

    pub fn advance(&mut self, call: u64, options: Options) {
        self.before = std::mem::replace(&mut self.now, (call, options));
    }

    /// Goes back if a member is behind. One step is enough, since none advances before all have been level.
    pub fn level_with(&mut self, mut calls: impl Iterator<Item = u64>) {
        if calls.any(|call| call < self.call()) {
            self.now = self.before.clone();
        }
    }
}
