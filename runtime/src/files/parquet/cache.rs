//! Footers that have been decoded, by their bytes.
//!
//! A footer is read again for each statement, which costs far less than decoding it. So no change to a
//! file can go unnoticed, however soon it comes and whatever it does to the file's times.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::footer;
use super::schema::Layout;
use crate::files::chunk::Cause;

/// The most memory that is kept.
const CACHED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct FooterCache(Mutex<Footers>);

#[derive(Default)]
struct Footers {
    /// Each with its size.
    layouts: HashMap<Bytes, (Arc<Layout>, usize)>,
    bytes: usize,
}

impl FooterCache {
    pub(super) fn layout(&self, footer: Bytes) -> Result<Arc<Layout>, Cause> {
        if let Some((layout, _)) = self.0.lock().layouts.get(&footer) {
            return Ok(layout.clone());
        }
        let layout = Arc::new(Layout::of(footer::decode(&footer)?)?);
        let bytes = footer.len() + layout.footer.memory_size();
        if bytes <= CACHED_BYTES {
            let kept = &mut *self.0.lock();
            // Any will do. Dropping the oldest would keep none of a folder that is just too large.
            let mut others = kept.layouts.extract_if(|_, _| true);
            while kept.bytes + bytes > CACHED_BYTES
                && let Some((_, (_, size))) = others.next()
            {
                kept.bytes -= size;
            }
            drop(others);
            if kept.layouts.insert(footer, (layout.clone(), bytes)).is_none() {
                kept.bytes += bytes;
            }
        }
        Ok(layout)
    }
}

impl fmt::Debug for FooterCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FooterCache").finish_non_exhaustive()
    }
}
