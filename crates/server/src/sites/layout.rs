//! Which site of each party runs each lane of one run, and who dials whom.

use std::ops::Range;

use orq_cost::Workspace;
use orq_engine::federation::config::Federation;
use orq_engine::federation::id::{Id, JobId};
use orq_error::{Error, Result};
use orq_net::Certificate;
use serde::{Deserialize, Serialize};

/// Where a worker listens during one run, and the certificate that it has for that run alone.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub address: String,
    pub certificate: String,
}

/// This is the same at all sites of all parties.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub run: Id,
    pub workspace: Workspace,
    /// Each party has its workers here, or none if it is its own site.
    pub workers: Vec<Vec<Endpoint>>,
}

/// Consecutive lanes that run at one site of each party. Each two of those sites have a connection for it.
pub(crate) struct Segment {
    /// This names its connections.
    pub id: JobId,
    pub lanes: Range<usize>,
    /// The sites go by party.
    pub sites: Vec<usize>,
}

impl Endpoint {
    pub(crate) fn certificate(&self) -> Result<Certificate> {
        Certificate::from_pem(&self.certificate).map_err(|_| Error::failed("a worker's certificate is unreadable"))
    }
}

impl Layout {
    pub(crate) fn lanes_of(&self, party: usize, site: usize) -> Range<usize> {
        self.workspace.lanes_of(site, self.workers[party].len().max(1))
    }

    pub(crate) fn segments(&self) -> Vec<Segment> {
        let mut segments = Vec::new();
        let mut sites = vec![0; self.workers.len()];
        let mut start = 0;
        while start < self.workspace.lanes {
            let mut end = self.workspace.lanes;
            for (party, site) in sites.iter_mut().enumerate() {
                while self.lanes_of(party, *site).end <= start {
                    *site += 1;
                }
                end = end.min(self.lanes_of(party, *site).end);
            }
            segments.push(Segment {
                id: JobId::of("lanes", &(self.run, start)),
                lanes: start..end,
                sites: sites.clone(),
            });
            start = end;
        }
        segments
    }

    /// Whether the sites of `party` dial those of `other`. Workers dial a plain party, so they seldom need open ports.
    pub(crate) fn dials(&self, federation: &Federation, party: usize, other: usize) -> bool {
        let rank = |party: usize| (federation.members[party].address.is_none(), !self.workers[party].is_empty(), party);
        rank(other) < rank(party)
    }

    pub(crate) fn site_name(&self, federation: &Federation, party: usize, site: usize) -> String {
        let name = federation.name(party);
        if self.workers[party].is_empty() { name.to_owned() } else { worker_name(name, site) }
    }
}

pub(crate) fn worker_name(party: &str, worker: usize) -> String {
    format!("worker {worker} of {party}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_ends_wherever_a_party_changes_its_site() {
        let endpoint = Endpoint { address: String::new(), certificate: String::new() };
        let workers = [0, 3, 2].map(|count| vec![endpoint.clone(); count]).to_vec();
        let layout = Layout { run: Id::ZERO, workspace: Workspace { lanes: 6, ..Workspace::UNLIMITED }, workers };
        let segments = Vec::from_iter(layout.segments().into_iter().map(|segment| (segment.lanes, segment.sites)));
        let expected = [(0..2, vec![0, 0, 0]), (2..3, vec![0, 1, 0]), (3..4, vec![0, 1, 1]), (4..6, vec![0, 2, 1])];
        assert_eq!(segments, expected);
    }
}
