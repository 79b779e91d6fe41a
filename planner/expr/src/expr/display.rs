//! Expressions as text, for `EXPLAIN`.

use std::fmt;

use itertools::Itertools;

use super::{Arithmetic, Comparison, Expr, Op};
use crate::function::{Builtin, bits, compose, like, number, temporal, typing};
use crate::{ColumnId, types};

/// How many values of an `IN` list are shown.
const SHOWN_VALUES: usize = 8;

/// How tightly an operator binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Or,
    And,
    Not,
    Comparison,
    Concatenation,
    Sum,
    Product,
    Atom,
}

/// The functions that SQL writes between their two arguments.
const OPERATORS: &[(&Builtin, &str, Precedence)] = &[
    (&like::LIKE, "LIKE", Precedence::Comparison),
    (&like::ILIKE, "ILIKE", Precedence::Comparison),
    (&compose::CONCAT_OPERATOR, "||", Precedence::Concatenation),
    (&bits::AND, "&", Precedence::Concatenation),
    (&bits::OR, "|", Precedence::Concatenation),
    (&bits::SHIFT_LEFT, "<<", Precedence::Concatenation),
    (&bits::SHIFT_RIGHT, ">>", Precedence::Concatenation),
    (&temporal::ADD, "+", Precedence::Sum),
    (&temporal::SUBTRACT, "-", Precedence::Sum),
    (&temporal::MULTIPLY, "*", Precedence::Product),
    (&temporal::DIVIDE, "/", Precedence::Product),
    (&number::DIVIDE, "/", Precedence::Product),
    (&number::INTEGER_DIVIDE, "//", Precedence::Product),
    (&number::MODULO, "%", Precedence::Product),
];

impl Expr {
    /// A checked expression as SQL-like text, with long `IN` lists cut short.
    pub fn display(&self, name: &dyn Fn(ColumnId) -> String) -> String {
        let whole = |expr: &Self| expr.display(name);
        let list = |exprs: &[Self]| exprs.iter().map(whole).join(", ");
        let own = self.precedence();
        let operand = |index: usize| {
            let arg = &self.args[index];
            let continues = index == 0 && own > Precedence::Comparison && arg.precedence() == own;
            if continues || arg.precedence() > own {
                whole(arg)
            } else {
                format!("({})", whole(arg))
            }
        };
        let infix = |symbol: &str| (0..self.args.len()).map(operand).join(&format!(" {symbol} "));
        match &self.op {
            Op::Column(id) => name(*id),
            Op::Literal(literal) => literal.to_string(),
            Op::Parameter(index) => format!("${}", index + 1),
            Op::Compare(comparison) => infix(&comparison.to_string()),
            Op::In if self.args.len() > SHOWN_VALUES + 1 => {
                let (shown, rest) = self.args[1..].split_at(SHOWN_VALUES);
                format!("{} IN ({}, ... {} more)", operand(0), list(shown), rest.len())
            }
            Op::In => format!("{} IN ({})", operand(0), list(&self.args[1..])),
            Op::InSet(set) => format!("{} IN (... {} values)", operand(0), set.count()),
            Op::IsNull => format!("{} IS NULL", operand(0)),
            Op::Not => format!("NOT {}", operand(0)),
            Op::And => infix("AND"),
            Op::Or => infix("OR"),
            Op::Case => {
                let parts = self.args.chunks(2).map(|part| match part {
                    [when, then] => format!("WHEN {} THEN {}", whole(when), whole(then)),
                    otherwise => format!("ELSE {}", list(otherwise)),
                });
                format!("CASE {} END", parts.format(" "))
            }
            Op::Coalesce => format!("coalesce({})", list(&self.args)),
            Op::Arithmetic(arithmetic) => infix(&arithmetic.to_string()),
            Op::Cast => format!("CAST({} AS {})", list(&self.args), types::name(&self.data_type)),
            Op::Call(function) if function.is(&typing::TRY_CAST) => {
                format!("TRY_CAST({} AS {})", whole(&self.args[0]), types::name(&self.data_type))
            }
            Op::Call(function) => match self.operator() {
                Some((symbol, _)) => infix(symbol),
                None => format!("{}({})", function.name(), list(&self.args)),
            },
            Op::Mapped => format!("mapped({})", list(&self.args)),
            Op::Try => format!("try({})", list(&self.args)),
            Op::Early => format!("early({})", list(&self.args)),
        }
    }

    /// The operator, if this is a call that SQL writes as one.
    fn operator(&self) -> Option<(&'static str, Precedence)> {
        let (Op::Call(function), [_, _]) = (&self.op, &self.args[..]) else { return None };
        let found = OPERATORS.iter().find(|(builtin, ..)| function.is(builtin));
        found.map(|(_, symbol, precedence)| (*symbol, *precedence))
    }

    fn precedence(&self) -> Precedence {
        match self.op {
            Op::Or => Precedence::Or,
            Op::And => Precedence::And,
            Op::Not => Precedence::Not,
            Op::Compare(_) | Op::In | Op::InSet(_) | Op::IsNull => Precedence::Comparison,
            Op::Arithmetic(Arithmetic::Multiply) => Precedence::Product,
            Op::Arithmetic(_) => Precedence::Sum,
            _ => self.operator().map_or(Precedence::Atom, |(_, precedence)| precedence),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Distinct => "IS DISTINCT FROM",
            Self::NotDistinct => "IS NOT DISTINCT FROM",
        })
    }
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
        })
    }
}
