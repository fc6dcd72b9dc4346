//! The procedure that rebases. An interactive plan is a temporary table, so nothing is begun until it is carried out.

use clap::Args;
use coppice_repo::{Commit, Draft, Error as Refusal, MergeOutcome, OperationKind, RebaseStep};
use coppice_rows::sql_error;
use coppice_table::{Column, Schema, Table};
use coppice_types::{Decimal, SqlType, Value, quote_identifier};

use super::merging::Replay;
use super::{Listing, Result, Session, refuse, row, status_with};
use crate::access::Access;
use crate::versioning::fault::Fault;

const ORDER_TYPE: SqlType = SqlType::Decimal { precision: 10, scale: 2 };

#[derive(Args)]
pub(super) struct Rebase {
    #[arg(short, long, requires = "revisions")]
    interactive: bool,
    #[command(flatten)]
    replay: Replay,
}

/// An interactive rebase whose table is being edited.
#[derive(Clone)]
pub(crate) struct RebasePlan {
    database: String,
    table: String,
    head: Commit,
    upstream: Commit,
    offered: Vec<RebaseStep>,
}

impl Session {
    /// `name` is the one that it was called by, and that its table gets.
    pub(super) fn call_rebase(&mut self, name: &str, Rebase { interactive, replay }: Rebase) -> Result<Listing> {
        let branch = self.branch_of(&self.database_or_current(None)?)?.1;
        let outcome = match (self.rebase_plan.clone(), replay.revisions.as_slice()) {
            (Some(plan), []) => {
                let outcome = replay.resume.then(|| self.carry_out(&plan)).transpose()?;
                self.rebase_plan = None;
                if let Some(home) = self.temporary_home(&plan.database, &plan.table).map(str::to_owned) {
                    self.drop_temporary(&home);
                }
                outcome
            }
            (Some(_), _) => return Err(Refusal::InProgress(OperationKind::Rebase).into()),
            (None, [upstream]) if interactive => {
                let table = name.to_ascii_lowercase();
                self.plan_rebase(upstream, &table)?;
                let next = format!("adjust the plan in the {table} table, then call {table}('--continue')");
                return Ok(status_with(0, format!("interactive rebase started on branch {branch}; {next}")));
            }
            (None, _) => self.replay(replay, OperationKind::Rebase, Draft::rebase)?,
        };
        Ok(match outcome {
            None => status_with(0, "Rebase aborted".to_owned()),
            Some(MergeOutcome::UpToDate) => status_with(0, format!("Current branch {branch} is up to date")),
            Some(MergeOutcome::Stopped(open)) => {
                status_with(1, format!("conflicts found in: {}", open.table_names().join(", ")))
            }
            Some(_) => status_with(0, format!("Successfully rebased and updated refs/heads/{branch}")),
        })
    }

    fn plan_rebase(&mut self, upstream: &str, name: &str) -> Result<()> {
        let (database, snapshot) = (self.database_or_current(None)?, self.current_source()?.snapshot);
        self.workspace_to_write(&database, Access::Write)?;
        let offered = snapshot.rebase_plan(upstream)?;
        if offered.is_empty() {
            return refuse(format_args!("this branch has no commits that '{upstream}' lacks"));
        }
        let actions = ["pick", "drop", "squash", "fixup", "reword"].map(Into::into);
        let columns = [
            ("rebase_order", ORDER_TYPE),
            ("action", SqlType::Enum(actions.into())),
            ("commit_hash", SqlType::VarChar(64)),
            ("commit_message", SqlType::LONGTEXT),
        ];
        let columns = columns.map(|(name, ty)| Column { nullable: false, ..Column::new(name, ty) });
        let mut table = Table::create(Schema::new(columns.into(), &[0]))?;
        for (order, RebaseStep { commit, message, .. }) in (1..).zip(&offered) {
            let order = Value::Decimal(Decimal::new(order * 100, 2));
            table.write_row(None, Some(row![order, "pick", commit.id().to_string(), message.as_str()].into()));
        }
        let (head, upstream) = (snapshot.head()?, snapshot.commit_at(upstream)?);
        self.create_temporary(&database, name, |session, home| {
            session.writable(home, Access::Write)?.create_table(name, table).map_err(sql_error)
        })?;
        self.rebase_plan = Some(RebasePlan { database, table: name.to_owned(), head, upstream, offered });
        Ok(())
    }

    fn carry_out(&mut self, plan: &RebasePlan) -> Result<MergeOutcome> {
        let [database, table] = [&plan.database, &plan.table].map(|name| quote_identifier(name));
        let query = format!("SELECT action, commit_hash, commit_message FROM {database}.{table} ORDER BY rebase_order");
        let mut lines = Vec::new();
        self.run_text(&query)?.for_each_row(|row| {
            lines.push([0, 1, 2].map(|column| row[column].to_string()));
            Ok::<_, Fault>(())
        })?;
        if lines.is_empty() {
            return refuse("the plan has no steps. Give up with '--abort', or mark each step as 'drop'");
        }
        let (steps, committer) = (RebaseStep::edited(&plan.offered, lines)?, self.identity());
        self.operate(|draft| draft.rebase_by_plan(&plan.head, &plan.upstream.id().to_string(), steps, &committer))
    }
}
