//! A dictionary as the text that StarRocks' `dict_merge` gives.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use itertools::Itertools;

use crate::vector::Dictionary;

/// Thrift's JSON for the values, and for their codes counted from 1.
pub(super) fn text(dictionary: &Dictionary) -> String {
    let len = dictionary.len();
    let values = (0..len).filter_map(|code| dictionary.get(code)?.string());
    let values = values.format_with("", |value, write| {
        write(&format_args!(",\"{}\"", STANDARD_NO_PAD.encode(value)))
    });
    let codes = (1..=len).format_with("", |code, write| write(&format_args!(",{code}")));
    format!(r#"{{"2":{{"lst":["str",{len}{values}]}},"3":{{"lst":["i32",{len}{codes}]}}}}"#)
}
