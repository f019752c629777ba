//! The keys that the additive parties share, and the exchange that sums their components.

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::bundle::{Bundle, BundleShape, xor};
use crate::column::Sign;
use crate::error::Result;
use crate::prg::{Prg, SEED_BYTES, fresh_seed};
use crate::session::Session;

/// A party sends each other one its contribution to their pairwise key, and then that to the common key.
pub(super) const KEY_BYTES: usize = 2 * SEED_BYTES;

/// An opening takes a second round if that saves each party this many bytes.
const WORTH_A_ROUND: usize = 8 << 10;

/// Whether each party sums one slice of the values and passes that on, rather than all of them being sent to all.
pub(super) fn is_revealed_in_slices(values: &BundleShape, parties: usize) -> bool {
    values.length() * (parties - 1) * (parties - 2) / parties >= WORTH_A_ROUND
}

/// One party's session and shared keys.
pub(crate) struct Peers {
    pub me: usize,
    pub parties: usize,
    pub session: Session,
    /// All parties have this PRG's key, and a dealer does not.
    pub common: Prg,
    /// Each other party's number is paired with the PRG that only it and this party have.
    pairwise: Vec<(usize, Prg)>,
}

impl Peers {
    /// Agrees on keys in one round. Each is the XOR of a fresh seed from each of its holders.
    pub fn start(stream: Stream, parties: usize) -> Result<Peers> {
        let me = stream.me();
        let mut session = Session::new(stream);
        let mut common = fresh_seed();
        let mut keys = Vec::from_iter((0..parties).filter(|&other| other != me).map(|other| (other, fresh_seed())));
        for (other, key) in &keys {
            session.send(*other, [&key[..], &common[..]].concat())?;
        }
        for (other, key) in &mut keys {
            let theirs = Zeroizing::new(session.receive(*other, KEY_BYTES)?);
            xor(&mut key[..], &theirs);
            xor(&mut common[..], &theirs[SEED_BYTES..]);
        }
        let pairwise = keys.iter().map(|(other, key)| (*other, Prg::new(key, 0))).collect();
        Ok(Peers { me, parties, session, common: Prg::new(&common, 0), pairwise })
    }

    pub fn fork(&mut self, count: usize) -> Vec<Peers> {
        let mut children = Vec::with_capacity(count);
        for session in self.session.fork(count) {
            let pairwise = self.pairwise.iter_mut().map(|(other, prg)| (*other, prg.child())).collect();
            let common = self.common.child();
            children.push(Peers { me: self.me, parties: self.parties, session, common, pairwise });
        }
        children
    }

    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let me = self.me;
        let parties = self.parties;
        (1..parties).map(move |step| (me + step) % parties)
    }

    /// Adds this party's component of a fresh sharing of zero.
    pub fn add_zero_sharing(&mut self, share: &mut Bundle) {
        for (other, prg) in &mut self.pairwise {
            share.mask(if self.me < *other { Sign::Plus } else { Sign::Minus }, prg);
        }
    }

    pub fn receive(&mut self, from: usize, shape: &BundleShape) -> Result<Bundle> {
        Ok(shape.read(&self.session.receive(from, shape.length())?))
    }

    /// Receives a bundle from each other party, and adds them all to `sum`.
    pub fn add_received(&mut self, sum: &mut Bundle) -> Result<()> {
        let shape = sum.shape();
        for other in self.others() {
            let received = self.receive(other, &shape)?;
            sum.add(Sign::Plus, &received);
        }
        Ok(())
    }

    fn broadcast(&mut self, bundle: &Bundle) -> Result<()> {
        let messages = std::iter::repeat_n(bundle.message(), self.parties - 1);
        for (other, message) in self.others().zip(messages) {
            self.session.send(other, message)?;
        }
        Ok(())
    }

    /// Gives every party the sum of all parties' components, each of which its party has masked afresh.
    ///
    /// An opening masks with a sharing of zero, so that the sum is the value. A product masks with its share of a
    /// random correlation, so that the sum is uniform and shows nothing.
    pub fn reveal_masked(&mut self, mut share: Bundle) -> Result<Bundle> {
        let shape = share.shape();
        let parties = self.parties;
        if !is_revealed_in_slices(&shape, parties) {
            self.broadcast(&share)?;
            self.add_received(&mut share)?;
            return Ok(share);
        }
        for other in self.others() {
            self.session.send(other, share.slice(other, parties).message())?;
        }
        share = share.slice(self.me, parties);
        self.add_received(&mut share)?;
        self.broadcast(&share)?;
        let mut slices = Vec::with_capacity(parties);
        for party in 0..parties {
            if party == self.me {
                slices.push(std::mem::take(&mut share));
            } else {
                slices.push(self.receive(party, &shape.slice(party, parties))?);
            }
        }
        Ok(Bundle::concat(&slices))
    }
}
