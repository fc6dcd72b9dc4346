//! The short lists: status, branches, remotes, tags, stashes, views and the reflog.

use coppice_repo::{Branch, Remote, StatusEntry};
use coppice_types::Value;

use super::signed;
use crate::listing::row;
use crate::versioning::Source;
use crate::versioning::computed::{SharedTable, of_list};
use crate::versioning::fault::{Result, refuse};

pub(super) fn status(source: Source) -> SharedTable {
    of_list("table_name, staged?, status", move || {
        let row = |StatusEntry { name, renamed_from, is_staged, status }| {
            row![renamed_from.map_or(name.clone(), |from| format!("{from} -> {name}")), is_staged, status]
        };
        Ok(source.snapshot.status()?.into_iter().map(row).collect())
    })
}

pub(super) fn branches(Source { snapshot, .. }: Source) -> SharedTable {
    let header = "name, hash, latest_committer, latest_committer_email, latest_commit_date~, latest_commit_message*, \
                  remote, branch, dirty?, latest_author, latest_author_email, latest_author_date~";
    of_list(header, move || {
        let row = |Branch { name, head }| {
            let is_dirty = !snapshot.on_branch(&name)?.status()?.is_empty();
            let (remote, branch) = snapshot.upstream(&name)?.map(|up| (up.remote, up.branch)).unwrap_or_default();
            let (start, rest) = (row![name, head.id().to_string()], row![head.message(), remote, branch, is_dirty]);
            Ok([start, signed(head.committer()), rest, signed(head.author())].concat())
        };
        snapshot.branches()?.into_iter().map(row).collect()
    })
}

pub(super) fn remote_branches(Source { snapshot, .. }: Source) -> SharedTable {
    let header = "name, hash, latest_committer, latest_committer_email, latest_commit_date~, latest_commit_message*, \
                  latest_author, latest_author_email, latest_author_date~";
    of_list(header, move || {
        let row = |Branch { name, head }| {
            let start = row![format!("remotes/{name}"), head.id().to_string()];
            [start, signed(head.committer()), row![head.message()], signed(head.author())].concat()
        };
        Ok(snapshot.tracking_branches()?.into_iter().map(row).collect())
    })
}

pub(super) fn remotes(Source { snapshot, .. }: Source) -> SharedTable {
    of_list("name, url*, fetch_specs*, params", move || {
        let row = |Remote { name, address, branches, .. }| {
            let branches = if branches.is_empty() { vec!["*".to_owned()] } else { branches };
            let specs = branches.iter().map(|branch| format!("refs/heads/{branch}:refs/remotes/{name}/{branch}"));
            let specs = serde_json::Value::from_iter(specs).to_string();
            row![name, address.to_string(), specs, "{}"]
        };
        Ok(snapshot.remotes()?.into_iter().map(row).collect())
    })
}

/// A row for each user who may merge, or one with NULL if only the owner of the files may.
pub(super) fn protected_branches(Source { snapshot, .. }: Source) -> SharedTable {
    of_list("branch, user", move || {
        let mut rows = Vec::new();
        for Branch { name, .. } in snapshot.branches()? {
            let Some(users) = snapshot.protection(&name)? else { continue };
            rows.extend((0..users.len().max(1)).map(|index| row![name.as_str(), users.get(index).cloned()]));
        }
        Ok(rows)
    })
}

pub(super) fn tags(source: Source) -> SharedTable {
    of_list("tag_name, tag_hash, tagger, email, date~, message*", move || {
        let row = |tag: coppice_repo::Tag| {
            [row![tag.name, tag.commit.id().to_string()], signed(&tag.tagger), row![tag.message]].concat()
        };
        Ok(source.snapshot.tags()?.into_iter().map(row).collect())
    })
}

pub(super) fn stashes(source: Source) -> SharedTable {
    of_list("name, stash_id, branch, hash, commit_message*", move || {
        let stashes = source.snapshot.stashes()?;
        let rows = stashes.iter().enumerate().map(|(index, stash)| {
            let depth = stashes[..index].iter().filter(|newer| newer.name == stash.name).count();
            let (id, head) = (format!("stash@{{{depth}}}"), stash.commit.parent_ids().next().map(|id| id.to_string()));
            row![stash.name.as_str(), id, stash.branch.as_str(), head, stash.commit.message()]
        });
        Ok(rows.collect())
    })
}

pub(super) fn views(source: Source) -> SharedTable {
    of_list("type, name, fragment*, extra, sql_mode", move || {
        let rows = source
            .snapshot
            .working_root()?
            .views()
            .map(|(name, view)| row!["view", name, view.create_statement(name), Value::Null, Value::Null]);
        Ok(rows.collect())
    })
}

/// Of one branch or tag, which may have been deleted, or of all.
pub(super) fn reflog(source: Source, args: &[String]) -> Result<SharedTable> {
    let wanted = match args.iter().filter(|word| *word != "--all").collect::<Vec<_>>().as_slice() {
        [] => None,
        [name] => Some([String::clone(name), format!("refs/heads/{name}"), format!("refs/tags/{name}")]),
        _ => return refuse("give at most one branch or tag"),
    };
    Ok(of_list("ref, ref_timestamp~, commit_hash, commit_message*", move || {
        let mut entries = source.snapshot.reflog()?;
        entries.retain(|entry| wanted.as_ref().is_none_or(|names| names.contains(&entry.reference)));
        let rows = entries.into_iter().map(|entry| {
            row![entry.reference, Value::DateTime(entry.micros), entry.commit.id().to_string(), entry.commit.message()]
        });
        Ok(rows.collect())
    }))
}
