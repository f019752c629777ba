//! Agreeing on keys, which the paper takes as given.
//!
//! A key is the hash of a part from each of its holders. Under a sum, the holder who speaks last could choose the key,
//! and so bring back an earlier query's masks or hand them to the party that must lack them.
//!
//! Then each two parties compare a hash of the keys that both hold, before any is used: correct parties with different
//! keys would compute different messages, and those could show a secret.

use orq_net::Stream;
use zeroize::Zeroizing;

use super::relay::same;
use super::{PARTIES, Rep4, SLOTS};
use crate::error::{Error, Result};
use crate::prg::{Prg, SEED_BYTES, Seed, fresh_seed, seed_from};
use crate::session::Session;

/// The key that no party lacks. Key `i` is the one that party `i` lacks.
const COMMON: usize = PARTIES;

/// The lengths of the two messages from each party to each other.
pub(super) const MESSAGES: [usize; 2] = [SLOTS * SEED_BYTES, blake3::OUT_LEN];

impl Rep4 {
    pub fn start(stream: Stream) -> Result<Rep4> {
        let me = stream.me();
        let mut session = Session::new(stream);
        let others = (0..PARTIES).filter(|&other| other != me);
        let held_with = |other| (0..=COMMON).filter(move |&key| key != me && key != other);
        let joined =
            |keys: &[Seed], other| Zeroizing::new(Vec::from_iter(held_with(other).map(|key| &keys[key][..])).concat());

        let own = [(); COMMON + 1].map(|()| fresh_seed());
        for other in others.clone() {
            session.send(other, joined(&own, other).to_vec())?;
        }
        let mut hashers = own.each_ref().map(|_| Zeroizing::new(blake3::Hasher::new_derive_key("orq-mpc 1 rep4 key")));
        for party in 0..PARTIES {
            let parts = match party == me {
                true => joined(&own, me),
                false => Zeroizing::new(session.receive(party, MESSAGES[0]).map_err(Error::blamed)?),
            };
            for (key, part) in held_with(party).zip(parts.chunks(SEED_BYTES)) {
                hashers[key].update(&[key as u8]).update(part);
            }
        }
        let keys = hashers.each_ref().map(|hasher| seed_from(Zeroizing::new(hasher.finalize()).as_bytes()));

        let hash = |other| blake3::hash(&joined(&keys, other)).as_bytes().to_vec();
        for other in others.clone() {
            session.send(other, hash(other))?;
        }
        for other in others {
            if !same(&session.receive(other, MESSAGES[1]).map_err(Error::blamed)?, &hash(other)) {
                return Err(Error::Cheating(format!("parties {me} and {other} have different keys")));
            }
        }
        let prgs = std::array::from_fn(|slot| Prg::new(&keys[(me + 1 + slot) % PARTIES], 0));
        Ok(Rep4 { me, session, prgs, common: Prg::new(&keys[COMMON], 0) })
    }
}
