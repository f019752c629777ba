//! Reads and writes at a place in a file, so that threads can share it.

use std::fs::File;
use std::io::{self, Read, Write};
#[cfg(unix)]
use std::os::unix::fs::FileExt;
#[cfg(windows)]
use std::os::windows::fs::FileExt;

pub(crate) struct Positioned<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl Read for Positioned<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = self.file.read_at(bytes, self.offset)?;
        #[cfg(windows)]
        let count = self.file.seek_read(bytes, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Write for Positioned<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = self.file.write_at(bytes, self.offset)?;
        #[cfg(windows)]
        let count = self.file.seek_write(bytes, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
