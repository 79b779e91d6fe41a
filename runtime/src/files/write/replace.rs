//! Writing a file whole or not at all.
//!
//! Rows go into a draft in the target's folder. At the end atomic-write-file syncs it, renames it
//! and syncs the folder. On Linux the draft has no name until then, so a process that is killed
//! leaves nothing behind. What the crate leaves to its caller is here: links, long names, the right
//! to write, and keeping the draft as private as its target.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use arrow_schema::ArrowError;
use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

/// Lets `write` fill a new file beside `path`, which takes that name only if all goes well.
pub(crate) fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let failed = |error| Error::copying(path, error);
    let old = old_file(path).map_err(failed)?;
    let target = end_of_links(path);
    let stopover = stopover(&target);
    let file = draft_for(stopover.as_ref().unwrap_or(&target), old).map_err(failed)?;
    let mut out = BufWriter::new(Draft { file, written: 0, sent: 0 });
    write(&mut out).map_err(|error| match error {
        Error::Arrow(ArrowError::IoError(_, cause)) => failed(cause),
        Error::Arrow(cause) => failed(io::Error::other(cause)),
        other => other,
    })?;
    out.into_inner().map_err(|error| failed(error.into_error()))?.file.commit().map_err(failed)?;
    stopover.map_or(Ok(()), |from| move_on(&from, &target)).map_err(failed)
}

/// A short name for the file to take first, if the target's is long. The crate names a draft as its
/// target with eight bytes more, which may be more than a name can have.
fn stopover(target: &Path) -> Option<PathBuf> {
    /// Most file systems allow 255 bytes, and eCryptfs 143.
    const LONG_NAME_BYTES: usize = 128;

    let name = || format!(".draft-{:016x}", RandomState::new().hash_one(target));
    (target.file_name()?.len() > LONG_NAME_BYTES).then(|| target.with_file_name(name()))
}

fn move_on(stopover: &Path, target: &Path) -> io::Result<()> {
    fs::rename(stopover, target).inspect_err(|_| drop(fs::remove_file(stopover)))?;
    #[cfg(unix)]
    File::open(target.with_file_name("."))?.sync_all()?;
    Ok(())
}

/// A file whose bytes start on their way to the disk as they come. The sync at its end, which nothing
/// can stop, then has little left to wait for.
struct Draft {
    file: AtomicWriteFile,
    written: u64,
    sent: u64,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const UNSENT_BYTES: u64 = 8 << 20;

        let length = self.file.write(bytes)?;
        self.written += length as u64;
        if self.written - self.sent >= UNSENT_BYTES {
            // On Linux this advice starts the writing of pages that are dirty, and leaves them cached.
            #[cfg(target_os = "linux")]
            rustix::fs::fadvise(self.file.as_file(), self.sent, None, rustix::fs::Advice::DontNeed)
                .ok();
            self.sent = self.written;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The file that is to be replaced, if there is one and it may be.
fn old_file(path: &Path) -> io::Result<Option<File>> {
    let names_folder = path.to_string_lossy().ends_with(std::path::is_separator);
    // The system follows the links first, so that its limits on doing so hold.
    let old = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !names_folder => return Ok(None),
        other => other?,
    };
    if !old.is_file() {
        // A rename would put a plain file in the place of a device or a pipe.
        return Err(io::Error::other("it is not a plain file"));
    }
    if old.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    // A rename asks only for the right to write to the folder.
    File::options().write(true).open(path).map(Some)
}

/// A draft that will be named `path`, with the owner and the permissions of the file it replaces.
fn draft_for(path: &Path, replaced: Option<File>) -> io::Result<AtomicWriteFile> {
    let Some(file) = replaced else { return AtomicWriteFile::open(path) };
    let old = file.metadata()?;
    let draft = private_draft(path, &old)?;
    copy_access_list(&file, draft.as_file())?;
    draft.as_file().set_permissions(old.permissions())?;
    Ok(draft)
}

/// A link is written through, even if its target does not exist yet.
fn end_of_links(path: &Path) -> PathBuf {
    /// As in Linux. The links were no circle a moment ago, but may have changed.
    const MOST_LINKS: usize = 40;

    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let steps = std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS + 1);
    steps.last().unwrap_or_default()
}

/// A draft that has the old file's owner and group, and that nobody else can open yet.
#[cfg(unix)]
fn private_draft(target: &Path, old: &Metadata) -> io::Result<AtomicWriteFile> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};

    use atomic_write_file::unix::OpenOptionsExt as _;

    let mut options = AtomicWriteFile::options();
    let draft = options.mode(0o600).preserve_mode(false).preserve_owner(false).open(target)?;
    // Some file systems refuse this and others ignore it, so only the outcome counts.
    fchown(draft.as_file(), Some(old.uid()), Some(old.gid())).ok();
    let new = draft.as_file().metadata()?;
    if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
        let cause = "a file that replaced it could not have the same owner and group";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
    }
    Ok(draft)
}

#[cfg(not(unix))]
fn private_draft(target: &Path, _: &Metadata) -> io::Result<AtomicWriteFile> {
    AtomicWriteFile::open(target)
}

/// With an access control list, the group's bits are the most that anyone on it may do, so the bits
/// alone would open the file to its group. And a draft inherits a list that the old file may lack.
#[cfg(target_os = "linux")]
fn copy_access_list(old: &File, draft: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
    use rustix::io::Errno;

    const NAME: &str = "system.posix_acl_access";
    /// The most that Linux lets an attribute have.
    const MOST_BYTES: usize = 1 << 16;

    let mut list = vec![0; MOST_BYTES];
    let copied = match fgetxattr(old, NAME, &mut list[..]) {
        Ok(length) => return Ok(fsetxattr(draft, NAME, &list[..length], XattrFlags::empty())?),
        Err(Errno::NODATA) => fremovexattr(draft, NAME),
        Err(error) => Err(error),
    };
    match copied {
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
        other => Ok(other?),
    }
}

#[cfg(not(target_os = "linux"))]
fn copy_access_list(_: &File, _: &File) -> io::Result<()> {
    Ok(())
}
