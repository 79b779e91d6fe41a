//! Functions that need only the order of their arguments, and so take any comparable type.

use std::sync::Arc;

use arrow_arith::boolean::{is_null, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, ArrayRef};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType::{Boolean, Int32, UInt64};
use arrow_schema::SortOptions;
use itertools::Itertools;
use twox_hash::XxHash64;

use super::builtin::Builtin;
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;
use crate::evaluation::{compare, conditional};
use crate::expr::Comparison;
use crate::types::{self, BLOB};

/// Bytes that order as rows do. Each key is three arguments: its value, whether it descends, and
/// whether NULL comes first.
pub(crate) const SORT_KEY: Builtin = Builtin::new(&["sort_key"], sort_key_signature, sort_key);

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["greatest"], all_alike, |call| extreme(call, Comparison::Greater))
        .about("x, …", "The greatest value that is not NULL"),
    Builtin::new(&["least"], all_alike, |call| extreme(call, Comparison::Less))
        .about("x, …", "The least value that is not NULL"),
    Builtin::new(&["hash"], hash_signature, hash)
        .about("x, …", "A `UBIGINT` that is the same for equal values of one type, NULL too"),
];

fn all_alike(args: &[Argument]) -> Option<Signature> {
    let common = Argument::common_type(args).filter(|_| !args.is_empty())?;
    let common = if common.is_null() { Int32 } else { common };
    types::is_comparable(&common).then(|| Signature::new(vec![common.clone(); args.len()], common))
}

fn extreme(call: &Call, beats: Comparison) -> Result<ArrayRef> {
    call.args[1..].iter().try_fold(call.args[0].to_array(call.rows)?, |best, next| {
        call.spend(call.rows)?;
        let (is_missing, best) = (is_null(&best)?, Operand::Array(best));
        let wins = or_kleene(&is_missing, &compare::compare(beats, next, &best, call)?)?;
        conditional::case(&[Operand::Array(Arc::new(wins)), next.clone(), best], call.rows)
    })
}

/// Each of the operand's values as bytes that order as it does. None is the start of another.
pub(super) fn ordered_bytes(values: &ArrayRef) -> Result<Rows> {
    let keys = types::comparison_key(values);
    let options = SortOptions { descending: false, nulls_first: false };
    let field = SortField::new_with_options(keys.data_type().clone(), options);
    Ok(RowConverter::new(vec![field])?.convert_columns(&[keys])?)
}

fn as_given(args: &[Argument]) -> Option<Vec<arrow_schema::DataType>> {
    let given = args.iter().map(|arg| if arg.data_type.is_null() { &Int32 } else { arg.data_type });
    let given = given.cloned().collect_vec();
    (!given.is_empty() && given.iter().all(types::is_comparable)).then_some(given)
}

fn sort_key_signature(args: &[Argument]) -> Option<Signature> {
    let given = as_given(args)?;
    let fits = given.chunks(3).all(|key| matches!(key, [_, Boolean, Boolean]));
    fits.then(|| Signature::new(given, BLOB))
}

fn sort_key(call: &Call) -> Result<ArrayRef> {
    let keys = call.args.iter().tuples().map(|(value, descending, nulls_first)| {
        let [descending, nulls_first] =
            [descending, nulls_first].map(|flag| flag.reader(flag.values().as_boolean()));
        ordered_bytes(value.values()).map(|bytes| (value, bytes, descending, nulls_first))
    });
    let keys: Vec<_> = keys.try_collect()?;
    call.blobs_with_nulls(None, |row, out| {
        for (value, bytes, descending, nulls_first) in &keys {
            let (at, flip) = (value.index(row), if descending(row) { u8::MAX } else { 0 });
            out.push(u8::from(value.values().is_null(at) != nulls_first(row)));
            out.extend(bytes.row(at).data().iter().map(|byte| byte ^ flip));
        }
        Ok(())
    })
}

fn hash_signature(args: &[Argument]) -> Option<Signature> {
    Some(Signature::new(as_given(args)?, UInt64))
}

fn hash(call: &Call) -> Result<ArrayRef> {
    let mut hashes = vec![0; call.rows];
    for arg in call.args {
        let bytes = ordered_bytes(arg.values())?;
        for (row, hash) in hashes.iter_mut().enumerate() {
            *hash = XxHash64::oneshot(*hash, bytes.row(arg.index(row)).data());
        }
    }
    Ok(Arc::new(arrow_array::PrimitiveArray::<UInt64Type>::from(hashes)))
}
