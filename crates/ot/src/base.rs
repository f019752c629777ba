//! Base OTs on Ristretto, in both directions and one round.
//!
//! This is Bellare and Micali's OT (Crypto 1989) as Naor and Pinkas batch it (SODA 2001, section 3), secure under the
//! computational Diffie-Hellman assumption with a random oracle. Nobody knows the logarithm of the point `C`. The
//! receiver sends `P`, and knows the logarithm of either `P` or `C - P`. The sender sends `rG`, and its two keys are
//! the hashes of `rP` and `r(C - P)`.
//!
//! Deviations: `C` is hashed from a constant, so that neither message waits for the other; and the keys are the output,
//! so no payload is encrypted.

use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoBasepointTable};
use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint, Scalar};
use orq_net::Stream;
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use crate::block::{Block, Blocks, randomize};
use crate::error::{Error, Result};
use crate::wire::exchange;

pub(crate) const COUNT: usize = 128;
pub(crate) const MESSAGE_BYTES: usize = 32 * (1 + COUNT);

pub(crate) struct BaseOts {
    /// Both keys of each OT that this party sent.
    pub pairs: Zeroizing<Vec<[Block; 2]>>,
    /// One key of each of the peer's pairs.
    pub chosen: Blocks,
    /// Each party's salt is a public digest of its message.
    pub salts: [Block; 2],
}

/// Runs the base OTs in both directions. Bit `i` of `choices` picks from the peer's pair `i`.
pub(crate) fn run(stream: &mut Stream, choices: Block) -> Result<BaseOts> {
    let common = common_point();
    let sender_secret = random_scalar();
    let receiver_secrets: Vec<_> = (0..COUNT).map(|_| random_scalar()).collect();

    let mut mine = RistrettoPoint::mul_base(&sender_secret).compress().to_bytes().to_vec();
    for (index, secret) in receiver_secrets.iter().enumerate() {
        let known = RistrettoPoint::mul_base(secret);
        let choice = Choice::from((choices >> index) as u8 & 1);
        mine.extend(RistrettoPoint::conditional_select(&known, &(common - known), choice).compress().to_bytes());
    }
    let theirs = exchange(stream, mine.clone(), MESSAGE_BYTES)?;
    let points = decode_points(&theirs)?;

    let me = stream.me();
    let messages = if me == 0 { [&mine, &theirs] } else { [&theirs, &mine] };
    let digests = messages.map(|message| blake3::derive_key("orq-ot 1 base message", message));

    let both = common * *sender_secret;
    let offered = points[1..].iter().map(|point| point * *sender_secret).flat_map(|first| [first, both - first]);
    let offered = derive_keys(&digests, me, 2, offered.collect());
    let table = RistrettoBasepointTable::create(&points[0]);
    let chosen = derive_keys(&digests, 1 - me, 1, receiver_secrets.iter().map(|secret| &table * &**secret).collect());
    Ok(BaseOts { pairs: Zeroizing::new(offered.as_chunks().0.to_vec()), chosen, salts: digests.map(truncate) })
}

/// Reads the peer's points, and refuses the identity.
fn decode_points(message: &[u8]) -> Result<Vec<RistrettoPoint>> {
    let mut points = Vec::with_capacity(1 + COUNT);
    for bytes in message.as_chunks().0 {
        match CompressedRistretto(*bytes).decompress() {
            Some(point) if !point.is_identity() => points.push(point),
            _ => return Err(Error::Malformed("curve point")),
        }
    }
    Ok(points)
}

/// Hashes `each` shared points for each OT, with the transcript and the OT's number.
fn derive_keys(digests: &[[u8; 32]; 2], sender: usize, each: usize, points: Vec<RistrettoPoint>) -> Blocks {
    // Doubling is a bijection, and lets one inversion serve the whole batch.
    let encoded = Zeroizing::new(RistrettoPoint::double_and_compress_batch(Zeroizing::new(points).iter()));
    let mut prefix = blake3::Hasher::new_derive_key("orq-ot 1 base key");
    prefix.update(digests.as_flattened()).update(&[sender as u8]);
    let mut keys = Zeroizing::new(Vec::with_capacity(encoded.len()));
    for (index, point) in encoded.iter().enumerate() {
        let digest = prefix.clone().update(&[(index / each) as u8]).update(point.as_bytes()).finalize();
        keys.push(truncate(digest.into()));
    }
    keys
}

fn truncate(digest: [u8; 32]) -> Block {
    Block::from_le_bytes(digest.as_chunks().0[0])
}

fn common_point() -> RistrettoPoint {
    let mut bytes = [0; 64];
    blake3::Hasher::new_derive_key("orq-ot 1 common point").finalize_xof().fill(&mut bytes);
    RistrettoPoint::from_uniform_bytes(&bytes)
}

fn random_scalar() -> Zeroizing<Scalar> {
    let mut bytes = Zeroizing::new([0u8; 64]);
    randomize(&mut bytes[..]);
    Zeroizing::new(Scalar::from_bytes_mod_order_wide(&bytes))
}
