//! Brings one file's batches into the unified schema, and refuses any value that would change.

use std::collections::HashMap;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;
use sigla_planner::types::{self, cast, normalize};

use super::chunk::{Cause, OpenFile, guarded, in_column};
use super::validate::validate;
use crate::Result;
use crate::exec::Control;

/// Converts the batches of one file.
pub(super) struct Converter<'a> {
    path: &'a Path,
    /// Each column of the unified schema, and where the file has it.
    columns: Vec<(&'a Field, Option<usize>)>,
}

impl<'a> Converter<'a> {
    pub fn new(file: &'a OpenFile, unified: &'a Schema) -> Self {
        let own = file.schema.fields().iter().map(|field| field.name().to_lowercase());
        let own: HashMap<_, _> = own.zip(0..).collect();
        let column = |field: &'a Field| (field, own.get(&field.name().to_lowercase()).copied());
        let columns = unified.fields().iter().map(|field| column(field)).collect();
        Self { path: file.path, columns }
    }

    /// The batch with the unified columns. One that has the right SQL type keeps its layout, so
    /// that strings keep their codes.
    pub fn batch(&self, batch: &RecordBatch, control: &Control) -> Result<RecordBatch> {
        let column = |field: &Field, position: Option<usize>| -> Result<ArrayRef, Cause> {
            let Some(array) = position.map(|position| batch.column(position)) else {
                return Ok(new_null_array(field.data_type(), batch.num_rows()));
            };
            validate(array)?;
            match normalize(array.data_type()) == *field.data_type() {
                true => Ok(array.clone()),
                false => convert(array, field.data_type()),
            }
        };
        guarded(self.path, || {
            let columns = self.columns.iter().map(|&(field, position)| {
                control.check()?;
                let array = column(field, position).map_err(|e| in_column(field.name(), e))?;
                Ok((Field::new(field.name(), array.data_type().clone(), true), array))
            });
            let (fields, arrays): (Vec<_>, _) = columns.try_collect::<_, _, Cause>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), arrays, &options)?)
        })
    }
}

/// The same values in another type.
pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Cause> {
    types::convert_leaves(array, to, &convert_leaf)
}

/// A cast, which fails by itself on overflow. One that may round is undone and compared.
pub(super) fn convert_leaf(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Cause> {
    let (from, converted) = (array.data_type(), cast(array, to)?);
    let may_round = match (from, to) {
        (DataType::Timestamp(own, _), DataType::Timestamp(unit, _)) => own > unit,
        _ => from.is_integer() && to.is_floating(),
    };
    if may_round {
        let changed = arrow_ord::cmp::distinct(array, &cast(&converted, from)?)?;
        if let Some(row) = changed.values().set_indices().next() {
            let text = cast(&array.slice(row, 1), &DataType::Utf8View)?;
            let (value, to) = (text.as_string_view().value(0), types::name(to));
            return Err(format!("{value} would be rounded as a {to}").into());
        }
    }
    Ok(converted)
}
