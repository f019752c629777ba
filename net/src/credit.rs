//! Credit-based flow control: the limits that both ends of a link keep.
//!
//! A frame is charged to its stream when it is sent, and the charge comes back as credit once the receiver has asked
//! for its message. Both ends track only what is outstanding, so an idle stream has no state at either.

/// The most that one stream may have outstanding.
pub(crate) const STREAM_WINDOW: usize = 4 << 20;

/// With this much outstanding on a link, each stream gets one frame at a time. The room that is left then lasts for a
/// thousand more stalled streams, so slow streams do not hold up the others.
pub(crate) const CROWDED: usize = 64 << 20;

/// The most that a link may have outstanding, and so what a peer can make us hold unasked.
pub(crate) const LINK_WINDOW: usize = 128 << 20;

/// Returns what a frame is charged. The surcharge covers the receiver's bookkeeping, so empty messages are bounded too.
pub(crate) const fn charge(payload_bytes: usize) -> usize {
    payload_bytes + 512
}
