//! Values of any comparable type as `i64`s, which are equal where the values are.
//!
//! Numbers and dictionary codes are their own ranks, and order as the values do. Any other value is
//! interned: its rank is its number among the distinct values, and its bytes give its order.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use arrow_array::ArrayRef;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use hashbrown::{DefaultHashBuilder, HashTable};
use sigla_kernels::Scratch;

use super::bytes_of;
use super::columns::damaged;
use super::extreme::Ranking;
use crate::Result;
use crate::exec::Field;
use crate::vector::{Integers, RowEncoder, Translator, Vector};

/// How a column's values are ranks by themselves, if they are.
pub(super) fn ranking(field: &Field) -> Option<Ranking> {
    match (field.data_type(), &field.domain) {
        (DataType::Utf8View, Some(domain)) => {
            Some(Ranking::Code(domain.clone(), Translator::new(&domain.dictionary)))
        }
        (DataType::Float32 | DataType::Float64, _) => Some(Ranking::Float),
        (data_type, domain) => {
            let (least, greatest) = Integers::type_bounds(data_type)?;
            let fits = i64::try_from(least).is_ok() && i64::try_from(greatest).is_ok();
            (fits || domain.is_some()).then_some(Ranking::Integer)
        }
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
        let kind = match ranking(field) {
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
