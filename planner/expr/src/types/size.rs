//! How large values are.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::ByteViewType;
use arrow_schema::DataType;

/// About how many bytes the array's rows would take if each had its own copy of its value. Rows may
/// share their strings, so this can be far more than its memory. It is what reading them all costs.
pub fn bytes_of(array: &dyn Array) -> usize {
    fn of_views<T: ByteViewType>(array: &dyn Array) -> usize {
        let views = array.as_byte_view::<T>();
        let long =
            if views.data_buffers().is_empty() { 0 } else { views.total_buffer_bytes_used() };
        views.views().inner().len() + long
    }

    fn of_lists(offsets: &[i32], elements: &dyn Array) -> usize {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        size_of_val(offsets) + bytes_of(&elements.slice(first, last - first))
    }

    match array.data_type() {
        DataType::Utf8View => of_views::<arrow_array::types::StringViewType>(array),
        DataType::BinaryView => of_views::<arrow_array::types::BinaryViewType>(array),
        DataType::List(_) => {
            of_lists(array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values())
        }
        DataType::Map(..) => of_lists(array.as_map().value_offsets(), array.as_map().entries()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|it| bytes_of(it)).sum(),
        DataType::FixedSizeBinary(width) => array.len() * *width as usize,
        other => array.len() * other.primitive_width().unwrap_or(1),
    }
}
