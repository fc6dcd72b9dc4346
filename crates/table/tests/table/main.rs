mod model;
mod sharing;
mod support;
