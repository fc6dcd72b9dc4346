//! Evaluation allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use coppice_experiments::{Reader, publish};

use crate::random_models::{random_model, random_units};
use crate::support::NOW;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn evaluation_allocates_nothing() {
    let (folder, units) = (tempfile::tempdir().unwrap(), random_units(0, 100));
    for seed in 0..10 {
        let model = random_model(seed);
        publish(&folder, &model.compile("").unwrap()).unwrap();
        let mut reader = Reader::open(&folder).unwrap();
        let before = ALLOCATIONS.get();
        assert!(before > 0);
        for (unit, parameter) in units.iter().zip(model.parameters.iter().cycle()) {
            let answer = reader.current().evaluate(&parameter.name, unit, NOW).unwrap();
            black_box(answer.assignment.map(|found| (found.layer(), found.experiment(), found.group())));
        }
        assert_eq!(ALLOCATIONS.get(), before);
    }
}
