# Prometheus alert rules. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
# docs/runbook.md has the steps for an incident.
groups:
  - name: admission-gateway
    rules:
      - alert: AdmissionGatewayDown
        expr: absent(admission_gateway_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the admission gateway is being scraped.
          description: If it is down, the API server refuses every write that a fail-closed entry covers. Check its Pods, then the scrape configuration.

      - alert: AdmissionGatewayFailingClosed
        expr: |
          sum by (job, backend) (rate(admission_gateway_backend_calls_total{effect="failed_closed"}[5m]))
            / sum by (job, backend) (rate(admission_gateway_backend_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Failures of backend {{ $labels.backend }} are refusing writes.
          description: "{{ $value | humanizePercentage }} of its calls fail. The log lines \"a call failed\" give the cause. Mend it, or switch it off with `admission-gateway override`."

      - alert: AdmissionGatewayFailingOpen
        expr: |
          sum by (job, backend) (rate(admission_gateway_backend_calls_total{effect="failed_open"}[5m]))
            / sum by (job, backend) (rate(admission_gateway_backend_calls_total[5m])) > 0.05
            unless on (job, backend) admission_gateway_shadow_comparisons_total
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests are passing without the verdict of backend {{ $labels.backend }}.
          description: "{{ $value | humanizePercentage }} of its calls fail, and its policy is not applied to them. Mend it, and then scan."

      - alert: AdmissionGatewayBreakerOpen
        expr: max by (job, backend) (admission_gateway_backend_breaker_open) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Backend {{ $labels.backend }} is unreachable or keeps timing out.
          description: Under failurePolicy Ignore it is skipped until it answers again. Mend it, and the breaker closes by itself.

      - alert: AdmissionGatewayOverrideInForce
        expr: max by (job, backend, action) (admission_gateway_override_end_timestamp_seconds) - time()
        labels: {severity: warning}
        annotations:
          summary: Backend {{ $labels.backend }} is not enforced, by an override ({{ $labels.action }}).
          description: It is enforced again in {{ $value | humanizeDuration }}. `admission-gateway override` gives the reason.

      - alert: AdmissionGatewayOverridesIgnored
        expr: min by (job) (admission_gateway_overrides_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An override is malformed, or the gateway can't read the overrides.
          description: The status page and the log line "an override may not be applied" give the cause.

      - alert: AdmissionGatewayExceptionEnding
        expr: max by (job, exception) (admission_gateway_exception_end_timestamp_seconds) - time() > 0 < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The exception {{ $labels.exception }} ends in {{ $value | humanizeDuration }}.
          description: What it covers is denied from then on, replacements of running Pods too. Mend that, or move the date.

      - alert: AdmissionGatewayShadowDisagrees
        expr: |
          sum by (job, backend, primary, result) (increase(admission_gateway_shadow_comparisons_total{result!="same"}[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: Shadow {{ $labels.backend }} disagrees with {{ $labels.primary }} ({{ $labels.result }}).
          description: No write is affected. The status page and the decision log have the objects.

      - alert: AdmissionGatewaySlow
        expr: |
          histogram_quantile(0.99, sum by (job, phase, le) (rate(admission_gateway_review_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.phase }} phase is slowing writes down.
          description: The 99th percentile is {{ $value | humanizeDuration }}. The dashboard shows latency by backend.

      - alert: AdmissionGatewayRefusingRequests
        expr: |
          sum by (job, cause) (rate(admission_gateway_refused_requests_total{cause=~"overload|connections|too_large|slow"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests are getting no verdict ({{ $labels.cause }}).
          description: The API server applies the registration's failurePolicy to them. Add replicas or raise server.limits.

      - alert: AdmissionGatewayReloadFailed
        expr: admission_gateway_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected the {{ $labels.source }} on disk."
          description: The last good one is in force, but a new replica may not start. The log has the cause.

      - alert: AdmissionGatewayRestartRequired
        expr: admission_gateway_restart_required == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not using all of its configuration."
          description: Changes to admin, and to server beyond tls, apply only after a restart.

      - alert: AdmissionGatewayRegistrationStale
        expr: admission_gateway_registration_current == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook configurations do not cover the routes of {{ $labels.instance }}, or can't be read.
          description: Requests that the API server does not send pass unchecked. The status page has the cause. After breaking glass, install the gateway again.

      - alert: AdmissionGatewayRouteBehind
        expr: min by (job) (admission_gateway_moved_webhooks_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A route is behind its parked webhook, or the gateway can't read that webhook's CAs.
          description: Requests that only the webhook takes pass unchecked. The status page names it; import it again.

      - alert: AdmissionGatewayLabelsStale
        expr: admission_gateway_namespace_labels_age_seconds > 30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has had no news of namespaces for {{ $value | humanizeDuration }}."
          description: It reads labels for each request, and where that fails too, Deny routes with a namespaceSelector refuse writes. The log line "can't watch namespaces" gives the cause.

      - alert: AdmissionGatewayConfigurationsDiffer
        expr: count by (job) (count by (job, hash) (admission_gateway_configuration_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replicas are serving {{ $value }} different configurations.
          description: A verdict may depend on which replica is asked. Look for a stuck rollout or a failed reload.

      - alert: AdmissionGatewayCertificateExpiring
        expr: admission_gateway_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The serving certificate of {{ $labels.instance }} expires in {{ $value | humanizeDuration }}.
          description: After that the API server can't call the gateway. Check what renews it.

      - alert: AdmissionGatewayQueueDropping
        expr: sum by (job, queue, cause) (rate(admission_gateway_queue_dropped_total{cause=~"full|failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.queue }} queue is losing items ({{ $labels.cause }}).
          description: Verdicts are not affected, but the record of them has gaps. Check whatever takes the items.

      - alert: AdmissionGatewayDeliveriesFailing
        expr: |
          sum by (job, kind) (rate(admission_gateway_deliveries_total{result="failure"}[10m]))
            / sum by (job, kind) (rate(admission_gateway_deliveries_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most deliveries of kind {{ $labels.kind }} are failing.
          description: Verdicts are not affected. The log has the cause.
