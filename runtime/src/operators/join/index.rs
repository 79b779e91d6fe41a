//! The build side's keys, in the kind of table that suits them.
//!
//! Keys that pack into a small range index a direct table, with no hash. Others go to a hash table,
//! which jobs fill a partition each. That holds a key of one word itself. Of a wider key it holds a
//! hash, and each match is checked against the build side's row.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::join::{Chains, DirectTable, HashTable, Matches};
use sigla_kernels::keys::Keys;
use sigla_kernels::{CodeBuffer, Mask, Scratch};
use sigla_planner::physical::JoinKey;
use smallvec::SmallVec;

use super::BuildBatch;
use super::domains::{PART_ROWS, build_domain, codes_in, probe_domain, suits_bitmap};
use crate::exec::{Context, Kernel, Layout, Reservation, reclaim, stretches};
use crate::operators::keys::{self, KeyEncoder, KeyEncoding, KeyLayout};
use crate::vector::{Batch, Selection, Vector};
use crate::{Error, Result};

/// A key, a link and a slot.
const DIRECT_ROW_BYTES: usize = 12;
/// A key and a row number, while the partitions are built.
const SCATTERED_ROW_BYTES: usize = 12;

enum Table {
    Direct(DirectTable),
    /// Unless a key is one word, only its hash is in the table, and each match is checked against
    /// the build side's keys.
    Hashed(HashTable, Option<Keys>),
}

pub(super) struct Index {
    table: Table,
    pub layout: Arc<KeyLayout>,
    /// Each key's column on the probe side, and whether its NULL matches.
    probe_keys: Vec<(usize, bool)>,
    /// Whether some build row has a NULL key.
    pub has_null: bool,
    _memory: Reservation,
}

impl Index {
    pub async fn new(
        keys: &[JoinKey],
        probe: &Layout,
        build: &BuildBatch,
        context: &Context,
    ) -> Result<Self> {
        let (mut probe_keys, mut vectors, mut codes, mut has_null) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for key in keys {
            let (vector, field) = (
                &build.rows.columns[build.layout.position(key.right)?],
                build.layout.field(key.right)?,
            );
            // It holds every value of at least one side, so a value that is absent meets no other.
            let domain = match probe_domain(probe.field(key.left)?, probe.rows) {
                _ if !context.allows(Kernel::TableOfWords) => None,
                None => build_domain(field, vector, context).await?,
                known => known,
            };
            let code = domain.map_or_else(
                || KeyEncoding::plain(field.data_type()),
                |domain| Ok(KeyEncoding::Lookup(domain)),
            );
            codes.push((field.data_type().clone(), code?));
            probe_keys.push((probe.position(key.left)?, key.null_safe));
            has_null |= vector.nulls(context.isa.into())?.is_some();
            vectors.push(vector.clone());
        }
        let (layout, rows, mut memory) =
            (Arc::new(KeyLayout::new(codes)), build.rows.rows, context.reservation());
        let only_domain =
            layout.columns.iter().exactly_one().ok().and_then(|column| column.encoding.domain());
        let (table, kernel) = match only_domain {
            _ if keys.is_empty() => {
                memory.grow(rows * DIRECT_ROW_BYTES)?;
                (
                    direct(CodeBuffer::repeat(0, rows)?, Mask::all(1), context).await?,
                    Kernel::AllPairs,
                )
            }
            Some(domain)
                if context.allows(Kernel::DirectTable)
                    && suits_bitmap(domain, rows.max(probe.rows))
                    && context.has_room(domain.size() / 4) =>
            {
                memory.grow(rows * DIRECT_ROW_BYTES + domain.size() / 4)?;
                let (codes, present) = codes_in(domain, &vectors[0], context).await?;
                (direct(codes, present, context).await?, Kernel::DirectTable)
            }
            _ => {
                let kernel =
                    if layout.is_one_word() { Kernel::TableOfWords } else { Kernel::TableOfBytes };
                (hashed(&layout, vectors, rows, &mut memory, context).await?, kernel)
            }
        };
        context.meter.chose(kernel);
        Ok(Self { table, layout, probe_keys, has_null, _memory: memory })
    }

    pub fn chains(&self) -> &Chains {
        match &self.table {
            Table::Direct(table) => table.chains(),
            Table::Hashed(table, _) => table.chains(),
        }
    }

    /// The build side's keys, unless every pair that the table finds has equal ones.
    pub fn unconfirmed_keys(&self) -> Option<&Keys> {
        if let Table::Hashed(_, keys) = &self.table { keys.as_ref() } else { None }
    }

    /// Finds the candidates for each row of `batch`. `has_key` gets the rows that have no NULL which
    /// cannot match.
    pub fn probe(
        &self,
        encoder: &mut KeyEncoder,
        batch: &Batch,
        (matches, has_key): (&mut Matches, &mut Mask),
        scratch: Scratch<'_>,
    ) -> Result<()> {
        has_key.reset(batch.rows);
        for (column, _) in self.probe_keys.iter().filter(|(_, null_safe)| !null_safe) {
            batch.columns[*column].keep_valid(scratch, has_key)?;
        }
        let keyed = has_key.count(scratch.isa);
        if keyed == 0 {
            matches.clear();
            return Ok(());
        }
        let vectors: SmallVec<[_; 8]> =
            self.probe_keys.iter().map(|(column, _)| &batch.columns[*column]).collect();
        match (&self.table, vectors.first()) {
            (Table::Direct(table), Some(key)) => {
                table.probe(scratch, fitted(encoder.numbers(scratch, 0, key)?)?.codes(), matches)
            }
            (Table::Direct(table), None) => table.probe(
                scratch,
                CodeBuffer::repeat_in(scratch, 0, batch.rows)?.codes(),
                matches,
            ),
            (Table::Hashed(table, None), _) => {
                table.probe(scratch, fitted(encoder.word(scratch, &vectors)?)?, matches)
            }
            (Table::Hashed(table, Some(_)), _) => {
                let hashes =
                    self.layout.hasher.hash(scratch, fitted(encoder.keys(scratch, &vectors)?)?)?;
                table.probe(scratch, &hashes, matches)
            }
        }?;
        if keyed < batch.rows {
            matches.retain(has_key);
        }
        Ok(())
    }
}

/// A join's codes have room for any value.
fn fitted<T>(encoded: Option<T>) -> Result<T> {
    encoded.ok_or_else(|| Error::invalid_plan("a join's key has no code"))
}

async fn direct(codes: CodeBuffer, present: Mask, context: &Context) -> Result<Table> {
    let rows = codes.codes().len();
    let table = Arc::new(DirectTable::empty(context.isa, present, rows)?);
    let shared = table.clone();
    let insert = move |rows: Range<usize>, scratch: Scratch<'_>| {
        Ok(shared.insert(scratch.isa, codes.codes().slice(rows.clone()), rows.start)?)
    };
    context.map(rows / 4, stretches(rows, PART_ROWS).collect_vec(), insert).await?;
    reclaim(table).map(Table::Direct)
}

async fn hashed(
    layout: &Arc<KeyLayout>,
    vectors: Vec<Vector>,
    rows: usize,
    memory: &mut Reservation,
    context: &Context,
) -> Result<Table> {
    memory.grow(HashTable::bytes_for(rows))?;
    let _scattered = context.reserve(rows * SCATTERED_ROW_BYTES)?;
    let (table, mut encoder) = (Arc::new(HashTable::empty(rows)?), KeyEncoder::new(layout));
    encoder.expect(context.isa.into(), &vectors)?;
    let (shared, own) = (table.clone(), context.clone());
    let scatter = move |rows: Range<usize>, scratch: Scratch<'_>| {
        let (mut encoder, part) = (encoder.clone(), Selection::Range(rows.clone()));
        let part: Vec<_> = vectors.iter().map(|vector| part.of(scratch, vector)).try_collect()?;
        let (part, layout) = (part.iter().collect_vec(), encoder.layout.clone());
        if layout.is_one_word() {
            return Ok((
                shared.scatter(scratch.isa, fitted(encoder.word(scratch, &part)?)?, rows.start)?,
                None,
            ));
        }
        let keys = fitted(encoder.keys(scratch.isa.into(), &part)?)?;
        let scattered =
            shared.scatter(scratch.isa, &layout.hasher.hash(scratch, keys)?, rows.start)?;
        let copied = keys::bytes(&Keys { strings: Vec::new(), ..keys.clone() })
            + keys.strings.len() * rows.len() * size_of::<u128>();
        Ok((scattered, Some((keys.clone(), own.reserve(copied)?))))
    };
    // Even no rows show which columns the keys have.
    let parts =
        stretches(rows.max(1), PART_ROWS).map(|part| part.start..part.end.min(rows)).collect_vec();
    let (parts, keys): (Vec<_>, Vec<_>) =
        context.map(rows, parts, scatter).await?.into_iter().unzip();
    let shared = table.clone();
    let fill =
        move |partition, scratch: Scratch<'_>| Ok(shared.fill(scratch.isa, partition, &parts)?);
    context.map(rows, 0..table.partitions(), fill).await?;
    let (keys, reserved): (Vec<_>, Vec<_>) = keys.into_iter().flatten().unzip();
    reserved.into_iter().for_each(|reserved| memory.absorb(reserved));
    Ok(Table::Hashed(reclaim(table)?, (!keys.is_empty()).then(|| keys::concat(&keys))))
}
