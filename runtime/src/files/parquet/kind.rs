//! The columns whose stored values are their SQL values, and so need no library to decode them.

use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;
use sigla_kernels::Scratch;
use sigla_kernels::decode::{self, Word};

use crate::vector::Integers;

/// How a flat column's plain values are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlainKind {
    Integers(Word),
    /// With the integer that has the same bytes.
    Floats(Word),
    Strings,
}

impl PlainKind {
    pub fn of(leaf: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        if leaf.max_rep_level() > 0 || leaf.max_def_level() > 1 {
            return None;
        }
        Some(match (leaf.physical_type(), data_type) {
            (Physical::INT32, Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32)
            | (Physical::INT32, Date32 | Decimal128(..)) => Self::Integers(Word::I32),
            (Physical::INT64, Int64 | UInt64 | Timestamp(..) | Decimal128(..)) => {
                Self::Integers(Word::I64)
            }
            (Physical::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) => match leaf.type_length() {
                bytes @ 1..=8 => Self::Integers(Word::big_endian(bytes as usize)?),
                _ => return None,
            },
            (Physical::FLOAT, Float32) => Self::Floats(Word::I32),
            (Physical::DOUBLE, Float64) => Self::Floats(Word::I64),
            (Physical::BYTE_ARRAY, Utf8View) => Self::Strings,
            _ => return None,
        })
    }

    /// The layout of a value, unless it is a string.
    pub fn word(self) -> Option<Word> {
        match self {
            Self::Integers(word) | Self::Floats(word) => Some(word),
            Self::Strings => None,
        }
    }
}

/// Plain floats of either width, as doubles.
pub(super) fn doubles_in(scratch: Scratch<'_>, word: Word, parts: &[&[u8]]) -> ScalarBuffer<f64> {
    let bits = decode::words(scratch, word, parts);
    match word {
        Word::I32 => scratch.buffer(bits.iter().map(|bits| f32::from_bits(*bits as u32).into())),
        _ => bits.into_inner().into(),
    }
}

/// Whether stored integers within these bounds are values of the type as they are. An unsigned one
/// may look negative, and the ends of a date or a timestamp may stand for infinity.
pub(super) fn are_values(data_type: &DataType, (least, greatest): (i64, i64)) -> bool {
    Integers::type_bounds(data_type).is_some_and(|(low, high)| {
        let (low, high) = if data_type.is_temporal() { (low + 2, high - 1) } else { (low, high) };
        low <= least.into() && i128::from(greatest) <= high
    })
}
