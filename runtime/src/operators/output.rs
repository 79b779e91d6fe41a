//! From a plan's batches to Arrow.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use parking_lot::Mutex;
use sigla_kernels::Scratch;
use sigla_planner::physical::Output;

use crate::exec::{Channel, Context, Layout, Query, Reservation, Stream, rows_ahead, send_all};
use crate::vector::{Batch, ByDictionary, Dictionary, Retainer, Vector};
use crate::{Error, Result};

/// This many rows of a result get their own copy of their strings. Later ones share their table's.
const SMALL_RESULT: usize = 4096;

/// The columns of a result. Strings that are still encoded become dictionary arrays.
pub(crate) fn schema(output: &[Output]) -> SchemaRef {
    let field = |Output { column, dictionary, .. }: &Output| {
        let data_type = match (&column.data_type, dictionary) {
            (DataType::Utf8View, Some(_)) => {
                DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into())
            }
            (other, _) => other.clone(),
        };
        sigla_planner::types::field(&*column.name, data_type)
    };
    Arc::new(Schema::new(output.iter().map(field).collect::<Vec<_>>()))
}

/// A query's batches on their way to its reader.
pub(crate) struct Results {
    pub channel: Arc<Channel<RecordBatch>>,
    schema: SchemaRef,
    rows: AtomicUsize,
    /// For a result that is read whole, and so counts against the budget until it is complete.
    memory: Option<Mutex<Option<Reservation>>>,
}

/// The values that one job last gave each encoded column.
#[derive(Default)]
struct LastValues(Vec<ByDictionary<ArrayRef>>);

impl Results {
    pub fn new(schema: SchemaRef, is_collected: bool, query: &Query) -> Self {
        let channel =
            Arc::new(Channel::new(if is_collected { usize::MAX } else { rows_ahead(query) }));
        Self { channel, schema, rows: 0.into(), memory: is_collected.then(Mutex::default) }
    }

    pub(super) async fn send(self: Arc<Self>, rows: Stream, context: &Context) -> Result<()> {
        let (channel, layout, own) = (self.channel.clone(), rows.layout.clone(), context.clone());
        send_all(rows, &channel, context, move |values, batch| {
            self.convert(values, batch, &layout, &own)
        })
        .await
    }

    /// The same rows, each of which will be one of the result's. If that is collected and plainly
    /// cannot fit, the query fails now, and not after it has spilled them all.
    pub(super) fn foresee(&self, rows: Stream, context: &Context) -> Stream {
        /// Memory that is in use now may be free by then, so only this part of the result must fit.
        const SHARE: usize = 4;
        if self.memory.is_none() {
            return rows;
        }
        let width = |field: &FieldRef| match field.data_type() {
            DataType::Utf8View => size_of::<u128>(),
            other => other.primitive_width().unwrap_or(1),
        };
        let width: usize = self.schema.fields().iter().map(width).sum();
        let (layout, total, own) =
            (rows.layout.clone(), Arc::new(AtomicUsize::new(0)), context.clone());
        rows.map(layout, context, move |batch, out, _| {
            let before = total.fetch_add(batch.rows * width, Relaxed);
            let bytes = before + batch.rows * width;
            if bytes.checked_ilog2() > before.checked_ilog2() && !own.could_reserve(bytes / SHARE) {
                own.reserve(bytes)?;
            }
            out.fill(batch.rows, batch.columns.iter().cloned().map(Ok))
        })
    }

    fn convert(
        &self,
        LastValues(values): &mut LastValues,
        batch: &Batch,
        layout: &Layout,
        context: &Context,
    ) -> Result<RecordBatch> {
        let (scratch, rows) =
            (context.isa.into(), self.rows.fetch_add(batch.rows, Relaxed) + batch.rows);
        let (mut arrays, mut bytes) = (Vec::with_capacity(batch.columns.len()), 0);
        for (position, (vector, field)) in batch.columns.iter().zip(layout.fields()).enumerate() {
            let array = if let DataType::Dictionary(..) = self.schema.field(position).data_type() {
                values.resize_with(batch.columns.len(), Default::default);
                bytes += batch.rows * size_of::<i32>();
                dictionary_array(scratch, vector, rows, &mut values[position])?
            } else if rows < SMALL_RESULT || self.memory.is_some() {
                let (plain, is_shared) =
                    (Vector::Plain(vector.to_array(scratch)?), rows >= SMALL_RESULT);
                let (kept, own) = Retainer::default().retain(
                    scratch,
                    &plain,
                    is_shared && field.keeps_alive(vector),
                )?;
                bytes += own;
                kept.to_array(scratch)?
            } else {
                vector.to_array(scratch)?
            };
            arrays.push(array);
        }
        if let Some(memory) = &self.memory {
            memory.lock().get_or_insert_with(|| context.reservation()).grow(bytes)?;
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}

/// A result that has had `rows` rows does not carry a dictionary that is larger than itself. Batches
/// with one dictionary get the same array of values.
fn dictionary_array(
    scratch: Scratch<'_>,
    vector: &Vector,
    rows: usize,
    last: &mut ByDictionary<ArrayRef>,
) -> Result<ArrayRef> {
    let (codes, dictionary) = match vector {
        Vector::Coded { codes, dictionary } | Vector::Keyed { codes, dictionary }
            if dictionary.len() <= rows =>
        {
            (codes.clone(), dictionary.clone())
        }
        _ => Dictionary::of_strings(
            scratch.isa,
            vector.to_array(scratch)?.as_string_view().iter(),
            usize::MAX,
        )?
        .map(|(dictionary, codes)| (codes, Arc::new(dictionary)))
        .ok_or_else(|| Error::value("a batch has too many strings for a dictionary"))?,
    };
    let no_strings = || Error::invalid_plan("an encoded column holds no strings");
    let values =
        last.get(&dictionary, || Ok(Arc::new(dictionary.strings().ok_or_else(no_strings)?)))?;
    Ok(Arc::new(codes.codes().to_dictionary(scratch, values.clone())?))
}
