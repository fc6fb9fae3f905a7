//! Slow webhooks, and clients that allow more or less time than those take.

use std::time::Duration;

use admission_gateway_tests::Reply;
use serde_json::json;

use super::case::{Case, case, mutator, validator};
use super::requests::create_config_map;

/// Webhooks answer this long after a call, so well after one second and well before six.
const DELAY: Duration = Duration::from_secs(3);

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (allows, mutating) in [(false, false), (true, false), (false, true), (true, true)] {
        for policy in ["Fail", "Ignore"] {
            // At a whole second, a backend that fails closed is named just before the time is up.
            let too_short = if policy == "Fail" { "400ms" } else { "1s" };
            for client_timeout in ["500ms", too_short, "5900ms", "20s"] {
                let script = move |_: &_| match allows {
                    true => Reply::allow().after(DELAY),
                    false => Reply::deny("no").after(DELAY),
                };
                let hook = if mutating {
                    mutator(script)
                } else {
                    validator(script)
                };
                let code = match client_timeout {
                    "400ms" | "500ms" | "1s" => 504,
                    _ if allows => 201,
                    _ => 400,
                };
                let mut request = create_config_map();
                // That namespace has no audit log, and these webhooks add nothing to one.
                request.path = request.path.replace("/prod/", "/kube-public/");
                request.path += &format!("&timeout={client_timeout}");
                let name = format!("slow, allows: {allows}, mutating: {mutating}, {policy}");
                let hook = hook.with(json!({"failurePolicy": policy}));
                cases.push(case(name, code, [hook]).sending(request));
            }
        }
    }
    cases
}
