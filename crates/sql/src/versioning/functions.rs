//! Scalar functions about versions. All calls in a statement see the repository at one moment.

use coppice_expr::{Callback, Context, Expr};
use coppice_repo::Snapshot;
use coppice_types::{SqlType, Value};

use super::fault::Result;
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
            (_, "version") if args.is_empty() => return Ok(Some(Expr::literal(env!("CARGO_PKG_VERSION")))),
            _ => return Ok(None),
        };
        if !counts.contains(&args.len()) {
            let message = format!("Incorrect parameter count in the call to native function '{name}'");
            return Err(Error::new(1582, "42000", message));
        }
        let ty = if matches!(function, Function::HasAncestor) { SqlType::Boolean } else { SqlType::VarChar(1024) };
        let has_branches = self.database().is_some_and(|database| !crate::engine::is_information_schema(database));
        let value = match function {
            Function::ActiveBranch if !has_branches => Value::Null,
            _ => {
                let snapshot = self.current_source()?.snapshot;
                let compute = move |args: &[Value]| Ok(function.compute(&snapshot, args)?);
                let call = Expr::callback(Callback::new(name, compute), args.to_vec(), ty.clone());
                if args.iter().any(|arg| arg.as_literal().is_none()) {
                    return Ok(Some(call));
                }
                call.eval(&[], &Context::default())?
            }
        };
        Ok(Some(Expr::typed_literal(value, ty)))
    }
}

impl Function {
    fn compute(self, snapshot: &Snapshot, args: &[Value]) -> Result<Value> {
        let args: Vec<_> = args.iter().map(Value::to_string).collect();
        let commit = |index: usize| snapshot.commit_at(&args[index]);
        let hash = match self {
            Self::ActiveBranch => return Ok((!snapshot.is_detached()).then(|| snapshot.branch()).into()),
            Self::HasAncestor => return Ok(commit(0)?.has_ancestor(&commit(1)?)?.into()),
            Self::HashOf => commit(0)?.id(),
            Self::MergeBase => commit(0)?.merge_base(&commit(1)?)?.id(),
            Self::HashOfTable => snapshot.working_root()?.hash(Some(&args[0]))?,
            Self::HashOfDatabase => {
                snapshot.revision(args.first().map_or("WORKING", String::as_str))?.root.hash(None)?
            }
        };
        Ok(hash.to_string().into())
    }
}
