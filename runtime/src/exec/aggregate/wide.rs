//! Numbering keys of any width. The table of words numbers their hashes, and their bytes confirm that.

use std::hash::BuildHasher;

use arrow_row::{Row, Rows};
use foldhash::quality::RandomState;
use itertools::Itertools;
use sigla_kernels::aggregate::GroupTable;
use sigla_kernels::{Indices, Isa};

use super::states::bytes_of;
use crate::Result;

/// One thread's groups.
#[derive(Clone)]
pub(super) struct RowTable {
    /// The same in every clone, so that their hashes can be compared.
    hasher: RandomState,
    table: GroupTable,
    /// Each group's key, and its hash.
    pub rows: Rows,
    pub hashes: Vec<u64>,
}

impl RowTable {
    pub fn new(no_rows: Rows) -> Self {
        Self {
            hasher: RandomState::default(),
            table: GroupTable::default(),
            rows: no_rows,
            hashes: Vec::new(),
        }
    }

    pub fn assign(&mut self, isa: Isa, keys: &Rows, ids: &mut Indices) -> Result<()> {
        let hashes = keys.iter().map(|key| self.hasher.hash_one(key.data())).collect_vec();
        number(isa, &mut self.table, &hashes, ids, |key, id| {
            if id < self.hashes.len() {
                return self.rows.row(id) == keys.row(key);
            }
            self.rows.push(keys.row(key));
            self.hashes.push(hashes[key]);
            true
        })
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.rows.size() + bytes_of(&self.hashes)
    }
}

/// Groups of several threads' tables, whose keys stay where they are.
#[derive(Default)]
pub(super) struct MergedRows<'a> {
    table: GroupTable,
    pub rows: Vec<Row<'a>>,
}

impl<'a> MergedRows<'a> {
    /// Finds the merged group of each of these `groups` of `own`.
    pub fn assign(
        &mut self,
        isa: Isa,
        own: &'a RowTable,
        groups: &[u32],
        ids: &mut Indices,
    ) -> Result<()> {
        let hashes = groups.iter().map(|group| own.hashes[*group as usize]).collect_vec();
        self.table.reserve(groups.len());
        number(isa, &mut self.table, &hashes, ids, |key, id| {
            let row = own.rows.row(groups[key] as usize);
            self.rows.get(id).map(|known| *known == row).unwrap_or_else(|| {
                self.rows.push(row);
                true
            })
        })
    }
}

/// Gives each key an id. `confirm(key, id)` says whether that group has the key, or makes the group
/// if it is the next one. A key whose hash is another's moves on to the next free word.
fn number(
    isa: Isa,
    table: &mut GroupTable,
    hashes: &[u64],
    ids: &mut Indices,
    mut confirm: impl FnMut(usize, usize) -> bool,
) -> Result<()> {
    table.assign(isa, hashes, ids)?;
    let pairs = ids.as_slice().iter().enumerate();
    let collided =
        pairs.filter(|(key, id)| !confirm(*key, **id as usize)).map(|(key, _)| key).collect_vec();
    if collided.is_empty() {
        return Ok(());
    }
    let mut all = ids.as_slice().to_vec();
    for key in collided {
        let mut word = hashes[key];
        while !confirm(key, all[key] as usize) {
            word = word.wrapping_add(1);
            table.assign(isa, &[word], ids)?;
            all[key] = ids.as_slice()[0];
        }
    }
    *ids = Indices::new(isa, all, table.keys().len())?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_with_equal_hashes_stay_apart() -> Result<()> {
        let (mut table, mut groups, mut ids) =
            (GroupTable::default(), Vec::new(), Indices::default());
        for keys in [["b", "a", "cc", "a", "d"], ["d", "e", "cc", "ff", "b"]] {
            let hashes = keys.map(|key| key.len() as u64);
            number(Isa::detect(), &mut table, &hashes, &mut ids, |key, id| {
                groups.extend((id == groups.len()).then_some(keys[key]));
                groups[id] == keys[key]
            })?;
            assert!(ids.codes().iter().map(|id| groups[id]).eq(keys));
        }
        assert_eq!(groups.len(), 6);
        Ok(())
    }
}
