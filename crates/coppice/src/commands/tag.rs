//! `coppice tag`

use std::io::Write;

use crate::context::Context;
use crate::error::Result;
use crate::output::{HASH, Out, format_time, visible};

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, requires = "name", allow_hyphen_values = true)]
    message: Option<String>,
    /// Delete these tags
    #[arg(short, long, num_args = 1.., value_name = "NAME", conflicts_with = "name")]
    delete: Vec<String>,
    /// In the list, show each tag's commit and message
    #[arg(short, long)]
    verbose: bool,
    /// The tag to make; with none, the tags are listed
    name: Option<String>,
    #[arg(default_value = "HEAD")]
    revision: String,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let context = Context::open()?;
    if let Some(name) = &args.name {
        let tagger = context.author()?;
        return context.operate(|draft| {
            draft.create_tag(name, &args.revision, &tagger, args.message.as_deref().unwrap_or_default())
        });
    } else if !args.delete.is_empty() {
        return context.operate(|draft| args.delete.iter().try_for_each(|name| draft.delete_tag(name)));
    }
    for tag in context.snapshot()?.tags()? {
        if args.verbose {
            let (tagger, message) = (&tag.tagger, visible(&tag.message));
            writeln!(
                out,
                "{HASH}{}\t{}{HASH:#}\nTagger: {} <{}>",
                tag.name,
                tag.commit.id(),
                visible(&tagger.name),
                visible(&tagger.email)
            )?;
            writeln!(out, "Date:   {}\n\n\t{message}\n", format_time(tagger.micros))?;
        } else {
            writeln!(out, "{}", tag.name)?;
        }
    }
    Ok(())
}
