//! Reading and making single certificates. Times are seconds since the epoch.

use std::net::IpAddr;
use std::time::Duration;

use admission_gateway_backends::tls;
use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

/// Validity starts this long before issue, for API servers whose clocks are behind.
const BACKDATED: i64 = 300;

#[derive(Clone, PartialEq)]
pub(super) struct Certificate {
    der: Vec<u8>,
    issued: i64,
    pub(super) expires: i64,
    pub(super) names: Vec<String>,
}

/// A certificate and its private key in PEM. Not `Debug`, so that it can't be logged.
#[derive(Clone, PartialEq)]
pub(super) struct CertifiedKey {
    pub(super) certificate: Certificate,
    pub(super) key: String,
}

impl Certificate {
    /// Every certificate in the text, which must hold at least one. An error is worded to follow a file's name.
    pub(super) fn all_in(pem: &[u8]) -> Result<Vec<Self>, String> {
        let all = tls::certificates(pem)?;
        all.iter().map(|der| Self::parse(der)).collect()
    }

    fn parse(der: &[u8]) -> Result<Self, String> {
        let (_, parsed) =
            parse_x509_certificate(der).map_err(|_| "holds a malformed certificate")?;
        let alternatives = parsed.subject_alternative_name().ok().flatten();
        let names = alternatives.iter().flat_map(|a| &a.value.general_names);
        let names = names.filter_map(|name| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => (<[u8; 4]>::try_from(bytes).map(IpAddr::from))
                .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
                .map(|address| address.to_string())
                .ok(),
            _ => None,
        });
        Ok(Self {
            der: der.to_vec(),
            issued: parsed.validity().not_before.timestamp() + BACKDATED,
            expires: parsed.validity().not_after.timestamp(),
            names: names.collect(),
        })
    }

    pub(super) fn id(&self) -> String {
        super::api::digest(&self.der)
    }

    pub(super) fn pem(&self) -> String {
        let lines = self
            .der
            .chunks(48)
            .map(|l| BASE64_STANDARD.encode(l) + "\n");
        let body: String = lines.collect();
        format!("-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n")
    }

    pub(super) fn has_expired(&self, now: i64) -> bool {
        now >= self.expires
    }

    /// Whether half of its life has passed. The shorter of its own life and `lifetime` counts, so that
    /// replicas which disagree on the lifetime do not keep replacing each other's certificates.
    pub(super) fn is_due_for_renewal(&self, lifetime: i64, now: i64) -> bool {
        2 * (now - self.issued) >= lifetime.min(self.expires - self.issued)
    }

    pub(super) fn is_signed_by(&self, ca: &Self) -> bool {
        match [self, ca].map(|certificate| parse_x509_certificate(&certificate.der)) {
            [Ok((_, signed)), Ok((_, ca))] => {
                signed.verify_signature(Some(ca.public_key())).is_ok()
            }
            _ => false,
        }
    }
}

impl CertifiedKey {
    pub(super) fn new_ca(now: i64, expires: i64) -> anyhow::Result<Self> {
        let name = format!("admission-gateway CA {:08x}", fastrand::u32(..));
        let mut params = params(&name, &[], now, expires)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Self::new(&params.self_signed(&key)?, &key)
    }

    /// A serving certificate that does not outlive this CA.
    pub(super) fn issue(&self, names: &[String], now: i64, expires: i64) -> anyhow::Result<Self> {
        let expires = expires.min(self.certificate.expires);
        let mut params = params("admission-gateway", names, now, expires)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let ca_key =
            KeyPair::from_pem(&self.key).map_err(|_| anyhow!("the CA's key is damaged"))?;
        let issuer = Issuer::from_ca_cert_pem(&self.certificate.pem(), ca_key)?;
        let key = KeyPair::generate()?;
        let issued = Self::new(&params.signed_by(&key, &issuer)?, &key)?;
        anyhow::ensure!(
            issued.certificate.is_signed_by(&self.certificate),
            "the CA's key does not suit its certificate"
        );
        Ok(issued)
    }

    fn new(certificate: &rcgen::Certificate, key: &KeyPair) -> anyhow::Result<Self> {
        Ok(Self {
            certificate: Certificate::parse(certificate.der()).map_err(anyhow::Error::msg)?,
            key: key.serialize_pem(),
        })
    }
}

fn params(
    subject: &str,
    names: &[String],
    now: i64,
    expires: i64,
) -> anyhow::Result<CertificateParams> {
    let epoch = rcgen::date_time_ymd(1970, 1, 1);
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = epoch + Duration::from_secs((now - BACKDATED).try_into()?);
    params.not_after = epoch + Duration::from_secs(expires.try_into()?);
    Ok(params)
}
