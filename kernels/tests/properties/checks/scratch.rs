//! Memory that is used again, and columns that several threads write.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, UInt8Array};
use arrow_buffer::{BooleanBuffer, Buffer};
use sigla_kernels::{Arena, Assembly, CodeAssembly, Error, Isa, Mask};

use super::Check;
use super::draw::{Draw, mask_of, values_of};

pub const CHECKS: &[Check] = &[held_buffers, recycling, held_arrays, temporaries, assemblies];

/// However buffers are made, cut, kept and dropped, one that someone holds never changes.
fn held_buffers(isa: Isa, draw: &mut Draw<'_>) {
    let (mut arena, mut held) = (Arena::default(), Vec::<(Buffer, Vec<u8>)>::new());
    // More than the arena remembers may be held at once.
    let (longest, most_held) = (draw.pick(&[40, 300, 3000]), draw.pick(&[0, 3, 20, 150]));
    for _ in 0..40 {
        let scratch = arena.scratch(isa);
        for _ in 0..5 {
            let (len, first) = (draw.rng.usize(..longest), draw.rng.u8(..));
            let bytes = || (0..len).map(move |at| first.wrapping_add(at as u8));
            let (buffer, expected) = match draw.rng.u8(..3) {
                0 => (scratch.buffer(bytes()).into_inner(), bytes().collect()),
                1 => {
                    let wide =
                        scratch.buffer((0..len / 16).map(|_| u128::from_le_bytes([first; 16])));
                    (wide.into_inner(), vec![first; len / 16 * 16])
                }
                // A buffer that is being written is not lent out again.
                _ => {
                    let outer = scratch.buffer_with(first, len, |_| drop(scratch.buffer(bytes())));
                    (outer.into_inner(), vec![first; len])
                }
            };
            let start = draw.rng.usize(..=expected.len());
            held.push((buffer.slice(start), expected[start..].to_vec()));
            if held.len() > most_held {
                let (buffer, expected) = held.swap_remove(draw.rng.usize(..held.len()));
                assert_eq!(buffer.as_slice(), expected);
            }
        }
    }
    drop(arena);
    held.iter().for_each(|(buffer, expected)| assert_eq!(buffer.as_slice(), expected));
}

/// A buffer comes back once it is dropped, on any thread, and an iterator's length is not trusted.
fn recycling(isa: Isa, draw: &mut Draw<'_>) {
    struct Claims(usize, std::ops::Range<u32>);
    impl Iterator for Claims {
        type Item = u32;
        fn next(&mut self) -> Option<u32> {
            self.1.next()
        }
    }
    impl ExactSizeIterator for Claims {
        fn len(&self) -> usize {
            self.0
        }
    }

    let (mut arena, claimed, real) = (Arena::default(), draw.len(), draw.len());
    let first = arena.scratch(isa).buffer_with(u32::MAX, claimed, |_| ());
    let address = first.as_ptr();
    std::thread::spawn(move || drop(first)).join().unwrap();
    for scratch in [arena.scratch(isa), isa.into()] {
        let (values, expected) = (|| Claims(claimed, 0..real as u32), 0..real.min(claimed) as u32);
        assert!(scratch.buffer(values()).iter().copied().eq(expected.clone()));
        assert!(scratch.temporary(values()).iter().copied().take(claimed).eq(expected));
    }
    let scratch = arena.scratch(isa);
    let again = scratch.buffer_with(0_u32, claimed, |_| {
        // Printing must not read memory that is lent out.
        assert!(format!("{scratch:?}").len() < 200);
    });
    assert_eq!(again.as_ptr(), address);
}

fn held_arrays(isa: Isa, draw: &mut Draw<'_>) {
    let (mut arena, mut held) = (Arena::default(), Vec::<(ArrayRef, i64)>::new());
    let (most_held, mut weak) = (draw.pick(&[0, 2, 50]), Vec::new());
    for value in 0..100 {
        let scratch = arena.scratch(isa);
        assert_eq!(scratch.array(UInt8Array::from(vec![7; 2])).len(), 2);
        held.push((
            scratch.array(Int64Array::new(scratch.buffer([value].into_iter()), None)),
            value,
        ));
        if held.len() > most_held {
            let (array, value) = held.swap_remove(draw.rng.usize(..held.len()));
            weak.extend(draw.rng.bool().then(|| (Arc::downgrade(&array), value)));
        }
    }
    held.extend(weak.iter().filter_map(|(array, value)| Some((array.upgrade()?, *value))));
    for (array, value) in held {
        assert_eq!(array.as_primitive::<Int64Type>().values(), &[value]);
    }
}

fn temporaries(isa: Isa, draw: &mut Draw<'_>) {
    let mut arena = Arena::default();
    for _ in 0..3 {
        let (len, offset) = (draw.len(), draw.within(0..=70));
        let (words, flags) = (draw.words(len), draw.flags(offset + len));
        let scratch = if draw.flag() { arena.scratch(isa) } else { isa.into() };
        let mut first = scratch.temporary(words.iter().copied());
        let second = scratch.temporary(words.iter().copied());
        first.fill(0);
        assert_eq!(*second, words);

        let bits = BooleanBuffer::from(&flags[..]).slice(offset, len);
        let (mask, all) = (scratch.mask_of(&bits), scratch.mask(offset));
        assert_eq!((&*mask, &*all), (&mask_of(&flags[offset..]), &Mask::all(offset)));
        assert_eq!(scratch.bits(&mask), bits);
    }
}

fn assemblies(isa: Isa, draw: &mut Draw<'_>) {
    let bound = draw.bound();
    let part = |_| {
        let len = draw.len() / 4;
        draw.column(len, bound)
    };
    let parts: Vec<_> = (0..4).map(part).collect();
    let lengths = || parts.iter().map(|part| part.values.len());
    let (values, codes) = (Assembly::new(lengths()), CodeAssembly::new(lengths(), bound));
    let write = |at: usize| {
        let part = &parts[at.min(3)];
        [values.write(at, &part.values), codes.write(isa, at, part.codes(isa))]
    };

    // What is refused leaves its part to be written.
    assert!(write(4).iter().all(Result::is_err));
    assert!(values.write(0, &vec![0; parts[0].values.len() + 1]).is_err());
    let beyond = sigla_kernels::CodeBuffer::repeat(bound as u32, parts[0].values.len()).unwrap();
    assert!(parts[0].values.is_empty() || codes.write(isa, 0, beyond.codes()).is_err());

    // Two threads race for every part, and one of them wins each.
    let skipped = draw.within(0..=11);
    let all = || (0..4).filter(|at| *at != skipped).flat_map(write).collect::<Vec<_>>();
    let (ours, theirs) = std::thread::scope(|scope| {
        let other = scope.spawn(all);
        (all(), other.join().unwrap())
    });
    for pair in ours.iter().zip(&theirs) {
        let twice =
            |outcome: &Result<(), Error>| matches!(outcome, Err(Error::WrittenTwice { .. }));
        assert!(pair.0.is_ok() && twice(pair.1) || twice(pair.0) && pair.1.is_ok(), "{pair:?}");
    }
    let is_whole = parts.get(skipped).is_none_or(|part| part.values.is_empty());
    let expected = is_whole.then(|| parts.iter().flat_map(|part| part.values.clone()).collect());
    assert_eq!(values.finish().ok(), expected);
    assert_eq!(codes.finish().ok().map(|all| values_of(all.codes())), expected, "{isa}");
}
