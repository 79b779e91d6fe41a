//! Writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};

use arrow_schema::ArrowError;
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Lets `write` fill a new file beside `path`, which takes that name only if all goes well.
pub(crate) fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let failed = |error| Error::copying(path, error);
    let (draft, target) = draft_for(path).map_err(failed)?;
    let mut out = BufWriter::new(draft.as_file());
    write(&mut out).map_err(|error| match error {
        Error::Arrow(ArrowError::IoError(_, cause)) => failed(cause),
        Error::Arrow(cause) => failed(io::Error::other(cause)),
        other => other,
    })?;
    let file = out.into_inner().map_err(|error| failed(error.into_error()))?;
    file.sync_all().map_err(failed)?;
    draft.persist(target).map(drop).map_err(|error| failed(error.error))
}

/// An empty file, and the one that it is to replace. Its name starts with a dot, so a load of its
/// folder passes over it.
fn draft_for(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let old = path.try_exists()?.then(|| fs::metadata(path)).transpose()?;
    let target = match &old {
        // A rename would put a plain file in the place of a device or a pipe.
        Some(old) if !old.is_file() => return Err(io::Error::other("it is not a plain file")),
        Some(old) if old.permissions().readonly() => {
            return Err(io::Error::other("it is read-only"));
        }
        // A link is written through.
        Some(_) => fs::canonicalize(path)?,
        None => path::absolute(path)?,
    };
    let folder = target.parent().unwrap_or(&target);
    // tempfile's own files are private to their owner, whatever the umask.
    let draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok((draft, target))
}
