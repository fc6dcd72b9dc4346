//! x
pub struct Blame;
