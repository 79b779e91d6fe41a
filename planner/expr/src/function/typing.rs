//! Functions of a value's type.

use arrow_schema::DataType::Utf8View;

use super::builtin::Builtin;
use super::scalar::{Argument, Signature};
use crate::types;

/// Its second argument is a NULL of the type to cast to.
pub(crate) const TRY_CAST: Builtin =
    Builtin::new(&["try_cast"], try_cast, types::try_cast_argument);

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::new(
    &["typeof"],
    |args| (args.len() == 1).then(|| Signature::new(vec![args[0].data_type.clone()], Utf8View)),
    |call| {
        let name = types::name(call.args[0].data_type());
        call.limited_strings_with_nulls(None, |_, out| out.push(&name))
    },
)
.about("x", "The name of its type")];

fn try_cast(args: &[Argument]) -> Option<Signature> {
    let [value, target] = args else { return None };
    // A parameter's value may have any type, and every type can be read back from its text.
    let from =
        match value.data_type.is_null() && types::can_cast(&Utf8View, target.data_type).is_ok() {
            true => &Utf8View,
            false => value.data_type,
        };
    types::can_cast(from, target.data_type).ok()?;
    Some(Signature::new(vec![from.clone(), target.data_type.clone()], target.data_type.clone()))
}
