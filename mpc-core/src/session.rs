//! The state that every protocol keeps: its stream, the lanes for its forks, and its counters.

use std::ops::Range;

use orq_cost::Gate;
use orq_net::Stream;

use crate::error::{Error, Result};
use crate::opening::Observer;
use crate::share::operands::{conversion_output, gate_output};
use crate::share::{Convert, Product};

/// What one party has done so far, with the forks that it has joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

    fn on_lanes(stream: Option<Stream>, lanes: Range<u64>, observer: Option<Observer>) -> Session {
        Session {
            stream,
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
            bytes_sent: stream.map_or(0, Stream::bytes_sent) + self.result_bytes,
            rounds: stream.map_or(0, Stream::clock).max(self.result_clock),
            and_gates: self.and_gates,
            multiplications: self.multiplications,
        }
    }
}
