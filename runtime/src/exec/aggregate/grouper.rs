//! From key columns to a group id for each row.

use std::mem::{Discriminant, discriminant};

use sigla_kernels::aggregate::GroupTable;
use sigla_kernels::{Codes, Indices, Isa, filter};

use super::dense::Dense;
use super::folding::Folding;
use super::followers::Follower;
use super::wide::RowTable;
use crate::Result;
use crate::exec::Context;
use crate::exec::keys::{Packer, RowEncoder};
use crate::exec::layout::{Field, Layout};
use crate::kernel::Kernel;
use crate::vector::{Domain, Vector};

/// Numbers one thread's groups.
#[derive(Clone)]
pub(super) enum Grouper {
    Dense(Dense),
    Packed(Packer, GroupTable),
    Wide(RowEncoder, RowTable),
}

impl Grouper {
    /// Each group's accumulators take about `group_bytes`.
    pub fn new(keys: &Layout, group_bytes: usize, context: Context<'_>) -> Result<Self> {
        let may_pack = keys.fields().is_empty() || context.allows(Kernel::HashOfWords);
        if let Some(domains) = domains(keys).filter(|_| may_pack) {
            if let Some(dense) = Dense::new(&domains, &[], context)?
                .filter(|dense| dense.is_affordable(keys.rows, group_bytes, context))
            {
                return Ok(Self::Dense(dense));
            }
            if let Some(packer) = Packer::new(context.isa, &domains, Domain::size) {
                return Ok(Self::Packed(packer, GroupTable::default()));
            }
        }
        let encoder = RowEncoder::ascending(context.isa, keys.fields())?;
        let table = RowTable::new(encoder.no_rows());
        Ok(Self::Wide(encoder, table))
    }

    /// A grouper that is suited to batches like `sample`, if that gains.
    pub fn suited_to(
        keys: &Layout,
        sample: &[&Vector],
        group_bytes: usize,
        context: Context<'_>,
    ) -> Result<Option<Self>> {
        let Some(domains) = domains(keys) else { return Ok(None) };
        Ok(Dense::new(&domains, sample, context)?
            .filter(Dense::is_suited)
            .filter(|dense| dense.is_affordable(keys.rows, group_bytes, context))
            .map(Self::Dense))
    }

    /// Groupers for one set of domains number groups alike if this is the same. It may differ, since
    /// each thread chooses by the rows that it has seen and the memory that is left.
    pub fn shape(&self) -> (Discriminant<Self>, bool) {
        (discriminant(self), matches!(self, Self::Dense(dense) if dense.is_suited()))
    }

    pub fn followers(&mut self) -> &mut [Follower] {
        match self {
            Self::Dense(dense) => &mut dense.followers,
            Self::Packed(..) | Self::Wide(..) => &mut [],
        }
    }

    /// Each of the `rows` rows' group id, in `ids` or borrowed from the keys.
    pub fn assign<'a>(
        &'a mut self,
        isa: Isa,
        keys: &[&'a Vector],
        rows: usize,
        ids: &'a mut Indices,
    ) -> Result<Codes<'a>> {
        match self {
            Self::Dense(dense) => return dense.assign(isa, keys, rows),
            Self::Packed(packer, table) => {
                table.assign(isa, packer.pack(keys.iter().copied())?, ids)?
            }
            Self::Wide(encoder, table) => {
                table.assign(isa, &encoder.encode(keys.iter().copied())?, ids)?
            }
        }
        Ok(ids.codes())
    }

    /// Every key of these groups.
    pub fn keys(&self, isa: Isa, groups: &Indices, count: usize) -> Result<Vec<Vector>> {
        match self {
            Self::Dense(dense) => {
                (0..count).map(|key| dense.key(isa, key, groups.as_slice())).collect()
            }
            Self::Packed(packer, table) => {
                let words = filter::lookup(table.keys(), groups.codes())?;
                (0..count).map(|key| packer.unpack(key, &words)).collect()
            }
            Self::Wide(encoder, table) => {
                encoder.decode(groups.codes().iter().map(|group| table.rows.row(group)))
            }
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Dense(_) => 0,
            Self::Packed(_, table) => table.bytes(),
            Self::Wide(_, table) => table.bytes(),
        }
    }

    pub fn kernel(&self, folding: Folding) -> Kernel {
        match self {
            Self::Dense(dense) if !dense.followers.is_empty() => Kernel::LeadingKeys,
            Self::Dense(dense) => folding.kernel(dense.size),
            Self::Packed(..) => Kernel::HashOfWords,
            Self::Wide(..) => Kernel::HashOfBytes,
        }
    }

    /// One more than the greatest id so far.
    pub fn groups(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.size,
            Self::Packed(_, table) => table.keys().len(),
            Self::Wide(_, table) => table.hashes.len(),
        }
    }
}

fn domains(keys: &Layout) -> Option<Vec<Domain>> {
    let domain = |field: &Field| field.domain.clone().filter(|_| !field.data_type().is_nested());
    keys.fields().iter().map(domain).collect()
}
