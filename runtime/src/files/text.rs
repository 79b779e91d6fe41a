//! Reads a whole file as text, a block at a time, so that a load can stop at any block.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::Path;

use encoding_rs::{CoderResult, Encoding};

use super::chunk::Loading;
use crate::table::Charge;
use crate::{LoadError, Result};

/// A block and its decoded copy stay in the L2 cache.
const BLOCK_BYTES: usize = 1 << 17;

/// A file's text, which counts against the tables' budget.
pub(super) struct Text {
    text: String,
    memory: Charge,
}

impl Text {
    /// A byte order mark overrides the encoding that `label` names, which is UTF-8 by default.
    pub fn read(path: &Path, label: Option<&str>, loading: &Loading) -> Result<Self> {
        let refuse = |cause: String| LoadError::new(path, cause).settled_by(&["encoding"]);
        let (label, failed) = (label.unwrap_or("utf-8"), |error| LoadError::new(path, error));
        let unknown = || refuse(format!("unknown encoding {label:?}"));
        let mut decoder = Encoding::for_label(label.as_bytes()).ok_or_else(unknown)?.new_decoder();

        let file = File::open(path).map_err(failed)?;
        let mut all = Self { text: String::new(), memory: loading.budget.nothing() };
        let length = usize::try_from(file.metadata().map_err(failed)?.len()).unwrap_or(usize::MAX);
        all.grow_to(length, path, loading)?;
        let block_bytes = length.clamp(1 << 12, BLOCK_BYTES);
        let (mut file, mut decoded) =
            (BufReader::with_capacity(block_bytes, file), "\0".repeat(block_bytes));
        loop {
            loading.control.check()?;
            let block = file.fill_buf().map_err(failed)?;
            let is_last = block.is_empty();
            let (result, read, written, is_malformed) =
                decoder.decode_to_str(block, &mut decoded, is_last);
            file.consume(read);
            if is_malformed {
                return Err(refuse(format!("it is not {} text", decoder.encoding().name())).into());
            }
            if all.len() + written > all.text.capacity() {
                all.grow_to(all.len() + written + all.len() / 4, path, loading)?;
            }
            all.text.push_str(&decoded[..written]);
            if is_last && result == CoderResult::InputEmpty {
                return Ok(all);
            }
        }
    }

    fn grow_to(&mut self, bytes: usize, path: &Path, loading: &Loading) -> Result<()> {
        // The text may have to move.
        loading.budget.resize(&mut self.memory, bytes.saturating_add(self.text.capacity()))?;
        let grown = self.text.try_reserve_exact(bytes - self.text.len());
        self.memory.shrink_to(bytes);
        Ok(grown.map_err(|error| LoadError::new(path, error))?)
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
