//! The system tables and table functions, by name.

mod commits;
mod history;
mod merging;
mod refs;
mod row_diffs;
mod table_diffs;

use coppice_repo::{Range, Revision, Signature};
use coppice_table::{Column, Schema};
use coppice_types::Value;

use super::computed::SharedTable;
use super::fault::{Result, refuse};
use super::{Source, strip_any_case, unprefixed};
use crate::listing::{Listing, row};
use crate::{Error, Session};
pub(super) use merging::{CONFLICT_ID, conflict_id, our_column};

/// The tables of which there is one for each user table, whose name follows theirs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Companion {
    Diff,
    CommitDiff,
    History,
    Blame,
    Workspace,
    Conflicts,
    Violations,
}

impl Companion {
    /// `name` has no `coppice_` or `dolt_`. Gives the user table's name too.
    pub fn parse(name: &str) -> Option<(Self, &str)> {
        let prefixes = [
            ("diff_", Self::Diff),
            ("commit_diff_", Self::CommitDiff),
            ("history_", Self::History),
            ("blame_", Self::Blame),
            ("workspace_", Self::Workspace),
            ("conflicts_", Self::Conflicts),
            ("constraint_violations_", Self::Violations),
        ];
        prefixes.into_iter().find_map(|(prefix, kind)| Some((kind, strip_any_case(name, prefix)?)))
    }
}

impl Session {
    /// `None` if there is none of this name.
    pub(crate) fn system_table(
        &mut self,
        database: &str,
        name: &str,
        as_of: Option<&Value>,
    ) -> crate::Result<Option<SharedTable>> {
        let Some(name) = unprefixed(name) else { return Ok(None) };
        Ok(self.source(database, as_of)?.table(name)?)
    }

    /// `name` is in lower case.
    pub(crate) fn table_function(&mut self, name: &str, args: &[Value]) -> crate::Result<SharedTable> {
        if name == "read_file" {
            return self.read_file(args);
        }
        let function = match unprefixed(name).unwrap_or_default() {
            "log" => commits::log_of,
            "reflog" => refs::reflog,
            "diff" => row_diffs::between,
            "diff_stat" => table_diffs::stat,
            "diff_summary" => table_diffs::summary,
            "schema_diff" => table_diffs::schemas,
            "patch" => table_diffs::patch,
            "preview_merge_conflicts_summary" => merging::preview_summary,
            "preview_merge_conflicts" => merging::preview,
            _ => return Err(Error::new(1305, "42000", format!("Table function {name} does not exist"))),
        };
        if args.iter().any(Value::is_null) {
            return Err(Error::wrong_arguments(name));
        }
        Ok(function(self.current_source()?, &args.iter().map(Value::to_string).collect::<Vec<_>>())?)
    }
}

impl Source {
    fn table(self, name: &str) -> Result<Option<SharedTable>> {
        Ok(Some(match name.to_ascii_lowercase().as_str() {
            "status" => refs::status(self),
            "branches" => refs::branches(self),
            "remote_branches" => refs::remote_branches(self),
            "remotes" => refs::remotes(self),
            "protected_branches" => refs::protected_branches(self),
            "tags" => refs::tags(self),
            "stashes" => refs::stashes(self),
            "schemas" => refs::views(self),
            "log" => commits::log_of(self, &[])?,
            "commits" => commits::all(self),
            "commit_ancestors" => commits::ancestors(self),
            "diff" => table_diffs::by_commit(self),
            "column_diff" => table_diffs::columns_by_commit(self),
            "merge_status" => merging::status(self),
            "conflicts" => merging::conflict_counts(self),
            "schema_conflicts" => merging::schema_conflicts(self),
            "constraint_violations" => merging::violation_counts(self),
            // It becomes a stored table when a row is first inserted.
            "ignore" => std::sync::Arc::new(Listing::new("pattern, ignored?", Vec::new())),
            _ => return Companion::parse(name).map_or(Ok(None), |(kind, table)| self.companion(kind, table)),
        }))
    }

    fn companion(self, kind: Companion, name: &str) -> Result<Option<SharedTable>> {
        let Some(table) = self.snapshot.working_root()?.table(name)? else { return Ok(None) };
        let name = name.to_owned();
        Ok(Some(match kind {
            Companion::Diff => row_diffs::by_commit(self, name, table),
            Companion::CommitDiff => row_diffs::between_filtered(self, name, table),
            Companion::Workspace => row_diffs::workspace(self, name, table),
            Companion::History => history::rows(self, name, table),
            Companion::Blame => history::blame(self, name)?,
            Companion::Conflicts => merging::conflicts(&self, &name, table)?,
            Companion::Violations => merging::violations(&self, &name, &table)?,
        }))
    }

    /// Reads two revisions or a range, and then perhaps a table's name.
    fn diff_arguments<'a>(&self, args: &'a [String]) -> Result<([Revision; 2], Option<&'a str>)> {
        let ((from, to), rest) = match (args.first().and_then(|first| Range::parse(first)), args) {
            (Some(range), [_, rest @ ..]) if rest.len() <= 1 => (self.snapshot.diff_ends(&range)?, rest),
            (None, [from, to, rest @ ..]) if rest.len() <= 1 => {
                ((self.snapshot.revision(from)?, self.snapshot.revision(to)?), rest)
            }
            _ => return refuse("give two revisions or a range such as 'a..b', and then at most one table"),
        };
        Ok(([from, to], rest.first().map(String::as_str)))
    }
}

fn prefixed(prefix: &str, schema: &Schema) -> Vec<Column> {
    schema.columns.iter().map(|column| Column::new(format!("{prefix}{}", column.name), column.ty.clone())).collect()
}

/// A name, an email address and a time.
fn signed(signature: &Signature) -> Vec<Value> {
    row![signature.name.as_str(), signature.email.as_str(), Value::DateTime(signature.micros)]
}
