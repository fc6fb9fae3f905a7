//! Chains with one oddity each, in the root, in an intermediate CA or in the leaf.

use admission_gateway_tests::{Ca, Identity};
use rcgen::ExtendedKeyUsagePurpose::{Any, ClientAuth};
use rcgen::GeneralSubtree::{DnsName, IpAddress, Rfc822Name};
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, CustomExtension, DnType, GeneralSubtree, IsCa,
    KeyPair, KeyUsagePurpose, NameConstraints, SanType, date_time_ymd,
};

use super::Expected::{self, Accepted, Refused, Stricter};
use super::Sample;

type Change = fn(&mut CertificateParams);

const PLAIN: Change = |_| ();
const EXPIRED: Change = |p| p.not_after = date_time_ymd(2001, 1, 1);
const UNTRUSTED: Expected = Refused("is not signed by a trusted CA");
const NO_CA: Expected = Refused("is not a CA");
const CONSTRAINED: Expected = Refused("has name constraints that do not allow");
const EXTENSION: &str = "has an extension that is malformed, or binding and not supported";

fn sample(name: &str, bundle: String, identity: Identity, expected: Expected) -> Sample {
    Sample {
        name: name.into(),
        bundle,
        identity,
        expected,
    }
}

fn chain(name: &str, [root, middle, leaf]: [Change; 3], expected: Expected) -> Sample {
    let root = Ca::generate_with(KeyPair::generate().unwrap(), root);
    let middle = root.intermediate(middle);
    let identity = middle.loopback_with(KeyPair::generate().unwrap(), leaf);
    sample(name, root.pem(), followed(identity, &[&middle]), expected)
}

fn followed(mut identity: Identity, authorities: &[&Ca]) -> Identity {
    identity.cert.extend(authorities.iter().map(|ca| ca.pem()));
    identity
}

fn extension(params: &mut CertificateParams, oid: &[u64], content: &[u8], critical: bool) {
    let mut extension = CustomExtension::from_oid_content(oid, content.into());
    extension.set_criticality(critical);
    params.custom_extensions.push(extension);
}

fn permit(params: &mut CertificateParams, subtree: GeneralSubtree) {
    params.name_constraints = Some(NameConstraints {
        permitted_subtrees: vec![subtree],
        excluded_subtrees: Vec::new(),
    });
}

fn exclude(params: &mut CertificateParams, subtree: GeneralSubtree) {
    params.name_constraints = Some(NameConstraints {
        permitted_subtrees: Vec::new(),
        excluded_subtrees: vec![subtree],
    });
}

fn range(cidr: &str) -> GeneralSubtree {
    IpAddress(cidr.parse().unwrap())
}

fn also_named(params: &mut CertificateParams, name: &str) {
    let name = SanType::DnsName(name.try_into().unwrap());
    params.subject_alt_names.push(name);
}

pub fn samples() -> Vec<Sample> {
    let groups = [any_link(), authorities(), names(), bundles(), keys()];
    groups.into_iter().flatten().collect()
}

/// What is judged alike wherever in the chain it is.
fn any_link() -> Vec<Sample> {
    #[rustfmt::skip]
    let oddities: [(_, Change, _); 7] = [
        ("expired", EXPIRED, Refused("expired on Jan  1 00:00:00 2001")),
        ("not yet valid", |p| p.not_before = date_time_ymd(4000, 1, 1), Refused("is not valid before")),
        ("for any purpose", |p| p.extended_key_usages = vec![Any], Accepted),
        ("for clients", |p| p.extended_key_usages = vec![ClientAuth], Refused("leaves out servers")),
        ("an unknown extension", |p| extension(p, &[1, 2, 3], &[5, 0], false), Accepted),
        ("an unknown critical extension", |p| extension(p, &[1, 2, 3], &[5, 0], true), Refused(EXTENSION)),
        ("malformed name constraints", |p| extension(p, &[2, 5, 29, 30], &[5, 0], false), Refused(EXTENSION)),
    ];
    let mut samples = Vec::new();
    for (name, change, expected) in oddities {
        for (position, link) in ["root", "intermediate", "leaf"].iter().enumerate() {
            let mut changes = [PLAIN; 3];
            changes[position] = change;
            samples.push(chain(&format!("{link}: {name}"), changes, expected));
        }
    }
    samples
}

fn authorities() -> Vec<Sample> {
    let no_ca: Change = |p| p.is_ca = IsCa::ExplicitNoCa;
    let unmarked: Change = |p| p.is_ca = IsCa::NoCa;
    let a_ca: Change = |p| p.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let no_signing: Change = |p| p.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    let last: Change = |p| p.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let last_but_one: Change = |p| p.is_ca = IsCa::Ca(BasicConstraints::Constrained(1));
    let policy: Change = |p| extension(p, &[2, 5, 29, 36], &[0x30, 3, 0x80, 1, 0], true);
    let may_not_sign = Refused("leaves out signing certificates");
    #[rustfmt::skip]
    let samples = vec![
        chain("a plain chain", [PLAIN; 3], Accepted),
        chain("a CA:FALSE root", [no_ca, PLAIN, PLAIN], NO_CA),
        chain("a CA:FALSE intermediate", [PLAIN, no_ca, PLAIN], NO_CA),
        chain("a root without basic constraints", [unmarked, PLAIN, PLAIN], NO_CA),
        chain("an intermediate without basic constraints", [PLAIN, unmarked, PLAIN], NO_CA),
        chain("a CA:TRUE leaf", [PLAIN, PLAIN, a_ca], Accepted),
        chain("a root that may not sign", [no_signing, PLAIN, PLAIN], may_not_sign),
        chain("an intermediate that may not sign", [PLAIN, no_signing, PLAIN], may_not_sign),
        chain("a path that is too long", [last, PLAIN, PLAIN], Refused("its path length")),
        chain("the longest path", [last_but_one, last, a_ca], Accepted),
        chain("a repeated extension", [PLAIN, PLAIN, |p| extension(p, &[2, 5, 29, 17], &[0x30, 0], false)], Refused("is malformed")),
        chain("a required policy that is missing", [PLAIN, policy, PLAIN], Refused(EXTENSION)),
    ];
    samples
}

fn names() -> Vec<Sample> {
    let localhost: Change = |p| permit(p, DnsName("LOCALHOST".into()));
    let elsewhere: Change = |p| permit(p, DnsName("example.test".into()));
    let not_shop: Change = |p| exclude(p, DnsName("shop.example.test".into()));
    let mail: Change = |p| permit(p, Rfc822Name("example.test".into()));
    let mailbox: Change = |p| {
        let address = SanType::Rfc822Name("a@example.test".try_into().unwrap());
        p.subject_alt_names.push(address);
    };
    let gap: Change = |p| exclude(p, IpAddress(CidrSubnet::V4([10; 4], [255, 0, 255, 0])));
    let unreadable: Change = |p| {
        let der = b"\x30\x13\xA0\x0D\x30\x0B\x82\x09localhost\xA1\x02\x05\x00";
        extension(p, &[2, 5, 29, 30], der, true);
    };
    let common_name_only: Change = |p| {
        p.subject_alt_names.clear();
        p.distinguished_name.push(DnType::CommonName, "localhost");
    };
    #[rustfmt::skip]
    let samples = vec![
        chain("another name", [PLAIN, PLAIN, |p| drop(p.subject_alt_names.pop())], Refused("is not valid for localhost, but for 127.0.0.1")),
        chain("a common name alone", [PLAIN, PLAIN, common_name_only], Refused("has no subject alternative name")),
        chain("a permitted name", [localhost, PLAIN, PLAIN], Accepted),
        chain("a permitted subdomain", [localhost, PLAIN, |p| also_named(p, "a.localhost")], Accepted),
        chain("a name that only ends alike", [localhost, PLAIN, |p| also_named(p, "alocalhost")], CONSTRAINED),
        chain("a name that the root does not permit", [elsewhere, PLAIN, PLAIN], CONSTRAINED),
        chain("a name that the intermediate does not permit", [PLAIN, elsewhere, PLAIN], CONSTRAINED),
        chain("an intermediate's own name", [localhost, |p| also_named(p, "example.test"), PLAIN], CONSTRAINED),
        chain("only subdomains permitted", [|p| permit(p, DnsName(".localhost".into())), PLAIN, PLAIN], CONSTRAINED),
        chain("a name that is not excluded", [not_shop, PLAIN, PLAIN], Accepted),
        chain("an excluded name", [not_shop, PLAIN, |p| also_named(p, "a.Shop.example.test")], CONSTRAINED),
        chain("an excluded name with a final dot", [not_shop, PLAIN, |p| also_named(p, "shop.example.test.")], CONSTRAINED),
        chain("a wildcard over an excluded name", [not_shop, PLAIN, |p| also_named(p, "*.example.test")], CONSTRAINED),
        chain("a permitted address", [|p| permit(p, range("127.0.0.0/8")), PLAIN, PLAIN], Accepted),
        chain("an address that is not permitted", [|p| permit(p, range("127.0.1.0/24")), PLAIN, PLAIN], CONSTRAINED),
        chain("only IPv6 permitted", [|p| permit(p, range("::/0")), PLAIN, PLAIN], CONSTRAINED),
        chain("an excluded address", [PLAIN, |p| exclude(p, range("127.0.0.0/8")), PLAIN], CONSTRAINED),
        chain("a misspelt exclusion", [PLAIN, |p| exclude(p, DnsName("localhost.".into())), PLAIN], Refused(EXTENSION)),
        chain("a mask with a gap", [PLAIN, gap, PLAIN], Refused(EXTENSION)),
        chain("exclusions that can't be read", [PLAIN, unreadable, PLAIN], Refused(EXTENSION)),
        chain("a constraint on mail alone", [mail, PLAIN, PLAIN], Accepted),
        chain("a permitted mailbox", [mail, PLAIN, mailbox], Stricter("name constraints", "tls-constraints")),
    ];
    samples
}

fn bundles() -> Vec<Sample> {
    let key = || KeyPair::generate().unwrap();
    let root = Ca::generate();
    let (middle, leaf) = (root.intermediate(PLAIN), root.loopback());
    let lower = middle.intermediate(PLAIN);
    let mut under_old = middle.loopback();
    under_old.cert += &root.as_version_1(&middle.pem());
    let expired_leaf = root.loopback_with(key(), EXPIRED);
    let named: Change = |p| p.distinguished_name.push(DnType::CommonName, "one name");
    let [one, namesake] = [(); 2].map(|()| Ca::generate_with(key(), named));
    let shared = key().serialize_pem();
    let [lapsed, renewed] = [EXPIRED, PLAIN].map(|change| {
        Ca::generate_with(KeyPair::from_pem(&shared).unwrap(), |p| {
            named(p);
            change(p);
        })
    });
    #[rustfmt::skip]
    let samples = vec![
        sample("the leaf itself", leaf.cert.clone(), leaf.clone(), Accepted),
        sample("the leaf itself, expired", expired_leaf.cert.clone(), expired_leaf, Refused("expired")),
        sample("another leaf of the same CA", root.loopback().cert, leaf.clone(), UNTRUSTED),
        sample("a key beside the CA", root.loopback().key + &root.pem(), leaf.clone(), Accepted),
        sample("another CA", Ca::generate().pem(), followed(leaf, &[&root]), UNTRUSTED),
        sample("a CA of the same name", namesake.pem(), one.loopback(), UNTRUSTED),
        sample("a CA of the same name, and the right one sent", namesake.pem(), followed(one.loopback(), &[&one]), UNTRUSTED),
        sample("two CAs of one name", namesake.pem() + &one.pem(), one.loopback(), Accepted),
        sample("a CA and its renewal", lapsed.pem() + &renewed.pem(), lapsed.loopback(), Accepted),
        sample("an intermediate alone", middle.pem(), middle.loopback(), Accepted),
        sample("a missing intermediate", root.pem(), middle.loopback(), UNTRUSTED),
        sample("a chain out of order", root.pem(), followed(lower.loopback(), &[&root, &one, &middle, &lower]), Accepted),
        sample("a version 1 root", root.as_version_1(&root.pem()), root.loopback(), Accepted),
        sample("a version 1 intermediate", root.pem(), under_old, NO_CA),
    ];
    samples
}

fn keys() -> Vec<Sample> {
    let algorithms = [
        ("P-384", &rcgen::PKCS_ECDSA_P384_SHA384),
        ("P-521", &rcgen::PKCS_ECDSA_P521_SHA512),
        ("Ed25519", &rcgen::PKCS_ED25519),
        ("RSA", &rcgen::PKCS_RSA_SHA512),
    ];
    let of = |(name, algorithm)| {
        let key = || KeyPair::generate_for(algorithm).unwrap();
        let ca = Ca::generate_with(key(), PLAIN);
        sample(name, ca.pem(), ca.loopback_with(key(), PLAIN), Accepted)
    };
    algorithms.map(of).into()
}
