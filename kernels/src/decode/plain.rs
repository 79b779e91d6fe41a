//! Plain integers, which lie end to end at any address.

use arrow_buffer::{ArrowNativeType, ScalarBuffer};

use crate::codes::{Code, with_width};
use crate::isa::with_lanes;
use crate::memory::write_all;
use crate::{CodeBuffer, Result, Scratch, numbers};

/// Wider codes than these save too little of a word to repay turning them back into one.
const NARROWED_WORDS: u64 = 1 << 16;

/// How a signed integer is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// In four bytes, the lowest first.
    I32,
    /// In eight bytes, the lowest first.
    I64,
    /// In one to eight bytes, the highest first, as decimals are.
    BigEndian(WordBytes),
}

/// A size of one to eight bytes, from [`Word::big_endian`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WordBytes(u8);

impl Word {
    /// Big-endian integers of this many bytes, if that is one to eight.
    pub fn big_endian(bytes: usize) -> Option<Self> {
        (1..=8).contains(&bytes).then_some(Self::BigEndian(WordBytes(bytes as u8)))
    }

    /// How many bytes one takes.
    pub fn bytes(self) -> usize {
        match self {
            Self::I32 => 4,
            Self::I64 => 8,
            Self::BigEndian(WordBytes(bytes)) => bytes.into(),
        }
    }
}

/// A column of integers, in the form that suits their range.
#[derive(Clone, Debug)]
pub enum Integers {
    /// Each one's distance from the least.
    Offsets(CodeBuffer),
    /// The values themselves.
    Values(ScalarBuffer<i64>),
}

/// The integers of all `parts`, one after another.
pub fn words(scratch: Scratch<'_>, word: Word, parts: &[&[u8]]) -> ScalarBuffer<i64> {
    macro_rules! big_endian {
        ($($bytes:literal)*) => {
            match word.bytes() {
                $($bytes => map(scratch, parts, from_big_endian::<$bytes>),)*
                _ => map(scratch, parts, i64::from_be_bytes),
            }
        };
    }
    match word {
        Word::I32 => map(scratch, parts, |bytes| i32::from_le_bytes(bytes).into()),
        Word::I64 => map(scratch, parts, i64::from_le_bytes),
        Word::BigEndian(_) => big_endian!(1 2 3 4 5 6 7),
    }
}

/// The same, as offsets if their range is short, and the least and the greatest of them.
pub fn integers(
    scratch: Scratch<'_>,
    word: Word,
    parts: &[&[u8]],
) -> Result<(Integers, (i64, i64))> {
    if word == Word::I32
        && let Some((least, greatest)) = with_lanes!(scratch.isa, |_| min_max(parts))
        // NULL and an absent value need codes too.
        && greatest.abs_diff(least) < u32::MAX - 2
    {
        let bound = greatest.abs_diff(least) as usize + 1;
        let codes = with_width!(bound, |Narrow| {
            let offset = move |bytes| i32::from_le_bytes(bytes).wrapping_sub(least) as u32;
            let codes = map(scratch, parts, move |bytes| Narrow::truncate(offset(bytes)));
            // SAFETY: no value is further from the least than the greatest is.
            unsafe { CodeBuffer::new_unchecked(codes, bound) }
        });
        return Ok((Integers::Offsets(codes), (least.into(), greatest.into())));
    }
    let values = words(scratch, word, parts);
    let (least, greatest) = numbers::min_max(scratch.isa, &values).unwrap_or_default();
    let integers = match greatest.abs_diff(least) {
        range @ ..NARROWED_WORDS => {
            Integers::Offsets(numbers::narrow(scratch, &values, least, range as usize + 1)?)
        }
        _ => Integers::Values(values),
    };
    Ok((integers, (least, greatest)))
}

#[inline(always)]
fn from_big_endian<const N: usize>(bytes: [u8; N]) -> i64 {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes);
    i64::from_be_bytes(word) >> (64 - 8 * N)
}

#[inline(always)]
fn min_max(parts: &[&[u8]]) -> Option<(i32, i32)> {
    let (mut least, mut greatest) = (i32::MAX, i32::MIN);
    for part in parts {
        for bytes in part.as_chunks().0 {
            let value = i32::from_le_bytes(*bytes);
            (least, greatest) = (least.min(value), greatest.max(value));
        }
    }
    (least <= greatest).then_some((least, greatest))
}

fn map<const N: usize, T: ArrowNativeType>(
    scratch: Scratch<'_>,
    parts: &[&[u8]],
    value: impl Fn([u8; N]) -> T + Copy,
) -> ScalarBuffer<T> {
    let len = parts.iter().map(|part| part.len() / N).sum();
    // SAFETY: each part is written from where the last one ended.
    unsafe {
        scratch.write(len, |slots| {
            parts.iter().fold(0, |written, part| {
                let (slots, values) = (&mut slots[written..], part.as_chunks().0.iter().copied());
                written + with_lanes!(scratch.isa, move |_| write_all(slots, values.map(value)))
            })
        })
    }
}
