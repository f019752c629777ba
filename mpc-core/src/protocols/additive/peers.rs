//! The parties' keys with each other, and the sum of their components.

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::bundle::{Bundle, Outline, Sign, xor};
use crate::error::Result;
use crate::prg::{Prg, SEED_BYTES, fresh_seed};
use crate::session::Session;

/// A party's part of its key with another, and of the common key.
pub(super) const KEY_BYTES: usize = 2 * SEED_BYTES;

/// The bytes that a party must save for an opening to take a second round.
const WORTH_A_ROUND: usize = 8 << 10;

/// Whether each party sums one slice of the values and passes that on, rather than all of them being sent to all.
pub(super) fn is_scattered(values: &Outline, parties: usize) -> bool {
    values.length() * (parties - 1) * (parties - 2) / parties >= WORTH_A_ROUND
}

pub(crate) struct Peers {
    pub me: usize,
    pub parties: usize,
    pub session: Session,
    /// Under a key of all parties, which a dealer does not know.
    pub common: Prg,
    /// With each other party.
    pairwise: Vec<(usize, Prg)>,
}

impl Peers {
    pub fn start(stream: Stream, parties: usize) -> Result<Peers> {
        let me = stream.me();
        let mut session = Session::new(stream);
        let mut common = fresh_seed();
        let mut keys = Vec::from_iter((0..parties).filter(|&other| other != me).map(|other| (other, fresh_seed())));
        for (other, key) in keys.iter() {
            session.send(*other, [&key[..], &common[..]].concat())?;
        }
        for (other, key) in &mut keys {
            let parts = Zeroizing::new(session.receive(*other, KEY_BYTES)?);
            xor(&mut key[..], &parts);
            xor(&mut common[..], &parts[SEED_BYTES..]);
        }
        let pairwise = keys.iter().map(|(other, key)| (*other, Prg::new(key, 0))).collect();
        Ok(Peers { me, parties, session, common: Prg::new(&common, 0), pairwise })
    }

    pub fn fork(&mut self, count: usize) -> Vec<Peers> {
        let child = |session| {
            let pairwise = self.pairwise.iter_mut().map(|(other, prg)| (*other, prg.child())).collect();
            Peers { session, common: self.common.child(), pairwise, me: self.me, parties: self.parties }
        };
        self.session.fork(count).into_iter().map(child).collect()
    }

    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let me = self.me;
        let parties = self.parties;
        (1..parties).map(move |step| (me + step) % parties)
    }

    /// Adds this party's component of a fresh sharing of zero.
    pub fn add_zero(&mut self, share: &mut Bundle) {
        for (other, prg) in &mut self.pairwise {
            share.mask(if self.me < *other { Sign::Plus } else { Sign::Minus }, prg);
        }
    }

    pub fn receive(&mut self, from: usize, outline: &Outline) -> Result<Bundle> {
        Ok(outline.read(&self.session.receive(from, outline.length())?))
    }

    /// Adds what each other party sends.
    pub fn gather(&mut self, sum: &mut Bundle) -> Result<()> {
        let outline = sum.outline();
        for other in self.others() {
            self.receive(other, &outline).map(|part| sum.add(Sign::Plus, &part))?;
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

    /// The sum of all parties' components, each of which its party has masked afresh.
    pub fn reveal(&mut self, mut share: Bundle) -> Result<Bundle> {
        let outline = share.outline();
        let parties = self.parties;
        if !is_scattered(&outline, parties) {
            self.broadcast(&share)?;
            self.gather(&mut share)?;
            return Ok(share);
        }
        for other in self.others() {
            self.session.send(other, share.slice(other, parties).message())?;
        }
        share = share.slice(self.me, parties);
        self.gather(&mut share)?;
        self.broadcast(&share)?;
        let slice = |party| match party == self.me {
            true => Ok(std::mem::take(&mut share)),
            false => self.receive(party, &outline.slice(party, parties)),
        };
        Ok(Bundle::concat(&(0..parties).map(slice).collect::<Result<Vec<_>>>()?))
    }
}
