//! `coppice experiment serve`

use std::io::{self, Write};

use coppice_experiments::Reader;
use coppice_experiments::model::DEFAULT_HASH_KEY;
use coppice_experiments_ofrep::{Config, serve};
use tokio::net::TcpListener;

use super::SharedArgs;
use crate::error::{CliError, Result};
use crate::service::{log_warnings, stop_signal};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; one that other machines can reach needs a token
    #[arg(short = 'H', long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(short = 'P', long, default_value_t = 8016)]
    port: u16,
    /// What clients must send, as a bearer token or in X-API-Key
    #[arg(long, env = "COPPICE_EXPERIMENTS_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The attribute that a context's targetingKey stands for
    #[arg(long, value_name = "ATTRIBUTE", default_value = DEFAULT_HASH_KEY)]
    targeting_key: String,
    #[command(flatten)]
    shared: SharedArgs,
}

pub fn run(Args { host, port, token, targeting_key, shared }: Args) -> Result {
    let reader = Reader::open(shared.folder()?)?;
    let config = Config { targeting_key, token: token.filter(|token| !token.is_empty()) };
    log_warnings();
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener = TcpListener::bind((host.as_str(), port)).await.map_err(|error| {
            CliError::new(format_args!("cannot listen on {host}:{port}: {error}"))
                .hint("Choose another with `--host` or `--port`.")
        })?;
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() && config.token.is_none() {
            return Err(CliError::new(format_args!("other machines can reach {address}, and there is no token"))
                .hint("Set COPPICE_EXPERIMENTS_TOKEN."));
        }
        let stop = stop_signal()?;
        writeln!(io::stderr(), "Listening on http://{address}")?;
        tokio::select! {
            served = serve(listener, reader, config) => Ok(served?),
            () = stop => Ok(()),
        }
    })
}
