//! The names of the driver's options, and their values, which a host may give as text or as numbers.

use std::str::FromStr;

use adbc_core::error::{Error, Result, Status};
use adbc_core::options::OptionValue;

use crate::error::error;

pub const THREADS: &str = "sigla.threads";
pub const MEMORY_LIMIT: &str = "sigla.memory_limit";
pub const TABLE_MEMORY_LIMIT: &str = "sigla.table_memory_limit";
pub const SPILL_FOLDER: &str = "sigla.spill_folder";
pub const SPILL_LIMIT: &str = "sigla.spill_limit";
pub const FILE_ACCESS: &str = "sigla.file_access";
pub const TIMEOUT: &str = "sigla.timeout";
pub const STRING_VIEWS: &str = "sigla.string_views";
pub const PRIMARY_KEY: &str = "sigla.ingest.primary_key";
/// What comes before the name of a setting of SQL's `SET`.
pub const SETTING_PREFIX: &str = "sigla.";

pub fn text(key: &str, value: OptionValue) -> Result<String> {
    match value {
        OptionValue::String(text) => Ok(text),
        OptionValue::Int(number) => Ok(number.to_string()),
        OptionValue::Double(number) => Ok(number.to_string()),
        _ => Err(error(Status::InvalidArguments, format!("{key} must be text or a number"))),
    }
}

pub fn parse<T: FromStr>(key: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| invalid(key, text))
}

pub fn invalid(key: &str, text: &str) -> Error {
    error(Status::InvalidArguments, format!("{key} cannot be \"{text}\""))
}

pub fn unknown(key: &str) -> Error {
    error(Status::NotImplemented, format!("unknown option \"{key}\""))
}

pub fn unset(key: &str) -> Error {
    error(Status::NotFound, format!("the option \"{key}\" is unknown or has no value"))
}

/// The getters of `Optionable` that follow from `get_option_string`.
macro_rules! getters_from_text {
    () => {
        fn get_option_bytes(&self, key: Self::Option) -> Result<Vec<u8>> {
            self.get_option_string(key).map(String::into_bytes)
        }

        fn get_option_int(&self, key: Self::Option) -> Result<i64> {
            $crate::options::parse(key.as_ref(), &self.get_option_string(key.clone())?)
        }

        fn get_option_double(&self, key: Self::Option) -> Result<f64> {
            $crate::options::parse(key.as_ref(), &self.get_option_string(key.clone())?)
        }
    };
}
pub(crate) use getters_from_text;
