//! A party's metrics, in Prometheus's text format.
//!
//! They are totals of what the parties may know anyway. None names an owner, an analyst or a table, or holds any SQL.

use std::fmt::Display;
use std::time::UNIX_EPOCH;

use orq_engine::federation::wire::RELEASE;

use crate::state::process::{PartyState, Process};

#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP orq_{name} {help}\n# TYPE orq_{name} {kind}\n");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        self.0 += &format!("orq_{name}{labels} {value}\n");
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample(name, "", value);
    }
}

/// `started` is in seconds since 1970.
pub(super) fn render(process: &Process, party: &PartyState, started: u64, is_writable: bool) -> String {
    let federation = &process.home.federation;
    let mut page = Page::default();
    page.family("info", "gauge", "The release and the protocol.");
    page.sample("info", &format!("{{release=\"{RELEASE}\",protocol=\"{}\"}}", federation.scheme), 1);
    page.gauge("start_time_seconds", "When the party started, since 1970.", started);
    let servers = federation.members.iter().take(federation.scheme.members());
    let expiry = servers.map(|server| server.certificate.expires()).min().unwrap_or(UNIX_EPOCH);
    let expiry = expiry.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    page.gauge("certificate_expiry_seconds", "When the first certificate of a party or the dealer ends.", expiry);
    page.gauge("jobs", "The requests under way.", process.jobs.all().len());
    page.gauge("memory_limit_bytes", "What all running plans may need together.", party.memory_limit);
    add_store(&mut page, process, party, is_writable);
    add_requests(&mut page, party);
    page.0
}

fn add_store(page: &mut Page, process: &Process, party: &PartyState, is_writable: bool) {
    let store = &party.store;
    let manifest = store.manifest();
    let permutations = store.permutations.usage();
    page.gauge("store_writable", "Whether the store can be written.", u8::from(is_writable));
    if let Ok(bytes) = orq_spill::free_bytes(&process.home.path.join("store")) {
        page.gauge("store_free_bytes", "The free space on the store's disk.", bytes);
    }
    page.gauge("store_changes", "The committed changes, which should be equal at all parties.", manifest.changes);
    page.gauge("store_uploads", "The uploads in all tables.", manifest.all_uploads().count());
    let rows: usize = manifest.all_uploads().map(|(_, upload)| upload.rows).sum();
    page.gauge("store_rows", "The rows in all tables, with dummies.", rows);
    page.gauge("permutations", "The stored permutations and materialized views.", permutations.count);
    page.gauge("permutation_bytes", "The space that those take.", permutations.bytes);
    if let Ok(lines) = store.log.lines() {
        page.gauge("audit_log_bytes", "The length of the audit log.", lines.bytes());
    }
}

fn add_requests(page: &mut Page, party: &PartyState) {
    let mut totals = Vec::new();
    for (class, total) in party.totals.all() {
        totals.push((format!("{{request=\"{}\",outcome=\"{}\"}}", class.request, class.outcome), total));
    }
    page.family("requests_total", "counter", "The requests that have ended.");
    for (labels, total) in &totals {
        page.sample("requests_total", labels, total.count);
    }
    page.family("request_seconds_total", "counter", "The time that those took.");
    for (labels, total) in &totals {
        page.sample("request_seconds_total", labels, total.time.as_secs_f64());
    }
}
