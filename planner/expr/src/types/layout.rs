//! One Arrow layout for each SQL type.
//!
//! Arrow has many layouts for the same values: three for strings, five for lists, dictionaries and
//! runs. A plan's columns have a `DataType` and nothing else, so data that enters sigla is brought
//! into one layout, at every depth. A type is a tree of lists, maps and structs, and its other
//! types are that tree's *leaves*.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::RunEndIndexType;
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, Int32Array, ListArray, MapArray, RunArray, StructArray,
    downcast_run_array, new_null_array,
};
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{ArrowError, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, TimeUnit};

use super::take::{lists_of_views, take};
use super::{BLOB, INTERVAL, UUID, exact};
use crate::Result;

const UUID_EXTENSION: &str = "arrow.uuid";

/// A column of this type, or a part of one. It may be NULL, and a UUID has Arrow's name for that.
pub fn field(name: impl Into<String>, data_type: DataType) -> Field {
    let extension = (data_type == UUID).then_some((EXTENSION_TYPE_NAME_KEY, UUID_EXTENSION));
    let metadata = extension.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
    Field::new(name, data_type, true).with_metadata(metadata.collect())
}

/// The type of a map.
pub fn map_type(keys: DataType, values: DataType) -> DataType {
    let entry = vec![field("key", keys).with_nullable(false), field("value", values)];
    DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
}

/// The type of a list.
pub fn list_type(elements: DataType) -> DataType {
    DataType::List(Arc::new(field(Field::LIST_FIELD_DEFAULT_NAME, elements)))
}

/// A struct's parts, or a map's keys and values. Other types have none.
pub fn parts_of(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(parts) => parts,
        DataType::Map(entry, _) => parts_of(entry.data_type()),
        _ => &[],
    }
}

/// The type that a loaded column gets: one for all the layouts that Arrow has for a SQL type.
///
/// A type that sigla does not compute on can be selected, counted, tested for NULL and cast to text.
pub fn normalize(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 => Utf8View,
        FixedSizeBinary(_) if *data_type == UUID => UUID,
        Binary | LargeBinary | FixedSizeBinary(_) => BLOB,
        Dictionary(_, values) => normalize(values),
        RunEndEncoded(_, values) => normalize(values.data_type()),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            // Arrow lets the point lie outside the digits, on either side.
            let (zeros, places) = (scale.min(&0).unsigned_abs(), *scale.max(&0));
            match precision.saturating_add(zeros).max(places.unsigned_abs()) {
                digits @ ..=exact::MAX_DIGITS => Decimal128(digits, places),
                digits @ ..=DECIMAL256_MAX_PRECISION => Decimal256(digits, places),
                _ => data_type.clone(),
            }
        }
        Date64 => Date32,
        Time32(_) => Time64(TimeUnit::Microsecond),
        Interval(_) => INTERVAL,
        Float16 => Float32,
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => list_type(normalize(item.data_type())),
        Struct(parts) => Struct(
            parts.iter().map(|part| field(part.name(), normalize(part.data_type()))).collect(),
        ),
        Map(..) => match parts_of(data_type) {
            [keys, values] => map_type(normalize(keys.data_type()), normalize(values.data_type())),
            _ => data_type.clone(),
        },
        other => other.clone(),
    }
}

/// [`normalize`] for a file's column, in which 16 bytes are a UUID only if the file says so.
pub fn of_field(column: &Field) -> DataType {
    let told_apart = map_leaves(column, &mut |leaf| {
        let is_blob =
            *leaf.data_type() == UUID && leaf.extension_type_name() != Some(UUID_EXTENSION);
        if is_blob { leaf.with_data_type(BLOB) } else { leaf }
    });
    normalize(told_apart.data_type())
}

/// The field with each leaf replaced, from first to last. All else keeps its layout.
pub fn map_leaves(field: &Field, replace: &mut dyn FnMut(Field) -> Field) -> Field {
    use DataType::*;
    let mut child = |child: &FieldRef| Arc::new(map_leaves(child, replace));
    let data_type = match field.data_type() {
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        ListView(item) => ListView(child(item)),
        LargeListView(item) => LargeListView(child(item)),
        FixedSizeList(item, length) => FixedSizeList(child(item), *length),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        Struct(parts) => Struct(parts.iter().map(child).collect()),
        // These two have the metadata of their values.
        Dictionary(keys, values) => {
            let values = map_leaves(&field.clone().with_data_type(*values.clone()), replace);
            let data_type = Dictionary(keys.clone(), values.data_type().clone().into());
            return values.with_data_type(data_type);
        }
        RunEndEncoded(ends, values) => {
            let metadata = field.metadata().clone().into_iter().chain(values.metadata().clone());
            let values = Field::clone(values).with_metadata(metadata.collect());
            RunEndEncoded(ends.clone(), child(&Arc::new(values)))
        }
        _ => return replace(field.clone()),
    };
    field.clone().with_data_type(data_type)
}

/// Rebuilds an array of any layout as one of the type `to`, whose lists, maps and structs are as
/// [`normalize`] makes them. `convert` gets each leaf's values, and the type that they must have.
///
/// A struct's parts match by name, and one that the array lacks is NULL.
pub fn convert_leaves<E: From<ArrowError>>(
    array: &ArrayRef,
    to: &DataType,
    convert: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef, E>,
) -> Result<ArrayRef, E> {
    use DataType::*;
    let descend = |array: &ArrayRef, to: &DataType| convert_leaves(array, to, convert);
    let nulls = || array.nulls().cloned();
    if array.data_type() != to && array.logical_null_count() == array.len() {
        return Ok(new_null_array(to, array.len()));
    }
    // Arrow's own cast turns a NULL among a dictionary's strings into an empty one.
    if let Some((keys, values)) = keys_and_values(array)? {
        return match values.data_type().is_nested() {
            true => descend(&take(&values, &keys)?, to),
            // As views, long strings are shared by their rows.
            false => Ok(take(&descend(&values, to)?, &keys)?),
        };
    }
    Ok(match (array.data_type(), to) {
        (ListView(item), List(_)) => {
            descend(&(Arc::new(lists_of_views(item, array.as_list_view::<i32>())?) as _), to)?
        }
        (LargeListView(item), List(_)) => {
            descend(&(Arc::new(lists_of_views(item, array.as_list_view::<i64>())?) as _), to)?
        }
        (LargeList(item) | FixedSizeList(item, _), List(_)) => {
            let item = Arc::new(Field::clone(item).with_nullable(true));
            descend(&arrow_cast(array, &List(item))?, to)?
        }
        (List(_), List(item)) => {
            let lists = array.as_list::<i32>();
            let (offsets, elements) = own_elements(lists.offsets(), lists.values());
            let elements = descend(&elements, item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, elements, nulls())?)
        }
        (Map(..), Map(entry, is_sorted)) => {
            let (maps, parts) = (array.as_map(), parts_of(to));
            let (offsets, own) = own_elements(maps.offsets(), maps.entries());
            let columns = own.as_struct().columns().iter().zip(parts);
            let columns = columns.map(|(column, part)| descend(column, part.data_type()));
            let own = StructArray::try_new(parts.into(), columns.collect::<Result<_, E>>()?, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, own, nulls(), *is_sorted)?)
        }
        (Struct(own), Struct(parts)) => {
            let columns = parts.iter().enumerate().map(|(position, part)| {
                match position_of_part(own, position, part.name()) {
                    Some(found) => descend(array.as_struct().column(found), part.data_type()),
                    None => Ok(new_null_array(part.data_type(), array.len())),
                }
            });
            let columns = columns.collect::<Result<_, E>>()?;
            Arc::new(StructArray::try_new_with_length(
                parts.clone(),
                columns,
                nulls(),
                array.len(),
            )?)
        }
        _ => convert(array, to)?,
    })
}

/// The keys and the values of a dictionary array, or of a run-end array with a key for each run.
/// The values are neither, since Arrow loses the NULL keys into runs.
fn keys_and_values(array: &dyn Array) -> Result<Option<(ArrayRef, ArrayRef)>, ArrowError> {
    fn of_runs<R: RunEndIndexType>(runs: &RunArray<R>) -> (ArrayRef, ArrayRef) {
        let mut keys = vec![0; runs.len()];
        write_keys_of_runs(runs, &mut keys);
        (Arc::new(Int32Array::from(keys)), runs.values_slice())
    }

    let outer = downcast_run_array!(
        array => Some(of_runs(array)),
        _ => array.as_any_dictionary_opt().map(|it| (it.keys().slice(0, it.len()), it.values().clone()))
    );
    let Some((keys, values)) = outer else { return Ok(None) };
    Ok(Some(match keys_and_values(&values)? {
        Some((inner, values)) => (take(&inner, &keys)?, values),
        None => (keys, values),
    }))
}

/// Gives each row the position of its run in the array's `values_slice`. `keys` must be as long
/// as the array.
pub fn write_keys_of_runs<R: RunEndIndexType>(runs: &RunArray<R>, keys: &mut [i32]) {
    let mut start = 0;
    for (key, end) in (0..).zip(runs.run_ends().sliced_values()) {
        keys[start..end.as_usize()].fill(key);
        start = end.as_usize();
    }
}

/// Where a struct has the part that another has at `position`. Names may repeat, so the same
/// position is tried first, then the same spelling, and then any letter case.
pub fn position_of_part(parts: &[FieldRef], position: usize, name: &str) -> Option<usize> {
    let same_place = parts.get(position).filter(|part| part.name() == name).map(|_| position);
    same_place
        .or_else(|| parts.iter().position(|part| part.name() == name))
        .or_else(|| parts.iter().position(|part| part.name().eq_ignore_ascii_case(name)))
}

/// The array in the layout that [`normalize`] gives.
pub(super) fn normalized(array: &ArrayRef) -> Result<ArrayRef> {
    match normalize(array.data_type()) {
        normal if normal == *array.data_type() => Ok(Arc::clone(array)),
        normal => convert_leaves(array, &normal, &change_layout),
    }
}

/// Arrow's cast, for values that it does not change.
pub(super) fn change_layout(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match array.as_fixed_size_binary_opt() {
        _ if array.data_type() == to => Ok(Arc::clone(array)),
        Some(bytes) if *to == BLOB => Ok(Arc::new(bytes.iter().collect::<BinaryViewArray>())),
        _ => Ok(arrow_cast(array, to)?),
    }
}

fn arrow_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// A slice of lists still holds the elements of the whole array.
pub(crate) fn own_elements(
    offsets: &OffsetBuffer<i32>,
    all: &dyn Array,
) -> (OffsetBuffer<i32>, ArrayRef) {
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let own = match first {
        0 => offsets.clone(),
        _ => OffsetBuffer::from_lengths(offsets.lengths()),
    };
    (own, all.slice(first as usize, (last - first) as usize))
}
