mod crashes;
mod simulated_disk;
mod support;
mod transactions;
