//! The state of an upload that comes in blocks, from an owner's deputies on other machines.
//!
//! The owner names a throwaway certificate in its offer. While the upload is open, whoever holds that key may send its
//! blocks, and nothing else. Each attempt at a block has its own id and folder, so the shares of two never mix. The
//! owner then names one attempt of each block, and the others are deleted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use orq_engine::federation::home::Home;
use orq_engine::federation::id::{AttemptId, Id};
use orq_engine::federation::link::Channel;
use orq_error::{Error, Result, lock};
use orq_net::Certificate;

use crate::store::ReceivedShares;

/// This counts whole attempts and those under way, so an open upload takes at most so many times its size on disk.
const ATTEMPTS_PER_BLOCK: usize = 8;

/// The public size of an upload, or of one of its blocks.
#[derive(Clone, Copy)]
pub(crate) struct UploadShape {
    /// The table's place in the schema.
    pub table: usize,
    /// The count includes dummies.
    pub rows: usize,
    pub padded: bool,
}

pub(crate) struct BlockUpload {
    pub id: Id,
    /// The deputies are served under the `federation.toml` with which the upload began.
    pub home: Arc<Home>,
    /// The owner's place among the members.
    pub owner: usize,
    /// The deputies authenticate with this certificate.
    pub certificate: Certificate,
    pub shape: UploadShape,
    pub blocks: usize,
    /// This is `None` once the upload takes no more blocks.
    intake: Mutex<Option<Intake>>,
}

/// One sending of one block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Attempt {
    pub block: usize,
    pub id: AttemptId,
}

/// An attempt has `None` while its shares are still arriving.
pub(crate) type Attempts = BTreeMap<Attempt, Option<ReceivedShares>>;

#[derive(Default)]
struct Intake {
    attempts: Attempts,
    /// The connections of the deputies, each under a random id.
    deputies: BTreeMap<Id, Channel>,
}

/// While this lives, closing the upload cuts a deputy's connection.
pub(crate) struct ConnectedDeputy<'a> {
    upload: &'a BlockUpload,
    id: Id,
}

/// A place among a block's attempts. It is given up unless the attempt is completed.
pub(crate) struct Reservation<'a> {
    upload: &'a BlockUpload,
    attempt: Attempt,
}

/// The uploads that take blocks now.
#[derive(Default)]
pub(crate) struct OpenBlockUploads(Mutex<Vec<Arc<BlockUpload>>>);

/// The deputies of an upload are let in for as long as this lives.
pub(crate) struct OpenBlockUpload<'a> {
    all: &'a OpenBlockUploads,
    pub upload: Arc<BlockUpload>,
}

fn closed() -> Error {
    Error::failed("the upload has ended")
}

impl BlockUpload {
    pub(crate) fn new(
        id: Id,
        home: Arc<Home>,
        owner: usize,
        certificate: Certificate,
        shape: UploadShape,
        blocks: usize,
    ) -> BlockUpload {
        BlockUpload { id, home, owner, certificate, shape, blocks, intake: Mutex::new(Some(Intake::default())) }
    }

    pub(crate) fn connect_deputy(&self, channel: &Channel) -> Result<ConnectedDeputy<'_>> {
        let id = Id::random();
        let mut intake = lock(&self.intake);
        intake.as_mut().ok_or_else(closed)?.deputies.insert(id, channel.clone());
        Ok(ConnectedDeputy { upload: self, id })
    }

    pub(crate) fn reserve(&self, attempt: Attempt) -> Result<Reservation<'_>> {
        let Attempt { block, id } = attempt;
        let mut intake = lock(&self.intake);
        let attempts = &mut intake.as_mut().ok_or_else(closed)?.attempts;
        if block >= self.blocks || attempts.contains_key(&attempt) {
            return Err(Error::invalid(format!("the upload has no room for attempt {id} at block {block}")));
        }
        if attempts.keys().filter(|earlier| earlier.block == block).count() >= ATTEMPTS_PER_BLOCK {
            return Err(Error::refused(format!(
                "block {block} has been sent {ATTEMPTS_PER_BLOCK} times, which is the limit"
            )));
        }
        attempts.insert(attempt, None);
        Ok(Reservation { upload: self, attempt })
    }

    /// Stops the attempts that are under way, and returns all attempts.
    pub(crate) fn close(&self) -> Attempts {
        let Intake { attempts, deputies } = lock(&self.intake).take().unwrap_or_default();
        for channel in deputies.values() {
            channel.hang_up(&closed());
        }
        attempts
    }
}

impl Drop for ConnectedDeputy<'_> {
    fn drop(&mut self) {
        if let Some(intake) = &mut *lock(&self.upload.intake) {
            intake.deputies.remove(&self.id);
        }
    }
}

impl Reservation<'_> {
    pub(crate) fn complete(&self, shares: ReceivedShares) -> Result {
        let mut intake = lock(&self.upload.intake);
        intake.as_mut().ok_or_else(closed)?.attempts.insert(self.attempt, Some(shares));
        Ok(())
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if let Some(intake) = &mut *lock(&self.upload.intake)
            && matches!(intake.attempts.get(&self.attempt), Some(None))
        {
            intake.attempts.remove(&self.attempt);
        }
    }
}

impl OpenBlockUploads {
    /// Lets the upload's deputies in, unless their certificate is that of a member or of another upload.
    pub(crate) fn open(&self, upload: BlockUpload) -> Result<OpenBlockUpload<'_>> {
        let mut all = lock(&self.0);
        let members = &upload.home.federation.members;
        let is_of_member = members.iter().any(|member| member.certificate == upload.certificate);
        if is_of_member || all.iter().any(|other| other.certificate == upload.certificate) {
            return Err(Error::invalid("the deputies' certificate is in use"));
        }
        let upload = Arc::new(upload);
        all.push(upload.clone());
        Ok(OpenBlockUpload { all: self, upload })
    }

    pub(crate) fn all(&self) -> Vec<Arc<BlockUpload>> {
        lock(&self.0).clone()
    }
}

impl Drop for OpenBlockUpload<'_> {
    fn drop(&mut self) {
        lock(&self.all.0).retain(|other| !Arc::ptr_eq(other, &self.upload));
        self.upload.close();
    }
}
