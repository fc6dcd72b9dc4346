//! Compaction, which changes no content: when runs are merged, and which.

use coppice_store::ChunkWriter;

use super::rewrite::Plan;
use crate::Result;
use crate::storage::{StoredRun, Tree};

/// How many runs of like size are merged. History keeps every merge's output, so it merges less often.
const WORKING_FAN_IN: usize = 4;
const SETTLED_FAN_IN: usize = 8;
/// Lower, so that a merge is made aside before a writer has to make it.
const ASIDE_FAN_IN: usize = 3;
/// Beyond this the smallest runs are merged whatever that costs.
const RUNS_MAX: usize = 40;

/// Compacts only what no version commit holds, so that the diff against HEAD stays as small as the change.
pub(crate) fn compact_working(tree: &Tree, writer: &ChunkWriter) -> Result<Tree> {
    let candidates = working_runs(tree);
    let plan = Plan::new(&candidates, &like_sized(&candidates, WORKING_FAN_IN), true);
    if plan.is_empty() { Ok(tree.clone()) } else { plan.carry_out(tree, writer) }
}

/// What to compact while writers go on: as many working runs as `budget_rows` pays for, or else those that are due.
pub(crate) fn plan_aside(tree: &Tree, budget_rows: u64) -> Option<Plan> {
    let candidates = working_runs(tree);
    let (by_size, due) = (smallest_first(&candidates), like_sized(&candidates, ASIDE_FAN_IN));
    let counts = (due.len().max(1) + 1..=by_size.len()).rev();
    let mut wider = counts.map(|count| Plan::new(&candidates, &by_size[..count], true));
    let plan = wider.find(|plan| plan.cost_rows() <= budget_rows);
    Some(plan.unwrap_or_else(|| Plan::new(&candidates, &due, true))).filter(|plan| !plan.is_empty())
}

fn working_runs(tree: &Tree) -> Vec<&StoredRun> {
    tree.runs.iter().filter(|stored| !stored.is_settled && !stored.run.is_claimed()).collect()
}

/// Settles every run, after the best compaction that rewrites at most `budget_rows`. Lowers the budget by what
/// it rewrote, and says whether it compacted.
pub(crate) fn compact_settled(tree: &Tree, budget_rows: &mut u64, writer: &ChunkWriter) -> Result<(Tree, bool)> {
    let runs: Vec<_> = tree.runs.iter().collect();
    let by_size = smallest_first(&runs);
    let merged = like_sized(&runs, SETTLED_FAN_IN);
    let mut plans = vec![Plan::new(&runs, &merged, true)];
    plans.extend((SETTLED_FAN_IN..=merged.len()).rev().map(|count| Plan::new(&runs, &by_size[..count], false)));
    let affordable = plans.into_iter().find(|plan| !plan.is_empty() && plan.cost_rows() <= *budget_rows);
    let forced =
        (runs.len() > RUNS_MAX).then(|| Plan::new(&runs, &by_size[..runs.len() - RUNS_MAX + SETTLED_FAN_IN], false));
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
