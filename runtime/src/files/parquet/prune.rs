//! Finding the rows of a row group that a scan can skip, by dictionaries, Bloom filters and page
//! indexes. Each costs a read, so each is asked only for as long as it pays.
//!
//! An index that cannot be decoded is done without, as the rows do not depend on it.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use parquet::DecodeResult;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{
    FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, RowGroupMetaData,
};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::schema::types::{SchemaDescriptor, Type};
use sigla_kernels::decode::Word;
use sigla_planner::{Scalar, Value};

use super::column::Column;
use super::footer;
use super::group::{Pruned, RowGroup};
use super::kind::PlainKind;
use super::statistics::{dictionary_bytes, has_only_codes};
use crate::files::chunk::Cause;

/// A larger dictionary takes longer to test than a Bloom filter does.
const TESTED_DICTIONARY_BYTES: i64 = 128 << 10;
/// An index is asked in this many row groups for each one in which it skips rows, and in the first few.
const TRIES_PER_GAIN: usize = 8;

/// A column that the scan tests.
pub(super) struct Tested {
    pub column: usize,
    /// Every value that a row may have, if they are known.
    pub values: Option<Vec<Scalar>>,
    pub membership: Trial,
    pub pages: Trial,
}

/// How often an index was at hand, and how often it helped.
#[derive(Default)]
pub(super) struct Trial {
    chances: AtomicUsize,
    gains: AtomicUsize,
}

impl Trial {
    /// One that does not pay is still asked now and then, since a file's later rows may differ.
    fn is_worthwhile(&self) -> bool {
        let chances = self.chances.fetch_add(1, Relaxed);
        chances < TRIES_PER_GAIN * (self.gains.load(Relaxed) + 1) || chances.is_multiple_of(32)
    }
}

pub(super) async fn prune(group: Arc<RowGroup>, rows: Range<usize>) -> Result<Pruned, Cause> {
    let (scan, is_first) = (&group.scan, rows.start == 0);
    let skipped = |name| {
        scan.count(name, is_first.into());
        Ok(Pruned::default())
    };
    if !scan.request.may_match(&|column| group.zone_map(column))? {
        return skipped("groups_skipped_by_statistics");
    }
    let skips_pages = rows.len() < group.rows;
    let mut pruned = Pruned { live: vec![rows], skips_pages, ..Pruned::default() };
    for tested in scan.tested.iter().filter(|it| it.membership.is_worthwhile()) {
        if let Some(name) = lacks_values(&group, tested, &mut pruned).await? {
            tested.membership.gains.fetch_add(1, Relaxed);
            return skipped(name);
        }
    }
    for tested in scan.tested.iter().filter(|it| it.pages.is_worthwhile()) {
        if let Some(kept) = live_pages(&group, tested.column).await? {
            tested.pages.gains.fetch_add(1, Relaxed);
            (pruned.live, pruned.skips_pages) = (intersection(&pruned.live, &kept), true);
        }
    }
    if pruned.live.is_empty() {
        return skipped("groups_skipped_by_page_index");
    }
    for (position, column) in pruned.columns.iter_mut().filter(|_| pruned.skips_pages) {
        locations(&group, *position).await?.into_iter().for_each(|it| column.set_locations(it));
    }
    scan.count("groups_read", is_first.into());
    scan.prefetch(&group);
    Ok(pruned)
}

/// A column that knows where its pages lie, if that is of use and the file says so.
pub(super) async fn located(
    group: &Arc<RowGroup>,
    position: usize,
    skips_pages: bool,
) -> Result<Column, Cause> {
    let mut column = Column::new(group, position);
    if skips_pages && let Some(locations) = locations(group, position).await? {
        column.set_locations(locations);
    }
    Ok(column)
}

/// What shows that the row group has no value which the scan wants, if anything does.
async fn lacks_values(
    group: &Arc<RowGroup>,
    tested: &Tested,
    pruned: &mut Pruned,
) -> Result<Option<&'static str>, Cause> {
    let (scan, position) = (&group.scan, tested.column);
    let chunk = group.chunk(scan.layout().leaves[position].start);
    if has_only_codes(chunk)
        && dictionary_bytes(chunk).is_some_and(|it| it <= TESTED_DICTIONARY_BYTES)
    {
        let column = pruned.columns.entry(position).or_insert_with(|| Column::new(group, position));
        if let Some(values) = column.entries().await? {
            let admits_any = scan.request.admits_any(position, &values)?;
            return Ok((!admits_any).then_some("groups_skipped_by_dictionary"));
        }
    }
    let filter = footer::range(chunk.bloom_filter_offset(), chunk.bloom_filter_length());
    let Some((values, filter)) =
        tested.values.as_ref().zip(filter.filter(|it| it.end <= scan.size()))
    else {
        return Ok(None);
    };
    let bytes = scan.read(filter).await?;
    let Some(filter) = Sbbf::from_bytes(&bytes).ok().filter(|it| it.num_blocks() > 0) else {
        return Ok(None);
    };
    let may_have = |value: &Scalar| match (scan.layout().kinds[position], value.value()) {
        (Some(PlainKind::Integers(Word::I32)), Value::Integer(value)) => {
            filter.check(&(*value as i32))
        }
        (Some(PlainKind::Integers(Word::I64)), Value::Integer(value)) => {
            filter.check(&(*value as i64))
        }
        (Some(PlainKind::Strings), Value::String(value)) => filter.check(value.as_bytes()),
        _ => true,
    };
    Ok((!values.iter().any(may_have)).then_some("groups_skipped_by_bloom_filter"))
}

/// The rows of the column's pages that may pass, unless all may.
async fn live_pages(group: &RowGroup, column: usize) -> Result<Option<Vec<Range<usize>>>, Cause> {
    let Some(footer) = index(group, column, Index::Column).await? else { return Ok(None) };
    let Some(index) = footer.column_index().and_then(|it| it.first()?.first()) else {
        return Ok(None);
    };
    let pages = locations(group, column).await?;
    let Some(pages) = pages.filter(|pages| pages.len() as u64 == index.num_pages()) else {
        return Ok(None);
    };
    let (layout, request) = (group.scan.layout(), &group.scan.request);
    let starts = pages.iter().map(|page| page.first_row_index as usize).chain([group.rows]);
    let mut live = Vec::<Range<usize>>::new();
    for (page, (start, end)) in starts.tuple_windows().enumerate() {
        let Some(own) = lenient(|| Some(layout.of_page(column, index, page, end - start))) else {
            return Ok(None);
        };
        if request.may_match(&|at| if at == column { Some(&own) } else { group.zone_map(at) })? {
            match live.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => live.push(start..end),
            }
        }
    }
    Ok(live.first().is_none_or(|first| first.len() < group.rows).then_some(live))
}

/// Where the column's pages lie, if the file says so in a way that fits the chunk.
async fn locations(group: &RowGroup, column: usize) -> Result<Option<Arc<[PageLocation]>>, Cause> {
    let Some(footer) = index(group, column, Index::Offset).await? else { return Ok(None) };
    let chunk = group.chunk_range(group.scan.layout().leaves[column].start)?;
    let fits = |pages: &&Vec<PageLocation>| {
        pages.first().is_some_and(|first| first.first_row_index == 0)
            && pages
                .is_sorted_by(|a, b| a.first_row_index < b.first_row_index && a.offset < b.offset)
            && pages.iter().all(|page| {
                chunk.contains(&(page.offset as u64))
                    && (page.first_row_index as usize) < group.rows
            })
    };
    let pages = footer.offset_index().and_then(|it| Some(it.first()?.first()?.page_locations()));
    Ok(pages.filter(fits).map(|pages| pages[..].into()))
}

#[derive(Clone, Copy, PartialEq)]
enum Index {
    Column,
    Offset,
}

/// One index of one chunk. The parquet crate decodes indexes only into a footer, so it gets one that
/// has no other chunk.
async fn index(
    group: &RowGroup,
    column: usize,
    index: Index,
) -> Result<Option<ParquetMetaData>, Cause> {
    let (scan, layout) = (&group.scan, group.scan.layout());
    let Some(_) = layout.kinds[column] else { return Ok(None) };
    let chunk = group.chunk(layout.leaves[column].start);
    let range = match index {
        Index::Column => footer::range(chunk.column_index_offset(), chunk.column_index_length()),
        Index::Offset => footer::range(chunk.offset_index_offset(), chunk.offset_index_length()),
    };
    let Some(range) = range.filter(|range| range.end <= scan.size()) else { return Ok(None) };
    let bytes = scan.read(range.clone()).await?;
    let policy = |own| if index == own { PageIndexPolicy::Required } else { PageIndexPolicy::Skip };
    Ok(lenient(|| {
        let leaves = vec![chunk.column_descr().self_type_ptr()];
        let root = Type::group_type_builder("schema").with_fields(leaves).build().ok()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let alone = RowGroupMetaData::builder(schema.clone()).add_column_metadata(chunk.clone());
        let file = FileMetaData::new(2, 0, None, None, schema, None);
        let footer = ParquetMetaData::new(file, vec![alone.build().ok()?]);
        let mut decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(scan.size(), footer)
            .ok()?
            .with_column_index_policy(policy(Index::Column))
            .with_offset_index_policy(policy(Index::Offset));
        decoder.push_range(range, footer::is_well_formed(&bytes).then_some(bytes)?).ok()?;
        if let DecodeResult::Data(footer) = decoder.try_decode().ok()? {
            Some(footer)
        } else {
            None
        }
    }))
}

/// The parquet crate panics on an index whose lists differ in length.
fn lenient<T>(decode: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(decode)).ok().flatten()
}

fn intersection(a: &[Range<usize>], b: &[Range<usize>]) -> Vec<Range<usize>> {
    let overlaps = a.iter().flat_map(|a| {
        let later = &b[b.partition_point(|b| b.end <= a.start)..];
        let touching = later.iter().take_while(|b| b.start < a.end);
        touching.map(|b| a.start.max(b.start)..a.end.min(b.end))
    });
    overlaps.collect()
}
