//! Writes Arrow IPC that holds the bytes of its own rows and no others.
//!
//! IPC writes an array's buffers as they are, and those hold more than its values: the strings that
//! views once pointed to, a dictionary's unused entries, whatever lies under a NULL, and the bits
//! after a slice's last row. Any of that may be a row that the query left out. So each array is
//! copied first, at every depth, from its values alone.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::GenericByteViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{ByteViewType, Int32Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, DictionaryArray, GenericByteViewArray, RecordBatch,
    RecordBatchOptions, make_array,
};
use arrow_buffer::BooleanBuffer;
use arrow_data::transform::MutableArrayData;
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{ArrowError, DataType, FieldRef, Schema, SchemaRef};
use arrow_select::dictionary::garbage_collect_any_dictionary;
use arrow_select::filter::filter;
use itertools::Itertools;
use sigla_kernels::aggregate::Groups;
use sigla_kernels::filter::remap;
use sigla_kernels::{CodeBuffer, Codes, Isa};
use sigla_planner::types;

use super::unwritable;
use crate::Result;
use crate::exec::Threads;
use crate::files::convert::convert;
use crate::files::validate::validate;

/// A shorter batch is copied sooner than another thread wakes.
const SHARED_ROWS: usize = 1024;

type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

/// Each batch is flushed, for a reader at the other end of a pipe.
pub(super) fn write_stream(
    out: &mut dyn Write,
    schema: &SchemaRef,
    batches: Batches,
    isa: Isa,
    threads: &Threads,
) -> Result<()> {
    let mut writer = StreamWriter::try_new(out, schema)?;
    for batch in batches {
        writer.write(&prepared(&batch?, schema, isa, threads)?)?;
        writer.flush()?;
    }
    Ok(writer.finish()?)
}

/// A file has one dictionary for all its batches, so columns that have one are written plain.
pub(super) fn write_file(
    out: &mut dyn Write,
    schema: &Schema,
    batches: Batches,
    isa: Isa,
    threads: &Threads,
) -> Result<()> {
    let plain = |field: &FieldRef| {
        let alone = Schema::new([field.clone()]);
        let mut parts = alone.flattened_fields().into_iter().map(|part| part.data_type());
        match parts.any(|part| matches!(part, DataType::Dictionary(..))) {
            true => Arc::new(types::field(field.name(), types::of_field(field))),
            false => field.clone(),
        }
    };
    let fields = schema.fields().iter().map(plain).collect_vec();
    let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
    let mut writer = FileWriter::try_new(out, &schema)?;
    for batch in batches {
        writer.write(&prepared(&batch?, &schema, isa, threads)?)?;
    }
    Ok(writer.finish()?)
}

fn prepared(
    batch: &RecordBatch,
    schema: &SchemaRef,
    isa: Isa,
    threads: &Threads,
) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let threads = if batch.num_rows() < SHARED_ROWS { &Threads::Caller } else { threads };
    let columns = threads.map_with_caller(columns, |(array, field)| {
        let failed = |cause| unwritable(field, cause);
        let array = match array.data_type() == field.data_type() {
            true => compacted(isa, array)?,
            false => compacted(isa, &convert(array, field.data_type()).map_err(failed)?)?,
        };
        validate(&array).map_err(failed).map(|()| array)
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns?, &options)?)
}

/// An equal array, in new buffers that have nothing but its values and zeros.
fn compacted(isa: Isa, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if let Some(encoded) = array.as_dictionary_opt() {
        return compacted_keys(isa, encoded)
            .map_err(|error| ArrowError::ExternalError(error.into()));
    }
    let array = match array.as_any_dictionary_opt() {
        Some(encoded) => &garbage_collect_any_dictionary(encoded)?,
        None => array,
    };
    let (data, rows) = (array.to_data(), array.len());
    let mut copy = MutableArrayData::new(vec![&data], data.null_count() > 0, rows);
    let valid = data.nulls().map_or(vec![(0, rows)], |nulls| nulls.valid_slices().collect());
    for (start, end) in valid.into_iter().chain([(rows, rows)]) {
        if start > copy.len() {
            copy.try_extend_nulls(start - copy.len())?;
        }
        if end > start {
            copy.try_extend(0, start, end)?;
        }
    }
    let copy = copy.freeze();
    Ok(match copy.data_type() {
        DataType::Utf8View => compacted_views(make_array(copy).as_string_view()),
        DataType::BinaryView => compacted_views(make_array(copy).as_binary_view()),
        _ if copy.child_data().is_empty() => make_array(copy),
        _ => {
            let child = |data: &_| Ok(compacted(isa, &make_array(Clone::clone(data)))?.to_data());
            let children = copy.child_data().iter().map(child).try_collect::<_, _, ArrowError>()?;
            make_array(copy.into_builder().child_data(children).build()?)
        }
    })
}

/// The same for the dictionary arrays of results, whose keys Arrow would check three times over.
fn compacted_keys(isa: Isa, encoded: &DictionaryArray<Int32Type>) -> Result<ArrayRef> {
    let len = encoded.values().len();
    let codes = CodeBuffer::of_keys(isa.into(), encoded.keys().values(), encoded.nulls(), len)?;
    let mut counts = vec![0; len + 1];
    Groups::new(isa, codes.codes()).count(&mut counts)?;
    let used = BooleanBuffer::collect_bool(len, |code| counts[code] > 0);
    let values = compacted(isa, &filter(encoded.values(), &BooleanArray::from(used))?)?;
    // Each count becomes the number of used values before it, and so NULL's becomes the last code.
    let mut before = 0;
    for count in &mut counts {
        before += u32::from(std::mem::replace(count, before) > 0);
    }
    let codes = remap(isa, Codes::new(isa, &counts[..], values.len() + 1)?, codes.codes())?;
    Ok(Arc::new(codes.codes().to_dictionary(isa.into(), values)?))
}

fn compacted_views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
    let held: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
    if views.total_buffer_bytes_used() <= held {
        return Arc::new(views.gc());
    }
    // Rows share their strings, and a copy for each could be thousands of times as large.
    let mut copy =
        GenericByteViewBuilder::<T>::with_capacity(views.len()).with_deduplicate_strings();
    copy.extend(views);
    Arc::new(copy.finish())
}
