mod model;
mod scan;
mod sharing;
mod support;
