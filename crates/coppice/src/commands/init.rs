//! `coppice init`

use std::io::Write;
use std::path::Path;

use coppice_repo::Repository;

use crate::config::{self, ConfigFile, DEFAULT_BRANCH, Settings, USER_EMAIL, USER_NAME};
use crate::error::Result;
use crate::output::Out;

#[derive(clap::Args)]
pub struct Args {
    /// The name on this repository's commits, if not the global user.name
    #[arg(long)]
    name: Option<String>,
    /// The address on this repository's commits, if not the global user.email
    #[arg(long)]
    email: Option<String>,
    /// The first branch [default: init.defaultbranch, or main]
    #[arg(short = 'b', long, value_name = "BRANCH")]
    initial_branch: Option<String>,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    create_repository(&std::env::current_dir()?, args.name, args.email, args.initial_branch)?;
    Ok(writeln!(out, "Successfully initialized Coppice repository.")?)
}

/// What is not given comes from the user's settings.
pub fn create_repository(folder: &Path, name: Option<String>, email: Option<String>, branch: Option<String>) -> Result {
    let given = [(USER_NAME, name), (USER_EMAIL, email)];
    let local: Settings = given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    let mut settings = config::settings(None)?;
    settings.extend(local.clone());
    let author = config::identity(&settings)
        .map_err(|error| error.hint("Run `coppice init --name \"Your Name\" --email you@example.com`."))?;
    let branch = branch.as_ref().or(settings.get(DEFAULT_BRANCH)).map_or("main", String::as_str);
    Repository::init(folder, &author, branch)?;
    ConfigFile::local(folder).write(&local)
}
