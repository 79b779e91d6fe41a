//! Matches the columns of a folder's files.

use std::collections::HashMap;

use arrow_schema::{Field, Schema};
use sigla_planner::types::{name, normalize};

use super::chunk::OpenFile;
use crate::LoadError;

/// The columns of a table that has `file`'s rows. All of them may be NULL, whatever one file says.
pub(super) fn table_schema(file: &OpenFile) -> Schema {
    let fields = file.schema.fields().iter();
    let fields = fields.map(|field| Field::new(field.name(), normalize(field.data_type()), true));
    Schema::new(fields.collect::<Vec<_>>())
}

/// Where each of `first`'s columns is in `file`. Names match in any order and letter case.
pub(super) fn positions(first: &OpenFile, file: &OpenFile) -> Result<Vec<usize>, LoadError> {
    let differs = |here: String, there: &str| {
        LoadError::new(file.path, format!("{here}, but {} {there}", first.path.display()))
    };
    let mut unmatched = HashMap::new();
    for (position, field) in file.schema.fields().iter().enumerate() {
        if unmatched.insert(field.name().to_lowercase(), position).is_some() {
            return Err(LoadError::new(
                file.path,
                format!("it has two columns called \"{}\"", field.name()),
            ));
        }
    }

    let mut positions = Vec::new();
    for field in first.schema.fields() {
        let column = field.name();
        let Some(position) = unmatched.remove(&column.to_lowercase()) else {
            return Err(differs(format!("it has no column \"{column}\""), "has"));
        };
        let [here, there] = [file.schema.field(position), field].map(|f| normalize(f.data_type()));
        if here != there {
            let here = format!("its column \"{column}\" is {}", name(&here));
            return Err(differs(here, &format!("has {}", name(&there))));
        }
        positions.push(position);
    }
    match unmatched.into_values().min().map(|extra| file.schema.field(extra).name()) {
        Some(column) => Err(differs(format!("it has a column \"{column}\""), "has not")),
        None => Ok(positions),
    }
}
