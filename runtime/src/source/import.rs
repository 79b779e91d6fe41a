//! From a host's Arrow arrays to vectors.
//!
//! A dictionary array keeps its own dictionary, unsorted, and its keys are only checked and narrowed.
//! Batches that share a dictionary get the same one here too, so that what an operator computes for
//! its values serves them all. A run-end array is a dictionary too, with a key for each run.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, DictionaryArray, Int32Array, RunArray, downcast_run_array,
};
use arrow_schema::{DataType, Field};
use bytemuck::cast_slice;
use parking_lot::Mutex;
use sigla_kernels::{CodeBuffer, CodeSlice, Scratch, filter};
use sigla_planner::types;

use super::{GlobalDictionary, check_type, conform_column};
use crate::exec::Reservation;
use crate::vector::{Dictionary, Translator, Vector, copied_bytes, unshared_bytes};
use crate::{Error, Result};

/// Jobs work on neighbouring batches, and so on the last few dictionaries.
const RECENT_DICTIONARIES: usize = 2;
/// A dictionary with more values than this for each row is converted only if it comes again.
const VALUES_PER_ROW: usize = 4;

/// Converts one column of a source's batches, on any thread.
pub(crate) struct Importer {
    table: String,
    field: Field,
    /// A dictionary that is to hold every value.
    declared: Option<GlobalDictionary>,
    recent: Mutex<VecDeque<(ArrayRef, Option<Imported>)>>,
}

/// A host's dictionary.
#[derive(Clone)]
struct Imported {
    dictionary: Arc<Dictionary>,
    /// The code for each key and then for NULL, unless that is the key itself.
    codes: Option<CodeBuffer>,
}

impl Importer {
    pub fn new(table: &str, field: &Field, declared: Option<GlobalDictionary>) -> Self {
        Self { table: table.to_owned(), field: field.clone(), declared, recent: Mutex::default() }
    }

    /// `memory` pays for values that the array's rows share, and the vector's cannot.
    pub fn import(
        &self,
        array: &ArrayRef,
        memory: &mut Reservation,
        scratch: Scratch<'_>,
    ) -> Result<Vector> {
        check_type(&self.table, &self.field, array)?;
        let array =
            &downcast_run_array!(array => keys_of_runs(array, scratch)?, _ => array.clone());
        let encoded = match array.as_any_dictionary_opt() {
            Some(array) if !array.data_type().is_nested() => {
                self.import_dictionary_array(array, scratch)?
            }
            _ => None,
        };
        match (encoded, self.declared.as_ref().map(|it| &it.domain.dictionary)) {
            (Some(vector), _) => Ok(vector),
            (None, Some(declared)) => {
                let codes = Translator::new(declared)
                    .codes(scratch, &self.plain(array, memory, scratch)?)?
                    .into_owned();
                self.declared(codes, declared, scratch)
            }
            (None, None) => self.plain(array, memory, scratch),
        }
    }

    fn plain(
        &self,
        array: &ArrayRef,
        memory: &mut Reservation,
        scratch: Scratch<'_>,
    ) -> Result<Vector> {
        let wanted = self.field.data_type();
        let array = match array.as_any_dictionary_opt() {
            _ if array.data_type() == wanted => array.clone(),
            // Casting it would cast all of its dictionary.
            Some(array) if array.values().len() > array.len() && is_flat(array.values()) => {
                if !array.values().data_type().is_primitive() {
                    memory.grow(copied_bytes(array))?;
                }
                types::cast(&types::take(array.values(), array.keys())?, wanted)?
            }
            Some(_) => {
                memory.grow(unshared_bytes(array))?;
                types::cast(array, wanted)?
            }
            None => {
                memory.grow(unshared_bytes(array))?;
                Vector::Plain(conform_column(&self.table, &self.field, array)?).to_plain(scratch)?
            }
        };
        Vector::Plain(array).decoded(scratch)
    }

    fn import_dictionary_array(
        &self,
        array: &dyn AnyDictionaryArray,
        scratch: Scratch<'_>,
    ) -> Result<Option<Vector>> {
        let Some(Imported { dictionary, codes: table }) = self.dictionary(array, scratch)? else {
            return Ok(None);
        };
        let mut codes = codes_of_keys(array, scratch)?;
        if let Some(table) = table {
            // Without NULL's code in the bound, no operator has to look for it.
            let reachable = table.codes().slice(0..codes.codes().bound());
            let is_short = reachable.len() <= array.len();
            let narrow = is_short
                .then(|| reachable.with_bound(scratch.isa, dictionary.len()).ok())
                .flatten();
            codes = filter::remap(scratch, narrow.unwrap_or(reachable), codes.codes())?;
        }
        Ok(Some(match self.declared {
            Some(_) => self.declared(codes, &dictionary, scratch)?,
            None => Vector::Keyed { codes, dictionary },
        }))
    }

    fn dictionary(
        &self,
        array: &dyn AnyDictionaryArray,
        scratch: Scratch<'_>,
    ) -> Result<Option<Imported>> {
        let values = array.values();
        if let Some(GlobalDictionary { domain, origin: Some((own, codes)) }) = &self.declared
            && is_same(own, values)
        {
            return Ok(Some(Imported {
                dictionary: domain.dictionary.clone(),
                codes: codes.clone(),
            }));
        }
        let known = self
            .recent
            .lock()
            .iter()
            .find(|(other, _)| is_same(other, values))
            .map(|it| it.1.clone());
        let imported = match known {
            Some(Some(imported)) => return Ok(Some(imported)),
            None if values.len() > array.len() * VALUES_PER_ROW => None,
            _ => self.convert(values, scratch)?,
        };
        let mut recent = self.recent.lock();
        // Another job may have been quicker, and all should have the same one.
        if let Some((_, Some(first))) = recent.iter().find(|(other, _)| is_same(other, values)) {
            return Ok(Some(first.clone()));
        }
        recent.push_front((values.clone(), imported.clone()));
        recent.truncate(RECENT_DICTIONARIES);
        Ok(imported)
    }

    fn convert(&self, values: &ArrayRef, scratch: Scratch<'_>) -> Result<Option<Imported>> {
        let (len, values) =
            (values.len(), Vector::Plain(types::cast(values, self.field.data_type())?));
        let Some((own, codes)) = Dictionary::unsorted(scratch, &values)? else { return Ok(None) };
        let Some(declared) = self.declared.as_ref().map(|it| &it.domain.dictionary) else {
            let null = CodeBuffer::repeat(len as u32, 1)?;
            let with_null = |codes: CodeBuffer| {
                CodeBuffer::concat(
                    scratch.isa,
                    &sigla_kernels::OneThread,
                    &[codes.codes(), null.codes()],
                )
            };
            return Ok(Some(Imported {
                dictionary: Arc::new(own),
                codes: codes.map(with_null).transpose()?,
            }));
        };
        let all = Vector::entries(scratch, &Arc::new(own))?;
        let codes = Translator::new(declared).codes(scratch.isa.into(), &all)?.into_owned();
        let is_identity = len == declared.len() && codes.codes().iter().eq(0..=len);
        Ok(Some(Imported { dictionary: declared.clone(), codes: (!is_identity).then_some(codes) }))
    }

    /// A batch's dictionary may have values that the declared one lacks, but its rows may not.
    fn declared(
        &self,
        mut codes: CodeBuffer,
        dictionary: &Arc<Dictionary>,
        scratch: Scratch<'_>,
    ) -> Result<Vector> {
        if codes.codes().bound() > dictionary.absent_code() {
            let known = codes.codes().with_bound(scratch.isa, dictionary.absent_code()).map_err(|_| {
                let (column, name) = (self.field.name(), &self.table);
                Error::value(format!("column \"{column}\" of input \"{name}\" has a value that its declared dictionary lacks"))
            })?;
            codes = CodeBuffer::narrowed(scratch, known);
        }
        Ok(Vector::Coded { codes, dictionary: dictionary.clone() })
    }
}

fn is_flat(values: &ArrayRef) -> bool {
    !values.data_type().is_nested() && !matches!(values.data_type(), DataType::RunEndEncoded(..))
}

/// pandas and Polars make their keys as narrow as they can, so those are read as they are.
fn codes_of_keys(array: &dyn AnyDictionaryArray, scratch: Scratch<'_>) -> Result<CodeBuffer> {
    let keys = array.keys();
    let cast;
    let slice = match keys.data_type() {
        DataType::Int8 => CodeSlice::U8(cast_slice(keys.as_primitive::<Int8Type>().values())),
        DataType::Int16 => CodeSlice::U16(cast_slice(keys.as_primitive::<Int16Type>().values())),
        DataType::Int32 => CodeSlice::U32(cast_slice(keys.as_primitive::<Int32Type>().values())),
        DataType::UInt8 => CodeSlice::U8(keys.as_primitive::<UInt8Type>().values()),
        DataType::UInt16 => CodeSlice::U16(keys.as_primitive::<UInt16Type>().values()),
        DataType::UInt32 => CodeSlice::U32(keys.as_primitive::<UInt32Type>().values()),
        _ => {
            cast = arrow_cast::cast(keys, &DataType::UInt32)?;
            CodeSlice::U32(cast.as_primitive::<UInt32Type>().values())
        }
    };
    Ok(CodeBuffer::of_key_slice(scratch, slice, keys.nulls(), array.values().len())?)
}

fn keys_of_runs<R: RunEndIndexType>(runs: &RunArray<R>, scratch: Scratch<'_>) -> Result<ArrayRef> {
    let keys = scratch.buffer_with(0, runs.len(), |keys| types::write_keys_of_runs(runs, keys));
    Ok(Arc::new(DictionaryArray::try_new(Int32Array::new(keys, None), runs.values_slice())?))
}

/// A dictionary is known by its buffers: Arrow's Parquet reader wraps the same ones in a new array
/// for each batch.
pub(super) fn is_same(a: &ArrayRef, b: &ArrayRef) -> bool {
    if Arc::ptr_eq(a, b) || a.len() != b.len() {
        return Arc::ptr_eq(a, b);
    }
    match (a.as_string_opt::<i32>(), b.as_string_opt::<i32>()) {
        (Some(a), Some(b)) if a.null_count() + b.null_count() == 0 => {
            a.offsets().ptr_eq(b.offsets()) && a.values().ptr_eq(b.values())
        }
        _ => a.to_data().ptr_eq(&b.to_data()),
    }
}
