//! The names and numbers that a repository has on disk: see docs/format.md.

/// The first byte of a chunk's head. The table crate has those below 16, and the remote crate 32.
pub(crate) mod kind {
    pub const ROOT: u8 = 16;
    pub const COMMIT: u8 = 17;
    pub const TAG: u8 = 18;
    pub const WORKING_SET: u8 = 19;
    pub const OPERATION: u8 = 20;
    pub const CHECKOUT: u8 = 21;
    pub const REFLOG: u8 = 22;
    pub const STASHES: u8 = 23;
    pub const PROTECTION: u8 = 24;
    pub const REBASE: u8 = 25;
    pub const REMOTE: u8 = 26;
    pub const UPSTREAM: u8 = 27;
    pub const PARTIAL: u8 = 28;
}

/// Refs, or the prefixes of refs that end with the name of a branch, tag or remote.
pub(crate) mod refs {
    pub const HEADS: &str = "refs/heads/";
    pub const TAGS: &str = "refs/tags/";
    pub const TRACKING: &str = "refs/remotes/";
    pub const WORKING_SETS: &str = "working/";
    pub const PROTECTIONS: &str = "protected/";
    pub const REMOTES: &str = "remotes/";
    pub const UPSTREAMS: &str = "upstreams/";
    pub const PARTIAL: &str = "partial";
    pub const CHECKOUT: &str = "checkout";
    pub const REFLOG: &str = "reflog";
    pub const STASHES: &str = "stashes";
}
