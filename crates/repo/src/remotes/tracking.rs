//! Tracking branches, such as `origin/main`, and the one that each of our own branches follows.

use coppice_store::Node;

use crate::format::{kind, refs};
use crate::snapshot::named;
use crate::{Branch, Commit, Draft, Error, Log, Result, Snapshot};

/// Where a branch is pulled from and pushed to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub remote: String,
    pub branch: String,
}

impl Upstream {
    /// Reads `origin/main`.
    pub fn parse(name: &str) -> Option<Self> {
        name.split_once('/').map(|(remote, branch)| Self { remote: remote.to_owned(), branch: branch.to_owned() })
    }

    /// A name for its tracking branch that no branch or tag can shadow.
    pub fn revision(&self) -> String {
        format!("{}{self}", refs::TRACKING)
    }
}

impl std::fmt::Display for Upstream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.remote, self.branch)
    }
}

impl Snapshot {
    /// Where the remotes' branches were when they were last seen, named as in `origin/main`.
    pub fn tracking_branches(&self) -> Result<Vec<Branch>> {
        let tracking = named(&self.state.refs, refs::TRACKING);
        tracking.map(|(name, at)| Ok(Branch { name: name.to_owned(), head: Commit::load(&at.chunk)? })).collect()
    }

    pub(super) fn tracking_names(&self) -> Vec<String> {
        named(&self.state.refs, refs::TRACKING).map(|(name, _)| name.to_owned()).collect()
    }

    pub fn upstream(&self, branch: &str) -> Result<Option<Upstream>> {
        let Some(chunk) = self.state.chunk(refs::UPSTREAMS, branch) else { return Ok(None) };
        Ok(Some(
            chunk.decode(kind::UPSTREAM, |input, _| Ok(Upstream { remote: input.text()?, branch: input.text()? }))?,
        ))
    }

    /// How many commits only this branch has, and how many only `upstream`. `None` if the remote lacks that branch.
    pub fn lead_over(&self, upstream: &Upstream) -> Result<Option<[usize; 2]>> {
        let Some(theirs) = self.state.chunk(&upstream.revision(), "").map(Commit::load).transpose()? else {
            return Ok(None);
        };
        let only_in = |one: &Commit, other: &Commit| {
            Log::new([one.clone()], [other.clone()]).try_fold(0, |count, commit| commit.map(|_| count + 1))
        };
        let ours = self.head()?;
        Ok(Some([only_in(&ours, &theirs)?, only_in(&theirs, &ours)?]))
    }

    /// The tracking branch that checking out `name` would start a branch from: the only one of that name, or else the
    /// default remote's.
    pub fn upstream_to_start(&self, name: &str) -> Option<Upstream> {
        let all = self.tracking_names().into_iter().filter_map(|name| Upstream::parse(&name));
        let mut namesakes: Vec<_> = all.filter(|upstream| upstream.branch == name && !self.has_branch(name)).collect();
        if namesakes.len() > 1 {
            namesakes.retain(|upstream| upstream.remote == crate::Remote::DEFAULT_NAME);
        }
        namesakes.pop()
    }
}

impl Draft {
    pub fn set_upstream(&mut self, branch: &str, upstream: Option<&Upstream>) -> Result<()> {
        let put = |upstream: &Upstream| {
            self.state.head(branch)?;
            if self.state.chunk(&upstream.revision(), "").is_none() {
                return Err(Error::UnknownRemoteBranch(upstream.clone()));
            }
            let mut node = Node::new(kind::UPSTREAM);
            node.head.text(&upstream.remote).text(&upstream.branch);
            Ok(node.put(&self.writer)?)
        };
        self.move_ref(refs::UPSTREAMS, branch, upstream.map(put).transpose()?.as_ref());
        Ok(())
    }

    /// A new branch follows the tracking branch that it starts from if they have one name. Otherwise a plain push
    /// would surprise: a branch started from `origin/main` would move the remote's `main`.
    pub(crate) fn track_namesake(&mut self, branch: &str, start: &str) -> Result<()> {
        let start = ["refs/", "remotes/"].iter().fold(start, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
        let is_namesake =
            |upstream: &Upstream| upstream.branch == branch && self.state.chunk(refs::TRACKING, start).is_some();
        self.set_upstream(branch, Upstream::parse(start).filter(is_namesake).as_ref())
    }
}
