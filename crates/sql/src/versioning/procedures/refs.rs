//! The procedures for branches, tags and garbage collection.

use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use coppice_repo::{Compression, Error as Refusal, GcOptions, Identity, Upstream};

use super::working::parse_identity;
use super::{Listing, Result, Session, refuse, status_with, succeeded};
use crate::Error;
use crate::access::Access;
use crate::session::split_revision;

#[derive(Args)]
#[command(group(ArgGroup::new("action").args(["delete", "force_delete", "rename", "copy", "protect", "unprotect"])))]
pub(super) struct Branch {
    #[arg(short, long)]
    delete: bool,
    #[arg(short = 'D')]
    force_delete: bool,
    #[arg(short = 'm', long = "move")]
    rename: bool,
    #[arg(short, long)]
    copy: bool,
    #[arg(long)]
    protect: bool,
    #[arg(long)]
    unprotect: bool,
    #[arg(short, long)]
    force: bool,
    #[arg(short = 'u', long, group = "action")]
    set_upstream_to: Option<String>,
    #[arg(required_unless_present = "set_upstream_to")]
    names: Vec<String>,
}

#[derive(Args)]
pub(super) struct Checkout {
    #[arg(short = 'b')]
    new_branch: Option<String>,
    #[arg(short = 'B', conflicts_with = "new_branch")]
    replaced_branch: Option<String>,
    targets: Vec<String>,
    #[arg(last = true, conflicts_with_all = ["new_branch", "replaced_branch"])]
    tables: Vec<String>,
}

#[derive(Args)]
pub(super) struct Tag {
    #[arg(short, long, default_value = "", allow_hyphen_values = true)]
    message: String,
    #[arg(long, value_parser = parse_identity)]
    author: Option<Identity>,
    #[arg(short, long, conflicts_with_all = ["message", "author"])]
    delete: bool,
    #[arg(required = true)]
    names: Vec<String>,
}

#[derive(Args)]
pub(super) struct Gc {
    /// Every collection is a full one.
    #[arg(long = "full", alias = "shallow")]
    _full: bool,
    #[arg(long)]
    recompress: Option<Codec>,
    #[arg(long)]
    expire_reflog: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Codec {
    Lz4,
    Zstd,
    None,
}

/// A name, and the revision that follows it or else HEAD.
fn name_and_start(names: &[String]) -> Result<(&str, &str)> {
    match names {
        [name] => Ok((name, "HEAD")),
        [name, start] => Ok((name, start)),
        _ => refuse("give a name and at most one revision"),
    }
}

impl Session {
    pub(super) fn call_branch(&mut self, call: Branch) -> Result<Listing> {
        let Branch { names, force, .. } = &call;
        if call.delete || call.force_delete {
            let force = *force || call.force_delete;
            self.operate_on_refs(|draft| names.iter().try_for_each(|name| draft.delete_branch(name, force)))?;
        } else if call.protect || call.unprotect {
            self.require_administrator("protect and unprotect branches")?;
            self.operate_on_refs(|draft| match call.protect {
                true => draft.protect_branch(&names[0], Some(&names[1..])),
                false => names.iter().try_for_each(|name| draft.protect_branch(name, None)),
            })?;
        } else if let Some(upstream) = &call.set_upstream_to {
            let Some(upstream) = Upstream::parse(upstream) else { return refuse("name the upstream as REMOTE/BRANCH") };
            self.operate_on_refs(|draft| {
                let branch = names.first().map_or(draft.branch(), String::as_str).to_owned();
                draft.set_upstream(&branch, Some(&upstream))
            })?;
        } else if call.rename || call.copy {
            self.move_branch(&call)?;
        } else {
            let (name, start) = name_and_start(names)?;
            self.create_branch(name, start, *force)?;
        }
        Ok(succeeded())
    }

    fn require_administrator(&self, purpose: &str) -> Result<()> {
        let denied = || Error::new(1227, "42000", format!("Access denied; only administrators may {purpose}"));
        Ok(self.is_administrator().then_some(()).ok_or_else(denied)?)
    }

    fn create_branch(&mut self, name: &str, start: &str, replaces: bool) -> Result<()> {
        self.operate_on_refs(|draft| match replaces && name == draft.branch() {
            true => Err(Refusal::BranchCheckedOut(name.to_owned())),
            false => draft.create_branch(name, start, replaces),
        })
    }

    /// Renames or copies.
    fn move_branch(&mut self, call: &Branch) -> Result<()> {
        let database = self.database_or_current(None)?;
        let current = self.branch_of(&database)?.1;
        let (from, to) = match call.names.as_slice() {
            [to] => (&current, to),
            [from, to] => (from, to),
            _ => return refuse("give the branch and its new name"),
        };
        if call.force && *to == current {
            Err(Refusal::BranchCheckedOut(current.clone()).into())
        } else if call.copy {
            self.operate_on_refs(|draft| draft.copy_branch(from, to, call.force))
        } else if *from == current {
            self.operate_and_commit(|draft| draft.rename_branch(from, to, call.force))?;
            self.switch_to(&database, to);
            Ok(())
        } else {
            self.operate_on_refs(|draft| draft.rename_branch(from, to, call.force))
        }
    }

    fn switch_to(&mut self, database: &str, branch: &str) {
        self.check_out(database, branch);
        self.set_database(Some(split_revision(database).0.to_owned()));
    }

    /// Switching affects this session alone, and leaves uncommitted changes on the branch that has them.
    pub(super) fn call_checkout(&mut self, call: Checkout) -> Result<Listing> {
        let database = self.database_or_current(None)?;
        self.require(&database, Access::Read)?;
        let (repository, current) = self.branch_of(&database)?;
        let branch = match (call.new_branch.as_ref().or(call.replaced_branch.as_ref()), call.targets.as_slice()) {
            (Some(name), start) => {
                let names = [std::slice::from_ref(name), start].concat();
                self.create_branch(name, name_and_start(&names)?.1, call.replaced_branch.is_some())?;
                name
            }
            (None, [name]) if call.tables.is_empty() && repository.snapshot(name).is_ok() => name,
            (None, targets) => {
                // Not before now: a session whose branch has been deleted must be able to leave it.
                let snapshot = repository.snapshot(&current)?;
                let is_table = |name: &str| snapshot.staged_root().is_ok_and(|root| root.contains(name));
                let only =
                    targets.first().filter(|name| targets.len() == 1 && call.tables.is_empty() && !is_table(name));
                match only.and_then(|name| Some((name, snapshot.upstream_to_start(name)?))) {
                    Some((name, upstream)) => self.create_branch(name, &upstream.revision(), false).map(|()| name)?,
                    None => return self.restore(&call).map(|()| status_with(0, String::new())),
                }
            }
        };
        self.switch_to(&database, branch);
        let verb = if *branch == current { "Already on" } else { "Switched to" };
        Ok(status_with(0, format!("{verb} branch '{branch}'")))
    }

    fn restore(&mut self, Checkout { targets, tables, .. }: &Checkout) -> Result<()> {
        let snapshot = self.current_source()?.snapshot;
        let is_table = |name: &str| name == "." || snapshot.staged_root().is_ok_and(|root| root.contains(name));
        let (revision, tables) = match (targets.as_slice(), tables.as_slice()) {
            ([], []) => return refuse("give a branch to switch to, or tables to restore"),
            ([], tables) => (None, tables),
            ([first, ..], []) if is_table(first) => (None, targets.as_slice()),
            ([name], []) if snapshot.commit_at(name).is_ok() => {
                return refuse(format_args!(
                    "'{name}' is not a branch. Start one there with '-b', or read it with AS OF"
                ));
            }
            ([name], []) => return refuse(format_args!("no branch or tracked table is named '{name}'")),
            ([revision, tables @ ..], []) | ([revision], tables) => (Some(revision.as_str()), tables),
            _ => return refuse("give at most one revision before '--'"),
        };
        self.operate(|draft| draft.restore(tables, revision))
    }

    pub(super) fn call_tag(&mut self, call: Tag) -> Result<Listing> {
        if call.delete {
            self.operate_on_refs(|draft| call.names.iter().try_for_each(|name| draft.delete_tag(name)))?;
        } else {
            let ((name, revision), tagger) = (name_and_start(&call.names)?, call.author.unwrap_or(self.identity()));
            self.operate_on_refs(|draft| draft.create_tag(name, revision, &tagger, &call.message))?;
        }
        Ok(succeeded())
    }

    pub(super) fn call_gc(&mut self, call: Gc) -> Result<Listing> {
        let database = self.database_or_current(None)?;
        self.workspace_to_write(&database, Access::Write)?;
        let recompress = call.recompress.map(|codec| match codec {
            Codec::Lz4 => Compression::Lz4,
            Codec::Zstd => Compression::Zstd,
            Codec::None => Compression::None,
        });
        let mut options = GcOptions { recompress, ..GcOptions::default() };
        if let Some(days) = call.expire_reflog {
            self.require_administrator("shorten the reflog")?;
            options.reflog_age = Duration::from_secs(u64::from(days) * 24 * 60 * 60);
        }
        self.branch_of(&database)?.0.collect_garbage(&options)?;
        Ok(succeeded())
    }
}
