//! `coppice remote`

use std::io::{self, Write};
use std::path::PathBuf;

use bytesize::ByteSize;
use coppice_remote::{Access, Server, TOKEN_VARIABLE, Token};
use coppice_server::{Certificate, tls_acceptor};

use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::Out;
use crate::service;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// In the list of remotes, show their URLs
    #[arg(short, long)]
    verbose: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Name a remote: a folder, or a file://, s3://, http:// or https:// URL
    Add { name: String, url: String },
    /// Forget a remote and its tracking branches
    #[command(visible_alias = "rm")]
    Remove { name: String },
    /// Change a remote's URL
    SetUrl { name: String, url: String },
    /// Bound what a shallow or lazy clone keeps of the data that it reads from its remotes
    CacheSize { size: ByteSize },
    /// Serve a folder, and each folder below it, as a remote over HTTP
    Serve(ServeArgs),
}

#[derive(clap::Args)]
struct ServeArgs {
    /// The address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8420")]
    listen: String,
    /// The file with the token that allows pushes, made if it is missing [default: COPPICE_REMOTE_TOKEN, or no pushes]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Ask readers for the token too
    #[arg(long)]
    private: bool,
    /// The certificate chain, in PEM, for HTTPS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    folder: PathBuf,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let repository = || Context::open().map(|context| context.repository);
    match args.command {
        Some(Command::Add { name, url }) => Ok(repository()?.add_remote(&name, &url)?),
        Some(Command::Remove { name }) => Ok(repository()?.remove_remote(&name)?),
        Some(Command::SetUrl { name, url }) => Ok(repository()?.set_remote_url(&name, &url)?),
        Some(Command::CacheSize { size }) => Ok(repository()?.set_cache_bytes(size.as_u64())?),
        Some(Command::Serve(args)) => serve(args),
        None => Context::open()?.snapshot()?.remotes()?.iter().try_for_each(|remote| match args.verbose {
            true => Ok(writeln!(out, "{} {}", remote.name, remote.address)?),
            false => Ok(writeln!(out, "{}", remote.name)?),
        }),
    }
}

fn access(args: &ServeArgs) -> Result<Access> {
    let in_file = |path: &PathBuf| {
        Token::in_file(path).map_err(|error| CliError::new(format_args!("{}: {error}", path.display())))
    };
    let in_environment = || Token::new(&std::env::var(TOKEN_VARIABLE).ok()?);
    match args.token_file.as_ref().map(in_file).transpose()?.or_else(in_environment) {
        Some(token) if args.private => Ok(Access::TokenForAll(token)),
        Some(token) => Ok(Access::TokenToPush(token)),
        None if args.private => Err(CliError::new("--private needs a token").hint("Add `--token-file FILE`.")),
        None => Ok(Access::ReadOnly),
    }
}

fn serve(args: ServeArgs) -> Result {
    let access = access(&args)?;
    let is_read_only = matches!(access, Access::ReadOnly);
    // The first push makes the folder.
    if (is_read_only || args.folder.exists()) && !args.folder.is_dir() {
        return Err(CliError::new(format_args!("{} is not a folder", args.folder.display())));
    }
    let certificate = args.tls_cert.zip(args.tls_key).map(|(chain, key)| Certificate { chain, key });
    let tls = certificate.map(|certificate| tls_acceptor(Some(&certificate), "")).transpose();
    let tls = tls.map_err(|error| CliError::new(format_args!("cannot set up TLS: {error}")))?;
    let (scheme, folder) = (if tls.is_some() { "https" } else { "http" }, std::path::absolute(args.folder)?);
    service::log_warnings();
    tokio::runtime::Runtime::new()?.block_on(async {
        let stop = service::stop_signal()?;
        let server = Server::bind(&args.listen, folder, access, tls).await.map_err(|error| {
            CliError::new(format_args!("cannot listen on {}: {error}", args.listen))
                .hint("Choose another address with `--listen`. For TLS, give `--tls-cert` and `--tls-key`.")
        })?;
        writeln!(io::stderr(), "Listening on {scheme}://{}", server.address()?)?;
        if is_read_only {
            writeln!(io::stderr(), "It is read-only. To take pushes, add `--token-file FILE`.")?;
        }
        tokio::select! {
            () = server.serve() => {}
            () = stop => {}
        }
        Ok(())
    })
}
