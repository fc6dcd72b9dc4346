//! One module for each command, or family of commands.

mod blame;
mod branch;
mod cache;
mod checkout;
mod commit;
mod config;
mod conflicts;
mod demo;
mod diff;
mod dump;
mod experiment;
mod init;
mod log;
mod maintenance;
mod merge;
mod rebase;
mod remote;
mod schema;
mod shell;
mod sql;
mod sql_server;
mod stage;
mod stash;
mod status;
mod table;
mod tag;
mod transfer;

use std::io::Write;

pub use init::create_repository;
pub use sql::{MemoryArgs, open_engine};

use crate::error::Result;
use crate::output::stdout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an empty repository in this folder
    Init(init::Args),
    /// Make a repository of sample data, and branch, diff and merge it
    Demo(demo::Args),
    /// Show or change settings
    Config(config::Args),
    /// Show which tables have uncommitted changes
    Status,
    /// Run SQL statements
    Sql(sql::Args),
    /// List tables
    Ls(schema::LsArgs),
    /// Show tables' definitions
    #[command(subcommand)]
    Schema(schema::Command),
    /// Serve MySQL clients
    SqlServer(sql_server::Args),
    /// Import or export a table
    #[command(subcommand)]
    Table(table::Command),
    /// Stage tables' changes for the next commit
    Add(stage::AddArgs),
    /// Unstage tables, or move the branch to another commit
    Reset(stage::ResetArgs),
    /// Drop tables and stage their removal
    Rm(stage::RmArgs),
    /// Drop the tables that were never added
    Clean(stage::CleanArgs),
    /// Record the staged changes
    Commit(commit::Args),
    /// Show the history of commits
    Log(log::Args),
    /// Show a commit and its changes
    Show(diff::ShowArgs),
    /// Show the changes between two revisions
    Diff(diff::Args),
    /// List, make, rename, protect or delete branches
    Branch(branch::Args),
    /// Switch branches, or discard tables' changes
    Checkout(checkout::Args),
    /// List, make or delete tags
    Tag(tag::Args),
    /// Join another revision's changes into this branch
    Merge(merge::Args),
    /// Show the best common ancestor of two commits
    MergeBase(log::MergeBaseArgs),
    /// Show or settle a merge's conflicts
    #[command(subcommand)]
    Conflicts(conflicts::Command),
    /// Check rows against their tables' constraints
    #[command(subcommand)]
    Constraints(conflicts::ConstraintsCommand),
    /// Apply one commit's change to this branch
    CherryPick(merge::ReplayArgs),
    /// Commit the undoing of earlier commits
    Revert(merge::ReplayArgs),
    /// Apply this branch's commits again on top of another
    Rebase(rebase::Args),
    /// Set uncommitted changes aside, or bring them back
    Stash(stash::Args),
    /// List, add or remove remotes, or serve one
    Remote(remote::Args),
    /// Make a repository from a remote
    Clone(transfer::CloneArgs),
    /// Take a remote's new commits, and move its tracking branches
    Fetch(transfer::FetchArgs),
    /// Fetch, and merge what this branch tracks
    Pull(transfer::PullArgs),
    /// Send branches or tags to a remote
    Push(transfer::PushArgs),
    /// Make a revision of a shallow or lazy clone readable offline
    Prefetch(transfer::PrefetchArgs),
    /// Show where branches and tags have pointed
    Reflog(log::ReflogArgs),
    /// Show the commit that last changed each row
    Blame(blame::Args),
    /// Write every table and view as a SQL script
    Dump(dump::Args),
    /// Run, warm or purge an HTTP cache in front of a remote or any other server
    #[command(subcommand)]
    Cache(cache::Command),
    /// Run A/B experiments from versioned tables
    #[command(subcommand)]
    Experiment(experiment::Command),
    /// Free the space of data that nothing refers to
    Gc(maintenance::GcArgs),
    /// Check every stored byte against its hash
    Fsck(maintenance::FsckArgs),
    /// Show the version of Coppice
    Version,
}

impl Command {
    pub fn run(self) -> Result {
        let out = &mut stdout();
        let result = match self {
            Self::Init(args) => init::run(args, out),
            Self::Config(args) => config::run(args, out),
            Self::Status => status::run(out),
            Self::Sql(args) => sql::run(args, out),
            Self::Ls(args) => schema::ls(args, out),
            Self::Schema(command) => schema::run(command, out),
            Self::SqlServer(args) => sql_server::run(args),
            Self::Table(command) => table::run(command, out),
            Self::Add(args) => stage::add(args),
            Self::Reset(args) => stage::reset(args),
            Self::Rm(args) => stage::rm(args),
            Self::Clean(args) => stage::clean(args, out),
            Self::Commit(args) => commit::run(args, out),
            Self::Log(args) => log::run(args, out),
            Self::Show(args) => diff::show(args, out),
            Self::Diff(args) => diff::run(args, out),
            Self::Branch(args) => branch::run(args, out),
            Self::Checkout(args) => checkout::run(args, out),
            Self::Tag(args) => tag::run(args, out),
            Self::Merge(args) => merge::run(args, out),
            Self::MergeBase(args) => log::merge_base(args, out),
            Self::Conflicts(command) => conflicts::run(command, out),
            Self::Constraints(command) => conflicts::verify(command, out),
            Self::CherryPick(args) => merge::cherry_pick(args, out),
            Self::Revert(args) => merge::revert(args, out),
            Self::Rebase(args) => rebase::run(args, out),
            Self::Stash(args) => stash::run(args, out),
            Self::Remote(args) => remote::run(args, out),
            Self::Clone(args) => transfer::clone(args, out),
            Self::Fetch(args) => transfer::fetch(args, out),
            Self::Pull(args) => transfer::pull(args, out),
            Self::Push(args) => transfer::push(args, out),
            Self::Prefetch(args) => transfer::prefetch(args, out),
            Self::Reflog(args) => log::reflog(args, out),
            Self::Blame(args) => blame::run(args, out),
            Self::Demo(args) => demo::run(args, out),
            Self::Dump(args) => dump::run(args, out),
            Self::Cache(command) => cache::run(command, out),
            Self::Experiment(command) => experiment::run(command, out),
            Self::Gc(args) => maintenance::gc(args, out),
            Self::Fsck(args) => maintenance::fsck(args, out),
            Self::Version => Ok(writeln!(out, "coppice version {}", env!("CARGO_PKG_VERSION"))?),
        };
        let flushed = out.flush();
        result.and(flushed.map_err(Into::into))
    }
}
