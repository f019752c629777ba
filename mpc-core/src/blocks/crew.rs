//! The workers of one party, as one of them sees the others during one run.
//!
//! All of them follow the same plan. In a step each does the tasks of its own lanes, and then all *gather*: each tells
//! the others what it has made. A vector stays where it was made, on *loan*, and the others fetch the rows that they
//! need. A [`Courier`] carries all of this, sealed.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use orq_error::lock;
use orq_spill::{Envelopes, SealingKey};

use super::vector::Vector;
use crate::error::{Error, Result};

/// A request ends with its kind and three numbers.
const TRAILER_BYTES: usize = 32;
const NOTICE: u64 = 0;
const FETCH: u64 = 1;

/// So many of the latest fetches that were widened are kept for the reads that follow.
const KEPT_FETCHES: usize = 32;

pub(super) const OUT_OF_STEP: Error = Error::Misuse("the workers of a party are out of step");

/// Carries messages between workers. It is not trusted: it may read them, and one that it changes is noticed.
pub trait Courier: Send + Sync {
    /// Has each of these workers [`answer`](Crew::answer) its request, and gives their replies in order.
    fn call(&self, requests: Vec<(usize, Vec<u8>)>) -> orq_error::Result<Vec<Vec<u8>>>;
}

/// A vector that other workers may read.
pub(super) trait Lent: Any + Send + Sync {
    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>>;
}

pub struct Crew {
    pub(super) me: usize,
    workers: usize,
    courier: Box<dyn Courier>,
    envelopes: Envelopes,
    loans: Mutex<Loans>,
    board: Mutex<Board>,
    posted: Condvar,
    fetched: Mutex<VecDeque<(Fetch, Arc<dyn Any + Send + Sync>)>>,
}

/// Some rows of another worker's vector.
#[derive(Clone, PartialEq)]
pub(super) struct Fetch {
    pub worker: usize,
    pub loan: u64,
    pub rows: Range<usize>,
}

#[derive(Default)]
struct Loans {
    made: u64,
    vectors: HashMap<u64, Arc<dyn Lent>>,
    /// This worker has let go of these. Another that is not as far may still read them.
    released: Vec<u64>,
}

#[derive(Default)]
struct Board {
    /// This worker has finished so many gatherings.
    round: u64,
    /// The notices that have come go by their rounds and senders.
    notices: HashMap<(u64, usize), Vec<u8>>,
    failure: Option<orq_error::Error>,
}

impl Crew {
    pub fn new(me: usize, workers: usize, key: &SealingKey, courier: Box<dyn Courier>) -> Crew {
        Crew {
            me,
            workers,
            courier,
            envelopes: Envelopes::new(key, me as u32),
            loans: Mutex::default(),
            board: Mutex::default(),
            posted: Condvar::new(),
            fetched: Mutex::default(),
        }
    }

    /// Serves another worker's request. This never waits for a third.
    pub fn answer(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        let stamp = Envelopes::stamp(&request);
        let mut body = self.envelopes.open(request, &(self.me as u64).to_le_bytes())?;
        let trailer = body.split_off(body.len().checked_sub(TRAILER_BYTES).ok_or(OUT_OF_STEP)?);
        let reply = match bytemuck::pod_read_unaligned::<[u64; 4]>(&trailer) {
            [NOTICE, round, sender, _] => {
                lock(&self.board).notices.insert((round, sender as usize), body);
                self.posted.notify_all();
                Vec::new()
            }
            [FETCH, loan, start, end] => self.lent(loan)?.bytes(start as usize..end as usize)?,
            _ => return Err(OUT_OF_STEP),
        };
        Ok(self.envelopes.seal(reply, &stamp)?)
    }

    /// Fails this worker's gatherings and fetches, now and later.
    pub fn abort(&self, error: &orq_error::Error) {
        lock(&self.board).failure.get_or_insert_with(|| error.clone());
        self.posted.notify_all();
    }

    /// Fails once the run has been aborted. A courier that is kept waiting asks this.
    pub fn check(&self) -> Result<()> {
        lock(&self.board).failure.clone().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Gives every worker's notice, in their order, once all have come this far.
    pub(super) fn gather(&self, notice: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let round = lock(&self.board).round;
        let others = Vec::from_iter((0..self.workers).filter(|&worker| worker != self.me));
        self.ask(&others, &notice, [NOTICE, round, self.me as u64, 0])?;

        let mut board = lock(&self.board);
        board.notices.insert((round, self.me), notice);
        let mut notices = Vec::new();
        while notices.len() < self.workers {
            if let Some(failure) = &board.failure {
                return Err(failure.clone().into());
            }
            match board.notices.remove(&(round, notices.len())) {
                Some(notice) => notices.push(notice),
                None => board = self.posted.wait(board).unwrap_or_else(PoisonError::into_inner),
            }
        }
        board.round += 1;
        Ok(notices)
    }

    /// Fetches rows that are `like` these.
    pub(super) fn fetch<T: Vector>(&self, fetch: &Fetch, like: &T) -> Result<T> {
        let Fetch { worker, loan, rows } = fetch;
        let replies = self.ask(&[*worker], &[], [FETCH, *loan, rows.start as u64, rows.end as u64])?;
        let mut vector = like.zeros(rows.len());
        let bytes = vector.memory_mut();
        bytes.copy_from_slice(replies.first().filter(|reply| reply.len() == bytes.len()).ok_or(OUT_OF_STEP)?);
        Ok(vector)
    }

    /// Does what [`Crew::fetch`] does, unless it has just been done.
    pub(super) fn fetch_once<T: Vector>(&self, fetch: Fetch, like: &T) -> Result<Arc<T>> {
        let known = lock(&self.fetched).iter().find(|(earlier, _)| *earlier == fetch).map(|(_, rows)| rows.clone());
        if let Some(known) = known {
            return known.downcast().map_err(|_| OUT_OF_STEP);
        }
        let vector = Arc::new(self.fetch(&fetch, like)?);
        let mut fetched = lock(&self.fetched);
        fetched.truncate(KEPT_FETCHES - 1);
        fetched.push_front((fetch, vector.clone()));
        Ok(vector)
    }

    fn ask(&self, workers: &[usize], body: &[u8], trailer: [u64; 4]) -> Result<Vec<Vec<u8>>> {
        self.check()?;
        if workers.is_empty() {
            return Ok(Vec::new());
        }
        let mut requests = Vec::new();
        let mut stamps = Vec::new();
        for &worker in workers {
            let request = [body, bytemuck::cast_slice(&trailer)].concat();
            let request = self.envelopes.seal(request, &(worker as u64).to_le_bytes())?;
            stamps.push(Envelopes::stamp(&request));
            requests.push((worker, request));
        }
        let mut replies = Vec::new();
        for (reply, stamp) in self.courier.call(requests)?.into_iter().zip(stamps) {
            replies.push(self.envelopes.open(reply, &stamp)?);
        }
        Ok(replies)
    }

    /// Lets the others read a vector, by the number that this returns.
    pub(super) fn lend(&self, vector: Arc<dyn Lent>) -> u64 {
        let mut loans = lock(&self.loans);
        let loan = loans.made;
        loans.made += 1;
        loans.vectors.insert(loan, vector);
        loan
    }

    pub(super) fn lent(&self, loan: u64) -> Result<Arc<dyn Lent>> {
        lock(&self.loans).vectors.get(&loan).cloned().ok_or(OUT_OF_STEP)
    }

    pub(super) fn release(&self, loan: u64) {
        lock(&self.loans).released.push(loan);
    }

    /// Frees what has been released, and not taken up again. Right after a gathering, no other worker has it either.
    pub(super) fn free_released(&self) {
        let loans = &mut *lock(&self.loans);
        for loan in loans.released.drain(..) {
            if loans.vectors.get(&loan).is_some_and(|vector| Arc::strong_count(vector) == 1) {
                loans.vectors.remove(&loan);
            }
        }
    }
}
