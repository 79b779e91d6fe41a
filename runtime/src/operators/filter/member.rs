//! Tests of one column against a set of values: a mapped predicate, an IN list or a join's keys.
//!
//! The set is a bitmap with a bit for each code of some dictionary, or a Bloom filter where that
//! would be too long. A segment has codes of its own. Once it has had enough rows to repay that,
//! the set is translated into those codes, and its rows are then tested as they are stored.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::filter::{self, CodeSet};
use sigla_kernels::join::Bloom;
use sigla_kernels::{Isa, Mask, Scratch};
use sigla_planner::Scalar;
use sigla_planner::expr::{Comparison, Expr};

use super::verdict::Verdict;
use crate::Result;
use crate::exec::Layout;
use crate::exec::{Context, Kernel, Reservation};
use crate::operators::expr::Mapping;
use crate::vector::{Amortized, Dictionary, Domain, Entry, Translator, Vector, ZoneMap};

/// A shorter IN list on a column with many values is faster as comparisons.
const SEARCHED_ITEMS: usize = 8;
/// The longest range of integers that an IN list becomes a bitmap of.
const BITMAP_CODES: usize = 1 << 25;
/// The bitmap has at most a word for each row that it will test, since it must be cleared.
const BITMAP_CODES_PER_ROW: usize = u64::BITS as usize;

/// A search of a dictionary takes about as long as translating this many of its values.
const SEARCH_COST: usize = 16;

/// A source hears of up to this many of a join's keys one by one.
const LISTED_KEYS: usize = 64;

/// Some values of a dictionary.
#[derive(Clone)]
pub(in crate::operators) struct KeySet {
    dictionary: Arc<Dictionary>,
    members: Arc<(Members, Reservation)>,
}

enum Members {
    /// A bit for each code, the absent one included.
    Exact(CodeSet),
    /// A superset, for a range that is too long for a bitmap.
    Likely(Bloom),
}

impl KeySet {
    /// The codes that `members` keeps, without NULL's and the absent one.
    pub fn of_values(
        dictionary: &Arc<Dictionary>,
        mut members: Mask,
        context: &Context,
    ) -> Result<Self> {
        members.set(dictionary.len(), false);
        members.set(dictionary.absent_code(), false);
        Self::of_codes(dictionary, members, context)
    }

    fn of_codes(dictionary: &Arc<Dictionary>, members: Mask, context: &Context) -> Result<Self> {
        let memory = context.reserve(members.len() / 8)?;
        let members = Arc::new((Members::Exact(CodeSet::new(context.isa, members)), memory));
        Ok(Self { dictionary: dictionary.clone(), members })
    }

    /// The codes that pass `bloom`, for which `memory` pays.
    pub fn of_bloom(dictionary: Arc<Dictionary>, bloom: Bloom, memory: Reservation) -> Self {
        Self { dictionary, members: Arc::new((Members::Likely(bloom), memory)) }
    }

    /// A condition that all its values meet: their list if it is short, and otherwise their range.
    pub fn condition(&self, column: Expr, isa: Isa) -> Result<Expr> {
        let (span, few) = match &self.members.0 {
            Members::Exact(set) => (set.span(), Some(set).filter(|it| it.count() <= LISTED_KEYS)),
            Members::Likely(_) => (0..self.dictionary.len(), None),
        };
        let literal = |code: usize| -> Result<Expr> {
            let domain = Domain { dictionary: self.dictionary.clone(), nullable: false };
            let value = domain.vector_of_words(isa.into(), [code as u64].into_iter())?;
            Ok(Expr::literal(Scalar::from_array(&value.to_array(isa.into())?, 0)?))
        };
        let limit = |comparison, code| -> Result<Expr> {
            Ok(Expr::compare(comparison, column.clone(), literal(code)?)?)
        };
        Ok(match few {
            _ if span.is_empty() => Expr::literal(false),
            Some(set) => Expr::in_list(column, set.members().rows().map(literal).try_collect()?)?,
            None => Expr::and(vec![
                limit(Comparison::GreaterOrEqual, span.start)?,
                limit(Comparison::LessOrEqual, span.end - 1)?,
            ])?,
        })
    }
}

#[derive(Clone)]
pub(super) struct Member {
    pub column: usize,
    keys: KeySet,
    translator: Translator,
    /// The set in a segment's own codes, which spares translating its rows.
    local: Amortized<CodeSet>,
}

impl Member {
    pub fn of(column: usize, keys: KeySet) -> Self {
        Self {
            column,
            translator: Translator::new(&keys.dictionary),
            keys,
            local: Amortized::default(),
        }
    }

    pub fn new(expr: &Expr, layout: &Layout, context: &Context) -> Result<Option<Self>> {
        let (column, mapping) = match Mapping::new(expr, layout, context)? {
            Some((_, mapping)) if mapping.can_fail() => return Ok(None),
            Some(mapped) => mapped,
            None => return Self::in_list(expr, layout, context),
        };
        let (dictionary, mut members) =
            (&mapping.source.dictionary, mapping.true_codes(context.isa.into())?);
        members.append(&Mask::none(dictionary.absent_code() + 1 - members.len()));
        Ok(Some(Self::of(column, KeySet::of_codes(dictionary, members, context)?)))
    }

    /// A list of literals on a column that has too many values to map.
    fn in_list(expr: &Expr, layout: &Layout, context: &Context) -> Result<Option<Self>> {
        let isa = context.isa;
        let Some((value, items)) = expr.as_literal_list() else { return Ok(None) };
        let Some(id) = value.as_column() else { return Ok(None) };
        let entries: Option<Vec<Entry<'_>>> =
            items.into_iter().filter(|item| !item.is_null()).map(Entry::of).collect();
        let Some(entries) = entries else { return Ok(None) };

        let bitmap = layout.field(id)?.domain.as_ref().filter(|domain| {
            domain.dictionary.range_start().is_some()
                && domain.size()
                    <= BITMAP_CODES.min(layout.rows.saturating_mul(BITMAP_CODES_PER_ROW))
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
        Ok(Some(Self::of(layout.position(id)?, KeySet::of_values(&dictionary, members, context)?)))
    }

    pub fn kernel(&self) -> Kernel {
        if matches!(self.keys.members.0, Members::Exact(_)) { Kernel::Set } else { Kernel::Bloom }
    }

    pub fn cost(&self) -> f64 {
        match &self.keys.members.0 {
            Members::Exact(set) => match self.keys.dictionary.len() {
                ..=0x100 => 1.0,
                _ if set.count() == set.span().len() => 2.0,
                0x101..=0x800 => 4.0,
                0x801..=0x1_0000 => 8.0,
                _ => 11.0,
            },
            Members::Likely(_) => 40.0,
        }
    }

    pub fn verdict(&self, column: &ZoneMap) -> Verdict {
        let (dictionary, Members::Exact(set)) = (&self.keys.dictionary, &self.keys.members.0)
        else {
            return Verdict::SomeRows;
        };
        let entries = column
            .range
            .as_ref()
            .and_then(|(least, greatest)| Entry::of(least).zip(Entry::of(greatest)));
        let Some((least, greatest)) = entries else { return Verdict::SomeRows };
        let first = dictionary.search(least).unwrap_or_else(|next| next);
        let end = dictionary.search(greatest).map_or_else(|next| next, |code| code + 1);
        let passes_null = column.null_count != Some(0) && set.members().get(dictionary.len());
        if !passes_null && (end <= set.span().start || set.span().end <= first) {
            Verdict::NoRow
        } else {
            Verdict::SomeRows
        }
    }

    pub fn refine(&mut self, vector: &Vector, mask: &mut Mask, scratch: Scratch<'_>) -> Result<()> {
        let (isa, target) = (scratch.isa, &self.keys.dictionary);
        let set = match &self.keys.members.0 {
            Members::Exact(set) => set,
            Members::Likely(bloom) if target.range_start().is_some() => {
                return Ok(bloom.keep_likely(
                    isa,
                    &self.translator.words(scratch, vector)?,
                    mask,
                )?);
            }
            Members::Likely(bloom) => {
                let codes = sigla_kernels::numbers::widen_in(
                    scratch,
                    self.translator.codes(scratch, vector)?.codes(),
                    0,
                );
                return Ok(bloom.keep_likely(isa, bytemuck::cast_slice(&codes), mask)?);
            }
        };
        if let Vector::Coded { codes, dictionary } = vector
            && !Arc::ptr_eq(dictionary, target)
            && let Some(local) = self.local.get(
                dictionary,
                vector.len().saturating_mul(codes_per_row(dictionary, target)),
                || localize(isa, dictionary, target, set),
            )?
        {
            return Ok(filter::keep_set(isa, codes.codes(), local, mask)?);
        }
        Ok(filter::keep_set(isa, self.translator.codes(scratch, vector)?.codes(), set, mask)?)
    }
}

/// How many of `local`'s codes are given their bit in the time that it takes to translate a row.
fn codes_per_row(local: &Dictionary, target: &Dictionary) -> usize {
    match (local.range_start(), target.range_start()) {
        (Some(_), Some(_)) => 64,
        (Some(_), None) => 1,
        // Translating rows would need a table for the whole dictionary too.
        (None, _) => local.len(),
    }
}

fn localize(
    isa: Isa,
    local: &Arc<Dictionary>,
    target: &Dictionary,
    set: &CodeSet,
) -> Result<CodeSet> {
    let mut members;
    if let Some((own, other)) = local.range_start().zip(target.range_start()) {
        let outside = if set.members().get(target.absent_code()) { Mask::all } else { Mask::none };
        let offset = i128::from(own) - i128::from(other);
        let clamped = |code: i128, len: usize| code.clamp(0, len as i128) as usize;
        let shared =
            clamped(offset, target.len())..clamped(offset + local.len() as i128, target.len());
        members = outside(clamped(-offset, local.len()));
        members.append(&set.members().slice(shared));
        members.append(&outside(local.len() + 1 - members.len()));
        members.set(local.len(), set.members().get(target.len()));
    } else if set.count() * SEARCH_COST < local.len() && !set.members().get(target.absent_code()) {
        members = Mask::none(local.len() + 1);
        let found = set.members().rows().filter_map(|code| match target.get(code) {
            Some(entry) => local.search(entry).ok(),
            None => Some(local.len()),
        });
        found.for_each(|code| members.set(code, true));
    } else {
        members = Mask::all(local.len() + 1);
        filter::keep_set(isa, target.remap_from(isa, local)?.codes(), set, &mut members)?;
    }
    Ok(CodeSet::new(isa, members))
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    #[test]
    fn a_set_moves_between_ranges_however_they_overlap() -> Result<()> {
        let range = |bounds| Dictionary::range(DataType::Int64, bounds).map(Arc::new).unwrap();
        let (isa, target) = (Isa::detect(), range((0, 199)));
        let ends = [-300, -70, -1, 0, 65, 199, 200, 500].into_iter().tuple_combinations();
        for (bounds, null, absent) in iproduct!(ends, [false, true], [false, true]) {
            let passes =
                |value: i64| if (0..200).contains(&value) { value % 3 == 0 } else { absent };
            let set = CodeSet::new(isa, (0..200).map(passes).chain([null, absent]).collect());
            let (least, greatest) = bounds;
            let expected: Mask = (least..=greatest).map(passes).chain([null]).collect();
            assert_eq!(localize(isa, &range(bounds), &target, &set)?.members(), &expected);
        }
        Ok(())
    }
}
