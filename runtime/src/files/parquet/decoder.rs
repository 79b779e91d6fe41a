//! Decoding one flat column chunk with sigla's kernels, so that codes stay codes.
//!
//! It knows plain and dictionary pages of both versions. Any error from here only declines the
//! chunk: the [library](super::library) then reads it, and says what is wrong if anything is.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, StringViewArray, new_null_array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use bytes::Bytes;
use itertools::Itertools;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use sigla_kernels::decode::{self, Word};
use sigla_kernels::{CodeBuffer, Mask, OneThread, Scratch, filter, strings};
use sigla_planner::types;

use super::kind::{PlainKind, are_values, doubles_in};
use crate::files::chunk::Cause;
use crate::vector::{Dictionary, Integers, Vector};

/// A page is unpacked whole, and a few bytes can claim any number of rows.
const MOST_PAGE_ROWS: usize = 1 << 24;
const DECLINED: &str = "a page is not one that the kernels decode";

pub(super) struct Decoder {
    kind: PlainKind,
    data_type: DataType,
    is_optional: bool,
    dictionary: Option<Entries>,
    /// In order, those that may hold rows which are yet to be asked for.
    pages: VecDeque<Unpacked>,
}

enum Entries {
    Keyed(Arc<Dictionary>),
    Doubles(ScalarBuffer<f64>),
}

struct Unpacked {
    rows: Range<usize>,
    /// Which of its rows have a value, unless all do.
    valid: Option<Mask>,
    values: Values,
}

#[derive(Clone)]
enum Values {
    Codes(CodeBuffer),
    Words(Word, Bytes),
    Strings(StringViewArray),
}

impl Values {
    fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Codes(codes) => Self::Codes(codes.slice(rows)),
            Self::Words(word, bytes) => {
                Self::Words(*word, bytes.slice(rows.start * word.bytes()..rows.end * word.bytes()))
            }
            Self::Strings(strings) => Self::Strings(strings.slice(rows.start, rows.len())),
        }
    }
}

impl Decoder {
    pub fn new(kind: PlainKind, data_type: &DataType, is_optional: bool) -> Self {
        let (data_type, pages) = (data_type.clone(), VecDeque::new());
        Self { kind, data_type, is_optional, dictionary: None, pages }
    }

    pub fn set_dictionary(&mut self, page: &Page, scratch: Scratch<'_>) -> Result<(), Cause> {
        if !matches!(page.encoding(), Encoding::PLAIN | Encoding::PLAIN_DICTIONARY) {
            return Err(DECLINED.into());
        }
        let plain = self.plain(page.buffer().clone(), page.num_values() as usize, scratch)?;
        let values = match (&plain, self.kind) {
            (Values::Words(word, bytes), PlainKind::Integers(_)) => {
                let words = decode::words(scratch, *word, &[bytes]);
                let integers = Integers::new(scratch, self.data_type.clone(), words, None);
                are_values(&self.data_type, integers.bounds)
                    .then_some(Vector::Integers(integers))
                    .ok_or(DECLINED)?
            }
            _ => self.dense(&[plain], scratch)?,
        };
        self.dictionary = Some(match Dictionary::unsorted(scratch, &values)? {
            Some((dictionary, _)) => Entries::Keyed(Arc::new(dictionary)),
            None => Entries::Doubles(doubles_of(&values)?),
        });
        Ok(())
    }

    /// The dictionary's values and NULL, if they are strings or integers.
    pub fn entries(&self, scratch: Scratch<'_>) -> Result<Option<Vector>, Cause> {
        let Some(Entries::Keyed(dictionary)) = &self.dictionary else { return Ok(None) };
        Ok(Some(Vector::entries(scratch, dictionary)?))
    }

    /// The row after those of the last page.
    pub fn end(&self) -> usize {
        self.pages.back().map_or(0, |page| page.rows.end)
    }

    /// Adds a data page that starts at the row `first`.
    pub fn push(&mut self, first: usize, page: &Page, scratch: Scratch<'_>) -> Result<(), Cause> {
        let (bytes, rows) = (page.buffer(), page.num_values() as usize);
        let levels = match page {
            Page::DataPage { .. } if !self.is_optional => 0..0,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                4..4 + u32::from_le_bytes(*bytes.first_chunk().ok_or(DECLINED)?) as usize
            }
            Page::DataPageV2 { rep_levels_byte_len: start, def_levels_byte_len: len, .. } => {
                *start as usize..*start as usize + *len as usize
            }
            _ => return Err(DECLINED.into()),
        };
        if levels.end > bytes.len() || rows > MOST_PAGE_ROWS || first < self.end() {
            return Err(DECLINED.into());
        }
        let (bytes, valid) =
            (bytes.slice(levels.end..), self.valid(&bytes[levels], rows, scratch)?);
        let len = valid.as_ref().map_or(rows, |valid| valid.count(scratch.isa));
        let values = match (page.encoding(), &self.dictionary) {
            (Encoding::PLAIN, _) => self.plain(bytes, len, scratch)?,
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(dictionary)) => {
                let bound = match dictionary {
                    Entries::Keyed(dictionary) => dictionary.len(),
                    Entries::Doubles(values) => values.len(),
                };
                let (width, runs) = bytes.split_first().ok_or(DECLINED)?;
                Values::Codes(decode::unpack(scratch, runs, (*width).into(), len, bound)?)
            }
            _ => return Err(DECLINED.into()),
        };
        self.pages.push_back(Unpacked { rows: first..first + rows, valid, values });
        Ok(())
    }

    fn valid(
        &self,
        levels: &[u8],
        rows: usize,
        scratch: Scratch<'_>,
    ) -> Result<Option<Mask>, Cause> {
        if !self.is_optional || decode::repeated(levels, 1, rows) == Some(1) {
            return Ok(None);
        }
        let (levels, mut valid) = (decode::unpack(scratch, levels, 1, rows, 2)?, Mask::all(rows));
        filter::keep_range(scratch.isa, levels.codes(), 1..2, &mut valid)?;
        Ok((valid.count(scratch.isa) < rows).then_some(valid))
    }

    fn plain(&self, bytes: Bytes, len: usize, scratch: Scratch<'_>) -> Result<Values, Cause> {
        Ok(match self.kind.word() {
            Some(word) if bytes.len() / word.bytes() < len => return Err(DECLINED.into()),
            Some(word) => Values::Words(word, bytes.slice(..len * word.bytes())),
            None => Values::Strings(strings::of_plain(scratch, &bytes.into(), len)?),
        })
    }

    /// These rows, which follow all that were asked for before. One that is in no page is NULL.
    pub fn take(&mut self, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector, Cause> {
        let (mut parts, mut count, isa) = (Vec::new(), 0, scratch.isa);
        let pages = self.pages.iter().filter(|page| page.rows.end > rows.start).map(|page| {
            let (start, end) = (page.rows.start.max(rows.start), page.rows.end.min(rows.end));
            (page, start - page.rows.start..end - page.rows.start)
        });
        for (page, own) in pages.clone() {
            let before = |row| page.valid.as_ref().map_or(row, |it| it.slice(0..row).count(isa));
            let values = before(own.start)..before(own.end);
            count += values.len();
            parts.push(page.values.slice(values));
        }
        let mut valid = scratch.mask(0);
        for (page, own) in pages.filter(|_| count < rows.len()) {
            let gap = Mask::none(page.rows.start + own.start - rows.start - valid.len());
            valid.append(&gap);
            valid.append(&page.valid.as_ref().map_or(Mask::all(own.len()), |it| it.slice(own)));
        }
        self.pages.retain(|page| page.rows.end > rows.end);
        let vector = match count {
            0 => {
                return Ok(
                    Vector::Plain(new_null_array(&self.data_type, rows.len())).decoded(scratch)?
                );
            }
            count if count == rows.len() => self.dense(&parts, scratch)?,
            _ => {
                let gap = Mask::none(rows.len() - valid.len());
                valid.append(&gap);
                self.dense(&parts, scratch)?.spread(scratch, &valid)?
            }
        };
        Ok(match self.data_type {
            DataType::Float32 => {
                Vector::Plain(arrow_cast::cast(&vector.to_array(scratch)?, &self.data_type)?)
            }
            _ => vector,
        })
    }

    /// The values of all `parts`, one after another.
    fn dense(&self, parts: &[Values], scratch: Scratch<'_>) -> Result<Vector, Cause> {
        let (mut codes, mut words, mut texts) = (Vec::new(), Vec::new(), Vec::new());
        for part in parts {
            match part {
                Values::Codes(part) => codes.push(part),
                Values::Words(_, part) => words.push(&part[..]),
                Values::Strings(part) => texts.push(part),
            }
        }
        Ok(match (&codes[..], &texts[..], self.kind) {
            ([only], ..) if parts.len() == 1 => self.coded((*only).clone(), scratch)?,
            (all, ..) if all.len() == parts.len() => {
                let all = all.iter().map(|part| part.codes()).collect_vec();
                self.coded(CodeBuffer::concat(scratch.isa, &OneThread, &all)?, scratch)?
            }
            ([], [only], _) => Vector::Plain(Arc::new((*only).clone())),
            ([], all, PlainKind::Strings) => Vector::Plain(Arc::new(strings::concat(all))),
            ([], _, PlainKind::Integers(word)) => self.integers(word, &words, scratch)?,
            ([], _, PlainKind::Floats(word)) => doubles(doubles_in(scratch, word, &words), None),
            // The writer gave up on its dictionary among these rows.
            _ => {
                let array = |part| -> Result<ArrayRef, Cause> {
                    Ok(self.dense(std::slice::from_ref(part), scratch)?.to_array(scratch)?)
                };
                let arrays: Vec<_> = parts.iter().map(array).try_collect()?;
                Vector::Plain(types::concat(&arrays)?).decoded(scratch)?
            }
        })
    }

    fn coded(&self, codes: CodeBuffer, scratch: Scratch<'_>) -> Result<Vector, Cause> {
        Ok(match self.dictionary.as_ref().ok_or(DECLINED)? {
            Entries::Keyed(dictionary) => Vector::Keyed { codes, dictionary: dictionary.clone() },
            Entries::Doubles(values) => {
                doubles(filter::lookup_in(scratch, values, codes.codes())?, None)
            }
        })
    }

    fn integers(&self, word: Word, parts: &[&[u8]], scratch: Scratch<'_>) -> Result<Vector, Cause> {
        let ((integers, bounds), data_type) =
            (decode::integers(scratch, word, parts)?, self.data_type.clone());
        Ok(match integers {
            _ if !are_values(&data_type, bounds) => return Err(DECLINED.into()),
            decode::Integers::Offsets(codes) => {
                let dictionary = Dictionary::range(data_type, bounds).ok_or(DECLINED)?;
                Vector::Coded { codes, dictionary: Arc::new(dictionary) }
            }
            decode::Integers::Values(values) => {
                Vector::Integers(Integers { data_type, values, nulls: None, bounds })
            }
        })
    }
}

fn doubles(values: ScalarBuffer<f64>, nulls: Option<NullBuffer>) -> Vector {
    Vector::Plain(Arc::new(Float64Array::new(values, nulls)))
}

fn doubles_of(vector: &Vector) -> Result<ScalarBuffer<f64>, Cause> {
    let Vector::Plain(array) = vector else { return Err(DECLINED.into()) };
    Ok(array.as_any().downcast_ref::<Float64Array>().ok_or(DECLINED)?.values().clone())
}

impl Vector {
    /// The next of its values, none of them NULL, for each row that `valid` keeps.
    fn spread(mut self, scratch: Scratch<'_>, valid: &Mask) -> Result<Self, Cause> {
        let nulls = || Some(NullBuffer::new(scratch.bits(valid)));
        match &mut self {
            Self::Coded { codes, dictionary } | Self::Keyed { codes, dictionary } => {
                *codes = decode::spread_codes(scratch, codes.codes(), valid, dictionary.len())?;
            }
            Self::Integers(it) => {
                *it = it.with_rows(decode::spread(scratch, &it.values, valid, 0)?, nulls());
            }
            Self::Plain(array) if array.data_type().is_string() => {
                let texts = array.as_any().downcast_ref::<StringViewArray>().ok_or(DECLINED)?;
                *array = Arc::new(strings::spread(scratch, texts, valid)?);
            }
            _ => self = doubles(decode::spread(scratch, &doubles_of(&self)?, valid, 0.0)?, nulls()),
        }
        Ok(self)
    }
}
