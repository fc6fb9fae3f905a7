use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::{Data, Spec, Store};

const START: i64 = 1_800_000_000;

fn spec(name: &str, lifetime: i64, ca_lifetime: i64) -> Spec {
    Spec {
        name: name.into(),
        lifetime,
        ca_lifetime,
    }
}

fn data(store: &Store) -> Data {
    let mut data = Data::new();
    store.write_to(&mut data);
    data
}

fn is_usable(store: &Store, now: i64) -> bool {
    let served = &store.serving.certificate;
    let mut cas = store.trusted.iter().filter(|ca| !ca.has_expired(now));
    !served.has_expired(now) && cas.any(|ca| served.is_signed_by(ca))
}

#[test]
fn every_unexpired_certificate_stays_trusted_through_many_rotations() {
    for seed in 0..5 {
        let mut random = fastrand::Rng::with_seed(seed);
        let spec = spec("a.b.svc", random.i64(100..200), random.i64(200..400));
        let mut store = Store::new(&spec, START).unwrap();
        let mut issued = vec![store.serving.certificate.clone()];
        let mut now = START;
        while now < START + 1000 {
            now += random.i64(1..20);
            let published = store.trusted.clone();
            let renewed = store.renewed(&spec, now, |ca| published.contains(ca));
            store = Store::open(&data(&renewed.unwrap())).unwrap();
            issued.push(store.serving.certificate.clone());
            issued.dedup();
            assert!(is_usable(&store, now), "seed {seed}");
            for certificate in issued.iter().filter(|c| !c.has_expired(now)) {
                for cas in [&published, &store.trusted] {
                    assert!(
                        cas.iter().any(|ca| certificate.is_signed_by(ca)),
                        "seed {seed}"
                    );
                }
            }
        }
        assert!((10..30).contains(&issued.len()), "{}", issued.len());
        assert!(store.trusted.len() <= 3);
    }
}

#[test]
fn a_new_ca_signs_nothing_until_it_is_trusted_or_the_old_one_has_expired() {
    let spec = spec("a.b.svc", 100, 1000);
    let mut store = Store::new(&spec, START).unwrap();
    let first = store.trusted[0].clone();
    for now in (START..=START + 1000).step_by(25) {
        store = store.renewed(&spec, now, |_| false).unwrap();
        assert!(is_usable(&store, now));
        assert_eq!(
            store.serving.certificate.is_signed_by(&first),
            now < START + 1000
        );
    }
}

#[test]
fn a_store_that_slept_past_every_expiry_recovers_in_one_step() {
    let spec = spec("a.b.svc", 100, 1000);
    let store = Store::new(&spec, START).unwrap();
    let store = store.renewed(&spec, START + 5000, |_| false).unwrap();
    assert!(is_usable(&store, START + 5000));
    assert_eq!(store.trusted.len(), 1);
}

#[test]
fn removing_the_issuers_key_replaces_the_ca_and_retires_the_old_one() {
    let spec = spec("a.b.svc", 100, 1000);
    let first = Store::new(&spec, START).unwrap();
    let mut data = data(&first);
    data.remove("issuer.key");
    let waiting = Store::open(&data)
        .unwrap()
        .renewed(&spec, START, |_| false)
        .unwrap();
    assert!(waiting.serving == first.serving && waiting.trusted.len() == 2);
    let moved = waiting.renewed(&spec, START, |_| true).unwrap();
    assert!(is_usable(&moved, START) && !moved.trusted.contains(&first.trusted[0]));
}

#[test]
fn replicas_that_disagree_on_names_and_lifetimes_settle_on_one_certificate() {
    let both = [spec("a.b.svc", 10_000, 90_000), spec("::1", 100, 1000)];
    let mut store = Store::new(&both[0], START).unwrap();
    store = store.renewed(&both[1], START + 1, |_| true).unwrap();
    assert_eq!(store.serving.certificate.names, ["::1", "a.b.svc"]);
    for spec in &both {
        assert!(store.renewed(spec, START + 2, |_| true).unwrap() == store);
    }
}

#[test]
fn a_later_format_is_served_but_never_changed() {
    let spec = spec("a.b.svc", 100, 1000);
    let mut data = data(&Store::new(&spec, START).unwrap());
    data.insert("format".into(), ByteString("2".into()));
    data.insert("issuer.crt".into(), ByteString("something else".into()));
    let store = Store::open(&data).unwrap();
    assert!(is_usable(&store, START));
    assert!(store.renewed(&spec, START + 900, |_| true).unwrap() == store);
}

#[test]
fn foreign_or_damaged_data_is_refused_by_key_without_quoting_it() {
    let good = data(&Store::new(&spec("a.b.svc", 100, 1000), START).unwrap());
    for (key, cause) in [
        ("format", "the gateway did not make it"),
        ("tls.crt", "tls.crt holds no PEM certificate"),
        ("ca.crt", "ca.crt holds no PEM certificate"),
        ("issuer.crt", "issuer.crt holds no PEM certificate"),
    ] {
        let mut data = good.clone();
        data.insert(key.into(), ByteString("marker".into()));
        let error = format!("{:#}", Store::open(&data).err().unwrap());
        assert!(
            error.contains(cause) && !error.contains("marker"),
            "{error}"
        );
    }
}

#[test]
fn a_secret_from_release_0_1_opens_and_finishes_its_rotation() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/fixtures/compat/certificate-secret-0.1.json"
    );
    let secret: Secret = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let frozen = secret.data.unwrap();
    let store = Store::open(&frozen).unwrap();
    assert!(data(&store) == frozen);

    let now = store.serving.certificate.expires - 1;
    let name = "admission-gateway.admission-gateway.svc";
    assert!(is_usable(&store, now) && store.is_changing_ca());
    assert_eq!(store.serving.certificate.names, [name]);
    for (trusted, signer) in [(false, 1), (true, 0)] {
        let spec = spec(name, 20, 30);
        let renewed = store.renewed(&spec, now, |_| trusted).unwrap().serving;
        assert!(renewed != store.serving);
        assert!(renewed.certificate.is_signed_by(&store.trusted[signer]));
    }
}
