//! The decoding of pages, against encoders and decoders that go bit by bit.

use arrow_buffer::Buffer;
use sigla_kernels::decode::{self, Integers, Word};
use sigla_kernels::{Isa, strings};

use super::Check;
use super::draw::{Draw, mask_of, values_of};

pub const CHECKS: &[Check] = &[runs, any_bytes, plain_integers, plain_strings, spread];

fn varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn runs(isa: Isa, draw: &mut Draw<'_>) {
    let (width, len) = (draw.within(0..=30), draw.len());
    let (mut bytes, mut values) = (Vec::new(), Vec::<usize>::new());
    let longest = draw.pick(&[1, 3, 70]);
    while values.len() < len {
        let (rng, start) = (&mut draw.rng, values.len());
        let count = rng.usize(1..=longest);
        if rng.bool() {
            let value = rng.usize(..1 << width);
            varint(count << 1, &mut bytes);
            bytes.extend(&value.to_le_bytes()[..width.div_ceil(8)]);
            values.resize(start + count, value);
        } else {
            values.extend((0..8 * count).map(|_| rng.usize(..1 << width)));
            varint(count << 1 | 1, &mut bytes);
            let bit = |at: usize| (values[start + at / width] >> (at % width) & 1) as u8;
            bytes.extend(
                (0..count * width).map(|at| (0..8).map(|n| bit(8 * at + n) << n).sum::<u8>()),
            );
        }
    }
    let (all, mut arena) = (values.len(), draw.arena());
    values.truncate(len);
    let (scratch, width) = (arena.scratch(isa), width as u32);
    let bound = values.iter().max().map_or(0, |greatest| greatest + 1);
    let codes = decode::unpack(scratch, &bytes, width, len, bound).unwrap();
    assert_eq!((values_of(codes.codes()), codes.codes().bound()), (values.clone(), bound), "{isa}");
    assert!(len == 0 || decode::unpack(scratch, &bytes, width, len, bound - 1).is_err());
    assert!(decode::unpack(scratch, &bytes, width, all + 1, 1 << width).is_err());
    let repeated = decode::repeated(&bytes, width, len);
    assert!(repeated.is_none_or(|only| values.iter().all(|value| *value == only as usize)));
}

fn any_bytes(isa: Isa, draw: &mut Draw<'_>) {
    let (width, len, bound) = (draw.within(0..=33) as u32, draw.len() % 300, draw.bound());
    let bytes: Vec<_> = (0..draw.len() % 600).map(|_| draw.rng.u8(..)).collect();
    let unpack = |isa: Isa| {
        decode::unpack(isa.into(), &bytes, width, len, bound).map(|it| values_of(it.codes()))
    };
    assert_eq!(unpack(isa), unpack(Isa::SCALAR));
    assert!(unpack(isa).iter().all(|it| it.len() == len && it.iter().all(|code| *code < bound)));
}

fn plain_integers(isa: Isa, draw: &mut Draw<'_>) {
    let (len, short) = (draw.len(), Word::big_endian(draw.within(1..=8)).unwrap());
    let word = draw.pick(&[Word::I32, Word::I64, short]);
    let (size, dropped) = (word.bytes(), 64 - 8 * word.bytes());
    let values: Vec<_> = draw.integers(len).iter().map(|it| it << dropped >> dropped).collect();
    let stored = |value: &i64| match word {
        Word::BigEndian(_) => value.to_be_bytes()[8 - size..].to_vec(),
        _ => value.to_le_bytes()[..size].to_vec(),
    };
    // An odd start, as after a page's levels.
    let bytes: Vec<_> = [0].into_iter().chain(values.iter().flat_map(stored)).collect();
    let (first, second) = bytes[1..].split_at(size * draw.within(0..=len));
    let mut arena = draw.arena();
    let scratch = arena.scratch(isa);
    assert_eq!(decode::words(scratch, word, &[first, second]), values, "{isa}");

    let (integers, (least, greatest)) = decode::integers(scratch, word, &[first, second]).unwrap();
    let ends = values.iter().copied().min().zip(values.iter().copied().max());
    assert_eq!((least, greatest), ends.unwrap_or_default(), "{isa}");
    let found: Vec<_> = match integers {
        Integers::Offsets(codes) => codes.codes().iter().map(|it| least + it as i64).collect(),
        Integers::Values(values) => values.to_vec(),
    };
    assert_eq!(found, values, "{isa}");
}

fn plain_strings(isa: Isa, draw: &mut Draw<'_>) {
    let (len, longest) = (draw.len() % 200, draw.pick(&[3, 14, 200]));
    let rng = &mut draw.rng;
    let mut letter = || ['a', 'é', '€', '\0'][rng.usize(..4)];
    let texts: Vec<String> =
        (0..len).map(|n| (0..n * 7 % longest).map(|_| letter()).collect()).collect();
    let stored = |text: &String| [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    let mut page: Vec<_> = texts.iter().flat_map(stored).collect();
    if !page.is_empty() && draw.flag() {
        let at = draw.rng.usize(..page.len());
        page[at] = draw.rng.u8(..);
    }
    let mut rest = &page[..];
    let next = |_| {
        let (length, after) = rest.split_first_chunk()?;
        let text;
        (text, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        str::from_utf8(text).ok()
    };
    let expected: Option<Vec<_>> = (0..len).map(next).collect();
    let found = strings::of_plain(draw.arena().scratch(isa), &Buffer::from(&page[..]), len).ok();
    assert_eq!(found.as_ref().map(|it| it.iter().flatten().collect()), expected, "{isa}");

    let Some(found) = found else { return };
    let valid: Vec<_> = (0..len).flat_map(|row| [false, true][row % 2..].to_vec()).collect();
    let rows = strings::spread(isa.into(), &found, &mask_of(&valid)).unwrap();
    assert!(rows.iter().map(|text| text.is_some()).eq(valid));
    assert!(rows.iter().flatten().eq(found.iter().flatten()));
    arrow_array::Array::to_data(&rows).validate_full().unwrap();
}

fn spread(isa: Isa, draw: &mut Draw<'_>) {
    let (len, bound, mut arena) = (draw.len(), draw.bound(), draw.arena());
    let (flags, scratch) = (draw.flags(len), arena.scratch(isa));
    let (valid, dense) =
        (mask_of(&flags), draw.column(flags.iter().filter(|it| **it).count(), bound));
    let mut next = dense.values.iter().copied();
    let expected: Vec<_> =
        flags.iter().map(|it| if *it { next.next().unwrap() } else { bound }).collect();
    let codes = decode::spread_codes(scratch, dense.codes(isa), &valid, bound).unwrap();
    assert_eq!(values_of(codes.codes()), expected, "{isa}");

    let words: Vec<_> = dense.values.iter().map(|it| *it as u64).collect();
    let rows = decode::spread(scratch, &words, &valid, bound as u64).unwrap();
    assert!(rows.iter().map(|it| *it as usize).eq(expected), "{isa}");
    assert!(decode::spread(scratch, &[&words[..], &[0]].concat(), &valid, 0).is_err());

    let start = draw.within(0..=len + 70);
    assert_eq!(valid.next_row(start), (start..len).find(|row| flags[*row]));
}
