//! Counts the requests that a party has served, for its metrics.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use orq_error::{ErrorKind, Result, lock};

#[derive(Default)]
pub(crate) struct RequestTotals(Mutex<BTreeMap<RequestClass, Total>>);

/// Both names are the program's own, so no caller can add to their number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestClass {
    pub request: &'static str,
    pub outcome: &'static str,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Total {
    pub count: u64,
    pub time: Duration,
}

impl RequestTotals {
    pub(crate) fn add(&self, request: &'static str, outcome: &Result, time: Duration) {
        let outcome = match outcome.as_ref().map_err(|error| error.kind) {
            Ok(()) => "done",
            Err(ErrorKind::Invalid | ErrorKind::Refused) => "refused",
            Err(ErrorKind::Cheating) => "cheating",
            Err(_) => "failed",
        };
        let mut totals = lock(&self.0);
        let total = totals.entry(RequestClass { request, outcome }).or_default();
        total.count += 1;
        total.time += time;
    }

    pub(crate) fn all(&self) -> BTreeMap<RequestClass, Total> {
        lock(&self.0).clone()
    }
}
