//! Spills to the files of DataFusion's disk manager.
//!
//! Bytes go in through a file's own writer, which counts them against the manager's limit. They come
//! back through its path: DataFusion's reader is asynchronous and starts at the first byte, and
//! sigla reads small blocks from anywhere in a file that is still growing.

use std::fs;
use std::io::{self, Write};
use std::sync::Arc;

use datafusion::execution::{DiskManager, SpillFile as HostFile, SpillWriter};
use parking_lot::Mutex;
use positioned_io::{RandomAccessFile, ReadAt};
use sigla::{SpillFile, SpillStore};

#[derive(Debug)]
pub(crate) struct Disk(pub Arc<DiskManager>);

impl Disk {
    /// Whether it makes files that sigla cannot read back. Those of a host's `TempFileFactory` may
    /// have no path, or other bytes there, and only trying one tells.
    pub fn is_opaque(&self) -> bool {
        const SAMPLE: [u8; 5] = *b"sigla";
        if !self.0.tmp_files_enabled() || !self.0.temp_dir_paths().is_empty() {
            return false;
        }
        let mut read = [0; SAMPLE.len()];
        match self.create() {
            Ok(file) if file.write_at(0, &SAMPLE).is_err() => false,
            Ok(file) => file.read_at(0, &mut read).is_err() || read != SAMPLE,
            Err(error) => error.kind() == io::ErrorKind::Unsupported,
        }
    }
}

impl SpillStore for Disk {
    fn create(&self) -> io::Result<Box<dyn SpillFile>> {
        let unreadable = |reason| {
            let message = format!("sigla cannot read the disk manager's files: {reason}");
            io::Error::new(io::ErrorKind::Unsupported, message)
        };
        let file = self.0.create_tmp_file("spilling in SiglaExec")?;
        let writer = Mutex::new(file.open_writer()?);
        let path = file.path().ok_or_else(|| unreadable("they have no path".to_owned()))?;
        let reader = RandomAccessFile::open(path).map_err(|it| unreadable(it.to_string()))?;
        // Without its name, not even a killed process leaves the file. DataFusion does not mind that
        // the name is gone, but a host's factory might. If this fails, the file goes when it is dropped.
        if self.0.temp_dir_paths().iter().any(|folder| path.starts_with(folder)) {
            _ = fs::remove_file(path);
        }
        Ok(Box::new(File { writer, reader, _owner: file }))
    }
}

struct File {
    writer: Mutex<Box<dyn SpillWriter>>,
    reader: RandomAccessFile,
    /// Dropping it gives the file's bytes back to the manager.
    _owner: Arc<dyn HostFile>,
}

impl SpillFile for File {
    fn write_at(&self, _: u64, bytes: &[u8]) -> io::Result<()> {
        let mut writer = self.writer.lock();
        writer.write_all(bytes)?;
        writer.flush()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.reader.read_exact_at(offset, bytes)
    }
}
