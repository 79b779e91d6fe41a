//! Runs: rows or states in the order of their keys' hash partitions.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use sigla_kernels::keys::Keys;
use sigla_kernels::{Indices, Scratch};

use super::grouping::{Grouping, InputKind};
use super::shape::Shape;
use super::table::Frozen;
use crate::Result;
use crate::exec::{Context, Layout, Stream};
use crate::operators::keys;
use crate::operators::materialize::Partitioner;
use crate::vector::{Batch, Selection, Vector};

/// Runs whose columns are the encoded keys of one shape, and then the payload of one kind.
pub(super) struct Runs {
    pub shape: Arc<Shape>,
    pub kind: InputKind,
    pub rows: Partitioner,
}

impl Runs {
    /// No runs yet. They will be partitioned by this byte of their hashes.
    pub fn new(shape: &Arc<Shape>, kind: InputKind, level: u32, grouping: &Grouping) -> Self {
        let mut fields = shape.keys.fields(grouping.keys.fields());
        fields.extend_from_slice(&grouping.payload_map(kind).fields);
        let rows = Partitioner::new(&Layout::new(fields, 0), level, &grouping.context);
        Self { shape: shape.clone(), kind, rows }
    }

    pub fn push(
        &mut self,
        scratch: Scratch<'_>,
        (keys, hashes): (&Keys, Option<ScalarBuffer<u64>>),
        payload: impl IntoIterator<Item = Vector>,
        context: &Context,
    ) -> Result<()> {
        let layout = &self.shape.keys;
        let hashes = hashes.map_or_else(|| layout.hasher.hash(scratch, keys), Ok)?;
        let mut batch = Batch { columns: layout.to_columns(keys, &hashes), rows: hashes.len() };
        batch.columns.extend(payload);
        self.rows.push(scratch, (&batch, &hashes), context)
    }

    /// Adds the states of these groups of a hash table.
    pub fn push_states(
        &mut self,
        table: &Frozen,
        ids: Range<usize>,
        grouping: &Grouping,
    ) -> Result<()> {
        let scratch = grouping.context.isa.into();
        let keys = keys::pick(scratch, &table.keys, &Selection::Range(ids.clone()))?;
        let hashes = table.hashes.as_ref().map(|all| all.slice(ids.start, ids.len()));
        let states = table.states.states(grouping, &Indices::of_range(ids)?, scratch)?;
        self.push(scratch, (&keys, hashes), states, &grouping.context)
    }

    /// Its rows with their keys decoded, as `layout` has them.
    pub fn replay(self, layout: &Layout, context: &Context) -> Stream {
        let shape = self.shape;
        let encoded = self.rows.runs.stream(layout, context);
        encoded.map(layout.clone(), context, move |batch, out, scratch| {
            let (layout, all) = (&shape.keys, Selection::Range(0..batch.rows));
            let (keys, _, payload) = layout.of_columns(scratch, &batch.columns)?;
            let keys =
                (0..layout.columns.len()).map(|it| layout.decode(scratch, (&keys, &all), it));
            out.fill(batch.rows, keys.chain(payload.iter().cloned().map(Ok)))
        })
    }
}
