//! Reads a Parquet file's footer, and mends two faults of old writers that the decoder trips on.
//!
//! The parquet crate decodes the footer, after one walk over its Thrift. Its own Thrift reader is
//! private, and the walk does two things that it does not:
//!
//! - Dremio kept a list in field 15 of a column's metadata, which the format has since made an
//!   integer. A reader is meant to skip a field of the wrong type, so the walk cuts it out.
//! - The crate reserves memory for as many row groups as a footer claims, so a corrupt count aborts
//!   the process. A footer that can be walked to its end has the row groups that it claims.
//!
//! The other fault is a dictionary page's offset of zero, where there is no such page.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};

use super::bytes::{RangeReader, read};
use crate::files::chunk::Cause;

pub(super) const DAMAGED: &str = "it is truncated or corrupt, or is not Parquet";

/// The footer's bytes.
pub(super) async fn fetch(file: &dyn RangeReader) -> Result<Bytes, Cause> {
    let end = file.size().checked_sub(FOOTER_SIZE as u64).ok_or(DAMAGED)?;
    let tail =
        FooterTail::try_from(&read(file, end..file.size()).await?[..]).map_err(|_| DAMAGED)?;
    if tail.is_encrypted_footer() {
        return Err("encrypted Parquet is not supported".into());
    }
    let start = end.checked_sub(tail.metadata_length() as u64).ok_or(DAMAGED)?;
    Ok(read(file, start..end).await?)
}

/// The bytes that an offset and a length in a footer name, if both are there and make sense.
pub(super) fn range(offset: Option<i64>, length: Option<impl Into<i64>>) -> Option<Range<u64>> {
    let (start, length) = (u64::try_from(offset?).ok()?, u64::try_from(length?.into()).ok()?);
    Some(start..start + length)
}

/// Whether every list in a Thrift structure is as long as it claims to be.
pub(super) fn is_well_formed(bytes: &[u8]) -> bool {
    Walk { bytes, offset: 0, path: Vec::new(), foreign: Vec::new() }.structure().is_some()
}

/// The sizes of a page, decompressed and as it is stored, if its header starts here.
pub(super) fn page_sizes(bytes: &[u8]) -> Option<(usize, usize)> {
    const NEXT_INTEGER: u8 = 0x15;
    let mut walk = Walk { bytes, offset: 0, path: Vec::new(), foreign: Vec::new() };
    let mut field = || Some(walk.byte().filter(|it| *it == NEXT_INTEGER).and(walk.varint())? >> 1);
    let [_kind, decompressed, stored] = [field()?, field()?, field()?];
    Some((decompressed as usize, stored as usize))
}

pub(super) fn decode(bytes: &[u8]) -> Result<ParquetMetaData, Cause> {
    let bytes = without_foreign_fields(bytes).ok_or(DAMAGED)?;
    let decode = |statistics| {
        let options = ParquetMetaDataOptions::new().with_column_stats_policy(statistics);
        ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))
    };
    // The rows can be read without statistics that are malformed.
    let mut footer = decode(ParquetStatisticsPolicy::KeepAll)
        .or_else(|_| decode(ParquetStatisticsPolicy::SkipAll))?
        .into_builder();
    let mut groups = footer.take_row_groups();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if column.dictionary_page_offset() == Some(0) {
            *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(footer.set_row_groups(groups).build())
}

/// Gives none unless the footer is well formed, so no list's claimed length is left unchecked.
fn without_foreign_fields(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut walk = Walk { bytes, offset: 0, path: Vec::new(), foreign: Vec::new() };
    walk.structure()?;
    let (mut kept, mut start) = (Vec::with_capacity(bytes.len()), 0);
    for range in walk.foreign {
        kept.extend(&bytes[start..range.start]);
        start = range.end;
    }
    kept.extend(&bytes[start..]);
    Some(kept)
}

/// Steps through Thrift's compact encoding.
struct Walk<'a> {
    bytes: &'a [u8],
    offset: usize,
    /// The numbers of the fields that lead here. An element of a list is zero.
    path: Vec<u64>,
    foreign: Vec<Range<usize>>,
}

const BYTE: u8 = 3;
const LIST: u8 = 9;
/// The file's row groups, their columns, and each column's metadata.
const COLUMN_METADATA: [u64; 5] = [4, 0, 1, 0, 3];
/// The format's own structures nest less than half as deep.
const MOST_DEPTH: usize = 32;

impl Walk<'_> {
    fn structure(&mut self) -> Option<()> {
        let (mut field, mut foreign) = (0_u64, None);
        loop {
            let (start, header) = (self.offset, self.byte()?);
            if header == 0 {
                // A field's number builds on the last one's, so the statistics after it go too.
                self.foreign.extend(foreign.map(|foreign| foreign..start));
                return Some(());
            }
            field = match header >> 4 {
                0 => self.varint()? >> 1,
                step => field.checked_add(step.into())?,
            };
            if field == 15 && header & 15 == LIST && self.path == COLUMN_METADATA {
                foreign.get_or_insert(start);
            }
            self.value(field, header & 15)?;
        }
    }

    fn value(&mut self, field: u64, kind: u8) -> Option<()> {
        if self.path.len() == MOST_DEPTH {
            return None;
        }
        self.path.push(field);
        match kind {
            1 | 2 => {} // A boolean field's header holds its value.
            BYTE => self.skip(1)?,
            4..=6 => _ = self.varint()?,
            7 => self.skip(8)?, // A double.
            8 => self.varint().and_then(|length| self.skip(length))?,
            LIST => self.list()?,
            12 => self.structure()?,
            _ => return None,
        }
        self.path.pop().map(drop)
    }

    fn list(&mut self) -> Option<()> {
        let header = self.byte()?;
        let length = if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() };
        // In a list, a boolean takes a byte.
        (0..length).try_for_each(|_| self.value(0, (header & 15).max(BYTE)))
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn byte(&mut self) -> Option<u8> {
        self.skip(1).map(|()| self.bytes[self.offset - 1])
    }

    fn skip(&mut self, length: u64) -> Option<()> {
        let end = self.offset.checked_add(length.try_into().ok()?)?;
        (end <= self.bytes.len()).then(|| self.offset = end)
    }
}

#[cfg(test)]
mod tests {
    use super::without_foreign_fields;

    /// A footer of one row group with one column, whose metadata has these fields.
    fn footer(fields: &[u8]) -> Vec<u8> {
        [&[0x49, 0x1c, 0x19, 0x1c, 0x3c], fields, &[0; 4]].concat()
    }

    #[test]
    fn only_a_list_in_field_15_is_cut_out() {
        let with_list = footer(&[0x15, 2, 0xe9, 0x1c, 0x16, 44, 0]);
        assert_eq!(without_foreign_fields(&with_list), Some(footer(&[0x15, 2])));
        let with_integer = footer(&[0x15, 2, 0xe5, 44]);
        assert_eq!(without_foreign_fields(&with_integer), Some(with_integer));
    }

    #[test]
    fn endless_lists_and_nesting_are_refused() {
        assert_eq!(without_foreign_fields(&[0x49, 0xfc, 0xff, 0xff, 0xff, 0xff, 7, 0]), None);
        assert_eq!(without_foreign_fields(&[0x19; 100_000]), None);
    }
}
