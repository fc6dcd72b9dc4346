//! `coppice experiment publish`

use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use coppice_experiments::model::Table;
use coppice_experiments::{Image, publish};
use coppice_experiments_tables::{Error, compile};
use coppice_repo::{FetchOptions, Repository, Revision, UNWATCHED};

use super::{SharedArgs, contents};
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{HINT, Out};

#[derive(clap::Args)]
pub struct Args {
    /// [default: HEAD]
    #[arg(conflicts_with = "follow")]
    revision: Option<String>,
    /// Keep running, and publish each new commit of this branch; one such as origin/main is fetched
    #[arg(long, value_name = "BRANCH")]
    follow: Option<String>,
    /// Follow the branch of the remote at this address, with no clone
    #[arg(long, value_name = "URL", requires = "follow")]
    remote: Option<String>,
    /// How often to look for a new commit [default: 0.1, or 2 for a remote]
    #[arg(long, value_name = "SECONDS", requires = "follow", value_parser = parse_interval)]
    interval: Option<Duration>,
    #[command(flatten)]
    shared: SharedArgs,
}

fn parse_interval(word: &str) -> Result<Duration, &'static str> {
    let seconds = word.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.001 to 86400")
}

pub fn run(args: Args, out: &mut Out) -> Result {
    if let Some(branch) = args.follow {
        let followed = Followed::new(branch, args.remote)?;
        let usual = Duration::from_millis(if matches!(followed, Followed::Local { .. }) { 100 } else { 2000 });
        return follow(&followed, args.interval.unwrap_or(usual), &args.shared.folder()?, out);
    }
    let snapshot = Context::open()?.snapshot()?;
    let revision = snapshot.revision(args.revision.as_deref().unwrap_or("HEAD"))?;
    publish_image(&compile(&revision)?, &args.shared.folder()?, out)?;
    let working = snapshot.working_root()?;
    let is_edited =
        |table: &Table| revision.root.hash(Some(table.word())).ok() != working.hash(Some(table.word())).ok();
    if args.revision.is_none() && Table::ALL.iter().any(is_edited) {
        writeln!(anstream::stderr(), "{HINT}Warning:{HINT:#} the tables' uncommitted changes are not published")?;
    }
    Ok(())
}

fn publish_image(image: &Image, folder: &Path, out: &mut Out) -> Result {
    let generation = publish(folder, image)?;
    let (name, contents) = (image.revision(), contents(image));
    writeln!(out, "Published {name} as generation {generation} in {}: {contents}.", folder.display())?;
    Ok(out.flush()?)
}

enum Followed {
    Local { context: Context, branch: String },
    Fetched { context: Context, remote: String, branch: String },
    Remote { url: String, branch: String },
}

impl Followed {
    fn new(branch: String, url: Option<String>) -> Result<Self> {
        if let Some(url) = url {
            return Ok(Self::Remote { url, branch });
        }
        let context = Context::open()?;
        let remotes = context.snapshot()?.remotes()?;
        Ok(match branch.split_once('/').filter(|(name, _)| remotes.iter().any(|remote| remote.name == *name)) {
            Some((remote, branch)) => Self::Fetched { context, remote: remote.to_owned(), branch: branch.to_owned() },
            None => Self::Local { context, branch },
        })
    }

    fn head(&self) -> Result<Revision> {
        let commit = match self {
            Self::Local { context, branch } => context.repository.snapshot(branch)?.head()?,
            Self::Remote { url, branch } => Repository::open_remote(url, None)?.snapshot(branch)?.head()?,
            Self::Fetched { context, remote, branch } => {
                let options = FetchOptions { branches: vec![branch.clone()], ..FetchOptions::default() };
                context.repository.fetch(remote, &options, UNWATCHED)?;
                context.snapshot()?.commit_at(&format!("{remote}/{branch}"))?
            }
        };
        Ok(Revision::of(commit)?)
    }
}

/// Once it has found the branch, no failure stops it: the live image stays, and each new failure is reported once.
fn follow(followed: &Followed, interval: Duration, folder: &Path, out: &mut Out) -> Result {
    let (mut head, mut settled, mut reported) = (Ok(followed.head()?), None, None);
    loop {
        let outcome = head.and_then(|head| {
            if settled.as_ref() == Some(&head.name) {
                return Ok(());
            }
            let compiled = compile(&head);
            // A commit with mistakes will keep them, but a failure to read or write may pass.
            let is_hopeless = matches!(compiled, Err(Error::Invalid(_) | Error::NoTables(_)));
            let published = compiled.map_err(CliError::from).and_then(|image| publish_image(&image, folder, out));
            let is_live = matches!(published, Ok(()) | Err(CliError::OutputClosed));
            settled = (is_live || is_hopeless).then(|| head.name.clone());
            published
                .map_err(|error| error.hint(format!("Commit {} is not published; the live image stays.", head.name)))
        });
        let failure = outcome.as_ref().err().map(|error| format!("{error:?}"));
        if let Some(error) = outcome.err().filter(|_| failure != reported) {
            error.report();
        }
        reported = failure;
        sleep(interval);
        head = followed.head();
    }
}
