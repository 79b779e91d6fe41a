//! A session's settings, and those of them that `SET` can change.

use std::sync::Arc;

use arrow_schema::DataType;
use sigla_planner::{Options, Scalar, Value};

use crate::api::database::{Snapshot, TableVersions};
use crate::api::scope::{FileAccess, Scope};
use crate::exec::Controls;
use crate::files::switch;
use crate::table::DictionaryLimits;
use crate::{Database, Error, Input, Result};

/// A probe holds writers back while it runs, and a scan is faster than this many lookups anyway.
const MAX_PROBED_KEYS: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub options: Options,
    pub controls: Controls,
    pub exact_csv: bool,
    pub file_access: bool,
}

enum Setting {
    Switch(fn(&mut Settings) -> &mut bool),
    Count(fn(&mut Settings) -> &mut usize, usize),
    /// Tables are shared, so this holds for every session.
    Limit(fn(DictionaryLimits) -> usize, fn(DictionaryLimits, usize) -> DictionaryLimits),
}

const SETTINGS: &[(&str, Setting)] = {
    use Setting::*;
    &[
        (
            "array_low_cardinality_optimize",
            Switch(|s| &mut s.options.array_low_cardinality_optimize),
        ),
        (
            "cbo_enable_low_cardinality_optimize",
            Switch(|s| &mut s.options.cbo_enable_low_cardinality_optimize),
        ),
        ("enable_short_circuit", Switch(|s| &mut s.options.enable_short_circuit)),
        ("exact_csv", Switch(|s| &mut s.exact_csv)),
        ("keep_dictionaries", Switch(|s| &mut s.options.keep_dictionaries)),
        ("low_cardinality_optimize_v2", Switch(|s| &mut s.options.low_cardinality_optimize_v2)),
        (
            "low_cardinality_threshold",
            Limit(|limits| limits.values, DictionaryLimits::with_threshold),
        ),
        (
            "max_dictionary_bytes",
            Limit(|limits| limits.bytes, |limits, bytes| DictionaryLimits { bytes, ..limits }),
        ),
        (
            "short_circuit_max_keys",
            Count(|s| &mut s.options.short_circuit_max_keys, MAX_PROBED_KEYS),
        ),
    ]
};

impl Settings {
    /// What a statement that starts now can read.
    pub fn scope(&self, database: &Database, inputs: &[Input]) -> Result<Arc<Scope>> {
        self.scope_at(None, database, inputs)
    }

    pub fn scope_at(
        &self,
        versions: Option<TableVersions>,
        database: &Database,
        inputs: &[Input],
    ) -> Result<Arc<Scope>> {
        let files = || FileAccess { database: database.clone(), exact_csv: self.exact_csv };
        let snapshot = Snapshot::new(&database.registry, versions, self.controls.start());
        Scope::new(snapshot, inputs, self.file_access.then(files))
    }

    pub fn set(&mut self, database: &Database, name: &str, value: &Scalar) -> Result<()> {
        let (name, setting) = find(name)?;
        let refuse = |wanted: &str| Error::value(format!("{name} must be {wanted}, not {value}"));
        match setting {
            Setting::Switch(place) => {
                *place(self) = switch::read(value).ok_or_else(|| refuse("true or false"))?;
            }
            Setting::Count(place, most) => {
                let count = count(value).filter(|count| count <= most);
                *place(self) = count.ok_or_else(|| refuse(&format!("from 0 to {most}")))?;
            }
            Setting::Limit(_, with) => {
                let count = count(value).ok_or_else(|| refuse("a whole number, 0 or more"))?;
                database.change_limits(&self.controls.start(), |limits| with(limits, count))?;
            }
        }
        Ok(())
    }

    pub fn get(&self, database: &Database, name: &str) -> Result<Scalar> {
        Ok(match find(name)?.1 {
            Setting::Switch(place) => Scalar::from(*place(&mut self.clone())),
            Setting::Count(place, _) => Scalar::from(*place(&mut self.clone()) as u64),
            Setting::Limit(read, _) => Scalar::from(read(database.config.limits()) as u64),
        })
    }
}

fn find(name: &str) -> Result<&'static (&'static str, Setting)> {
    let found = SETTINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let names = SETTINGS.iter().map(|(name, _)| name);
    Ok(found.ok_or_else(|| sigla_planner::Error::unknown_name("setting", name, names))?)
}

fn count(value: &Scalar) -> Option<usize> {
    let is_boolean = *value.data_type() == DataType::Boolean;
    match value.cast_exact(&DataType::UInt64)?.value() {
        Value::Integer(count) if !is_boolean => usize::try_from(*count).ok(),
        _ => None,
    }
}
