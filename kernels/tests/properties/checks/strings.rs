//! The kernels on view arrays, beside lists of strings.

use std::cmp::Ordering;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{Array, StringViewArray};
use arrow_buffer::NullBuffer;
use sigla_kernels::filter::Comparison;
use sigla_kernels::strings::Storage;
use sigla_kernels::{Isa, strings};

use super::Check;
use super::draw::{Draw, check_keeps, mask_of};

pub const CHECKS: &[Check] =
    &[picking, joining, compacting, searching, comparing, measuring, cutting, competing, writing];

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

/// Text of a few letters, which often spells a needle within a string or across two. The strings lie
/// in their buffers in order, with gaps, or in no order.
pub fn texts(draw: &mut Draw<'_>, len: usize) -> StringViewArray {
    let (longest, letters) = (draw.pick(&[4, 14, 70, 300]), draw.pick(&[2, 4, 7]));
    let mut all = StringViewBuilder::new().with_fixed_block_size(draw.pick(&[1024, 1 << 16]));
    for _ in 0..2 * len {
        let chars = draw.rng.usize(..=longest);
        all.append_value(text(draw, chars, letters));
    }
    let (views, buffers, _) = all.finish().into_parts();
    let mut views: Vec<_> = views.iter().copied().step_by(draw.pick(&[1, 2])).take(len).collect();
    if draw.within(0..=3) == 0 {
        draw.rng.shuffle(&mut views);
    }
    let nulls = draw.flag().then(|| NullBuffer::from(draw.flags(len)));
    StringViewArray::new(views.into(), buffers, nulls)
}

fn text(draw: &mut Draw<'_>, chars: usize, letters: usize) -> String {
    (0..chars)
        .map(|_| ['a', '/', '\0', 'é', 'b', '€', '\u{10FFFF}'][draw.rng.usize(..letters)])
        .collect()
}

/// Some characters of one of the strings, or any.
fn needle(draw: &mut Draw<'_>, array: &StringViewArray) -> String {
    let (start, chars) =
        (draw.pick(&[0, 0, 1, 5]), draw.pick(&[0, 1, 2, 3, 5, 12, 13, 64, 65, 400]));
    match array.is_empty() || draw.within(0..=3) == 0 {
        true => text(draw, chars.min(6), 4),
        false => {
            array.value(draw.rng.usize(..array.len())).chars().skip(start).take(chars).collect()
        }
    }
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
    let kept = strings::filter(scratch, &array, start, &mask, None).unwrap();
    assert_eq!(values_of(&kept), expected(&rows, &vec![true; len]), "{isa}");
    assert!(
        strings::filter(scratch, &array, draw.pick(&[start + 1, usize::MAX]), &mask, None).is_err()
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

    let compact = strings::gc(&array);
    assert_eq!(values_of(&compact), values_of(&array));
    let held: Vec<u8> = compact.data_buffers().iter().flat_map(|it| it.to_vec()).collect();
    assert_eq!(held, array.iter().flatten().filter(is_long).collect::<String>().as_bytes());
}

fn searching(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len() / 8;
    let array = texts(draw, len);
    let needle = needle(draw, &array);
    let expected = (0..len).map(|row| array.value(row).contains(&needle)).collect();
    assert_eq!(strings::contains(isa, &array, needle.as_bytes()), expected, "{isa} {needle:?}");
}

fn comparing(isa: Isa, draw: &mut Draw<'_>) {
    use Comparison::*;
    let len = draw.len() / 8;
    let array = if draw.flag() { texts(draw, len) } else { column(draw, len) };
    let constant = needle(draw, &array);
    let comparisons = [
        (Equal, Ordering::is_eq as fn(_) -> _),
        (NotEqual, Ordering::is_ne),
        (Less, Ordering::is_lt),
        (LessOrEqual, Ordering::is_le),
        (Greater, Ordering::is_gt),
        (GreaterOrEqual, Ordering::is_ge),
    ];
    let (comparison, holds) = draw.pick(&comparisons);
    let kernel =
        |mask: &mut _| strings::keep_compared(isa, comparison, &array, constant.as_bytes(), mask);
    check_keeps(isa, draw, len, kernel, |row| holds(array.value(row).cmp(&constant)));
}

fn measuring(isa: Isa, draw: &mut Draw<'_>) {
    let (len, mut arena) = (draw.len() / 8, draw.arena());
    let array = texts(draw, len);
    let expected: Vec<_> = (0..len).map(|row| array.value(row).chars().count() as i64).collect();
    assert_eq!(strings::char_lengths(arena.scratch(isa), &array)[..], expected, "{isa}");
}

fn cutting(isa: Isa, draw: &mut Draw<'_>) {
    let (len, mut arena) = (draw.len() / 8, draw.arena());
    let (array, index, scratch) = (texts(draw, len), draw.pick(&[0, 1, 2, 30]), arena.scratch(isa));
    let separator = draw.pick(&['/', '\0', 'b']);
    let fields = strings::field(scratch, &array, separator as u8, index).unwrap();
    let expected = array.iter().map(|text| Some(text?.split(separator).nth(index).unwrap_or("")));
    assert_eq!(values_of(&fields), expected.collect::<Vec<_>>(), "{isa}");
    assert!(strings::field(scratch, &array, 0xA9, index).is_err());

    let parts =
        strings::parts(scratch, &array, |_, text| text.splitn(2, separator).nth(index)).unwrap();
    let expected = (0..len).map(|row| array.value(row).splitn(2, separator).nth(index));
    assert_eq!(values_of(&parts), expected.collect::<Vec<_>>(), "{isa}");
    assert_eq!(strings::parts(scratch, &array, |_, _| Some("not a part")).is_err(), len > 0);
}

fn competing(isa: Isa, draw: &mut Draw<'_>) {
    let (wins, groups) = (draw.pick(&[Ordering::Less, Ordering::Greater]), draw.pick(&[1, 5, 300]));
    let (mut extremes, mut model) = (
        strings::MinMax::new(wins, draw.pick(&[Storage::Copied, Storage::Shared])),
        vec![None::<String>; groups],
    );
    for _ in 0..draw.within(0..=12) {
        let len = draw.len().min(400);
        let (array, ids) = (texts(draw, len), draw.column(len, groups));
        extremes.offer(ids.codes(isa), &array).unwrap();
        for (id, text) in ids.values.iter().zip(&array).filter_map(|(id, it)| Some((id, it?))) {
            if model[*id].as_deref().is_none_or(|best| text.cmp(best) == wins) {
                model[*id] = Some(text.to_owned());
            }
        }
    }
    let asked = draw.column(2 * groups, groups + 2);
    let expected: Vec<_> = asked.values.iter().map(|id| model.get(*id)?.as_deref()).collect();
    assert_eq!(values_of(&extremes.of(asked.codes(isa))), expected, "{isa}");
}

fn writing(isa: Isa, draw: &mut Draw<'_>) {
    let (len, mut bytes) = (draw.len() / 8, Vec::new());
    let array = texts(draw, len);
    strings::write_plain(&array, &mut bytes);
    let read = strings::of_plain(isa.into(), &bytes.into(), len).unwrap();
    assert_eq!(
        values_of(&strings::with_nulls(read, array.nulls().cloned()).unwrap()),
        values_of(&array)
    );
}
