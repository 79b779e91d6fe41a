//! A value is its type and a flat list of items.
//!
//! A nested value is written a level at a time: an item for each list, map or struct of that level,
//! and then all of their parts. Each row that is read takes an item, so a few bytes cannot ask for a
//! large array. Nothing is written of the rows that a value shares its Arrow buffers with.

use std::sync::Arc;
use std::vec::IntoIter;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, ListArray, MapArray, StructArray, make_array, new_empty_array,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Portable, damaged};
use crate::{Error, Result, Scalar, Value, types};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScalarForm {
    #[serde(with = "crate::serial")]
    data_type: DataType,
    /// None for NULL.
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
enum Item {
    Null,
    Boolean(bool),
    Integer(String),
    Float(#[serde(with = "crate::serial")] f64),
    String(Arc<str>),
    /// A blob, or another value in Arrow's little-endian layout.
    Bytes(Vec<u8>),
    /// A list or a map with this many elements, or a struct with this many parts.
    Parts(usize),
}

impl Portable for Scalar {
    type Form = ScalarForm;

    fn to_form(&self) -> Result<ScalarForm> {
        let mut items = Vec::new();
        match self.value() {
            Value::Null => {}
            Value::Other(array) if array.data_type().is_nested() => {
                write(array, &[Some(0)], &mut items)?
            }
            _ => items.push(item_of(self)?),
        }
        Ok(ScalarForm { data_type: self.data_type().clone(), items })
    }

    fn from_form(ScalarForm { data_type, items }: ScalarForm) -> Result<Self> {
        let mut items = items.into_iter();
        let scalar = match data_type {
            _ if items.len() == 0 => Self::null(data_type),
            _ if data_type.is_nested() => Self::from_array(&read(&data_type, 1, &mut items)?, 0)?,
            _ => leaf_of(&data_type, items.next().ok_or_else(misfit)?)?,
        };
        if items.len() == 0 { Ok(scalar) } else { Err(misfit()) }
    }
}

fn misfit() -> Error {
    damaged("a value does not fit its type")
}

fn width(data_type: &DataType) -> Option<usize> {
    if let DataType::FixedSizeBinary(width) = data_type {
        Some(*width as usize)
    } else {
        data_type.primitive_width()
    }
}

fn item_of(leaf: &Scalar) -> Result<Item> {
    Ok(match (leaf.value(), width(leaf.data_type())) {
        (Value::Null, _) => Item::Null,
        (Value::Boolean(boolean), _) => Item::Boolean(*boolean),
        (Value::Integer(integer), _) => Item::Integer(integer.to_string()),
        (Value::Float(float), _) => Item::Float(*float),
        (Value::String(text), _) => Item::String(text.clone()),
        (Value::Other(array), Some(width)) => {
            let data = array.to_data();
            Item::Bytes(data.buffers()[0][data.offset() * width..][..width].to_vec())
        }
        (Value::Other(array), None) => {
            Item::Bytes(array.as_binary_view_opt().ok_or_else(misfit)?.value(0).to_vec())
        }
    })
}

fn leaf_of(data_type: &DataType, item: Item) -> Result<Scalar> {
    let value = match item {
        Item::Null => Value::Null,
        Item::Boolean(boolean) => Value::Boolean(boolean),
        Item::Integer(digits) => Value::Integer(digits.parse().map_err(|_| misfit())?),
        Item::Float(float) => Value::Float(float),
        Item::String(text) => Value::String(text),
        Item::Bytes(bytes) if *data_type == types::BLOB => {
            Value::Other(Arc::new(BinaryViewArray::from_iter_values([bytes])))
        }
        Item::Bytes(bytes)
            if width(data_type) == Some(bytes.len()) && !types::is_integer_like(data_type) =>
        {
            let data = new_empty_array(data_type).to_data().into_builder().len(1);
            let data = data.buffers(vec![Buffer::from_vec(bytes)]).align_buffers(true);
            Value::Other(make_array(data.build()?))
        }
        Item::Bytes(_) | Item::Parts(_) => return Err(misfit()),
    };
    Scalar::new(data_type.clone(), value)
}

/// Writes these rows of the array, and NULL for each that is none.
fn write(array: &dyn Array, rows: &[Option<usize>], items: &mut Vec<Item>) -> Result<()> {
    let rows = rows.iter().map(|row| row.filter(|row| array.is_valid(*row))).collect_vec();
    let (offsets, elements): (_, &dyn Array) = match array.data_type() {
        DataType::List(_) => {
            (array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values())
        }
        DataType::Map(..) => (array.as_map().value_offsets(), array.as_map().entries()),
        DataType::Struct(parts) => {
            items.extend(
                rows.iter().map(|row| row.map_or(Item::Null, |_| Item::Parts(parts.len()))),
            );
            return array
                .as_struct()
                .columns()
                .iter()
                .try_for_each(|part| write(part, &rows, items));
        }
        DataType::Union(..) => return Err(Error::unsupported("serializing a union's value")),
        _ => {
            for row in rows {
                items.push(
                    row.map_or(Ok(Item::Null), |row| item_of(&Scalar::from_array(array, row)?))?,
                );
            }
            return Ok(());
        }
    };
    let places = |row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    items.extend(
        rows.iter().map(|row| row.map_or(Item::Null, |row| Item::Parts(places(row).len()))),
    );
    write(elements, &rows.into_iter().flatten().flat_map(places).map(Some).collect_vec(), items)
}

fn read(data_type: &DataType, rows: usize, items: &mut IntoIter<Item>) -> Result<ArrayRef> {
    if rows > items.len() {
        return Err(misfit());
    }
    let own = items.by_ref().take(rows);
    if !data_type.is_nested() {
        let leaves: Vec<_> = own.map(|item| leaf_of(data_type, item)).try_collect()?;
        return Scalar::array_of(data_type, &leaves);
    }
    let count = |item| match item {
        Item::Null => Ok(None),
        Item::Parts(count) => Ok(Some(count)),
        _ => Err(misfit()),
    };
    let counts: Vec<_> = own.map(count).try_collect()?;
    let nulls =
        counts.contains(&None).then(|| counts.iter().map(Option::is_some).collect::<NullBuffer>());
    let mut elements = |data_type| {
        let total = counts
            .iter()
            .flatten()
            .try_fold(0_i32, |sum, it| sum.checked_add((*it).try_into().ok()?));
        let elements = read(data_type, total.ok_or_else(misfit)? as usize, items)?;
        Result::<_>::Ok((
            OffsetBuffer::from_lengths(counts.iter().map(|it| it.unwrap_or(0))),
            elements,
        ))
    };
    Ok(match data_type {
        DataType::List(item) => {
            let (offsets, elements) = elements(item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, elements, nulls)?)
        }
        DataType::Map(entry, _) => {
            let (offsets, entries) = elements(entry.data_type())?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        DataType::Struct(parts) if counts.iter().flatten().all(|count| *count == parts.len()) => {
            let columns =
                parts.iter().map(|part| read(part.data_type(), rows, items)).try_collect()?;
            Arc::new(StructArray::try_new_with_length(parts.clone(), columns, nulls, rows)?)
        }
        _ => return Err(misfit()),
    })
}
