//! Key agreement, which the paper takes as given.
//!
//! A key is the hash of a contribution from each of its holders. Under a sum, a rushing party, who speaks last, could
//! choose the key, and so bring back an earlier query's masks or hand them to the party that must lack them.
//!
//! Then each two parties compare a hash of the keys that both hold, before any is used: honest parties with different
//! keys would compute different messages, and those could show a secret.

use orq_net::Stream;
use zeroize::Zeroizing;

use super::joint::constant_time_eq;
use super::party::{PARTIES, Rep4, SHARING, SLOTS};
use crate::error::{Error, Result};
use crate::prg::{Prg, SEED_BYTES, Seed, fresh_seed, seed_from};
use crate::session::Session;
use crate::site_keys::SiteKeys;

/// The key that no party lacks. Key `i` is the one that party `i` lacks.
const COMMON: usize = PARTIES;
const KEYS: usize = PARTIES + 1;

/// The length of the first message from each party to each other one.
pub(super) const CONTRIBUTION_BYTES: usize = SLOTS * SEED_BYTES;
/// The length of the second message.
pub(super) const KEY_HASH_BYTES: usize = blake3::OUT_LEN;

impl Rep4 {
    /// Agrees on keys and checks them, in two rounds.
    pub fn start(stream: Stream) -> Result<Rep4> {
        let me = stream.me();
        let mut session = Session::new(stream);
        let keys = agree_on_keys(&mut session, me)?;
        check_keys(&mut session, me, &keys)?;
        let prgs = std::array::from_fn(|slot| Prg::new(&keys[SHARING.component(me, slot)], 0));
        Ok(Rep4 { me, session, prgs, common: Prg::new(&keys[COMMON], 0) })
    }

    /// The keys follow from those that have been checked.
    pub fn start_site(me: usize, session: Session, keys: &SiteKeys) -> Result<Rep4> {
        let [prgs @ .., common] = keys.prgs::<{ SLOTS + 1 }>()?;
        Ok(Rep4 { me, session, prgs, common })
    }
}

/// Returns the keys by their numbers. The entry for the key that this party lacks means nothing.
fn agree_on_keys(session: &mut Session, me: usize) -> Result<[Seed; KEYS]> {
    let own: [Seed; KEYS] = std::array::from_fn(|_| fresh_seed());
    for other in others(me) {
        session.send(other, concat_held(&own, me, other).to_vec())?;
    }
    let mut hashers: [_; KEYS] =
        std::array::from_fn(|_| Zeroizing::new(blake3::Hasher::new_derive_key("orq-mpc 1 rep4 key")));
    for party in 0..PARTIES {
        let contributions = if party == me {
            concat_held(&own, me, me)
        } else {
            Zeroizing::new(session.receive(party, CONTRIBUTION_BYTES).map_err(Error::into_cheating)?)
        };
        for (key, contribution) in held_by_both(me, party).zip(contributions.chunks(SEED_BYTES)) {
            hashers[key].update(&[key as u8]).update(contribution);
        }
    }
    Ok(hashers.each_ref().map(|hasher| seed_from(Zeroizing::new(hasher.finalize()).as_bytes())))
}

fn check_keys(session: &mut Session, me: usize, keys: &[Seed]) -> Result<()> {
    let hash = |other| blake3::hash(&concat_held(keys, me, other)).as_bytes().to_vec();
    for other in others(me) {
        session.send(other, hash(other))?;
    }
    for other in others(me) {
        let theirs = session.receive(other, KEY_HASH_BYTES).map_err(Error::into_cheating)?;
        if !constant_time_eq(&theirs, &hash(other)) {
            return Err(Error::Cheating(format!("parties {me} and {other} have different keys")));
        }
    }
    Ok(())
}

fn others(me: usize) -> impl Iterator<Item = usize> {
    (0..PARTIES).filter(move |&other| other != me)
}

/// Lists the numbers of the keys that both parties hold.
fn held_by_both(me: usize, other: usize) -> impl Iterator<Item = usize> {
    (0..KEYS).filter(move |&key| key != me && key != other)
}

/// Concatenates the entries of `seeds` for the keys that both parties hold.
fn concat_held(seeds: &[Seed], me: usize, other: usize) -> Zeroizing<Vec<u8>> {
    Zeroizing::new(Vec::from_iter(held_by_both(me, other).map(|key| &seeds[key][..])).concat())
}
