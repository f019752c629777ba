//! Private, authenticated channels: mutual TLS links, each of which multiplexes many streams and counts their traffic.
//!
//! A [`Mesh`] is one member's links to its peers. Protocol code opens a [`Stream`] on it and sends and receives with
//! plain blocking calls. A message goes this way:
//!
//! 1. `stream` counts it, stamps it with the clock and queues it in the link's `outbox`.
//! 2. The outbox cuts it into `frame`s, as far as the stream has `credit`, taking turns with other streams.
//! 3. The sending thread writes those itself if the `link` is idle. Tokio takes over when the socket is full.
//! 4. At the peer, the `connection`'s task reads the frames into the `inbox` and wakes the receiving thread.
//!
//! [`memory()`] runs the same code with a function call in place of the socket.

mod certificate;
mod connection;
mod credit;
mod frame;
mod identity;
mod inbox;
mod jobs;
mod link;
mod loopback;
mod memory;
mod mesh;
mod outbox;
mod pinning;
mod stream;
mod stream_id;
mod tap;
#[cfg(test)]
mod tests;
mod tls;

pub use certificate::Certificate;
pub use connection::Watch;
pub use frame::framed_length;
pub use identity::{Identity, generate_key};
pub use loopback::loopback;
pub use memory::{memory, memory_with_tap};
pub use mesh::Mesh;
pub use stream::Stream;
pub use stream_id::StreamId;
pub use tap::Tapped;
pub use tls::{Connection, HandshakeError, Socket, Transport, accept, connect};
