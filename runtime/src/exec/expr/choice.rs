//! `CASE` and `coalesce` among encoded strings, which give codes of the merge of their dictionaries.

use itertools::Itertools;
use sigla_kernels::numbers::{self, Operand};
use sigla_kernels::{Isa, Mask};
use sigla_planner::expr::{Expr, Op};

use super::value::{Value, truth};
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
    pub fn new(isa: Isa, expr: &Expr, domains: &[Option<Domain>]) -> Result<Option<Self>> {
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
        Ok(Domain::merge(isa, &expr.data_type, &parts)?.map(|domain| {
            let translator = Translator::new(isa, &domain.dictionary);
            let branch =
                |(condition, result)| Branch { condition, result, translator: translator.clone() };
            Self { branches: positions.into_iter().map(branch).collect(), domain }
        }))
    }

    /// Starts from NULL and overwrites it from the last branch to the first, so that the first wins.
    pub fn apply(&mut self, isa: Isa, args: &[Value], rows: usize) -> Result<Vector> {
        let dictionary = &self.domain.dictionary;
        let (mut codes, mut own) = (vec![dictionary.len() as i64; rows], Vec::new());
        for Branch { condition, result, translator } in self.branches.iter_mut().rev() {
            let (source, is_valid) = match &args[*result] {
                Value::Constant(scalar, _) => {
                    let is_valid =
                        if scalar.is_null() { Mask::none(rows) } else { Mask::all(rows) };
                    (Operand::Constant(dictionary.code_of(Entry::of(scalar)) as i64), is_valid)
                }
                Value::Vector(vector) => {
                    numbers::widen(isa, translator.codes(vector)?.codes(), 0, &mut own);
                    let is_valid = vector.nulls(isa)?.map(|nulls| Mask::from(nulls.inner()));
                    (Operand::Column(&own[..]), is_valid.unwrap_or_else(|| Mask::all(rows)))
                }
            };
            let taken = condition.map_or(Ok(is_valid), |at| truth(isa, &args[at], rows))?;
            numbers::blend(isa, &taken, source, &mut codes)?;
        }
        Ok(self.domain.vector(numbers::narrow(isa, &codes, 0, self.domain.size())?))
    }
}
