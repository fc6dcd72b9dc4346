//! Expressions as text, for plans and error messages. Columns appear as `#index`.

use std::fmt;

use coppice_types::sql_literal;

use crate::{Comparison, Expr, Op};

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["=", "<>", "<", "<=", ">", ">=", "<=>"][*self as usize])
    }
}

struct Joined<'a>(&'a [Expr], &'a str);

impl fmt::Display for Joined<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |position: usize| if position == 0 { "" } else { self.1 };
        self.0.iter().enumerate().try_for_each(|(position, expr)| write!(f, "{}{expr}", separator(position)))
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args = self.args();
        match self.op() {
            Op::Column(index) => write!(f, "#{index}"),
            Op::Literal(value) => f.write_str(&sql_literal(value, self.ty())),
            Op::Parameter(index) => write!(f, "?{index}"),
            Op::Subquery(id) => write!(f, "subquery{id}({})", Joined(args, ", ")),
            Op::Callback(callback) => write!(f, "{callback:?}({})", Joined(args, ", ")),
            Op::And => write!(f, "({})", Joined(args, " and ")),
            Op::Or => write!(f, "({})", Joined(args, " or ")),
            Op::Not => write!(f, "(not {})", args[0]),
            Op::Compare(comparison) => write!(f, "({} {comparison} {})", args[0], args[1]),
            Op::IsNull => write!(f, "({} is null)", args[0]),
            Op::InList => write!(f, "({} in ({}))", args[0], Joined(&args[1..], ", ")),
            Op::Case => {
                f.write_str("case")?;
                args.chunks(2).try_for_each(|branch| match branch {
                    [when, then] => write!(f, " when {when} then {then}"),
                    _ => write!(f, " else {} end", branch[0]),
                })
            }
            Op::Coalesce => write!(f, "coalesce({})", Joined(args, ", ")),
            Op::Cast => write!(f, "cast({} as {})", args[0], self.ty()),
            Op::Like { escape: Some('\\') } => write!(f, "({} like {})", args[0], args[1]),
            Op::Like { escape } => write!(f, "({} like {} escape '{}')", args[0], args[1], String::from_iter(escape)),
            Op::Call(function) if function.is_infix() => write!(f, "({} {} {})", args[0], function.name(), args[1]),
            Op::Call(function) => write!(f, "{}({})", function.name(), Joined(args, ", ")),
        }
    }
}
