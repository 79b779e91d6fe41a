//! How often each value occurs in each group: the state of quantiles and of the mode.
//!
//! A group starts as a list of its values' [ranks](super::ranks). If the column's ranks lie in a known
//! range, as codes do, the list turns into a histogram as soon as that is no larger. A group then takes
//! no more memory however many rows it has, and needs no sort.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, Int64Array};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::types;

use super::columns::{column, damaged, is_valid, list_part, lists, places};
use super::ranks::Ranks;
use super::{GroupedRows, Groups, bytes_of, grow};
use crate::exec::Field;
use crate::vector::{ColumnData, Integers, Vector};
use crate::{Error, Result};

/// Up to this many selections cost less than a sort.
const MOST_SELECTIONS: usize = 8;

/// The parts of a state. The first values occur as often as `counts` says, and the others once.
pub(super) fn state(value: &DataType) -> Vec<(&'static str, DataType)> {
    vec![("values", types::list_type(value.clone())), ("counts", types::list_type(DataType::Int64))]
}

pub(super) struct Distribution {
    pub ranks: Ranks,
    /// The least rank, and how many there can be.
    range: Option<(i64, usize)>,
    bags: Vec<Bag>,
    /// The memory that the bags point to.
    held: usize,
}

#[derive(Clone)]
enum Bag {
    Ranks(Vec<i64>),
    /// Ranks, which may repeat, with a count for each.
    Counted(Vec<(i64, u64)>),
    Histogram(Vec<u64>),
}

impl Bag {
    fn bytes(&self) -> usize {
        match self {
            Self::Ranks(ranks) => bytes_of(ranks),
            Self::Counted(counted) => bytes_of(counted),
            Self::Histogram(counts) => bytes_of(counts),
        }
    }
}

impl Distribution {
    pub fn new(field: &Field) -> Result<Self> {
        let bounds = match (field.data_type(), &field.domain) {
            (DataType::Utf8View, Some(domain)) => Some((0, domain.dictionary.len() as i128)),
            (_, Some(domain)) => domain.dictionary.bounds().map(|(a, b)| (a.into(), b.into())),
            (data_type, None) => Integers::type_bounds(data_type),
        };
        let ranks = Ranks::new(field)?;
        let range = bounds.filter(|_| ranks.are_ordered()).and_then(|(least, greatest)| {
            Some((least.try_into().ok()?, (greatest - least + 1).try_into().ok()?))
        });
        Ok(Self { ranks, range, bags: Vec::new(), held: 0 })
    }

    pub fn grow(&mut self, groups: usize) {
        grow(&mut self.bags, groups, Bag::Ranks(Vec::new()));
    }

    #[inline(always)]
    fn add(&mut self, group: usize, rank: i64, count: u64) -> Result<()> {
        match (&mut self.bags[group], self.range) {
            (Bag::Histogram(counts), Some((least, _))) => tally(counts, least, (rank, count)),
            (Bag::Ranks(ranks), _) if count == 1 && ranks.len() < ranks.capacity() => {
                ranks.push(rank);
                Ok(())
            }
            _ => self.add_with_room(group, rank, count),
        }
    }

    /// Adds to a bag that may have to grow, or to change its form.
    #[inline(never)]
    fn add_with_room(&mut self, group: usize, rank: i64, count: u64) -> Result<()> {
        let bag = &mut self.bags[group];
        let before = bag.bytes();
        match (&mut *bag, self.range) {
            (_, Some((least, size))) if size <= before / size_of::<u64>() => {
                let mut counts = vec![0; size];
                let mut all = entries(bag, least).into_iter().chain([(rank, count)]);
                all.try_for_each(|entry| tally(&mut counts, least, entry))?;
                *bag = Bag::Histogram(counts);
            }
            (Bag::Ranks(ranks), _) if count == 1 => ranks.push(rank),
            (Bag::Counted(counted), _) => counted.push((rank, count)),
            _ => *bag = Bag::Counted(entries(bag, 0).into_iter().chain([(rank, count)]).collect()),
        }
        self.held = self.held - before + bag.bytes();
        Ok(())
    }

    /// Adds the values of the first column.
    pub fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        let values = rows.vector(0)?;
        let (ranks, nulls) = (self.ranks.of(rows.scratch, values)?, values.nulls(rows.scratch)?);
        for (row, group) in rows.groups().enumerate().filter(|(row, _)| is_valid(&nulls, *row)) {
            self.add(group, ranks[row], 1)?;
        }
        Ok(())
    }

    pub fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        let (values, counted) = (list_part(states, 0)?, list_part(states, 1)?);
        let counts = counted.values().as_primitive_opt::<Int64Type>().ok_or_else(damaged)?;
        if values.values().null_count() > 0 || counts.iter().any(|count| count < Some(1)) {
            return Err(damaged());
        }
        let ranks = self.ranks.of(states.scratch, &Vector::Plain(values.values().clone()))?;
        for (row, group) in states.groups().enumerate() {
            let mut counts = counts.values()[places(&counted, row)].iter();
            for rank in &ranks[places(&values, row)] {
                self.add(group, *rank, counts.next().map_or(1, |count| *count as u64))?;
            }
        }
        Ok(())
    }

    pub fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        let (mut ranks, mut counts, mut lengths) =
            (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
        for group in groups.iter() {
            let before = (ranks.len(), counts.len());
            match &self.bags[group] {
                Bag::Ranks(own) if self.ranks.are_ordered() => ranks.extend(own),
                _ => {
                    for (rank, count) in self.counted(group) {
                        ranks.push(rank);
                        counts.push(i64::try_from(count).map_err(|_| damaged())?);
                    }
                }
            }
            lengths[0].push(Some(ranks.len() - before.0));
            lengths[1].push(Some(counts.len() - before.1));
        }
        Ok(vec![
            column(lists(self.ranks.values(groups.scratch, ranks)?, &lengths[0])?),
            column(lists(Arc::new(Int64Array::from(counts)), &lengths[1])?),
        ])
    }

    /// Each of a group's ranks once, with its count.
    pub fn counted(&self, group: usize) -> Vec<(i64, u64)> {
        let mut all = entries(&self.bags[group], self.range.map_or(0, |(least, _)| least));
        all.sort_unstable_by_key(|(rank, _)| *rank);
        all.dedup_by(|next, kept| {
            kept.1 = kept.1.saturating_add(if next.0 == kept.0 { next.1 } else { 0 });
            next.0 == kept.0
        });
        all
    }

    /// How many values a group has.
    pub fn len(&self, group: usize) -> u64 {
        match &self.bags[group] {
            Bag::Ranks(ranks) => ranks.len() as u64,
            Bag::Counted(counted) => counted.iter().map(|it| it.1).fold(0, u64::saturating_add),
            Bag::Histogram(counts) => counts.iter().copied().fold(0, u64::saturating_add),
        }
    }

    /// Gives `out` the ranks that a group has at these positions of its order, which are below its length.
    pub fn select(&self, group: usize, positions: &[u64], out: &mut Vec<i64>) {
        if let Bag::Ranks(ranks) = &self.bags[group]
            && self.ranks.are_ordered()
            && positions.len() <= MOST_SELECTIONS
        {
            let mut ranks = ranks.clone();
            return out
                .extend(positions.iter().map(|at| *ranks.select_nth_unstable(*at as usize).1));
        }
        let mut counted = self.counted(group);
        counted.sort_unstable_by(|a, b| self.ranks.order(a.0, b.0));
        let mut total = 0;
        for (_, count) in &mut counted {
            total = count.saturating_add(total);
            *count = total;
        }
        out.extend(positions.iter().map(|at| counted[counted.partition_point(|it| it.1 <= *at)].0));
    }

    pub fn groups(&self) -> usize {
        self.bags.len()
    }

    pub fn bytes(&self) -> usize {
        self.ranks.bytes() + bytes_of(&self.bags) + self.held
    }
}

#[inline(always)]
fn tally(counts: &mut [u64], least: i64, (rank, count): (i64, u64)) -> Result<()> {
    let outside = || Error::invalid_plan("a value is outside its domain");
    let total = counts.get_mut(rank.wrapping_sub(least) as usize).ok_or_else(outside)?;
    *total = total.saturating_add(count);
    Ok(())
}

/// A bag's ranks and their counts, where a histogram starts at `least`.
fn entries(bag: &Bag, least: i64) -> Vec<(i64, u64)> {
    match bag {
        Bag::Ranks(ranks) => ranks.iter().map(|rank| (*rank, 1)).collect(),
        Bag::Counted(counted) => counted.clone(),
        Bag::Histogram(counts) => {
            let used = counts.iter().enumerate().filter(|(_, count)| **count > 0);
            used.map(|(at, count)| (least + at as i64, *count)).collect_vec()
        }
    }
}
