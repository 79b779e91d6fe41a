//! Columns that are written in the names of folders, such as `year=2024`, as Hive and Spark do.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringViewArray, UInt32Array};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::take::take;
use itertools::Itertools;
use percent_encoding::percent_decode;
use sigla_planner::types::cast;

use super::chunk::{Batches, Cause, Chunk, OpenFile};
use crate::exec::Control;
use crate::{LoadError, Result};

const NULL: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

/// Gives each file a column for each such folder between `root` and itself, unless it has one.
pub(super) fn add_columns<'a>(
    root: &Path,
    files: Vec<OpenFile<'a>>,
    control: &Control,
) -> Result<Vec<OpenFile<'a>>> {
    let folders_of = |file| control.check().and_then(|()| Ok(folders(root, file)?));
    let folders: Vec<_> = files.iter().map(folders_of).try_collect()?;
    let all = folders.iter().flatten().map(|(name, value)| (name.to_lowercase(), value.as_deref()));
    let types: HashMap<_, _> =
        all.into_group_map().into_iter().map(|(name, values)| (name, data_type(values))).collect();
    let widened = files.into_iter().zip(&folders).map(|(file, folders)| {
        control.check()?;
        let columns = folders.iter().map(|(name, value)| {
            let text: ArrayRef = Arc::new(StringViewArray::from(vec![value.as_deref()]));
            Ok((name.as_str(), cast(&text, &types[&name.to_lowercase()])?))
        });
        Ok(columns.collect::<Result<Vec<_>>>()?.into_iter().fold(file, with_constant))
    });
    widened.collect()
}

/// Each folder's column and value.
fn folders(root: &Path, file: &OpenFile) -> Result<Vec<(String, Option<String>)>, LoadError> {
    let refuse = |cause: &str| LoadError::new(file.path, cause);
    let decode = |text: &[u8]| match percent_decode(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(refuse("the name of one of its folders is not UTF-8")),
    };
    let between = file.path.strip_prefix(root).ok().and_then(Path::parent);
    let pairs = between
        .into_iter()
        .flatten()
        .filter_map(|name| name.as_encoded_bytes().splitn(2, |byte| *byte == b'=').collect_tuple());
    let mut found = Vec::<(String, _)>::new();
    for (name, value) in pairs.filter(|(name, _)| !name.is_empty()) {
        let name = decode(name)?;
        let is_same = |other: &str| other.to_lowercase() == name.to_lowercase();
        if found.iter().any(|(other, _)| is_same(other)) {
            return Err(refuse(&format!("two of its folders give a value for \"{name}\"")));
        }
        if !file.schema.fields().iter().any(|field| is_same(field.name())) {
            found.push((name, (value != NULL).then(|| decode(value)).transpose()?));
        }
    }
    Ok(found)
}

/// A type that gives back every value as it is written, so that `007` stays text.
fn data_type(values: Vec<Option<&str>>) -> DataType {
    let text: ArrayRef = Arc::new(StringViewArray::from(values));
    let keeps_all = |wanted: &DataType| {
        let again = cast(&text, wanted).and_then(|typed| cast(&typed, &DataType::Utf8View));
        again.is_ok_and(|again| *again == *text)
    };
    [DataType::Int64, DataType::Date32].into_iter().find(keeps_all).unwrap_or(DataType::Utf8View)
}

fn with_constant<'a>(file: OpenFile<'a>, (name, value): (&str, ArrayRef)) -> OpenFile<'a> {
    let field = Arc::new(Field::new(name, value.data_type().clone(), true));
    let widen = move |schema: &Schema| {
        Arc::new(Schema::new([&schema.fields()[..], std::slice::from_ref(&field)].concat()))
    };
    let schema = widen(&file.schema);
    let extend = move |batch: Result<RecordBatch, Cause>| -> Result<RecordBatch, Cause> {
        let (schema, mut columns, rows) = batch?.into_parts();
        columns.push(take(&value, &UInt32Array::from_value(0, rows), None)?);
        Ok(RecordBatch::try_new(widen(&schema), columns)?)
    };
    let chunks = file.chunks.into_iter().map(|Chunk { rows, open }| {
        let extend = extend.clone();
        Chunk {
            rows,
            open: Box::new(move || Ok(Box::new(open()?.map(extend.clone())) as Batches<'a>)),
        }
    });
    OpenFile { path: file.path, schema, chunks: chunks.collect() }
}
