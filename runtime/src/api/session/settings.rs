//! A session's settings, and those of them that `SET` can change.

use std::sync::Arc;

use arrow_schema::DataType;
use sigla_planner::{Options, Scalar, Value};

use crate::api::database::{Snapshot, TableVersions};
use crate::api::scope::{FileAccess, Scope};
use crate::config::DictionaryLimits;
use crate::exec::{Control, Controls};
use crate::files::{ReadOptions, switch};
use crate::{Database, Error, Input, Result};

/// A probe holds writers back while it runs, and a scan is faster than this many lookups anyway.
const MAX_PROBED_KEYS: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub options: Options,
    pub controls: Controls,
    pub exact_csv: bool,
    pub file_access: bool,
    /// The defaults for the files that statements read.
    pub read_options: Option<Arc<ReadOptions>>,
}

enum Setting {
    Switch(fn(&mut Settings) -> &mut bool),
    Count(fn(&mut Settings) -> &mut usize, usize),
    /// Tables are shared, so these two hold for every session.
    DictionaryValues,
    DictionaryBytes,
}

/// What `low_cardinality_threshold` is until it is set: the limit then depends on a column's rows.
const AUTO: &str = "auto";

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
        ("low_cardinality_threshold", DictionaryValues),
        ("max_dictionary_bytes", DictionaryBytes),
        (
            "short_circuit_max_keys",
            Count(|s| &mut s.options.short_circuit_max_keys, MAX_PROBED_KEYS),
        ),
    ]
};

impl Settings {
    /// What a statement that starts now can read. Its time runs from here, in the scope's control.
    pub fn scope(&self, database: &Database, inputs: &[Input]) -> Result<Arc<Scope>> {
        self.scope_at(None, self.controls.start(), database, inputs)
    }

    pub fn scope_at(
        &self,
        versions: Option<TableVersions>,
        control: Control,
        database: &Database,
        inputs: &[Input],
    ) -> Result<Arc<Scope>> {
        let files = || FileAccess {
            database: database.clone(),
            defaults: self.read_options.clone(),
            exact_csv: self.exact_csv,
        };
        let snapshot = Snapshot::new(&database.registry, versions, control);
        Scope::new(snapshot, inputs, self.file_access.then(files))
    }

    /// Gives the setting's name in its usual spelling.
    pub fn set(&mut self, database: &Database, name: &str, value: &Scalar) -> Result<&'static str> {
        let (name, setting) = find(name)?;
        let refuse = |wanted: &str| Error::value(format!("{name} must be {wanted}, not {value}"));
        match setting {
            Setting::Switch(place) => {
                *place(self) = switch(value).ok_or_else(|| refuse("true or false"))?;
            }
            Setting::Count(place, most) => {
                let count = count(value).filter(|count| count <= most);
                *place(self) = count.ok_or_else(|| refuse(&format!("from 0 to {most}")))?;
            }
            Setting::DictionaryValues if is_auto(value) => {
                database
                    .change_limits(&self.controls.start(), DictionaryLimits::without_threshold)?;
            }
            Setting::DictionaryValues => {
                let values =
                    count(value).ok_or_else(|| refuse("a whole number, 0 or more, or 'auto'"))?;
                database.change_limits(&self.controls.start(), |it| it.with_threshold(values))?;
            }
            Setting::DictionaryBytes => {
                let bytes = count(value).ok_or_else(|| refuse("a whole number, 0 or more"))?;
                database
                    .change_limits(&self.controls.start(), |it| DictionaryLimits { bytes, ..it })?;
            }
        }
        Ok(name)
    }

    pub fn get(&self, database: &Database, name: &str) -> Result<Scalar> {
        Ok(match find(name)?.1 {
            Setting::Switch(place) => Scalar::from(*place(&mut self.clone())),
            Setting::Count(place, _) => Scalar::from(*place(&mut self.clone()) as u64),
            Setting::DictionaryValues => {
                database.config.limits().threshold().map_or(AUTO.into(), |it| (it as u64).into())
            }
            Setting::DictionaryBytes => Scalar::from(database.config.limits().bytes as u64),
        })
    }
}

fn find(name: &str) -> Result<&'static (&'static str, Setting)> {
    let found = SETTINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let names = SETTINGS.iter().map(|(name, _)| name);
    Ok(found.ok_or_else(|| sigla_planner::Error::unknown_name("setting", name, names))?)
}

fn is_auto(value: &Scalar) -> bool {
    matches!(value.value(), Value::String(word) if word.eq_ignore_ascii_case(AUTO))
}

fn count(value: &Scalar) -> Option<usize> {
    let is_boolean = *value.data_type() == DataType::Boolean;
    match value.cast_exact(&DataType::UInt64)?.value() {
        Value::Integer(count) if !is_boolean => usize::try_from(*count).ok(),
        _ => None,
    }
}
