//! Checking, narrowing, joining and packing codes.

use std::sync::Arc;

use arrow_buffer::NullBuffer;
use sigla_kernels::arrow_array::{Array, NullArray};
use sigla_kernels::{CodeBuffer, Codes, Error, Indices, Isa, PackedKeys};

use super::Check;
use super::draw::{Draw, values_of};
use super::pool::SmallParts;

pub const CHECKS: &[Check] = &[bounds, arrow_keys, dictionaries, buffers, packing];

fn bounds(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let codes = column.codes(isa);
    let values = || column.values.iter().map(|code| *code as u32);
    assert_eq!(codes.min_max(isa), values().min().zip(values().max()), "{isa}");

    let bound = (column.bound + draw.within(0..=2)).saturating_sub(1);
    let expected = match values().max() {
        Some(code) if code as usize >= bound => Err(Error::CodeOutOfRange { code, bound }),
        _ => Ok(bound),
    };
    assert_eq!(codes.with_bound(isa, bound).map(Codes::bound), expected, "{isa}");
}

fn dictionaries(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let len = draw.pick(&[column.bound, column.bound - 1, column.bound / 2, 0]);
    let values = Arc::new(NullArray::new(len));
    let array = column.codes(isa).to_dictionary(draw.arena().scratch(isa), values).unwrap();
    array.to_data().validate_full().unwrap();
    let keys = column.values.iter().map(|code| (*code < len).then_some(*code as i32));
    assert!(array.keys().iter().eq(keys.clone()), "{isa}");
    assert!(array.keys().values().iter().copied().eq(keys.map(Option::unwrap_or_default)), "{isa}");
}

fn arrow_keys(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let (len, values, offset) = (column.values.len(), column.bound, draw.within(0..=70));
    let nulls = NullBuffer::from(draw.flags(offset + len)).slice(offset, len);
    let mut keys: Vec<i32> = (0..len)
        .map(|row| if nulls.is_valid(row) { column.values[row] as i32 } else { draw.rng.i32(..) })
        .collect();
    if let Some(key) = keys.get_mut(draw.within(0..=2 * len)) {
        *key = draw.pick(&[-1, i32::MIN, values as i32]);
    }
    let code = |row| match nulls.is_valid(row) {
        true => usize::try_from(keys[row]).ok().filter(|key| *key < values),
        false => Some(values),
    };
    let mut scratch = vec![7; 3];
    let codes = Codes::from_keys(isa, &keys, Some(&nulls), values, &mut scratch);
    assert_eq!(codes.ok().map(values_of), (0..len).map(code).collect(), "{isa}");

    let mut arena = draw.arena();
    let narrow = CodeBuffer::of_keys(arena.scratch(isa), &keys, Some(&nulls), values).ok();
    assert_eq!(narrow.map(|it| values_of(it.codes())), (0..len).map(code).collect(), "{isa}");

    let bytes: Vec<u8> = keys.iter().map(|key| *key as u8).collect();
    let shorts: Vec<u16> = keys.iter().map(|key| *key as u16).collect();
    for (slice, bits) in [((&bytes[..]).into(), 0xff), ((&shorts[..]).into(), 0xffff)] {
        let code = |row: usize| match nulls.is_valid(row) {
            true => Some((keys[row] & bits) as usize).filter(|key| *key < values),
            false => Some(values),
        };
        let narrow = CodeBuffer::of_key_slice(arena.scratch(isa), slice, Some(&nulls), values).ok();
        assert_eq!(narrow.map(|it| values_of(it.codes())), (0..len).map(code).collect(), "{isa}");
    }

    // Without NULLs, every key counts.
    for (keys, values) in
        [(&keys[..], values), (&keys[..len.min(1)], 0), (&[0; 70][..len % 70], 256)]
    {
        let code = |key: &i32| usize::try_from(*key).ok().filter(|key| *key < values);
        let narrow = CodeBuffer::of_keys(arena.scratch(isa), keys, None, values).ok();
        assert_eq!(
            narrow.map(|it| values_of(it.codes())),
            keys.iter().map(code).collect(),
            "{isa}"
        );
    }
}

fn buffers(isa: Isa, draw: &mut Draw<'_>) {
    let (first, second) = (draw.any_column(), draw.any_column());
    let mut arena = draw.arena();
    let narrow = CodeBuffer::narrowed(arena.scratch(isa), first.codes(isa));
    assert_eq!(values_of(narrow.codes()), first.values, "{isa}");
    let width = [1, 2, 4].into_iter().find(|width| first.bound <= 1 << (8 * width)).unwrap();
    assert_eq!(narrow.buffer().len(), width * first.values.len());

    let rows = draw.range(first.values.len());
    let expected: Vec<_> = first.values.iter().copied().take(rows.end).skip(rows.start).collect();
    assert_eq!(values_of(narrow.slice(rows.clone()).codes()), expected);
    assert_eq!(values_of(first.codes(isa).slice(rows)), expected);

    let (pool, expected) = (&SmallParts::draw(draw), [&first.values[..], &second.values].concat());
    let both = CodeBuffer::concat(isa, pool, &[first.codes(isa), second.codes(isa)]).unwrap();
    assert_eq!(values_of(both.codes()), expected, "{isa}");
    assert_eq!(
        sigla_kernels::concat(pool, &[&first.values, &[], &second.values]).unwrap(),
        expected
    );

    let widened = Indices::widened(isa, first.codes(isa));
    assert_eq!(
        (&values_of(widened.codes()), widened.codes().bound()),
        (&first.values, first.bound)
    );

    let repeated = CodeBuffer::repeat_in(arena.scratch(isa), first.bound as u32, 3).unwrap();
    assert_eq!(values_of(repeated.codes()), [first.bound; 3]);
}

fn packing(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let (mut packed, mut expected, mut total) = (PackedKeys::default(), vec![0_u128; len], 0);
    packed.push_words(isa, &[1, 2], 5).unwrap();
    packed.clear();
    for _ in 0..4 {
        let (words, bits, outcome) = if draw.flag() {
            let (words, bits) = (draw.words(len), draw.pick(&[0, 1, 13, 32, 63, 64]));
            let outcome = packed.push_words(isa, &words, bits);
            (words, bits, outcome)
        } else {
            let bound = draw.bound();
            let column = draw.column(len, bound);
            let outcome = packed.push_codes(isa, column.codes(isa));
            let words = column.values.iter().map(|code| *code as u64).collect();
            (words, bound.next_power_of_two().ilog2(), outcome)
        };
        assert_eq!(outcome.is_ok(), total + bits <= 64);
        if outcome.is_ok() {
            total += bits;
            for (key, word) in expected.iter_mut().zip(words) {
                *key = (*key << bits) + u128::from(word) % (1 << bits);
            }
        }
        assert_eq!(packed.bits(), total);
        assert!(packed.words().iter().map(|word| u128::from(*word)).eq(expected.clone()), "{isa}");
    }
}
