//! From rows in any layout to segments.
//!
//! Loading, sealing the tail and compaction all come through here, so a dictionary holds only the
//! values of its segment's rows until [`share`] gives the segment a larger one.

mod extremes;
mod integers;
mod share;
mod strings;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Schema};
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::types;

pub(super) use self::extremes::widest;
pub(crate) use self::share::Merged;
pub(super) use self::share::{merge, share};
use crate::Result;
use crate::config::DictionaryLimits;
use crate::threads::Threads;
use crate::vector::{Batch, Integers, Segment, SegmentColumn, Vector};

/// A segment this short takes so little memory and time that it matters more to agree with its
/// neighbours' dictionary than to have narrow codes.
const FEW_ROWS: usize = 4096;

/// Makes the segments of one table.
#[derive(Clone, Debug)]
pub(super) struct Encoder {
    pub isa: Isa,
    pub schema: Arc<Schema>,
    pub limits: DictionaryLimits,
    /// A segment whose dictionaries new segments take over, where those hold their values.
    pub model: Option<Arc<Segment>>,
}

impl Encoder {
    /// One segment of the rows of all `pieces`.
    pub fn segment(&self, pieces: &[&Batch], threads: &Threads) -> Result<Segment> {
        let rows = pieces.iter().map(|piece| piece.rows).sum();
        let threads = if rows > FEW_ROWS { threads } else { &Threads::Caller };
        let columns = threads.map(0..self.schema.fields().len(), |column| {
            self.column(column, &pieces.iter().map(|piece| &piece.columns[column]).collect_vec())
        })?;
        Ok(Segment { columns, rows })
    }

    fn column(&self, column: usize, pieces: &[&Vector]) -> Result<SegmentColumn> {
        let (isa, data_type) = (self.isa, self.schema.field(column).data_type());
        let model = self.model.as_ref().map(|segment| &segment.columns[column].vector);
        let coded = match data_type {
            DataType::Utf8View => strings::encode(isa, pieces, self.limits)?,
            _ if has_strings(data_type) => strings::encode_lists(isa, pieces, self.limits)?,
            _ => None,
        };
        let mut vector = match coded {
            Some(vector) => vector,
            None => {
                let array = concat(isa, pieces)?;
                match Integers::from_array(isa, &array) {
                    Some(values) => integers::encode(isa, values, model)?,
                    None => Vector::Plain(without_foreign_bytes(array)?),
                }
            }
        };
        let null_count = vector.nulls(isa)?.map_or(0, |nulls| nulls.null_count());
        let extremes = extremes::of(&vector, data_type)?;
        if let Some(dictionary) = model.and_then(Vector::dictionary) {
            share::adopt(isa, &mut vector, dictionary, dictionary)?;
        }
        Ok(SegmentColumn { vector, extremes, null_count })
    }
}

/// Whether a column of this type holds strings or arrays of them.
pub(super) fn has_strings(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => *item.data_type() == DataType::Utf8View,
        other => *other == DataType::Utf8View,
    }
}

/// The values in the layout of their SQL type, which for strings is views.
pub(crate) fn plain(isa: Isa, vector: &Vector) -> Result<ArrayRef> {
    let array = vector.to_array(isa)?;
    if let Some(keyed) = array.as_any_dictionary_opt() {
        let values = types::cast(keyed.values(), &DataType::Utf8View)?;
        return Ok(arrow_select::take::take(&values, keyed.keys(), None)?);
    }
    match array.data_type() {
        DataType::List(item) if types::normalize(item.data_type()) == DataType::Utf8View => {
            let lists = Vector::trim_lists(&array)?;
            Vector::lists_of(&lists, plain(isa, &Vector::Plain(lists.values().clone()))?)
        }
        _ => Ok(array),
    }
}

fn concat(isa: Isa, pieces: &[&Vector]) -> Result<ArrayRef> {
    let arrays: Vec<_> = pieces.iter().map(|piece| plain(isa, piece)).try_collect()?;
    Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect_vec())?)
}

/// Views keep whole buffers alive, such as a file's pages or the strings of deleted rows.
fn without_foreign_bytes(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        other if has_strings(other) => {
            let lists = array.as_list::<i32>();
            Vector::lists_of(lists, without_foreign_bytes(lists.values().clone())?)?
        }
        _ => array,
    })
}
