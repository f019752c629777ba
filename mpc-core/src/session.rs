//! What every protocol keeps: a stream, spare lanes and counters.

use std::ops::Range;

use orq_cost::{Conversion, Gate};
use orq_net::Stream;

use crate::error::{Error, Result};
use crate::protocol::{Counters, Observer, Opened, Reason, conversion_output, gate_output};

/// A protocol's stream and counters.
pub struct Session {
    /// `None` in a fork for which no lane was left.
    stream: Option<Stream>,
    /// The lanes that this session and its forks may use. The first is its own.
    lanes: Range<u64>,
    /// The lanes that are lent to forks, from the highest down, each with whether its fork has been joined.
    lent: Vec<(Range<u64>, bool)>,
    /// The clock that the last share of a result will have when it reaches the analyst.
    delivered: u64,
    /// The bytes that the shares of results will take on the wire.
    result_bytes: u64,
    and_gates: u64,
    multiplications: u64,
    pub(crate) observer: Option<Observer>,
}

impl Session {
    /// Takes the stream's lane and all higher ones.
    pub(crate) fn new(stream: Stream) -> Session {
        let lanes = u64::from(stream.id().lane)..1 << 32;
        Session::on(Some(stream), lanes, None)
    }

    /// The session of a party that has no peers.
    pub(crate) fn alone() -> Session {
        Session::on(None, 0..1 << 32, None)
    }

    fn on(stream: Option<Stream>, lanes: Range<u64>, observer: Option<Observer>) -> Session {
        Session {
            stream,
            lanes,
            lent: Vec::new(),
            delivered: 0,
            result_bytes: 0,
            and_gates: 0,
            multiplications: 0,
            observer,
        }
    }

    pub(crate) fn stream(&mut self) -> Result<&mut Stream> {
        self.stream.as_mut().ok_or(Error::Misuse("forks are nested too deeply"))
    }

    /// An empty message is not sent: both ends know its length.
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

    pub(crate) fn receive(&mut self, from: usize, length: usize) -> Result<Vec<u8>> {
        Ok(if length == 0 { Vec::new() } else { self.stream()?.receive(from, length)? })
    }

    /// Counts a result's share as sent. The caller takes it to the analyst, now or later.
    pub(crate) fn hand_over(&mut self, share: Vec<u8>) -> Vec<u8> {
        self.delivered = self.stream.as_ref().map_or(0, Stream::clock) + 1;
        self.result_bytes += orq_net::framed_length(share.len());
        share
    }

    pub(crate) fn count_gate(&mut self, gate: Gate) {
        match gate_output(gate) {
            (rows, None) => self.and_gates += rows as u64,
            (rows, Some(_)) => self.multiplications += rows as u64,
        }
    }

    pub(crate) fn count_conversion(&mut self, conversion: Conversion) {
        self.multiplications += conversion_output(conversion).0 as u64;
    }

    pub(crate) fn report(&self, reason: Reason, opened: Opened) -> Opened {
        if let Some(observer) = &self.observer {
            observer(reason, &opened);
        }
        opened
    }

    pub(crate) fn fork(&mut self, count: usize) -> Vec<Session> {
        let free = self.lent.last().map_or(self.lanes.end, |(lanes, _)| lanes.start) - self.lanes.start;
        let each = free / (count as u64 + 1);
        let children = (0..count as u64).map(|child| {
            let end = self.lanes.start + free - child * each;
            let lanes = end - each..end;
            let stream = self.stream.as_ref().filter(|_| each > 0).map(|stream| stream.sibling(lanes.start as u32));
            if each > 0 {
                self.lent.push((lanes.clone(), false));
            }
            Session::on(stream, lanes, self.observer.clone())
        });
        children.collect()
    }

    pub(crate) fn absorb(&mut self, child: Session) {
        if let (Some(stream), Some(sibling)) = (&mut self.stream, child.stream) {
            stream.absorb(sibling);
        }
        self.delivered = self.delivered.max(child.delivered);
        self.result_bytes += child.result_bytes;
        self.and_gates += child.and_gates;
        self.multiplications += child.multiplications;
        // A lane can serve again: its links keep their order, and the next fork has other keys.
        let loan = self.lent.iter_mut().rev().find(|(lanes, _)| *lanes == child.lanes);
        if let (Some((_, joined)), true) = (loan, child.lent.is_empty()) {
            *joined = true;
        }
        while self.lent.pop_if(|(_, joined)| *joined).is_some() {}
    }

    pub(crate) fn counters(&self) -> Counters {
        let (bytes_sent, clock) = self.stream.as_ref().map_or((0, 0), |stream| (stream.bytes_sent(), stream.clock()));
        let Session { and_gates, multiplications, .. } = *self;
        Counters {
            bytes_sent: bytes_sent + self.result_bytes,
            rounds: clock.max(self.delivered),
            and_gates,
            multiplications,
        }
    }
}
