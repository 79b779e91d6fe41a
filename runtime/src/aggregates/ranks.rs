//! Values of any comparable type as `i64`s, which are equal where the values are.
//!
//! Numbers and dictionary codes are their own ranks, and order as the values do. Any other value is
//! interned: its rank is its number among the distinct values, and its bytes give its order.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use hashbrown::{DefaultHashBuilder, HashTable};
use sigla_kernels::Scratch;
use sigla_kernels::numbers::{self, float_of_rank};
use sigla_planner::types;

use super::bytes_of;
use super::columns::damaged;
use crate::exec::Field;
use crate::vector::{Domain, Integers, RowEncoder, Translator, Vector};
use crate::{Error, Result};

pub(super) enum Ranking {
    Integer,
    Float,
    Code(Domain, Translator),
}

impl Ranking {
    /// How a column's values are ranks by themselves, if they are.
    pub fn of(field: &Field) -> Option<Self> {
        match (field.data_type(), &field.domain) {
            (DataType::Utf8View, Some(domain)) => {
                Some(Self::Code(domain.clone(), Translator::new(&domain.dictionary)))
            }
            (DataType::Float32 | DataType::Float64, _) => Some(Self::Float),
            (data_type, domain) => {
                let (least, greatest) = Integers::type_bounds(data_type)?;
                let fits = i64::try_from(least).is_ok() && i64::try_from(greatest).is_ok();
                (fits || domain.is_some()).then_some(Self::Integer)
            }
        }
    }

    pub fn ranks(&mut self, scratch: Scratch<'_>, values: &Vector) -> Result<ScalarBuffer<i64>> {
        Ok(match self {
            Self::Integer => {
                let outside = || Error::invalid_plan("a value is outside its domain");
                values.integers(scratch)?.ok_or_else(outside)?.values
            }
            Self::Float => values.float_ranks(scratch)?,
            Self::Code(_, translator) => {
                numbers::widen_in(scratch, translator.codes(scratch, values)?.codes(), 0)
            }
        })
    }

    pub fn values(
        &self,
        scratch: Scratch<'_>,
        data_type: &DataType,
        ranks: ScalarBuffer<i64>,
        nulls: Option<NullBuffer>,
    ) -> Result<Vector> {
        Ok(match self {
            Self::Integer => {
                Vector::Integers(Integers::new(scratch, data_type.clone(), ranks, nulls))
            }
            Self::Float => {
                let floats =
                    Float64Array::new(ranks.iter().copied().map(float_of_rank).collect(), nulls);
                Vector::Plain(types::cast(&(Arc::new(floats) as _), data_type)?)
            }
            // A group with no value still has its starting rank, which becomes the last code: NULL's.
            Self::Code(domain, _) => {
                domain.vector(numbers::narrow(scratch, &ranks, 0, domain.dictionary.len() + 1)?)
            }
        })
    }
}

pub(super) struct Ranks {
    data_type: DataType,
    kind: Kind,
}

enum Kind {
    Own(Ranking),
    Interned(RowEncoder, Interned),
}

#[derive(Default)]
struct Interned {
    heap: Vec<u8>,
    ends: Vec<usize>,
    table: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

fn entry<'a>(heap: &'a [u8], ends: &[usize], id: usize) -> &'a [u8] {
    &heap[id.checked_sub(1).map_or(0, |before| ends[before])..ends[id]]
}

impl Interned {
    fn get(&self, rank: i64) -> &[u8] {
        entry(&self.heap, &self.ends, rank as usize)
    }

    fn rank(&mut self, bytes: &[u8]) -> i64 {
        let Self { heap, ends, table, hasher } = self;
        let hash = hasher.hash_one(bytes);
        if let Some(id) = table.find(hash, |id| entry(heap, ends, *id) == bytes) {
            return *id as i64;
        }
        heap.extend_from_slice(bytes);
        ends.push(heap.len());
        table.insert_unique(hash, ends.len() - 1, |id| hasher.hash_one(entry(heap, ends, *id)));
        ends.len() as i64 - 1
    }
}

impl Ranks {
    pub fn new(field: &Field) -> Result<Self> {
        let kind = match Ranking::of(field) {
            Some(ranking) => Kind::Own(ranking),
            None => {
                Kind::Interned(RowEncoder::ascending([field.data_type()])?, Interned::default())
            }
        };
        Ok(Self { data_type: field.data_type().clone(), kind })
    }

    /// Each row's rank. That of a NULL means nothing.
    pub fn of(&mut self, scratch: Scratch<'_>, values: &Vector) -> Result<ScalarBuffer<i64>> {
        match &mut self.kind {
            Kind::Own(ranking) => ranking.ranks(scratch, values),
            Kind::Interned(encoder, interned) => {
                let rows = encoder.encode([values.to_array(scratch)?])?;
                Ok(rows.iter().map(|row| interned.rank(row.data())).collect())
            }
        }
    }

    /// Whether ranks order as their values do.
    pub fn are_ordered(&self) -> bool {
        matches!(self.kind, Kind::Own(_))
    }

    pub fn order(&self, a: i64, b: i64) -> Ordering {
        match &self.kind {
            Kind::Own(_) => a.cmp(&b),
            Kind::Interned(_, interned) => interned.get(a).cmp(interned.get(b)),
        }
    }

    pub fn values(&self, scratch: Scratch<'_>, ranks: Vec<i64>) -> Result<ArrayRef> {
        match &self.kind {
            Kind::Own(ranking) => {
                ranking.values(scratch, &self.data_type, ranks.into(), None)?.to_array(scratch)
            }
            Kind::Interned(encoder, interned) => encoder
                .decode(ranks.iter().map(|rank| interned.get(*rank)))?
                .pop()
                .ok_or_else(damaged),
        }
    }

    pub fn bytes(&self) -> usize {
        let Kind::Interned(_, interned) = &self.kind else { return 0 };
        bytes_of(&interned.heap) + bytes_of(&interned.ends) + interned.table.allocation_size()
    }
}
