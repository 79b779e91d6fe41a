//! One version of a table, which gives queries snapshot isolation.
//!
//! This is multi-version concurrency control by copy-on-write. A segment never changes, and a write
//! copies a mask of live rows before it changes one that a version holds. So a version is only a list
//! of references, a query reads it with no lock, and rows are freed when the last version drops them.
//!
//! A write makes no version: the first scan after it does. The tail's encoding and each column's
//! summary are computed when they are first asked for, and serve every query on that version.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use sigla_planner::{Sample, Scalar};

use super::encode::{self, Encoder, Merged};
use super::segment::{LiveSegment, SegmentColumn};
use super::store::{RowId, Store, Tail};
use crate::Result;
use crate::config::DictionaryLimits;
use crate::exec::{Control, Threads};
use crate::source::merge_min_max;
use crate::vector::Dictionary;

/// Tells the versions of one table apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct VersionId {
    /// Grows with every change.
    pub number: u64,
    /// Grows when deleted rows are dropped. Until then, a column's values are only added to.
    pub epoch: u64,
}

/// Rows that no write changes.
#[derive(Debug)]
pub(crate) struct Version {
    pub id: VersionId,
    /// How many rows are not deleted.
    pub rows: usize,
    /// The id of the first row of each of its [segments](Self::segments).
    pub(super) first_ids: Vec<RowId>,
    sealed: Vec<LiveSegment>,
    tail: Tail,
    encoder: Encoder,
    encoded_tail: OnceLock<LiveSegment>,
    summaries: Vec<OnceLock<Summary>>,
}

/// What the segments' metadata says of one column. Deleted rows count.
#[derive(Debug)]
pub(crate) struct Summary {
    pub min_max: Option<(Scalar, Scalar)>,
    pub nulls: usize,
    /// No more values than this are distinct.
    pub most_distinct: usize,
    sample: OnceLock<Option<Arc<Sample>>>,
}

impl Version {
    pub(super) fn new(id: VersionId, store: &Store, encoder: Encoder) -> Self {
        let sealed_rows: usize = store.segments().map(|sealed| sealed.size.rows).sum();
        Self {
            id,
            rows: sealed_rows + store.tail().live_rows(),
            sealed: store.segments().map(|sealed| sealed.rows.clone()).collect(),
            first_ids: store.first_ids(),
            tail: store.tail().clone(),
            summaries: encoder.schema.fields().iter().map(|_| OnceLock::new()).collect(),
            encoder,
            encoded_tail: OnceLock::new(),
        }
    }

    /// The segments, of which the tail is the last.
    pub fn segments(&self) -> Result<impl Iterator<Item = &LiveSegment> + Clone> {
        if self.encoded_tail.get().is_none() && self.tail.rows() > 0 {
            let (pieces, control) = (self.tail.batches(), &Control::default());
            let segment = Arc::new(self.encoder.segment(&pieces, &Threads::Caller, control)?);
            self.encoded_tail.get_or_init(|| LiveSegment { segment, live: self.tail.live() });
        }
        Ok(self.sealed.iter().chain(self.encoded_tail.get()))
    }

    fn column(&self, column: usize) -> Result<impl Iterator<Item = &SegmentColumn> + Clone> {
        Ok(self.segments()?.map(move |rows| &rows.segment.columns[column]))
    }

    pub fn summary(&self, column: usize) -> Result<&Summary> {
        let parts = self.column(column)?;
        Ok(self.summaries[column].get_or_init(|| {
            let vectors = parts.clone().map(|part| &part.vector);
            let plain = vectors.clone().filter(|vector| vector.dictionary().is_none());
            let dictionaries = vectors.filter_map(|vector| vector.dictionary());
            let dictionaries = dictionaries.unique_by(|dictionary| Arc::as_ptr(dictionary));
            let most_distinct = plain.map(|vector| vector.len()).sum::<usize>()
                + dictionaries.map(|dictionary| dictionary.len()).sum::<usize>();
            Summary {
                min_max: merge_min_max(
                    parts.clone().filter_map(|part| part.zone_map.range.as_ref()),
                ),
                nulls: parts.filter_map(|part| part.zone_map.null_count).sum(),
                most_distinct,
                sample: OnceLock::new(),
            }
        }))
    }

    /// Nested values have none, since they may be of any size.
    pub fn sample(&self, column: usize) -> Option<Arc<Sample>> {
        self.encoder.schema.fields().get(column).filter(|it| !it.data_type().is_nested())?;
        let take = || {
            let parts = self.column(column).ok()?.map(|part| &part.vector).collect_vec();
            super::sample::of(&parts, self.encoder.isa).ok().map(Arc::new)
        };
        self.summary(column).ok()?.sample.get_or_init(take).clone()
    }

    /// See [`encode::merge`].
    pub(super) fn merge(
        &self,
        column: usize,
        limits: DictionaryLimits,
        earlier: Option<&Merged>,
        control: &Control,
    ) -> Result<Merged> {
        let vectors = self.column(column)?.map(|part| &part.vector).collect_vec();
        let data_type = self.encoder.schema.field(column).data_type();
        encode::merge(self.encoder.isa, data_type, &vectors, limits, earlier, control)
    }

    /// Whether some segment has this very dictionary.
    pub(super) fn has_dictionary(&self, column: usize, dictionary: &Arc<Dictionary>) -> bool {
        let is_it = |own: &Arc<Dictionary>| Arc::ptr_eq(own, dictionary);
        self.column(column)
            .is_ok_and(|mut all| all.any(|it| it.vector.dictionary().is_some_and(is_it)))
    }
}
