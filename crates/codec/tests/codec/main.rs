//! Tests of the column encodings and page compression.

mod columns;
mod damage;
mod format;
mod frames;
mod lz4;
mod samples;
