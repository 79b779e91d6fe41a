//! Asks DataFusion's Parquet scan for dictionary arrays, for the files that sigla's own
//! [`reader`] leaves to it.
//!
//! The scan decodes a column to the type that the file's own Arrow schema gives it, and only then
//! casts that to the table's type. So both are changed: the table's schema in the plan, and each
//! file's as its footer is read.

mod file;
pub(crate) mod reader;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::{
    CachedParquetMetaData, DFParquetMetadata,
};
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileScanConfigBuilder, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::{
    ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema,
};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, PageIndexPolicy, ParquetMetaData,
    ParquetMetaDataBuilder,
};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::BoxFuture;

/// A scan of Parquet files.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'p> {
    config: &'p FileScanConfig,
    source: &'p ParquetSource,
}

impl<'p> Scan<'p> {
    pub fn of(node: &'p dyn ExecutionPlan) -> Option<Self> {
        let (config, source) = node.downcast_ref::<DataSourceExec>()?.downcast_to_file_source()?;
        Some(Self { config, source })
    }

    /// Any one of these stands for all. A file that is unlike it is still read correctly.
    fn files(self) -> impl Iterator<Item = &'p PartitionedFile> {
        self.config.file_groups.iter().flat_map(|group| group.iter())
    }

    /// Brings one file's footer into the cache, where the scan will find it too.
    pub async fn fetch_footer(self, runtime: &RuntimeEnv) -> Result<()> {
        let Some(file) = self.files().next() else { return Ok(()) };
        let store = runtime.object_store(&self.config.object_store_url)?;
        DFParquetMetadata::new(&store, &file.object_meta)
            .with_file_metadata_cache(Some(runtime.cache_manager.get_file_metadata_cache()))
            .with_page_index_policy(Some(PageIndexPolicy::Skip))
            .fetch_metadata()
            .await?;
        Ok(())
    }

    /// The same scan, with dictionary arrays for the strings that are stored as codes. There is
    /// none if no column is, or if no file's footer is in the cache to say so.
    pub fn with_dictionaries(self, runtime: &RuntimeEnv) -> Option<Arc<dyn ExecutionPlan>> {
        let cache = runtime.cache_manager.get_file_metadata_cache();
        let cached =
            self.files().find_map(|file| cache.get(&file.object_meta.location))?.file_metadata;
        let footer = cached.as_any().downcast_ref::<CachedParquetMetaData>()?.parquet_metadata();

        let fields = self.config.file_schema().fields();
        let passed_on = self.source.projection()?.iter().filter_map(|it| it.expr.downcast_ref());
        let names: Arc<[String]> = passed_on
            .filter_map(|column: &Column| fields.get(column.index()))
            .filter(|field| field.data_type().is_string() && is_stored_as_codes(footer, field))
            .map(|field| field.name().clone())
            .collect();
        if names.is_empty() {
            return None;
        }
        let source = self.source_with(names)?;
        let config = FileScanConfigBuilder::from(self.config.clone()).with_source(source).build();
        Some(DataSourceExec::from_data_source(config))
    }

    fn source_with(self, names: Arc<[String]>) -> Option<Arc<dyn FileSource>> {
        let old = self.source.table_schema();
        let schema = TableSchema::builder(Arc::new(encoded(old.file_schema(), &names)))
            .with_table_partition_cols(old.table_partition_cols().clone())
            .with_virtual_columns(old.virtual_columns().clone())
            .build();
        // The scan's own expressions were typed for plain strings, and go on reading those.
        let as_before = |expr: PhysicalExprRef| {
            let cast = expr.transform_up(|node| {
                let field =
                    node.downcast_ref().map(|it: &Column| old.table_schema().field(it.index()));
                Ok(match field.filter(|field| names.contains(field.name())) {
                    Some(field) => Transformed::yes(Arc::new(CastExpr::new(
                        node,
                        field.data_type().clone(),
                        None,
                    )) as _),
                    None => Transformed::no(node),
                })
            });
            cast.map(|cast| cast.data)
        };
        let projection = self.source.projection()?.clone();
        let projection = projection
            .try_map_exprs(|expr| if expr.is::<Column>() { Ok(expr) } else { as_before(expr) });

        let inner = Arc::clone(self.source.parquet_file_reader_factory()?);
        let mut source = ParquetSource::new(schema)
            .with_table_parquet_options(self.source.table_parquet_options().clone())
            .with_parquet_file_reader_factory(Arc::new(Readers {
                inner,
                names: Arc::clone(&names),
            }));
        if let Some(hint) = self.source.table_parquet_options().global.metadata_size_hint {
            source = source.with_metadata_size_hint(hint);
        }
        if let Some(predicate) = self.source.filter() {
            source = source.with_predicate(as_before(predicate).ok()?);
        }
        source.try_pushdown_projection(&projection.ok()?).ok()?
    }
}

/// A writer gives up on a dictionary that grows large, and not every footer says where it did.
/// But a plain string takes four bytes for its length alone, so a smaller chunk holds codes.
fn is_stored_as_codes(footer: &ParquetMetaData, field: &Field) -> bool {
    const HEADER_BYTES: i64 = 1024;
    let holds_codes = |chunk: &ColumnChunkMetaData| {
        let plain_bytes = chunk.num_values().saturating_mul(4).saturating_add(HEADER_BYTES);
        chunk.dictionary_page_offset().is_some() && chunk.uncompressed_size() < plain_bytes
    };
    let leaves = footer.file_metadata().schema_descr().columns();
    let leaf = leaves.iter().position(|leaf| leaf.path().parts() == [field.name().as_str()]);
    leaf.is_some_and(|leaf| {
        let groups = footer.row_groups().iter();
        let coded = groups.filter(|group| group.columns().get(leaf).is_some_and(holds_codes));
        // The last group is often short, with too few rows to pay for its dictionary.
        2 * coded.count() >= footer.num_row_groups()
    })
}

/// The schema in which those of `names` that are strings are dictionaries.
fn encoded(schema: &Schema, names: &[String]) -> Schema {
    let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    let fields = schema.fields().iter().map(|field| {
        if field.data_type().is_string() && names.contains(field.name()) {
            return Arc::new(Field::clone(field).with_data_type(dictionary.clone()));
        }
        Arc::clone(field)
    });
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone())
}

/// The footer of the same file, had its writer been given the columns `names` as dictionaries.
fn encoded_footer(footer: &ParquetMetaData, names: &[String]) -> ParquetResult<ParquetMetaData> {
    let file = footer.file_metadata();
    let schema = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())?;
    let mut pairs = file.key_value_metadata().cloned().unwrap_or_default();
    pairs.retain(|pair| pair.key != ARROW_SCHEMA_META_KEY);
    let schema = encode_arrow_schema(&encoded(&schema, names));
    pairs.push(KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), schema));
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(str::to_owned),
        Some(pairs),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaDataBuilder::new(file)
        .set_row_groups(footer.row_groups().to_vec())
        .set_column_index(footer.column_index().cloned())
        .set_offset_index(footer.offset_index().cloned())
        .build())
}

#[derive(Debug)]
struct Readers {
    inner: Arc<dyn ParquetFileReaderFactory>,
    names: Arc<[String]>,
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        metadata_size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let inner = self.inner.create_reader(partition, file, metadata_size_hint, metrics)?;
        Ok(Box::new(Reader { inner, names: Arc::clone(&self.names) }))
    }
}

struct Reader {
    inner: Box<dyn AsyncFileReader + Send>,
    names: Arc<[String]>,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.inner.get_bytes(range)
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.inner.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        async move {
            let footer = self.inner.get_metadata(options).await?;
            Ok(Arc::new(encoded_footer(&footer, &self.names)?))
        }
        .boxed()
    }
}
