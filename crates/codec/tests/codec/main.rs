//! Tests of the column encodings and page compression.

mod columns;
mod damage;
mod frames;
mod samples;
