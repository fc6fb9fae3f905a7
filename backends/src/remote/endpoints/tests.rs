use super::*;
use crate::remote::health::FIRST_EJECTION;

/// What DNS says of every name. The name `silent` never gets an answer.
#[derive(Clone)]
enum Answer {
    Hosts(&'static [u8]),
    Error(io::ErrorKind, &'static str),
    Silence,
    /// The first packet is lost, and the resolver asks again.
    Late(&'static [u8]),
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
                    Answer::Late(hosts) => {
                        tokio::time::sleep(Duration::from_millis(5010)).await;
                        Ok(hosts.iter().map(address).collect())
                    }
                    Answer::Error(kind, text) => Err(io::Error::new(kind, text)),
                    _ => std::future::pending().await,
                }
            })
        });
        Self { endpoints, dns }
    }

    async fn pick(&self) -> InFlight<u8> {
        self.endpoints.pick(&Mutex::default()).await.unwrap()
    }

    /// Where this many calls go, one after another, if each is answered.
    async fn picks(&self, count: usize) -> Vec<u8> {
        let mut hosts = Vec::new();
        for _ in 0..count {
            let attempt = self.pick().await;
            hosts.push(*attempt.link());
            attempt.finish(&Ok(()));
        }
        hosts.sort();
        hosts
    }

    async fn fail_one(&self) {
        fail(self.pick().await, FailureClass::NotSent);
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

fn fail(attempt: InFlight<u8>, class: FailureClass) {
    attempt.finish::<()>(&Err(class.with(Cause::Connection.because("failed"))));
}

#[tokio::test(start_paused = true)]
async fn a_failed_address_is_ejected_despite_a_late_reply_and_then_gets_its_share_again() {
    let service = Service::new(&["headless"], &[1, 2, 3]);
    let [late, _, _] = [
        service.pick().await,
        service.pick().await,
        service.pick().await,
    ];
    let [_, _, failing] = [
        service.pick().await,
        service.pick().await,
        service.pick().await,
    ];
    assert_eq!([late.link(), failing.link()], [&1, &1]);
    tokio::time::advance(Duration::from_millis(10)).await;
    fail(failing, FailureClass::NotSent);
    late.finish(&Ok(()));
    assert_eq!(service.picks(4).await, [2, 2, 3, 3]);
    tokio::time::advance(FIRST_EJECTION).await;
    assert_eq!(service.picks(3).await, [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn when_all_are_ejected_the_one_that_failed_first_is_tried() {
    let service = Service::new(&["headless"], &[1, 2]);
    service.fail_one().await;
    tokio::time::advance(Duration::from_millis(10)).await;
    service.fail_one().await;
    assert_eq!(service.picks(2).await, [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_keeps_failing_or_hanging_gets_ever_fewer_calls() {
    for class in [Some(FailureClass::Unavailable), None] {
        let service = Service::new(&["headless"], &[1, 2, 3]);
        let mut to_the_bad_one = 0;
        for _ in 0..1000 {
            let attempt = service.pick().await;
            to_the_bad_one += usize::from(*attempt.link() == 1);
            match (*attempt.link(), class) {
                (1, Some(class)) => fail(attempt, class),
                (1, None) => tokio::time::sleep(Backend::default().timeout.0).await,
                _ => attempt.finish(&Ok(())),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert!((4..=8).contains(&to_the_bad_one), "{to_the_bad_one}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_endpoint_is_passed_over_and_one_odd_object_ejects_none() {
    let service = Service::new(&["headless"], &[1, 2]);
    let slow = service.pick().await;
    assert_eq!(service.picks(3).await, [2, 2, 2]);
    fail(slow, FailureClass::Broken);
    assert_eq!(service.picks(4).await, [1, 1, 2, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_dns_packet_delays_the_first_call_but_does_not_fail_it() {
    let service = Service::new(&["headless"], &[]);
    *service.dns.lock() = Answer::Late(&[1]);
    assert_eq!(service.picks(1).await, [1]);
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
    let temporary = Answer::Error(io::ErrorKind::Other, "Temporary failure in name resolution");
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
    let gone = Answer::Error(io::ErrorKind::NotFound, "Name or service not known");
    service.after_a_quiet_spell(gone).await;
    let error = service.endpoints.pick(&Mutex::default()).await.err();
    assert_eq!(
        error.unwrap().failure.detail,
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
