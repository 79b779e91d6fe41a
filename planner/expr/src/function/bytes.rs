//! Bytes: their encodings as text, their digests, and random UUIDs.

use std::fmt::Write;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, FixedSizeBinaryArray};
use arrow_schema::DataType::{self, Int64, UInt64, Utf8View};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::Sha256;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;
use crate::call::strings::Writer;
use crate::limits::MAX_STRING_BYTES;
use crate::types::parse::nibble;
use crate::types::{BLOB, UUID};

/// Long values are read in pieces of this size, which base64 needs to be a multiple of three.
const PIECE_BYTES: usize = 48 << 10;
const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) const CONCAT_OPERATOR: Builtin =
    Builtin::new(&["blob_concat_operator"], |args| takes(args, &[BLOB, BLOB], &[], BLOB), concat)
        .fallible();

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["strlen"], |args| takes(args, &[Utf8View], &[], Int64), |call| length(call, 1))
        .about("s", "The number of bytes in a string"),
    Builtin::new(&["octet_length"], |args| of_bytes(args, Int64), |call| length(call, 1))
        .about("b", "The same for a `BLOB`"),
    Builtin::new(&["bit_length"], |args| of_bytes(args, Int64), |call| length(call, 8))
        .about("s", "The number of bits"),
    Builtin::new(&["encode"], text_to_blob, |call| {
        Ok(arrow_cast::cast(&call.args[0].to_array(call.rows)?, &BLOB)?)
    })
    .about("s", "A string's UTF-8, as a `BLOB`"),
    Builtin::new(&["decode"], blob_to_text, decode)
        .fallible()
        .about("b", "The string of a `BLOB` of UTF-8"),
    Builtin::new(&["hex", "to_hex"], digits_signature, |call| digits(call, 4))
        .fallible_if(|args| !args[0].data_type.is_integer())
        .about("x", "Bytes or an integer in hexadecimal"),
    Builtin::new(&["bin", "to_binary"], digits_signature, |call| digits(call, 1))
        .fallible_if(|args| !args[0].data_type.is_integer())
        .about("x", "The same in binary"),
    Builtin::new(&["unhex", "from_hex"], text_to_blob, unhex)
        .fallible()
        .about("s", "The `BLOB` of hexadecimal digits"),
    Builtin::new(&["to_base64", "base64"], blob_to_text, to_base64)
        .fallible()
        .about("b", "A `BLOB` in base64"),
    Builtin::new(&["from_base64"], text_to_blob, from_base64)
        .fallible()
        .about("s", "The `BLOB` of base64"),
    Builtin::new(&["url_encode"], text_to_text, |call| {
        let bytes = bytes(&call.args[0]);
        call.limited_strings(|row, out| {
            percent_encode(bytes(row), ESCAPED_IN_URLS).try_for_each(|it| out.push(it))
        })
    })
    .fallible()
    .about("s", "The string with `%` escapes"),
    Builtin::new(&["url_decode"], text_to_text, url_decode)
        .fallible()
        .about("s", "The string without them"),
    Builtin::new(&["md5"], |args| of_bytes(args, Utf8View), digest::<Md5>)
        .about("x", "The MD5 of a string or a `BLOB`, in hexadecimal"),
    Builtin::new(&["sha256"], |args| of_bytes(args, Utf8View), digest::<Sha256>)
        .about("x", "Its SHA-256"),
    Builtin::new(
        &["uuid", "gen_random_uuid", "uuidv4"],
        |args| takes(args, &[], &[], UUID),
        random_uuids,
    )
    .volatile()
    .about("", "A random `UUID`, new for each row, and not fit to be a secret"),
];

fn of_bytes(args: &[Argument], result: DataType) -> Option<Signature> {
    takes(args, &[Utf8View], &[], result.clone()).or_else(|| takes(args, &[BLOB], &[], result))
}

fn text_to_text(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View], &[], Utf8View)
}

fn text_to_blob(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View], &[], BLOB)
}

fn blob_to_text(args: &[Argument]) -> Option<Signature> {
    takes(args, &[BLOB], &[], Utf8View)
}

fn digits_signature(args: &[Argument]) -> Option<Signature> {
    of_bytes(args, Utf8View)
        .or_else(|| takes(args, &[UInt64], &[], Utf8View))
        .or_else(|| takes(args, &[Int64], &[], Utf8View))
}

/// Reads the bytes of strings or of blobs by row.
fn bytes<'a>(operand: &'a Operand) -> impl Fn(usize) -> &'a [u8] {
    let (texts, blobs) =
        (operand.values().as_string_view_opt(), operand.values().as_binary_view_opt());
    move |row| match (texts, blobs) {
        (Some(texts), _) => texts.value(operand.index(row)).as_bytes(),
        (_, blobs) => blobs.map_or(&[], |blobs| blobs.value(operand.index(row))),
    }
}

fn length(call: &Call, units_in_a_byte: i64) -> Result<ArrayRef> {
    let bytes = bytes(&call.args[0]);
    call.integers(|row| bytes(row).len() as i64 * units_in_a_byte)
}

fn concat(call: &Call) -> Result<ArrayRef> {
    let (left, right) = (bytes(&call.args[0]), bytes(&call.args[1]));
    call.blobs_with_nulls(call.nulls(), |row, out| {
        if left(row).len() + right(row).len() > MAX_STRING_BYTES {
            return call
                .fail(row, || call.invalid(row, "a BLOB would pass the limit on a string's size"));
        }
        out.extend(left(row).iter().chain(right(row)));
        Ok(())
    })
}

fn push_utf8(call: &Call, row: usize, bytes: &[u8], out: &mut Writer) -> Result<()> {
    match str::from_utf8(bytes) {
        Ok(text) => out.push(text),
        Err(_) => call.fail(row, || call.invalid(row, "the bytes are not UTF-8")),
    }
}

fn decode(call: &Call) -> Result<ArrayRef> {
    let bytes = bytes(&call.args[0]);
    call.strings(|row, out| push_utf8(call, row, bytes(row), out))
}

fn url_decode(call: &Call) -> Result<ArrayRef> {
    let text = call.args[0].texts();
    call.strings(|row, out| {
        push_utf8(call, row, &std::borrow::Cow::from(percent_decode_str(text(row))), out)
    })
}

/// Writes bytes as digits of `bits` bits each.
fn push_digits(bytes: &[u8], bits: usize, alphabet: &[u8; 16], out: &mut Writer) -> Result<()> {
    out.room(bytes.len() * 8 / bits)?;
    bytes.chunks(PIECE_BYTES).try_for_each(|piece| {
        let out = out.room(piece.len() * 8 / bits)?;
        for byte in piece {
            let digit = |place| alphabet[usize::from(*byte) >> (place * bits) & ((1 << bits) - 1)];
            // The mask shows that each is one byte of UTF-8.
            (0..8 / bits).rev().for_each(|place| out.push(char::from(digit(place) & 0x7F)));
        }
        Ok(())
    })
}

fn digits(call: &Call, bits: usize) -> Result<ArrayRef> {
    if call.args[0].data_type().is_integer() {
        let value = call.args[0].exact()?;
        return call.strings(|row, out| {
            let (value, out) = (value(row) as u64, out.room(64)?);
            _ = if bits == 1 { write!(out, "{value:b}") } else { write!(out, "{value:X}") };
            Ok(())
        });
    }
    let bytes = bytes(&call.args[0]);
    call.limited_strings(|row, out| push_digits(bytes(row), bits, b"0123456789ABCDEF", out))
}

fn unhex(call: &Call) -> Result<ArrayRef> {
    let text = bytes(&call.args[0]);
    call.blobs_with_nulls(call.nulls(), |row, out| {
        for pair in text(row).rchunks(2).rev() {
            match pair.iter().try_fold(0, |byte, digit| Some(byte << 4 | nibble(*digit)?)) {
                Some(byte) => out.push(byte),
                None => return call.fail(row, || call.invalid(row, "the text is not hexadecimal")),
            }
        }
        Ok(())
    })
}

fn to_base64(call: &Call) -> Result<ArrayRef> {
    let bytes = bytes(&call.args[0]);
    call.limited_strings(|row, out| {
        bytes(row).chunks(PIECE_BYTES).try_for_each(|piece| {
            out.room(piece.len().div_ceil(3) * 4).map(|out| STANDARD.encode_string(piece, out))
        })
    })
}

fn from_base64(call: &Call) -> Result<ArrayRef> {
    let text = bytes(&call.args[0]);
    call.blobs_with_nulls(call.nulls(), |row, out| {
        STANDARD
            .decode_vec(text(row), out)
            .or_else(|_| call.fail(row, || call.invalid(row, "the text is not base64")))
    })
}

fn digest<D: Digest>(call: &Call) -> Result<ArrayRef> {
    let bytes = bytes(&call.args[0]);
    call.strings(|row, out| {
        let mut state = D::new();
        bytes(row)
            .chunks(PIECE_BYTES)
            .try_for_each(|it| call.spend(it.len()).map(|()| state.update(it)))?;
        push_digits(&state.finalize(), 4, b"0123456789abcdef", out)
    })
}

/// Version 4: two hashes of the row under keys that are new for each call.
fn random_uuids(call: &Call) -> Result<ArrayRef> {
    const FIXED: u128 = 0xF << 76 | 0b11 << 62;
    const VERSION_AND_VARIANT: u128 = 4 << 76 | 0b10 << 62;
    let keys = RandomState::new();
    let bytes = (0..call.rows).flat_map(|row| {
        let [high, low] = [true, false].map(|half| u128::from(keys.hash_one((row, half))));
        ((high << 64 | low) & !FIXED | VERSION_AND_VARIANT).to_be_bytes()
    });
    Ok(Arc::new(FixedSizeBinaryArray::try_new(16, bytes.collect::<Vec<_>>().into(), None)?))
}
