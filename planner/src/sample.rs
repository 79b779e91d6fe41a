//! A few of a column's values, which show the optimizer what counts and ranges cannot.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use itertools::Itertools;

use crate::{Result, Scalar};

/// A value that is met fewer times may be so by chance.
const LEAST_REPEATS: usize = 6;

/// One column's values in some rows that are spread over its table. All its columns have the same rows.
#[derive(Clone, Debug)]
pub struct Sample {
    pub(crate) values: ArrayRef,
    /// The hash of the commonest value, and the rows that have it.
    pub(crate) mode: Option<(u64, BooleanBuffer)>,
}

impl Sample {
    /// How many rows are worth having.
    pub const ROWS: usize = 1024;

    /// A sample of these values, which have the column's type.
    pub fn new(values: ArrayRef) -> Result<Self> {
        let hash = |row| {
            let value = Scalar::from_array(&values, row)?;
            Ok((!value.is_null())
                .then(|| BuildHasherDefault::<DefaultHasher>::new().hash_one(value.value())))
        };
        let hashes = (0..values.len()).map(hash).collect::<Result<Vec<_>>>()?;
        let commonest = hashes.iter().flatten().sorted_unstable().dedup_with_count().max();
        let mode = commonest.filter(|(count, _)| *count >= LEAST_REPEATS);
        let mode =
            mode.map(|(_, mode)| (*mode, hashes.iter().map(|it| *it == Some(*mode)).collect()));
        Ok(Self { values, mode })
    }
}
