//! The server's TLS configuration.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::start_error::StartError;

/// A certificate chain and its private key.
pub struct TlsConfig(pub(crate) ServerConfig);

impl TlsConfig {
    /// Reads the chain and the key from two PEM files.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; the images are under a lattice scheme already"
    )]
    pub fn from_pem_files(chain_path: &Path, key_path: &Path) -> Result<Self, StartError> {
        let create_error = |path: &Path, error: &dyn ToString| StartError::Tls {
            path: path.into(),
            reason: error.to_string(),
        };
        let certificates = CertificateDer::pem_file_iter(chain_path)
            .and_then(Iterator::collect)
            .map_err(|error| create_error(chain_path, &error))?;
        let private_key =
            PrivateKeyDer::from_pem_file(key_path).map_err(|error| create_error(key_path, &error))?;
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, private_key))
            .map(Self)
            .map_err(|error| create_error(chain_path, &error))
    }
}
