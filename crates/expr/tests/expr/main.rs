//! Tests of typing, evaluation and aggregates. The values that MySQL gives are in `tests/cases/sql`.

mod aggregates;
mod batches;
mod generate;
mod typing;
