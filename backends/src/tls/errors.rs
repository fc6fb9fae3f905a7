//! Why TLS failed, in plain words. rustls prints its own types, with bytes in hex.

use std::io;
use std::sync::Arc;

use rustls::{AlertDescription as Alert, CertificateError, Error, OtherError};

/// Carries a sentence through rustls, for [`explained`] to take out.
pub(super) fn refusal(sentence: String) -> Error {
    CertificateError::Other(OtherError(Arc::new(io::Error::other(sentence)))).into()
}

/// The error of a TLS stream, reworded if TLS is its cause.
pub fn explained(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(cause) => io::Error::new(error.kind(), sentence(cause)),
        None => error,
    }
}

fn sentence(error: &Error) -> String {
    let words = match error {
        Error::InvalidCertificate(CertificateError::Other(refusal)) => return refusal.to_string(),
        Error::InvalidCertificate(_) => "the peer did not prove that it has its certificate's key",
        Error::NoCertificatesPresented => "the peer sent no certificate",
        Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity) => {
            "the peer refused the TLS handshake: it wants a client certificate, or has only ciphers \
             that the gateway lacks, such as CBC"
        }
        Error::AlertReceived(Alert::CertificateRequired) => "the peer wants a client certificate",
        Error::AlertReceived(
            Alert::AccessDenied
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate,
        ) => "the peer refused the gateway's certificate, or the lack of one",
        Error::AlertReceived(Alert::UnrecognisedName) => "the peer does not serve that name",
        Error::AlertReceived(Alert::NoApplicationProtocol) | Error::NoApplicationProtocol => {
            "the peer does not speak the same version of HTTP"
        }
        Error::AlertReceived(Alert::ProtocolVersion) | Error::PeerIncompatible(_) => {
            "the peer has no TLS version or cipher in common with the gateway, which needs TLS 1.2 \
             or 1.3 without CBC"
        }
        Error::AlertReceived(alert) => {
            return format!("the peer ended TLS with alert {}", u8::from(*alert));
        }
        Error::InvalidMessage(_) => "what the peer sent is not TLS",
        _ => "the peer broke the rules of TLS",
    };
    words.into()
}
