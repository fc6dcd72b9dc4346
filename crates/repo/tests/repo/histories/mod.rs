//! Seeded random histories, played in a repository and in a plain model of the merge rules.
//!
//! `SEEDS=100..5000 cargo test histories` plays others.

mod checks;
mod edits;
mod model;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use checks::{check_deltas, check_root};
use coppice_repo::{
    BoxError, ChunkId, Commit, Draft, Error, GcOptions, Host, MergeOptions, MergeOutcome, OperationKind, Repository,
    ResetMode, Resolution, Result, Staging, Transaction,
};
use coppice_table::{Batch, Schema};
use edits::Editor;
use model::{Database, Settlement};
use rand::prelude::*;
use tempfile::TempDir;

use crate::support::{PlainHost, author, commit_all};

const BRANCHES: [&str; 3] = ["main", "left", "right"];

/// Keeps conflicts on disk, as the command line does.
struct Owner;

impl Host for Owner {
    fn check(&self, schema: &Schema, sql: &str, rows: &Batch) -> Result<BooleanBuffer, BoxError> {
        PlainHost.check(schema, sql, rows)
    }

    fn allows_conflicts(&self) -> bool {
        true
    }
}

#[derive(Clone)]
struct Node {
    commit: Commit,
    database: Database,
}

struct World {
    folder: TempDir,
    repository: Repository,
    random: StdRng,
    scale: i64,
    next_id: u32,
    /// Every commit so far, oldest first.
    nodes: Vec<Node>,
    branch: &'static str,
    /// How often each kind of event happened.
    tally: BTreeMap<&'static str, usize>,
}

impl World {
    fn new(seed: u64, scale: i64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::init(folder.path(), &author(), "main").unwrap();
        let (random, next_id, tally) = (StdRng::seed_from_u64(seed), edits::FIRST_FREE_ID, BTreeMap::new());
        let mut world = Self { folder, repository, random, scale, next_id, nodes: Vec::new(), branch: "main", tally };
        world.record(Database::new());
        world.commit(|editor| (0..2).for_each(|_| editor.create_table()));
        for branch in &BRANCHES[1..] {
            world.operate(|draft| draft.create_branch(branch, "HEAD", false)).unwrap();
        }
        world
    }

    fn begin(&self) -> Transaction {
        self.repository.begin(self.branch, Arc::new(Owner)).unwrap()
    }

    fn operate<R>(&self, operate: impl FnOnce(&mut Draft) -> Result<R>) -> Result<R> {
        self.begin().operate_and_commit(operate)
    }

    fn node(&self, commit: &Commit) -> &Node {
        self.nodes.iter().find(|node| node.commit == *commit).unwrap()
    }

    fn head_of(&self, branch: &str) -> Node {
        self.node(&self.repository.snapshot(branch).unwrap().head().unwrap()).clone()
    }

    fn note(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    /// The branch must be clean, with these tables.
    fn record(&mut self, database: Database) {
        let snapshot = self.repository.snapshot(self.branch).unwrap();
        let commit = snapshot.head().unwrap();
        assert_eq!(snapshot.status().unwrap(), []);
        assert!(snapshot.operation().unwrap().is_none());
        check_root(&commit.root().unwrap(), &database);
        self.nodes.push(Node { commit, database });
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Editor)) -> Database {
        let (mut transaction, mut database) = (self.begin(), self.head_of(self.branch).database);
        let Self { random, next_id, scale, .. } = self;
        edit(&mut Editor { transaction: &mut transaction, database: &mut database, random, next_id, scale: *scale });
        transaction.commit().unwrap();
        database
    }

    fn commit(&mut self, edit: impl FnOnce(&mut Editor)) {
        let database = self.edit(edit);
        commit_all(&mut self.begin()).unwrap();
        self.record(database);
    }

    fn reopen(&mut self) {
        if self.random.random() {
            self.repository.collect_garbage(&GcOptions::default()).unwrap();
        }
        self.repository = Repository::open(self.folder.path()).unwrap();
    }

    fn ancestors(commit: &Commit) -> BTreeSet<ChunkId> {
        let (mut found, mut waiting) = (BTreeSet::new(), vec![commit.clone()]);
        while let Some(commit) = waiting.pop() {
            if found.insert(commit.id()) {
                waiting.extend(commit.parents().unwrap());
            }
        }
        found
    }

    /// What to merge two commits from. `None` if the best common ancestors are many, or conflict.
    fn base(&mut self, ours: &Commit, theirs: &Commit) -> Option<Database> {
        let mut best = &Self::ancestors(ours) & &Self::ancestors(theirs);
        let common: Vec<_> = self.nodes.iter().filter(|node| best.contains(&node.commit.id())).cloned().collect();
        best.retain(|id| common.iter().all(|node| node.commit.parent_ids().all(|parent| parent != *id)));
        let best: Vec<_> = best.iter().map(|id| common.iter().find(|node| node.commit.id() == *id).unwrap()).collect();
        assert!(best.iter().any(|node| node.commit == ours.merge_base(theirs).unwrap()));
        match best[..] {
            [only] => Some(only.database.clone()),
            [first, second] => {
                self.note("criss-cross");
                let base = self.base(&first.commit, &second.commit)?;
                let settlement = Settlement { takes_ours: true, merges_cells: false };
                let merged = model::merge([&base, &first.database, &second.database], settlement)?;
                merged.conflict_counts.is_empty().then_some(merged.database)
            }
            _ => None,
        }
    }

    /// Checks how an operation on `versions` began, and resolves its conflicts. `None` if it had to be aborted.
    fn settle(&mut self, kind: OperationKind, versions: [&Database; 3]) -> Option<Database> {
        if self.random.random_bool(0.2) {
            self.reopen();
        }
        let settlement = Settlement { takes_ours: self.random.random(), merges_cells: self.random.random() };
        let snapshot = self.repository.snapshot(self.branch).unwrap();
        let open = snapshot.operation().unwrap().map(|operation| operation.unresolved.clone()).unwrap_or_default();
        let Some(merged) = model::merge(versions, settlement) else {
            assert!(!open.schema_clashes.is_empty(), "a schema conflict is missed");
            self.note("schema conflict");
            self.operate(|draft| draft.abort(kind)).unwrap();
            return None;
        };
        assert_eq!(open.schema_clashes.values().map(|clash| &clash.description).next(), None);
        let counts = open.conflicts.iter().map(|(name, conflicts)| (name.clone(), conflicts.rows.len()));
        assert_eq!(counts.collect::<BTreeMap<_, _>>(), merged.conflict_counts);
        self.note(if open.is_empty() { "clean" } else { "conflict" });
        let resolution = Resolution::new(settlement.takes_ours, settlement.merges_cells);
        self.operate(|draft| draft.resolve_conflicts(&[".".to_owned()], resolution)).unwrap();
        Some(merged.database)
    }

    /// Runs one three-way operation to its end.
    fn apply(
        &mut self,
        kind: OperationKind,
        [base, theirs]: [&Database; 2],
        start: impl FnOnce(&mut Draft) -> Result<MergeOutcome>,
    ) {
        let ours = self.head_of(self.branch).database;
        let outcome = self.operate(start);
        assert!(matches!(outcome, Ok(_) | Err(Error::NothingToCommit)), "{:?}", outcome.err());
        let merged = self.settle(kind, [base, &ours, theirs]);
        if merged.is_some() && matches!(outcome, Ok(MergeOutcome::Stopped(_))) {
            self.operate(|draft| draft.resume(kind, &author())).unwrap();
        }
        self.record(merged.unwrap_or(ours));
    }

    fn merge(&mut self, other: &str) {
        let (ours, theirs) = (self.head_of(self.branch), self.head_of(other));
        let Some(base) = self.base(&ours.commit, &theirs.commit) else { return };
        let merge = |draft: &mut Draft| draft.merge(other, &author(), &MergeOptions::default());
        self.apply(OperationKind::Merge, [&base, &theirs.database], merge);
    }

    fn pick_or_revert(&mut self) {
        let recent = &self.nodes[self.nodes.len().saturating_sub(8)..];
        let node = recent.choose(&mut self.random).unwrap().clone();
        let [parent] = &node.commit.parents().unwrap()[..] else { return };
        let (parent, hash) = (self.node(parent).database.clone(), node.commit.id().to_string());
        if self.random.random() {
            self.apply(OperationKind::CherryPick, [&parent, &node.database], |it| it.cherry_pick(&hash, &author()));
        } else {
            self.apply(OperationKind::Revert, [&node.database, &parent], |it| it.revert(&hash, &author()));
        }
    }

    /// The model picks each commit in turn. The repository does the clean ones unseen.
    fn rebase(&mut self, other: &str) {
        let (original, onto) = (self.head_of(self.branch), self.head_of(other));
        let plan = self.repository.snapshot(self.branch).unwrap().rebase_plan(other).unwrap();
        if matches!(self.operate(|draft| draft.rebase(other, &author())).unwrap(), MergeOutcome::UpToDate) {
            return assert!(Self::ancestors(&original.commit).contains(&onto.commit.id()));
        }
        let mut states = vec![onto.database];
        for step in plan {
            let [base, theirs] =
                [step.commit.parent(0).unwrap().unwrap(), step.commit].map(|it| self.node(&it).database.clone());
            let versions = [&base, states.last().unwrap(), &theirs];
            let trial = model::merge(versions, Settlement { takes_ours: true, merges_cells: false });
            if let Some(merged) = trial.filter(|merged| merged.conflict_counts.is_empty()) {
                states.push(merged.database);
                continue;
            }
            let Some(merged) = self.settle(OperationKind::Rebase, versions) else {
                assert_eq!(self.head_of(self.branch).commit, original.commit);
                return self.record(original.database);
            };
            states.push(merged);
            self.operate(|draft| draft.resume(OperationKind::Rebase, &author())).unwrap();
        }
        // The commits in between are not known to the model, so they become one.
        self.operate(|draft| draft.reset(ResetMode::Soft, other)).unwrap();
        commit_all(&mut self.begin()).unwrap();
        self.note("rebase");
        self.record(states.pop().unwrap());
    }

    fn stash_onto(&mut self, other: &'static str) {
        let (base, edited) = (self.head_of(self.branch).database, self.edit(|editor| editor.edit()));
        let stashed = self.operate(|draft| draft.stash("aside", Staging::All, &author()));
        self.record(base.clone());
        if let Err(error) = stashed {
            return assert!(matches!(error, Error::NothingToCommit) && base == edited, "{error}");
        }
        self.branch = other;
        let ours = self.head_of(other).database;
        self.operate(|draft| draft.apply_stash("aside", 0, true)).unwrap();
        let merged = self.settle(OperationKind::Stash, [&base, &ours, &edited]);
        commit_all(&mut self.begin()).unwrap();
        self.note("stash");
        self.record(merged.unwrap_or(ours));
    }

    fn step(&mut self) {
        self.branch = BRANCHES.choose(&mut self.random).unwrap();
        let other = BRANCHES.into_iter().filter(|name| *name != self.branch).choose(&mut self.random).unwrap();
        match self.random.random_range(0..24) {
            0..5 => self.merge(other),
            5 => {
                // Each merges the other's head as it was before either did.
                let (branch, tag) = (self.branch, format!("tip{}", self.nodes.len()));
                self.operate(|draft| draft.create_branch(&tag, "HEAD", true)).unwrap();
                self.merge(other);
                self.branch = other;
                self.merge(&tag);
                self.branch = branch;
            }
            6..9 => self.pick_or_revert(),
            9 => self.rebase(other),
            10 => self.stash_onto(other),
            11 => self.reopen(),
            // Sets the branch free of a schema conflict that would last for ever.
            12 => self.operate(|draft| draft.reset(ResetMode::Hard, other)).unwrap(),
            _ => self.commit(|editor| (0..editor.random.random_range(1..3)).for_each(|_| editor.edit())),
        }
    }

    fn check_past(&mut self, pair_count: usize) {
        for _ in 0..pair_count {
            check_deltas(self.nodes.choose(&mut self.random).unwrap(), self.nodes.choose(&mut self.random).unwrap());
        }
        let (head, start) = (self.head_of(self.branch), self.random.random_range(0..self.scale));
        for (id, _) in head.database.iter().filter(|(_, table)| !table.is_keyless) {
            [9, 1].into_iter().for_each(|length| self.check_history(&head, *id, start..start + length));
        }
        assert!(self.repository.verify().unwrap().faults.is_empty());
    }
}

/// Returns how often each kind of event happened.
fn play(seeds: std::ops::Range<u64>, scale: i64, step_count: usize) -> BTreeMap<&'static str, usize> {
    let given = std::env::var("SEEDS").ok();
    let given = given.as_ref().and_then(|text| text.split_once(".."));
    let mut tally = BTreeMap::new();
    for seed in given.map_or(seeds, |(start, end)| start.parse().unwrap()..end.parse().unwrap()) {
        println!("seed {seed}");
        let mut world = World::new(seed, scale);
        (0..step_count).for_each(|_| world.step());
        world.check_past(step_count / 8);
        world.tally.into_iter().for_each(|(event, count)| *tally.entry(event).or_default() += count);
    }
    tally
}

#[test]
fn small_tables_follow_the_model() {
    let events: Vec<_> = play(0..6, 8, 70).into_keys().collect();
    assert_eq!(events, ["clean", "conflict", "criss-cross", "rebase", "schema conflict", "stash"]);
}

/// Large enough for a merge to replace single columns of a row group, and to adopt whole groups.
#[test]
fn large_tables_follow_the_model() {
    assert!(play(0..1, 4200, 24).contains_key("clean"));
}
