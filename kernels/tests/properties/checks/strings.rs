//! Picking, joining and compacting view arrays, beside lists of strings.

use arrow_array::builder::StringViewBuilder;
use arrow_array::{Array, StringViewArray};
use arrow_buffer::NullBuffer;
use sigla_kernels::{Isa, strings};

use super::Check;
use super::draw::{Draw, mask_of};

pub const CHECKS: &[Check] = &[picking, joining, compacting];

/// A slice of an array in several buffers, with real strings under its NULLs. The strings lie on
/// both sides of a view's 12 bytes, and many differ only in their last byte.
pub fn column(draw: &mut Draw<'_>, len: usize) -> StringViewArray {
    let (offset, distinct) = (draw.within(0..=9), draw.pick(&[1, 6, 60, 5000]));
    let mut all = StringViewBuilder::new().with_fixed_block_size(draw.pick(&[64, 1 << 16]));
    for _ in 0..offset + len {
        let number = draw.rng.usize(..distinct);
        all.append_value(match number % 6 {
            0 => "\0".repeat(number / 6 % 3),
            1 => format!("é{number}"),
            width => format!("{number:>0$}", [11, 12, 13, 40][width - 2]),
        });
    }
    let (views, buffers, _) = all.finish().into_parts();
    let nulls = draw.flag().then(|| NullBuffer::from(draw.flags(offset + len)));
    StringViewArray::new(views, buffers, nulls).slice(offset, len)
}

/// The values, once Arrow has checked the array that a kernel made without checks.
pub fn values_of(array: &StringViewArray) -> Vec<Option<&str>> {
    array.to_data().validate_full().unwrap();
    array.iter().collect()
}

fn picking(isa: Isa, draw: &mut Draw<'_>) {
    let (len, picks, mut arena) = (draw.len() / 8 + 1, draw.len() / 8, draw.arena());
    let (array, rows, scratch) = (column(draw, len), draw.column(picks, len), arena.scratch(isa));
    let expected = |rows: &[usize], valid: &[bool]| -> Vec<_> {
        rows.iter().zip(valid).map(|(row, valid)| valid.then(|| array.value(*row))).collect()
    };
    let valid = draw.flags(picks);
    let gathered =
        strings::gather(scratch, &array, rows.codes(isa), Some(valid[..].into())).unwrap();
    assert_eq!(values_of(&gathered), expected(&rows.values, &valid), "{isa}");
    assert!(
        strings::gather(scratch, &array, rows.codes(isa), Some(NullBuffer::new_null(picks + 1)))
            .is_err()
    );
    assert!(strings::gather(scratch, &array.slice(1, len - 1), rows.codes(isa), None).is_err());

    let start = draw.within(0..=len - 1);
    let mask = mask_of(&draw.flags(len - start));
    let rows: Vec<_> = mask.rows().map(|row| start + row).collect();
    let kept = strings::filter(scratch, &array, (start, &mask), None).unwrap();
    assert_eq!(values_of(&kept), expected(&rows, &vec![true; len]), "{isa}");
    assert!(
        strings::filter(scratch, &array, (draw.pick(&[start + 1, usize::MAX]), &mask), None)
            .is_err()
    );
}

fn joining(_: Isa, draw: &mut Draw<'_>) {
    let arrays = [0, 40, 300].map(|len| column(draw, len));
    let part = |_| {
        let array = &arrays[draw.rng.usize(..3)];
        let start = draw.rng.usize(..=array.len());
        array.slice(start, draw.rng.usize(..=array.len() - start))
    };
    let parts: Vec<_> = (0..6).map(part).collect();
    let parts: Vec<_> = parts.iter().take(draw.within(0..=6)).collect();
    let all = strings::concat(&parts);
    assert_eq!(values_of(&all), parts.iter().flat_map(|part| part.iter()).collect::<Vec<_>>());
    assert!(all.data_buffers().len() <= arrays.iter().map(|it| it.data_buffers().len()).sum());
    assert_eq!(values_of(&strings::with_null(&all)), all.iter().chain([None]).collect::<Vec<_>>());
}

fn compacting(_: Isa, draw: &mut Draw<'_>) {
    let len = draw.len() / 8;
    let array = column(draw, len);
    let is_long = |text: &&str| text.len() > 12;
    let all = (0..len).map(|row| array.value(row));
    assert_eq!(strings::long_bytes(&array), all.filter(is_long).map(str::len).sum::<usize>());

    let compact = strings::compact(&array);
    assert_eq!(values_of(&compact), values_of(&array));
    let held: Vec<u8> = compact.data_buffers().iter().flat_map(|it| it.to_vec()).collect();
    assert_eq!(held, array.iter().flatten().filter(is_long).collect::<String>().as_bytes());
}
