//! The server's certificate.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::Certificate;

/// Without a certificate, it makes a self-signed one for `host`.
pub fn acceptor(certificate: Option<&Certificate>, host: &str) -> Result<TlsAcceptor, Box<dyn Error>> {
    let (chain, key) = match certificate {
        Some(Certificate { chain, key }) => {
            let in_file = |path: &Path, error: pem::Error| format!("{}: {error}", path.display());
            let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
            (
                certificates.map_err(|error| in_file(chain, error))?,
                PrivateKeyDer::from_pem_file(key).map_err(|error| in_file(key, error))?,
            )
        }
        None => {
            let made = rcgen::generate_simple_self_signed([host.to_owned()])?;
            (vec![made.cert.into()], made.signing_key.into())
        }
    };
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(Arc::new(config).into())
}
