mod cases;
mod concurrency;
mod paths;
mod queries;
mod support;
mod versioning;
