//! The types of a Parquet file's columns, where the parquet crate's own reading would lose something.
//!
//! Its Arrow reader drops the months of an `INTERVAL`, wraps an `INT96` beyond the year 2262, takes
//! an `ENUM` for bytes, and checks UTF-8 only in columns that are annotated as strings. So some
//! leaves get another annotation in the footer that it is given, and some another Arrow type.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::schema::types::ColumnDescriptor;
use sigla_planner::types;

use super::annotation::{Annotation, annotate};
use super::footer::DAMAGED;
use super::kind::PlainKind;
use super::{ORIGINAL_TYPE, interval};
use crate::files::chunk::Cause;
use crate::files::schema;
use crate::vector::ZoneMap;

/// What is needed to decode a file.
pub(super) struct Layout {
    pub footer: Arc<ParquetMetaData>,
    /// The fields to ask the decoder for.
    pub decoded: Fields,
    /// The SQL columns.
    pub columns: SchemaRef,
    /// For each column, its leaves.
    pub leaves: Vec<Range<usize>>,
    /// For each column, how the kernels decode it, if they do.
    pub kinds: Vec<Option<PlainKind>>,
    pub rows: usize,
    pub is_from_duckdb: bool,
    /// These three are made when they are first needed.
    pub zone_maps: Vec<OnceLock<Vec<ZoneMap>>>,
    pub schema: OnceLock<SchemaRef>,
    library: OnceLock<ArrowReaderMetadata>,
}

impl Layout {
    pub fn of(footer: ParquetMetaData) -> Result<Self, Cause> {
        let file = footer.file_metadata();
        let (leaves, pairs) = (file.schema_descr(), file.key_value_metadata());
        let is_from_arrow = pairs.into_iter().flatten().any(|p| p.key == ARROW_SCHEMA_META_KEY);
        let is_from_duckdb = file.created_by().is_some_and(|name| name.starts_with("DuckDB"));
        let own = parquet_to_arrow_schema(leaves, pairs)?;

        let mut annotations = Vec::new();
        let decoded = map_leaves(own.fields(), &mut |index, field| {
            let leaf = leaves.column(index);
            annotations.push(annotation(&leaf, &field, is_from_arrow));
            decoded_field(&leaf, annotations[index], field, is_from_arrow)
        });
        let columns = map_leaves(&decoded, &mut |index, field| match field.data_type() {
            _ if annotations[index] == Some(Annotation::Bytes) => {
                field.with_data_type(types::INTERVAL)
            }
            DataType::Timestamp(_, zone) if field.metadata().contains_key(ORIGINAL_TYPE) => {
                types::field(field.name(), DataType::Timestamp(TimeUnit::Second, zone.clone()))
            }
            _ if leaves.column(index).logical_type_ref() == Some(&LogicalType::Uuid) => {
                types::field(field.name(), types::UUID)
            }
            _ => field,
        });

        // The decoder cuts its batches to the footer's count of rows, which some writers leave at 0.
        let mut counts = footer.row_groups().iter().map(|group| group.num_rows());
        let rows = counts.try_fold(0_i64, |all, rows| all.checked_add(rows).filter(|_| rows >= 0));
        let rows = rows.ok_or(DAMAGED)?;
        let leaves = Arc::new(annotate(leaves, annotations)?);
        let columns = Arc::new(schema::of_file(&columns));
        let roots =
            Vec::from_iter((0..leaves.num_columns()).map(|it| leaves.get_column_root_idx(it)));
        let first_leaf = |column| roots.partition_point(|root| *root < column);
        let ranges =
            Vec::from_iter((0..decoded.len()).map(|it| first_leaf(it)..first_leaf(it + 1)));
        let kinds =
            columns.fields().iter().zip(&decoded).zip(&ranges).map(|((sql, own), range)| {
                let is_as_stored = types::normalize(own.data_type()) == *sql.data_type();
                PlainKind::of(
                    leaves.columns().get(range.start).filter(|_| is_as_stored)?,
                    sql.data_type(),
                )
            });
        let kinds = kinds.collect();
        let file = FileMetaData::new(file.version(), rows, None, None, leaves, None);
        Ok(Self {
            footer: Arc::new(ParquetMetaData::new(file, footer.into_builder().take_row_groups())),
            zone_maps: ranges.iter().map(|_| OnceLock::new()).collect(),
            leaves: ranges,
            rows: rows.try_into()?,
            schema: OnceLock::new(),
            library: OnceLock::new(),
            decoded,
            columns,
            kinds,
            is_from_duckdb,
        })
    }

    /// What the parquet crate's Arrow reader needs.
    pub fn for_library(&self) -> Result<ArrowReaderMetadata, Cause> {
        if let Some(metadata) = self.library.get() {
            return Ok(metadata.clone());
        }
        let options = ArrowReaderOptions::new().with_schema(self.library_schema());
        let metadata = ArrowReaderMetadata::try_new(self.footer.clone(), options)?;
        Ok(self.library.get_or_init(|| metadata).clone())
    }

    /// The fields that it decodes to: views for strings and bytes, and no dictionaries.
    fn library_schema(&self) -> SchemaRef {
        let fields = self.decoded.iter().map(|field| {
            let data_type = match (types::normalize(field.data_type()), field.data_type()) {
                (DataType::Utf8View, _) => DataType::Utf8View,
                (_, DataType::Binary) => DataType::BinaryView,
                (_, DataType::Dictionary(_, values)) => values.as_ref().clone(),
                _ => return field.clone(),
            };
            Arc::new(field.as_ref().clone().with_data_type(data_type))
        });
        Arc::new(Schema::new(Vec::from_iter(fields)))
    }
}

/// [`types::map_leaves`], with each leaf's number in the file.
fn map_leaves(fields: &Fields, replace: &mut dyn FnMut(usize, Field) -> Field) -> Fields {
    let mut count = 0;
    let mut numbered = |leaf| {
        count += 1;
        replace(count - 1, leaf)
    };
    fields.iter().map(|field| types::map_leaves(field, &mut numbered)).collect()
}

/// What the decoder must be told of a leaf. Only an interval is made plain bytes.
fn annotation(leaf: &ColumnDescriptor, field: &Field, is_from_arrow: bool) -> Option<Annotation> {
    match leaf.converted_type() {
        // Arrow's own intervals have signs, which only its decoder expects.
        ConvertedType::INTERVAL
            if !is_from_arrow || field.metadata().contains_key(ORIGINAL_TYPE) =>
        {
            Some(Annotation::Bytes)
        }
        ConvertedType::UTF8 => None,
        ConvertedType::ENUM => Some(Annotation::String),
        _ if field.data_type().is_string() => Some(Annotation::String),
        _ => None,
    }
}

fn decoded_field(
    leaf: &ColumnDescriptor,
    annotation: Option<Annotation>,
    field: Field,
    is_from_arrow: bool,
) -> Field {
    let data_type = match (annotation, field.data_type()) {
        (Some(Annotation::String), own) if !own.is_string() => DataType::Utf8,
        (Some(Annotation::Bytes), _) => interval::BYTES,
        // These were nanoseconds before they were written, so they fit.
        (_, DataType::Timestamp(TimeUnit::Nanosecond, _)) if is_from_arrow => return field,
        (_, DataType::Timestamp(_, zone)) if leaf.physical_type() == Physical::INT96 => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        _ => return field,
    };
    field.with_data_type(data_type)
}
