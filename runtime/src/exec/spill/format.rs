//! A batch as bytes in a spill file.
//!
//! Only the query that wrote a file reads it. So what describes the columns stays in memory, and so do
//! the dictionaries and strings that would anyway: their rows are written as codes or views. A block
//! is just its columns' sections, each aligned so that it can be used where it is read.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringViewArray, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, CodeSlice, Codes, Isa, strings};

use crate::vector::{Batch, Dictionary, Integers, Vector};
use crate::{Error, Result};

const ALIGNMENT: usize = size_of::<u128>();

/// How each column of one chunk is written.
pub(super) struct Format(Vec<Form>);

enum Form {
    /// Codes, whose dictionary stays in memory.
    Codes {
        dictionary: Arc<Dictionary>,
        bound: usize,
        is_sorted: bool,
    },
    /// The strings of a small dictionary, and then codes.
    OwnCodes {
        values: usize,
        bound: usize,
    },
    CodedLists(Arc<Dictionary>, RowConverter),
    Integers(DataType, (i64, i64)),
    /// Views of buffers that stay in memory.
    Views(Arc<[Buffer]>),
    Strings,
    Fixed(DataType),
    /// Any other type, in arrow-row's bytes.
    Rows(RowConverter),
}

impl Format {
    /// The format for blocks of about `block_rows` of the batch's rows, and the batch to cut them from.
    /// `outlasting` marks the columns whose strings or dictionaries stay in memory.
    pub fn new(
        isa: Isa,
        mut batch: Batch,
        outlasting: &[bool],
        block_rows: usize,
    ) -> Result<(Self, Batch)> {
        let forms = batch.columns.iter_mut().zip(outlasting).map(|(vector, outlasts)| {
            if let Some(form) = Form::of_codes(vector, *outlasts, block_rows)? {
                return Ok(form);
            }
            if !matches!(vector, Vector::Plain(_)) {
                *vector = vector.decoded(isa.into())?;
            }
            Form::of_values(isa, vector, *outlasts)
        });
        Ok((Self(forms.collect::<Result<_>>()?), batch))
    }

    pub fn write(&self, isa: Isa, block: &Batch, out: &mut Vec<u8>) -> Result<()> {
        self.0.iter().zip(&block.columns).try_for_each(|(form, it)| form.write(isa, it, out))
    }

    /// The rows of a block that is known to be as it was written.
    pub fn read(&self, isa: Isa, block: Buffer, rows: usize) -> Result<Batch> {
        let copies = self.0.iter().any(|form| matches!(form, Form::Rows(_) | Form::CodedLists(..)));
        let mut sections = Sections { rest: block, rows, copies };
        let columns = self.0.iter().map(|form| form.read(isa, &mut sections));
        Ok(Batch { columns: columns.try_collect()?, rows })
    }
}

impl Form {
    /// A form that keeps the vector's codes, if it has any and that pays.
    fn of_codes(vector: &Vector, outlasts: bool, block_rows: usize) -> Result<Option<Self>> {
        if let (Vector::CodedLists { lists, dictionary }, true) = (vector, outlasts) {
            return Ok(Some(Self::CodedLists(dictionary.clone(), converter(lists)?)));
        }
        let Some((codes, dictionary)) = vector.codes() else { return Ok(None) };
        let (bound, is_sorted) = (codes.codes().bound(), vector.dictionary().is_some());
        Ok(if outlasts || dictionary.value_bytes() == 0 {
            Some(Self::Codes { dictionary: dictionary.clone(), bound, is_sorted })
        } else {
            let is_small = dictionary.data_type().is_string() && 2 * dictionary.len() <= block_rows;
            is_small.then_some(Self::OwnCodes { values: dictionary.len(), bound })
        })
    }

    fn of_values(isa: Isa, vector: &Vector, outlasts: bool) -> Result<Self> {
        if let Vector::Integers(integers) = vector {
            return Ok(Self::Integers(integers.data_type.clone(), integers.bounds));
        }
        let array = vector.to_array(isa.into())?;
        Ok(match array.as_string_view_opt() {
            Some(strings) if outlasts => Self::Views(strings.clone().into_parts().1),
            Some(_) => Self::Strings,
            None if array.data_type().is_primitive() => Self::Fixed(array.data_type().clone()),
            None => Self::Rows(converter(&array)?),
        })
    }

    fn write(&self, isa: Isa, vector: &Vector, out: &mut Vec<u8>) -> Result<()> {
        match (self, vector) {
            (Self::Codes { .. } | Self::OwnCodes { .. }, _) => {
                let (codes, dictionary) = vector.codes().ok_or_else(mismatch)?;
                if let (Self::OwnCodes { .. }, Some(values)) = (self, dictionary.strings()) {
                    section(out, |out| strings::write_plain(&values, out));
                }
                bytes(out, codes.buffer());
            }
            (Self::Integers(..), Vector::Integers(integers)) => {
                nulls(out, integers.nulls.as_ref());
                bytes(out, integers.values.inner());
            }
            (Self::CodedLists(_, converter), Vector::CodedLists { lists: array, .. })
            | (Self::Rows(converter), Vector::Plain(array)) => {
                let rows = converter.convert_columns(std::slice::from_ref(array))?;
                let lengths = rows.iter().map(|row| row.data().len() as u64).collect_vec();
                bytes(out, bytemuck::cast_slice(&lengths));
                section(out, |out| rows.iter().for_each(|row| out.extend_from_slice(row.data())));
            }
            _ => {
                let array = vector.to_array(isa.into())?;
                nulls(out, array.nulls());
                match self {
                    Self::Views(_) => bytes(out, array.as_string_view().views().inner()),
                    Self::Strings => {
                        section(out, |out| strings::write_plain(array.as_string_view(), out));
                    }
                    _ => {
                        let (data, width) = (array.to_data(), array.data_type().primitive_width());
                        let width = width.ok_or_else(mismatch)?;
                        bytes(
                            out,
                            &data.buffers()[0][data.offset() * width..][..data.len() * width],
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn read(&self, isa: Isa, block: &mut Sections) -> Result<Vector> {
        let (scratch, rows) = (isa.into(), block.rows);
        Ok(match self {
            Self::Codes { dictionary, bound, is_sorted } => {
                let (codes, dictionary) = (block.codes(isa, *bound)?, dictionary.clone());
                match is_sorted {
                    true => Vector::Coded { codes, dictionary },
                    false => Vector::Keyed { codes, dictionary },
                }
            }
            Self::OwnCodes { values, bound } => {
                let values =
                    strings::gc(&strings::of_plain(scratch, &block.next_in_place(), *values)?);
                let dictionary = Dictionary::unsorted(scratch, &Vector::Plain(Arc::new(values)))?;
                let dictionary = Arc::new(dictionary.ok_or_else(mismatch)?.0);
                Vector::Keyed { codes: block.codes(isa, *bound)?, dictionary }
            }
            Self::CodedLists(dictionary, converter) => Vector::CodedLists {
                lists: block.array(converter)?,
                dictionary: dictionary.clone(),
            },
            Self::Integers(data_type, bounds) => {
                let (nulls, values) = (block.nulls(), block.next().into());
                Vector::Integers(Integers {
                    data_type: data_type.clone(),
                    values,
                    nulls,
                    bounds: *bounds,
                })
            }
            Self::Views(buffers) => {
                let (nulls, views) = (block.nulls(), block.next().into());
                Vector::Plain(Arc::new(StringViewArray::try_new(views, buffers.clone(), nulls)?))
            }
            Self::Strings => {
                let (nulls, plain) = (block.nulls(), block.next());
                Vector::Plain(Arc::new(strings::with_nulls(
                    strings::of_plain(scratch, &plain, rows)?,
                    nulls,
                )?))
            }
            Self::Fixed(data_type) => {
                let data = ArrayData::builder(data_type.clone()).len(rows).nulls(block.nulls());
                Vector::Plain(make_array(
                    data.add_buffer(block.next()).align_buffers(true).build()?,
                ))
            }
            Self::Rows(converter) => Vector::Plain(block.array(converter)?),
        })
    }
}

fn converter(array: &ArrayRef) -> Result<RowConverter> {
    Ok(RowConverter::new(vec![SortField::new(array.data_type().clone())])?)
}

fn mismatch() -> Error {
    Error::invalid_plan("a spilled column changed its encoding")
}

/// Appends what `write` does, after its length.
fn section(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend([0; ALIGNMENT]);
    let start = out.len();
    write(out);
    let len = (out.len() - start) as u128;
    out[start - ALIGNMENT..start].copy_from_slice(&len.to_le_bytes());
    out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
}

fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    section(out, |out| out.extend_from_slice(bytes));
}

fn nulls(out: &mut Vec<u8>, nulls: Option<&NullBuffer>) {
    let bits = nulls.filter(|nulls| nulls.null_count() > 0).map(|nulls| nulls.inner().sliced());
    bytes(out, bits.as_deref().unwrap_or_default());
}

/// What is left of a block.
struct Sections {
    rest: Buffer,
    rows: usize,
    /// Whether columns get copies of their sections. One that is used in place keeps the whole block
    /// alive, and arrow-row's bytes are several times what they decode to.
    copies: bool,
}

impl Sections {
    /// The next section, for a column to keep.
    fn next(&mut self) -> Buffer {
        let section = self.next_in_place();
        if self.copies { Buffer::from_slice_ref(&*section) } else { section }
    }

    fn next_in_place(&mut self) -> Buffer {
        let len = self.rest.first_chunk().map_or(0, |len| u128::from_le_bytes(*len) as usize);
        let section = self.rest.slice_with_length(ALIGNMENT, len);
        self.rest.advance(ALIGNMENT + len.next_multiple_of(ALIGNMENT));
        section
    }

    fn nulls(&mut self) -> Option<NullBuffer> {
        let bits = self.next();
        (!bits.is_empty()).then(|| BooleanBuffer::new(bits, 0, self.rows).into())
    }

    fn codes(&mut self, isa: Isa, bound: usize) -> Result<CodeBuffer> {
        let bytes = self.next_in_place();
        let codes = match bytes.len() / self.rows {
            1 => CodeSlice::U8(&bytes),
            2 => CodeSlice::U16(bytes.typed_data()),
            _ => CodeSlice::U32(bytes.typed_data()),
        };
        Ok(CodeBuffer::narrowed(isa, Codes::new(isa, codes, bound)?))
    }

    fn array(&mut self, converter: &RowConverter) -> Result<ArrayRef> {
        let (lengths, bytes, parser) =
            (self.next_in_place(), self.next_in_place(), converter.parser());
        let mut rest = &bytes[..];
        let rows = lengths
            .typed_data::<u64>()
            .iter()
            .map(|len| parser.parse(rest.split_off(..*len as usize).unwrap_or_default()));
        converter.convert_rows(rows)?.pop().ok_or_else(mismatch)
    }
}
