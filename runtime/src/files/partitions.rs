//! Columns that are written in the names of folders, such as `year=2024`, as Hive and Spark do.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_schema::DataType;
use itertools::Itertools;
use percent_encoding::percent_decode;
use sigla_planner::types::cast;

use super::chunk::OpenFile;
use crate::exec::Control;
use crate::{LoadError, Result};

const NULL: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

/// The columns that have one value throughout a file, each with an array of that value.
pub(super) type Constants = Vec<(String, ArrayRef)>;

/// For each file, a column for each such folder between `root` and itself, unless it has one; and one
/// for its path, if that has a name.
pub(super) fn columns(
    files: &[OpenFile],
    root: Option<&Path>,
    name_column: Option<&str>,
    control: &Control,
) -> Result<Vec<Constants>> {
    let folders_of = |file| control.check().and_then(|()| Ok(folders(root, file)?));
    let folders: Vec<_> = files.iter().map(folders_of).try_collect()?;
    let all =
        folders.iter().flatten().map(|(name, value)| (name.to_ascii_lowercase(), value.as_deref()));
    let types: HashMap<_, _> =
        all.into_group_map().into_iter().map(|(name, values)| (name, data_type(values))).collect();
    let one = |value: Option<&str>| -> ArrayRef { Arc::new(StringViewArray::from(vec![value])) };
    let constants = files.iter().zip(folders).map(|(file, folders)| {
        control.check()?;
        let columns = folders.into_iter().map(|(name, value)| {
            let value = cast(&one(value.as_deref()), &types[&name.to_ascii_lowercase()])?;
            Ok((name, value))
        });
        let mut columns = columns.collect::<Result<Constants>>()?;
        if let Some(name) = name_column {
            if has_column(file, name) || types.contains_key(&name.to_ascii_lowercase()) {
                let cause = format!("it has a column \"{name}\"; give the option filename a name");
                return Err(LoadError::new(&file.path, cause).into());
            }
            columns.push((name.to_owned(), one(Some(&file.path.to_string_lossy()))));
        }
        Ok(columns)
    });
    constants.collect()
}

fn has_column(file: &OpenFile, name: &str) -> bool {
    file.source.schema().fields().iter().any(|field| field.name().eq_ignore_ascii_case(name))
}

/// Each folder's column and value.
fn folders(
    root: Option<&Path>,
    file: &OpenFile,
) -> Result<Vec<(String, Option<String>)>, LoadError> {
    let refuse = |cause: &str| LoadError::new(&file.path, cause);
    let decode = |text: &[u8]| match percent_decode(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(refuse("the name of one of its folders is not UTF-8")),
    };
    let between = root.and_then(|root| file.path.strip_prefix(root).ok()?.parent());
    let pairs = between
        .into_iter()
        .flatten()
        .filter_map(|name| name.as_encoded_bytes().splitn(2, |byte| *byte == b'=').collect_tuple());
    let mut found = Vec::<(String, _)>::new();
    for (name, value) in pairs.filter(|(name, _)| !name.is_empty()) {
        let name = decode(name)?;
        if found.iter().any(|(other, _)| other.eq_ignore_ascii_case(&name)) {
            return Err(refuse(&format!("two of its folders give a value for \"{name}\"")));
        }
        if !has_column(file, &name) {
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
