mod cases;
mod concurrency;
mod offsets;
mod paths;
mod queries;
mod support;
mod versioning;
