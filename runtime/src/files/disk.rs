//! One version of a file on disk.
//!
//! A file is read in several passes, and what one finds steers the next. So every read checks that
//! the file is still the one that was first seen. No descriptor is kept between reads, since a folder
//! may have more files than a process may open.

use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::chunk::Cause;
use crate::exec::{Control, Reservation};

#[derive(Clone)]
pub(super) struct DiskFile {
    pub path: PathBuf,
    version: FileVersion,
    /// The bytes of a pipe, which gives them only once.
    piped: Option<Piped>,
}

#[derive(Clone)]
struct Piped(Arc<(Vec<u8>, Reservation)>);

/// What tells two versions of a file apart.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    length: u64,
    modified: Option<SystemTime>,
    /// The device, the inode and the time of its last change, which no program can set back.
    #[cfg(unix)]
    inode: (u64, u64, i64, i64),
}

impl FileVersion {
    fn check(self, file: &File) -> io::Result<()> {
        match Self::of(&file.metadata()?) == self {
            true => Ok(()),
            false => Err(io::Error::other("it changed while it was being read")),
        }
    }

    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            length: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// Bytes that can be read in any order.
pub(super) trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

impl DiskFile {
    pub fn new(path: &Path, control: &Control) -> Result<Self, Cause> {
        /// What a pipe holds.
        const STEP: u64 = 1 << 16;

        let metadata = fs::metadata(path)?;
        let mut file =
            Self { path: path.to_owned(), version: FileVersion::of(&metadata), piped: None };
        if !metadata.is_file() {
            let (pipe, mut bytes, mut memory) =
                (File::open(path)?, Vec::new(), control.reserve(0)?);
            while (&pipe).take(STEP).read_to_end(&mut bytes)? > 0 {
                control.check()?;
                memory.resize(bytes.capacity())?;
            }
            file.version.length = bytes.len() as u64;
            file.piped = Some(Piped(Arc::new((bytes, memory))));
        }
        Ok(file)
    }

    /// A file to [read ranges](Self::read_range) of, even after the working folder has changed.
    pub fn for_ranges(path: &Path) -> io::Result<Self> {
        let version = FileVersion::of(&path.metadata()?);
        Ok(Self { path: std::path::absolute(path)?, version, piped: None })
    }

    /// Unlike [`open`](Self::open), it reads straight into new memory, and checks the file only once.
    pub fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let (mut file, len) = (File::open(&self.path)?, range.end - range.start);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len as usize)?;
        file.seek(SeekFrom::Start(range.start))?;
        (&file).take(len).read_to_end(&mut bytes)?;
        self.version.check(&file).map(|()| bytes)
    }

    pub fn length(&self) -> u64 {
        self.version.length
    }

    /// Whether any later write is sure to be noticed. A file system's clock moves in ticks, and a
    /// second write within one tick may leave the same time.
    pub fn is_settled(&self) -> bool {
        /// Twice the longest tick of Linux's clock for files, which runs at 100 Hz or more.
        const FINE_TICK: Duration = Duration::from_millis(20);
        /// For times in whole seconds. FAT counts those in twos.
        const COARSE_TICK: Duration = Duration::from_secs(2);

        let Some(modified) = self.version.modified.filter(|_| self.piped.is_none()) else {
            return false;
        };
        let has_fraction =
            modified.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|it| it.subsec_nanos() > 0);
        let tick = if has_fraction { FINE_TICK } else { COARSE_TICK };
        modified.elapsed().is_ok_and(|age| age > tick)
    }

    pub fn open(&self) -> io::Result<Box<dyn Seekable>> {
        Ok(match &self.piped {
            Some(piped) => Box::new(Cursor::new(piped.clone())),
            None => Box::new(Unchanged { file: File::open(&self.path)?, version: self.version }),
        })
    }
}

impl PartialEq for DiskFile {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.version == other.version
    }
}

impl AsRef<[u8]> for Piped {
    fn as_ref(&self) -> &[u8] {
        &self.0.0
    }
}

struct Unchanged {
    file: File,
    version: FileVersion,
}

impl Read for Unchanged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.version.check(&self.file).map(|()| count)
    }
}

impl Seek for Unchanged {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
