//! Picks rows of an array of any layout.
//!
//! Arrow's own kernel reserves the mean length of all lists for each one that it picks. Beside one
//! very long list, or in a slice, that is many gigabytes, and the process ends. This one counts first.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, GenericListViewArray, ListArray,
    MapArray, OffsetSizeTrait, StructArray, UInt64Array, make_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, OffsetBuffer};
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, DataType, FieldRef};

type Result<T> = std::result::Result<T, ArrowError>;

/// The values at these rows, which are integers within bounds. A NULL row gives NULL.
pub fn take(values: &dyn Array, rows: &dyn Array) -> Result<ArrayRef> {
    use DataType::*;
    if !matches!(
        values.data_type(),
        List(_) | LargeList(_) | Map(..) | FixedSizeList(..) | Struct(_)
    ) {
        return arrow_select::take::take(values, rows, None);
    }
    let rows = arrow_cast::cast(rows, &UInt64)?;
    let rows = rows.as_primitive::<UInt64Type>();
    let picked = rows.iter().map(|row| row.map(u64::as_usize).filter(|row| values.is_valid(*row)));
    let picked: Vec<_> = picked.collect();
    let nulls = picked.contains(&None).then(|| picked.iter().map(Option::is_some).collect());
    Ok(match values.data_type() {
        List(item) => Arc::new(of_lists(item, values.as_list::<i32>(), &picked, nulls)?),
        LargeList(item) => Arc::new(of_lists(item, values.as_list::<i64>(), &picked, nulls)?),
        Map(entry, is_sorted) => {
            let lists = of_lists(entry, &values.as_map().clone().into(), &picked, nulls)?;
            Arc::new(maps_of(lists, *is_sorted)?)
        }
        FixedSizeList(item, length) => {
            let (lists, each) = (values.as_fixed_size_list(), *length as u64);
            let of_row = |row: Option<u64>| (0..each).map(move |at| Some(row? * each + at));
            let elements =
                take(lists.values(), &UInt64Array::from_iter(rows.iter().flat_map(of_row)))?;
            let (item, rows) = (item.clone(), rows.len());
            Arc::new(FixedSizeListArray::try_new_with_length(item, *length, elements, nulls, rows)?)
        }
        _ => {
            let (parts, columns) = (values.as_struct().fields(), values.as_struct().columns());
            let columns = columns.iter().map(|column| take(column, rows)).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(parts.clone(), columns, nulls, rows.len())?)
        }
    })
}

/// Lists of entries as the maps that they are.
pub fn maps_of(lists: ListArray, is_sorted: bool) -> Result<MapArray> {
    let (entry, offsets, entries, nulls) = lists.into_parts();
    MapArray::try_new(entry, offsets, entries.as_struct().clone(), nulls, is_sorted)
}

/// Views as lists that have their own elements.
pub(super) fn lists_of_views(
    item: &FieldRef,
    views: &GenericListViewArray<impl OffsetSizeTrait>,
) -> Result<ListArray> {
    of_spans(item, views.values(), spans_of_views(views), views.nulls().cloned())
}

/// Where each view's elements are. A NULL has none, whatever its size.
pub fn spans_of_views(
    views: &GenericListViewArray<impl OffsetSizeTrait>,
) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..views.len()).map(|row| {
        let first = views.value_offset(row).as_usize();
        if views.is_null(row) { 0..0 } else { first..first + views.value_size(row).as_usize() }
    })
}

fn of_lists<O: OffsetSizeTrait>(
    item: &FieldRef,
    lists: &GenericListArray<O>,
    picked: &[Option<usize>],
    nulls: Option<NullBuffer>,
) -> Result<GenericListArray<O>> {
    let span = |row: usize| lists.offsets()[row].as_usize()..lists.offsets()[row + 1].as_usize();
    of_spans(item, lists.values(), picked.iter().map(|row| row.map_or(0..0, span)), nulls)
}

fn of_spans<O: OffsetSizeTrait>(
    item: &FieldRef,
    elements: &dyn Array,
    spans: impl Iterator<Item = Range<usize>> + Clone,
    nulls: Option<NullBuffer>,
) -> Result<GenericListArray<O>> {
    let total = spans.clone().map(|span| span.len()).fold(0, usize::saturating_add);
    if total > O::MAX_OFFSET {
        return Err(ArrowError::OffsetOverflowError(total));
    }
    let (offsets, all) =
        (OffsetBuffer::from_lengths(spans.clone().map(|it| it.len())), elements.to_data());
    let mut own = MutableArrayData::new(vec![&all], false, total);
    for span in spans.filter(|span| !span.is_empty()) {
        own.try_extend(0, span.start, span.end)?;
    }
    GenericListArray::try_new(item.clone(), offsets, make_array(own.freeze()), nulls)
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
    use arrow_array::types::Int32Type;
    use arrow_array::{Int32Array, UInt32Array};
    use arrow_schema::Field;

    use super::*;

    /// Each layout that holds these lists.
    fn layouts(lists: ListArray) -> Result<Vec<ArrayRef>> {
        let (nulls, mut maps) = (
            lists.nulls().cloned(),
            MapBuilder::new(None, StringBuilder::new(), Int32Builder::new()),
        );
        for list in lists.iter() {
            for element in list.iter().flat_map(|list| list.as_primitive::<Int32Type>()) {
                maps.keys().append_value("key");
                maps.values().append_option(element);
            }
            maps.append(list.is_some())?;
        }
        let lists: ArrayRef = Arc::new(lists);
        let item = |data_type: &DataType| Arc::new(Field::new_list_field(data_type.clone(), true));
        let part = item(lists.data_type());
        Ok(vec![
            arrow_cast::cast(&lists, &DataType::LargeList(item(&DataType::Int32)))?,
            Arc::new(FixedSizeListArray::try_new(part.clone(), 1, lists.clone(), nulls.clone())?),
            Arc::new(StructArray::try_new([part].into(), vec![lists.clone()], nulls)?),
            Arc::new(maps.finish()),
            lists,
        ])
    }

    #[test]
    fn rows_are_picked_as_arrow_picks_them() -> Result<()> {
        let list = |len: i32| (0..len).map(move |n| (n % 5 != 3).then_some(len * 100 + n));
        let lists = (0..40).map(|row| (row % 7 != 2).then(|| list(row % 9)));
        let shuffled = (0..70).map(|n| (n % 6 != 1).then_some(n * 11 % 35)).collect();
        let picks = [vec![], vec![None], vec![Some(5), Some(5), Some(34)], shuffled];
        for values in layouts(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))? {
            for rows in picks.clone().map(Int32Array::from) {
                let values = values.slice(3, 35);
                let expected = arrow_select::take::take(&values, &rows, None)?;
                assert_eq!(&take(&values, &rows)?, &expected, "{rows:?}");
            }
        }
        Ok(())
    }

    #[test]
    fn a_long_list_that_is_not_picked_costs_nothing() -> Result<()> {
        let lists = [Some(vec![Some(1); 10_000]), Some(vec![Some(2)])];
        for values in layouts(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))? {
            let bytes = take(&values, &UInt32Array::from_value(1, 1000))?.get_array_memory_size();
            assert!(bytes < 100_000, "{bytes} bytes of {}", values.data_type());
        }
        Ok(())
    }
}
