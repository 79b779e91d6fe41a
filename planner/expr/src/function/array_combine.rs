//! Functions that join or compare arrays, or that sum up one's elements.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, UInt32Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType::{Boolean, Decimal128, Float64, Int64, Utf8View};
use arrow_select::interleave::interleave;
use hashbrown::HashSet;
use itertools::Itertools;

use super::array::{common_element, element_type, elements, places};
use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::order::ordered_bytes;
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;
use crate::call::lists::{arrays, offset};
use crate::call::output::is_valid;
use crate::types::{self, exact, list_type, string_array_type};

pub(super) const CONCAT_OPERATOR: Builtin =
    Builtin::new(&["array_concat_operator"], all_arrays, |call| concat(call, None, call.nulls()));

pub(super) const CONCAT: Builtin =
    Builtin::new(&["list_concat", "array_concat", "list_cat", "array_cat"], all_arrays, |call| {
        concat(call, None, None)
    })
    .about("a, …", "The arrays that are not NULL, joined. `a || b` is NULL if either is.");

pub(super) const FUNCTIONS: &[Builtin] = &[
    CONCAT,
    Builtin::new(
        &["list_append", "array_append", "array_push_back"],
        |args| with_element(args, 1),
        |call| concat(call, Some(1), None),
    )
    .about("a, x", "The array with one more element at its end"),
    Builtin::new(
        &["list_prepend", "array_prepend"],
        |args| with_element(args, 0),
        |call| concat(call, Some(0), None),
    )
    .about("x, a", "The same at its start"),
    Builtin::new(&["flatten"], flatten_signature, flatten).about("a", "An array of arrays as one"),
    Builtin::new(&["list_has_any", "array_has_any"], two_sets, |call| has(call, Quantifier::Any))
        .about("a, b", "Whether they share an element that is not NULL, as is `a && b`"),
    Builtin::new(&["list_has_all", "array_has_all"], two_sets, |call| has(call, Quantifier::All))
        .about("a, b", "Whether `a` has each element of `b` that is not NULL, as is `a @> b`"),
    Builtin::new(&["list_sum"], sum_signature, sum)
        .fallible()
        .about("a", "The `sum` of the elements"),
    Builtin::new(
        &["list_avg"],
        |args| {
            Some(Signature::new(vec![list_type(Float64)], sum_signature(args).map(|_| Float64)?))
        },
        |call| sum_doubles(call, |sum, count| sum / count),
    )
    .about("a", "Their mean"),
    Builtin::new(&["array_to_string"], join_signature, join)
        .fallible()
        .about("a, separator", "The elements that are not NULL, joined as text"),
];

fn all_arrays(args: &[Argument]) -> Option<Signature> {
    let array = list_type(common_element(args, &[]).filter(|_| !args.is_empty())?);
    Some(Signature::new(vec![array.clone(); args.len()], array))
}

/// An array and an element, which is the argument at `single`.
fn with_element(args: &[Argument], single: usize) -> Option<Signature> {
    let pair: [Argument; 2] = args.try_into().ok()?;
    let element = common_element(&[pair[1 - single]], &[pair[single]])?;
    let mut parameters = vec![list_type(element.clone()); 2];
    let result = std::mem::replace(&mut parameters[single], element);
    Some(Signature::new(parameters, result))
}

/// Joins the arrays that are not NULL. The argument at `single` is one element instead.
fn concat(call: &Call, single: Option<usize>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let (mut picks, mut ends) = (Vec::new(), vec![0]);
    for row in 0..call.rows {
        for (source, arg) in call.args.iter().enumerate().filter(|_| is_valid(&nulls, row)) {
            if single == Some(source) {
                picks.push((source, arg.index(row)));
            } else if arg.values().is_valid(arg.index(row)) {
                call.reserve(places(arg)(row).len() * size_of::<(usize, usize)>())?;
                picks.extend(places(arg)(row).map(|place| (source, place)));
            }
        }
        ends.push(offset(picks.len())?);
    }
    let sources = call.args.iter().enumerate().map(|(source, arg)| match single == Some(source) {
        true => arg.values().as_ref(),
        false => elements(arg).as_ref(),
    });
    arrays(interleave(&sources.collect_vec(), &picks)?, ends, nulls)
}

fn flatten_signature(args: &[Argument]) -> Option<Signature> {
    let inner = element_type(args.first()?).filter(|it| types::element_type(it).is_some())?;
    takes(args, &[list_type(inner.clone())], &[], inner)
}

fn flatten(call: &Call) -> Result<ArrayRef> {
    let (inner, nulls) = (Operand::Array(elements(&call.args[0]).clone()), call.nulls());
    let (outer_places, inner_places) = (places(&call.args[0]), places(&inner));
    let (mut picks, mut ends) = (Vec::new(), vec![0]);
    for row in 0..call.rows {
        let present =
            outer_places(row).filter(|at| is_valid(&nulls, row) && inner.values().is_valid(*at));
        picks.extend(present.flat_map(&inner_places).map(|place| place as u32));
        ends.push(offset(picks.len())?);
    }
    arrays(types::take(elements(&inner), &UInt32Array::from(picks))?, ends, nulls)
}

fn two_sets(args: &[Argument]) -> Option<Signature> {
    let fits = |it: &Signature| args.len() == 2 && types::is_comparable(&it.result);
    Some(Signature { result: Boolean, ..all_arrays(args).filter(fits)? })
}

/// The argument with no elements but its own rows', since a slice still holds those of the whole.
fn trimmed(arg: &Operand) -> Result<Operand> {
    arg.map(|all| {
        let lists = all.as_list::<i32>();
        let (offsets, own) = types::own_elements(lists.offsets(), lists.values());
        arrays(own, offsets.to_vec(), lists.nulls().cloned())
    })
}

#[derive(PartialEq)]
enum Quantifier {
    Any,
    All,
}

/// Whether any, or all, of the elements of the second array are in the first.
fn has(call: &Call, quantifier: Quantifier) -> Result<ArrayRef> {
    let (left, right) = (trimmed(&call.args[0])?, trimmed(&call.args[1])?);
    let (held, wanted) = (ordered_bytes(elements(&left))?, ordered_bytes(elements(&right))?);
    let mut set = HashSet::new();
    call.booleans(|row| {
        set.clear();
        set.extend(places(&left)(row).map(|at| held.row(at).data()));
        let mut own = places(&right)(row).filter(|at| elements(&right).is_valid(*at));
        let is_held = |at| set.contains(wanted.row(at).data());
        if quantifier == Quantifier::Any { own.any(is_held) } else { own.all(is_held) }
    })
}

fn sum_signature(args: &[Argument]) -> Option<Signature> {
    let [array] = args else { return None };
    let (element, result) = match element_type(array)? {
        Utf8View if array.data_type.is_null() || array.is_untyped() => (Int64, Int64),
        own @ Decimal128(_, scale) => (own, Decimal128(exact::MAX_DIGITS, scale)),
        own if own.is_integer() => (own, Int64),
        own => types::is_float(&own).then_some((Float64, Float64))?,
    };
    Some(Signature::new(vec![list_type(element)], result))
}

/// The rows that have an element which is not NULL.
fn have_values(call: &Call) -> NullBuffer {
    let (places, elements, nulls) = (places(&call.args[0]), elements(&call.args[0]), call.nulls());
    (0..call.rows)
        .map(|row| is_valid(&nulls, row) && places(row).any(|at| elements.is_valid(at)))
        .collect()
}

fn sum(call: &Call) -> Result<ArrayRef> {
    if *call.result == Float64 {
        return sum_doubles(call, |sum, _| sum);
    }
    let own = trimmed(&call.args[0])?;
    let (places, elements) = (places(&own), elements(&own));
    let values = exact::values(elements)?;
    let sums = call.exact_values(|row| {
        places(row)
            .filter(|at| elements.is_valid(*at))
            .map(|at| values[at])
            .try_fold(0, i128::checked_add)
    })?;
    exact::array(call.result, &exact::values(&sums)?, Some(have_values(call)))
}

fn sum_doubles(call: &Call, result: impl Fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let (places, values) =
        (places(&call.args[0]), elements(&call.args[0]).as_primitive::<Float64Type>());
    let results = (0..call.rows).map(|row| {
        let own = places(row).filter(|at| values.is_valid(*at));
        let (sum, count) =
            own.fold((0.0, 0.0), |(sum, count), at| (sum + values.value(at), count + 1.0));
        result(sum, count)
    });
    Ok(Arc::new(Float64Array::new(results.collect(), Some(have_values(call)))))
}

fn join_signature(args: &[Argument]) -> Option<Signature> {
    let own = takes(args, &[list_type(element_type(args.first()?)?), Utf8View], &[], Utf8View)?;
    Some(Signature { parameters: vec![string_array_type(), Utf8View], ..own })
}

/// As in DuckDB, an empty array gives an empty string, and one of nothing but NULL gives NULL.
fn join(call: &Call) -> Result<ArrayRef> {
    let (places, separator) = (places(&call.args[0]), call.args[1].texts());
    let (texts, has_values) = (elements(&call.args[0]).as_string_view(), have_values(call));
    let is_known =
        (0..call.rows).map(|row| has_values.is_valid(row) || places(row).is_empty()).collect();
    let nulls = NullBuffer::union(call.nulls().as_ref(), Some(&is_known));
    call.limited_strings_with_nulls(nulls, |row, out| {
        let own = places(row).filter(|at| texts.is_valid(*at)).map(|at| texts.value(at));
        Itertools::intersperse(own, separator(row)).try_for_each(|part| out.push(part))
    })
}
