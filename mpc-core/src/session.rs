//! The state that every protocol keeps: its stream, the lanes for its forks, and its counters.

use std::ops::Range;

use orq_cost::Gate;
use orq_net::{Mesh, Stream, StreamId};
use serde::{Deserialize, Serialize};

use crate::blocks::{NoticeReader, NoticeWriter, Portable};
use crate::error::{Error, Result};
use crate::opening::Observer;
use crate::share::operands::{conversion_output, gate_output};
use crate::share::{Convert, Product};

/// What one party has done so far, with the forks that it has joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub bytes_sent: u64,
    /// The longest chain of messages that this party waited on, or that its share of a result ended.
    pub rounds: u64,
    pub and_gates: u64,
    pub multiplications: u64,
}

/// A protocol's stream and counters.
pub struct Session {
    /// A party without peers has no stream, and neither has a fork for which no lane was left.
    stream: Option<Stream>,
    /// A site has no stream either. It has one for each of the plan's lanes that it runs, which go to its forks.
    site_streams: Vec<Option<Stream>>,
    /// The bytes and the rounds of the lanes of a plan that is spread.
    elsewhere: Counters,
    /// The lanes that this session and its forks may use. The first is its own.
    lanes: Range<u64>,
    /// The lanes that are lent to forks, from the highest down.
    loans: Vec<LaneLoan>,
    /// The clock that the last share of a result will have when it reaches the analyst.
    result_clock: u64,
    /// The bytes that the shares of results will take on the wire.
    result_bytes: u64,
    and_gates: u64,
    multiplications: u64,
    pub(crate) observer: Option<Observer>,
}

struct LaneLoan {
    lanes: Range<u64>,
    is_returned: bool,
}

impl Session {
    /// Takes the stream's lane and all higher ones.
    pub(crate) fn new(stream: Stream) -> Session {
        let lanes = u64::from(stream.id().lane)..1 << 32;
        Session::on_lanes(Some(stream), lanes, None)
    }

    /// Makes the session of a party that has no peers.
    pub(crate) fn alone() -> Session {
        Session::on_lanes(None, 0..1 << 32, None)
    }

    /// Makes the session of a site. `meshes` has an entry for each lane of the plan, and the links of those that it runs.
    pub(crate) fn of_site(job: u64, meshes: &[Option<Mesh>]) -> Session {
        let mut session = Session::alone();
        for (lane, mesh) in meshes.iter().enumerate() {
            let id = StreamId { job, shard: 0, lane: Session::part_of_lanes(lane, meshes.len()).start as u32 };
            session.site_streams.push(mesh.as_ref().map(|mesh| mesh.stream(id)));
        }
        session
    }

    fn part_of_lanes(place: usize, count: usize) -> Range<u64> {
        let each = (1 << 32) / count as u64;
        place as u64 * each..(place as u64 + 1) * each
    }

    fn on_lanes(stream: Option<Stream>, lanes: Range<u64>, observer: Option<Observer>) -> Session {
        Session {
            stream,
            site_streams: Vec::new(),
            elsewhere: Counters::default(),
            lanes,
            loans: Vec::new(),
            result_clock: 0,
            result_bytes: 0,
            and_gates: 0,
            multiplications: 0,
            observer,
        }
    }

    pub(crate) fn stream(&mut self) -> Result<&mut Stream> {
        self.stream.as_mut().ok_or(Error::Misuse("forks are nested too deeply"))
    }

    /// Sends a message unless it is empty: both ends know its length.
    pub(crate) fn send(&mut self, to: usize, message: Vec<u8>) -> Result<()> {
        if !message.is_empty() {
            self.stream()?.send(to, message)?;
        }
        Ok(())
    }

    /// Sends on a lane that other forks use too, and counts the message here.
    pub(crate) fn send_on(&mut self, lane: u32, to: usize, message: Vec<u8>) -> Result<()> {
        let mut sibling = self.stream()?.sibling(lane);
        sibling.send(to, message)?;
        self.stream()?.absorb(sibling);
        Ok(())
    }

    /// Waits for a message of exactly this length, unless that is zero.
    pub(crate) fn receive(&mut self, from: usize, length: usize) -> Result<Vec<u8>> {
        if length == 0 {
            return Ok(Vec::new());
        }
        Ok(self.stream()?.receive(from, length)?)
    }

    /// Counts a share of a result as sent. The caller takes it to the analyst, now or later.
    pub(crate) fn count_result_share(&mut self, share: &[u8]) {
        self.result_clock = self.stream.as_ref().map_or(0, Stream::clock) + 1;
        self.result_bytes += orq_net::framed_length(share.len());
    }

    pub(crate) fn count_gate(&mut self, gate: Gate) {
        match gate_output(gate) {
            (rows, None) => self.and_gates += rows as u64,
            (rows, Some(_)) => self.multiplications += rows as u64,
        }
    }

    pub(crate) fn count_products(&mut self, products: &[Product]) {
        for product in products {
            self.count_gate(product.gate());
        }
    }

    pub(crate) fn count_conversions(&mut self, items: &[Convert]) {
        for item in items {
            let (rows, _) = conversion_output(item.conversion());
            self.multiplications += rows as u64;
        }
    }

    /// Divides the free lanes equally among `count` children and this session.
    pub(crate) fn fork(&mut self, count: usize) -> Vec<Session> {
        if !self.site_streams.is_empty() {
            return self.fork_site(count);
        }
        let free_end = self.loans.last().map_or(self.lanes.end, |loan| loan.lanes.start);
        let lanes_each = (free_end - self.lanes.start) / (count as u64 + 1);
        let mut children = Vec::with_capacity(count);
        for child in 0..count as u64 {
            let end = free_end - child * lanes_each;
            let lanes = end - lanes_each..end;
            let mut stream = None;
            if lanes_each > 0 {
                stream = self.stream.as_ref().map(|parent| parent.sibling(lanes.start as u32));
                self.loans.push(LaneLoan { lanes: lanes.clone(), is_returned: false });
            }
            children.push(Session::on_lanes(stream, lanes, self.observer.clone()));
        }
        children
    }

    /// A site's forks are the lanes of the plan. They are not joined, but counted.
    fn fork_site(&mut self, count: usize) -> Vec<Session> {
        assert_eq!(count, self.site_streams.len(), "a site forks all lanes of its plan");
        let mut children = Vec::with_capacity(count);
        for (lane, stream) in self.site_streams.iter_mut().enumerate() {
            let stream = stream.as_mut().map(|stream| {
                stream.catch_up(self.elsewhere.rounds);
                stream.sibling(stream.id().lane)
            });
            children.push(Session::on_lanes(stream, Session::part_of_lanes(lane, count), self.observer.clone()));
        }
        children
    }

    /// Counts what has been done on other links than this session's.
    pub fn count_elsewhere(&mut self, counters: Counters) {
        self.elsewhere.bytes_sent += counters.bytes_sent;
        self.elsewhere.rounds = self.elsewhere.rounds.max(counters.rounds);
        self.and_gates += counters.and_gates;
        self.multiplications += counters.multiplications;
        if let Some(stream) = &mut self.stream {
            stream.catch_up(counters.rounds);
        }
    }

    /// Adds a finished child's counters to this session's, and takes its lanes back.
    pub(crate) fn join(&mut self, child: Session) {
        if let Some(stream) = &mut self.stream
            && let Some(sibling) = child.stream
        {
            stream.absorb(sibling);
        }
        self.result_clock = self.result_clock.max(child.result_clock);
        self.result_bytes += child.result_bytes;
        self.and_gates += child.and_gates;
        self.multiplications += child.multiplications;
        // A lane can serve again: its links keep their order, and the next fork has other keys.
        if child.loans.is_empty()
            && let Some(loan) = self.loans.iter_mut().rev().find(|loan| loan.lanes == child.lanes)
        {
            loan.is_returned = true;
        }
        while self.loans.last().is_some_and(|loan| loan.is_returned) {
            self.loans.pop();
        }
    }

    pub(crate) fn counters(&self) -> Counters {
        let stream = self.stream.as_ref();
        Counters {
            bytes_sent: stream.map_or(0, Stream::bytes_sent) + self.result_bytes + self.elsewhere.bytes_sent,
            rounds: stream.map_or(0, Stream::clock).max(self.result_clock).max(self.elsewhere.rounds),
            and_gates: self.and_gates,
            multiplications: self.multiplications,
        }
    }
}

impl Portable for Counters {
    fn pack(self, notice: &mut NoticeWriter) {
        for count in [self.bytes_sent, self.rounds, self.and_gates, self.multiplications] {
            notice.put(count);
        }
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Counters> {
        Ok(Counters {
            bytes_sent: notice.take()?,
            rounds: notice.take()?,
            and_gates: notice.take()?,
            multiplications: notice.take()?,
        })
    }
}
