//! The libraries for Parquet, Arrow and xlsx panic on some damaged files. This turns that into an error.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::ReadError;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Any failure of `decode` is blamed on the file, whose format has this name.
pub(super) fn guarded<T, E: Display>(
    format: &'static str,
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T, ReadError> {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic)
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let decoded = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(was_guarded);
    decoded.map_err(|_| ReadError::damaged(format, "it is damaged"))?.map_err(|error| {
        // The libraries wrap one another's messages, each in a label such as `Parquet error: `.
        let message = error.to_string();
        ReadError::damaged(format, message.rsplit_once("error: ").map_or(&*message, |(_, problem)| problem))
    })
}
