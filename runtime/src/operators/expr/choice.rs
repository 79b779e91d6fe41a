//! `CASE` and `coalesce` among encoded strings, which give codes of the merge of their dictionaries.

use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_kernels::numbers::{self, Operand};
use sigla_planner::expr::{Expr, Op};

use super::evaluated::Evaluated;
use crate::Result;
use crate::vector::{Domain, Entry, Translator, Vector};

#[derive(Clone)]
pub(super) struct Choice {
    pub domain: Domain,
    branches: Vec<Branch>,
}

/// Positions among the node's arguments.
#[derive(Clone)]
struct Branch {
    /// Without one, the result is taken where it is not NULL.
    condition: Option<usize>,
    result: usize,
    translator: Translator,
}

impl Choice {
    /// For a choice among strings that all have domains.
    pub fn new(
        scratch: Scratch<'_>,
        expr: &Expr,
        domains: &[Option<Domain>],
    ) -> Result<Option<Self>> {
        let count = expr.args.len();
        let positions = match expr.op {
            _ if !expr.data_type.is_string() => return Ok(None),
            Op::Case => (0..count / 2)
                .map(|n| (Some(2 * n), 2 * n + 1))
                .chain([(None, count - 1)])
                .collect(),
            Op::Coalesce => (0..count).map(|result| (None, result)).collect_vec(),
            _ => return Ok(None),
        };
        let parts: Option<Vec<_>> = positions.iter().map(|(_, at)| domains[*at].as_ref()).collect();
        let Some(parts) = parts else { return Ok(None) };
        Ok(Domain::merge(scratch.isa, &expr.data_type, &parts)?.map(|domain| {
            let translator = Translator::new(&domain.dictionary);
            let branch =
                |(condition, result)| Branch { condition, result, translator: translator.clone() };
            Self { branches: positions.into_iter().map(branch).collect(), domain }
        }))
    }

    /// Starts from NULL and overwrites it from the last branch to the first, so that the first wins.
    pub fn apply(
        &mut self,
        scratch: Scratch<'_>,
        args: &[Evaluated],
        rows: usize,
    ) -> Result<Vector> {
        let dictionary = &self.domain.dictionary;
        let mut codes = scratch.temporary(std::iter::repeat_n(dictionary.len() as i64, rows));
        for Branch { condition, result, translator } in self.branches.iter_mut().rev() {
            let (mut taken, own) = (scratch.mask(rows), &args[*result]);
            match condition {
                Some(at) => args[*at].keep_where(scratch, true, &mut taken)?,
                None => own.keep_valid(scratch, &mut taken)?,
            }
            let widened;
            let source = match own {
                Evaluated::Constant(scalar, _) => {
                    Operand::Constant(dictionary.code_of(Entry::of(scalar)) as i64)
                }
                Evaluated::Vector(vector) => {
                    widened =
                        numbers::widen_in(scratch, translator.codes(scratch, vector)?.codes(), 0);
                    Operand::Column(&widened)
                }
            };
            numbers::blend(scratch.isa, &taken, source, &mut codes)?;
        }
        Ok(self.domain.vector(numbers::narrow(scratch, &codes, 0, self.domain.size())?))
    }
}
