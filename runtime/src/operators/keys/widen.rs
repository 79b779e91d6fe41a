//! Codes for keys whose values are not known at the start: a host's columns, and computed integers.
//!
//! Such a key takes a code that holds its first batch, and a wider one when a batch does not fit. So
//! it runs on the same dense arrays and packed words as any other.

use std::sync::Arc;

use arrow_schema::DataType;
use sigla_kernels::Scratch;

use super::{KeyEncoding, KeyLayout};
use crate::Result;
use crate::vector::{Domain, Integers, Vector, hull};

const FEW_STRINGS: usize = 1 << 10;
/// The widest range whose codes, NULL's and the absent one fit a word.
const WIDEST: (i64, i64) = (i64::MIN + 1, i64::MAX - 2);

impl KeyEncoding {
    /// A code that holds `vector`'s values, and those of `own`. An interner may have `most_values`.
    pub fn holding(
        own: Option<&Self>,
        data_type: &DataType,
        vector: &Vector,
        most_values: usize,
        scratch: Scratch<'_>,
    ) -> Result<Self> {
        let wider = match own {
            Some(Self::Interned(interner, bound)) => Some(match interner.size() {
                size if size <= *bound => Self::Interned(interner.clone(), *bound),
                size if size > most_values + 1 => Self::Strings,
                // Plain strings that are mostly new will soon be too many.
                size if vector.codes().is_none()
                    && size - bound > (vector.len() / 2).max(FEW_STRINGS) =>
                {
                    Self::Strings
                }
                size => Self::Interned(
                    interner.clone(),
                    size.max(bound + bound / 2).min(most_values + 1),
                ),
            }),
            Some(Self::Range(own)) => {
                padded_range(own.dictionary.bounds(), data_type, vector, scratch)?
            }
            Some(other) => Some(other.clone()),
            None if *data_type == DataType::Utf8View => Some(Self::Interned(Arc::default(), 1)),
            None => padded_range(None, data_type, vector, scratch)?,
        };
        wider.map_or_else(|| Self::plain(data_type), Ok)
    }

    /// A code that is the same for equal values of any stream, and seldom for others.
    pub fn of_any_value(data_type: &DataType) -> Result<Self> {
        let fits =
            |bounds: &(i128, i128)| bounds.0 >= i64::MIN.into() && bounds.1 <= i64::MAX.into();
        let words = Integers::type_bounds(data_type).filter(fits);
        let words = words.and_then(|_| Domain::range(data_type, WIDEST, true));
        words.map_or_else(|| Self::plain(data_type), |domain| Ok(Self::Lookup(domain)))
    }

    /// With room for about 2^`bits` times as many values.
    fn loosened(&self, bits: u32, most_values: usize) -> Self {
        match self {
            // An empty one stays too small, so that its first batch shows whether it will pay.
            Self::Interned(interner, bound @ 2..) => Self::Interned(
                interner.clone(),
                (bound << bits.min(24)).min((most_values + 1).max(2 * bound)),
            ),
            Self::Range(own) => {
                let (least, greatest) = own.dictionary.bounds().unwrap_or_default();
                let padding = (greatest.abs_diff(least) / 2 + 1).saturating_mul((1 << bits) - 1);
                let bounds = (
                    least.saturating_sub_unsigned(padding),
                    greatest.saturating_add_unsigned(padding),
                );
                range(own.dictionary.data_type(), bounds, (least, greatest))
                    .unwrap_or_else(|| self.clone())
            }
            _ => self.clone(),
        }
    }
}

impl KeyLayout {
    /// The same keys in as many words, with the spare bits given to those that may grow. For a hash
    /// table those cost nothing, and they save encoding its groups again.
    pub fn loosened(self, most_values: usize) -> Self {
        let loose = [63, 32, 16, 8, 4, 2].into_iter().map(|bits| {
            let codes = self
                .columns
                .iter()
                .map(|it| (it.data_type.clone(), it.encoding.loosened(bits, most_values)));
            Self::new(codes)
        });
        let may_grow = self
            .columns
            .iter()
            .any(|it| matches!(it.encoding, KeyEncoding::Range(_) | KeyEncoding::Interned(..)));
        loose
            .take_while(|_| may_grow)
            .find(|loose| loose.words.len() == self.words.len())
            .unwrap_or(self)
    }
}

/// A range that has to grow grows by half again, so that rising keys change it only a few times.
fn padded_range(
    own: Option<(i64, i64)>,
    data_type: &DataType,
    vector: &Vector,
    scratch: Scratch<'_>,
) -> Result<Option<KeyEncoding>> {
    let bounds = match vector.bounds() {
        None => vector.integers(scratch)?.map(|integers| integers.bounds),
        known => known,
    };
    let Some(bounds) = bounds else { return Ok(None) };
    let own = own.unwrap_or(bounds);
    let (least, greatest) = hull(own, bounds);
    let padding = greatest.abs_diff(least) / 2;
    let padded = (
        if least < own.0 { least.saturating_sub_unsigned(padding) } else { least },
        if greatest > own.1 { greatest.saturating_add_unsigned(padding) } else { greatest },
    );
    Ok(range(data_type, padded, (least, greatest)))
}

/// As much of `wanted` as a word can number, and at least `needed`.
fn range(data_type: &DataType, wanted: (i64, i64), needed: (i64, i64)) -> Option<KeyEncoding> {
    let bounds = hull((wanted.0.max(WIDEST.0), wanted.1.min(WIDEST.1)), needed);
    Domain::range(data_type, bounds, true)
        .or_else(|| Domain::range(data_type, needed, true))
        .map(KeyEncoding::Range)
}
