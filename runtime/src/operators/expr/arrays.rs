//! Array functions on the codes of their elements.
//!
//! Codes order and compare as their strings do, so a function that only orders, compares or moves
//! elements gives the right answer on a list of codes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int32Array};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_planner::expr::{Expr, Op};
use sigla_planner::function::Operand;

use super::evaluated::Evaluated;
use super::pace::Allowance;
use crate::Result;
use crate::vector::{Dictionary, Domain, Entry, Vector};

/// The first argument's dictionary, if this node's results are its codes.
pub(super) fn domain(expr: &Expr, args: &[Option<Domain>]) -> Option<Domain> {
    let keeps_codes = matches!(&expr.op, Op::Call(function) if function.runs_on_codes())
        && matches!(expr.data_type, DataType::Utf8View | DataType::List(_));
    let domain = args.first()?.clone().filter(|_| keeps_codes)?;
    Some(Domain { nullable: true, ..domain })
}

/// This node's results, or nothing if it is not such a function on encoded arrays.
pub(super) fn apply(
    scratch: Scratch<'_>,
    expr: &Expr,
    args: &[Evaluated],
    rows: usize,
    allowance: &Allowance,
) -> Result<Option<Vector>> {
    let (
        Op::Call(function),
        [Evaluated::Vector(Vector::CodedLists { lists, dictionary }), others @ ..],
    ) = (&expr.op, args)
    else {
        return Ok(None);
    };
    if !function.runs_on_codes() || rows == 0 {
        return Ok(None);
    }
    let others = others.iter().map(|arg| {
        Ok(match arg.to_operand(scratch)? {
            Operand::Array(array) => Operand::Array(encode_strings(array, dictionary)),
            Operand::Constant(array) => Operand::Constant(encode_strings(array, dictionary)),
        })
    });
    let operands: Vec<Operand> = [Ok::<_, crate::Error>(Operand::Array(lists.clone()))]
        .into_iter()
        .chain(others)
        .try_collect()?;
    let results = allowance.raising().apply(expr, &operands, rows)?.into_array(rows)?;
    Ok(Some(match (&expr.data_type, results.as_primitive_opt()) {
        (DataType::Utf8View, Some(keys)) => Vector::from_keys(scratch, keys, dictionary.clone())?,
        (DataType::List(_), _) => {
            Vector::CodedLists { lists: results, dictionary: dictionary.clone() }
        }
        _ => Vector::Plain(results),
    }))
}

/// A string that is not in the dictionary gets a code that equals no element.
fn encode_strings(array: ArrayRef, dictionary: &Dictionary) -> ArrayRef {
    let Some(strings) = array.as_string_view_opt() else { return array };
    let code = |string| dictionary.search(Entry::String(string)).map_or(-1, |code| code as i32);
    Arc::new(strings.iter().map(|string| string.map(code)).collect::<Int32Array>())
}
