//! Scalar functions about versions. Each is computed once, when its statement is bound.

use coppice_expr::Expr;
use coppice_types::{SqlType, Value};

use super::fault::{Fault, Result};
use super::unprefixed;
use crate::{Error, Session};

#[derive(Clone, Copy)]
enum Function {
    ActiveBranch,
    HashOf,
    HashOfTable,
    HashOfDatabase,
    MergeBase,
    HasAncestor,
    Version,
}

impl Session {
    /// `None` if `name`, in lower case, is not one of them.
    pub(crate) fn version_function(&mut self, name: &str, args: &[Expr]) -> crate::Result<Option<Expr>> {
        let (function, counts) = match (name, unprefixed(name).unwrap_or_default()) {
            ("active_branch", _) | (_, "active_branch") => (Function::ActiveBranch, 0..=0),
            ("has_ancestor", _) | (_, "has_ancestor") => (Function::HasAncestor, 2..=2),
            ("hashof", _) | (_, "hashof") => (Function::HashOf, 1..=1),
            (_, "hashof_table") => (Function::HashOfTable, 1..=1),
            (_, "hashof_db") => (Function::HashOfDatabase, 0..=1),
            (_, "merge_base") => (Function::MergeBase, 2..=2),
            (_, "version") => (Function::Version, 0..=0),
            _ => return Ok(None),
        };
        if !counts.contains(&args.len()) {
            let message = format!("Incorrect parameter count in the call to native function '{name}'");
            return Err(Error::new(1582, "42000", message));
        }
        let varies = || Error::unsupported(format_args!("{name}() of a value that is not a constant"));
        let args = args.iter().map(|arg| arg.as_literal().ok_or_else(varies)).collect::<crate::Result<Vec<_>>>()?;
        let is_null = args.iter().any(|arg| arg.is_null());
        let args: Vec<_> = args.iter().map(ToString::to_string).collect();
        let value = if is_null { Value::Null } else { self.compute(function, &args)? };
        let ty = if matches!(function, Function::HasAncestor) { SqlType::Boolean } else { SqlType::VarChar(1024) };
        Ok(Some(Expr::typed_literal(value, ty)))
    }

    fn compute(&mut self, function: Function, args: &[String]) -> Result<Value> {
        let has_branches = self.database().is_some_and(|database| !crate::engine::is_information_schema(database));
        let mut snapshot = || self.current_source().map(|source| source.snapshot);
        let mut commit = |index: usize| Ok::<_, Fault>(snapshot()?.commit_at(&args[index])?);
        Ok(match function {
            Function::Version => env!("CARGO_PKG_VERSION").into(),
            Function::ActiveBranch if !has_branches => Value::Null,
            Function::ActiveBranch => snapshot().map(|it| (!it.is_detached()).then(|| it.branch().to_owned()))?.into(),
            Function::HashOf => commit(0)?.id().to_string().into(),
            Function::MergeBase => commit(0)?.merge_base(&commit(1)?)?.id().to_string().into(),
            Function::HasAncestor => commit(0)?.has_ancestor(&commit(1)?)?.into(),
            Function::HashOfTable => snapshot()?.working_root()?.hash(Some(&args[0]))?.to_string().into(),
            Function::HashOfDatabase => snapshot()?
                .revision(args.first().map_or("WORKING", String::as_str))?
                .root
                .hash(None)?
                .to_string()
                .into(),
        })
    }
}
