//! Moving tables between HEAD, the staged root and the working root.

use coppice_table::KeyRange;

use crate::{Draft, Error, Result, Root, Snapshot, Staging};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetMode {
    /// Moves HEAD alone.
    Soft,
    /// And the staged tables.
    Mixed,
    /// And the working tables, but for those that were never added.
    Hard,
}

/// Tables of (pattern, ignored) rows, which name new tables that are not to be staged.
pub const IGNORE_TABLES: [&str; 2] = ["coppice_ignore", "dolt_ignore"];

impl Snapshot {
    fn untracked_names(&self) -> Result<Vec<String>> {
        let (working, staged) = (self.working_root()?, self.staged_root()?);
        let is_new = |name: &String| {
            working.contains(name) && !staged.contains(name) && staged.counterpart(name, working).is_none()
        };
        Ok(working.names_stored_apart(staged).into_iter().filter(is_new).collect())
    }

    /// Of the patterns that match a name, the longest decides.
    pub(crate) fn ignored_tables(&self) -> Result<Vec<String>> {
        let (mut patterns, mut row) = (Vec::new(), Vec::new());
        for name in IGNORE_TABLES {
            let Some(table) = self.working_root()?.table(name)?.filter(|table| table.schema().columns.len() == 2)
            else {
                continue;
            };
            let mut cursor = table.cursor(None, KeyRange::all(), false, &[0, 1])?;
            while cursor.next(&mut row)? {
                patterns.push((row[0].to_string().chars().collect::<Vec<_>>(), row[1].as_integer() != Some(0)));
            }
        }
        patterns.sort_by_key(|(pattern, _)| {
            std::cmp::Reverse(pattern.iter().filter(|character| !matches!(character, '*' | '%')).count())
        });
        let is_ignored = |name: &String| {
            patterns.iter().find(|(pattern, _)| matches(pattern, name)).is_some_and(|(_, ignored)| *ignored)
        };
        Ok(if patterns.is_empty() {
            Vec::new()
        } else {
            self.untracked_names()?.into_iter().filter(is_ignored).collect()
        })
    }
}

/// `*` and `%` match any characters, and `?` one.
fn matches(pattern: &[char], name: &str) -> bool {
    let name: Vec<_> = name.chars().collect();
    let mut reached: Vec<_> = (0..=name.len()).map(|length| length == 0).collect();
    for wanted in pattern {
        let step = |length: usize| match wanted {
            '*' | '%' => reached[..=length].contains(&true),
            _ => length > 0 && reached[length - 1] && (*wanted == '?' || *wanted == name[length - 1]),
        };
        reached = (0..=name.len()).map(step).collect();
    }
    reached[name.len()]
}

/// `names`, each of which one of the roots must have, and the other names of those that were renamed.
fn with_renames(names: &[String], roots: [&Root; 2]) -> Result<Vec<String>> {
    let mut all = names.to_vec();
    for name in names {
        if !roots.iter().any(|root| root.contains(name)) {
            return Err(Error::UnknownTable(name.clone()));
        }
        all.extend(
            [roots[0].counterpart(name, roots[1]), roots[1].counterpart(name, roots[0])]
                .into_iter()
                .flatten()
                .map(str::to_owned),
        );
    }
    Ok(all)
}

impl Draft {
    pub fn stage(&mut self, names: &[String]) -> Result<()> {
        let names = with_renames(names, [self.working_root()?, self.staged_root()?])?;
        self.stage_names(&names)
    }

    pub fn stage_all(&mut self, staging: Staging) -> Result<()> {
        let skipped = match staging {
            Staging::Nothing => return Ok(()),
            Staging::Tracked => self.untracked_names()?,
            Staging::All => self.ignored_tables()?,
        };
        let mut names = self.working_root()?.names_stored_apart(self.staged_root()?);
        names.retain(|name| !skipped.contains(name));
        self.stage_names(&names)
    }

    pub(super) fn stage_names(&mut self, names: &[String]) -> Result<()> {
        let mut set = self.working_set()?.clone();
        let mut blocked = set.unresolved_tables();
        blocked.retain(|name| names.contains(name));
        if !blocked.is_empty() {
            return Err(Error::Unresolved(blocked));
        }
        // Saved first, the two roots hold one chunk, which proves them equal from then on.
        set.root.save(&self.writer)?;
        let working = set.root.clone();
        let staged = &mut set.change_index().staged;
        names.iter().for_each(|name| staged.copy_from(&working, name));
        self.set_working_set(set);
        Ok(())
    }

    pub fn unstage(&mut self, names: &[String]) -> Result<()> {
        let (head, mut set) = (self.head()?.root()?, self.working_set()?.clone());
        let known: Vec<_> =
            names.iter().filter(|name| !set.root.contains(name) || set.index.staged.contains(name)).cloned().collect();
        for name in with_renames(&known, [&head, &set.index.staged])? {
            set.change_index().staged.copy_from(&head, &name);
        }
        self.set_working_set(set);
        Ok(())
    }

    /// Discards the working changes to these tables, or to all for `.`. They become as staged or, with a revision, as they are there,
    /// which is staged too.
    pub fn restore(&mut self, names: &[String], revision: Option<&str>) -> Result<()> {
        self.check_unprotected(&self.branch)?;
        let (source, mut set) = (self.revision(revision.unwrap_or("STAGED"))?.root, self.working_set()?.clone());
        let all = || source.tables.keys().chain(source.views.keys()).cloned().collect();
        let names: &Vec<_> = &if names.iter().any(|name| name == ".") { all() } else { names.to_vec() };
        if let Some(name) = names.iter().find(|name| !source.contains(name)) {
            return Err(Error::UnknownTable(name.clone()));
        } else if names.iter().any(|name| set.unresolved_tables().contains(name)) {
            return Err(Error::Unresolved(set.unresolved_tables()));
        }
        for name in with_renames(names, [&source, &set.root])? {
            set.root.copy_from(&source, &name);
            set.change_index().staged.copy_from(&source, &name);
        }
        self.set_working_set(set);
        Ok(())
    }

    /// A hard reset also ends a merge in progress.
    pub fn reset(&mut self, mode: ResetMode, revision: &str) -> Result<()> {
        let (target, mut set) = (self.commit_at(revision)?, self.working_set()?.clone());
        if target != self.head()? && self.protection(&self.branch)?.is_some() {
            return Err(Error::BranchProtected(self.branch.clone()));
        }
        self.check_may_merge(&self.branch)?;
        let root = target.root()?;
        if mode == ResetMode::Hard {
            let merged_in = set.change_index().operation.take().map(|operation| operation.touched).unwrap_or_default();
            set.change_index().findings.clear();
            let mut kept = self.untracked_names()?;
            kept.retain(|name| !root.contains(name) && !merged_in.contains(name));
            for name in set.root.names_stored_apart(&root).iter().filter(|name| !kept.contains(name)) {
                set.root.copy_from(&root, name);
            }
        } else if target != self.head()? {
            set.check_idle()?;
        }
        if mode != ResetMode::Soft {
            set.change_index().staged = root;
        }
        self.set_head(&target);
        self.set_working_set(set);
        Ok(())
    }

    /// Drops the tables that were never added, or those of them in `names`, and returns their names.
    pub fn clean(&mut self, names: &[String], is_dry_run: bool) -> Result<Vec<String>> {
        let mut set = self.working_set()?.clone();
        set.check_idle()?;
        let (mut dropped, ignored) = (self.untracked_names()?, self.ignored_tables()?);
        dropped.retain(|name| names.contains(name) || (names.is_empty() && !ignored.contains(name)));
        if !is_dry_run {
            dropped.iter().for_each(|name| set.root.copy_from(&Root::default(), name));
            self.set_working_set(set);
        }
        Ok(dropped)
    }

    /// Stages the removal of tables and, unless `keeps_working`, drops them.
    pub fn remove(&mut self, names: &[String], keeps_working: bool) -> Result<()> {
        self.check_unprotected(&self.branch)?;
        let (mut set, mut edited) = (self.working_set()?.clone(), self.uncommitted_names()?);
        edited.retain(|name| names.contains(name) && !keeps_working);
        if !edited.is_empty() {
            return Err(Error::UncommittedChanges(edited));
        }
        for name in names {
            set.index.staged.contains(name).then_some(()).ok_or_else(|| Error::UnknownTable(name.clone()))?;
            set.change_index().staged.copy_from(&Root::default(), name);
            if !keeps_working {
                set.root.copy_from(&Root::default(), name);
            }
        }
        self.set_working_set(set);
        Ok(())
    }
}
