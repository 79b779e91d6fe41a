//! The C entry point: `adbc_ffi`'s, with a `StatementBind` that mends its batch first.
//!
//! Arrow applies the offset of a struct within a struct twice, and panics at that, as it does at a NULL
//! row. After a panic, `adbc_ffi` refuses every call in the process.

#![allow(unsafe_code, reason = "this is the foreign-function boundary")]

use adbc_core::error::{AdbcStatusCode, Error, Status};
use adbc_ffi::{FFI_AdbcDriver, FFI_AdbcError, FFI_AdbcStatement, FFIDriver, export_error};
use arrow_data::ArrayData;
use sigla::arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use sigla::arrow_array::make_array;
use sigla::arrow_schema::{ArrowError, DataType};

use crate::database::SiglaDriver;
use crate::error::{catching, convert, error};

struct Exported;

impl FFIDriver for Exported {
    fn ffi_driver() -> FFI_AdbcDriver {
        let mut driver = SiglaDriver::ffi_driver();
        driver.StatementBind = Some(bind);
        driver
    }
}

mod symbols {
    adbc_ffi::export_driver!(AdbcDriverSiglaInit, super::Exported);
}

/// # Safety
/// The arguments are as `AdbcStatementBind` requires.
unsafe extern "C" fn bind(
    statement: *mut FFI_AdbcStatement,
    values: *mut FFI_ArrowArray,
    schema: *mut FFI_ArrowSchema,
    out: *mut FFI_AdbcError,
) -> AdbcStatusCode {
    let Some(inner) = SiglaDriver::ffi_driver().StatementBind else {
        return Status::Internal.into();
    };
    if values.is_null() || schema.is_null() {
        // SAFETY: it refuses null pointers.
        return unsafe { inner(statement, values, schema, out) };
    }
    // SAFETY: the caller gives up a valid array, and lends its schema.
    let imported = || unsafe { from_ffi(FFI_ArrowArray::from_raw(values), &*schema) };
    match catching(|| mended(&imported().map_err(convert)?)) {
        // SAFETY: the new array has the same type.
        Ok(batch) => unsafe { inner(statement, &mut FFI_ArrowArray::new(&batch), schema, out) },
        Err(error) => {
            let status = error.status.into();
            // SAFETY: `out` is null, or the caller's place for an error.
            unsafe { export_error(out, error) };
            status
        }
    }
}

fn mended(batch: &ArrayData) -> Result<ArrayData, Error> {
    if batch.null_count() > 0 {
        return Err(error(
            Status::InvalidArguments,
            "a bound batch has a NULL in the place of a row",
        ));
    }
    // If anything else makes Arrow panic, it does so here, where that fails just this call.
    Ok(make_array(part(batch, 0, batch.len()).map_err(convert)?).to_data())
}

/// `len` rows from `start` on, with the offsets of all structs moved to their fields.
fn part(data: &ArrayData, start: usize, len: usize) -> Result<ArrayData, ArrowError> {
    let (first, children) = (data.offset() + start, data.child_data().iter());
    let (offset, children): (_, Result<_, _>) = match data.data_type() {
        _ if children.len() == 0 => return Ok(data.slice(start, len)),
        DataType::Struct(_) => (0, children.map(|it| part(it, first, len)).collect()),
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            (0, children.map(|it| part(it, first * size, len * size)).collect())
        }
        _ => (first, children.map(|it| part(it, 0, it.len())).collect()),
    };
    let nulls = data.nulls().map(|nulls| nulls.slice(start, len));
    data.clone().into_builder().offset(offset).len(len).nulls(nulls).child_data(children?).build()
}
