//! Making structs, and reading the parts of structs and maps.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, UInt32Array};
use arrow_schema::DataType::{self, Map, Struct, Utf8View};
use itertools::Itertools;

use super::array::order;
use super::builtin::Builtin;
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::call::lists::arrays;
use crate::call::output::is_valid;
use crate::types::{self, list_type, parts_of, position_of_part};
use crate::{Error, Result};

/// Its arguments are pairs of a literal name and a value.
pub(crate) const STRUCT: Builtin = Builtin::new(&["struct_pack"], struct_signature, |call| {
    let values = call.args.iter().skip(1).step_by(2).map(|value| value.to_array(call.rows));
    Ok(Arc::new(StructArray::try_new(parts_of(call.result).into(), values.try_collect()?, None)?))
});

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["struct_extract"], field_signature, field)
        .checked_by(check_field)
        .about("s, name", "A struct's field, as is `s.name` or `s['name']`"),
    Builtin::new(&["map_extract_value"], value_signature, value)
        .about("m, key", "A map's value for a key, as is `m[key]`, or NULL"),
    Builtin::new(&["map_keys"], |args| side_signature(args, 0), |call| side(call, 0))
        .about("m", "An array of its keys"),
    Builtin::new(&["map_values"], |args| side_signature(args, 1), |call| side(call, 1))
        .about("m", "An array of its values"),
];

fn as_given(args: &[Argument], result: DataType) -> Signature {
    Signature::new(args.iter().map(|arg| arg.data_type.clone()).collect(), result)
}

fn struct_signature(args: &[Argument]) -> Option<Signature> {
    let fields = args
        .chunks(2)
        .map(|pair| Some(types::field(pair[0].as_str()?, pair.get(1)?.data_type.clone())));
    let fields: Vec<_> = fields.collect::<Option<_>>()?;
    let are_distinct = fields.iter().map(|field| field.name().to_ascii_lowercase()).all_unique();
    (are_distinct && !fields.is_empty()).then(|| as_given(args, Struct(fields.into())))
}

fn field_signature(args: &[Argument]) -> Option<Signature> {
    let [Argument { data_type: Struct(fields), .. }, name] = args else { return None };
    let found = position_of_part(fields, 0, name.as_str()?);
    Some(as_given(args, found.map_or(Utf8View, |at| fields[at].data_type().clone())))
}

fn position(of: &DataType, name: &str) -> Result<usize> {
    let known = parts_of(of).iter().map(|field| field.name());
    position_of_part(parts_of(of), 0, name).ok_or_else(|| Error::unknown_name("field", name, known))
}

fn check_field(args: &[Argument]) -> Result<()> {
    position(args[0].data_type, args[1].as_str().unwrap_or_default()).map(drop)
}

fn field(call: &Call) -> Result<ArrayRef> {
    let structs = call.args[0].to_array(call.rows)?;
    let values =
        structs.as_struct().column(position(structs.data_type(), call.args[1].texts()(0))?);
    match structs.nulls() {
        // A NULL struct's fields may hold anything.
        Some(nulls) => Ok(types::take(
            values,
            &UInt32Array::new((0..call.rows as u32).collect(), Some(nulls.clone())),
        )?),
        None => Ok(values.clone()),
    }
}

fn value_signature(args: &[Argument]) -> Option<Signature> {
    let [Argument { data_type: map @ Map(..), .. }, key] = args else { return None };
    let [keys, values] = parts_of(map) else { return None };
    let own = keys.data_type();
    let fits = Argument::common_type(&[Argument { data_type: own, literal: None }, *key])? == *own;
    (fits && types::is_comparable(own))
        .then(|| Signature::new(vec![(*map).clone(), own.clone()], values.data_type().clone()))
}

fn value(call: &Call) -> Result<ArrayRef> {
    let (maps, nulls) = (call.args[0].values().as_map(), call.nulls());
    let (offsets, order) = (maps.value_offsets(), order(maps.keys(), call.args[1].values())?);
    let place = |row| {
        let own = call.args[0].index(row);
        let is_it = |at: &u32| order(*at as usize, call.args[1].index(row)).is_eq();
        (offsets[own] as u32..offsets[own + 1] as u32).find(is_it).filter(|_| is_valid(&nulls, row))
    };
    Ok(types::take(maps.values(), &(0..call.rows).map(place).collect::<UInt32Array>())?)
}

fn side_signature(args: &[Argument], side: usize) -> Option<Signature> {
    let [Argument { data_type: map @ Map(..), .. }] = args else { return None };
    Some(as_given(args, list_type(parts_of(map).get(side)?.data_type().clone())))
}

fn side(call: &Call, side: usize) -> Result<ArrayRef> {
    let maps = Operand::to_array(&call.args[0], call.rows)?;
    let maps = maps.as_map();
    arrays(
        maps.entries().column(side).clone(),
        maps.value_offsets().to_vec(),
        maps.nulls().cloned(),
    )
}
