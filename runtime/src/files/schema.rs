//! Schema unification: the one set of columns that holds the rows of all of a folder's files.
//!
//! Columns match by name, in any order and letter case, and a file that lacks one has NULL there.
//! Each gets the narrowest type that loses nothing. A writer must give some type to a column that is
//! all NULL, and each picks another, so where files disagree a type counts only if it has a value.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, FieldRef, Schema};
use itertools::Itertools;
use sigla_planner::types;

use super::chunk::{OpenFile, guarded, in_column};
use super::convert::convert;
use super::open::Opener;
use super::partitions::Constants;
use super::reader::Reader;
use crate::{LoadError, Result};

/// The names, with a number after each that repeats an earlier one: `v`, `v_1`, `v_2`.
pub(super) fn distinct_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let (mut taken, mut repeats) = (HashSet::new(), HashMap::new());
    let distinct = |name: &String| {
        let mut candidate = name.clone();
        while !taken.insert(candidate.to_ascii_lowercase()) {
            let count = repeats.entry(name.to_ascii_lowercase()).or_insert(0);
            *count += 1;
            candidate = format!("{name}_{count}");
        }
        candidate
    };
    names.into_iter().map(distinct).collect()
}

/// The SQL columns of a file that has these fields.
pub(super) fn of_file(fields: &[FieldRef]) -> Schema {
    let names = distinct_names(fields.iter().map(|field| field.name()));
    let columns = names.into_iter().zip(fields);
    Schema::new(columns.map(|(name, own)| types::field(name, types::of_field(own))).collect_vec())
}

/// The columns of all the files, in the order in which they first appear.
pub(super) fn unify(
    files: &[OpenFile],
    constants: &[Constants],
    opener: &Opener,
) -> Result<Schema> {
    let (mut columns, mut positions) = (Vec::new(), HashMap::new());
    let mut place = |name: &String, data_type: &DataType| {
        let position = *positions.entry(name.to_ascii_lowercase()).or_insert(columns.len());
        if position == columns.len() {
            columns.push(Column { name: name.clone(), variants: Vec::new() });
        }
        (position, columns[position].variant(&types::normalize(data_type)))
    };
    let mut places = Vec::new();
    for (file, constants) in files.iter().zip(constants) {
        opener.control.check()?;
        let schema = file.source.schema();
        let own = schema.fields().iter().map(|it| place(it.name(), it.data_type())).collect_vec();
        let fixed = constants.iter().map(|(name, value)| (place(name, value.data_type()), value));
        places.push((own, fixed.collect_vec()));
    }
    for (file, (own, fixed)) in files.iter().zip(places) {
        look_for_values(file, &own, &mut columns, opener)?;
        for ((column, variant), value) in fixed {
            columns[column].see(variant, value, &file.path)?;
        }
    }
    let fields = columns.iter().map(|column| Ok(types::field(&column.name, column.data_type()?)));
    Ok(Schema::new(fields.collect::<Result<Vec<_>, LoadError>>()?))
}

struct Column<'a> {
    name: String,
    variants: Vec<Variant<'a>>,
}

/// One of the types that the files give a column.
struct Variant<'a> {
    declared: DataType,
    /// The same, but NULL in each leaf in which no value has been seen yet.
    seen: DataType,
    /// A file that has such values.
    witness: Option<&'a Path>,
}

impl<'a> Column<'a> {
    fn variant(&mut self, declared: &DataType) -> usize {
        self.variants.iter().position(|variant| variant.declared == *declared).unwrap_or_else(
            || {
                let declared = declared.clone();
                self.variants.push(Variant { declared, seen: DataType::Null, witness: None });
                self.variants.len() - 1
            },
        )
    }

    fn needs_values(&self, variant: usize) -> bool {
        self.variants.len() > 1 && self.variants[variant].seen != self.variants[variant].declared
    }

    /// Takes note of values that a file has in one of the types.
    fn see(&mut self, variant: usize, array: &ArrayRef, path: &'a Path) -> Result<()> {
        if self.needs_values(variant) && array.logical_null_count() < array.len() {
            let Variant { declared, seen, witness } = &mut self.variants[variant];
            let convert = || convert(array, declared).map_err(|e| in_column(&self.name, e));
            let values = guarded(path, convert)?;
            *seen = supertype(seen, &filled_type(&values)).unwrap_or_else(|| declared.clone());
            *witness = Some(path);
        }
        Ok(())
    }

    fn data_type(&self) -> Result<DataType, LoadError> {
        let witnessed = self.variants.iter().filter_map(|own| Some((own, own.witness?)));
        let Some((first, first_file)) = witnessed.clone().next() else {
            let mut declared = self.variants.iter().map(|variant| variant.declared.clone());
            return Ok(declared.find(|data_type| !data_type.is_null()).unwrap_or(DataType::Null));
        };
        witnessed.clone().try_fold(DataType::Null, |so_far, (own, file)| {
            supertype(&so_far, &own.seen).ok_or_else(|| {
                let mut others = witnessed.clone();
                let clash = others.find(|(other, _)| supertype(&other.seen, &own.seen).is_none());
                let (other, other_file) = clash.unwrap_or((first, first_file));
                let [here, there] = [own, other].map(|variant| types::name(&variant.declared));
                let (name, other_file) = (&self.name, other_file.display());
                let cause =
                    format!("its column \"{name}\" is {here}, but {other_file} has {there}");
                LoadError::new(file, cause)
            })
        })
    }
}

/// Reads a file until each of its types that is in dispute has shown a value. That is mostly one
/// batch of one file for each type, and nothing where the files agree.
fn look_for_values<'a>(
    file: &'a OpenFile,
    places: &[(usize, usize)],
    columns: &mut [Column<'a>],
    opener: &Opener,
) -> Result<()> {
    let is_open =
        |at: &usize, columns: &[Column]| columns[places[*at].0].needs_values(places[*at].1);
    let disputed = (0..places.len()).filter(|at| is_open(at, columns)).collect_vec();
    if disputed.is_empty() {
        return Ok(());
    }
    let reader = Reader::new(disputed.iter().copied(), opener);
    for split in reader.splits(&*file.source)? {
        for batch in reader.batches(split?.0) {
            for (vector, at) in batch?.columns.iter().zip(&disputed) {
                let (column, variant) = places[*at];
                let array = vector.to_array(opener.config.isa.into())?;
                columns[column].see(variant, &array, &file.path)?;
            }
            if !disputed.iter().any(|at| is_open(at, columns)) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The array's type, with NULL for each part of it that has no value.
fn filled_type(array: &ArrayRef) -> DataType {
    match array.data_type() {
        _ if array.logical_null_count() == array.len() => DataType::Null,
        DataType::List(_) => types::list_type(filled_type(array.as_list::<i32>().values())),
        DataType::Map(..) => {
            let maps = array.as_map();
            types::map_type(filled_type(maps.keys()), filled_type(maps.values()))
        }
        DataType::Struct(parts) => {
            let parts = parts.iter().zip(array.as_struct().columns());
            let parts = parts.map(|(part, values)| types::field(part.name(), filled_type(values)));
            DataType::Struct(parts.collect())
        }
        leaf => leaf.clone(),
    }
}

/// The narrowest type for the values of both.
///
/// Where no type holds all that both could have, it is the one that is likely to hold what they do
/// have: `DOUBLE` with `BIGINT`, nanoseconds with microseconds. [`convert`] checks each value.
fn supertype(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let is_exact = |number: &DataType| number.is_integer() || matches!(number, Decimal128(..));
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if is_exact(a) && is_exact(b) => types::common_type(a, b).ok()?,
        (Float32, Int8 | Int16 | UInt8 | UInt16) | (Int8 | Int16 | UInt8 | UInt16, Float32) => {
            Float32
        }
        _ if [a, b].iter().all(|number| number.is_floating() || number.is_integer()) => Float64,
        (Date32, local @ Timestamp(_, None)) | (local @ Timestamp(_, None), Date32) => {
            local.clone()
        }
        (Timestamp(a, a_zone), Timestamp(b, b_zone)) if a_zone.is_some() == b_zone.is_some() => {
            Timestamp(*a.max(b), if a_zone == b_zone { a_zone.clone() } else { Some("UTC".into()) })
        }
        (Time64(a), Time64(b)) => Time64(*a.max(b)),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (List(a), List(b)) => types::list_type(supertype(a.data_type(), b.data_type())?),
        (Map(..), Map(..)) => {
            let parts = types::parts_of(a).iter().zip(types::parts_of(b));
            let (keys, values) =
                parts.map(|(a, b)| supertype(a.data_type(), b.data_type())).collect_tuple()?;
            types::map_type(keys?, values?)
        }
        (Struct(a), Struct(b)) => {
            let mut parts = a.to_vec();
            for (position, part) in b.iter().enumerate() {
                match types::position_of_part(a, position, part.name()) {
                    Some(found) => {
                        let both = supertype(parts[found].data_type(), part.data_type())?;
                        parts[found] = types::field(a[found].name(), both).into();
                    }
                    None => parts.push(part.clone()),
                }
            }
            Struct(parts.into())
        }
        _ => return None,
    })
}
