//! Choosing an instruction set at run time.
//!
//! A *token* is a value of no size that can be made only once the CPU has been found to have a set's
//! features. `with_lanes!` matches on it, and runs a copy of a kernel's body that was compiled with
//! those features. So one build runs on any CPU, and a kernel chooses once for each batch.
//!
//! A new set needs a file in `lanes/`, and a line in `with_instruction_sets!`.

use std::fmt;

use crate::lanes;
use crate::{Error, Result};

/// An instruction set that this CPU has. Holding one is the proof.
#[derive(Clone, Copy)]
pub struct Isa(pub(crate) Token);

/// Calls the macro `$then` with the list of vector instruction sets, the narrowest first. Each has its
/// type in [`lanes`], its name in `SIGLA_ISA`, and its architecture.
macro_rules! with_instruction_sets {
    ($then:ident { $($arguments:tt)* }) => {
        $crate::isa::$then! {
            [
                (Neon, "neon", "aarch64")
                (Avx2, "avx2", "x86_64")
                (Avx512, "avx512", "x86_64")
            ]
            $($arguments)*
        }
    };
}
pub(crate) use with_instruction_sets;

macro_rules! define_tokens {
    ([$(($set:ident, $name:tt, $arch:tt))*]) => {
        /// The names of every architecture's instruction sets, the narrowest first.
        pub(crate) const NAMES: &[&str] = &["scalar", $($name),*];

        #[derive(Clone, Copy)]
        pub(crate) enum Token {
            Scalar(lanes::Scalar),
            $(#[cfg(target_arch = $arch)] $set(lanes::$set),)*
        }

        impl Token {
            fn available() -> impl Iterator<Item = Self> {
                let tokens = [
                    Some(Self::Scalar(lanes::Scalar)),
                    $(#[cfg(target_arch = $arch)] lanes::$set::try_new().map(Self::$set),)*
                ];
                tokens.into_iter().flatten()
            }

            fn name(self) -> &'static str {
                match self {
                    Self::Scalar(_) => "scalar",
                    $(#[cfg(target_arch = $arch)] Self::$set(_) => $name,)*
                }
            }
        }
    };
}
use define_tokens;
with_instruction_sets!(define_tokens {});

impl PartialEq for Isa {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.0) == std::mem::discriminant(&other.0)
    }
}

impl Eq for Isa {}

impl Isa {
    /// Plain code, which every CPU runs.
    pub const SCALAR: Self = Self(Token::Scalar(lanes::Scalar));

    /// Every instruction set that this CPU has, the widest last.
    ///
    /// AVX-512 counts only with VBMI, VBMI2 and VPOPCNTDQ, so from Ice Lake and Zen 4 on.
    pub fn available() -> impl Iterator<Item = Self> {
        Token::available().map(Self)
    }

    /// The widest instruction set that this CPU has.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::SCALAR)
    }

    /// Like [`detect`](Self::detect), but no wider than the environment's `SIGLA_ISA`.
    pub fn from_env() -> Result<Self> {
        match std::env::var_os("SIGLA_ISA") {
            Some(name) if !name.is_empty() => Self::at_most(&name.to_string_lossy()),
            _ => Ok(Self::detect()),
        }
    }

    /// The widest instruction set of this CPU that is no wider than `scalar`, `neon`, `avx2` or
    /// `avx512`.
    pub fn at_most(name: &str) -> Result<Self> {
        let rank = |name: &str| NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
        let limit = rank(name).ok_or_else(|| Error::UnknownIsa(name.to_owned()))?;
        let allowed = Self::available().filter(|isa| rank(isa.name()) <= Some(limit));
        Ok(allowed.last().unwrap_or(Self::SCALAR))
    }

    /// The name that `SIGLA_ISA` knows it by.
    pub fn name(self) -> &'static str {
        self.0.name()
    }
}

impl fmt::Debug for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Makes a closure an `FnOnce` from the start. Any other is called through a shim that the compiler
/// need not inline, and then the body loses the CPU's features.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub(crate) fn once<T, F: FnOnce() -> T>(body: F) -> F {
    body
}

/// Compiles `$body` once for each instruction set, and runs the one that `$isa` names.
///
/// Only code that is inlined into `$body` gets the CPU's features, so every function and closure
/// on the way to an intrinsic or a hot loop is `#[inline(always)]`. With `move`, a few small
/// captures travel in registers.
macro_rules! with_lanes {
    ($isa:expr, $($by_value:ident)? |$lanes:pat_param| $body:expr) => {
        $crate::isa::with_instruction_sets!(dispatch {
            $isa, $lanes, $body, $crate::isa::once(#[inline(always)] $($by_value)? || $body)
        })
    };
}
pub(crate) use with_lanes;

/// The `match` of [`with_lanes`]. `$closure` is `$body` again, to run with the CPU's features.
macro_rules! dispatch {
    ([$(($set:ident, $name:tt, $arch:tt))*] $isa:expr, $lanes:pat_param, $body:expr, $closure:expr) => {
        match $isa.0 {
            $crate::isa::Token::Scalar($lanes) => $body,
            $(#[cfg(target_arch = $arch)]
            $crate::isa::Token::$set(token) => {
                let $lanes = token;
                token.vectorize($closure)
            })*
        }
    };
}
pub(crate) use dispatch;
