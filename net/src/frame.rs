//! The wire format.
//!
//! A frame is a header of 24 bytes, little-endian, and for some kinds a payload:
//!
//! | job | shard | lane | kind | clock | number |
//! | --- | --- | --- | --- | --- | --- |
//! | 64 bits | 16 | 32 | 4 | 39 | 37 |

use crate::stream_id::StreamId;

pub(crate) const HEADER: usize = 24;
pub(crate) const MAX_PAYLOAD: usize = 64 << 10;
pub(crate) const MAX_REASON: usize = 4 << 10;

const KIND_BITS: u32 = 4;
const CLOCK_BITS: u32 = 39;
const NUMBER_BITS: u32 = 37;
pub(crate) const MAX_CLOCK: u64 = (1 << CLOCK_BITS) - 1;
pub(crate) const MAX_MESSAGE: u64 = (1 << NUMBER_BITS) - 1;

const FIRST: u8 = 1;
const MORE: u8 = 2;
const CREDIT: u8 = 3;
const ABORT: u8 = 4;
const PROMISE: u8 = 5;
const GOODBYE: u8 = 6;
const HEARTBEAT: u8 = 7;

/// Returns the bytes that a message takes on a link, with frame headers, and without TLS, credits and heartbeats.
pub const fn framed_length(message_bytes: usize) -> u64 {
    let frames = if message_bytes == 0 { 1 } else { message_bytes.div_ceil(MAX_PAYLOAD) };
    message_bytes as u64 + (frames * HEADER) as u64
}

/// A whole message, before it is cut into frames or after they are joined.
pub(crate) struct Message {
    pub clock: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    /// Begins a message of `length` bytes, with as many of them as a frame holds.
    First { stream: StreamId, clock: u64, length: usize, payload: &'a [u8] },
    /// Continues the stream's unfinished message.
    More { stream: StreamId, payload: &'a [u8] },
    /// Returns what earlier frames were charged.
    Credit { stream: StreamId, amount: usize },
    /// Gives a job up.
    Abort { job: u64, reason: &'a str },
    /// Comes before a goodbye: the stream has this many messages that still wait for credit.
    Promise { stream: StreamId, messages: usize },
    /// The sender reads no more messages, and sends only those that it has begun or promised.
    Goodbye,
    /// The sender is alive, however long it computes.
    Heartbeat,
}

/// What is wrong with a peer's frame.
pub(crate) type Fault = &'static str;

impl<'a> Frame<'a> {
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let whole = |job| StreamId { job, shard: 0, lane: 0 };
        let (kind, stream, clock, number, payload): (_, _, _, _, &[u8]) = match self {
            Frame::First { stream, clock, length, payload } => (FIRST, stream, clock, length, payload),
            Frame::More { stream, payload } => (MORE, stream, 0, payload.len(), payload),
            Frame::Credit { stream, amount } => (CREDIT, stream, 0, amount, &[]),
            Frame::Abort { job, reason } => (ABORT, whole(job), 0, reason.len(), reason.as_bytes()),
            Frame::Promise { stream, messages } => (PROMISE, stream, 0, messages, &[]),
            Frame::Goodbye => (GOODBYE, whole(0), 0, 0, &[]),
            Frame::Heartbeat => (HEARTBEAT, whole(0), 0, 0, &[]),
        };
        let rest = u128::from(stream.shard)
            | u128::from(stream.lane) << 16
            | u128::from(kind) << 48
            | u128::from(clock.min(MAX_CLOCK)) << (48 + KIND_BITS)
            | (number as u128) << (48 + KIND_BITS + CLOCK_BITS);
        out.extend_from_slice(&stream.job.to_le_bytes());
        out.extend_from_slice(&rest.to_le_bytes());
        out.extend_from_slice(payload);
    }

    /// Returns the first frame of `bytes` and what follows it, or `None` if it has not all arrived.
    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Option<(Frame<'a>, &'a [u8])>, Fault> {
        let Some((job, bytes)) = bytes.split_first_chunk() else { return Ok(None) };
        let Some((rest, bytes)) = bytes.split_first_chunk() else { return Ok(None) };
        let job = u64::from_le_bytes(*job);
        let rest = u128::from_le_bytes(*rest);
        let stream = StreamId { job, shard: rest as u16, lane: (rest >> 16) as u32 };
        let kind = (rest >> 48) as u8 & ((1 << KIND_BITS) - 1);
        let clock = (rest >> (48 + KIND_BITS)) as u64 & MAX_CLOCK;
        let number = usize::try_from(rest >> (48 + KIND_BITS + CLOCK_BITS)).map_err(|_| "a length is out of range")?;

        let payload_length = match kind {
            FIRST => number.min(MAX_PAYLOAD),
            MORE if number <= MAX_PAYLOAD => number,
            ABORT if number <= MAX_REASON => number,
            MORE | ABORT => return Err("a frame is too long"),
            CREDIT | PROMISE | GOODBYE | HEARTBEAT => 0,
            _ => return Err("a frame is of an unknown kind"),
        };
        let Some((payload, bytes)) = bytes.split_at_checked(payload_length) else { return Ok(None) };
        let frame = match kind {
            FIRST => Frame::First { stream, clock, length: number, payload },
            MORE => Frame::More { stream, payload },
            CREDIT => Frame::Credit { stream, amount: number },
            ABORT => Frame::Abort { job, reason: str::from_utf8(payload).map_err(|_| "a reason is not UTF-8")? },
            PROMISE => Frame::Promise { stream, messages: number },
            GOODBYE => Frame::Goodbye,
            _ => Frame::Heartbeat,
        };
        Ok(Some((frame, bytes)))
    }
}
