//! Dealt Beaver triples for AND gates. Each party draws its shares from its key, and the dealer corrects `c`.

use zeroize::Zeroizing;

use crate::prg::{Prg, Seed};
use crate::protocols::additive::Triples;

/// The dealer works on this many bytes of triples at once, so that they stay in cache.
const BLOCK: usize = 4096;

/// The PRGs of one party's shares of `a`, `b` and `c`, before the correction.
pub(super) struct TriplePrgs {
    pub a: Prg,
    pub b: Prg,
    pub c: Prg,
}

impl TriplePrgs {
    pub fn new(key: &Seed) -> TriplePrgs {
        TriplePrgs { a: Prg::new(key, 0), b: Prg::new(key, 1), c: Prg::new(key, 2) }
    }

    pub fn draw(&mut self, bytes: usize) -> Triples {
        let mut triples = Triples::zero(bytes);
        self.a.fill(&mut triples.a);
        self.b.fill(&mut triples.b);
        self.c.fill(&mut triples.c);
        triples
    }
}

/// Computes the dealer's correction, which is `ab` minus the sum of all parties' shares of `c`.
pub(super) fn deal(keys: &[Seed], bytes: usize) -> Vec<u8> {
    let mut parties = Vec::from_iter(keys.iter().map(TriplePrgs::new));
    let mut correction = vec![0; bytes];
    for c in correction.chunks_mut(BLOCK) {
        let mut sums = Zeroizing::new([[0u8; BLOCK]; 2]);
        let [a, b] = &mut *sums;
        for prgs in &mut parties {
            prgs.a.xor_into(&mut a[..c.len()]);
            prgs.b.xor_into(&mut b[..c.len()]);
            prgs.c.xor_into(c);
        }
        for (c, (a, b)) in c.iter_mut().zip(a.iter().zip(b.iter())) {
            *c ^= a & b;
        }
    }
    correction
}
