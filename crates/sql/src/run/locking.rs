//! SELECT ... FOR UPDATE and FOR SHARE, which both lock the rows that they return against all writers.

use std::sync::atomic::Ordering;

use coppice_rows::{ChangePlan, RowBuffer};
use coppice_types::Value;
use sqlparser::ast::{LimitClause, NonBlock, Query};

use super::cache::PlanCache;
use super::queries::{Selection, Small, limited};
use crate::access::Access;
use crate::session::{DEADLOCK, LOCK_TIMEOUT, Sight};
use crate::{Error, Outcome, Result, Rows, Session};

impl Session {
    pub(super) fn select_locking(
        &mut self,
        query: &Query,
        parameters: &[Value],
        cache: &mut PlanCache,
    ) -> Result<Outcome> {
        let Some(impatience) = query.locks.iter().find_map(|lock| lock.nonblock) else {
            return self.lock_and_select(query, parameters, cache);
        };
        let seconds = self.process.lock_wait_seconds.swap(0, Ordering::Relaxed);
        let outcome = match impatience {
            NonBlock::Nowait => self.lock_and_select(query, parameters, cache),
            NonBlock::SkipLocked => self.select_unlocked(query, parameters),
        };
        self.process.lock_wait_seconds.store(seconds, Ordering::Relaxed);
        let message = "Statement aborted because lock(s) could not be acquired immediately and NOWAIT is set.";
        outcome.map_err(|error| if error.code() == LOCK_TIMEOUT { Error::new(3572, "HY000", message) } else { error })
    }

    fn plan_locking(&mut self, query: &Query) -> Result<ChangePlan> {
        ChangePlan::for_locking(query, &mut |table| self.rules(table))
    }

    fn lock_and_select(&mut self, query: &Query, parameters: &[Value], cache: &mut PlanCache) -> Result<Outcome> {
        let plan = self.change_plan(cache, |session, _| Ok((session.plan_locking(query)?, true)))?;
        if plan.tables().next().is_some() {
            match self.change_few(&plan, Access::Update, false, parameters, cache)? {
                Some((Small { plan: selected, rows, .. }, _)) => {
                    if let Some(width) = plan.shown_columns(selected.columns.len()) {
                        return Ok(Outcome::Rows(Rows { columns: selected.columns[..width].into(), rows }));
                    }
                }
                None => drop(self.lock_targets(&plan, Access::Update)?),
            }
        }
        self.query(query, parameters, &mut PlanCache::default(), Sight::Latest)
    }

    /// SKIP LOCKED. Selects more rows than are wanted, and more again until enough of them can be locked.
    fn select_unlocked(&mut self, query: &Query, parameters: &[Value]) -> Result<Outcome> {
        let refusal = || Error::unsupported("SKIP LOCKED with OFFSET, grouping, or a plan that scans columns");
        let wanted = match &query.limit_clause {
            None => u64::MAX,
            Some(LimitClause::LimitOffset { limit: Some(limit), offset: None, .. }) => self
                .evaluate_one(limit, parameters)?
                .to_string()
                .parse()
                .map_err(|_| Error::wrong_arguments("LIMIT"))?,
            Some(_) => return Err(refusal()),
        };
        let mut candidates = wanted.saturating_add(16);
        loop {
            let plan = self.plan_locking(&limited(query, candidates))?;
            let small = match self.try_row_path(&plan.query, parameters, &mut PlanCache::default(), Sight::Latest)? {
                Selection::Small(small) => Some(small),
                Selection::Large(bound) => self.force_row_path(bound.0, &bound.1)?,
            };
            let small = small.filter(|_| plan.tables().next().is_some()).ok_or_else(refusal)?;
            let width = plan.shown_columns(small.plan.columns.len()).ok_or_else(refusal)?;
            let (steps, mut rows) = (plan.steps(&[], false)?, RowBuffer::default());
            let tables = self.target_tables(&plan)?;
            for row in small.rows.iter() {
                if rows.len() as u64 == wanted {
                    break;
                }
                let alone = RowBuffer::from_iter([row.iter().cloned()]);
                let locked = self.write((plan.database(), Access::Update), parameters, false, |writer| {
                    plan.apply_to_rows(&alone, &steps, &|target| small.readings_of(&tables[target]), writer)
                });
                match locked {
                    Ok((true, _)) => rows.push(row.iter().cloned()),
                    Err(error) if !matches!(error.code(), LOCK_TIMEOUT | DEADLOCK) => return Err(error),
                    _ => {}
                }
            }
            if rows.len() as u64 == wanted || (small.rows.len() as u64) < candidates {
                return Ok(Outcome::Rows(Rows { columns: small.plan.columns[..width].into(), rows }));
            }
            candidates = candidates.saturating_mul(4);
        }
    }
}
