//! From a file's statistics to zone maps and estimates.
//!
//! A zone map decides answers, so it says only what the format promises. Old writers compared strings
//! as signed bytes, a long string's bounds may be cut short, and NaN is in no bounds at all.

use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::Statistics;
use sigla_kernels::{Isa, decode};
use sigla_planner::{ColumnStatistics, Scalar, Value};

use super::kind::{PlainKind, doubles_in};
use super::schema::Layout;
use crate::vector::{ZoneMap, compare_scalars};

/// About what a string takes in a dictionary page, once that is compressed.
const ENTRY_BYTES: i64 = 8;

impl Layout {
    /// One for each row group.
    pub fn zone_maps(&self, column: usize) -> &[ZoneMap] {
        let Some((kept, Some(_))) = self.zone_maps.get(column).zip(self.kinds.get(column)) else {
            return &[];
        };
        kept.get_or_init(|| {
            let groups = self.footer.row_groups().iter();
            let chunks = groups.map(|it| (it.column(self.leaves[column].start), it.num_rows()));
            chunks.map(|(chunk, rows)| self.of_chunk(column, chunk, rows as usize)).collect()
        })
    }

    fn of_chunk(&self, column: usize, chunk: &ColumnChunkMetaData, rows: usize) -> ZoneMap {
        let statistics = chunk.statistics();
        let range = statistics.and_then(|it| {
            let is_bytes =
                matches!(it, Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_));
            let ends = [it.min_bytes_opt()?, it.max_bytes_opt()?];
            self.range(column, ends, it.max_is_exact())
                .filter(|_| !(is_bytes && it.is_min_max_deprecated()))
        });
        let null_count = match chunk.column_descr().max_def_level() {
            0 => Some(0),
            _ => statistics.and_then(|it| it.null_count_opt()?.try_into().ok()),
        };
        ZoneMap { range, null_count, rows }
    }

    /// The zone map of one page of a chunk.
    pub fn of_page(
        &self,
        column: usize,
        index: &ColumnIndexMetaData,
        page: usize,
        rows: usize,
    ) -> ZoneMap {
        macro_rules! of_numbers {
            ($index:expr) => {
                $index.min_value(page).zip($index.max_value(page)).and_then(|(least, greatest)| {
                    self.range(column, [&least.to_le_bytes(), &greatest.to_le_bytes()], true)
                })
            };
        }
        let range = match index {
            ColumnIndexMetaData::INT32(index) => of_numbers!(index),
            ColumnIndexMetaData::INT64(index) => of_numbers!(index),
            ColumnIndexMetaData::FLOAT(index) => of_numbers!(index),
            ColumnIndexMetaData::DOUBLE(index) => of_numbers!(index),
            ColumnIndexMetaData::BYTE_ARRAY(index)
            | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => index
                .min_value(page)
                .zip(index.max_value(page))
                .and_then(|(least, greatest)| self.range(column, [least, greatest], false)),
            _ => None,
        };
        // Some writers mark a page of NaNs as one of NULLs, so only the count is believed.
        let null_count = index.null_count(page).and_then(|count| count.try_into().ok());
        ZoneMap { range, null_count, rows }
    }

    /// The bounds that two plain values give.
    fn range(&self, column: usize, ends: [&[u8]; 2], is_exact: bool) -> Option<(Scalar, Scalar)> {
        let (kind, data_type) = (self.kinds[column]?, self.columns.field(column).data_type());
        let [least, greatest] = match kind {
            PlainKind::Integers(word) if ends.iter().all(|end| end.len() == word.bytes()) => {
                let words = decode::words(Isa::SCALAR.into(), word, &ends);
                [words[0], words[1]].map(|word| Value::Integer(word.into()))
            }
            PlainKind::Floats(word) if ends[0].len() == word.bytes() => {
                let least = Some(doubles_in(Isa::SCALAR.into(), word, &ends[..1])[0]);
                [least.filter(|least| !least.is_nan())?, f64::NAN].map(Value::Float)
            }
            PlainKind::Integers(_) | PlainKind::Floats(_) => return None,
            PlainKind::Strings => {
                let (least, mut greatest) =
                    (str::from_utf8(ends[0]).ok()?, str::from_utf8(ends[1]).ok()?.to_owned());
                greatest.extend((!is_exact).then_some(char::MAX));
                [Value::String(least.into()), Value::String(greatest.into())]
            }
        };
        let scalar = |value| Scalar::new(data_type.clone(), value).ok();
        scalar(least).zip(scalar(greatest)).filter(|(a, b)| compare_scalars(a, b).is_le())
    }

    /// Whether most of a column's rows are strings that come as codes.
    pub fn has_dictionary(&self, column: usize) -> bool {
        let chunks = self.chunks(column).filter(|chunk| has_only_codes(chunk));
        self.kinds[column] == Some(PlainKind::Strings)
            && 2 * chunks.count() > self.footer.num_row_groups()
    }

    fn chunks(&self, column: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let leaf = self.leaves[column].start;
        self.footer.row_groups().iter().filter_map(move |group| group.columns().get(leaf))
    }

    pub fn statistics(&self, column: usize) -> ColumnStatistics {
        let (zone_maps, mut statistics) = (self.zone_maps(column), ColumnStatistics::default());
        if zone_maps.is_empty() {
            return statistics;
        }
        let nulls = zone_maps.iter().map(|it| it.null_count.unwrap_or(0).min(it.rows) as u64);
        statistics.nulls = nulls.fold(0, u64::saturating_add);
        let ranges = || zone_maps.iter().filter_map(|it| it.range.as_ref());
        let least = ranges().map(|it| &it.0).min_by(|a, b| compare_scalars(a, b));
        let greatest = ranges().map(|it| &it.1).max_by(|a, b| compare_scalars(a, b));
        let has_ends = !self.columns.field(column).data_type().is_floating();
        statistics.range = least.cloned().zip(greatest.cloned()).filter(|_| has_ends);

        let span = statistics.range.as_ref().and_then(|(least, greatest)| {
            u64::try_from(greatest.value().as_integer()? - least.value().as_integer()? + 1).ok()
        });
        let rows = Some(self.rows as u64);
        statistics.distinct =
            [span, self.repeated_values(column), rows].into_iter().flatten().min();
        statistics
    }

    /// About how many values there are, if every row group has so few that it likely has them all.
    fn repeated_values(&self, column: usize) -> Option<u64> {
        let entry_bytes =
            self.kinds[column]?.word().map_or(ENTRY_BYTES, |it| it.bytes() as i64 / 2 + 1);
        let (mut most, mut rows) = (0, 0);
        for chunk in self.chunks(column) {
            let counted = chunk.statistics().and_then(Statistics::distinct_count_opt);
            let bytes = dictionary_bytes(chunk).filter(|_| has_only_codes(chunk));
            let values = counted.or(bytes.map(|bytes| (bytes / entry_bytes) as u64 + 1));
            if chunk.num_values() >= rows {
                (most, rows) = (most.max(values?), chunk.num_values());
            }
        }
        let is_clustered = self.zone_maps(column).windows(2).any(|pair| {
            let ranges = pair[0].range.as_ref().zip(pair[1].range.as_ref());
            ranges.is_some_and(|(a, b)| compare_scalars(&a.1, &b.0).is_le() && a.0 != b.1)
        });
        match self.footer.num_row_groups() as u64 {
            groups if is_clustered || most.saturating_mul(4) > rows as u64 => {
                most.checked_mul(groups)
            }
            _ => Some(most),
        }
    }
}

/// The size of the chunk's dictionary page, if it has one.
pub(super) fn dictionary_bytes(chunk: &ColumnChunkMetaData) -> Option<i64> {
    chunk.data_page_offset().checked_sub(chunk.dictionary_page_offset()?).filter(|bytes| *bytes > 0)
}

/// Whether every data page is known to hold codes. A writer turns to plain pages when its dictionary
/// grows large, and the list of a chunk's encodings has the dictionary page's own among them.
pub(super) fn has_only_codes(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::*;
    let is_codes = |encoding| matches!(encoding, PLAIN_DICTIONARY | RLE_DICTIONARY);
    #[expect(deprecated, reason = "writers list it for levels")]
    let is_levels = |encoding| matches!(encoding, RLE | BIT_PACKED);
    chunk.encodings().any(is_codes)
        && match chunk.page_encoding_stats_mask() {
            Some(pages) => pages.encodings().any(is_codes) && pages.encodings().all(is_codes),
            None => chunk.encodings().all(|encoding| is_codes(encoding) || is_levels(encoding)),
        }
}

/// Whether the chunk lists only encodings that the kernels decode.
pub(super) fn is_plain_or_coded(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::*;
    #[expect(deprecated, reason = "writers list it for levels that a flat column does not have")]
    let is_known = |it| matches!(it, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED);
    chunk.encodings().all(is_known)
}
