//! `coppice config`

use std::io::Write;

use crate::config::{self, ConfigFile};
use crate::context::repository_folder;
use crate::error::{CliError, Result};
use crate::output::{Out, visible};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("action").required(true)))]
pub struct Args {
    /// Your settings for every repository
    #[arg(long, conflicts_with = "local")]
    global: bool,
    /// This repository's settings, which is where changes go by default
    #[arg(long)]
    local: bool,
    /// Set a value: user.name, user.email or init.defaultbranch
    #[arg(long, visible_alias = "set", group = "action", num_args = 2, value_names = ["NAME", "VALUE"])]
    add: Vec<String>,
    /// Show one value
    #[arg(long, group = "action", value_name = "NAME")]
    get: Option<String>,
    /// Remove values
    #[arg(long, group = "action", num_args = 1.., value_name = "NAME")]
    unset: Vec<String>,
    /// Show every value
    #[arg(long, group = "action")]
    list: bool,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let folder = repository_folder()?;
    let file = || match (args.global, &folder) {
        (true, _) => ConfigFile::global().ok_or_else(|| CliError::new("there is no home folder for global settings")),
        (false, Some(folder)) => Ok(ConfigFile::local(folder)),
        (false, None) => {
            Err(CliError::new("this folder is in no repository").hint("Use `--global` for your own settings."))
        }
    };
    let reads_both = !(args.global || args.local) && (args.list || args.get.is_some());
    let mut settings = if reads_both { config::settings(folder.as_deref())? } else { file()?.read()? };
    let unknown = |name: &str| CliError::new(format_args!("{name} is not set"));
    if args.list {
        return Ok(settings
            .iter()
            .try_for_each(|(name, value)| writeln!(out, "{} = {}", visible(name), visible(value)))?);
    } else if let Some(name) = &args.get {
        return Ok(writeln!(out, "{}", visible(settings.get(&name.to_lowercase()).ok_or_else(|| unknown(name))?))?);
    }
    settings.extend(args.add.chunks_exact(2).map(|pair| (pair[0].to_lowercase(), pair[1].clone())));
    args.unset
        .iter()
        .try_for_each(|name| settings.remove(&name.to_lowercase()).map(drop).ok_or_else(|| unknown(name)))?;
    file()?.write(&settings)?;
    Ok(writeln!(out, "Config successfully updated.")?)
}
