//! What `SET` can change.

use arrow_schema::DataType;
use sigla_planner::{Scalar, Value};

use super::Session;
use crate::config::DictionaryLimits;
use crate::{Error, Result, switch};

/// A probe holds writers back while it runs, and a scan is faster than this many lookups anyway.
const MAX_PROBED_KEYS: usize = 1 << 20;

enum Setting {
    Switch(fn(&mut Session) -> &mut bool),
    Count(fn(&mut Session) -> &mut usize, usize),
    /// Tables are shared, so this holds for every session.
    Limit(fn(&mut DictionaryLimits) -> &mut usize),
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
        ("exact_csv", Switch(|s| &mut s.controls.exact_csv)),
        ("keep_dictionaries", Switch(|s| &mut s.options.keep_dictionaries)),
        ("low_cardinality_optimize_v2", Switch(|s| &mut s.options.low_cardinality_optimize_v2)),
        ("low_cardinality_threshold", Limit(|limits| &mut limits.values)),
        ("max_dictionary_bytes", Limit(|limits| &mut limits.bytes)),
        (
            "short_circuit_max_keys",
            Count(|s| &mut s.options.short_circuit_max_keys, MAX_PROBED_KEYS),
        ),
    ]
};

pub(super) fn set(session: &mut Session, name: &str, value: &Scalar) -> Result<()> {
    let Some((_, setting)) = SETTINGS.iter().find(|(known, _)| *known == name) else {
        let names = SETTINGS.iter().map(|(name, _)| name);
        return Err(sigla_planner::Error::unknown_name("setting", name, names).into());
    };
    let refuse = |wanted: &str| Error::value(format!("{name} must be {wanted}, not {value}"));
    match setting {
        Setting::Switch(place) => {
            *place(session) = switch::read(value).ok_or_else(|| refuse("true or false"))?;
        }
        Setting::Count(place, most) => {
            let count = count(value).filter(|count| count <= most);
            *place(session) = count.ok_or_else(|| refuse(&format!("from 0 to {most}")))?;
        }
        Setting::Limit(place) => {
            let count = count(value).ok_or_else(|| refuse("a whole number, 0 or more"))?;
            session.database.change_limits(|limits| *place(limits) = count)?;
        }
    }
    Ok(())
}

fn count(value: &Scalar) -> Option<usize> {
    let is_boolean = *value.data_type() == DataType::Boolean;
    match value.cast_exact(&DataType::UInt64)?.value() {
        Value::Integer(count) if !is_boolean => usize::try_from(*count).ok(),
        _ => None,
    }
}
