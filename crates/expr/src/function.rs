//! How a scalar function is declared, typed and called.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use arrow_array::ArrayRef;
use coppice_types::{Decimal, SqlType, Value};

use crate::kernels::Batch;
use crate::typing::{char_length_max, is_binary_string, string_type};
use crate::{Error, Expr, Op, Result, Settings};

/// The longest string that a function builds: MySQL's default `max_allowed_packet`.
pub(crate) const RESULT_BYTES_MAX: usize = 64 << 20;

/// A scalar function. Its name identifies it.
pub struct Function {
    name: &'static str,
    body: Body,
    pub(crate) kernel: Option<Kernel>,
    params: &'static [Param],
    required: usize,
    /// How many of the last parameters may be given again and again.
    repeating: usize,
    returns: Returns,
    sees_nulls: bool,
    gives_null: bool,
    is_infix: bool,
    failure: Failure,
    stability: Stability,
}

type Body = fn(&Call<'_>) -> Result<Value>;
type Kernel = fn(&Batch<'_>) -> Option<ArrayRef>;

/// What an argument is cast to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Param {
    Any,
    /// Signed or unsigned, as it comes.
    Integer,
    /// An integer, for which NULL counts as 0.
    Mode,
    Unsigned,
    Double,
    /// Text, or bytes if any such argument is.
    String,
    Text,
    /// Text or bytes, as it comes.
    Bytes,
    Date,
    DateTime,
    Time,
    /// A document: JSON, or text that holds it.
    Json,
    /// Anything, as the JSON that stands for it.
    JsonValue,
}

#[derive(Clone, Copy)]
pub(crate) enum Returns {
    Truth,
    Integer,
    Unsigned,
    Double,
    Date,
    Json,
    Text,
    Bytes,
    VarChar(u32),
    /// Text or bytes, as the `Param::String` arguments are.
    String,
    /// A string no longer than the first argument.
    Substring,
    /// Worked out from the arguments after their casts.
    Computed(fn(&[Expr]) -> SqlType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    Never,
    WhenStrict,
    Possible,
}

/// What a value depends on besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stability {
    Pure,
    Statement,
    Row,
    Volatile,
}

impl Function {
    /// A function that gives NULL if and only if an argument is NULL, and never fails.
    pub(crate) const fn new(name: &'static str, params: &'static [Param], returns: Returns, body: Body) -> Self {
        Self {
            name,
            body,
            kernel: None,
            params,
            required: params.len(),
            repeating: 0,
            returns,
            sees_nulls: false,
            gives_null: false,
            is_infix: false,
            failure: Failure::Never,
            stability: Stability::Pure,
        }
    }

    /// One that is typed by whoever calls `node`.
    pub(crate) const fn internal(name: &'static str, body: Body) -> Self {
        Self::new(name, &[], Returns::Truth, body)
    }

    /// The last `count` parameters may be left out.
    pub(crate) const fn optional(self, count: usize) -> Self {
        Self { required: self.params.len() - count, ..self }
    }

    pub(crate) const fn repeating(self, count: usize) -> Self {
        Self { repeating: count, ..self }
    }

    /// The body is called with NULL arguments too.
    pub(crate) const fn sees_nulls(self) -> Self {
        Self { sees_nulls: true, ..self }
    }

    /// The body may give NULL.
    pub(crate) const fn nullable(self) -> Self {
        Self { gives_null: true, ..self }
    }

    /// The body gives NULL or a near value for bad arguments, which in strict mode are an error.
    pub(crate) const fn tolerant(self) -> Self {
        Self { gives_null: true, failure: Failure::WhenStrict, ..self }
    }

    pub(crate) const fn fallible(self) -> Self {
        Self { failure: Failure::Possible, ..self }
    }

    pub(crate) const fn reads_settings(self) -> Self {
        Self { stability: Stability::Statement, ..self }
    }

    pub(crate) const fn volatile(self) -> Self {
        Self { stability: Stability::Volatile, ..self }
    }

    pub(crate) const fn infix(self) -> Self {
        Self { is_infix: true, ..self }
    }

    pub(crate) const fn vectorised(self, kernel: Kernel) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// In lower case.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn passes_nulls_on(&self) -> bool {
        !self.sees_nulls
    }

    pub(crate) fn is_infix(&self) -> bool {
        self.is_infix
    }

    pub(crate) fn failure(&self) -> Failure {
        self.failure
    }

    pub(crate) fn stability(&self) -> Stability {
        self.stability
    }

    pub(crate) fn may_give_null(&self, has_nullable_argument: bool) -> bool {
        self.gives_null || (has_nullable_argument && !self.sees_nulls)
    }

    /// A call on arguments that are already as the body wants them.
    pub(crate) fn node(&'static self, args: Vec<Expr>, ty: SqlType) -> Expr {
        Expr::node(Op::Call(self), args, ty)
    }

    /// A call on any arguments, which are counted and cast.
    pub(crate) fn bind(&'static self, args: Vec<Expr>) -> Result<Expr> {
        let surplus = args.len().saturating_sub(self.params.len());
        if args.len() < self.required || !surplus.is_multiple_of(self.repeating) {
            return Err(Error::argument_count(self.name));
        }
        let repeated = &self.params[self.params.len() - self.repeating..];
        let params = || self.params.iter().chain(repeated.iter().cycle());
        // A function that changes one string gives that string's kind.
        let deciding = if self.repeating == 0 && matches!(self.returns, Returns::String | Returns::Substring) {
            1
        } else {
            usize::MAX
        };
        let strings = params().zip(&args).filter(|(param, _)| **param == Param::String).map(|(_, arg)| arg);
        let is_binary = Expr::meet_as_bytes(strings.take(deciding));
        let args = params().zip(args).map(|(param, arg)| param.coerce(arg, is_binary, self.name));
        let args = args.collect::<Result<Vec<_>>>()?;
        let ty = match self.returns {
            Returns::Truth => SqlType::Truth,
            Returns::Integer => SqlType::BIGINT,
            Returns::Unsigned => SqlType::BIGINT_UNSIGNED,
            Returns::Double => SqlType::Double,
            Returns::Date => SqlType::Date,
            Returns::Json => SqlType::Json,
            Returns::Text => SqlType::LONGTEXT,
            Returns::Bytes => SqlType::LONGBLOB,
            Returns::VarChar(length) => SqlType::VarChar(length),
            Returns::String => string_type(u64::MAX, is_binary),
            Returns::Substring => string_type(char_length_max(args[0].ty()), is_binary),
            Returns::Computed(compute) => compute(&args),
        };
        Ok(self.node(args, ty))
    }

    #[inline]
    pub(crate) fn apply(&self, expr: &Expr, values: &[Cow<'_, Value>], settings: &Settings) -> Result<Value> {
        if !self.sees_nulls && values.iter().any(|value| value.is_null()) {
            return Ok(Value::Null);
        }
        let call = Call { expr, values, settings };
        let result = (self.body)(&call)?;
        // Nested calls that each double a string would otherwise use up all memory.
        let length = |value: &Value| value.as_bytes().map_or(0, <[u8]>::len);
        if length(&result) > RESULT_BYTES_MAX && values.iter().all(|value| length(value) < length(&result)) {
            return Err(call.too_long());
        }
        Ok(result)
    }
}

impl Param {
    fn coerce(self, arg: Expr, is_binary: bool, function: &str) -> Result<Expr> {
        Ok(match self {
            Self::Any => arg,
            Self::Integer => arg.integer(),
            Self::Mode => Expr::coalesce(vec![arg.cast(&SqlType::BIGINT), Expr::literal(0_i64)]),
            Self::Unsigned => arg.cast(&SqlType::BIGINT_UNSIGNED),
            Self::Double => arg.cast(&SqlType::Double),
            Self::String => arg.string(is_binary),
            Self::Text => arg.string(false),
            Self::Bytes => {
                let is_binary = is_binary_string(arg.ty());
                arg.string(is_binary)
            }
            Self::Date => arg.cast(&SqlType::Date),
            Self::DateTime => {
                let digits = if arg.ty().is_temporal() { arg.ty().scale() } else { 6 };
                arg.cast(&SqlType::DateTime(digits))
            }
            Self::Time => {
                let digits = if arg.ty().is_temporal() { arg.ty().scale() } else { 6 };
                arg.cast(&SqlType::Time(digits))
            }
            Self::Json => arg.json_document(function)?,
            Self::JsonValue => arg.json_value(),
        })
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// One call of a function's body. Asking for an argument as another type than it was cast to is a bug.
pub(crate) struct Call<'a> {
    pub expr: &'a Expr,
    pub values: &'a [Cow<'a, Value>],
    pub settings: &'a Settings,
}

impl<'a> Call<'a> {
    /// The type of the result.
    pub fn ty(&self) -> &'a SqlType {
        self.expr.ty()
    }

    pub fn arg_type(&self, index: usize) -> &'a SqlType {
        self.expr.args()[index].ty()
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn value(&self, index: usize) -> &'a Value {
        &self.values[index]
    }

    /// The whole number that an integer, date or time is stored as.
    pub fn wide(&self, index: usize) -> i128 {
        self.value(index).stored_integer().expect("cast to an integer, date or time")
    }

    /// As `wide`, with the largest unsigned values cut to the largest signed one.
    pub fn int(&self, index: usize) -> i64 {
        self.wide(index).try_into().unwrap_or(i64::MAX)
    }

    pub fn int_or(&self, index: usize, default: i64) -> i64 {
        if index < self.count() { self.int(index) } else { default }
    }

    pub fn double(&self, index: usize) -> f64 {
        let Value::Double(number) = self.value(index) else { unreachable!("cast to a double") };
        *number
    }

    pub fn decimal(&self, index: usize) -> Decimal {
        Decimal::new(self.wide(index), self.arg_type(index).scale())
    }

    pub fn text(&self, index: usize) -> &'a str {
        self.value(index).as_str().expect("cast to text")
    }

    pub fn bytes(&self, index: usize) -> &'a [u8] {
        self.value(index).as_bytes().expect("cast to a string")
    }

    pub fn name(&self) -> &'static str {
        if let Op::Call(function) = self.expr.op() { function.name } else { "" }
    }

    /// The first argument is not what the function reads.
    pub fn wrong_value(&self) -> Error {
        Error::new(
            1411,
            "HY000",
            format!("Incorrect value: '{:.128}' for function {}", self.value(0).to_string(), self.name()),
        )
    }

    pub fn too_long(&self) -> Error {
        Error::new(1301, "HY000", format!("Result of {}() was larger than {RESULT_BYTES_MAX} bytes", self.name()))
    }

    pub fn out_of_range(&self) -> Error {
        Error::out_of_range(self.ty(), self.expr)
    }

    /// A result of the call's integer or decimal type, from the number that it is stored as.
    pub fn exact(&self, number: Option<i128>) -> Result<Value> {
        let fits = |number: &i128| match self.ty().integer_range() {
            Some(range) => range.contains(number),
            None => Decimal::new(*number, 0).fits(Decimal::DIGITS_MAX),
        };
        let value = number.filter(fits).and_then(|number| Value::from_stored_integer(number, self.ty()));
        value.ok_or_else(|| self.out_of_range())
    }

    pub fn finite(&self, number: f64) -> Result<Value> {
        if number.is_finite() { Ok(Value::Double(number)) } else { Err(self.out_of_range()) }
    }
}
