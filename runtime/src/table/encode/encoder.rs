//! One segment, with an encoding chosen for each column.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Schema};
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::types;

use super::adopt::adopt;
use super::strings::{self, has_strings};
use super::{FEW_ROWS, integers, min_max};
use crate::Result;
use crate::config::DictionaryLimits;
use crate::exec::{Control, Threads};
use crate::table::Budget;
use crate::table::segment::{Segment, SegmentColumn, charge_dictionary};
use crate::vector::{Batch, Integers, Vector, ZoneMap};

/// What encoding holds for each value beside a copy of it: a reference or a word, and a few numbers.
const WORK_BYTES: usize = 32;
/// And for each that may be distinct, in a list and a hash table that are both growing.
const DISTINCT_BYTES: usize = 112;

/// Makes the segments of one table.
#[derive(Clone, Debug)]
pub(in crate::table) struct Encoder {
    pub isa: Isa,
    pub schema: Arc<Schema>,
    pub limits: DictionaryLimits,
    pub budget: Budget,
    /// A segment whose dictionaries new segments take over, where those hold their values.
    pub model: Option<Arc<Segment>>,
}

impl Encoder {
    /// One segment of the rows of all `pieces`.
    pub fn segment(
        &self,
        pieces: &[&Batch],
        threads: &Threads,
        control: &Control,
    ) -> Result<Segment> {
        let rows = pieces.iter().map(|piece| piece.rows).sum();
        let threads = if rows > FEW_ROWS { threads } else { &Threads::Caller };
        let columns = threads.map(0..self.schema.fields().len(), |column| {
            control.check()?;
            self.column(column, &pieces.iter().map(|piece| &piece.columns[column]).collect_vec())
        })?;
        Segment::new(columns, rows, &self.budget)
    }

    pub fn column(&self, column: usize, pieces: &[&Vector]) -> Result<SegmentColumn> {
        let (isa, data_type) = (self.isa, self.schema.field(column).data_type());
        let (budget, model) = (&self.budget, self.model.as_ref().map(|it| &it.columns[column]));
        let values: usize = pieces.iter().map(|piece| piece.values()).sum();
        // Beside segments with a large dictionary, a plain one would cost the column its global one.
        let known = model.and_then(|it| it.vector.dictionary()).map_or(0, |it| it.len());
        let limits = match known > self.limits.unrepeated_values {
            true => self.limits,
            false => self.limits.with_threshold(self.limits.unrepeated_values),
        };
        let distinct = if has_strings(data_type) { limits.values } else { values / 2 };
        let work = pieces.iter().map(|piece| piece.shared_bytes()).sum::<usize>()
            + values * WORK_BYTES
            + values.min(distinct) * DISTINCT_BYTES;
        let mut memory = budget.charge(work)?;
        let coded = match data_type {
            DataType::Utf8View => strings::encode(isa, pieces, limits)?,
            _ if has_strings(data_type) => strings::encode_lists(isa, pieces, limits)?,
            _ => None,
        };
        let vector = match coded {
            Some(vector) => vector,
            None => {
                let array = concat(isa, pieces)?;
                let vector = match Integers::from_array(isa.into(), &array) {
                    Some(values) => integers::encode(isa, values, model.map(|it| &it.vector))?,
                    None => {
                        // Rows that share a string are about to get a copy each.
                        let plain = Vector::Plain(array);
                        budget.resize(&mut memory, plain.bytes().max(work))?;
                        plain
                    }
                };
                // Several pieces have been copied already, but for their strings.
                if pieces.len() == 1 { vector.detached() } else { vector.with_own_strings() }?
            }
        };
        let null_count = vector.nulls(isa.into())?.map_or(0, |nulls| nulls.null_count());
        let min_max = min_max::of(&vector, data_type)?;
        budget.resize(&mut memory, vector.allocated_bytes())?;
        let mut encoded = SegmentColumn {
            zone_map: ZoneMap { range: min_max, null_count: Some(null_count), rows: vector.len() },
            dictionary_memory: charge_dictionary(vector.dictionary(), budget)?,
            memory: Arc::new(memory),
            vector,
        };
        if let Some((model, dictionary)) = model.and_then(|it| Some((it, it.vector.dictionary()?)))
        {
            adopt(isa, &mut encoded, (dictionary, &model.dictionary_memory), dictionary, budget)?;
        }
        Ok(encoded)
    }
}

fn concat(isa: Isa, pieces: &[&Vector]) -> Result<ArrayRef> {
    let arrays: Vec<_> = pieces.iter().map(|piece| piece.to_plain(isa.into())).try_collect()?;
    Ok(types::concat(&arrays)?)
}
