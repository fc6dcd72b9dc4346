//! `coppice gc` and `coppice fsck`

use std::io::Write;
use std::time::Duration;

use coppice_repo::{Compression, GcOptions};
use indicatif::DecimalBytes;

use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{Out, counted};

#[derive(clap::Args)]
pub struct GcArgs {
    /// Rewrite every page as lz4, zstd or none. No commit's hash changes
    #[arg(long, value_name = "COMPRESSION")]
    recompress: Option<Compression>,
    /// Drop older reflog entries, and the commits that only they reach [default: 90]
    #[arg(long, value_name = "DAYS")]
    expire_reflog: Option<u32>,
    /// Look at all data, as is always done
    #[arg(short, long)]
    full: bool,
}

#[derive(clap::Args)]
pub struct FsckArgs {
    /// Print only the faults
    #[arg(long)]
    quiet: bool,
}

pub fn gc(args: GcArgs, out: &mut Out) -> Result {
    let reflog_age =
        args.expire_reflog.map_or(GcOptions::default().reflog_age, |days| Duration::from_secs(86_400) * days);
    let collected =
        Context::open()?.repository.collect_garbage(&GcOptions { recompress: args.recompress, reflog_age })?;
    Ok(writeln!(out, "{} before, {} now.", DecimalBytes(collected.bytes_before), DecimalBytes(collected.bytes_after))?)
}

pub fn fsck(args: FsckArgs, out: &mut Out) -> Result {
    let verified = Context::open()?.repository.verify()?;
    let faults: std::collections::BTreeSet<_> = verified.faults.iter().map(ToString::to_string).collect();
    if !faults.is_empty() {
        return Err(CliError::new(faults.into_iter().collect::<Vec<_>>().join("\n"))
            .hint("Restore the files named from a copy."));
    }
    if !args.quiet {
        writeln!(out, "Checked {}. No problems found.", counted(verified.chunk_count as u64, "chunk"))?;
        if verified.borrowed_count > 0 {
            let left = counted(verified.borrowed_count as u64, "chunk");
            writeln!(out, "Not checked: {left} that this clone has left at its remote, and whatever lies below.")?;
        }
    }
    Ok(())
}
