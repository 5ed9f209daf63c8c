//! Which servers to trust: those that the system or a named authority vouches for, and those that are named themselves.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

pub(super) fn config(named: Vec<CertificateDer<'static>>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = NamedOrSigned::new(named, provider.clone())?;
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// `openssl req -x509` makes a certificate that calls itself an authority. Git and CI runners accept
/// one from a server, and rustls alone does not.
#[derive(Debug)]
struct NamedOrSigned {
    named: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    /// Reading the system's authorities takes time, and a run without HTTPS needs none.
    usual: OnceLock<Result<Verifier, Error>>,
}

impl NamedOrSigned {
    fn new(
        named: Vec<CertificateDer<'static>>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let verifier = Self {
            named,
            provider,
            usual: OnceLock::new(),
        };
        // A fault in a named authority is reported at once.
        if !verifier.named.is_empty() {
            verifier.usual()?;
        }
        Ok(verifier)
    }

    fn usual(&self) -> Result<&Verifier, Error> {
        let load = || Verifier::new_with_extra_roots(self.named.clone(), self.provider.clone());
        self.usual.get_or_init(load).as_ref().map_err(Error::clone)
    }
}

/// Both come only after the dates have been checked, which a test below holds.
fn lacks_only_an_issuer(error: &CertificateError) -> bool {
    match error {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => {
            matches!(
                other.0.downcast_ref(),
                Some(webpki::Error::CaUsedAsEndEntity)
            )
        }
        _ => false,
    }
}

impl ServerCertVerifier for NamedOrSigned {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self
            .usual()?
            .verify_server_cert(server, chain, name, ocsp, now)
        {
            Err(Error::InvalidCertificate(error))
                if lacks_only_an_issuer(&error) && self.named.iter().any(|each| each == server) =>
            {
                verify_server_name(&ParsedCertificate::try_from(server)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual()?
            .verify_tls12_signature(message, server, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual()?
            .verify_tls13_signature(message, server, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::time::Duration;

    use super::*;

    fn self_signed() -> CertificateDer<'static> {
        let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null \
            -outform DER -days 2 -subj /CN=server -addext subjectAltName=IP:127.0.0.1 \
            -addext basicConstraints=critical,CA:TRUE";
        let made = std::process::Command::new("openssl")
            .args(options.split_whitespace())
            .output()
            .expect("openssl is on PATH");
        assert!(made.status.success(), "{made:?}");
        made.stdout.into()
    }

    #[test]
    fn a_self_signed_authority_serves_only_if_it_is_named_current_and_for_that_host() {
        let (ours, another) = (self_signed(), self_signed());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = NamedOrSigned::new(vec![ours.clone()], provider).unwrap();
        let trusts = |server: &CertificateDer, host: &'static str, days: i64| {
            let seconds = UnixTime::now()
                .as_secs()
                .saturating_add_signed(days * 86_400);
            let now = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            let name = host.try_into().unwrap();
            verifier
                .verify_server_cert(server, &[], &name, &[], now)
                .is_ok()
        };
        assert!(trusts(&ours, "127.0.0.1", 1));
        assert!(!trusts(&another, "127.0.0.1", 1));
        assert!(!trusts(&ours, "localhost", 1));
        assert!(!trusts(&ours, "127.0.0.1", 3) && !trusts(&ours, "127.0.0.1", -1));
    }
}
