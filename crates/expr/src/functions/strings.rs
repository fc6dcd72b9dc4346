//! Functions that cut, join and pad strings. Positions count characters in text and bytes in binary strings.

use coppice_types::{SqlType, Value};

use crate::function::Param::String as Str;
use crate::function::{Call, Function, Returns};
use crate::{Expr, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TrimSide {
    Leading,
    Trailing,
    Both,
}

/// In the order of `TrimSide`.
static TRIMS: [Function; 3] = [
    Function::new("ltrim", &[Str, Str], Returns::Substring, |call| trim(call, TrimSide::Leading)).optional(1),
    Function::new("rtrim", &[Str, Str], Returns::Substring, |call| trim(call, TrimSide::Trailing)).optional(1),
    Function::new("trim", &[Str, Str], Returns::Substring, |call| trim(call, TrimSide::Both)).optional(1),
];

impl Expr {
    /// `TRIM(side removed FROM self)`, which without `removed` takes spaces.
    pub fn trim(self, side: TrimSide, removed: Option<Self>) -> Result<Self> {
        TRIMS[side as usize].bind(std::iter::once(self).chain(removed).collect())
    }
}

/// A result of the call's type from bytes that, if that is text, are whole characters.
pub(super) fn string(call: &Call<'_>, bytes: &[u8]) -> Result<Value> {
    Ok(if call.ty().is_binary() { bytes.into() } else { str::from_utf8(bytes).ok().into() })
}

fn trim(call: &Call<'_>, side: TrimSide) -> Result<Value> {
    let (mut rest, removed) = (call.bytes(0), if call.count() > 1 { call.bytes(1) } else { b" " });
    if !removed.is_empty() {
        while let Some(shorter) = rest.strip_prefix(removed).filter(|_| side != TrimSide::Trailing) {
            rest = shorter;
        }
        while let Some(shorter) = rest.strip_suffix(removed).filter(|_| side != TrimSide::Leading) {
            rest = shorter;
        }
    }
    string(call, rest)
}

/// The longest string that a function builds. As past MySQL's `max_allowed_packet`, a longer one is NULL.
pub(super) const RESULT_BYTES_MAX: usize = 64 << 20;

/// `CAST(string AS CHAR(length))`, or `AS BINARY(length)`, which also pads with zeros.
pub(crate) fn cut(string: Expr, length: u32) -> Expr {
    static CUT: Function = Function::internal("cut", |call| {
        let (length, whole) = (call.int(1) as usize, call.value(0));
        let cut: Value = match whole {
            Value::Text(text) => text[..text.char_indices().nth(length).map_or(text.len(), |(end, _)| end)].into(),
            _ if length > RESULT_BYTES_MAX => Value::Null,
            _ => call.bytes(0).iter().copied().chain(std::iter::repeat(0)).take(length).collect::<Vec<_>>().into(),
        };
        if cut.as_bytes().map(<[u8]>::len) >= Some(call.bytes(0).len()) {
            return Ok(cut);
        }
        call.settings.tolerate(cut, || crate::Error::truncated(&call.ty().to_string().to_uppercase(), whole))
    })
    .tolerant();
    let ty = if string.ty().is_binary() { SqlType::VarBinary(length) } else { SqlType::VarChar(length) };
    CUT.node(vec![string, Expr::literal(i64::from(length))], ty)
}
