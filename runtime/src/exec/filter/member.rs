//! Tests of one column against a set of values: a mapped predicate, an IN list or a join's keys.

use std::sync::Arc;

use arrow_schema::DataType;
use sigla_kernels::filter::{self, CodeSet};
use sigla_kernels::join::Bloom;
use sigla_kernels::{Isa, Mask};
use sigla_planner::expr::Expr;

use super::verdict::Verdict;
use crate::Result;
use crate::exec::expr::Mapping;
use crate::exec::layout::Layout;
use crate::kernel::Kernel;
use crate::vector::{Batch, ByDictionary, Dictionary, Entry, SegmentColumn, Translator, Vector};

/// A shorter IN list on a column with many values is faster as comparisons.
const SEARCHED_ITEMS: usize = 8;
/// The longest range of integers that an IN list becomes a bitmap of.
const BITMAP_CODES: usize = 1 << 25;

/// Some values of a dictionary.
#[derive(Clone)]
pub(in crate::exec) enum KeySet {
    /// A bit for each code, the absent one included.
    Exact(Arc<Dictionary>, Arc<CodeSet>),
    /// A superset, for a range that is too long for a bitmap.
    Likely(Arc<Dictionary>, Arc<Bloom>),
}

impl KeySet {
    /// The codes that `members` keeps, without NULL's and the absent one.
    pub fn of_values(isa: Isa, dictionary: &Arc<Dictionary>, mut members: Mask) -> Self {
        members.set(dictionary.len(), false);
        members.set(dictionary.absent_code(), false);
        Self::Exact(dictionary.clone(), Arc::new(CodeSet::new(isa, members)))
    }

    fn dictionary(&self) -> &Arc<Dictionary> {
        let (Self::Exact(dictionary, _) | Self::Likely(dictionary, _)) = self;
        dictionary
    }
}

#[derive(Clone)]
pub(super) struct Member {
    column: usize,
    keys: KeySet,
    translator: Translator,
    /// The set in a segment's own codes, which spares translating its rows.
    local: ByDictionary<CodeSet>,
}

impl Member {
    pub fn of(isa: Isa, column: usize, keys: KeySet) -> Self {
        Self {
            column,
            translator: Translator::new(isa, keys.dictionary()),
            keys,
            local: ByDictionary::default(),
        }
    }

    pub fn new(isa: Isa, expr: &Expr, layout: &Layout) -> Result<Option<Self>> {
        let Some(mapping) = Mapping::new(isa, expr, layout)? else {
            return Self::in_list(isa, expr, layout);
        };
        let Some(true_codes) = mapping.true_codes()? else { return Ok(None) };
        let dictionary = mapping.source.dictionary;
        let mut members = Mask::none(dictionary.absent_code() + 1);
        true_codes.rows().for_each(|code| members.set(code, true));
        Ok(Some(Self::of(
            isa,
            mapping.column,
            KeySet::Exact(dictionary, Arc::new(CodeSet::new(isa, members))),
        )))
    }

    /// A list of literals on a column that has too many values to map.
    fn in_list(isa: Isa, expr: &Expr, layout: &Layout) -> Result<Option<Self>> {
        let Some((value, items)) = expr.as_literal_list() else { return Ok(None) };
        let Some(id) = value.as_column() else { return Ok(None) };
        let entries: Option<Vec<Entry<'_>>> =
            items.into_iter().filter(|item| !item.is_null()).map(Entry::of).collect();
        let Some(entries) = entries else { return Ok(None) };

        let bitmap = layout.field(id)?.domain.as_ref().filter(|domain| {
            domain.dictionary.range_start().is_some()
                && domain.size() <= BITMAP_CODES.min(layout.rows.saturating_mul(64))
        });
        let listed = match (bitmap, &value.data_type) {
            (Some(domain), _) => Some(domain.dictionary.clone()),
            _ if entries.len() < SEARCHED_ITEMS => None,
            (_, DataType::Utf8View) => {
                Dictionary::of_strings(isa, entries.iter().map(|entry| entry.string()), usize::MAX)?
                    .map(|(dictionary, _)| Arc::new(dictionary))
            }
            (_, other) => Dictionary::of_integers(
                isa,
                other.clone(),
                entries.iter().map(|entry| entry.integer()),
                usize::MAX,
            )?
            .map(|(dictionary, _)| Arc::new(dictionary)),
        };
        let Some(dictionary) = listed else { return Ok(None) };
        let mut members = Mask::none(dictionary.absent_code() + 1);
        entries.iter().for_each(|entry| members.set(dictionary.code_of(Some(*entry)), true));
        Ok(Some(Self::of(isa, layout.position(id)?, KeySet::of_values(isa, &dictionary, members))))
    }

    pub fn kernel(&self) -> Kernel {
        if matches!(self.keys, KeySet::Exact(..)) { Kernel::Set } else { Kernel::Bloom }
    }

    pub fn cost(&self) -> f64 {
        match &self.keys {
            KeySet::Exact(dictionary, set) => match dictionary.len() {
                ..=0x100 => 1.0,
                _ if set.count() == set.span().len() => 2.0,
                0x101..=0x2000 => 4.0,
                _ => 16.0,
            },
            KeySet::Likely(..) => 40.0,
        }
    }

    pub fn verdict(&self, columns: &[&SegmentColumn]) -> Verdict {
        let KeySet::Exact(dictionary, set) = &self.keys else { return Verdict::SomeRows };
        let column = columns[self.column];
        let entries = column
            .extremes
            .as_ref()
            .and_then(|(least, greatest)| Entry::of(least).zip(Entry::of(greatest)));
        let Some((least, greatest)) = entries else { return Verdict::SomeRows };
        let first = dictionary.search(least).unwrap_or_else(|next| next);
        let end = dictionary.search(greatest).map_or_else(|next| next, |code| code + 1);
        let passes_null = column.null_count > 0 && set.members().get(dictionary.len());
        if !passes_null && (end <= set.span().start || set.span().end <= first) {
            Verdict::NoRow
        } else {
            Verdict::SomeRows
        }
    }

    pub fn refine(&mut self, isa: Isa, batch: &Batch, mask: &mut Mask) -> Result<()> {
        let vector = &batch.columns[self.column];
        let (target, set) = match &self.keys {
            KeySet::Exact(target, set) => (target, set),
            KeySet::Likely(_, bloom) => {
                return Ok(bloom.keep_likely(isa, &self.translator.words(vector)?, mask)?);
            }
        };
        if let Vector::Coded { codes, dictionary } = vector
            && !Arc::ptr_eq(dictionary, target)
            && is_cheap_to_localize(dictionary, target, batch.rows)
        {
            let local = self.local.get(dictionary, || localize(isa, dictionary, target, set))?;
            return Ok(filter::keep_set(isa, codes.codes(), local, mask)?);
        }
        Ok(filter::keep_set(isa, self.translator.codes(vector)?.codes(), set, mask)?)
    }
}

/// Where the range `local` starts in the range `target`, if it lies within that.
fn offset_within(local: &Dictionary, target: &Dictionary) -> Option<usize> {
    let offset = usize::try_from(local.range_start()?.checked_sub(target.range_start()?)?).ok()?;
    (offset.checked_add(local.len())? <= target.len()).then_some(offset)
}

fn is_cheap_to_localize(local: &Dictionary, target: &Dictionary, rows: usize) -> bool {
    let codes_per_row = if offset_within(local, target).is_some() { 64 } else { 1 };
    local.range_start().is_none() || local.len() <= rows * codes_per_row
}

fn localize(
    isa: Isa,
    local: &Arc<Dictionary>,
    target: &Dictionary,
    set: &CodeSet,
) -> Result<CodeSet> {
    let mut members;
    if let Some(offset) = offset_within(local, target) {
        members = set.members().slice(offset..offset.saturating_add(local.len() + 1));
        members.set(local.len(), set.members().get(target.len()));
    } else {
        members = Mask::all(local.len() + 1);
        filter::keep_set(isa, target.remap_from(isa, local)?.codes(), set, &mut members)?;
    }
    Ok(CodeSet::new(isa, members))
}
