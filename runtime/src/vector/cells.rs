//! Reading single rows of a vector that is kept for long.
//!
//! A [`Vector`] is made for loops, which pay once to find its buffers behind a dictionary or a
//! `dyn Array`. A lookup by key would pay that for each value, so [`Cells`] finds them beforehand.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, StringViewArray};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::DataType;
use sigla_kernels::CodeBuffer;
use sigla_kernels::probe::prefetch;

use super::dictionary::Entries;
use super::{ValueRef, Vector};

/// The rows between two [`TextMarks`]. Where lengths differ by about ten bytes, a guess is then
/// off by less than a cache line.
const MARK_ROWS: usize = 64;

/// A vector's buffers, which it shares.
#[derive(Debug)]
pub(crate) struct Cells {
    /// The buffer that has an item for each row, and the bytes of one.
    items: Buffer,
    width: usize,
    marks: Option<TextMarks>,
    values: Values,
}

/// A plain tag is quicker to test than one that is hidden in a field.
#[derive(Debug)]
#[repr(u8)]
enum Values {
    Offsets { codes: CodeBuffer, null: usize, start: i64 },
    CodedIntegers { codes: CodeBuffer, null: usize, values: ScalarBuffer<i64> },
    CodedStrings { codes: CodeBuffer, null: usize, values: StringViewArray },
    Integers(ScalarBuffer<i64>, Option<NullBuffer>),
    Floats(ScalarBuffer<f64>, Option<NullBuffer>),
    Strings(StringViewArray),
    Other,
}

/// Where the long strings of every [`MARK_ROWS`]th row start.
///
/// A string's view says where its bytes are, so reading it takes two cache misses in turn. But a
/// segment keeps the bytes in the order of its rows. Their place can thus be interpolated from these
/// marks, which are few enough to stay in the cache, and asked for together with the view.
#[derive(Debug)]
struct TextMarks {
    text: Buffer,
    /// The last is the end of the text.
    starts: Box<[u32]>,
}

impl Cells {
    pub fn new(vector: &Vector) -> Self {
        let items = match vector {
            Vector::Coded { codes, .. } | Vector::Keyed { codes, .. } => codes.buffer().clone(),
            Vector::Integers(integers) => integers.values.inner().clone(),
            Vector::CodedLists { lists: array, .. } | Vector::Plain(array) => {
                array.to_data().buffers().first().cloned().unwrap_or_default()
            }
        };
        let values = Values::of(vector).unwrap_or(Values::Other);
        let marks = if let Values::Strings(all) = &values { TextMarks::of(all) } else { None };
        Self { width: items.len() / vector.len().max(1), items, marks, values }
    }

    /// Asks for the memory that [`get`](Self::get) will read.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        prefetch(self.items.as_slice(), row * self.width);
        if let Some(marks) = &self.marks {
            marks.prefetch(row);
        }
    }

    /// One row's value, unless only the vector can read its type.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<ValueRef<'_>> {
        let integer = |value: i64| ValueRef::Integer(value.into());
        let is_valid = |nulls: Option<&NullBuffer>| nulls.is_none_or(|nulls| nulls.is_valid(row));
        Some(match &self.values {
            Values::Offsets { codes, null, start } => match codes.codes().get(row)? {
                code if code < *null => integer(start.wrapping_add(code as i64)),
                _ => ValueRef::Null,
            },
            Values::CodedIntegers { codes, null, values } => match codes.codes().get(row)? {
                code if code < *null => integer(values[code]),
                _ => ValueRef::Null,
            },
            Values::CodedStrings { codes, null, values } => match codes.codes().get(row)? {
                code if code < *null => ValueRef::String(values.value(code)),
                _ => ValueRef::Null,
            },
            Values::Integers(values, nulls) if is_valid(nulls.as_ref()) => integer(values[row]),
            Values::Floats(values, nulls) if is_valid(nulls.as_ref()) => {
                ValueRef::Float(values[row])
            }
            Values::Strings(values) if is_valid(values.nulls()) => {
                ValueRef::String(values.value(row))
            }
            Values::Integers(..) | Values::Floats(..) | Values::Strings(_) => ValueRef::Null,
            Values::Other => return None,
        })
    }
}

impl Values {
    fn of(vector: &Vector) -> Option<Self> {
        match vector {
            Vector::Coded { codes, dictionary } if *dictionary.data_type() != DataType::Boolean => {
                let (codes, null) = (codes.clone(), dictionary.len());
                Some(match dictionary.entries().clone() {
                    Entries::Range { start, .. } => Self::Offsets { codes, null, start },
                    Entries::Integers(values) => Self::CodedIntegers { codes, null, values },
                    Entries::Strings(values) => Self::CodedStrings { codes, null, values },
                })
            }
            Vector::Integers(integers) if integers.data_type != DataType::Boolean => {
                Some(Self::Integers(integers.values.clone(), integers.nulls.clone()))
            }
            Vector::Plain(array) => match array.as_primitive_opt::<Float64Type>() {
                Some(floats) => {
                    Some(Self::Floats(floats.values().clone(), floats.nulls().cloned()))
                }
                None => array.as_string_view_opt().cloned().map(Self::Strings),
            },
            _ => None,
        }
    }
}

impl TextMarks {
    fn of(strings: &StringViewArray) -> Option<Self> {
        /// Where none of a mark's first rows is long, a guess would seldom be needed.
        const SEARCHED_ROWS: usize = 4;
        let [text] = strings.data_buffers() else { return None };
        let starts = strings.views().chunks(MARK_ROWS).scan(0, |start, views| {
            let mut views = views.iter().take(SEARCHED_ROWS).map(|view| ByteView::from(*view));
            *start =
                views.find(|it| it.length > MAX_INLINE_VIEW_LEN).map_or(*start, |it| it.offset);
            Some(*start)
        });
        Some(Self { starts: starts.chain([text.len() as u32]).collect(), text: text.clone() })
    }

    /// Asks for the first and the last byte of a string of the usual length in the likely place.
    #[inline(always)]
    fn prefetch(&self, row: usize) {
        if let Some(&[start, end, ..]) = self.starts.get(row / MARK_ROWS..) {
            let place = |rows: usize| {
                let past = u64::from(end.wrapping_sub(start)) * rows as u64 / MARK_ROWS as u64;
                (u64::from(start) + past) as usize
            };
            prefetch(self.text.as_slice(), place(row % MARK_ROWS));
            prefetch(self.text.as_slice(), place(row % MARK_ROWS + 1));
        }
    }
}
