//! The options that `SET` changes.
//!
//! A cancel at the very end of a call can fail it at some members only. The others then take its settings back.

use orq_planner::Options;

pub(super) struct Settings {
    now: Version,
    before: Version,
}

#[derive(Clone)]
struct Version {
    /// This call left the options. It is 0 for those that the member joined with.
    call: u64,
    options: Options,
}

impl Settings {
    pub fn new(options: Options) -> Settings {
        let first = Version { call: 0, options };
        Settings { now: first.clone(), before: first }
    }

    pub fn call(&self) -> u64 {
        self.now.call
    }

    pub fn options(&self) -> &Options {
        &self.now.options
    }

    pub fn advance(&mut self, call: u64, options: Options) {
        self.before = std::mem::replace(&mut self.now, Version { call, options });
    }

    /// Goes back if a member is behind. One step is enough, since none advances before all have been level.
    pub fn level_with(&mut self, mut calls: impl Iterator<Item = u64>) {
        if calls.any(|call| call < self.call()) {
            self.now = self.before.clone();
        }
    }
}
