//! Reads a Parquet scan's files with sigla's own reader, which never decodes a dictionary.
//!
//! The choice is made for each file, as it is opened. One that might give other rows than it does to
//! DataFusion is set aside, and DataFusion's scan reads those at the end.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use datafusion::common::ScalarValue;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::Column;
use futures::stream::{self, BoxStream, StreamExt};
use itertools::Itertools;
use sigla::{
    ColumnData, ColumnRequest, Mask, ParquetFile, Result, ScanRequest, Split, Splits, TableSource,
    ZoneMap,
};

use super::Scan;
use super::file::{File, Origin, Table};
use crate::feed::{Child, source_error};

/// How many footers are read ahead of the file that is being scanned.
const FILES_AHEAD: usize = 4;

type Opened = (ParquetFile, Arc<[Option<Origin>]>);

/// The child's rows, if it is a scan that only picks columns of local files.
///
/// From a remote store, DataFusion's few large requests beat one for each column.
pub(crate) fn scan(child: &Child, request: &ScanRequest) -> Option<Box<dyn Splits>> {
    let Scan { config, source } = Scan::of(child.plan.as_ref())?;
    let options = source.table_parquet_options();
    // Otherwise a filter above the scan tests its predicate again.
    let drops_rows = options.global.pushdown_filters && source.filter().is_some();
    let is_plain = config.object_store_url.as_str().starts_with("file:")
        && config.limit.is_none()
        && config.expr_adapter_factory.is_none()
        && options.crypto.file_decryption.is_none()
        && options.crypto.factory_id.is_none();
    if drops_rows || !is_plain {
        return None;
    }
    let columns = source.projection()?.iter().map(|it| it.expr.downcast_ref().map(Column::index));
    let table = Arc::new(Table {
        schema: source.table_schema().clone(),
        columns: columns.collect::<Option<_>>()?,
        readers: Arc::clone(source.parquet_file_reader_factory()?),
        metrics: source.metrics().clone(),
    });

    let pieces = config.file_groups.iter().flat_map(FileGroup::iter).cloned();
    let pieces = pieces.sorted_by(|a, b| (a.path(), a.range()).cmp(&(b.path(), b.range())));
    let by_path = pieces.chunk_by(|piece| piece.path().clone());
    let files = by_path.into_iter().map(|(_, pieces)| File::new(pieces.collect(), &table, request));
    let mut files = files.collect_vec();
    request.most_promising_first(&mut files, File::zone_map);

    let unopened_bytes = files.iter().map(File::bytes).sum();
    let own_request = request.clone();
    let open = move |file: File| {
        let (table, request) = (Arc::clone(&table), own_request.clone());
        async move {
            let is_needed = request.may_match(&|column| file.zone_map(column))?;
            let opened = if is_needed { file.open(&table, &request).await } else { None };
            Ok((file, is_needed, opened))
        }
    };
    let mut rest = config.clone();
    (rest.file_groups, rest.output_ordering, rest.output_partitioning) = Default::default();
    Some(Box::new(Files {
        opening: stream::iter(files).map(open).buffered(FILES_AHEAD).fuse().boxed(),
        unopened_bytes,
        current: None,
        declined: FileGroup::default(),
        rest,
        child: child.clone(),
        request: request.clone(),
    }))
}

struct Files {
    /// Each file, whether the query needs it, and how sigla reads it if it does.
    opening: BoxStream<'static, Result<(File, bool, Option<Opened>)>>,
    unopened_bytes: usize,
    current: Option<Box<dyn Splits>>,
    declined: FileGroup,
    /// The scan for those.
    rest: FileScanConfig,
    child: Child,
    request: ScanRequest,
}

impl Files {
    fn read_own(&self, (file, origins): Opened) -> Result<Box<dyn Splits>> {
        let stored = |column: usize| origins[column].as_ref().and_then(Origin::stored);
        let columns = self.request.columns().iter().filter_map(|it| stored(*it)).unique();
        let splits = file.scan(&self.request.for_part(&columns.collect_vec(), stored))?;
        self.child.own_files.add(1);
        Ok(Box::new(Renumbered { inner: splits, origins }))
    }

    fn read_declined(&mut self) -> Result<Box<dyn Splits>> {
        let partitions = self.child.context.session_config().target_partitions();
        let mut config = self.rest.clone();
        config.file_groups = std::mem::take(&mut self.declined).split_files(partitions);
        let plan = DataSourceExec::from_data_source(config);
        Child { plan, ..self.child.clone() }.execute(&self.request, None)
    }
}

impl Splits for Files {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        loop {
            if let Some(current) = &mut self.current
                && let Some(split) = ready!(current.poll_next(cx))?
            {
                return Poll::Ready(Ok(Some(split)));
            }
            self.current = None;
            let Some((file, is_needed, opened)) =
                ready!(self.opening.poll_next_unpin(cx)).transpose()?
            else {
                if self.declined.is_empty() {
                    return Poll::Ready(Ok(None));
                }
                self.current = Some(self.read_declined()?);
                continue;
            };
            self.unopened_bytes -= file.bytes();
            match opened {
                Some(opened) => self.current = Some(self.read_own(opened)?),
                None if is_needed => file.pieces.into_iter().for_each(|it| self.declined.push(it)),
                None => {}
            }
        }
    }

    /// A byte of a file that has not been opened stands for a row.
    fn backlog(&self) -> usize {
        self.current.as_ref().map_or(0, |it| it.backlog()).saturating_add(self.unopened_bytes)
    }
}

/// A file's splits, or one of them, with the scan's columns in the place of the file's.
struct Renumbered<T: ?Sized> {
    inner: Box<T>,
    origins: Arc<[Option<Origin>]>,
}

impl Splits for Renumbered<dyn Splits> {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        let renumbered =
            |inner| Box::new(Renumbered { inner, origins: Arc::clone(&self.origins) }) as _;
        Poll::Ready(Ok(ready!(self.inner.poll_next(cx))?.map(renumbered)))
    }

    fn backlog(&self) -> usize {
        self.inner.backlog()
    }
}

impl Split for Renumbered<dyn Split> {
    fn rows(&self) -> usize {
        self.inner.rows()
    }

    fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        self.inner.zone_map(self.origins[column].as_ref()?.stored()?)
    }

    fn keep_live(&self, mask: &mut Mask) {
        self.inner.keep_live(mask);
    }

    fn poll_column(
        &mut self,
        cx: &mut Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        let repeated =
            |value: &ScalarValue, rows| value.to_array_of_size(rows).map_err(source_error);
        match &self.origins[request.column] {
            Some(Origin::Stored(column)) => {
                self.inner.poll_column(cx, &request.with_column(*column))
            }
            Some(Origin::Constant(value)) => Poll::Ready(Ok(repeated(value, self.rows())?.into())),
            None => Poll::Ready(Err(sigla::Error::Misuse(
                "a scan read a column that it did not ask for",
            ))),
        }
    }

    fn poll_advance(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool>> {
        self.inner.poll_advance(cx)
    }
}
