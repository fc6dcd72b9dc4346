mod cases;
mod concurrency;
mod paths;
mod support;
