//! Expressions that give strings, and arrays of them.

use super::{Author, Expr, Scope};
use crate::data::Kind;

pub(super) const PATTERNS: [&str; 6] = ["^a", "[0-9]+", "(.)(b|é)", "[^a-z]$", "^$", "t.*s"];

impl Author<'_> {
    pub(super) fn text(&self, scope: Scope<'_>) -> Expr {
        let (random, text) = (self.random, self.value(Kind::Text, scope));
        let other = || self.partner(&text, scope);
        let (piece, pattern) = (random.pick(&["a", ".", "é", "1", "/"]), random.pick(&PATTERNS));
        let count = match random.percent(85) {
            true => random.within(-3..=5).to_string(),
            false => {
                format!("CAST({} AS INTEGER)", self.within(self.value(Kind::Integer, scope), 9.0))
            }
        };
        let sql = match random.below(20) {
            0..3 => {
                let function = ["lower", "upper", "reverse", "trim", "ltrim", "rtrim", "hex"];
                format!("{}({text})", random.pick(&function))
            }
            3 => format!("{}({text}, 'a 1')", random.pick(&["trim", "ltrim", "rtrim"])),
            4 | 5 => format!("{}({text}, {count})", random.pick(&["left", "right", "repeat"])),
            6 => format!("substr({text}, {count})"),
            7 => format!("substr({text}, {count}, {})", random.below(4)),
            8 => format!("({text} || {})", other()),
            9 => format!("concat({text}, {})", other()),
            10 => format!("concat_ws('{piece}', {text}, {})", other()),
            11 => format!("replace({text}, '{piece}', {})", self.literal(Kind::Text)),
            12 => format!("{}({text}, {count}, '{piece}-')", random.pick(&["lpad", "rpad"])),
            13 => {
                let function = random.pick(&["split_part", "substring_index"]);
                format!("{function}({text}, '{piece}', {count})")
            }
            14 => format!("append_trailing_char_if_absent({text}, '{piece}')"),
            15 => format!("regexp_extract({text}, '{pattern}')"),
            16 => {
                format!("regexp_replace({text}, '{pattern}', '_'{})", random.pick(&["", ", 'g'"]))
            }
            17 => {
                use Kind::*;
                let kind = random.pick(&[Boolean, Integer, Integer, Date, Timestamp]);
                format!("CAST({} AS VARCHAR)", self.value(kind, scope))
            }
            _ => {
                let array = self.value(Kind::Array, scope);
                let sql = match random.pick(&["list_min", "list_max", "", ""]) {
                    "" => format!("({array})[{count}]"),
                    function => format!("{function}({array})"),
                };
                return Self::element_of(&array, sql);
            }
        };
        Expr::one_of(&[&text], sql)
    }

    pub(super) fn array(&self, scope: Scope<'_>) -> Expr {
        let (random, array) = (self.random, self.value(Kind::Array, scope));
        let sql = match random.below(5) {
            0 => format!("array_sort({array})"),
            1 => format!("array_reverse({array})"),
            // DuckDB leaves distinct elements in no set order.
            2 => format!("array_sort(array_distinct({array}))"),
            3 => format!(
                "array_slice({array}, {}, {})",
                random.within(-3..=3),
                random.within(-2..=4)
            ),
            _ => format!("[{}, {}]", self.value(Kind::Text, scope), self.value(Kind::Text, scope)),
        };
        Expr::one_of(&[&array], sql)
    }

    pub(super) fn element_of(array: &Expr, sql: String) -> Expr {
        let mut element = Expr::one_of(&[array], sql);
        element.facts.kind = Kind::Text;
        element
    }
}
