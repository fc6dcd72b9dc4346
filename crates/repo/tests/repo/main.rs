mod crashes;
mod histories;
mod remotes;
mod simulated_disk;
mod support;
mod transactions;
mod upkeep;
