//! The ways to compute a node that are chosen once, from what is known of its arguments.

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_planner::expr::{Expr, Op};
use sigla_planner::{Column, ColumnId};

use super::choice::Choice;
use super::division::Stepwise;
use super::evaluated::Evaluated;
use super::mapping::{MAPPED_INTEGERS, Mapping};
use super::pace::Allowance;
use crate::Result;
use crate::exec::{Context, Field, Layout};
use crate::vector::{Domain, Vector};

#[derive(Clone)]
pub(super) enum Method {
    Choice(Choice),
    Steps(Stepwise),
    /// A lookup by the one argument that varies, which has few values. A timestamp first becomes its day.
    Mapped {
        argument: usize,
        day: Option<Stepwise>,
        mapping: Mapping,
    },
}

impl Method {
    /// A method for the top node, and the domain of its results. About `rows` rows will come.
    pub fn new(
        expr: &Expr,
        domains: &[Option<Domain>],
        rows: usize,
        context: &Context,
    ) -> Result<Option<(Self, Option<Domain>)>> {
        if let Some(choice) = Choice::new(context.isa.into(), expr, domains)? {
            let domain = choice.domain.clone();
            return Ok(Some((Self::Choice(choice), Some(domain))));
        }
        if let Some(steps) = Stepwise::new(expr) {
            let domain = domains[steps.argument].as_ref().and_then(|it| steps.domain(it));
            return Ok(Some((Self::Steps(steps), domain)));
        }
        let varying = expr.args.iter().positions(|arg| arg.as_literal().is_none()).exactly_one();
        match varying.ok().and_then(|at| Some((at, domains[at].as_ref()?))) {
            Some((at, domain)) if matches!(expr.op, Op::Call(_) | Op::Cast) => {
                Self::mapped(expr, at, domain, rows, context)
            }
            _ => Ok(None),
        }
    }

    fn mapped(
        expr: &Expr,
        argument: usize,
        domain: &Domain,
        rows: usize,
        context: &Context,
    ) -> Result<Option<(Self, Option<Domain>)>> {
        let own = &expr.args[argument];
        let day = expr.reads_day_of().map(|_| own.clone().cast(&DataType::Date32)).transpose()?;
        let day = day.as_ref().and_then(Stepwise::new);
        let domain = day.as_ref().map_or(Some(domain.clone()), |day| day.domain(domain));
        // The planner has already weighed mapping a column of strings.
        let is_computed = own.as_column().is_none() && own.op != Op::Mapped;
        let suits =
            |it: &Domain| it.size() <= MAPPED_INTEGERS.min(rows) && !own.data_type.is_nested();
        let Some(domain) = domain.filter(|it| suits(it) && (is_computed || day.is_some())) else {
            return Ok(None);
        };
        let column = Column::new(ColumnId(0), "", domain.dictionary.data_type().clone());
        let mut of_column = expr.clone();
        of_column.args[argument] = Expr::column(&column).cast(&own.data_type)?;
        let layout = Layout::new([Field { domain: Some(domain), ..column.into() }], rows);
        let mapping = Mapping::new(&of_column.mapped(), &layout, context)?;
        Ok(mapping.filter(|(_, it)| !it.can_fail()).map(|(_, mapping)| {
            let domain = mapping.domain();
            (Self::Mapped { argument, day, mapping }, domain)
        }))
    }

    /// The node's results, unless these rows do not suit the method.
    pub fn apply(
        &mut self,
        scratch: Scratch<'_>,
        args: &[Evaluated],
        rows: usize,
        allowance: &Allowance,
    ) -> Result<Option<Vector>> {
        let vector =
            |at: usize| if let Evaluated::Vector(it) = &args[at] { Some(it) } else { None };
        match self {
            Self::Choice(choice) => choice.apply(scratch, args, rows).map(Some),
            Self::Steps(steps) => {
                vector(steps.argument).map_or(Ok(None), |it| steps.apply(scratch, it))
            }
            Self::Mapped { argument, day, mapping } => {
                let values = match (vector(*argument), day) {
                    (Some(values), Some(day)) => day.apply(scratch, values)?,
                    (values, _) => values.cloned(),
                };
                values.map(|values| mapping.apply(scratch, &values, allowance)).transpose()
            }
        }
    }
}
