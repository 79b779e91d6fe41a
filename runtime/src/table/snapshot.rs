//! One table as one statement reads it: a pinned version, and the global dictionaries of its columns.
//!
//! The planner takes its statistics from here, and scans their segments. A plan that runs on codes
//! needs the very dictionaries that it was planned with, so each is kept here from when it is first
//! asked for, even if the cache evicts it.

use std::sync::{Arc, OnceLock};

use arrow_schema::DataType;
use sigla_planner::logical::Metadata;
use sigla_planner::{ColumnStatistics, DictionaryStatus, Sample, Scalar, types};

use super::encode::Merged;
use super::handle::Table;
use super::segment::LiveSegment;
use super::store::RowId;
use super::version::Version;
use super::{dict_merge, live};
use crate::exec::Control;
use crate::vector::Domain;
use crate::{Error, Result};

/// One version of a table, with the global dictionaries that were asked for. So planning and
/// execution agree on them, whatever happens to the cache in between.
#[derive(Debug)]
pub(crate) struct TableSnapshot {
    table: Arc<Table>,
    version: Arc<Version>,
    dictionaries: Vec<OnceLock<Merged>>,
}

impl TableSnapshot {
    pub fn latest(table: &Arc<Table>) -> Self {
        let dictionaries =
            table.definition.schema.fields().iter().map(|_| OnceLock::new()).collect();
        Self { table: table.clone(), version: table.version(), dictionaries }
    }

    pub fn version_number(&self) -> u64 {
        self.version.id.number
    }

    pub fn schema(&self) -> arrow_schema::SchemaRef {
        self.table.definition.schema.clone()
    }

    pub fn rows(&self) -> usize {
        self.version.rows
    }

    pub fn segments(&self) -> Result<Vec<LiveSegment>> {
        Ok(self.version.segments()?.cloned().collect())
    }

    pub(super) fn first_ids(&self) -> &[RowId] {
        &self.version.first_ids
    }

    pub fn dictionary(&self, column: usize, control: &Control) -> Result<&Merged> {
        let kept = self.dictionaries.get(column).ok_or_else(|| {
            Error::invalid_plan(format!("table \"{}\" has no column {column}", self.name()))
        })?;
        if let Some(merged) = kept.get() {
            return Ok(merged);
        }
        let merged = self.table.dictionary(&self.version, column, control)?;
        Ok(kept.get_or_init(|| merged))
    }

    pub fn domain(&self, column: usize, control: &Control) -> Result<Option<Domain>> {
        let Ok(dictionary) = self.dictionary(column, control)?.clone() else { return Ok(None) };
        // Segments do not count the NULLs among an array's elements.
        let is_array = self.table.definition.schema.field(column).data_type().is_nested();
        let nullable = is_array || self.version.summary(column)?.nulls > 0;
        Ok(Some(Domain { dictionary, nullable }))
    }

    pub fn statistics(&self, column: usize, control: &Control) -> Result<ColumnStatistics> {
        let (merged, summary) = (self.dictionary(column, control)?, self.version.summary(column)?);
        let values = merged.as_ref().map_or(usize::MAX, |dictionary| dictionary.len());
        let mut statistics = ColumnStatistics::default();
        statistics.range = summary.min_max.clone();
        statistics.nulls = summary.nulls.min(self.rows()) as u64;
        statistics.distinct = Some(values.min(summary.most_distinct).min(self.rows()) as u64);
        if self.table.has_strings(column) {
            statistics.dictionary = match merged {
                Ok(_) => DictionaryStatus::Global { values: values as u64 },
                Err(status) => *status,
            };
        }
        Ok(statistics)
    }

    pub fn sample(&self, column: usize) -> Option<Arc<Sample>> {
        self.version.sample(column)
    }

    pub fn metadata(&self, fact: Metadata, control: &Control) -> Result<Scalar> {
        match fact {
            Metadata::RowCount => Ok(Scalar::from(self.rows() as i64)),
            Metadata::Min(column) => Ok(self.min_max(column, control)?.0),
            Metadata::Max(column) => Ok(self.min_max(column, control)?.1),
            Metadata::Dictionary(column) => self.dictionary_text(column, control).map(Scalar::from),
            _ => Err(Error::invalid_plan(format!("a table does not know its {fact:?}"))),
        }
    }

    fn name(&self) -> &str {
        &self.table.definition.name
    }

    fn min_max(&self, column: usize, control: &Control) -> Result<(Scalar, Scalar)> {
        let field = self.table.definition.schema.field(column);
        let (name, data_type) = (field.name(), field.data_type());
        let is_plain = matches!(data_type, DataType::Null | DataType::Boolean | DataType::Utf8View);
        if !(is_plain || types::is_float(data_type) || types::is_integer_like(data_type)) {
            let data_type = types::name(data_type);
            return Err(Error::bind(format!(
                "the metadata has no min or max for column \"{name}\", which is {data_type}"
            )));
        }
        let null = || (Scalar::null(data_type.clone()), Scalar::null(data_type.clone()));
        Ok(live::min_max(self.table.config.isa, &self.segments()?, column, data_type, control)?
            .unwrap_or_else(null))
    }

    fn dictionary_text(&self, column: usize, control: &Control) -> Result<String> {
        let reason = match self.dictionary(column, control)? {
            Ok(dictionary) if self.table.has_strings(column) => {
                let used = live::codes(
                    self.table.config.isa,
                    &self.segments()?,
                    column,
                    dictionary,
                    control,
                )?;
                let values = used.rows().filter_map(|code| dictionary.get(code)?.string());
                return Ok(dict_merge::text(&values.collect::<Vec<_>>()));
            }
            Err(DictionaryStatus::TooManyValues) => {
                &self.table.config.limits().too_many_values(self.rows())
            }
            Err(DictionaryStatus::TooManyBytes) => "its values take more than max_dictionary_bytes",
            Err(DictionaryStatus::Forbidden) => "an option forbids one",
            _ => "it does not hold strings",
        };
        let (name, table) = (self.table.definition.schema.field(column).name(), self.name());
        Err(Error::value(format!(
            "column \"{name}\" of table \"{table}\" has no dictionary: {reason}"
        )))
    }
}
