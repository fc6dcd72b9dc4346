//! A/B experiments: a [`Model`] is checked and compiled into a flat [`Image`], which [`publish`] puts in shared memory
//! for any number of [`Reader`]s.
//!
//! ```no_run
//! let mut reader = Reader::open("/dev/shm/coppice-experiments-shop")?;
//! let user = [("user_id", "42"), ("country", "CA")];
//! let answer = reader.current().evaluate("button_color", &user, Moment::now());
//! ```
//!
//! Invariants: nothing here knows a table or a commit. Evaluation takes no lock, makes no system call and allocates
//! nothing.
#![deny(unsafe_code)]

mod answer;
mod check;
mod dye;
mod evaluate;
mod hash;
mod image;
pub mod model;
mod shared;
mod targeting;

pub use answer::{Answer, Assignment, Attributes, Exclusion, Moment, Source, Value};
pub use check::{Problem, Problems};
pub use dye::{Dye, Dyed, Label};
pub use evaluate::{Experiment, Parameter, Placement};
pub use hash::{BUCKETS, HashVersion, hash};
pub use image::{FORMAT_VERSION, Image, ImageError};
pub use model::Model;
pub use shared::{Reader, SharedError, publish};
pub use targeting::attribute_text;
