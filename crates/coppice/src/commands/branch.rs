//! `coppice branch`

use std::io::Write;

use coppice_repo::{Branch, Upstream};

use super::log::subject;
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{ADDED, Out, PLAIN};

#[derive(clap::Args)]
pub struct Args {
    /// List the branches, which is the default with no names
    #[arg(long, group = "action")]
    list: bool,
    /// List the branches and the remotes' tracking branches
    #[arg(short, long, group = "action")]
    all: bool,
    /// List the remotes' tracking branches
    #[arg(short, long, group = "action")]
    remote: bool,
    /// Make a branch, or this one, track REMOTE/BRANCH
    #[arg(short = 'u', long, value_name = "REMOTE/BRANCH", group = "action")]
    set_upstream_to: Option<String>,
    /// Make a branch, or this one, track nothing
    #[arg(long, group = "action")]
    unset_upstream: bool,
    /// In the list, show each branch's last commit
    #[arg(short, long)]
    verbose: bool,
    /// Show the checked-out branch's name
    #[arg(long, group = "action")]
    show_current: bool,
    /// Delete branches whose work this branch has
    #[arg(short, long, group = "action")]
    delete: bool,
    /// Delete branches, whatever work they have
    #[arg(short = 'D', group = "action")]
    delete_by_force: bool,
    /// Rename: [OLD] NEW
    #[arg(short = 'm', long = "move", group = "action")]
    rename: bool,
    /// Copy: [OLD] NEW
    #[arg(short, long, group = "action")]
    copy: bool,
    /// Let a branch take only merges: BRANCH [USER...], naming the SQL users who may merge
    #[arg(long, group = "action")]
    protect: bool,
    /// End a branch's protection
    #[arg(long, group = "action")]
    unprotect: bool,
    /// Replace a branch of the new name, or with -d discard unmerged work
    #[arg(short, long)]
    force: bool,
    /// To make a branch: NAME [REVISION]
    #[arg(value_name = "NAME")]
    words: Vec<String>,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let context = Context::open()?;
    let words: Vec<_> = args.words.iter().map(String::as_str).collect();
    let is_deleting = args.delete || args.delete_by_force;
    let needs_names = is_deleting || args.rename || args.copy || args.protect || args.unprotect;
    let current = context.repository.checked_out_branch()?;
    let relocate = |from: &str, to: &str| {
        context.operate(|draft| {
            if args.rename {
                draft.rename_branch(from, to, args.force)
            } else {
                draft.copy_branch(from, to, args.force)
            }
        })
    };
    match words.as_slice() {
        [] if args.show_current => Ok(writeln!(out, "{current}")?),
        [] | [_] if args.set_upstream_to.is_some() || args.unset_upstream => {
            let parse = |name| Upstream::parse(name).ok_or_else(|| CliError::new("name the upstream as REMOTE/BRANCH"));
            let upstream = args.set_upstream_to.as_deref().map(parse).transpose()?;
            let branch = words.first().copied().unwrap_or(&current);
            context.operate(|draft| draft.on_branch(branch).and_then(|_| draft.set_upstream(branch, upstream.as_ref())))
        }
        _ if args.list || args.all || args.remote || (words.is_empty() && !needs_names) => list(&context, &args, out),
        [_, ..] if is_deleting => context.operate(|draft| {
            words.iter().try_for_each(|name| draft.delete_branch(name, args.force || args.delete_by_force))
        }),
        [name, ..] if args.protect => context.operate(|draft| draft.protect_branch(name, Some(&args.words[1..]))),
        [name] if args.unprotect => context.operate(|draft| draft.protect_branch(name, None)),
        [to] if args.rename || args.copy => relocate(&current, to),
        [from, to] if args.rename || args.copy => relocate(from, to),
        [name] | [name, _]
            if !needs_names && !args.show_current && args.set_upstream_to.is_none() && !args.unset_upstream =>
        {
            context.operate(|draft| draft.create_branch(name, words.get(1).unwrap_or(&"HEAD"), args.force))
        }
        _ => Err(CliError::new("the wrong number of names").hint("See `coppice branch --help`.")),
    }
}

fn list(context: &Context, args: &Args, out: &mut Out) -> Result {
    let snapshot = context.snapshot()?;
    let mut branches = if args.remote { Vec::new() } else { snapshot.branches()? };
    if args.all || args.remote {
        let tracking = snapshot.tracking_branches()?.into_iter();
        branches.extend(tracking.map(|branch| Branch { name: format!("remotes/{}", branch.name), ..branch }));
    }
    for branch in branches.into_iter().filter(|branch| args.words.is_empty() || args.words.contains(&branch.name)) {
        let (mark, style) = if branch.name == snapshot.branch() { ('*', ADDED) } else { (' ', PLAIN) };
        if args.verbose {
            let protected = snapshot.protection(&branch.name)?.map_or("", |_| "[protected] ");
            writeln!(
                out,
                "{mark} {style}{:24}{style:#} {} {protected}{}",
                branch.name,
                branch.head.id(),
                subject(&branch.head)
            )?;
        } else {
            writeln!(out, "{mark} {style}{}{style:#}", branch.name)?;
        }
    }
    Ok(())
}
