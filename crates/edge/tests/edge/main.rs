mod fills;
mod model;
mod operation;
mod protocol;
mod rules;
mod support;
