//! Carries out one compaction: rewrites the rows of some runs, and puts the result in their place.
//!
//! The two steps are apart so that the long one needs no lock. Rows that die between them are killed again, by key.

use std::collections::BTreeMap;
use std::sync::Arc;

use coppice_store::ChunkWriter;
use foldhash::{HashMap, HashSet};

use super::GroupWriter;
use crate::Result;
use crate::keys::Keys;
use crate::read::{Locator, merge_sorted, read_slices};
use crate::shape::Shape;
use crate::storage::{GROUP_ROWS_MAX, Group, GroupId, Kills, Part, Run, Slice, StoredRun, Tree};

pub(crate) struct Plan {
    merged: Vec<Arc<Run>>,
    /// The merged runs, and those that give up a sparse group.
    pub sources: Vec<Arc<Run>>,
    /// Parts whose keys overlap, in key order. Each comes with the number of its source, within which none overlap.
    clusters: Vec<Vec<(usize, Part)>>,
}

impl Plan {
    pub fn new(runs: &[&StoredRun], merged: &[&StoredRun], takes_sparse_groups: bool) -> Self {
        let (mut parts, mut sources) = (Vec::new(), Vec::new());
        for run in runs {
            let is_merged = merged.iter().any(|merged| std::ptr::eq(*merged, *run));
            let is_taken = |part: &&Part| is_merged || (takes_sparse_groups && is_sparse(part));
            if is_merged || run.parts.iter().any(|part| is_taken(&part)) {
                parts.extend(run.parts.iter().filter(is_taken).map(|part| (sources.len(), part)));
                sources.push(run.run.clone());
            }
        }
        parts.sort_by_key(|(_, part)| &part.group.first_key);
        let (mut clusters, mut end_key): (Vec<Vec<_>>, &[u8]) = (Vec::new(), &[]);
        for (source, part) in parts {
            match clusters.last_mut().filter(|_| &*part.group.first_key <= end_key) {
                Some(cluster) => cluster.push((source, part.clone())),
                None => clusters.push(vec![(source, part.clone())]),
            }
            end_key = end_key.max(&part.group.last_key);
        }
        Self { merged: merged.iter().map(|stored| stored.run.clone()).collect(), sources, clusters }
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn cost_rows(&self) -> u64 {
        self.rewritten().map(|part| part.live_count() as u64).sum()
    }

    fn rewritten(&self) -> impl Iterator<Item = &Part> {
        self.clusters.iter().filter(|cluster| kept_part(cluster).is_none()).flatten().map(|(_, part)| part)
    }

    pub fn carry_out(&self, tree: &Tree, writer: &ChunkWriter) -> Result<Tree> {
        let groups = self.rewrite(&tree.shape, writer, &|| false)?.expect("nothing stops it");
        self.install(tree, groups, writer)
    }

    /// The groups of the new run, unless it is stopped.
    pub fn rewrite(
        &self,
        shape: &Arc<Shape>,
        writer: &ChunkWriter,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<Option<Vec<Arc<Group>>>> {
        let mut output = GroupWriter::new(shape.clone(), writer);
        for cluster in &self.clusters {
            if let Some(part) = kept_part(cluster) {
                output.adopt(part.group.clone())?;
                continue;
            }
            let mut sources = BTreeMap::<usize, Vec<Slice>>::new();
            for (source, part) in cluster {
                sources.entry(*source).or_default().push(part.slice());
            }
            let streams = sources.into_values().map(|slices| read_slices(shape.clone(), slices));
            for batch in merge_sorted(streams.collect()) {
                if is_stopping() {
                    return Ok(None);
                }
                output.push(&batch?)?;
            }
        }
        output.finish().map(Some)
    }

    /// `tree` must have the sources, and may have gained writes since the plan was made.
    pub fn install(&self, tree: &Tree, groups: Vec<Arc<Group>>, writer: &ChunkWriter) -> Result<Tree> {
        let rewritten: HashMap<GroupId, &Part> = self.rewritten().map(|part| (part.group.id, part)).collect();
        let surviving: HashSet<_> =
            tree.parts().map(|part| part.group.id).filter(|id| !rewritten.contains_key(id)).collect();
        let mut kills = late_kills(tree, &rewritten, &groups)?;
        for (id, rows) in self.merged.iter().flat_map(|run| &run.kills).filter(|(id, _)| surviving.contains(id)) {
            *kills.entry(*id).or_default() |= rows;
        }
        let mut runs = tree.run_list();
        runs.retain(|(run, _)| !self.merged.iter().any(|merged| merged.chunk == run.chunk));
        runs.push((Run::write(groups, kills, writer)?, false));
        let compacted = Tree::new(tree.shape.clone(), runs)
            .with_groups(writer, |group| Ok((!rewritten.contains_key(&group.id)).then(|| group.clone())))?;
        Ok(Tree { runs: compacted.runs, ..tree.clone() })
    }
}

/// The rows of `groups` that were live in `rewritten` and are dead in `tree`.
fn late_kills(tree: &Tree, rewritten: &HashMap<GroupId, &Part>, groups: &[Arc<Group>]) -> Result<Kills> {
    let mut keys = Keys::default();
    for now in tree.parts() {
        let Some(then) = rewritten.get(&now.group.id).filter(|then| then.live_count() > now.live_count()) else {
            continue;
        };
        let died = Slice::of_rows(&now.group, then.rows_killed_in(now).into_iter().map(|row| row as usize));
        let died = now.group.read_keys(&tree.shape, died.selection.as_ref())?;
        keys.extend(&died, 0..died.len());
    }
    if keys.len() == 0 {
        return Ok(Kills::new());
    }
    if let Some(rows) = keys.sorted_rows() {
        keys = rows.into_iter().map(|row| keys.get(row as usize)).collect();
    }
    let run = Run::write(groups.to_vec(), Kills::new(), &ChunkWriter::in_memory())?;
    let found = Locator::new(Tree::new(tree.shape.clone(), vec![(run, false)])).locate(&keys)?;
    assert_eq!(found.present.count_set_bits(), keys.len(), "a rewrite keeps every live row");
    let rows = found.hits.iter().map(|hits| (hits.slice.group.id, hits.pairs.iter().map(|(_, row)| *row as u32)));
    Ok(rows.map(|(id, rows)| (id, rows.collect())).collect())
}

/// Small groups are left to the merging of runs.
fn is_sparse(part: &Part) -> bool {
    part.group.row_count >= GROUP_ROWS_MAX / 16 && part.live_count() * 2 < part.group.row_count
}

/// A large, healthy group that overlaps no other moves to the new run as it is.
fn kept_part(cluster: &[(usize, Part)]) -> Option<&Part> {
    let [(_, part)] = cluster else { return None };
    (part.live_count() >= GROUP_ROWS_MAX / 4 && !is_sparse(part)).then_some(part)
}
