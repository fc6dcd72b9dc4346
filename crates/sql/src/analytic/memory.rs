//! The memory that the analytic queries of one engine share.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use coppice_expr::Error;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use sysinfo::{MemoryRefreshKind, System};

/// Of the machine's or the cgroup's memory, the default limit.
const DEFAULT_PERCENT: u64 = 80;
/// Of the limit, what operators may reserve.
const RESERVABLE_PERCENT: u64 = 70;
/// Of the limit, the most that cached pages take. The rest is for batches on their way.
const PAGE_CACHE_PERCENT: u64 = 15;

#[derive(Clone, Debug)]
pub struct Memory {
    limit: ByteSize,
    pub(super) tasks: Arc<TaskContext>,
}

impl Memory {
    pub fn new(limit_bytes: Option<u64>) -> Self {
        let limit = limit_bytes.unwrap_or_else(|| available_bytes() / 100 * DEFAULT_PERCENT);
        let share = |percent| usize::try_from(limit / 100 * percent).unwrap_or(usize::MAX).min(usize::MAX / 4);
        coppice_store::limit_page_cache(share(PAGE_CACHE_PERCENT));
        let pool = GreedyMemoryPool::new(share(RESERVABLE_PERCENT));
        let runtime = Arc::new(RuntimeEnv { memory_pool: Arc::new(pool), ..RuntimeEnv::default() });
        Self { limit: ByteSize(limit), tasks: Arc::new(TaskContext::default().with_runtime(runtime)) }
    }

    /// `need` is what could not be had.
    pub(super) fn exhausted(&self, need: &str) -> Error {
        let limit = self.limit;
        Error::new(1041, "HY000", format!("Out of memory under the limit of {limit} (--memory-limit): {need}"))
    }
}

fn available_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let total = system.cgroup_limits().map_or(system.total_memory(), |cgroup| cgroup.total_memory);
    // That is the limit of a container. A service has a cgroup further down, under the limits of all above it.
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = cgroups.lines().filter_map(|line| line.strip_prefix("0::/")).flat_map(|own| Path::new(own).ancestors());
    let limit = |cgroup| {
        fs::read_to_string(Path::new("/sys/fs/cgroup").join(cgroup).join("memory.max")).ok()?.trim().parse().ok()
    };
    own.filter_map(limit).fold(total, u64::min)
}
