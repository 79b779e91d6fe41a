//! The names of types.

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use hashbrown::HashSet;
use sqlparser::ast::{
    ArrayElemTypeDef, DataType as Sql, ExactNumberInfo, StructField, TimezoneInfo,
};

use super::place::Located;
use super::syntax::simple_name;
use crate::{Error, Result, limits, types};

pub(super) fn data_type(written: &Sql) -> Result<DataType> {
    nested_type(written, 0)
}

/// A type that is inside `depth` others.
fn nested_type(written: &Sql, depth: usize) -> Result<DataType> {
    use ExactNumberInfo::{None as Unsized, Precision};
    limits::TYPE_NESTING.check(depth)?;
    Ok(match written {
        Sql::Bool | Sql::Boolean => DataType::Boolean,
        Sql::TinyInt(None) => DataType::Int8,
        Sql::SmallInt(None) | Sql::Int2(None) | Sql::Int16 => DataType::Int16,
        Sql::Int(None) | Sql::Integer(None) | Sql::Int4(None) | Sql::Int32 | Sql::Signed => {
            DataType::Int32
        }
        Sql::BigInt(None) | Sql::Int8(None) | Sql::Int64 => DataType::Int64,
        Sql::UTinyInt | Sql::UInt8 => DataType::UInt8,
        Sql::USmallInt | Sql::UInt16 => DataType::UInt16,
        Sql::UInt32 => DataType::UInt32,
        Sql::UBigInt | Sql::UInt64 => DataType::UInt64,
        Sql::Real | Sql::Float4 | Sql::Float(Unsized | Precision(1..=24)) => DataType::Float32,
        Sql::Double(Unsized)
        | Sql::DoublePrecision
        | Sql::Float8
        | Sql::Float(Precision(25..=53)) => DataType::Float64,
        Sql::Decimal(size) | Sql::Numeric(size) | Sql::Dec(size) => decimal(size)?,
        // As in DuckDB, a length is accepted and does not limit the strings.
        Sql::Varchar(_)
        | Sql::Nvarchar(_)
        | Sql::Char(_)
        | Sql::Character(_)
        | Sql::CharVarying(_)
        | Sql::CharacterVarying(_)
        | Sql::String(_)
        | Sql::Text => DataType::Utf8View,
        Sql::Date => DataType::Date32,
        Sql::Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
        | Sql::Datetime(digits) => DataType::Timestamp(time_unit(*digits)?, None),
        Sql::Timestamp(None, TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => {
            types::zoned_timestamp_type()
        }
        Sql::Time(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => types::TIME,
        Sql::Blob(None) | Sql::Bytea | Sql::Binary(None) | Sql::Varbinary(None) => types::BLOB,
        Sql::Uuid => types::UUID,
        Sql::Interval { fields: None, precision: None } => types::INTERVAL,
        Sql::Array(
            ArrayElemTypeDef::AngleBracket(element)
            | ArrayElemTypeDef::SquareBracket(element, None)
            | ArrayElemTypeDef::Qualified(element, None),
        ) => types::list_type(nested_type(element, depth + 1)?),
        Sql::Array(_) => {
            return Err(Error::unsupported("an array type with a size or with no element type"));
        }
        Sql::Struct(fields, _) => struct_type(fields, depth + 1)?,
        // A map's entries are a level of their own.
        Sql::Map(keys, values, _) => {
            types::map_type(nested_type(keys, depth + 2)?, nested_type(values, depth + 2)?)
        }
        Sql::Custom(name, modifiers) if modifiers.is_empty() => {
            let name = simple_name(name)?;
            other_type(&name.value).at(name)?
        }
        Sql::Union(_) | Sql::Table(_) | Sql::NamedTable { .. } => {
            return Err(Error::unsupported("writing out a UNION or TABLE type"));
        }
        other => return Err(Error::unsupported(format!("the type {other}"))),
    })
}

/// The types for which sqlparser has no keyword.
fn other_type(name: &str) -> Result<DataType> {
    const COMMON: [&str; 11] = [
        "BOOLEAN",
        "TINYINT",
        "SMALLINT",
        "INTEGER",
        "BIGINT",
        "FLOAT",
        "DOUBLE",
        "DECIMAL",
        "VARCHAR",
        "DATE",
        "TIMESTAMP",
    ];
    Ok(match name.to_ascii_uppercase().as_str() {
        "INT1" => DataType::Int8,
        "SHORT" => DataType::Int16,
        "LONG" => DataType::Int64,
        "UINTEGER" => DataType::UInt32,
        "TIME_NS" => DataType::Time64(TimeUnit::Nanosecond),
        "TIMESTAMP_S" => DataType::Timestamp(TimeUnit::Second, None),
        "TIMESTAMP_MS" => DataType::Timestamp(TimeUnit::Millisecond, None),
        "TIMESTAMP_US" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "TIMESTAMP_NS" => DataType::Timestamp(TimeUnit::Nanosecond, None),
        _ => return Err(Error::unknown_name("type", name, COMMON)),
    })
}

fn decimal(size: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *size {
        ExactNumberInfo::None => (18, 3),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    match (u8::try_from(precision), i8::try_from(scale)) {
        (Ok(precision @ 1..=DECIMAL128_MAX_PRECISION), Ok(scale @ 0..))
            if scale.unsigned_abs() <= precision =>
        {
            Ok(DataType::Decimal128(precision, scale))
        }
        _ => {
            Err(Error::bind("a DECIMAL has 1 to 38 digits, and no more than that after its point"))
        }
    }
}

fn time_unit(digits: Option<u64>) -> Result<TimeUnit> {
    match digits {
        Some(0) => Ok(TimeUnit::Second),
        Some(1..=3) => Ok(TimeUnit::Millisecond),
        Some(4..=6) | None => Ok(TimeUnit::Microsecond),
        Some(7..=9) => Ok(TimeUnit::Nanosecond),
        Some(_) => Err(Error::bind("a TIMESTAMP has at most 9 digits after the second")),
    }
}

fn struct_type(fields: &[StructField], depth: usize) -> Result<DataType> {
    limits::COLUMNS.check(fields.len())?;
    let mut names = HashSet::new();
    let fields = fields.iter().map(|StructField { field_name, field_type, options: _ }| {
        let name = field_name.as_ref().ok_or_else(|| Error::bind("a field needs a name"))?;
        if !names.insert(name.value.to_ascii_lowercase()) {
            return Err(Error::bind(format!("field \"{}\" is named twice", name.value))).at(name);
        }
        Ok(types::field(&name.value, nested_type(field_type, depth)?))
    });
    fields.collect::<Result<_>>().map(DataType::Struct)
}
