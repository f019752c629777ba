//! Messages between agents and parties, and between two agents by way of the parties.

use orq_error::{Error, Result};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use zeroize::Zeroizing;

use super::random::random_bytes;

const KEY_BYTES: usize = 32;

/// The party that passes on long messages.
pub(crate) const COURIER: usize = 0;

/// One member's ordered messages. A party's peers are the agents, and an agent's are the parties.
pub trait Links {
    fn send(&mut self, peer: usize, message: Vec<u8>) -> Result<()>;

    /// Any other length is the peer's fault.
    fn receive(&mut self, peer: usize, length: usize) -> Result<Vec<u8>>;
}

pub(crate) fn encode_sizes(sizes: &[usize]) -> Vec<u8> {
    sizes.iter().flat_map(|&size| (size as u64).to_le_bytes()).collect()
}

/// Receives sizes, and checks each against its bound.
pub(crate) fn receive_sizes(links: &mut dyn Links, peer: usize, bounds: &[usize]) -> Result<Vec<usize>> {
    let message = links.receive(peer, 8 * bounds.len())?;
    let mut sizes = Vec::new();
    for (bytes, &bound) in message.as_chunks().0.iter().zip(bounds) {
        match usize::try_from(u64::from_le_bytes(*bytes)) {
            Ok(size) if size <= bound => sizes.push(size),
            _ => return Err(Error::failed("a member announced more rows than a step can have")),
        }
    }
    Ok(sizes)
}

/// Gives what the peers say, if all say the same.
pub(crate) fn agreed<T: PartialEq>(
    peers: impl IntoIterator<Item = usize>,
    hear: impl FnMut(usize) -> Result<T>,
) -> Result<T> {
    let mut all = peers.into_iter().map(hear).collect::<Result<Vec<T>>>()?;
    let last = all.pop().filter(|last| all.iter().all(|other| other == last));
    last.ok_or_else(|| Error::failed("members differ on what a step has opened"))
}

/// Gives what goes by way of this party: the message with the courier, and its hash with the others.
pub(crate) fn vouch(party: usize, message: &[u8]) -> Vec<u8> {
    if party == COURIER { message.to_vec() } else { blake3::hash(message).as_bytes().to_vec() }
}

/// Receives the courier's message, if all other parties [`vouch`] for it.
pub(crate) fn receive_vouched(links: &mut dyn Links, parties: usize, length: usize) -> Result<Vec<u8>> {
    let message = links.receive(COURIER, length)?;
    let hash = blake3::hash(&message);
    for party in (0..parties).filter(|&party| party != COURIER) {
        if hash != links.receive(party, blake3::OUT_LEN)?[..] {
            return Err(Error::failed("the parties differ on the keys that they pass on"));
        }
    }
    Ok(message)
}

pub(crate) fn xor_into(target: &mut [u8], other: &[u8]) {
    for (byte, mask) in target.iter_mut().zip(other) {
        *byte ^= mask;
    }
}

/// Each key seals one message, so its nonce may be a constant.
fn cipher(key: &[u8; KEY_BYTES]) -> Result<(LessSafeKey, Nonce)> {
    let key = UnboundKey::new(&CHACHA20_POLY1305, key).map_err(|_| Error::failed("a key has the wrong length"))?;
    Ok((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN])))
}

/// Swaps messages with the other agent of a match. Each is encrypted under a fresh key of which every party carries a
/// share, so it stays secret and whole unless all parties collude.
pub(crate) fn swap(links: &mut dyn Links, parties: usize, mut message: Vec<u8>, length: usize) -> Result<Vec<u8>> {
    let mut key = Zeroizing::new([0; KEY_BYTES]);
    for party in 0..parties {
        let share = random_bytes::<KEY_BYTES>()?;
        xor_into(&mut *key, &share);
        links.send(party, share.to_vec())?;
    }
    let (sealing, nonce) = cipher(&key)?;
    sealing
        .seal_in_place_append_tag(nonce, Aad::empty(), &mut message)
        .map_err(|_| Error::failed("a message is too long"))?;
    links.send(COURIER, message)?;

    *key = [0; KEY_BYTES];
    for party in 0..parties {
        xor_into(&mut *key, &links.receive(party, KEY_BYTES)?);
    }
    let mut message = links.receive(COURIER, length + CHACHA20_POLY1305.tag_len())?;
    let (opening, nonce) = cipher(&key)?;
    let changed = |_| Error::failed("a message from the other owner was changed on its way");
    opening.open_in_place(nonce, Aad::empty(), &mut message).map_err(changed)?;
    message.truncate(length);
    Ok(message)
}

/// Plays a party's part in a [`swap`] between two agents, which send messages of these lengths.
pub(crate) fn carry(links: &mut dyn Links, me: usize, agents: [usize; 2], lengths: [usize; 2]) -> Result<()> {
    let mut rounds = vec![[KEY_BYTES; 2]];
    if me == COURIER {
        rounds.push(lengths.map(|length| length + CHACHA20_POLY1305.tag_len()));
    }
    for lengths in rounds {
        let first = links.receive(agents[0], lengths[0])?;
        let second = links.receive(agents[1], lengths[1])?;
        links.send(agents[1], first)?;
        links.send(agents[0], second)?;
    }
    Ok(())
}
