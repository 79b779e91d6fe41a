//! The accumulators of one set of numbered groups.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, StructArray};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{Codes, Indices, Isa, Mask, Scratch, filter};
use sigla_planner::logical::Aggregate;
use smallvec::SmallVec;

use super::grouping::{Action, Grouping, PayloadMap};
use super::totals::Totals;
use crate::aggregates::{Accumulator, Counter, GroupedRows, Groups};
use crate::operators::expr::keep_true;
use crate::vector::{Selection, Vector};
use crate::{Error, Result};

/// Some of a batch's columns.
pub(super) type Columns<'a> = SmallVec<[&'a Vector; 16]>;

pub(super) struct States {
    /// The rows that each filter group has had.
    counters: Vec<Counter>,
    accumulators: Vec<Box<dyn Accumulator>>,
    groups: usize,
    /// Whether only its count can show that a group exists.
    is_dense: bool,
}

impl States {
    /// With the slots of a dense domain, or none for groups that are numbered as they come.
    pub fn new(grouping: &Grouping, slots: Option<usize>) -> Result<Self> {
        let mut states = Self {
            counters: vec![Counter::default(); grouping.counters],
            accumulators: grouping
                .accumulators
                .iter()
                .map(|spec| (spec.factory)())
                .try_collect()?,
            groups: 0,
            is_dense: slots.is_some(),
        };
        states.grow(slots.unwrap_or(0));
        Ok(states)
    }

    fn grow(&mut self, groups: usize) {
        if groups > self.groups {
            self.groups = groups;
            self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow(groups));
        }
    }

    /// Adds rows of the groups `ids`. `continued` are columns whose next rows are likely to follow.
    pub fn add(
        &mut self,
        grouping: &Grouping,
        map: &PayloadMap,
        (ids, payload): (Codes<'_>, &[&Vector]),
        continued: &[Codes<'_>],
        scratch: Scratch<'_>,
    ) -> Result<()> {
        self.grow(ids.bound());
        for filtered in map.by_filter.iter().filter(|it| self.is_dense || !it.calls.is_empty()) {
            let mask = filtered.filter.map(|filter| {
                let mut mask = scratch.mask(ids.len());
                keep_true(scratch, payload[filter], &mut mask).map(|()| mask)
            });
            let mask = mask.transpose()?;
            let kept_ids =
                mask.as_ref().map(|mask| filter::compact_codes(scratch, ids, mask)).transpose()?;
            let ids = kept_ids.as_ref().map_or(ids, |kept| kept.codes());
            if ids.is_empty() {
                continue;
            }
            let rows = GroupedRows { scratch, ids, columns: &[], forced: grouping.forced };
            let (counter, groups) =
                (&mut self.counters[filtered.counter], rows.fold().prefetching_after(continued));
            let totals = Totals::new((grouping, filtered), (groups, payload), scratch)?;
            match &totals {
                Some(totals) => counter.add_counts(totals.counts(), ids.len()),
                None => counter.add(groups)?,
            }
            for (call, (index, action, arguments)) in filtered.calls.iter().enumerate() {
                if let Some(totals) = &totals
                    && let Some(sums) = totals.sums(call, scratch)
                {
                    let (ids, columns) = (totals.ids.codes(), &[&sums]);
                    self.accumulators[*index].update(&GroupedRows { ids, columns, ..rows })?;
                    continue;
                }
                let mut made = SmallVec::<[Vector; 3]>::new();
                if let Some(mask) = &mask {
                    let kept = Selection::Mask { start: 0, mask };
                    made =
                        arguments.iter().map(|at| kept.of(scratch, payload[*at])).try_collect()?;
                }
                if let Action::MergeStruct = action {
                    made = parts(scratch, made.first().unwrap_or(payload[arguments[0]]))?;
                }
                let columns: Columns<'_> = match made.is_empty() {
                    true => arguments.iter().map(|at| payload[*at]).collect(),
                    false => made.iter().collect(),
                };
                let (accumulator, rows) =
                    (&mut self.accumulators[*index], &GroupedRows { columns: &columns, ..rows });
                match action {
                    Action::Update => accumulator.update(rows),
                    Action::Merge | Action::MergeStruct => accumulator.merge(rows),
                }?;
            }
        }
        Ok(())
    }

    /// Every part of every accumulator's state, for these groups.
    pub fn states(
        &self,
        grouping: &Grouping,
        ids: &Indices,
        scratch: Scratch<'_>,
    ) -> Result<Vec<Vector>> {
        let mut parts = Vec::new();
        for (spec, accumulator) in grouping.accumulators.iter().zip(&self.accumulators) {
            let (given, function) = (&self.counters[spec.counter], &spec.family);
            let groups = Groups { scratch, ids, given, function, result: &DataType::Null };
            parts.extend(accumulator.states(&groups)?.into_iter().map(|part| part.vector));
        }
        Ok(parts)
    }

    /// The column of an aggregate that the accumulator at `index` serves.
    pub fn column(
        &self,
        grouping: &Grouping,
        (index, aggregate): (usize, &Aggregate),
        ids: &Indices,
        scratch: Scratch<'_>,
    ) -> Result<Vector> {
        let (given, result) =
            (&self.counters[grouping.accumulators[index].counter], &aggregate.column.data_type);
        let groups = Groups { scratch, ids, given, function: &aggregate.function, result };
        let accumulator = &self.accumulators[index];
        let (DataType::Struct(fields), true) = (result, aggregate.phase.gives_states()) else {
            return Ok(accumulator.finish(&groups)?.vector);
        };
        let parts = accumulator
            .states(&groups)?
            .iter()
            .map(|part| part.vector.to_array(scratch))
            .try_collect()?;
        Ok(Vector::Plain(Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            parts,
            None,
            ids.len(),
        )?)))
    }

    /// Whether any of these slots has had a row.
    pub fn has_rows_in(&self, isa: Isa, slots: Range<usize>) -> Result<bool> {
        let mut unused = Mask::all(slots.len());
        self.counters.iter().try_for_each(|it| it.drop_counted(isa, slots.start, &mut unused))?;
        Ok(unused.count(isa) < slots.len())
    }

    /// Whether no row has been counted.
    pub fn is_empty(&self) -> bool {
        self.counters.iter().all(|counter| counter.bytes() == 0)
    }

    pub fn bytes(&self) -> usize {
        let accumulators = self.accumulators.iter().map(|accumulator| accumulator.bytes());
        self.counters.iter().map(Counter::bytes).chain(accumulators).fold(0, usize::saturating_add)
    }
}

/// Those of these slots that have had a row in one of `all`.
pub(super) fn used_slots<'a>(
    isa: Isa,
    all: impl Iterator<Item = &'a States>,
    slots: Range<usize>,
) -> Result<Indices> {
    let (mut unused, mut used) = (Mask::all(slots.len()), Indices::default());
    all.flat_map(|states| &states.counters)
        .try_for_each(|it| it.drop_counted(isa, slots.start, &mut unused))?;
    unused.negate();
    filter::select(isa, &unused, &mut used)?;
    let mut used = used.into_vec();
    used.iter_mut().for_each(|slot| *slot += slots.start as u32);
    Ok(Indices::new(isa, used, slots.end)?)
}

/// The parts of states that came from outside.
fn parts(scratch: Scratch<'_>, states: &Vector) -> Result<SmallVec<[Vector; 3]>> {
    let states = states.to_array(scratch)?;
    let states = states.as_struct_opt().filter(|states| states.null_count() == 0);
    let states = states.ok_or_else(|| Error::value("an aggregate's state is NULL"))?;
    Ok(states.columns().iter().cloned().map(Vector::Plain).collect())
}
