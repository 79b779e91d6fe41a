//! Global dictionaries, kept from one query to the next within the cache's size and the tables' budget.
//!
//! An entry serves the version that it was merged for. For a later version of the same epoch, which has
//! only gained values, it is the start of an incremental merge that reads just the new segments'
//! dictionaries. That a column has no dictionary is kept too, so that it is not tried for each query.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::budget::{Budget, Charge};
use super::encode::Merged;
use super::version::{Version, VersionId};
use crate::Result;
use crate::config::DictionaryLimits;
use crate::exec::Control;

/// The newest global dictionary of each column. The least recently used go first.
#[derive(Debug)]
pub(crate) struct DictionaryCache {
    capacity: usize,
    contents: Mutex<Contents>,
}

/// A table's id and a column's position.
type Key = (u64, usize);

#[derive(Debug, Default)]
struct Contents {
    entries: HashMap<Key, Entry>,
    bytes: usize,
    clock: u64,
}

#[derive(Clone, Debug)]
struct Entry {
    merged: Merged,
    version_id: VersionId,
    limits: DictionaryLimits,
    bytes: usize,
    last_used: u64,
    _memory: Arc<Charge>,
}

impl DictionaryCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, contents: Mutex::default() }
    }

    /// The memory that the dictionaries and their remap tables take.
    pub fn bytes(&self) -> usize {
        self.contents.lock().bytes
    }

    pub(super) fn get(
        &self,
        key: Key,
        version: &Version,
        limits: DictionaryLimits,
        budget: &Budget,
        control: &Control,
    ) -> Result<Merged> {
        let version_id = version.id;
        let cached = self.contents.lock().touch(key).filter(|entry| entry.limits == limits);
        let earlier = match cached {
            Some(entry) if entry.version_id == version_id => return Ok(entry.merged),
            // A query that began before a write must not undo the work of one that began after.
            Some(entry) if entry.version_id.number > version_id.number => {
                return version.merge(key.1, limits, None, control);
            }
            entry => entry.filter(|entry| entry.version_id.epoch == version_id.epoch),
        };
        let earlier = earlier.map(|entry| entry.merged);
        let merged = version.merge(key.1, limits, earlier.as_ref(), control)?;
        let bytes = merged.as_ref().map_or(0, |dictionary| dictionary.bytes());
        let is_charged = merged.as_ref().is_ok_and(|it| version.has_dictionary(key.1, it));

        let mut contents = self.contents.lock();
        contents.remove(key);
        if bytes <= self.capacity
            && let Ok(memory) = budget.charge(if is_charged { 0 } else { bytes })
        {
            contents.shrink_to(self.capacity - bytes);
            contents.bytes += bytes;
            let last_used = contents.clock;
            let entry = Entry {
                merged: merged.clone(),
                version_id,
                limits,
                bytes,
                last_used,
                _memory: memory.into(),
            };
            contents.entries.insert(key, entry);
        }
        Ok(merged)
    }

    pub(super) fn forget(&self, table: u64, columns: usize) {
        let mut contents = self.contents.lock();
        (0..columns).for_each(|column| contents.remove((table, column)));
    }
}

impl Contents {
    fn touch(&mut self, key: Key) -> Option<Entry> {
        self.clock += 1;
        let entry = self.entries.get_mut(&key)?;
        entry.last_used = self.clock;
        Some(entry.clone())
    }

    fn remove(&mut self, key: Key) {
        self.bytes -= self.entries.remove(&key).map_or(0, |entry| entry.bytes);
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let with_bytes = self.entries.iter().filter(|(_, entry)| entry.bytes > 0);
            let Some((key, _)) = with_bytes.min_by_key(|(_, entry)| entry.last_used) else { break };
            self.remove(*key);
        }
    }
}
