//! Binds `ROLLUP`, `CUBE`, `GROUPING SETS` and `grouping()`.

use arrow_schema::DataType;
use itertools::Itertools;
use sqlparser::ast;

use super::arguments::Call;
use super::block::{Block, Clause, Contents};
use super::place::Located;
use crate::expr::{Arithmetic, Expr};
use crate::special_form::SpecialForm;
use crate::{Column, Error, Result, limits};

/// Each set's keys, as positions among all the keys.
pub(super) type Sets = Vec<Vec<usize>>;

/// A `BIGINT` has a bit for this many keys.
const GROUPING_ARGUMENTS: usize = 63;

impl Block<'_, '_> {
    /// The sets that the items of `GROUP BY` make: each has one set of every item.
    pub(super) fn grouping_sets(&mut self, items: &[ast::Expr]) -> Result<Sets> {
        let mut all = vec![Vec::new()];
        for item in items {
            let own = self.sets_of(item).at(item)?;
            limits::GROUPING_SETS.check(all.len() * own.len()).at(item)?;
            let pairs = all.iter().cartesian_product(&own);
            all = pairs.map(|(a, b)| a.iter().chain(b).copied().unique().collect()).collect();
            self.binder.spend(all[1..].iter().map(Vec::len).sum())?;
        }
        Ok(all)
    }

    fn sets_of(&mut self, item: &ast::Expr) -> Result<Sets> {
        // Within `GROUPING SETS`, sqlparser takes `ROLLUP` and `CUBE` for calls.
        if let ast::Expr::Function(function) = item
            && let Ok(call) = Call::new(function)
            && let Some(form @ (SpecialForm::Rollup | SpecialForm::Cube)) =
                self.unhidden_form(&call)
        {
            call.check_plain()?;
            let lists: Sets = call.arguments.iter().map(|it| self.keys_of(it)).try_collect()?;
            return if form == SpecialForm::Rollup { rollup(&lists) } else { cube(&lists) };
        }
        match item {
            ast::Expr::Rollup(lists) => rollup(&self.key_lists(lists)?),
            ast::Expr::Cube(lists) => cube(&self.key_lists(lists)?),
            ast::Expr::GroupingSets(lists) => {
                let mut all = Vec::new();
                for list in lists {
                    all.extend(self.grouping_sets(list)?);
                    limits::GROUPING_SETS.check(all.len())?;
                }
                Ok(all)
            }
            _ => Ok(vec![self.keys_of(item)?]),
        }
    }

    fn key_lists(&mut self, lists: &[Vec<ast::Expr>]) -> Result<Sets> {
        let keys = |list: &Vec<_>| list.iter().map(|key| self.group_key(key).at(key)).collect();
        lists.iter().map(keys).collect()
    }

    fn keys_of(&mut self, item: &ast::Expr) -> Result<Vec<usize>> {
        match item {
            ast::Expr::Tuple(keys) => keys.iter().map(|key| self.group_key(key).at(key)).collect(),
            key => Ok(vec![self.group_key(key)?]),
        }
    }

    /// A column that stands in for `grouping(arguments)` until the keys are known.
    pub(super) fn grouping(&mut self, arguments: Vec<&ast::Expr>) -> Result<Expr> {
        self.check_allowed(Contents { aggregate: true, ..Contents::default() })?;
        if !(1..=GROUPING_ARGUMENTS).contains(&arguments.len()) {
            let given = arguments.len();
            let message =
                format!("grouping takes 1 to {GROUPING_ARGUMENTS} arguments, not {given}");
            return Err(Error::bind(message));
        }
        let clause = std::mem::replace(&mut self.clause, Clause::GroupBy);
        let keys = self.exprs(arguments)?;
        self.clause = clause;
        if let Some((column, _)) = self.groupings.iter().find(|(_, old)| *old == keys) {
            return Ok(Expr::column(column));
        }
        limits::COLUMNS.check(self.groupings.len() + 1)?;
        let column = self.binder.plans.new_column("grouping", DataType::Int64);
        self.groupings.push((column.clone(), keys));
        Ok(Expr::column(&column))
    }

    /// Each call of `grouping`, and its value: a bit for each argument that the row's set lacks.
    /// `set` has the position of that set, if there are several.
    pub(super) fn grouping_values(
        &self,
        keys: &[(Column, Expr)],
        set: Option<&Column>,
    ) -> Result<Vec<(Expr, Expr)>> {
        let values = self.groupings.iter().map(|(column, arguments)| {
            let mut value = Expr::literal(0_i64);
            for (bit, argument) in arguments.iter().rev().enumerate() {
                let key = keys.iter().position(|(_, key)| key == argument);
                let key = key.ok_or_else(|| Error::bind("grouping takes only keys of GROUP BY"))?;
                let Some(set) = set else { continue };
                let lacking = self.sets.iter().positions(|own| !own.contains(&key));
                let lacking = lacking.map(|at| Expr::literal(at as i64)).collect();
                let is_lacking = Expr::in_list(Expr::column(set), lacking)?;
                let branch = (is_lacking, Expr::literal(1_i64 << bit));
                let own = Expr::case(vec![branch], Some(Expr::literal(0_i64)))?;
                value = match bit {
                    0 => own,
                    _ => Expr::arithmetic(Arithmetic::Add, value, own)?,
                };
            }
            self.binder.spend(value.size())?;
            Ok((Expr::column(column), value))
        });
        values.collect()
    }
}

/// The keys of all the lists, of all but the last, and so on to none.
fn rollup(lists: &[Vec<usize>]) -> Result<Sets> {
    limits::GROUPING_SETS.check(lists.len() + 1)?;
    Ok((0..=lists.len()).rev().map(|end| distinct(&lists[..end])).collect())
}

/// The keys of every choice among the lists.
fn cube(lists: &[Vec<usize>]) -> Result<Sets> {
    limits::GROUPING_SETS.check(2_usize.saturating_pow(lists.len() as u32))?;
    Ok(lists.iter().powerset().map(distinct).collect_vec().into_iter().rev().collect())
}

fn distinct<'a>(lists: impl IntoIterator<Item = &'a Vec<usize>>) -> Vec<usize> {
    lists.into_iter().flatten().copied().unique().collect()
}
