//! The names that DuckDB gives to result columns that have no alias.
//!
//! Only expressions that have been bound are named, so their depth is within the limit.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CaseWhen, Expr, InTarget, Subscript, UnaryOperator,
    WindowFrame, WindowFrameBound, WindowFrameUnits,
};

use super::arguments::Call;
use super::keywords::is_keyword;
use super::literal::{digits, interval_unit, string};
use super::over::Over;
use super::syntax::{chain, field_name, trim_name};
use crate::logical::WindowFunction;
use crate::special_form::SpecialForm;
use crate::types::DatePart;

pub(super) fn of_expr(expr: &Expr) -> String {
    Name(expr).to_string()
}

pub(super) fn of_function(function: &ast::Function) -> String {
    fmt::from_fn(|f| write_function(f, function)).to_string()
}

/// The name of a call with `OVER`, whose window may have been defined elsewhere.
pub(super) fn of_window(function: &ast::Function, over: Over) -> String {
    let Ok((Call { name, arguments, distinct, filter, order, .. }, nulls)) =
        Call::before_over(function)
    else {
        return function.to_string();
    };
    let name = match (name.as_str(), WindowFunction::named(&name)) {
        ("first" | "last", Some(function)) => function.name().to_owned(),
        _ => name,
    };
    let distinct = if distinct { "DISTINCT " } else { "" };
    let nulls = if nulls == Some(ast::NullTreatment::IgnoreNulls) { " IGNORE NULLS" } else { "" };
    let filter = filter.map(|it| format!(" FILTER (WHERE {})", Name(it))).unwrap_or_default();
    format!("{name}({distinct}{}{}{nulls}){filter} {over}", list(arguments), order_by(order))
}

impl Display for Over<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut clauses = Vec::new();
        if !self.partition_by.is_empty() {
            let keys = self.partition_by.iter().map(of_expr).join(", ");
            clauses.push(format!("PARTITION BY {keys}"));
        }
        if !self.order_by.is_empty() {
            let key = |key: &ast::OrderByExpr| format!("{}{}", of_expr(&key.expr), key.options);
            clauses.push(format!("ORDER BY {}", self.order_by.iter().map(key).join(", ")));
        }
        if let Some(WindowFrame { units, start_bound, end_bound }) = self.frame {
            use WindowFrameBound::*;
            let bound = |bound: &WindowFrameBound| match bound {
                Preceding(Some(offset)) => format!("{} PRECEDING", of_expr(offset)),
                Following(Some(offset)) => format!("{} FOLLOWING", of_expr(offset)),
                other => other.to_string(),
            };
            let units = match (units, start_bound, end_bound.as_ref().unwrap_or(&CurrentRow)) {
                (_, Preceding(None), Following(None)) => Some(&WindowFrameUnits::Rows),
                (WindowFrameUnits::Range, Preceding(None), CurrentRow) => {
                    self.exclude.map(|_| units)
                }
                _ => Some(units),
            };
            let (start, end) =
                (bound(start_bound), bound(end_bound.as_ref().unwrap_or(&CurrentRow)));
            clauses.extend(units.map(|units| format!("{units} BETWEEN {start} AND {end}")));
        }
        clauses.extend(self.exclude.map(|rows| format!("EXCLUDE {}", rows.keywords())));
        write!(f, "OVER ({})", clauses.join(" "))
    }
}

/// The `ORDER BY` among a call's arguments.
fn order_by<'a>(keys: impl IntoIterator<Item = &'a ast::OrderByExpr>) -> String {
    let keys = keys.into_iter().map(|key| format!("{}{}", Name(&key.expr), key.options)).join(", ");
    if keys.is_empty() { keys } else { format!(" ORDER BY {keys}") }
}

struct Name<'a>(&'a Expr);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.0 {
            Expr::Identifier(name) => Word(&name.value).fmt(f),
            Expr::CompoundIdentifier(names) => {
                names.iter().map(|name| Word(&name.value)).format(".").fmt(f)
            }
            Expr::Value(value) => match string(&value.value) {
                Some(text) => write!(f, "'{}'", text.replace('\'', "''")),
                None => value.fmt(f),
            },
            Expr::Nested(inner) => Name(inner).fmt(f),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => write!(f, "(NOT {})", Name(expr)),
            Expr::UnaryOp { op, expr } => match digits(expr) {
                Some(digits) if *op == UnaryOperator::Minus => write!(f, "-{digits}"),
                _ => write!(f, "({op}({}))", Name(expr)),
            },
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                write!(
                    f,
                    "({})",
                    chain(self.0, op).into_iter().map(Name).format(&format!(" {op} "))
                )
            }
            Expr::BinaryOp { left, op: BinaryOperator::NotEq, right } => {
                infix(f, left, "!=", right)
            }
            Expr::BinaryOp { left, op, right } => infix(f, left, op, right),
            Expr::IsDistinctFrom(left, right) => infix(f, left, "IS DISTINCT FROM", right),
            Expr::IsNotDistinctFrom(left, right) => infix(f, left, "IS NOT DISTINCT FROM", right),
            Expr::IsNull(value) | Expr::IsUnknown(value) => write!(f, "({} IS NULL)", Name(value)),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => {
                write!(f, "({} IS NOT NULL)", Name(value))
            }
            Expr::IsTrue(value) => truth(f, value, "NOT DISTINCT FROM true"),
            Expr::IsNotTrue(value) => truth(f, value, "DISTINCT FROM true"),
            Expr::IsFalse(value) => truth(f, value, "NOT DISTINCT FROM false"),
            Expr::IsNotFalse(value) => truth(f, value, "DISTINCT FROM false"),
            Expr::Between { expr, negated, low, high } => not(
                f,
                *negated,
                format_args!("({} BETWEEN {} AND {})", Name(expr), Name(low), Name(high)),
            ),
            Expr::In { expr, target: InTarget::List(items), negated, .. } => {
                not(f, *negated, format_args!("({} IN ({}))", Name(expr), list(items)))
            }
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                not(f, *negated, format_args!("({} = ANY({query}))", Name(expr)))
            }
            Expr::Tuple(fields) => write!(f, "\"row\"({})", list(fields)),
            Expr::Exists { subquery, negated } => {
                not(f, *negated, format_args!("EXISTS({subquery})"))
            }
            Expr::Like { negated, expr, pattern, escape_char, .. }
            | Expr::ILike { negated, expr, pattern, escape_char, .. } => {
                let (function, star) = match self.0 {
                    Expr::Like { .. } => ("like_escape", ""),
                    _ => ("ilike_escape", "*"),
                };
                match escape_char {
                    Some(escape) => not(
                        f,
                        *negated,
                        format_args!("{function}({})", list([&**expr, pattern, escape])),
                    ),
                    None => infix(
                        f,
                        expr,
                        format_args!("{}~~{star}", if *negated { "!" } else { "" }),
                        pattern,
                    ),
                }
            }
            other => write_keyword_form(f, other),
        }
    }
}

fn write_keyword_form(f: &mut Formatter, expr: &Expr) -> fmt::Result {
    match expr {
        Expr::Function(function) => write_function(f, function),
        Expr::Cast { kind, expr, data_type, .. } => {
            let prefix = if *kind == ast::CastKind::TryCast { "TRY_" } else { "" };
            write!(f, "{prefix}CAST({} AS {})", Name(expr), type_name(data_type))
        }
        Expr::Dictionary(fields) => {
            let fields =
                fields.iter().map(|it| format!("{} := {}", Word(&it.key.value), Name(&it.value)));
            write!(f, "struct_pack({})", fields.format(", "))
        }
        Expr::SimilarTo { negated, expr, pattern, .. } => {
            not(f, *negated, format_args!("regexp_full_match({}, {})", Name(expr), Name(pattern)))
        }
        Expr::In { expr, target: InTarget::Unnest(within), negated, .. } => {
            not(f, *negated, format_args!("contains({}, {})", Name(within), Name(expr)))
        }
        Expr::AtTimeZone { timestamp, time_zone } => {
            write!(f, "timezone({}, {})", Name(time_zone), Name(timestamp))
        }
        Expr::TypedString(typed) => {
            write!(f, "CAST({} AS {})", typed.value, type_name(&typed.data_type))
        }
        Expr::Interval(ast::Interval { value, leading_field: None, .. }) => {
            write!(f, "CAST({} AS INTERVAL)", Name(value))
        }
        Expr::Interval(ast::Interval { value, leading_field: Some(unit), .. }) => {
            let (unit, amount) = (interval_unit(unit).map_or("", DatePart::plural), Name(value));
            match unit {
                "seconds" | "milliseconds" => write!(f, "to_{unit}(CAST({amount} AS DOUBLE))"),
                "hours" | "minutes" | "microseconds" => {
                    write!(f, "to_{unit}(CAST(trunc(CAST({amount} AS DOUBLE)) AS BIGINT))")
                }
                _ => write!(f, "to_{unit}(CAST(trunc(CAST({amount} AS DOUBLE)) AS INTEGER))"),
            }
        }
        Expr::Case { operand, conditions, else_result, .. } => {
            f.write_str("CASE ")?;
            for CaseWhen { condition, result } in conditions {
                match operand {
                    Some(operand) => write!(f, " WHEN (({} = {}))", Name(operand), Name(condition)),
                    None => write!(f, " WHEN ({})", Name(condition)),
                }?;
                write!(f, " THEN ({})", Name(result))?;
            }
            match else_result {
                Some(otherwise) => write!(f, " ELSE {} END", Name(otherwise)),
                None => f.write_str(" ELSE NULL END"),
            }
        }
        Expr::Extract { field, expr, .. } => {
            write!(f, "date_part('{}', {})", field_name(field), Name(expr))
        }
        Expr::Ceil { expr, .. } => write!(f, "ceil({})", Name(expr)),
        Expr::Floor { expr, .. } => write!(f, "floor({})", Name(expr)),
        Expr::Position { expr, r#in } => write!(f, "\"position\"({}, {})", Name(r#in), Name(expr)),
        Expr::Substring { expr, substring_from, substring_for, shorthand, .. } => {
            write!(f, "{}({}, ", if *shorthand { "substr" } else { "\"substring\"" }, Name(expr))?;
            let implied_start = if substring_from.is_none() { "1, " } else { "" };
            write!(
                f,
                "{implied_start}{})",
                list(substring_from.iter().chain(substring_for).map(|e| &**e))
            )
        }
        Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
            let characters =
                trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
            write!(
                f,
                "{}({})",
                Word(trim_name(trim_where)),
                list([&**expr].into_iter().chain(characters))
            )
        }
        Expr::Array(ast::Array { elem, named: true }) => write!(f, "(ARRAY[{}])", list(elem)),
        Expr::Array(ast::Array { elem, named: false }) => write!(f, "list_value({})", list(elem)),
        Expr::CompoundFieldAccess { root, access_chain } => {
            Name(root).fmt(f)?;
            access_chain.iter().try_for_each(|step| match step {
                AccessExpr::Dot(name) => write!(f, ".{}", Name(name)),
                AccessExpr::Subscript(Subscript::Index { index }) => write!(f, "[{}]", Name(index)),
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, .. }) => {
                    write!(f, "[{}:{}]", list(lower_bound), list(upper_bound))
                }
            })
        }
        other => other.fmt(f),
    }
}

fn write_function(f: &mut Formatter, function: &ast::Function) -> fmt::Result {
    if let Some(Ok(over)) = function.over.as_ref().map(|over| Over::new(over, &[])) {
        return f.write_str(&of_window(function, over));
    }
    let Ok(Call { name, form, arguments, distinct, filter, order, within_group, labels: _ }) =
        Call::new(function)
    else {
        return function.fmt(f);
    };
    match form {
        Some(SpecialForm::StructPack) => return function.fmt(f),
        Some(SpecialForm::Coalesce | SpecialForm::IfNull) => f.write_str("COALESCE"),
        Some(SpecialForm::Percentile) => f.write_str(&name.replace("percentile", "quantile")),
        Some(SpecialForm::Grouping) => f.write_str("GROUPING"),
        _ if name == "count" && arguments.is_empty() => f.write_str("count_star"),
        _ => Word(&name).fmt(f),
    }?;
    write!(f, "({}{}", if distinct { "DISTINCT " } else { "" }, list(arguments))?;
    write!(f, "{})", order_by(order.iter().chain(within_group)))?;
    filter.map_or(Ok(()), |filter| write!(f, " FILTER (WHERE {})", Name(filter)))
}

/// Types that DuckDB's grammar knows come out in one spelling; the others as they were typed,
/// which the syntax tree does not keep.
fn type_name(data_type: &ast::DataType) -> String {
    match data_type {
        ast::DataType::Int(_) => "INTEGER".to_owned(),
        ast::DataType::Real => "FLOAT".to_owned(),
        ast::DataType::DoublePrecision => "DOUBLE".to_owned(),
        ast::DataType::Numeric(size) | ast::DataType::Dec(size) | ast::DataType::Decimal(size) => {
            format!("DECIMAL{size}").replace(',', ", ")
        }
        other => other.to_string(),
    }
}

fn list<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> impl Display {
    exprs.into_iter().map(Name).format(", ")
}

fn infix(f: &mut Formatter, left: &Expr, operator: impl Display, right: &Expr) -> fmt::Result {
    write!(f, "({} {operator} {})", Name(left), Name(right))
}

fn truth(f: &mut Formatter, value: &Expr, test: &str) -> fmt::Result {
    write!(f, "(CAST({} AS BOOLEAN) IS {test})", Name(value))
}

fn not(f: &mut Formatter, negated: bool, positive: fmt::Arguments) -> fmt::Result {
    if negated { write!(f, "(NOT {positive})") } else { positive.fmt(f) }
}

/// A name, in quotes unless it is a plain word and no keyword.
struct Word<'a>(&'a str);

impl Display for Word<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self(word) = *self;
        let is_plain = word.starts_with(|c: char| !c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !is_keyword(word);
        if is_plain { f.write_str(word) } else { write!(f, "\"{}\"", word.replace('"', "\"\"")) }
    }
}
