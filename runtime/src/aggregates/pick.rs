//! The aggregates that keep the value of the row with the least or the greatest key.
//!
//! `first` and `last` have their `ORDER BY` as that key. With none, all keys tie, and the row that
//! comes first or last wins. A state is the best row so far, so merging is updating.
//!
//! Keys are compared for every row, but only the value of a batch's best row in each group is read.

use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Codes;
use sigla_planner::expr::Expr;
use sigla_planner::function::Signature;
use sigla_planner::types;
use smallvec::SmallVec;

use super::builtin::{Builtin, as_given, unordered};
use super::columns::{Packer, column, damaged, is_valid, spread};
use super::ranks::Ranking;
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow};
use crate::Result;
use crate::exec::Field;
use crate::vector::{ColumnData, RowEncoder, Selection};

const ARG_MIN: Builtin = Builtin {
    names: &["arg_min", "argmin", "min_by"],
    about: ("x, key", "`x` in the row with the least key, among those that have both"),
    arguments: |written, order| unordered(written, None).filter(|_| order.is_none()),
    constant: None,
    signature: |given| {
        let [value, key] = given else { return None };
        let parameters = vec![as_given(value), as_given(key)];
        types::is_comparable(key).then(|| Signature::new(parameters, as_given(value)))
    },
    state: |given| ["value", "key"].into_iter().zip(given.iter().cloned()).collect(),
    accumulator: |given| Pick::boxed(given, Wins::Less, Nulls::Skipped),
};

pub(super) const AGGREGATES: &[Builtin] = &[
    ARG_MIN,
    Builtin {
        names: &["arg_max", "argmax", "max_by"],
        about: ("x, key", "The same for the greatest key"),
        accumulator: |given| Pick::boxed(given, Wins::Greater, Nulls::Skipped),
        ..ARG_MIN
    },
    Builtin {
        names: &["arg_min_null"],
        about: ("x, key", "`x` in the row with the least key, even if it is NULL"),
        accumulator: |given| Pick::boxed(given, Wins::Less, Nulls::Kept),
        ..ARG_MIN
    },
    Builtin {
        names: &["arg_max_null"],
        about: ("x, key", "The same for the greatest key"),
        accumulator: |given| Pick::boxed(given, Wins::Greater, Nulls::Kept),
        ..ARG_MIN
    },
    Builtin {
        names: &["first", "arbitrary"],
        about: ("x [ORDER BY …]", "`x` in the first row, even if it is NULL"),
        arguments: with_key,
        accumulator: |given| Pick::boxed(given, Wins::Less, Nulls::Kept),
        ..ARG_MIN
    },
    Builtin {
        names: &["last"],
        about: ("x [ORDER BY …]", "`x` in the last row, even if it is NULL"),
        arguments: with_key,
        accumulator: |given| Pick::boxed(given, Wins::GreaterOrEqual, Nulls::Kept),
        ..ARG_MIN
    },
];

fn with_key(written: Vec<Expr>, order: Option<Expr>) -> Option<Vec<Expr>> {
    let [value] = written.try_into().ok()?;
    Some(vec![value, order.unwrap_or_else(|| Expr::literal(0_i64))])
}

/// How a later row's key must compare with the best so far.
#[derive(Clone, Copy)]
enum Wins {
    Less,
    Greater,
    GreaterOrEqual,
}

impl Wins {
    #[inline(always)]
    fn over<T: Ord>(self, new: T, best: Option<T>) -> bool {
        best.is_none_or(|best| match self {
            Self::Less => new < best,
            Self::Greater => new > best,
            Self::GreaterOrEqual => new >= best,
        })
    }
}

/// What becomes of a row whose value is NULL.
#[derive(PartialEq)]
enum Nulls {
    Skipped,
    Kept,
}

struct Pick {
    wins: Wins,
    nulls: Nulls,
    key_type: DataType,
    keys: Keys,
    packer: Packer,
    values: Slots,
    /// Where each group is among a batch's winners, if the winner there is of that group.
    places: Vec<u32>,
}

enum Keys {
    Ranks(Ranking, Vec<Option<i64>>),
    Bytes(RowEncoder, Slots),
}

/// Some bytes for each group that has had a row.
#[derive(Default)]
struct Slots {
    all: Vec<SmallVec<[u8; 16]>>,
    on_heap: usize,
}

impl Slots {
    fn get(&self, group: usize) -> Option<&[u8]> {
        Some(&self.all[group][..]).filter(|bytes| !bytes.is_empty())
    }

    fn set(&mut self, group: usize, bytes: &[u8]) {
        let slot = &mut self.all[group];
        let on_heap = |slot: &SmallVec<_>| if slot.spilled() { slot.capacity() } else { 0 };
        self.on_heap -= on_heap(slot);
        slot.clear();
        slot.extend_from_slice(bytes);
        self.on_heap += on_heap(slot);
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.all) + self.on_heap
    }
}

impl Pick {
    fn boxed(given: &[Field], wins: Wins, nulls: Nulls) -> Result<Box<dyn Accumulator>> {
        let key_type = given[1].data_type().clone();
        let keys = match Ranking::of(&given[1]) {
            Some(ranking) => Keys::Ranks(ranking, Vec::new()),
            None => Keys::Bytes(RowEncoder::ascending([&key_type])?, Slots::default()),
        };
        let (packer, (values, places)) = (Packer::new(given[0].data_type())?, Default::default());
        Ok(Box::new(Self { wins, nulls, key_type, keys, packer, values, places }))
    }

    fn present(&self, groups: &Groups<'_>) -> impl Iterator<Item = bool> {
        groups.iter().map(|group| self.values.get(group).is_some())
    }
}

impl Accumulator for Pick {
    fn grow(&mut self, groups: usize) {
        grow(&mut self.places, groups, 0);
        grow(&mut self.values.all, groups, SmallVec::new());
        match &mut self.keys {
            Keys::Ranks(_, best) => _ = grow(best, groups, None),
            Keys::Bytes(_, best) => _ = grow(&mut best.all, groups, SmallVec::new()),
        }
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        let (scratch, values, keys) = (rows.scratch, rows.vector(0)?, rows.vector(1)?);
        let skipped = if self.nulls == Nulls::Skipped { values.nulls(scratch)? } else { None };
        let nulls = NullBuffer::union(skipped.as_ref(), keys.nulls(scratch)?.as_ref());
        let candidates = rows.groups().enumerate().filter(|(row, _)| is_valid(&nulls, *row));
        let (mut groups, mut winners) = (Vec::new(), Vec::new());
        let mut win = |group: usize, row: usize| match self.places[group] as usize {
            place if groups.get(place) == Some(&group) => winners[place] = row as u32,
            _ => {
                self.places[group] = groups.len() as u32;
                groups.push(group);
                winners.push(row as u32);
            }
        };
        match &mut self.keys {
            Keys::Ranks(ranking, best) => {
                let ranks = ranking.ranks(scratch, keys)?;
                for (row, group) in candidates {
                    if self.wins.over(ranks[row], best[group]) {
                        best[group] = Some(ranks[row]);
                        win(group, row);
                    }
                }
            }
            Keys::Bytes(encoder, best) => {
                let encoded = encoder.encode([rows.column(1)?])?;
                for (row, group) in candidates {
                    if self.wins.over(encoded.row(row).data(), best.get(group)) {
                        best.set(group, encoded.row(row).data());
                        win(group, row);
                    }
                }
            }
        }
        if !winners.is_empty() {
            let winners = Selection::List(Codes::new(scratch.isa, &winners[..], values.len())?);
            let packed = self.packer.pack(winners.of(scratch, values)?.to_array(scratch)?)?;
            groups.iter().zip(&packed).for_each(|(group, it)| self.values.set(*group, it.data()));
        }
        Ok(())
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.update(states)
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        let keys = match &self.keys {
            Keys::Ranks(ranking, best) => {
                let best = groups.iter().filter_map(|group| best[group]).collect_vec();
                ranking
                    .values(groups.scratch, &self.key_type, best.into(), None)?
                    .to_array(groups.scratch)?
            }
            Keys::Bytes(encoder, best) => encoder
                .decode(groups.iter().filter_map(|group| best.get(group)))?
                .pop()
                .ok_or_else(damaged)?,
        };
        Ok(vec![self.finish(groups)?, column(spread(keys, self.present(groups))?)])
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let values =
            self.packer.unpack(groups.iter().filter_map(|group| self.values.get(group)))?;
        Ok(column(spread(values, self.present(groups))?))
    }

    fn bytes(&self) -> usize {
        let keys = match &self.keys {
            Keys::Ranks(_, best) => bytes_of(best),
            Keys::Bytes(_, best) => best.bytes(),
        };
        keys + self.values.bytes() + bytes_of(&self.places)
    }
}
