//! Encoded keys as a batch's columns, so that they are kept, partitioned and spilled like any others.
//!
//! The words come first, then the strings and the bytes. Keys that have strings or bytes end with
//! their hashes, which would be dear to compute again.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_kernels::keys::Keys;

use super::{KeyEncoding, KeyLayout};
use crate::exec::Field;
use crate::vector::{Integers, Vector};
use crate::{Error, Result};

/// The keys' hashes, if they are at hand.
type Hashes = Option<ScalarBuffer<u64>>;

impl KeyLayout {
    /// For each of its columns of strings, whether those stay in memory anyway.
    pub fn resident_strings(&self, keys: &[Field]) -> Vec<bool> {
        let columns = self.columns.iter().zip(keys);
        let strings = columns.filter(|(column, _)| matches!(column.encoding, KeyEncoding::Strings));
        strings.map(|(_, field)| field.is_resident).collect()
    }

    /// The fields of [`to_columns`](Self::to_columns), for keys that come in these.
    pub fn fields(&self, keys: &[Field]) -> Vec<Field> {
        let (word, strings) = (Field::unnamed(&DataType::Int64), self.resident_strings(keys));
        let strings = strings
            .into_iter()
            .map(|is_resident| Field { is_resident, ..Field::unnamed(&DataType::Utf8View) });
        let mut fields = vec![word.clone(); self.words.len()];
        fields.extend(strings);
        fields.extend(vec![Field::unnamed(&DataType::BinaryView); self.count_views().1]);
        fields.extend(self.keeps_hashes().then_some(word));
        fields
    }

    pub fn to_columns(&self, keys: &Keys, hashes: &ScalarBuffer<u64>) -> Vec<Vector> {
        let word = |words: &ScalarBuffer<u64>| {
            let (values, bounds) = (words.inner().clone().into(), (i64::MIN, i64::MAX));
            Vector::Integers(Integers { data_type: DataType::Int64, values, nulls: None, bounds })
        };
        let strings = keys.strings.iter().map(|it| Vector::Plain(Arc::new(it.clone())));
        let bytes = keys.bytes.iter().map(|it| Vector::Plain(Arc::new(it.clone())));
        let hashes = self.keeps_hashes().then(|| word(hashes));
        keys.words.iter().map(word).chain(strings).chain(bytes).chain(hashes).collect()
    }

    /// The keys that some columns start with, their hashes if those were kept, and the other columns.
    pub fn of_columns<'a>(
        &self,
        scratch: Scratch<'_>,
        columns: &'a [Vector],
    ) -> Result<(Keys, Hashes, &'a [Vector])> {
        let word = |column: &Vector| match column {
            Vector::Integers(words) => Ok(words.values.inner().clone().into()),
            _ => Err(Error::invalid_plan("a key lost its words")),
        };
        let (words, rest) = columns.split_at(self.words.len());
        let (strings, rest) = rest.split_at(self.count_views().0);
        let (bytes, rest) = rest.split_at(self.count_views().1);
        let (hashes, rest) = rest.split_at(usize::from(self.keeps_hashes()));
        let arrays = |columns: &'a [Vector]| columns.iter().map(move |it| it.to_array(scratch));
        let keys = Keys {
            words: words.iter().map(word).try_collect()?,
            strings: arrays(strings).map_ok(|it| it.as_string_view().clone()).try_collect()?,
            bytes: arrays(bytes).map_ok(|it| it.as_binary_view().clone()).try_collect()?,
        };
        Ok((keys, hashes.first().map(word).transpose()?, rest))
    }

    /// How many columns of strings, and of bytes, the keys have.
    fn count_views(&self) -> (usize, usize) {
        let count = |is_it: fn(&KeyEncoding) -> bool| {
            self.columns.iter().filter(|it| is_it(&it.encoding)).count()
        };
        (
            count(|encoding| matches!(encoding, KeyEncoding::Strings)),
            count(|encoding| matches!(encoding, KeyEncoding::Intervals | KeyEncoding::Bytes(_))),
        )
    }

    fn keeps_hashes(&self) -> bool {
        self.count_views() != (0, 0)
    }
}
