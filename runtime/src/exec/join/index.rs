//! The build side's keys, in the kind of table that suits them.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_row::Rows;
use foldhash::quality::RandomState;
use itertools::Itertools;
use sigla_kernels::join::{Chains, DirectTable, HashTable, Matches};
use sigla_kernels::{CodeBuffer, Indices, Isa, Mask};
use sigla_planner::physical::JoinKey;

use super::domains::{build_domain, probe_domain, suits_bitmap};
use crate::exec::Context;
use crate::exec::keys::{AllRows, Packer, RowEncoder, all_codes, concat_values};
use crate::exec::layout::{Field, Layout};
use crate::exec::memory::Reservation;
use crate::kernel::Kernel;
use crate::vector::{Batch, Domain, Translator, Vector};
use crate::{Error, Result};

/// A key, a link and a slot.
const DIRECT_ROW_BYTES: usize = 12;
/// A key, a link and up to four slots.
const HASHED_ROW_BYTES: usize = 44;

enum Table {
    Direct(DirectTable),
    Hashed(HashTable),
}

/// How a batch's key columns become what the table is searched with. Each thread has its own clone.
#[derive(Clone)]
pub(super) enum Encoder {
    /// There is no key, so every row has the same.
    Constant,
    Codes(Translator),
    Packed(Packer),
    /// Only the hash of the bytes is in the table, so each match is checked against these build rows.
    Bytes(RowEncoder, RandomState, Arc<AllRows>),
}

pub(super) struct Index {
    table: Table,
    pub encoder: Encoder,
    /// Each key's column on the probe side, and whether its NULL matches.
    probe_keys: Vec<(usize, bool)>,
    /// Whether some build row has a NULL key.
    pub has_null: bool,
    _memory: Reservation,
}

impl Index {
    pub fn new(
        keys: &[JoinKey],
        probe: &Layout,
        build: &Layout,
        rows: &Batch,
        context: Context<'_>,
    ) -> Result<Self> {
        let isa = context.isa;
        let (mut probe_keys, mut vectors, mut fields, mut has_null) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for key in keys {
            let (vector, field) =
                (&rows.columns[build.position(key.right)?], build.field(key.right)?);
            // It holds every value of at least one side, so a value that is absent meets no other.
            let domain = match probe_domain(probe.field(key.left)?, probe.rows) {
                None => build_domain(field, vector, context)?,
                known => known,
            };
            probe_keys.push((probe.position(key.left)?, key.null_safe));
            has_null |= vector.nulls(isa)?.is_some();
            fields.push(Field { domain, ..field.clone() });
            vectors.push(vector);
        }
        let mut memory = context.reservation();
        let build_keys = BuildKeys { fields, vectors, rows: rows.rows };
        let (table, encoder) =
            build_keys.table(probe.rows, &mut memory, context.for_rows(rows.rows))?;
        context.meter.chose(match encoder {
            Encoder::Constant => Kernel::AllPairs,
            Encoder::Codes(_) => Kernel::DirectTable,
            Encoder::Packed(_) => Kernel::TableOfWords,
            Encoder::Bytes(..) => Kernel::TableOfBytes,
        });

        Ok(Self { table, encoder, probe_keys, has_null, _memory: memory })
    }

    pub fn chains(&self) -> &Chains {
        match &self.table {
            Table::Direct(table) => table.chains(),
            Table::Hashed(table) => table.chains(),
        }
    }

    /// Whether a pair that the table finds has equal keys for sure.
    pub fn is_exact(&self) -> bool {
        !matches!(self.encoder, Encoder::Bytes(..))
    }

    /// Finds the candidates for each row of `batch`.
    pub fn probe(
        &self,
        isa: Isa,
        encoder: &mut Encoder,
        batch: &Batch,
        matches: &mut Matches,
    ) -> Result<ProbeKeys> {
        let vectors = self.probe_keys.iter().map(|(column, _)| &batch.columns[*column]);
        let mut probed = ProbeKeys::default();
        match (&self.table, encoder) {
            (Table::Direct(table), Encoder::Codes(translator)) => {
                table.probe(
                    isa,
                    translator.codes(&batch.columns[self.probe_keys[0].0])?.codes(),
                    matches,
                )?;
            }
            (Table::Direct(table), _) => {
                table.probe(isa, CodeBuffer::repeat(0, batch.rows)?.codes(), matches)?
            }
            (Table::Hashed(table), Encoder::Packed(packer)) => {
                table.probe(isa, packer.pack(vectors)?, matches)?
            }
            (Table::Hashed(table), Encoder::Bytes(encoder, hasher, build)) => {
                let bytes = encoder.encode(vectors)?;
                table.probe(isa, &hashes(hasher, &bytes), matches)?;
                probed.bytes = Some((bytes, build.clone()));
            }
            (Table::Hashed(_), _) => {
                return Err(Error::invalid_plan("a join's table and keys differ"));
            }
        }
        for (column, _) in self.probe_keys.iter().filter(|(_, null_safe)| !null_safe) {
            if let Some(nulls) = batch.columns[*column].nulls(isa)? {
                let has_key = Mask::from(nulls.inner());
                matches.retain(&has_key);
                probed.has_key = Some(has_key);
            }
        }
        Ok(probed)
    }
}

/// The build side's key columns, with the domains that both sides are translated into.
struct BuildKeys<'a> {
    fields: Vec<Field>,
    vectors: Vec<&'a Vector>,
    rows: usize,
}

impl BuildKeys<'_> {
    /// The table of the rows, and how to search it.
    fn table(
        &self,
        probe_rows: usize,
        memory: &mut Reservation,
        context: Context<'_>,
    ) -> Result<(Table, Encoder)> {
        let domains: Option<Vec<_>> =
            self.fields.iter().map(|field| field.domain.clone()).collect();
        let (isa, bound) = (context.isa, |domain: &Domain| domain.dictionary.absent_code() + 1);
        match domains.as_deref() {
            Some([]) => {
                memory.grow(self.rows * DIRECT_ROW_BYTES)?;
                let table =
                    DirectTable::new(isa, &context, CodeBuffer::repeat(0, self.rows)?.codes())?;
                return Ok((Table::Direct(table), Encoder::Constant));
            }
            Some([domain])
                if context.allows(Kernel::DirectTable)
                    && suits_bitmap(domain, self.rows.max(probe_rows)) =>
            {
                memory.grow(self.rows * DIRECT_ROW_BYTES + domain.size() / 4)?;
                let codes = all_codes(domain, self.vectors[0], context)?;
                let table =
                    DirectTable::new(isa, &context, codes.codes().with_bound(isa, bound(domain))?)?;
                return Ok((
                    Table::Direct(table),
                    Encoder::Codes(Translator::new(isa, &domain.dictionary)),
                ));
            }
            _ => memory.grow(self.rows * HASHED_ROW_BYTES)?,
        }
        let domains = domains.filter(|_| context.allows(Kernel::TableOfWords));
        let (words, encoder) = match domains.and_then(|domains| Packer::new(isa, &domains, bound)) {
            Some(packer) => {
                let words = packer.pack_all(&self.vectors, self.rows, context)?;
                (words, Encoder::Packed(packer))
            }
            None => {
                let (encoder, hasher) =
                    (RowEncoder::ascending(isa, &self.fields)?, RandomState::default());
                let bytes = encoder.encode_all(&self.vectors, self.rows, context)?;
                let words = context.map(bytes.parts(), |part| Ok(hashes(&hasher, part)))?;
                (concat_values(&words, context)?, Encoder::Bytes(encoder, hasher, Arc::new(bytes)))
            }
        };
        Ok((Table::Hashed(HashTable::new(isa, &context, words)?), encoder))
    }
}

/// What is kept of one batch's keys.
#[derive(Default)]
pub(super) struct ProbeKeys {
    /// The probe and the build rows' bytes, if the table is not exact.
    bytes: Option<(Rows, Arc<AllRows>)>,
    /// For a join on one key, the rows in which that is not NULL, if it is in any.
    pub has_key: Option<Mask>,
}

impl ProbeKeys {
    /// The candidate pairs whose keys are equal.
    pub fn equal_pairs(&self, probe: &Indices, build: &Indices) -> Mask {
        let Some((probe_bytes, build_bytes)) = &self.bytes else { return Mask::all(probe.len()) };
        probe
            .codes()
            .iter()
            .zip(build.codes().iter())
            .map(|(a, b)| probe_bytes.row(a) == build_bytes.row(b))
            .collect()
    }
}

fn hashes(hasher: &RandomState, rows: &Rows) -> Vec<u64> {
    rows.iter().map(|row| hasher.hash_one(row.data())).collect_vec()
}
