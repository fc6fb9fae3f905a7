use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;

use super::*;

type Ca = CertifiedIssuer<'static, KeyPair>;

fn ca(name: &str, above: Option<&Ca>, key: KeyPair) -> Ca {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    match above {
        Some(above) => CertifiedIssuer::signed_by(params, key, above).unwrap(),
        None => CertifiedIssuer::self_signed(params, key).unwrap(),
    }
}

fn key() -> KeyPair {
    KeyPair::generate().unwrap()
}

fn leaf(ca: &Ca) -> CertificateDer<'static> {
    let params = CertificateParams::new(["localhost".into()]).unwrap();
    params.signed_by(&key(), ca).unwrap().into()
}

fn verify(root: &Ca, chain: &[CertificateDer<'_>]) -> Result<(), String> {
    let (verifier, host) = (
        verifier(root.pem().as_bytes())?,
        "localhost".try_into().unwrap(),
    );
    let outcome = verifier.verify_server_cert(&chain[0], &chain[1..], &host, &[], UnixTime::now());
    (outcome.map(drop)).map_err(|error| explained(std::io::Error::other(error)).to_string())
}

#[test]
fn a_change_to_any_bit_breaks_the_chain() {
    let root = ca("root", None, key());
    let middle = ca("middle", Some(&root), key());
    let chain = [leaf(&middle), middle.der().clone()];
    assert_eq!(verify(&root, &chain), Ok(()));
    for (link, der) in chain.iter().enumerate() {
        for bit in 0..8 * der.len() {
            let (mut bytes, mut changed) = (der.to_vec(), chain.clone());
            bytes[bit / 8] ^= 1 << (bit % 8);
            changed[link] = bytes.into();
            assert!(verify(&root, &changed).is_err(), "bit {bit} of link {link}");
        }
    }
}

#[test]
fn the_search_among_cas_that_sign_each_other_ends() {
    let shared = key().serialize_pem();
    let same_key = || KeyPair::from_pem(&shared).unwrap();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let roots = names.map(|name| ca(name, None, same_key()));
    let mut chain = vec![leaf(&roots[0])];
    for root in &roots {
        chain.extend(names.map(|name| ca(name, Some(root), same_key()).der().clone()));
    }
    assert!(verify(&ca("trusted", None, key()), &chain).is_err());
    assert_eq!(verify(&roots[0], &chain), Ok(()));
}
