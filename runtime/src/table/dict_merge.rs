//! A dictionary as the text that StarRocks' `dict_merge` gives.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use itertools::Itertools;

/// Thrift's JSON for the values, and for their codes counted from 1.
pub(super) fn text(values: &[&str]) -> String {
    let len = values.len();
    let values = values.iter().format_with("", |value, write| {
        write(&format_args!(",\"{}\"", STANDARD_NO_PAD.encode(value)))
    });
    let codes = (1..=len).format_with("", |code, write| write(&format_args!(",{code}")));
    format!(r#"{{"2":{{"lst":["str",{len}{values}]}},"3":{{"lst":["i32",{len}{codes}]}}}}"#)
}
