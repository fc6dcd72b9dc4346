mod allocation;
mod check;
mod evaluate;
mod peer;
mod random_models;
mod shared;
mod support;
mod uniformity;
