//! From a host's batches to segments, a wave at a time.
//!
//! Each string column has one sorted dictionary, which grows when a wave brings new values. So the
//! operators above see few dictionaries, however many the host has.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use hashbrown::HashMap;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, filter};
use sigla_planner::{TableDefinition, types};

use super::input::{Batches, Shape, Strings};
use crate::exec::{Context, SegmentFeed};
use crate::vector::{Dictionary, Entry, Integers, LiveSegment, Segment, SegmentColumn, Vector};
use crate::{Error, Result, table};

/// The first wave is one batch, so that a LIMIT reads little. Each later one is twice as long, up to
/// this many rows for each thread.
const WAVE_ROWS: usize = 1 << 17;
/// A longer batch is cut, so that threads can share it.
const SEGMENT_ROWS: usize = 1 << 16;

pub(super) struct Ingest {
    batches: std::iter::Fuse<Batches>,
    wave_rows: usize,
    columns: Columns,
}

/// The columns that the scan reads.
struct Columns {
    table: Arc<TableDefinition>,
    /// Each one's position in the batches.
    states: Vec<(usize, Option<Keyed>)>,
}

/// The state of a column that runs on codes.
struct Keyed {
    dictionary: Arc<Dictionary>,
    /// How far the dictionary may grow; none if it was declared.
    most_values: Option<usize>,
    /// By the address of each host dictionary in this wave.
    remaps: HashMap<usize, Arc<Remap>>,
}

/// Our code for each of a host dictionary's keys, and then NULL's.
struct Remap {
    /// Keeps the address from being used again.
    values: ArrayRef,
    codes: CodeBuffer,
    is_identity: bool,
}

/// The sorted, distinct strings of `values`.
pub(super) fn declared_dictionary(isa: Isa, values: &ArrayRef) -> Result<Arc<Dictionary>> {
    let strings = types::cast(values, &DataType::Utf8View)?;
    let encoded = Dictionary::of_strings(isa, strings.as_string_view().iter(), usize::MAX)?;
    encoded
        .map(|(dictionary, _)| Arc::new(dictionary))
        .ok_or_else(|| Error::limit("a dictionary has over 2^31 values"))
}

impl Ingest {
    pub fn new(
        (shape, declared): (&Shape, &[Option<Arc<Dictionary>>]),
        batches: Batches,
        columns: &[usize],
        most_values: usize,
    ) -> Self {
        let keyed = |column: usize| {
            let most_values = declared[column].is_none().then_some(most_values);
            let dictionary =
                declared[column].clone().unwrap_or_else(|| Arc::new(Dictionary::no_strings()));
            (!matches!(shape.strings[column], Strings::Plain)).then(|| Keyed {
                dictionary,
                most_values,
                remaps: HashMap::new(),
            })
        };
        let states = columns.iter().map(|column| (*column, keyed(*column))).collect();
        Self {
            batches: batches.fuse(),
            wave_rows: 1,
            columns: Columns { table: shape.definition.clone(), states },
        }
    }

    fn read_wave(&mut self, context: Context<'_>) -> Result<Vec<RecordBatch>> {
        let (mut wave, mut rows) = (Vec::new(), 0);
        while rows < self.wave_rows {
            context.leash.check()?;
            let Some(batch) = self.batches.next() else { break };
            let TableDefinition { name, schema, .. } = &*self.columns.table;
            let batch = batch.map_err(|source| Error::Input { name: name.clone(), source })?;
            table::check_columns(name, schema.fields(), &batch)?;
            for (column, _) in &self.columns.states {
                table::check_type(name, schema.field(*column), batch.column(*column))?;
            }
            let len = batch.num_rows();
            wave.extend(
                (0..len)
                    .step_by(SEGMENT_ROWS)
                    .map(|start| batch.slice(start, SEGMENT_ROWS.min(len - start))),
            );
            rows += len;
        }
        self.wave_rows = (2 * rows).clamp(1, WAVE_ROWS * context.threads.count());
        Ok(wave)
    }
}

impl Columns {
    fn segment(&self, isa: Isa, batch: &RecordBatch) -> Result<LiveSegment> {
        let columns = self.states.iter().map(|(position, keyed)| {
            let field = self.table.schema.field(*position);
            let vector = match keyed {
                Some(keyed) => keyed.encode(isa, batch.column(*position))?,
                None => {
                    let array = table::conform_column(&self.table.name, field, batch.column(*position))?;
                    match Integers::from_array(isa, &array) {
                        Some(integers) => Vector::Integers(integers),
                        None => Vector::Plain(table::plain(isa, &Vector::Plain(array))?),
                    }
                }
            };
            let vector = match vector {
                // Only a declared dictionary can lack a value, and a batch need not use that one.
                Vector::Coded { codes, dictionary } if codes.codes().bound() > dictionary.absent_code() => {
                    let (column, name) = (field.name(), &self.table.name);
                    let lacking = format!("column \"{column}\" of input \"{name}\" has a value that its declared dictionary lacks");
                    let known = codes.codes().with_bound(isa, dictionary.absent_code()).map_err(|_| Error::value(lacking))?;
                    Vector::Coded { codes: CodeBuffer::narrowed(isa, known), dictionary }
                }
                other => other,
            };
            Ok(SegmentColumn { vector, extremes: None, null_count: 0 })
        });
        let segment = Segment { columns: columns.collect::<Result<_>>()?, rows: batch.num_rows() };
        Ok(LiveSegment { segment: Arc::new(segment), live: None })
    }
}

impl SegmentFeed for Ingest {
    fn next(&mut self, context: Context<'_>) -> Result<Vec<LiveSegment>> {
        let wave = self.read_wave(context)?;
        let context = context.for_rows(wave.iter().map(RecordBatch::num_rows).sum());
        for (position, state) in &mut self.columns.states {
            let Some(keyed) = state else { continue };
            if !keyed
                .admit(wave.iter().map(|batch| strings_of(batch.column(*position))), context)?
            {
                *state = None;
            }
        }
        let columns = &self.columns;
        context.map(&wave, |batch| columns.segment(context.isa, batch))
    }
}

/// A dictionary array's values. A plain array is its own dictionary.
fn strings_of(array: &ArrayRef) -> &ArrayRef {
    array.as_any_dictionary_opt().map_or(array, |keyed| keyed.values())
}

fn address(values: &ArrayRef) -> usize {
    Arc::as_ptr(values).addr()
}

impl Keyed {
    /// Prepares a remap for each of a wave's dictionaries, unless the column has too many values.
    fn admit<'a>(
        &mut self,
        dictionaries: impl Iterator<Item = &'a ArrayRef>,
        context: Context<'_>,
    ) -> Result<bool> {
        let (isa, dictionaries) =
            (context.isa, dictionaries.unique_by(|values| address(values)).collect_vec());
        let mut remaps =
            context.map(&dictionaries, |values| match self.remaps.get(&address(values)) {
                Some(known) => Ok(known.clone()),
                None => Remap::new(isa, values, &self.dictionary),
            })?;
        let absent = self.dictionary.absent_code();
        let incomplete =
            remaps.iter().filter(|remap| remap.codes.codes().bound() > absent).collect_vec();
        if let Some(most_values) = self.most_values.filter(|_| !incomplete.is_empty()) {
            let strings: Vec<_> = incomplete
                .iter()
                .map(|remap| types::cast(&remap.values, &DataType::Utf8View))
                .try_collect()?;
            let new = strings.iter().zip(incomplete).flat_map(|(strings, remap)| {
                let entries = strings.as_string_view().iter().zip(remap.codes.codes().iter());
                entries.filter(|(_, code)| *code == absent).map(|(string, _)| string)
            });
            let old = (0..self.dictionary.len()).map(|code| self.dictionary.get(code)?.string());
            let Some((grown, _)) = Dictionary::of_strings(isa, old.chain(new), most_values)? else {
                return Ok(false);
            };
            self.dictionary = Arc::new(grown);
            remaps =
                context.map(&dictionaries, |values| Remap::new(isa, values, &self.dictionary))?;
        }
        self.remaps = remaps.into_iter().map(|remap| (address(&remap.values), remap)).collect();
        Ok(true)
    }

    fn encode(&self, isa: Isa, array: &ArrayRef) -> Result<Vector> {
        let remap = self
            .remaps
            .get(&address(strings_of(array)))
            .ok_or_else(|| Error::invalid_plan("a batch was not admitted"))?;
        let (table, values) = (remap.codes.codes(), remap.values.len());
        let codes = match array.as_any_dictionary_opt() {
            None => remap.codes.slice(0..values),
            Some(keyed) => {
                let keys = arrow_cast::cast(keyed.keys(), &DataType::Int32)?;
                let keys = keys.as_primitive::<Int32Type>();
                if remap.is_identity && keys.null_count() == 0 {
                    CodeBuffer::from_keys(isa, keys.values().clone(), values)?
                } else {
                    let mut scratch = Vec::new();
                    let keys =
                        Codes::from_keys(isa, keys.values(), keys.nulls(), values, &mut scratch)?;
                    // Without NULL's code in the bound, no operator has to look for it.
                    let table = table.slice(0..keys.bound());
                    filter::remap(
                        isa,
                        table.with_bound(isa, self.dictionary.len()).unwrap_or(table),
                        keys,
                    )?
                }
            }
        };
        Ok(Vector::Coded { codes, dictionary: self.dictionary.clone() })
    }
}

impl Remap {
    fn new(isa: Isa, values: &ArrayRef, dictionary: &Dictionary) -> Result<Arc<Self>> {
        let strings = types::cast(values, &DataType::Utf8View)?;
        let entries =
            strings.as_string_view().iter().chain([None]).map(|string| string.map(Entry::String));
        let codes = dictionary.codes_of(isa, entries)?;
        let is_identity = values.len() <= dictionary.len()
            && codes.codes().iter().take(values.len()).eq(0..values.len());
        Ok(Arc::new(Self { values: values.clone(), codes, is_identity }))
    }
}
