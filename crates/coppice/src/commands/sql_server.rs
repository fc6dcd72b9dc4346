//! `coppice sql-server`

use std::io::{self, Write};
use std::path::PathBuf;

use coppice_repo::Address;
use coppice_server::{Certificate, Config, Server, StartError};
use coppice_sql::{Limits, THREAD_STACK_BYTES};

use super::sql::{MemoryArgs, open_engine};
use crate::error::{CliError, Result};
use crate::service;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; one that other machines can reach needs a password for root
    #[arg(short = 'H', long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(short = 'P', long, default_value_t = 3306)]
    port: u16,
    /// Serve the databases in this folder, not the repository around the current one
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    memory: MemoryArgs,
    /// Root's password for this run
    #[arg(short, long, env = "COPPICE_ROOT_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Refuse every write
    #[arg(short, long)]
    readonly: bool,
    /// A folder whose files LOAD DATA INFILE and INTO OUTFILE may touch; may be repeated
    #[arg(long, value_name = "FOLDER")]
    allow_files: Vec<PathBuf>,
    /// A folder or URL at or below which clients may clone, fetch and push; may be repeated
    #[arg(long, value_name = "URL")]
    allow_remote: Vec<String>,
    /// The certificate chain, in PEM [default: a self-signed one]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Refuse logins without TLS
    #[arg(long)]
    require_tls: bool,
    /// How many clients may be connected at once
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
}

pub fn run(args: Args) -> Result {
    let engine = open_engine(args.data_dir, args.memory)?;
    if let Some(password) = args.password.filter(|password| !password.is_empty()) {
        engine.accounts().set_root_password(&password);
    }
    let canonical = |folder: &PathBuf| {
        folder.canonicalize().map_err(|error| CliError::new(format_args!("{}: {error}", folder.display())))
    };
    let config = Config {
        host: args.host,
        port: args.port,
        certificate: args.tls_cert.zip(args.tls_key).map(|(chain, key)| Certificate { chain, key }),
        requires_tls: args.require_tls,
        connections_max: args.max_connections.into(),
        limits: Limits {
            is_read_only: args.readonly,
            file_folders: args.allow_files.iter().map(canonical).collect::<Result<_>>()?,
            remote_places: args
                .allow_remote
                .iter()
                .map(|url| Address::parse(url).map_err(CliError::new))
                .collect::<Result<_>>()?,
        },
    };
    service::log_warnings();
    // A connection that waits for a lock holds a thread, and the one that it waits for must still get one.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(2 * config.connections_max + 16)
        .thread_stack_size(THREAD_STACK_BYTES)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let stop = service::stop_signal()?;
        let server = Server::bind(engine, config).await.map_err(refusal)?;
        writeln!(io::stderr(), "Listening on {}", server.address()?)?;
        server.serve(stop).await;
        Ok(())
    })
}

fn refusal(error: StartError) -> CliError {
    match error {
        StartError::OpenToAll(_) => CliError::new(error).hint(
            "Set COPPICE_ROOT_PASSWORD, or store one with `coppice sql -q \"ALTER USER root IDENTIFIED BY '...'\"`.",
        ),
        StartError::Listen { .. } => CliError::new(error).hint("Choose another with `--host` or `--port`."),
        _ => CliError::new(error),
    }
}
