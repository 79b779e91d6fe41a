//! The distinct strings of whole arrays, in order, by the kernels that group and sort.

use arrow_array::{Array, StringViewArray};
use itertools::Itertools;
use sigla_kernels::keys::{KeyHasher, Keys, WideGroupTable};
use sigla_kernels::sort::{NormalizedColumn, NormalizedKeys, Order, SortKeys};
use sigla_kernels::{Arena, CodeBuffer, Codes, Indices, Isa, Pool, filter, strings};

use super::intern::Check;
use crate::Result;

/// So many rows' hashes and ids stay in the cache.
const STEP_ROWS: usize = 1 << 13;

/// Distinct strings in order, and for each of some arrays the position of each row's. NULL's is the
/// one after the last.
pub(super) type Distinct = (StringViewArray, Vec<CodeBuffer>);

/// Those of all `arrays`, unless there are more than `limit`.
pub(super) fn of_arrays(
    isa: Isa,
    arrays: &[StringViewArray],
    limit: usize,
    check: Check<'_>,
) -> Result<Option<Distinct>> {
    let (hasher, mut table) = (KeyHasher::random(), WideGroupTable::sharing(vec![true]));
    let (mut arena, mut ids, mut numbers) = (Arena::default(), Indices::default(), Vec::new());
    let mut number = |strings: StringViewArray, numbers: &mut Vec<u32>| -> Result<usize> {
        let (scratch, keys) =
            (arena.scratch(isa), Keys { strings: vec![strings], ..Keys::default() });
        table.assign(scratch, &keys, &hasher.hash(scratch, &keys)?, &mut ids)?;
        numbers.extend_from_slice(ids.as_slice());
        Ok(table.len() - 1)
    };
    number(StringViewArray::new_null(1), &mut Vec::new())?;
    for array in arrays {
        let mut own = Vec::with_capacity(array.len());
        for start in (0..array.len()).step_by(STEP_ROWS) {
            let rows = array.slice(start, STEP_ROWS.min(array.len() - start));
            if number(rows, &mut own)? > limit.min(i32::MAX as usize) {
                return Ok(None);
            }
            check()?;
        }
        numbers.push(own);
    }

    let (values, pool) = (table.into_keys().0.strings.remove(0), Checked(check));
    let tails = NormalizedKeys::new(
        isa,
        values.len(),
        &[NormalizedColumn::Strings(&values, Order::default())],
    )?;
    let mut keys = SortKeys::new(isa, &pool, values.len())?;
    keys.set_tails(tails.rows())?;
    let order = keys.sort(0..values.len()).or_else(|error| check().and(Err(error.into())))?;
    let mut ranks = vec![0; order.len()];
    order.as_slice().iter().zip(0_u32..).for_each(|(id, rank)| ranks[*id as usize] = rank);
    let ranks = CodeBuffer::narrowed(isa, Codes::new(isa, &ranks[..], ranks.len())?);
    let codes = numbers.into_iter().map(|own| {
        check()?;
        Ok(filter::remap(isa, ranks.codes(), Codes::new(isa, &own[..], order.len())?)?)
    });
    let sorted =
        strings::gather(isa.into(), &values, order.codes().slice(0..order.len() - 1), None)?;
    Ok(Some((sorted, codes.collect::<Result<_>>()?)))
}

/// The same for `sorted`, which is distinct already, and then some arrays that are far shorter. Only
/// their strings are compared. The codes for `sorted` end with NULL's.
pub(super) fn inserted(
    isa: Isa,
    sorted: &StringViewArray,
    (new, codes): Distinct,
) -> Result<Distinct> {
    let (old, mut order, mut places) = (sorted.len() as u32, Vec::new(), (Vec::new(), Vec::new()));
    let rows = (0..old).collect_vec();
    for (number, value) in (old..).zip(new.iter().flatten().map(Some).chain([None])) {
        let rest = &rows[places.0.len()..];
        let is_before = |row: &u32| value.is_none_or(|value| sorted.value(*row as usize) < value);
        let before = &rest[..rest.partition_point(is_before)];
        places.0.extend((order.len() as u32..).take(before.len()));
        order.extend_from_slice(before);
        places.1.push(order.len() as u32);
        let next = rest.get(before.len()).map(|row| sorted.value(*row as usize));
        order.extend((value.is_some() && value != next).then_some(number));
    }
    places.0.push(order.len() as u32);
    let [of_old, of_new] =
        [&places.0, &places.1].map(|it| Codes::new(isa, &it[..], order.len() + 1));
    let (of_old, of_new) = (CodeBuffer::narrowed(isa, of_old?), CodeBuffer::narrowed(isa, of_new?));
    let others = codes.iter().map(|own| filter::remap(isa, of_new.codes(), own.codes()));
    let all = strings::concat(&[sorted, &new]);
    let all = strings::gather(isa.into(), &all, Codes::new(isa, &order[..], all.len())?, None)?;
    Ok((all, [Ok(of_old)].into_iter().chain(others).try_collect()?))
}

/// The caller's thread, for a kernel that must stop when a check fails.
struct Checked<'a>(Check<'a>);

impl Pool for Checked<'_> {
    fn threads(&self) -> usize {
        1
    }

    fn run(&self, _: usize, task: &(dyn Fn() + Sync)) {
        task();
    }

    fn is_cancelled(&self) -> bool {
        self.0().is_err()
    }
}
