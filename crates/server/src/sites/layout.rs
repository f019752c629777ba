//! Which site of each party runs each lane of one run, and who dials whom.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::Range;

use ipnet::IpNet;
use orq_cost::Workspace;
use orq_engine::federation::config::Federation;
use orq_engine::federation::id::{Id, JobId};
use orq_error::{Error, Result, excerpt};
use orq_net::Certificate;
use serde::{Deserialize, Serialize};

use crate::state::limits::MAX_CERTIFICATE_BYTES;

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

    /// Refuses what the other parties say of their workers, unless each has a certificate of its own and lies where
    /// this party may dial. A party could otherwise have the others call any address inside their networks.
    pub(crate) fn check(&self, federation: &Federation, me: usize, networks: &[IpNet]) -> Result {
        let mut certificates = BTreeSet::new();
        for (party, workers) in self.workers.iter().enumerate() {
            let own_host = federation.members[party].address.as_deref().map(host_of);
            for (worker, endpoint) in workers.iter().enumerate() {
                let name = worker_name(federation.name(party), worker);
                let is_short = endpoint.certificate.len() <= MAX_CERTIFICATE_BYTES;
                if !is_short || !certificates.insert(endpoint.certificate()?.der().to_vec()) {
                    return Err(Error::failed(format!(
                        "the certificate of {name} is too long, or another worker's too"
                    )));
                }
                let is_in = |address: SocketAddr| networks.iter().any(|network| network.contains(&address.ip()));
                let is_allowed =
                    own_host == Some(host_of(&endpoint.address)) || endpoint.address.parse().is_ok_and(is_in);
                if self.dials(federation, me, party) && !is_allowed {
                    return Err(Error::refused(format!(
                        "{name} is at {}, where {} does not dial: its --peer-workers must name that network",
                        excerpt(&endpoint.address),
                        federation.name(me)
                    )));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn site_name(&self, federation: &Federation, party: usize, site: usize) -> String {
        let name = federation.name(party);
        if self.workers[party].is_empty() { name.to_owned() } else { worker_name(name, site) }
    }
}

/// Gives an address without its port.
pub(super) fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

pub(crate) fn worker_name(party: &str, worker: usize) -> String {
    format!("worker {worker} of {party}")
}

#[cfg(test)]
mod tests {
    use orq_engine::federation::Trial;
    use orq_mpc::Scheme;
    use orq_net::Identity;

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

    #[test]
    fn a_party_dials_workers_only_at_their_partys_host_or_in_named_networks() {
        let folder = tempfile::tempdir().unwrap();
        let [owners, analysts] = ["north", "study"].map(|name| [name.to_owned()]);
        let schema_sql = "CREATE TABLE t (id INTEGER)";
        let trial = Trial {
            scheme: Scheme::Rep3,
            schema_sql,
            text_bytes: 8,
            owners: &owners,
            analysts: &analysts,
            base_port: 7000,
        };
        let federation = &trial.create(folder.path()).unwrap();
        let endpoint = |address: &str| Endpoint {
            address: address.into(),
            certificate: Identity::generate("worker").unwrap().certificate().to_pem(),
        };
        let own = endpoint("10.9.9.9:1");
        let check = |theirs: Endpoint, me: usize, networks: &[IpNet]| {
            let workers = vec![vec![theirs], vec![own.clone()], Vec::new()];
            Layout { run: Id::ZERO, workspace: Workspace::UNLIMITED, workers }.check(federation, me, networks)
        };
        let networks = ["10.0.0.0/24".parse().unwrap()];
        assert_eq!(check(endpoint("127.0.0.1:7100"), 1, &[]), Ok(()));
        assert_eq!(check(endpoint("10.0.0.5:7100"), 1, &networks), Ok(()));
        for address in ["10.0.1.5:7100", "database:5432", "10.0.0.5.example:7100"] {
            assert!(check(endpoint(address), 1, &networks).unwrap_err().message().contains("--peer-workers"));
            // A plain party with an address dials no worker.
            assert_eq!(check(endpoint(address), 2, &[]), Ok(()));
        }
        assert!(check(own.clone(), 2, &[]).unwrap_err().message().contains("another worker's"));
    }
}
