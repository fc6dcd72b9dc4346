mod crashes;
mod histories;
mod simulated_disk;
mod support;
mod transactions;
mod upkeep;
