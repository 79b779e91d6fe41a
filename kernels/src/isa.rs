//! Choosing an instruction set at run time.

use std::fmt;

use crate::lanes;
use crate::{Error, Result};

/// An instruction set that this CPU has. Holding one is the proof.
#[derive(Clone, Copy)]
pub struct Isa(pub(crate) Token);

#[derive(Clone, Copy)]
pub(crate) enum Token {
    Scalar(lanes::Scalar),
    #[cfg(target_arch = "x86_64")]
    Avx2(lanes::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(lanes::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(lanes::Neon),
}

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
        let tokens = [
            Some(Self::SCALAR.0),
            #[cfg(target_arch = "x86_64")]
            lanes::Avx2::try_new().map(Token::Avx2),
            #[cfg(target_arch = "x86_64")]
            lanes::Avx512::try_new().map(Token::Avx512),
            #[cfg(target_arch = "aarch64")]
            lanes::Neon::try_new().map(Token::Neon),
        ];
        tokens.into_iter().flatten().map(Self)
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
        let rank = |name: &str| {
            ["scalar", "neon", "avx2", "avx512"].iter().position(|n| n.eq_ignore_ascii_case(name))
        };
        let limit = rank(name).ok_or_else(|| Error::UnknownIsa(name.to_owned()))?;
        let allowed = Self::available().filter(|isa| rank(isa.name()) <= Some(limit));
        Ok(allowed.last().unwrap_or(Self::SCALAR))
    }

    /// The name that `SIGLA_ISA` knows it by.
    pub fn name(self) -> &'static str {
        match self.0 {
            Token::Scalar(_) => "scalar",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
        }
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
        match $isa.0 {
            $crate::isa::Token::Scalar($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx2(token) => {
                let $lanes = token;
                token.vectorize($crate::isa::once(
                    #[inline(always)]
                    $($by_value)? || $body,
                ))
            }
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx512(token) => {
                let $lanes = token;
                token.vectorize($crate::isa::once(
                    #[inline(always)]
                    $($by_value)? || $body,
                ))
            }
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Token::Neon(token) => {
                let $lanes = token;
                token.vectorize($crate::isa::once(
                    #[inline(always)]
                    $($by_value)? || $body,
                ))
            }
        }
    };
}
pub(crate) use with_lanes;
