//! The key index's part of a write, with an undo log.
//!
//! The old rows' keys are unlinked, and then the new rows' are linked, which finds any duplicate. How
//! far each step came and which rows lost their keys is recorded, so that a write that fails can put
//! the index back without having copied it.

use std::ops::Range;

use itertools::Itertools;
use sigla_planner::{Scalar, TableDefinition};

use super::budget::Budget;
use super::index::{GrowthLimits, Index};
use super::state::OnDuplicate;
use super::store::{RowId, Store};
use crate::exec::Control;
use crate::vector::Vector;
use crate::{Error, Result};

/// How many keys are linked or unlinked between two checks for cancellation.
pub(super) const KEYS_PER_CHECK: usize = 4096;

pub(super) struct Relinking<'a> {
    table: &'a TableDefinition,
    /// The first `unlinked` are the distinct rows that have been unlinked.
    pub old: Vec<RowId>,
    pub unlinked: usize,
    pub new: Vec<Range<RowId>>,
    linked: usize,
    /// The rows that have lost their keys to others, of which `repeats` are new.
    pub replaced: Vec<RowId>,
    pub repeats: usize,
}

impl<'a> Relinking<'a> {
    pub fn new(table: &'a TableDefinition, old: Vec<RowId>) -> Self {
        Self {
            table,
            old,
            unlinked: 0,
            new: Vec::new(),
            linked: 0,
            replaced: Vec::new(),
            repeats: 0,
        }
    }

    pub fn run(
        &mut self,
        index: &mut Index,
        store: &Store,
        on_duplicate: OnDuplicate,
        limits: GrowthLimits,
    ) -> Result<()> {
        let check = |keys: usize| match (keys + 1) % KEYS_PER_CHECK {
            0 => limits.control.check(),
            _ => Ok(()),
        };
        for at in 0..self.old.len() {
            check(at)?;
            self.old[self.unlinked] = self.old[at];
            self.unlinked += usize::from(index.unlink(store, self.old[at]));
        }
        let sorted = self.new.iter().sorted_by_key(|ids| ids.start).collect_vec();
        let is_new = |id: RowId| {
            let ids = sorted.get(sorted.partition_point(|ids| ids.end <= id));
            ids.is_some_and(|ids| ids.contains(&id))
        };
        let mut new = self.new.iter().flat_map(|ids| ids.clone().map(move |id| (id, ids)));
        new.try_for_each(|(id, ids)| {
            check(self.linked)?;
            index.prefetch_after(store, id, ids);
            let other = index.link(store, id, limits)?;
            self.linked += 1;
            match other {
                // Of new rows with one key, the first stays.
                Some(first) if is_new(first) => {
                    self.replaced.extend(index.link(store, first, limits)?);
                    self.repeats += 1;
                }
                _ => self.replaced.extend(other),
            }
            match (other, on_duplicate) {
                (Some(_), OnDuplicate::Fail) => Err(duplicate_key(self.table, store, id)?),
                _ => Ok(()),
            }
        })
    }

    pub fn undo(&self, index: &mut Index, store: &Store, budget: &Budget) -> Result<()> {
        let limits = GrowthLimits { budget: &budget.overdrawing(), control: &Control::default() };
        // Linking in reverse leaves each key with its old row, if it had one.
        for id in self.replaced.iter().rev() {
            index.link(store, *id, limits)?;
        }
        for id in self.new.iter().cloned().flatten().take(self.linked) {
            let key = |part: usize| store.row(id).value(self.table.primary_key[part]);
            if index.find(store, key, &[]) == Some(id) {
                index.unlink(store, id);
            }
        }
        self.old[..self.unlinked].iter().try_for_each(|id| index.link(store, *id, limits).map(drop))
    }
}

fn duplicate_key(table: &TableDefinition, store: &Store, id: RowId) -> Result<Error> {
    let parts = table.primary_key.iter().map(|column| -> Result<String> {
        let field = table.schema.field(*column);
        let row = store.row(id);
        let value = match row.vector(*column) {
            Vector::Plain(array) => Scalar::from_array(array, row.row)?,
            _ => row.value(*column).to_scalar(field.data_type())?,
        };
        Ok(format!("{} = {value}", field.name()))
    });
    let key = parts.process_results(|mut parts| parts.join(", "))?;
    let message = format!("duplicate key ({key}) in table \"{}\"", table.name);
    Ok(Error::Constraint { message })
}
