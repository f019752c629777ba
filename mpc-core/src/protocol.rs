//! The interface that every protocol implements, and `open`: the one place where the parties open a value.
//!
//! The interpreter and the sorts use this interface without knowing which protocol runs.

use std::ops::Range;

use orq_cost::{Keep, Route};

use crate::error::{Error, Result};
use crate::opening::{Observer, Opened, Reason};
use crate::permutation::Permutation;
use crate::resharing::Resharing;
use crate::secret_seed::SecretSeed;
use crate::session::{Counters, Session};
use crate::share::{Bits, ComparisonPlanes, Convert, DigitPairs, Layout, Numbers, Product, Share};
use crate::site_keys::SiteKeys;

impl dyn Protocol + '_ {
    /// Opens shared values to all parties, and tells the observer. This is the only way in which they learn a value.
    ///
    /// Two other things are reconstructed elsewhere, and neither shows a party anything. The additive protocols reveal
    /// operands under one-time masks inside their products (`Peers::reveal_masked`). The analyst alone reconstructs a
    /// result, from each party's [`Protocol::result_share`].
    pub fn open(&mut self, reason: Reason, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened> {
        let opened = self.reveal(OpeningPermit(()), planes, numbers)?;
        if let Some(observer) = &self.session().observer {
            observer(reason, &opened);
        }
        Ok(opened)
    }
}

/// Proves that [`Protocol::reveal`] was called by `open`, since no other file can make one.
pub struct OpeningPermit(());

/// One party's side of a computation.
pub trait Protocol: Send {
    /// Says how this party holds its shares.
    fn layout(&self) -> Layout;

    /// Computes a batch of products in one exchange. They may differ in rows.
    fn multiply(&mut self, products: &[Product]) -> Result<Vec<Share>>;

    /// Runs a ripple comparator over these bits of pairs of keys, lowest first, in one round for each bit. Where two
    /// keys differ, the answer becomes the right key's bit.
    #[doc(hidden)]
    fn ripple(&mut self, keys: &ComparisonPlanes, bits: Range<usize>, mut answer: Bits) -> Result<Bits> {
        for bit in bits {
            let [differs, mut change] = keys.planes(bit);
            change.xor_assign(&answer);
            let products = self.multiply(&[Product::And(vec![(&differs, &change)])])?;
            answer.xor_assign(&single(products)?.into_bits());
        }
        Ok(answer)
    }

    /// Returns for each pair of keys of one-hot digits whether the left is the smaller, if this protocol can.
    #[doc(hidden)]
    fn less_by_digits(&mut self, _pairs: DigitPairs, _shallow: bool) -> Result<Bits> {
        Err(Error::Misuse("this protocol compares no digits"))
    }

    /// Runs a batch of conversions from boolean shares to arithmetic shares.
    fn convert(&mut self, items: &[Convert]) -> Result<Vec<Numbers>>;

    /// Splits each number into boolean-shared summands that add up to it modulo `2^width`. The result is indexed as
    /// `[number][summand][bit]`, and the caller's circuit adds the summands.
    fn arithmetic_to_bits(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>>;

    /// Applies a secret permutation to planes and numbers. A permutation may be applied any number of times.
    fn permute(
        &mut self,
        by: &Permutation,
        route: Route,
        keep: Keep,
        planes: &[&Bits],
        numbers: &[&Numbers],
    ) -> Result<(Vec<Bits>, Vec<Numbers>)>;

    /// Gives the steps of a permutation, if this protocol can take them a block at a time.
    #[doc(hidden)]
    fn resharing(&mut self) -> Option<&mut dyn Resharing> {
        None
    }

    /// Draws a fresh uniform permutation that no party knows.
    fn shuffle(&mut self, rows: usize) -> Permutation;

    /// Returns the permutation that leaves every row in its place.
    fn identity(&mut self, rows: usize) -> Permutation;

    /// Draws a public random seed that no party could choose.
    fn coin_toss(&mut self) -> Result<[u8; COIN_TOSS_BYTES]>;

    /// Draws the seed of random bits that no party knows or could choose. No message is sent.
    fn secret_seed(&mut self) -> SecretSeed;

    /// Returns this party's share of the planes under fresh masks, for the analyst's
    /// [`Scheme::reconstruct`](crate::scheme::Scheme::reconstruct).
    fn result_share(&mut self, planes: &[&Bits]) -> Vec<u8>;

    /// Exchanges the messages that reconstruct values at every party. Only `open` can call this.
    #[doc(hidden)]
    fn reveal(&mut self, permit: OpeningPermit, planes: &[&Bits], numbers: &[&Numbers]) -> Result<Opened>;

    /// Says that the sizes of the boolean products that follow depend on opened values, and that their ANDs will
    /// hardly pass this many bytes. A dealer is asked for that many triples at once, so that it sees no size. A call
    /// with zero ends the reservation.
    #[doc(hidden)]
    fn reserve(&mut self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Makes protocols with lanes and keys of their own, which may run on other threads. No message is sent.
    ///
    /// The free lanes are divided among the children and this protocol, and return when the children are joined. That
    /// allows 20 unjoined forks of two, nested or in a row. Children beyond that fail with [`Error::Misuse`].
    fn fork(&mut self, count: usize) -> Vec<Box<dyn Protocol>>;

    /// Whether forks need no preparation and no checks of their own, so that a sort may use them as threads.
    #[doc(hidden)]
    fn forks_freely(&self) -> bool {
        false
    }

    /// Draws the keys for a plan that is spread, from which [`Scheme::start_site`](crate::scheme::Scheme::start_site)
    /// goes on. No message is sent.
    #[doc(hidden)]
    fn site_keys(&mut self) -> Result<SiteKeys> {
        Err(NOT_SPREAD)
    }

    /// Returns the links and counters, which every protocol keeps in the same way.
    fn session(&self) -> &Session;
    fn session_mut(&mut self) -> &mut Session;
    fn into_session(self: Box<Self>) -> Session;

    /// Takes back finished children, with their counters and clocks.
    fn join(&mut self, children: Vec<Box<dyn Protocol>>) {
        for child in children {
            self.session_mut().join(child.into_session());
        }
    }

    fn counters(&self) -> Counters {
        self.session().counters()
    }

    /// Reports all later openings to `observer`, those of later forks too.
    fn observe(&mut self, observer: Observer) {
        self.session_mut().observer = Some(observer);
    }
}

/// Computes a batch of products that are all boolean.
pub(crate) fn multiply_bits(protocol: &mut dyn Protocol, products: &[Product]) -> Result<Vec<Bits>> {
    Ok(protocol.multiply(products)?.into_iter().map(Share::into_bits).collect())
}

pub(crate) const NOT_SPREAD: Error = Error::Misuse("this protocol does not run on workers");

pub(crate) const COIN_TOSS_BYTES: usize = 32;

/// Finishes a coin toss by opening shares of [`COIN_TOSS_BYTES`] random bytes.
pub(crate) fn open_coins(protocol: &mut dyn Protocol, random: &Bits) -> Result<[u8; COIN_TOSS_BYTES]> {
    let opened = protocol.open(Reason::Masked, &[random], &[])?;
    let (_, words) = single(opened.planes)?;
    Ok(bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words)))
}

/// Returns the result of a batch of one.
pub(crate) fn single<T>(mut results: Vec<T>) -> Result<T> {
    results.pop().ok_or(Error::Misuse("a batch gave no result"))
}
