//! Dictionary arrays that are too large for the random checks to draw, and arguments that do not fit.

use std::sync::Arc;

use arrow_array::types::{Int32Type, UInt64Type};
use arrow_array::{Array, BooleanArray, DictionaryArray, Int32Array, Int64Array, NullArray};
use sigla_kernels::Isa;
use sigla_kernels::dictionary::{filter, group, join, matches, sort_to_indices};

#[test]
fn dictionaries_at_the_end_of_two_byte_codes() {
    for (isa, size) in Isa::available().flat_map(|isa| [65_535, 65_536, 65_537].map(|it| (isa, it)))
    {
        // The values descend, and the last row is NULL.
        let keys = Int32Array::from_iter((0..size).map(Some).chain([None]));
        let array =
            DictionaryArray::new(keys, Arc::new(Int32Array::from_iter_values((0..size).rev())));
        let rows = size as u32;

        let sorted = sort_to_indices(isa, &array, None, None).unwrap();
        assert!(sorted.values().iter().copied().eq((0..=rows).rev()));
        let first = sort_to_indices(isa, &array, None, Some(3)).unwrap();
        assert_eq!(first.values(), &[rows, rows - 1, rows - 2]);
        let groups = group(isa, &array, &[array.keys()]).unwrap();
        assert_eq!((groups.values.len(), groups.values.null_count()), (array.len(), 1));
        let (left, right) = join(isa, &array, &array).unwrap();
        assert!(left == right && left.values().iter().copied().eq(0..rows));
        let all = matches(isa, &array, |values| Ok(vec![true; values.len()].into())).unwrap();
        assert_eq!(
            filter(isa, &array, &all).unwrap().keys(),
            &array.keys().slice(0, size as usize)
        );
    }
}

#[test]
fn a_dictionary_beyond_32_bits_costs_only_its_rows() {
    let keys = vec![Some(1 << 39), None, Some(7)].into();
    let array = DictionaryArray::<UInt64Type>::new(keys, Arc::new(NullArray::new(1 << 40)));
    let isa = Isa::detect();
    assert_eq!(group(isa, &array, &[]).unwrap().counts.values(), &[3]);
    assert_eq!(sort_to_indices(isa, &array, None, None).unwrap().len(), 3);
    assert!(join(isa, &array, &array).unwrap().0.is_empty());
}

#[test]
fn arguments_that_do_not_fit_are_named() {
    let (isa, array) = (Isa::detect(), DictionaryArray::<Int32Type>::from_iter(["a", "b", "a"]));
    let numbers =
        DictionaryArray::new(array.keys().clone(), Arc::new(Int64Array::from(vec![1, 2])));
    let flag = BooleanArray::from(vec![true]);
    for (error, cause) in [
        (matches(isa, &array, |_| Ok(flag.clone())).err(), "2 rows and another has 1"),
        (filter(isa, &array, &flag).err(), "3 rows and another has 1"),
        (group(isa, &array, &[numbers.values()]).err(), "3 rows and another has 2"),
        (group(isa, &array, &[&array]).err(), "cannot add up values of type Dictionary"),
        (join(isa, &array, &flag).err(), "expected a dictionary array, but got Boolean"),
        (join(isa, &array, &numbers).err(), "cannot join values of type Utf8 with Int64"),
    ] {
        let message = error.unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
