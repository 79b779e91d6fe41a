//! One Parquet file as a source. Its splits are row groups, or parts of large ones.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use itertools::Itertools;
use sigla_planner::ColumnStatistics;

use super::bytes::{self as ranges, RangeReader};
use super::cache::FooterCache;
use super::footer;
use super::group::{CHUNK_ROWS, GroupSplit, RowGroup};
use super::prune::Tested;
use super::schema::Layout;
use crate::files::chunk::{Cause, guarded};
use crate::files::disk::DiskFile;
use crate::source::{ScanRequest, Split, Splits, TableSource};
use crate::{LoadError, Result};

/// Each probe of a Bloom filter may be a false positive, so many values rule nothing out.
const PROBED_VALUES: usize = 256;

/// A Parquet file that queries read in place, on its dictionaries' codes.
///
/// It holds the footer, so a clone is cheap, and a host may keep one for as long as the file stays the
/// same. A scan skips row groups and pages by statistics, dictionaries, Bloom filters and page indexes.
#[derive(Clone)]
pub struct ParquetFile {
    path: Arc<Path>,
    reader: Arc<dyn RangeReader>,
    pub(super) layout: Arc<Layout>,
}

impl ParquetFile {
    /// Reads the footer of a file in a host's storage. Errors give `name` as its path.
    pub async fn new(name: impl Into<PathBuf>, reader: Arc<dyn RangeReader>) -> Result<Self> {
        Self::read(name.into(), reader, &FooterCache::default()).await
    }

    /// Reads the footer of a local file. A scan fails if the file has changed since.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_cached(path.as_ref(), &FooterCache::default())
    }

    pub(crate) fn open_cached(path: &Path, footers: &FooterCache) -> Result<Self> {
        let reader =
            Arc::new(DiskFile::for_ranges(path).map_err(|cause| LoadError::new(path, cause))?);
        let opening = pin!(Self::read(path.to_owned(), reader, footers));
        match opening.poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(file) => file,
            Poll::Pending => Err(LoadError::new(path, "a read of it did not finish").into()),
        }
    }

    async fn read(
        path: PathBuf,
        reader: Arc<dyn RangeReader>,
        footers: &FooterCache,
    ) -> Result<Self> {
        let footer = footer::fetch(&*reader).await;
        let layout = guarded(&path, || footers.layout(footer?))?;
        Ok(Self { path: path.into(), reader, layout })
    }
}

impl fmt::Debug for ParquetFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParquetFile").field("path", &self.path).finish_non_exhaustive()
    }
}

impl TableSource for ParquetFile {
    fn schema(&self) -> SchemaRef {
        let layout = &*self.layout;
        let encoded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into());
        let field = |(column, field): (usize, &Arc<Field>)| match layout.has_dictionary(column) {
            true => Arc::new(Field::new(field.name(), encoded.clone(), true)),
            false => field.clone(),
        };
        let fields = || layout.columns.fields().iter().enumerate().map(field).collect_vec();
        layout.schema.get_or_init(|| Arc::new(Schema::new(fields()))).clone()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.layout.rows)
    }

    fn statistics(&self, column: usize) -> ColumnStatistics {
        self.layout.statistics(column)
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        let (layout, mut tested) = (&self.layout, Vec::new());
        for column in request.tested_columns() {
            if layout.kinds.get(column).is_some_and(Option::is_some) {
                let values = request.values(column)?.filter(|it| it.len() <= PROBED_VALUES);
                let (membership, pages) = Default::default();
                tested.push(Tested { column, values, membership, pages });
            }
        }
        let groups = (0..layout.footer.num_row_groups()).map(|index| (index, &**layout));
        let mut groups = groups.collect_vec();
        request.most_promising_first(&mut groups, |(index, it), at| it.zone_maps(at).get(*index));
        Ok(Box::new(Groups {
            order: groups.into_iter().rev().map(|(index, _)| index).collect(),
            start: 0,
            left: layout.rows,
            scan: Arc::new(FileScan { file: self.clone(), request: request.clone(), tested }),
        }))
    }
}

/// What the splits of one scan share.
pub(super) struct FileScan {
    file: ParquetFile,
    pub request: ScanRequest,
    pub tested: Vec<Tested>,
}

impl FileScan {
    pub fn layout(&self) -> &Layout {
        &self.file.layout
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn size(&self) -> u64 {
        self.file.reader.size()
    }

    pub fn count(&self, name: &'static str, amount: u64) {
        self.request.count(name, amount);
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes, Cause> {
        let bytes = ranges::read(&*self.file.reader, range).await?;
        self.count("bytes_read", bytes.len() as u64);
        Ok(bytes)
    }

    pub fn prefetch(&self, group: &RowGroup) {
        let leaves = self.request.columns().iter().flat_map(|at| self.layout().leaves[*at].clone());
        self.file.reader.prefetch(&leaves.flat_map(|leaf| group.chunk_range(leaf)).collect_vec());
    }
}

struct Groups {
    scan: Arc<FileScan>,
    /// The next is the last, and is read from the row `start`.
    order: Vec<usize>,
    start: usize,
    left: usize,
}

impl Splits for Groups {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        let Some(index) = self.order.pop() else { return Poll::Ready(Ok(None)) };
        let metadata = self.scan.layout().footer.row_group(index);
        let group = RowGroup { scan: self.scan.clone(), index, rows: metadata.num_rows() as usize };
        // Near the end, jobs share a large row group, if each can go straight to its pages.
        let can_seek = metadata.columns().iter().all(|chunk| chunk.offset_index_offset().is_some());
        let most = match self.scan.request.context.threads() {
            jobs if jobs > 1 && can_seek => (self.left / jobs).max(2 * CHUNK_ROWS),
            _ => usize::MAX,
        };
        let rest = group.rows - self.start;
        let rows = self.start..self.start + rest.div_ceil((rest / most).max(1));
        (self.start, self.left) = (0, self.left.saturating_sub(rows.len()));
        if rows.end < group.rows {
            self.start = rows.end;
            self.order.push(index);
        }
        Poll::Ready(Ok(Some(Box::new(GroupSplit::new(group, rows)))))
    }

    fn backlog(&self) -> usize {
        self.left
    }
}
