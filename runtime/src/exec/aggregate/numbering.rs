//! A key's values, numbered so that most rows need no translation.
//!
//! One new value shifts a column's global codes away from those of all its old segments. But groups
//! need no order. So the old codes serve as they are, and other values are numbered after them.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, filter};

use crate::Result;
use crate::vector::{ByDictionary, Dictionary, Domain, Translator, Vector};

/// Numbers below the size of a domain.
#[derive(Clone)]
pub(super) struct Numbering {
    pub domain: Domain,
    translator: Translator,
    /// Without one, a value's number is its code in the domain.
    anchor: Option<Anchor>,
}

#[derive(Clone)]
struct Anchor {
    /// Its codes are numbers as they are.
    dictionary: Arc<Dictionary>,
    /// The number of each of the domain's codes, and the other way round.
    numbers: CodeBuffer,
    codes: Arc<[u32]>,
    /// The number of each code of another dictionary.
    table: ByDictionary<CodeBuffer>,
}

impl Numbering {
    /// Anchored at the dictionary of `sample`, if that was merged into the domain and is most of it.
    pub fn new(isa: Isa, domain: &Domain, sample: Option<&Vector>) -> Result<Self> {
        let part = sample.and_then(Vector::dictionary).filter(|part| {
            domain.dictionary.was_merged_from(part) && 2 * part.len() > domain.size()
        });
        Ok(Self {
            domain: domain.clone(),
            translator: Translator::new(isa, &domain.dictionary),
            anchor: part.map(|part| Anchor::new(isa, domain, part)).transpose()?,
        })
    }

    pub fn is_anchored(&self) -> bool {
        self.anchor.is_some()
    }

    pub fn size(&self) -> usize {
        self.domain.size()
    }

    /// Each row's number.
    pub fn numbers<'a>(&mut self, isa: Isa, vector: &'a Vector) -> Result<Cow<'a, CodeBuffer>> {
        let Some(Anchor { dictionary: anchor, numbers, table, .. }) = &mut self.anchor else {
            return self.translator.codes(vector);
        };
        let (target, numbers) = (&self.domain.dictionary, numbers.codes());
        Ok(match vector {
            Vector::Coded { codes, dictionary } if Arc::ptr_eq(dictionary, anchor) => {
                Cow::Borrowed(codes)
            }
            Vector::Coded { codes, dictionary } if target.was_merged_from(dictionary) => {
                let compose = || {
                    Ok(filter::remap(isa, numbers, target.remap_from(isa, dictionary)?.codes())?)
                };
                Cow::Owned(filter::remap(
                    isa,
                    table.get(dictionary, compose)?.codes(),
                    codes.codes(),
                )?)
            }
            _ => Cow::Owned(filter::remap(isa, numbers, self.translator.codes(vector)?.codes())?),
        })
    }

    /// The domain's code for a number.
    pub fn code(&self, number: u32) -> u32 {
        self.anchor.as_ref().map_or(number, |anchor| anchor.codes[number as usize])
    }
}

impl Anchor {
    fn new(isa: Isa, domain: &Domain, part: &Arc<Dictionary>) -> Result<Self> {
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
        Ok(Self {
            dictionary: part.clone(),
            numbers: CodeBuffer::narrowed(isa, Codes::new(isa, &numbers[..], domain.size())?),
            codes: codes.into(),
            table: ByDictionary::default(),
        })
    }
}
