//! `coppice clone`, `fetch`, `push`, `pull` and `prefetch`

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use bytesize::ByteSize;
use coppice_repo::{
    Address, CloneOptions, Error as Refusal, FastForward, FetchOptions, OperationKind, Progress, PushOptions,
    RefUpdate, Remote, RemoteError, Repository, Revision, Watch,
};

use super::merge::{Manner, conclude};
use super::table::progress_bar;
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::Out;

#[derive(clap::Args)]
pub struct CloneArgs {
    /// The branch to check out [default: the remote's]
    #[arg(short, long)]
    branch: Option<String>,
    /// Take only that branch, now and in later fetches
    #[arg(long)]
    single_branch: bool,
    /// Take only this many of that branch's commits; older ones are read from the remote if they are needed
    #[arg(long, value_name = "COMMITS", value_parser = clap::value_parser!(u64).range(1..))]
    depth: Option<u64>,
    /// Take no columns now; each is read from the remote when a query needs it
    #[arg(long)]
    lazy: bool,
    /// How much a shallow or lazy clone keeps of what it reads later [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    cache_size: Option<ByteSize>,
    /// The name that the remote gets
    #[arg(short = 'o', long, value_name = "NAME", default_value = Remote::DEFAULT_NAME)]
    remote: String,
    /// A folder, or a file://, s3://, http:// or https:// URL
    url: String,
    /// [default: the last part of the URL]
    folder: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct FetchArgs {
    /// Remove the tracking branches of branches that the remote no longer has
    #[arg(short, long)]
    prune: bool,
    /// Fetch from every remote
    #[arg(long, conflicts_with = "remote")]
    all: bool,
    /// Deepen a shallow clone to this many commits
    #[arg(long, value_name = "COMMITS", value_parser = clap::value_parser!(u64).range(1..))]
    depth: Option<u64>,
    /// Deepen a shallow clone to its first commit
    #[arg(long, conflicts_with = "depth")]
    unshallow: bool,
    /// [default: the one that this branch tracks, or origin]
    remote: Option<String>,
    /// [default: all of them]
    #[arg(value_name = "BRANCH")]
    branches: Vec<String>,
}

#[derive(clap::Args)]
pub struct PushArgs {
    /// Make the pushed branches track the remote's
    #[arg(short = 'u', long)]
    set_upstream: bool,
    /// Allow dropping commits from the remote's branches, and moving its tags
    #[arg(short, long)]
    force: bool,
    /// Delete the branches or tags named from the remote
    #[arg(short, long, requires = "refs")]
    delete: bool,
    /// Push every branch
    #[arg(long)]
    all: bool,
    /// Push every tag
    #[arg(long)]
    tags: bool,
    /// [default: the one that this branch tracks, or origin]
    remote: Option<String>,
    /// A branch or tag, or REVISION:BRANCH [default: this branch]
    #[arg(value_name = "REF")]
    refs: Vec<String>,
}

#[derive(clap::Args)]
pub struct PullArgs {
    #[command(flatten)]
    manner: Manner,
    /// Apply this branch's commits on top of the remote's, in place of a merge
    #[arg(short, long, conflicts_with = "Manner")]
    rebase: bool,
    /// [default: the one that this branch tracks, or origin]
    remote: Option<String>,
    /// [default: the one that this branch tracks, or its namesake]
    branch: Option<String>,
}

#[derive(clap::Args)]
pub struct PrefetchArgs {
    /// Take everything: all branches, all tables and all history
    #[arg(long, conflicts_with = "revision")]
    all: bool,
    /// [default: HEAD]
    revision: Option<String>,
    /// [default: all of them]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

/// Runs a transfer under a progress bar, which shows only on a terminal.
fn watched<R>(verb: &'static str, transfer: impl FnOnce(Watch) -> coppice_repo::Result<R>) -> coppice_repo::Result<R> {
    let bar = progress_bar(verb);
    transfer(&|Progress { done_bytes, total_bytes }| {
        bar.set_length(total_bytes);
        bar.set_position(done_bytes);
        ControlFlow::Continue(())
    })
}

fn write_updates(preposition: &str, remote: &Remote, updates: &[RefUpdate], out: &mut Out) -> Result {
    if updates.is_empty() {
        return Ok(writeln!(out, "Everything up-to-date")?);
    }
    writeln!(out, "{preposition} {}", remote.address)?;
    Ok(updates.iter().try_for_each(|update| writeln!(out, " {update}"))?)
}

pub fn clone(args: CloneArgs, out: &mut Out) -> Result {
    let address = Address::parse(&args.url).map_err(Refusal::from)?;
    let folder = args.folder.or(address.last_part().map(PathBuf::from));
    let folder =
        folder.ok_or_else(|| CliError::new("the URL gives no name for the clone").hint("Name a folder after it."))?;
    if address.folder().is_some_and(|remote| std::path::absolute(&folder).is_ok_and(|folder| folder == remote)) {
        return Err(
            CliError::new("the clone would be in the remote's own folder").hint("Name another folder after the URL.")
        );
    } else if args.cache_size.is_some() && !args.lazy && args.depth.is_none() {
        return Err(CliError::new("only a shallow or lazy clone has a cache").hint("Add `--lazy` or `--depth`."));
    }
    let options = CloneOptions {
        remote: args.remote,
        branch: args.branch,
        is_single_branch: args.single_branch,
        depth: args.depth,
        is_lazy: args.lazy,
        cache_bytes: args.cache_size.map(|size| size.as_u64()),
    };
    let repository =
        watched("Cloning", |watch| Repository::clone_from(&args.url, &folder, &options, watch)).map_err(|error| {
            match error {
                Refusal::Remote(RemoteError::Unreachable { .. }) => {
                    CliError::from(error).hint("Run the same command again. It keeps what has arrived.")
                }
                other => other.into(),
            }
        })?;
    Ok(writeln!(out, "Cloned {address} into {}, on branch {}.", folder.display(), repository.checked_out_branch()?)?)
}

pub fn fetch(args: FetchArgs, out: &mut Out) -> Result {
    let context = Context::open()?;
    let snapshot = context.snapshot()?;
    let remotes =
        if args.all { snapshot.remotes()? } else { vec![snapshot.remote_or_default(args.remote.as_deref())?] };
    let depth = if args.unshallow { Some(u64::MAX) } else { args.depth };
    let options = FetchOptions { branches: args.branches, prunes: args.prune, depth };
    for remote in remotes {
        let updates = watched("Fetching", |watch| context.repository.fetch(&remote.name, &options, watch))?;
        if depth.is_none() || !updates.is_empty() {
            write_updates("From", &remote, &updates, out)?;
        }
    }
    Ok(())
}

pub fn push(args: PushArgs, out: &mut Out) -> Result {
    let context = Context::open()?;
    let snapshot = context.snapshot()?;
    let remote = snapshot.remote_or_default(args.remote.as_deref())?;
    let options = PushOptions {
        remote: args.remote,
        refs: args.refs,
        forces: args.force,
        deletes: args.delete,
        sets_upstream: args.set_upstream,
        all_branches: args.all,
        all_tags: args.tags,
    };
    let updates = watched("Pushing", |watch| context.repository.push(snapshot.branch(), &options, watch))?;
    write_updates("To", &remote, &updates, out)
}

pub fn pull(args: PullArgs, out: &mut Out) -> Result {
    let context = Context::open()?;
    let (remote, branch) = (args.remote.as_deref(), context.repository.checked_out_branch()?);
    let revision =
        watched("Fetching", |watch| context.repository.fetch_upstream(&branch, remote, args.branch.as_deref(), watch))?;
    let (before, options) = (Revision::of(context.snapshot()?.head()?)?, args.manner.into_options());
    let outcome = context.write(|transaction| {
        let snapshot = transaction.snapshot()?;
        let (ours, theirs) = (snapshot.head()?, snapshot.commit_at(&revision)?);
        let only_moves =
            ours.has_ancestor(&theirs)? || (theirs.has_ancestor(&ours)? && options.fast_forward != FastForward::Never);
        // Somebody who only reads need not have set a name, and nothing is signed then.
        let committer = if only_moves { ours.committer().identity() } else { context.author()? };
        Ok(transaction.operate_and_commit(|draft| {
            if args.rebase { draft.rebase(&revision, &committer) } else { draft.merge(&revision, &committer, &options) }
        })?)
    })?;
    conclude(&context, if args.rebase { OperationKind::Rebase } else { OperationKind::Merge }, &before, outcome, out)
}

pub fn prefetch(args: PrefetchArgs, out: &mut Out) -> Result {
    let Context { repository, .. } = Context::open()?;
    let revision = args.revision.as_deref().unwrap_or("HEAD");
    watched("Fetching", |watch| match args.all {
        true => repository.prefetch_all(watch),
        false => repository.prefetch(&repository.checked_out_branch()?, revision, &args.tables, watch),
    })?;
    let subject = match args.tables.as_slice() {
        _ if args.all => "Everything".to_owned(),
        [] => format!("Every table at {revision}"),
        tables => format!("{} at {revision}", tables.join(", ")),
    };
    Ok(writeln!(out, "{subject} can be read offline.")?)
}
