//! Sending and receiving messages, whose values are packed to their exact width.

use orq_net::Stream;

use crate::error::Result;

/// Sends `message` and receives `length` bytes. An empty message is not sent: both ends know its length.
pub(crate) fn exchange(stream: &mut Stream, message: Vec<u8>, length: usize) -> Result<Vec<u8>> {
    let peer = 1 - stream.me();
    if !message.is_empty() {
        stream.send(peer, message)?;
    }
    Ok(if length == 0 { Vec::new() } else { stream.receive(peer, length)? })
}

/// A message of a known length that is written or read from its start, some bits at a time.
#[derive(Default)]
pub(crate) struct PackedMessage {
    /// There are [`SLACK`] more bytes than the message has, so that every access can take whole words.
    bytes: Vec<u8>,
    at: usize,
    /// The written bits of the word that `at` lies in.
    pending: u64,
}

const SLACK: usize = 16;

impl PackedMessage {
    pub fn blank(length: usize) -> PackedMessage {
        PackedMessage { bytes: vec![0; length + SLACK], at: 0, pending: 0 }
    }

    pub fn received(mut bytes: Vec<u8>) -> PackedMessage {
        bytes.reserve_exact(SLACK);
        bytes.extend([0; SLACK]);
        PackedMessage { bytes, at: 0, pending: 0 }
    }

    pub fn into_message(mut self) -> Vec<u8> {
        self.bytes[self.at / 64 * 8..][..8].copy_from_slice(&self.pending.to_le_bytes());
        self.bytes.truncate(self.bytes.len() - SLACK);
        self.bytes
    }

    /// Appends a value that has at most `bits` bits, up to 64.
    #[inline]
    pub fn write(&mut self, value: u64, bits: u32) {
        let filled = self.at as u32 % 64;
        let word = self.pending | value << filled;
        self.bytes[self.at / 64 * 8..][..8].copy_from_slice(&word.to_le_bytes());
        self.pending = if filled + bits >= 64 { value >> 1 >> (63 - filled) } else { word };
        self.at += bits as usize;
    }

    /// Reads the next `bits` bits, up to 64, under higher ones that mean nothing.
    #[inline]
    pub fn read(&mut self, bits: u32) -> u64 {
        let window: [u8; 16] = bytemuck::pod_read_unaligned(&self.bytes[self.at / 8..][..16]);
        let value = (u128::from_le_bytes(window) >> (self.at % 8)) as u64;
        self.at += bits as usize;
        value
    }
}
