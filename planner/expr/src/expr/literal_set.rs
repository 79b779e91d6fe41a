//! The literals of an `IN` list, hashed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use hashbrown::HashSet;

use crate::types::{self, exact};
use crate::{Result, Scalar, Value};

/// A set of numbers, dates, timestamps or strings, all of one type.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct LiteralSet {
    literals: Vec<Scalar>,
    /// Integer-like values, or the bits of floats.
    numbers: HashSet<i128>,
    strings: HashSet<Arc<str>>,
    has_null: bool,
}

impl LiteralSet {
    /// The set of these literals, if it can hold their type.
    pub fn new<'a>(literals: impl IntoIterator<Item = &'a Scalar>) -> Option<Self> {
        let mut set = Self::default();
        for literal in literals {
            set.literals.push(literal.clone());
            match literal.value() {
                Value::Null => set.has_null = true,
                Value::Integer(integer) => drop(set.numbers.insert(*integer)),
                Value::Float(float) => drop(set.numbers.insert(float_key(*float))),
                Value::String(text) => drop(set.strings.insert(Arc::clone(text))),
                Value::Boolean(_) | Value::Other(_) => return None,
            }
        }
        (set.count() > 0).then_some(set)
    }

    /// The list as it was written.
    pub fn literals(&self) -> &[Scalar] {
        &self.literals
    }

    /// How many values there are, without NULL.
    pub fn count(&self) -> usize {
        self.numbers.len() + self.strings.len()
    }

    /// `value IN (self)` for each value: NULL in place of false if the set holds NULL.
    pub(crate) fn test(&self, values: &ArrayRef) -> Result<BooleanArray> {
        let rows = values.len();
        let found = match values.data_type() {
            DataType::Utf8View => {
                let texts = values.as_string_view();
                BooleanBuffer::collect_bool(rows, |row| self.strings.contains(texts.value(row)))
            }
            DataType::Float32 | DataType::Float64 => {
                let wide = types::cast(values, &DataType::Float64)?;
                let floats = wide.as_primitive::<Float64Type>().values();
                BooleanBuffer::collect_bool(rows, |row| {
                    self.numbers.contains(&float_key(floats[row]))
                })
            }
            _ => {
                let integers = exact::values(values)?;
                BooleanBuffer::collect_bool(rows, |row| self.numbers.contains(&integers[row]))
            }
        };
        let known = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(BooleanArray::new(found, NullBuffer::union(values.nulls(), known.as_ref())))
    }
}

fn float_key(value: f64) -> i128 {
    types::canonical_float(value).to_bits().into()
}

impl Hash for LiteralSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.count().hash(state);
    }
}
