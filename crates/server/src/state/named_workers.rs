//! The workers of other parties that may call this one, each for as long as the run that it was named for lasts.

use std::sync::{Arc, Mutex, Weak};

use orq_engine::federation::id::JobId;
use orq_engine::federation::link::DeputyCertificate;
use orq_engine::federation::wire::Purpose;
use orq_error::lock;
use orq_net::Certificate;

#[derive(Clone)]
pub(crate) struct NamedWorker {
    pub party: usize,
    pub certificate: Certificate,
    /// It may make these connections, and do nothing else in its party's name.
    pub calls: Vec<JobId>,
}

#[derive(Default)]
pub(crate) struct NamedWorkers(Mutex<Vec<Weak<Vec<NamedWorker>>>>);

impl NamedWorker {
    pub(crate) fn as_deputy(&self) -> DeputyCertificate<'_> {
        DeputyCertificate { member: self.party, certificate: &self.certificate }
    }

    pub(crate) fn may_call(&self, purpose: Purpose) -> bool {
        matches!(purpose, Purpose::Job(id) if self.calls.contains(&id))
    }
}

impl NamedWorkers {
    /// Accepts these workers until what it returns is dropped.
    #[must_use]
    pub(crate) fn accept(&self, workers: Vec<NamedWorker>) -> Arc<Vec<NamedWorker>> {
        let workers = Arc::new(workers);
        let mut runs = lock(&self.0);
        runs.retain(|run| run.strong_count() > 0);
        runs.push(Arc::downgrade(&workers));
        workers
    }

    pub(crate) fn all(&self) -> Vec<NamedWorker> {
        lock(&self.0).iter().filter_map(Weak::upgrade).flat_map(|workers| workers.to_vec()).collect()
    }
}

#[cfg(test)]
mod tests {
    use orq_net::Identity;

    use super::*;

    #[test]
    fn a_worker_may_make_only_its_own_calls_and_only_during_its_run() {
        let [own, other] = [1, 2].map(|number| JobId::of("test", &number));
        let certificate = Identity::generate("worker").unwrap().certificate().clone();
        let named = NamedWorkers::default();
        let run = named.accept(vec![NamedWorker { party: 1, certificate, calls: vec![own] }]);
        let purposes = [Purpose::Job(own), Purpose::Job(other), Purpose::Request, Purpose::Relay, Purpose::Attend(own)];
        assert_eq!(purposes.map(|purpose| named.all()[0].may_call(purpose)), [true, false, false, false, false]);
        drop(run);
        assert!(named.all().is_empty());
    }
}
