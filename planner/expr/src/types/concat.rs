//! Joins arrays end to end.
//!
//! Arrow's own kernel lists every buffer of every part's strings. Parts that were cut from one array
//! each have all of its buffers, so each step would multiply the list. This one names a buffer once.
#![expect(clippy::disallowed_methods, reason = "Arrow's kernel joins the types that have no views")]

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, FieldRef};
use itertools::Itertools;
use sigla_kernels::strings;

use super::{maps_of, own_elements};

type Result<T> = std::result::Result<T, ArrowError>;

/// The parts end to end. There is at least one, and all have one type.
pub fn concat(parts: &[impl AsRef<dyn Array>]) -> Result<ArrayRef> {
    let parts = parts.iter().map(AsRef::as_ref).collect_vec();
    let data_type = parts.iter().map(|part| part.data_type()).all_equal_value().ok();
    let each = parts.iter();
    Ok(match data_type.filter(|_| parts.len() > 1) {
        Some(DataType::Utf8View) => {
            Arc::new(strings::concat(&each.map(|part| part.as_string_view()).collect_vec()))
        }
        Some(DataType::BinaryView) => {
            Arc::new(strings::concat(&each.map(|part| part.as_binary_view()).collect_vec()))
        }
        Some(DataType::List(item)) => {
            let lists = each.map(|part| part.as_list()).map(|it| (it.offsets(), &**it.values()));
            Arc::new(concat_lists(item, lists, concat_nulls(&parts))?)
        }
        Some(DataType::Map(entry, is_sorted)) => {
            let maps = each.map(|part| part.as_map()).map(|it| (it.offsets(), it.entries() as _));
            Arc::new(maps_of(concat_lists(entry, maps, concat_nulls(&parts))?, *is_sorted)?)
        }
        Some(DataType::Struct(fields)) => {
            let column =
                |at| concat(&parts.iter().map(|it| it.as_struct().column(at)).collect_vec());
            let columns = (0..fields.len()).map(column).try_collect()?;
            let (nulls, rows) = (concat_nulls(&parts), each.map(|part| part.len()).sum());
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows)?)
        }
        _ => arrow_select::concat::concat(&parts)?,
    })
}

fn concat_lists<'a>(
    item: &FieldRef,
    parts: impl Iterator<Item = (&'a OffsetBuffer<i32>, &'a dyn Array)> + Clone,
    nulls: Option<NullBuffer>,
) -> Result<ListArray> {
    let elements = parts.clone().map(|(offsets, all)| own_elements(offsets, all).1).collect_vec();
    let total = elements.iter().map(|own| own.len()).sum();
    if i32::try_from(total).is_err() {
        return Err(ArrowError::OffsetOverflowError(total));
    }
    let offsets = OffsetBuffer::from_lengths(parts.flat_map(|(offsets, _)| offsets.lengths()));
    ListArray::try_new(item.clone(), offsets, concat(&elements)?, nulls)
}

fn concat_nulls(parts: &[&dyn Array]) -> Option<NullBuffer> {
    let mut all = NullBufferBuilder::new(0);
    for part in parts {
        match part.nulls() {
            Some(nulls) => all.append_buffer(nulls),
            None => all.append_n_non_nulls(part.len()),
        }
    }
    all.finish()
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::{BinaryViewBuilder, ListBuilder, MapBuilder, StringViewBuilder};
    use arrow_data::ArrayData;
    use arrow_schema::Field;

    use super::*;

    /// Each nested layout, with 20 rows of long strings or blobs.
    fn layouts() -> Result<Vec<ArrayRef>> {
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        let mut maps = MapBuilder::new(None, StringViewBuilder::new(), BinaryViewBuilder::new());
        for row in 0..20 {
            for element in 0..row % 4 {
                let text = format!("element {element} of the row {row}");
                lists.values().append_option((element != 1).then_some(&text));
                maps.keys().append_value(&text);
                maps.values().append_value(&text);
            }
            lists.append(row % 7 != 2);
            maps.append(row % 5 != 1)?;
        }
        let (lists, maps): (ArrayRef, ArrayRef) =
            (Arc::new(lists.finish()), Arc::new(maps.finish()));
        let part = Field::new("a", lists.data_type().clone(), true);
        let structs =
            StructArray::try_new(vec![part].into(), vec![lists.clone()], maps.nulls().cloned())?;
        Ok(vec![lists, maps, Arc::new(structs)])
    }

    fn buffers(data: &ArrayData) -> usize {
        data.buffers().len() + data.child_data().iter().map(buffers).sum::<usize>()
    }

    #[test]
    fn slices_are_joined_as_arrow_joins_them_with_each_buffer_once() -> Result<()> {
        for all in layouts()? {
            let parts = [all.slice(9, 11), all.slice(4, 0), all.slice(0, 7), all.slice(2, 5)];
            let joined = concat(&parts)?;
            assert_eq!(&joined, &arrow_select::concat::concat(&parts.each_ref().map(|it| &**it))?);
            assert_eq!(buffers(&joined.to_data()), buffers(&all.to_data()));
        }
        Ok(())
    }

    #[test]
    fn parts_may_have_different_buffers_or_no_rows() -> Result<()> {
        for (one, other) in layouts()?.into_iter().zip(layouts()?) {
            let joined = concat(&[one.slice(9, 11), other.slice(0, 7), one.slice(2, 5)])?;
            assert_eq!(&joined, &concat(&[one.slice(9, 11), one.slice(0, 7), one.slice(2, 5)])?);
            assert_eq!(&concat(&[one.slice(3, 0), other.slice(20, 0)])?, &one.slice(0, 0));
        }
        Ok(())
    }
}
