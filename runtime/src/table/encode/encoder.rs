//! One segment, with an encoding chosen for each column.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Schema};
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::types;

use super::adopt::adopt;
use super::strings::{self, has_strings};
use super::{FEW_ROWS, extremes, integers};
use crate::Result;
use crate::exec::Threads;
use crate::table::DictionaryLimits;
use crate::vector::{Batch, Integers, Segment, SegmentColumn, Vector, ZoneMap};

/// Makes the segments of one table.
#[derive(Clone, Debug)]
pub(in crate::table) struct Encoder {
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
                match Integers::from_array(isa.into(), &array) {
                    Some(values) => integers::encode(isa, values, model)?,
                    None => Vector::Plain(without_foreign_bytes(array)?),
                }
            }
        };
        let null_count = vector.nulls(isa.into())?.map_or(0, |nulls| nulls.null_count());
        let extremes = extremes::of(&vector, data_type)?;
        if let Some(dictionary) = model.and_then(Vector::dictionary) {
            adopt(isa, &mut vector, dictionary, dictionary)?;
        }
        Ok(SegmentColumn {
            zone_map: ZoneMap { range: extremes, null_count, rows: vector.len() },
            vector,
        })
    }
}

fn concat(isa: Isa, pieces: &[&Vector]) -> Result<ArrayRef> {
    let arrays: Vec<_> = pieces.iter().map(|piece| piece.to_plain(isa.into())).try_collect()?;
    Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect_vec())?)
}

/// Views keep whole buffers alive, such as a file's pages or the strings of deleted rows.
fn without_foreign_bytes(array: ArrayRef) -> Result<ArrayRef> {
    types::convert_leaves(&array, array.data_type(), &|leaf, _| {
        Ok(match leaf.data_type() {
            DataType::Utf8View => Arc::new(leaf.as_string_view().gc()),
            DataType::BinaryView => Arc::new(leaf.as_binary_view().gc()),
            _ => leaf.clone(),
        })
    })
}
