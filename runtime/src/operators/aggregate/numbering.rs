//! A key's values, numbered so that most rows need no translation.
//!
//! One new value shifts a column's global codes away from those of all its old segments. But groups
//! need no order. So the old segments' dictionary is taken as an anchor: its codes serve as numbers
//! unchanged, and other values are numbered after them.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, Scratch, filter};

use crate::Result;
use crate::operators::keys::{KeyEncoder, KeyEncoding};
use crate::vector::{ByDictionary, Dictionary, Vector};

#[derive(Clone)]
pub(super) struct Anchor {
    dictionary: Arc<Dictionary>,
    global: Arc<Dictionary>,
    /// The number of each global code, and the other way round.
    numbers: CodeBuffer,
    codes: Arc<[u32]>,
    /// The number of each code of another dictionary.
    table: ByDictionary<CodeBuffer>,
}

impl Anchor {
    /// The dictionary of `sample`, if that was merged into the key's domain and is most of it.
    pub fn new(isa: Isa, encoding: &KeyEncoding, sample: &Vector) -> Result<Option<Self>> {
        let (KeyEncoding::Closed(domain), Some(part)) = (encoding, sample.dictionary()) else {
            return Ok(None);
        };
        if !domain.dictionary.was_merged_from(part) || 2 * part.len() <= domain.size() {
            return Ok(None);
        }
        // NULL and the absent code have entries too, which no row reaches unless the domain has them.
        let mut numbers = vec![None; domain.dictionary.absent_code() + 1];
        let mut codes = Vec::with_capacity(domain.size());
        let own = domain.dictionary.remap_from(isa, part)?;
        for code in own.codes().iter().chain(0..domain.size()).filter(|code| *code < domain.size())
        {
            if numbers[code].is_none() {
                numbers[code] = Some(codes.len() as u32);
                codes.push(code as u32);
            }
        }
        let numbers = numbers.into_iter().map(Option::unwrap_or_default).collect_vec();
        Ok(Some(Self {
            dictionary: part.clone(),
            global: domain.dictionary.clone(),
            numbers: CodeBuffer::narrowed(isa, Codes::new(isa, &numbers[..], domain.size())?),
            codes: codes.into(),
            table: ByDictionary::default(),
        }))
    }

    /// Each row's number.
    pub fn numbers<'a>(
        &mut self,
        encoder: &mut KeyEncoder,
        key: usize,
        vector: &'a Vector,
        scratch: Scratch<'_>,
    ) -> Result<Option<Cow<'a, CodeBuffer>>> {
        let (isa, numbers) = (scratch.isa, self.numbers.codes());
        Ok(Some(match vector.codes() {
            Some((codes, dictionary)) if Arc::ptr_eq(dictionary, &self.dictionary) => {
                Cow::Borrowed(codes)
            }
            Some((codes, dictionary)) if self.global.was_merged_from(dictionary) => {
                let compose = || {
                    Ok(filter::remap(
                        isa,
                        numbers,
                        self.global.remap_from(isa, dictionary)?.codes(),
                    )?)
                };
                Cow::Owned(filter::remap(
                    scratch,
                    self.table.get(dictionary, compose)?.codes(),
                    codes.codes(),
                )?)
            }
            _ => match encoder.numbers(scratch, key, vector)? {
                Some(codes) => Cow::Owned(filter::remap(scratch, numbers, codes.codes())?),
                None => return Ok(None),
            },
        }))
    }

    /// The global code for a number.
    pub fn code(&self, number: u32) -> u32 {
        self.codes[number as usize]
    }
}
