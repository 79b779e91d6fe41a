//! Spill files: a host's or the default ones, and how a query fills them.

use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use positioned_io::{RandomAccessFile, ReadAt, WriteAt};

use super::Spill;
use crate::{Error, Result};

/// A file's room comes back only when all its chunks are gone, so it takes no more once it has this
/// many bytes. To keep the open files few, it may also have a share of all that the query has written.
const FILE_BYTES: u64 = 64 << 20;
const FILE_SHARE: u64 = 32;

/// Makes the files that queries spill to.
pub trait SpillStore: Debug + Send + Sync {
    /// A new, empty file.
    fn create(&self) -> io::Result<Box<dyn SpillFile>>;
}

/// Bytes that one query has spilled. Dropping it deletes them. sigla checks what it reads back.
pub trait SpillFile: Send + Sync {
    /// Writes all of `bytes` at the file's end, which is `offset`. One thread at a time writes, and
    /// none after an error.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Fills `bytes` with what was written from `offset` on. Any thread may read at any time.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// Files that have no name, so that not even a killed process leaves one.
#[derive(Debug)]
pub(super) struct Folder(pub PathBuf);

impl SpillStore for Folder {
    fn create(&self) -> io::Result<Box<dyn SpillFile>> {
        let file = private_file(&self.0).and_then(RandomAccessFile::try_new);
        let file = file.map_err(|error| in_folder(&self.0, error))?;
        Ok(Box::new(Unnamed { file, folder: self.0.clone() }))
    }
}

fn private_file(folder: &Path) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(file)
}

struct Unnamed {
    file: RandomAccessFile,
    folder: PathBuf,
}

impl SpillFile for Unnamed {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        (&self.file).write_all_at(offset, bytes).map_err(|error| in_folder(&self.folder, error))
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(offset, bytes).map_err(|error| in_folder(&self.folder, error))
    }
}

fn in_folder(folder: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", folder.display()))
}

/// A file that counts against the limit until it is dropped.
pub(super) struct OpenFile {
    file: Box<dyn SpillFile>,
    len: AtomicU64,
    spill: Spill,
}

impl OpenFile {
    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let (limit, len) = (self.spill.0.limit, bytes.len() as u64);
        let grown = |stored: u64| stored.checked_add(len).filter(|total| *total <= limit);
        self.spill.0.stored.fetch_update(Relaxed, Relaxed, grown).map_err(|stored| {
            let reason = format!("{stored} of the spill limit's {limit} bytes are in use");
            failed(io::Error::new(io::ErrorKind::QuotaExceeded, reason))
        })?;
        self.file.write_at(self.len.fetch_add(len, Relaxed), bytes).map_err(failed)
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, bytes).map_err(failed)
    }
}

fn failed(source: io::Error) -> Error {
    Error::Spill { source }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.spill.0.stored.fetch_sub(*self.len.get_mut(), Relaxed);
    }
}

/// The files of one query that have room, and that no thread is writing.
#[derive(Default)]
pub(in crate::exec) struct Files {
    idle: Mutex<Vec<Weak<OpenFile>>>,
    written: AtomicU64,
}

impl Files {
    /// A file for this thread alone to write, until it is [given back](Self::give_back).
    pub(super) fn take(&self, spill: &Spill) -> Result<Arc<OpenFile>> {
        let mut idle = std::iter::from_fn(|| self.idle.lock().pop());
        if let Some(file) = idle.find_map(|file| file.upgrade()) {
            return Ok(file);
        }
        let file = spill.0.store.create().map_err(failed)?;
        Ok(Arc::new(OpenFile { file, len: 0.into(), spill: spill.clone() }))
    }

    /// Takes back a file to which `written` more bytes have gone.
    pub(super) fn give_back(&self, file: &Arc<OpenFile>, written: u64) {
        if file.len() < FILE_BYTES.max(self.written.fetch_add(written, Relaxed) / FILE_SHARE) {
            self.idle.lock().push(Arc::downgrade(file));
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    #[test]
    fn a_file_has_no_name_and_is_the_users_alone() -> std::io::Result<()> {
        let file = super::private_file(&std::env::temp_dir())?.metadata()?;
        assert_eq!((file.nlink(), file.mode() & 0o777), (0, 0o600));
        Ok(())
    }
}
