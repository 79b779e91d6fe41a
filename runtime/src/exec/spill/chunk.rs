//! Rows that an operator keeps, in memory for as long as there is room.
//!
//! A chunk never changes, so any thread can write it out without the help of the operator that made
//! it. On disk each partition is a block with a checksum, and can be read back by itself.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{Buffer, MutableBuffer};
use parking_lot::Mutex;
use sigla_kernels::{Isa, Scratch};
use smallvec::{SmallVec, smallvec};
use twox_hash::XxHash64;

use super::format::Format;
use super::store::OpenFile;
use crate::exec::memory::Account;
use crate::exec::{Context, Field, Kernel, Meter, Reservation};
use crate::vector::{Batch, Partitioning, Retainer, Selection, Vector};
use crate::{Error, Result};

/// Blocks are written together until they have this many bytes, which stay in the cache.
const WRITE_BYTES: usize = 256 << 10;

/// One batch that never changes. Each of its partitions can be read by itself.
pub(crate) struct Chunk {
    partitioning: Partitioning,
    /// What it takes in memory: so much for each row, and the bytes of the values that vary in size
    /// before each partition and the end. Those are counted only if it has several.
    row_bytes: usize,
    varying_bytes: Vec<usize>,
    /// For each column, whether its strings or its dictionary stay in memory anyway.
    outlasting: SmallVec<[bool; 16]>,
    place: Mutex<Place>,
    meter: Meter,
}

enum Place {
    Memory(Batch, Reservation),
    Spilled(Arc<Spilled>),
}

/// A block of bytes for each partition, one after another.
struct Spilled {
    format: Format,
    file: Arc<OpenFile>,
    /// Where each block starts in the file, and then where the last one ends.
    starts: Vec<u64>,
    checksums: Vec<u64>,
}

impl Chunk {
    /// Keeps a batch, which has these fields and a retainer for each. If there is no room even for
    /// that, it is spilled at once.
    pub fn new(
        scratch: Scratch<'_>,
        (batch, partitioning): (&Batch, Partitioning),
        (fields, retainers): (&[Field], &mut Vec<Retainer>),
        context: &Context,
    ) -> Result<Arc<Self>> {
        let columns = || batch.columns.iter().zip(fields);
        let (kept, bytes) = Field::retain(scratch, batch.rows, columns(), retainers)?;
        let outlasting: SmallVec<_> =
            columns().map(|(vector, field)| field.keeps_alive(vector)).collect();
        let varying_bytes = varying_bytes(scratch, (&kept, &partitioning), &outlasting)?;
        let row_bytes =
            bytes.saturating_sub(*varying_bytes.last().unwrap_or(&0)).div_ceil(batch.rows.max(1));
        let mut memory = context.reservation();
        let has_room = !context.must_spill() && memory.try_resize(bytes)?;
        let (place, meter) = (Mutex::new(Place::Memory(kept, memory)), context.meter.clone());
        let chunk =
            Arc::new(Self { partitioning, row_bytes, varying_bytes, outlasting, place, meter });
        match has_room {
            true => context.account.register(&chunk),
            false => drop(chunk.spill(&context.account)?),
        }
        Ok(chunk)
    }

    pub fn partitions(&self) -> Range<usize> {
        self.partitioning.partitions()
    }

    pub fn rows(&self, partitions: Range<usize>) -> usize {
        self.partitioning.rows(partitions).len()
    }

    /// About how much memory these partitions take when they are read.
    pub fn bytes(&self, partitions: Range<usize>) -> usize {
        let before = |partition: usize| self.varying_bytes.get(partition).copied().unwrap_or(0);
        before(partitions.end) - before(partitions.start) + self.row_bytes * self.rows(partitions)
    }

    /// All its rows, if they are in memory.
    pub fn batch(&self) -> Option<Batch> {
        if let Place::Memory(batch, _) = &*self.place.lock() { Some(batch.clone()) } else { None }
    }

    /// The rows of these partitions, in order, as batches that each have some.
    pub fn read(&self, isa: Isa, partitions: Range<usize>) -> Result<SmallVec<[Batch; 1]>> {
        let rows = self.partitioning.rows(partitions.clone());
        let spilled = match &*self.place.lock() {
            _ if rows.is_empty() => return Ok(smallvec![]),
            Place::Memory(all, _) => {
                return Ok(smallvec![all.pick(isa.into(), &Selection::Range(rows))?]);
            }
            Place::Spilled(spilled) => spilled.clone(),
        };
        let Spilled { format, file, starts, checksums } = &*spilled;
        let offset = |partition: usize| (starts[partition] - starts[partitions.start]) as usize;
        let mut bytes =
            MutableBuffer::from(vec![0_u128; offset(partitions.end) / size_of::<u128>()]);
        file.read_at(starts[partitions.start], &mut bytes)?;
        let bytes = Buffer::from(bytes);
        let read = |at: usize| {
            let block = bytes.slice_with_length(offset(at), offset(at + 1) - offset(at));
            if checksum(&block) != checksums[at] {
                let source = io::Error::new(io::ErrorKind::InvalidData, "a spill file is damaged");
                return Err(Error::Spill { source });
            }
            format.read(isa, block, self.rows(at..at + 1))
        };
        partitions.clone().filter(|at| self.rows(*at..at + 1) > 0).map(read).collect()
    }

    /// The bytes that spilling it would give back.
    pub(in crate::exec) fn held_bytes(&self) -> usize {
        if let Place::Memory(_, memory) = &*self.place.lock() { memory.bytes() } else { 0 }
    }

    /// Writes it out, and gives the bytes that this has freed. After an error it is still in memory.
    pub(in crate::exec) fn spill(&self, account: &Account) -> Result<usize> {
        let (batch, held) = match &*self.place.lock() {
            Place::Memory(batch, memory) => (batch.clone(), memory.bytes()),
            Place::Spilled(_) => return Ok(0),
        };
        let blocks = self.partitions().map(|at| self.partitioning.rows(at..at + 1));
        let block_rows = batch.rows / blocks.clone().filter(|rows| !rows.is_empty()).count().max(1);
        let (format, batch) = Format::new(account.isa, batch, &self.outlasting, block_rows)?;
        let spill = account.spill().ok_or_else(|| Error::invalid_plan("spilling is off"))?;
        let file = account.files.take(spill)?;
        let (mut bytes, mut starts, mut checksums) = (Vec::new(), vec![file.len()], Vec::new());
        for rows in blocks {
            if bytes.len() >= WRITE_BYTES {
                file.append(&bytes)?;
                bytes.clear();
            }
            let start = bytes.len();
            if !rows.is_empty() {
                let block = batch.pick(account.isa.into(), &Selection::Range(rows))?;
                format.write(account.isa, &block, &mut bytes)?;
            }
            checksums.push(checksum(&bytes[start..]));
            starts.push(file.len() + bytes.len() as u64);
        }
        if !bytes.is_empty() {
            file.append(&bytes)?;
        }
        let written = file.len() - starts[0];
        account.files.give_back(&file, written);
        self.meter.chose(Kernel::Spill);
        self.meter.count("bytes spilled", written);
        let spilled = Place::Spilled(Arc::new(Spilled { format, file, starts, checksums }));
        // The budget is a host's code, so it hears only once the lock is free.
        let _memory = std::mem::replace(&mut *self.place.lock(), spilled);
        Ok(held)
    }
}

/// One key's rows may be far wider than the others, so a mean would say little of a partition.
fn varying_bytes(
    scratch: Scratch<'_>,
    (batch, partitioning): (&Batch, &Partitioning),
    outlasting: &[bool],
) -> Result<Vec<usize>> {
    let varies = |(vector, outlasts): &(&Vector, &bool)| match vector {
        Vector::Plain(array) if array.data_type().is_string() => !**outlasts,
        Vector::Plain(array) => !array.data_type().is_primitive(),
        other => matches!(other, Vector::CodedLists { .. }),
    };
    let columns = batch.columns.iter().zip(outlasting).filter(varies);
    if partitioning.partitions().len() == 1 || columns.clone().next().is_none() {
        return Ok(Vec::new());
    }
    let mut before = vec![0];
    for partition in partitioning.partitions() {
        let rows = Selection::Range(partitioning.rows(partition..partition + 1));
        let mut total = before[partition];
        for (vector, _) in columns.clone().filter(|_| rows.len(scratch.isa) > 0) {
            total += rows.of(scratch, vector)?.bytes();
        }
        before.push(total);
    }
    Ok(before)
}

fn checksum(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}
