//! One certificate, read and judged as by Go's `crypto/x509`, which the API server uses.

use std::fmt::Display;

use rustls::pki_types::{SignatureVerificationAlgorithm, alg_id};
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::prelude::{
    BasicConstraints, ExtendedKeyUsage, GeneralName, KeyUsage, NameConstraints, ParsedExtension,
    X509Certificate, X509Extension, X509Version,
};
use x509_parser::public_key::PublicKey;

use super::names;

const BIT_STRING: u8 = 0x03;
const SEQUENCE: u8 = 0x30;

/// The end of a connection that a certificate stands for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Role {
    Server,
    Client,
}

pub(super) struct Certificate<'a> {
    pub(super) x509: X509Certificate<'a>,
    /// These two are DER without its header, as rustls names an algorithm.
    key_algorithm: &'a [u8],
    signature_algorithm: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Result<Self, String> {
        let parsed = || {
            let (rest, x509) = X509Certificate::from_der(der).ok()?;
            // The parser is lax about the wrapping, which no signature covers.
            let [signed, algorithm, [BIT_STRING, ..]] = members(der)?[..] else {
                return None;
            };
            let is_sound = rest.is_empty()
                && (x509.version == X509Version::V3
                    || x509.version.0 < X509Version::V3.0 && x509.extensions().is_empty())
                && x509.signature == x509.signature_algorithm
                && members(signed)?.contains(&algorithm)
                && x509.extensions_map().is_ok();
            is_sound.then_some(Self {
                key_algorithm: content(members(x509.subject_pki.raw)?.first()?)?,
                signature_algorithm: content(algorithm)?,
                x509,
            })
        };
        let certificate = parsed().ok_or("a certificate is malformed")?;
        match certificate.x509.raw_serial() {
            [0x80..=0xFF, ..] => Err(certificate.fault("has a negative serial number")),
            _ => Ok(certificate),
        }
    }

    /// A sentence about this certificate. Its subject is a stranger's text, so it is cut short.
    pub(super) fn fault(&self, what: impl Display) -> String {
        let subject = self.x509.subject.to_string().replace(char::is_control, " ");
        format!("the certificate \"{subject:.80}\" {what}")
    }

    /// What every link of a chain must meet, the trusted one included.
    pub(super) fn check(&self, role: Role, now: i64) -> Result<(), String> {
        let (from, until) = (self.x509.validity.not_before, self.x509.validity.not_after);
        if now < from.timestamp() {
            return Err(self.fault(format_args!("is not valid before {from}")));
        }
        if now > until.timestamp() {
            return Err(self.fault(format_args!("expired on {until}")));
        }
        if let Some(extension) = self.x509.iter_extensions().find(|e| !is_acceptable(e)) {
            return Err(self.fault(format_args!(
                "has an extension that is malformed, or binding and not supported ({})",
                extension.oid
            )));
        }
        let (allows, purpose): (fn(&ExtendedKeyUsage<'_>) -> bool, _) = match role {
            Role::Server => (|usage| usage.server_auth, "servers"),
            Role::Client => (|usage| usage.client_auth, "clients"),
        };
        if self.purposes().is_some_and(|p| !p.any && !allows(p)) {
            return Err(self.fault(format_args!(
                "has an extended key usage that leaves out {purpose}"
            )));
        }
        self.check_key()
    }

    /// Names the keys that no signature can be verified with.
    pub(super) fn check_key(&self) -> Result<(), String> {
        if let Ok(PublicKey::RSA(key)) = self.x509.subject_pki.parsed() {
            let bits = 8 * key.modulus.iter().skip_while(|byte| **byte == 0).count();
            if !(2048..=8192).contains(&bits) {
                return Err(self.fault(format_args!(
                    "has an RSA key of {bits} bits, and the gateway needs 2048 to 8192"
                )));
            }
        }
        let supported = [
            alg_id::RSA_ENCRYPTION,
            alg_id::ECDSA_P256,
            alg_id::ECDSA_P384,
            alg_id::ECDSA_P521,
            alg_id::ED25519,
        ];
        if !supported.iter().any(|id| **id == *self.key_algorithm) {
            return Err(self.fault("has a key that is not RSA, P-256, P-384, P-521 or Ed25519"));
        }
        Ok(())
    }

    /// Whether it may sign, with so many CAs between it and the leaf.
    pub(super) fn check_authority(&self, is_trusted: bool, below: usize) -> Result<(), String> {
        let constraints = self.basic_constraints();
        // Before version 3 a certificate had no way to say that it is a CA.
        let is_old_root = is_trusted && self.x509.version != X509Version::V3;
        if !constraints.map_or(is_old_root, |constraints| constraints.ca) {
            return Err(self.fault("is not a CA"));
        }
        let forbids_signing = |usage: &KeyUsage| usage.flags != 0 && !usage.key_cert_sign();
        if self.key_usage().is_some_and(forbids_signing) {
            return Err(self.fault("has a key usage that leaves out signing certificates"));
        }
        let limit = constraints.and_then(|constraints| constraints.path_len_constraint);
        if limit.is_some_and(|limit| below > limit as usize) {
            return Err(self.fault("has more CAs below it than its path length allows"));
        }
        Ok(())
    }

    pub(super) fn check_signed_by(
        &self,
        issuer: &Self,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<(), String> {
        let mut named = (algorithms.iter().copied())
            .filter(|algorithm| *algorithm.signature_alg_id() == *self.signature_algorithm)
            .peekable();
        if named.peek().is_none() {
            return Err(self.fault("is signed with SHA-1, MD5 or another refused algorithm"));
        }
        let (signed, signature) = (
            self.x509.tbs_certificate.as_ref(),
            &self.x509.signature_value,
        );
        if signature.unused_bits != 0 || !issuer.has_signed(named, signed, &signature.data) {
            return Err(
                self.fault("is not signed by a trusted CA, but by another of the same name")
            );
        }
        Ok(())
    }

    /// Whether its key made the signature, with one of these algorithms.
    pub(super) fn has_signed<'b>(
        &self,
        algorithms: impl Iterator<Item = &'b dyn SignatureVerificationAlgorithm>,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let key = &self.x509.subject_pki.subject_public_key.data;
        algorithms
            .filter(|algorithm| *algorithm.public_key_alg_id() == *self.key_algorithm)
            .any(|algorithm| algorithm.verify_signature(key, message, signature).is_ok())
    }

    // `parse` refuses a repeated extension and `check` a malformed one, so no error is lost below.

    pub(super) fn names(&self) -> &[GeneralName<'a>] {
        let names = self.x509.subject_alternative_name().ok().flatten();
        names.map_or(&[], |names| &names.value.general_names)
    }

    pub(super) fn name_constraints(&self) -> Option<&NameConstraints<'_>> {
        Some(self.x509.name_constraints().ok()??.value)
    }

    fn basic_constraints(&self) -> Option<&BasicConstraints> {
        Some(self.x509.basic_constraints().ok()??.value)
    }

    fn key_usage(&self) -> Option<&KeyUsage> {
        Some(self.x509.key_usage().ok()??.value)
    }

    fn purposes(&self) -> Option<&ExtendedKeyUsage<'_>> {
        Some(self.x509.extended_key_usage().ok()??.value)
    }
}

/// An extension must be one that is enforced, one that restricts nothing, or optional.
fn is_acceptable(extension: &X509Extension<'_>) -> bool {
    use GeneralName::{DNSName, IPAddress, RFC822Name, URI};
    let is_known =
        |name: &GeneralName<'_>| matches!(name, DNSName(_) | IPAddress(_) | RFC822Name(_) | URI(_));
    match extension.parsed_extension() {
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::KeyUsage(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::CRLDistributionPoints(_)
        | ParsedExtension::CertificatePolicies(_)
        | ParsedExtension::InhibitAnyPolicy(_) => true,
        ParsedExtension::SubjectAlternativeName(names) => {
            let names = &names.general_names;
            names.iter().all(names::is_sound) && (!extension.critical || names.iter().any(is_known))
        }
        ParsedExtension::NameConstraints(lists) => {
            let lists = [&lists.permitted_subtrees, &lists.excluded_subtrees];
            let mut bases = lists.into_iter().flatten().flatten().map(|tree| &tree.base);
            // The parser passes over a list that it can't read, which must not lift a constraint.
            let read = lists.into_iter().flatten().count();
            read > 0
                && members(extension.value).is_some_and(|written| written.len() == read)
                && bases
                    .all(|b| names::is_sound_constraint(b) && (!extension.critical || is_known(b)))
        }
        // Policies can fail a chain only through these two. Go evaluates them, and this does not.
        ParsedExtension::PolicyConstraints(policy) => policy.require_explicit_policy.is_none(),
        ParsedExtension::PolicyMappings(_) => false,
        // The standard's own extensions are under 2.5.29.
        ParsedExtension::ParseError { .. } if extension.oid.as_bytes().starts_with(&[85, 29]) => {
            false
        }
        _ => !extension.critical,
    }
}

/// The members of a DER sequence, each with its header.
fn members(sequence: &[u8]) -> Option<Vec<&[u8]>> {
    let mut rest = content(sequence).filter(|_| sequence.starts_with(&[SEQUENCE]))?;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let after = Any::from_der(rest).ok()?.0.len();
        members.push(rest.split_off(..rest.len() - after)?);
    }
    Some(members)
}

fn content(element: &[u8]) -> Option<&[u8]> {
    Some(Any::from_der(element).ok()?.1.data)
}
