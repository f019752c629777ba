//! Disk space that a party sets aside, so that owners can still withdraw their rows and consent once the disk is full.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use orq_engine::federation::files;
use orq_engine::federation::id::Digest;
use orq_error::{Error, Result, lock};

/// The reserve is a folder of files of this size, so that it can grow, and be refilled in part.
const BLOCK_BYTES: u64 = 64 << 10;
/// This is for lines of the audit log and the filesystem's own records. The rest is for the next manifest.
const SPARE_BYTES: u64 = 512 << 10;
/// Owners' statements can come without end, so they leave withdrawals this much of the spare bytes.
const WITHDRAWAL_BYTES: u64 = 256 << 10;
/// A statement takes up to so many times its length, as escaped JSON in the log and the manifest.
const STATEMENT_GROWTH: u64 = 4;
const PROBE: &str = "probe";

pub(crate) struct Reserve {
    folder: PathBuf,
    manifest: PathBuf,
    /// This counts the loans. It is locked while the folder is written.
    loans: Mutex<usize>,
}

/// The reserve's space is free for as long as this lives.
pub(crate) struct Loan<'a>(&'a Reserve);

impl Reserve {
    /// A party starts on a full disk too, with what reserve it has.
    pub(super) fn open(folder: PathBuf, manifest: &Path) -> Reserve {
        let reserve = Reserve { folder, manifest: manifest.into(), loans: Mutex::new(0) };
        reserve.top_up();
        reserve
    }

    /// Fails unless the reserve is whole, and more can be written beside it.
    pub(crate) fn check_writable(&self) -> Result {
        let loans = lock(&self.loans);
        let probe = self.folder.join(PROBE);
        let check = || {
            if *loans == 0 {
                self.fill()?;
            }
            write_block(&probe)?;
            fs::remove_file(&probe)
        };
        check().map_err(Error::of_file("write to", self.folder.parent().unwrap_or(&self.folder)))
    }

    pub(crate) fn lend(&self) -> Loan<'_> {
        let mut loans = lock(&self.loans);
        *loans += 1;
        for block in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            _ = fs::remove_file(block.path());
        }
        Loan(self)
    }

    /// Lends the reserve for an owner's statement of so many bytes, if the disk is full and withdrawals keep their part.
    pub(crate) fn lend_for_statement(&self, bytes: usize) -> Option<Loan<'_>> {
        let needed = fs::metadata(&self.manifest).ok()?.len() + STATEMENT_GROWTH * bytes as u64 + BLOCK_BYTES;
        let free = orq_spill::free_bytes(&self.folder).ok()?;
        let held = fs::read_dir(&self.folder).ok()?.count() as u64 * BLOCK_BYTES;
        (free < needed && held >= needed + WITHDRAWAL_BYTES).then(|| self.lend())
    }

    /// Takes what space it lacks, as far as there is any.
    pub(super) fn top_up(&self) {
        let loans = lock(&self.loans);
        if *loans == 0 {
            _ = self.fill();
        }
    }

    fn fill(&self) -> io::Result<()> {
        files::create_private_dir(&self.folder)?;
        let bytes = SPARE_BYTES + fs::metadata(&self.manifest)?.len();
        for block in 0..bytes.div_ceil(BLOCK_BYTES) {
            let path = self.folder.join(block.to_string());
            if !fs::metadata(&path).is_ok_and(|file| file.len() == BLOCK_BYTES) {
                write_block(&path)?;
            }
        }
        Ok(())
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *lock(&self.0.loans) -= 1;
        self.0.top_up();
    }
}

/// The bytes are random, since a filesystem may compress others.
fn write_block(path: &Path) -> io::Result<()> {
    let mut bytes = vec![0; BLOCK_BYTES as usize];
    blake3::Hasher::new_keyed(&Digest::random().0).finalize_xof().fill(&mut bytes);
    let mut file = files::create_private(path)?;
    let written = file.write_all(&bytes).and_then(|()| file.sync_data());
    if written.is_err() {
        _ = fs::remove_file(path);
    }
    written
}
