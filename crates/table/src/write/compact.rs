//! Compaction: merges runs of like size and rewrites groups that are mostly dead. It changes no content.

use std::sync::Arc;

use coppice_store::ChunkWriter;
use foldhash::HashSet;

use super::GroupWriter;
use crate::Result;
use crate::read::{merge_sorted, read_slices};
use crate::storage::{GROUP_ROWS_MAX, Kills, Part, Run, Slice, StoredRun, Tree};

/// How many runs of like size are merged. History keeps every merge's output, so it merges less often.
const WORKING_FAN_IN: usize = 4;
const SETTLED_FAN_IN: usize = 8;
/// Beyond this the smallest runs are merged whatever that costs.
const RUNS_MAX: usize = 40;

/// Compacts only what no version commit holds, so that the diff against HEAD stays as small as the change.
pub(crate) fn compact_working(tree: &Tree, writer: &ChunkWriter) -> Result<Tree> {
    let candidates: Vec<_> = tree.runs.iter().filter(|run| !run.is_settled).collect();
    let plan = Plan::new(&candidates, like_sized(&candidates, WORKING_FAN_IN), true);
    if plan.is_empty() { Ok(tree.clone()) } else { plan.carry_out(tree, writer) }
}

/// Settles every run, after the best compaction that rewrites at most `budget_rows`. Lowers the budget by what
/// it rewrote, and says whether it compacted.
pub(crate) fn compact_settled(tree: &Tree, budget_rows: &mut u64, writer: &ChunkWriter) -> Result<(Tree, bool)> {
    let runs: Vec<_> = tree.runs.iter().collect();
    let by_size = smallest_first(&runs);
    let merged = like_sized(&runs, SETTLED_FAN_IN);
    let mut plans = vec![Plan::new(&runs, merged.clone(), true)];
    plans.extend((SETTLED_FAN_IN..=merged.len()).rev().map(|count| Plan::new(&runs, by_size[..count].to_vec(), false)));
    let affordable = plans.into_iter().find(|plan| !plan.is_empty() && plan.cost_rows() <= *budget_rows);
    let forced = (runs.len() > RUNS_MAX)
        .then(|| Plan::new(&runs, by_size[..runs.len() - RUNS_MAX + SETTLED_FAN_IN].to_vec(), false));
    let plan = affordable.or(forced);
    *budget_rows = budget_rows.saturating_sub(plan.as_ref().map_or(0, Plan::cost_rows));
    let compacted = plan.as_ref().map_or_else(|| Ok(tree.clone()), |plan| plan.carry_out(tree, writer))?;
    let settled = compacted.runs.iter().map(|run| StoredRun { is_settled: true, ..run.clone() });
    Ok((Tree { runs: settled.collect(), ..compacted }, plan.is_some()))
}

fn weight(run: &StoredRun) -> usize {
    // A kill takes far less room than a row.
    1 + run.live_count() + run.run.kills.values().map(|rows| rows.len() as usize / 16).sum::<usize>()
}

fn smallest_first<'a>(runs: &[&'a StoredRun]) -> Vec<&'a StoredRun> {
    let mut runs = runs.to_vec();
    runs.sort_by_cached_key(|run| weight(run));
    runs
}

/// The most of the smallest runs such that the largest of them is at most about a `fan_in`th of the whole.
fn like_sized<'a>(runs: &[&'a StoredRun], fan_in: usize) -> Vec<&'a StoredRun> {
    let mut runs = smallest_first(runs);
    let (mut total, mut count) = (0, 0);
    for (index, run) in runs.iter().enumerate() {
        total += weight(run);
        if weight(run) * fan_in <= total {
            count = index + 1;
        }
    }
    runs.truncate(count);
    runs
}

struct Plan<'a> {
    merged: Vec<&'a StoredRun>,
    /// Parts whose keys overlap, in key order. Each comes with the number of its source, within which none overlap.
    clusters: Vec<Vec<(usize, &'a Part)>>,
}

impl<'a> Plan<'a> {
    fn new(runs: &[&'a StoredRun], merged: Vec<&'a StoredRun>, takes_sparse_groups: bool) -> Self {
        let mut parts = Vec::new();
        for (source, run) in runs.iter().enumerate() {
            let is_merged = merged.iter().any(|merged| std::ptr::eq(*merged, *run));
            let is_taken = |part: &&Part| is_merged || (takes_sparse_groups && is_sparse(part));
            parts.extend(run.parts.iter().filter(is_taken).map(|part| (source, part)));
        }
        parts.sort_by_key(|(_, part)| &part.group.first_key);
        let (mut clusters, mut end_key): (Vec<Vec<_>>, &[u8]) = (Vec::new(), &[]);
        for (source, part) in parts {
            match clusters.last_mut().filter(|_| &*part.group.first_key <= end_key) {
                Some(cluster) => cluster.push((source, part)),
                None => clusters.push(vec![(source, part)]),
            }
            end_key = end_key.max(&part.group.last_key);
        }
        Self { merged, clusters }
    }

    fn is_empty(&self) -> bool {
        self.merged.is_empty() && self.clusters.is_empty()
    }

    fn cost_rows(&self) -> u64 {
        let rewritten = self.clusters.iter().filter(|cluster| kept_part(cluster).is_none()).flatten();
        rewritten.map(|(_, part)| part.live_count() as u64).sum()
    }

    fn carry_out(&self, tree: &Tree, writer: &ChunkWriter) -> Result<Tree> {
        let mut output = GroupWriter::new(tree.shape.clone(), writer);
        let mut rewritten = HashSet::default();
        for cluster in &self.clusters {
            if let Some(part) = kept_part(cluster) {
                output.adopt(part.group.clone())?;
                continue;
            }
            let mut sources = std::collections::BTreeMap::<usize, Vec<Slice>>::new();
            for (source, part) in cluster {
                rewritten.insert(part.group.id);
                sources.entry(*source).or_default().push(part.slice());
            }
            let streams = sources.into_values().map(|slices| read_slices(tree.shape.clone(), slices));
            merge_sorted(streams.collect()).try_for_each(|batch| output.push(&batch?))?;
        }
        let surviving: HashSet<_> =
            tree.parts().map(|part| part.group.id).filter(|id| !rewritten.contains(id)).collect();
        let mut kills = Kills::new();
        for (id, rows) in
            self.merged.iter().flat_map(|stored| &stored.run.kills).filter(|(id, _)| surviving.contains(id))
        {
            *kills.entry(*id).or_default() |= rows;
        }
        let mut runs = tree.run_list();
        runs.retain(|(run, _)| !self.merged.iter().any(|merged| Arc::ptr_eq(&merged.run, run)));
        runs.push((Run::write(output.finish()?, kills, writer)?, false));
        Tree::new(tree.shape.clone(), runs)
            .with_groups(writer, |group| Ok((!rewritten.contains(&group.id)).then(|| group.clone())))
    }
}

/// Small groups are left to the merging of runs.
fn is_sparse(part: &Part) -> bool {
    part.group.row_count >= GROUP_ROWS_MAX / 16 && part.live_count() * 2 < part.group.row_count
}

/// A large, healthy group that overlaps no other moves to the new run as it is.
fn kept_part<'a>(cluster: &[(usize, &'a Part)]) -> Option<&'a Part> {
    let [(_, part)] = cluster else { return None };
    (part.live_count() >= GROUP_ROWS_MAX / 4 && !is_sparse(part)).then_some(part)
}
