use parking_lot::Mutex;

use super::*;

/// What DNS says of every name. The name `silent` never gets an answer.
#[derive(Clone)]
enum Answer {
    Hosts(&'static [u8]),
    Error(&'static str),
    Silence,
}

/// A backend whose links are the last byte of their address.
struct Service {
    endpoints: Arc<Endpoints<u8>>,
    dns: Arc<Mutex<Answer>>,
}

impl Service {
    fn new(names: &[&str], hosts: &'static [u8]) -> Self {
        let connection = Connection {
            urls: names.iter().map(|name| format!("http://{name}")).collect(),
            ..Connection::default()
        };
        let last_byte = |dialer: Dialer| match dialer.addresses[0] {
            SocketAddr::V4(address) => Ok(address.ip().octets()[3]),
            SocketAddr::V6(_) => unreachable!(),
        };
        let mut endpoints =
            Endpoints::new(&Backend::default(), &connection, &[], last_byte).unwrap();
        let dns = Arc::new(Mutex::new(Answer::Hosts(hosts)));
        let answers = dns.clone();
        Arc::get_mut(&mut endpoints).unwrap().look_up = Box::new(move |name, port| {
            let answer = answers.lock().clone();
            Box::pin(async move {
                let address = |host: &u8| SocketAddr::from(([127, 0, 0, *host], port));
                match answer {
                    Answer::Hosts(hosts) if name != "silent" => {
                        Ok(hosts.iter().map(address).collect())
                    }
                    Answer::Error(text) => Err(io::Error::other(text)),
                    _ => std::future::pending().await,
                }
            })
        });
        Self { endpoints, dns }
    }

    async fn picks(&self, count: usize) -> Vec<u8> {
        let mut hosts = Vec::new();
        for _ in 0..count {
            hosts.push(self.endpoints.pick().await.unwrap().link);
        }
        hosts.sort();
        hosts
    }

    async fn fail_one(&self) {
        let endpoint = self.endpoints.pick().await.unwrap();
        let refused = Err(Cause::Connection.because("refused"));
        self.endpoints.report::<()>(&endpoint, &refused);
    }

    async fn after_a_quiet_spell(&self, answer: Answer) {
        *self.dns.lock() = answer;
        tokio::time::advance(TRUSTED_FOR).await;
    }
}

#[tokio::test(start_paused = true)]
async fn calls_take_turns_over_a_names_addresses_and_follow_their_changes() {
    let service = Service::new(&["headless"], &[3, 1, 2, 1]);
    assert_eq!(service.picks(6).await, [1, 1, 2, 2, 3, 3]);
    let staying = service.endpoints.current.load()[1].clone();

    *service.dns.lock() = Answer::Hosts(&[2, 4]);
    tokio::time::advance(2 * RESOLVE_EVERY).await;
    service.picks(1).await;
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert_eq!(service.picks(4).await, [2, 2, 4, 4]);
    assert!(Arc::ptr_eq(&staying, &service.endpoints.current.load()[0]));
}

#[tokio::test(start_paused = true)]
async fn a_failed_address_rests_and_then_gets_its_share_again() {
    let service = Service::new(&["headless"], &[1, 2, 3]);
    service.fail_one().await;
    let failed = service.endpoints.current.load()[0].clone();
    service.endpoints.report(&failed, &Ok("a late reply"));
    assert_eq!(service.picks(4).await, [2, 2, 3, 3]);
    tokio::time::advance(REST_AFTER_FAILURE).await;
    assert_eq!(service.picks(3).await, [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn when_all_rest_the_one_that_failed_first_is_tried_despite_a_late_reply() {
    let service = Service::new(&["headless"], &[1, 2]);
    service.fail_one().await;
    tokio::time::advance(Duration::from_millis(10)).await;
    service.fail_one().await;
    let dying = service.endpoints.current.load()[1].clone();
    service.endpoints.report(&dying, &Ok("a late reply"));
    assert_eq!(service.picks(2).await, [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_first_call_after_a_quiet_spell_goes_to_a_current_address() {
    let service = Service::new(&["headless"], &[1]);
    assert_eq!(service.picks(1).await, [1]);
    service.after_a_quiet_spell(Answer::Hosts(&[2])).await;
    assert_eq!(service.picks(1).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn known_addresses_serve_promptly_through_an_outage_of_dns() {
    let temporary = Answer::Error("Temporary failure in name resolution");
    for outage in [temporary, Answer::Silence] {
        let service = Service::new(&["headless"], &[1]);
        service.picks(1).await;
        service.after_a_quiet_spell(outage).await;
        for _ in 0..100 {
            let start = Instant::now();
            service.fail_one().await;
            assert!(start.elapsed() <= 2 * WAIT_FOR_FRESHER);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_that_is_gone_loses_its_addresses_until_it_is_back() {
    let service = Service::new(&["headless"], &[1]);
    service.picks(1).await;
    let gone = Answer::Error("Name or service not known");
    service.after_a_quiet_spell(gone).await;
    let failure = service.endpoints.pick().await.err().unwrap();
    assert_eq!(
        failure.detail,
        "can't resolve headless: Name or service not known"
    );

    *service.dns.lock() = Answer::Hosts(&[2]);
    tokio::time::advance(2 * RESOLVE_AFTER_FAILURE).await;
    assert_eq!(service.picks(1).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_name_does_not_hold_up_another() {
    let (service, start) = (Service::new(&["silent", "quick"], &[1]), Instant::now());
    assert_eq!(service.picks(1).await, [1]);
    assert!(start.elapsed() <= 2 * WAIT_FOR_FRESHER);
}

#[test]
fn a_dual_stack_name_counts_each_server_once() {
    let [a, b, c] = ["[::1]:1", "127.0.0.1:1", "[::1]:2"].map(|text| text.parse().unwrap());
    assert_eq!(with_fallbacks(vec![a, b, c]), [[a, b], [c, b]]);
}
