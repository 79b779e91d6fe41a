//! The names of calls that the binder gives a meaning of its own.

use self::SpecialForm::*;
use crate::function::AggregateFunction;

/// What such a call is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SpecialForm {
    ApproxCountDistinct,
    Coalesce,
    DictMerge,
    If,
    IfNull,
    NullIf,
    StructPack,
    Unnest,
    /// The parser reads it as syntax, as it does `trim(LEADING 'x' FROM text)`.
    Keyword,
    Grouping,
    Rollup,
    Cube,
    /// With one argument, it counts from today.
    Age,
    /// These two take their values from `WITHIN GROUP`.
    Mode,
    Percentile,
}

const NAMES: [(&str, SpecialForm); 23] = [
    ("age", Age),
    ("approx_count_distinct", ApproxCountDistinct),
    ("ceil", Keyword),
    ("coalesce", Coalesce),
    ("cube", Cube),
    ("dict_merge", DictMerge),
    ("extract", Keyword),
    ("floor", Keyword),
    ("grouping", Grouping),
    ("grouping_id", Grouping),
    ("if", If),
    ("ifnull", IfNull),
    ("mode", Mode),
    ("nullif", NullIf),
    ("percentile_cont", Percentile),
    ("percentile_disc", Percentile),
    ("position", Keyword),
    ("rollup", Rollup),
    ("struct_pack", StructPack),
    ("substr", Keyword),
    ("substring", Keyword),
    ("trim", Keyword),
    ("unnest", Unnest),
];

impl SpecialForm {
    /// The form with this name, which is in lower case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(own, _)| *own == name).map(|(_, form)| *form)
    }

    /// The names that no catalog lists, to suggest the nearest after a typo.
    pub(crate) fn unlisted_names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().filter(|(_, form)| form.is_reserved() && *form != Keyword).map(|it| it.0)
    }

    /// For the others, the catalog is asked first.
    fn is_reserved(self) -> bool {
        !matches!(self, Grouping | Rollup | Cube | Age | Mode | Percentile)
    }
}

/// Whether SQL gives a call of this name, in lower case, a meaning without asking the catalog.
/// A host's function may take any other name, and then hides the built-in one.
pub fn is_reserved(name: &str) -> bool {
    AggregateFunction::core(name).is_some()
        || SpecialForm::named(name).is_some_and(SpecialForm::is_reserved)
}
