mod cases;
mod concurrency;
mod offsets;
mod paths;
mod queries;
mod sums;
mod support;
mod versioning;
