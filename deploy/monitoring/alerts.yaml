# Prometheus alert rules. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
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
          description: "{{ $value | humanizePercentage }} of its calls fail. The log lines \"a call failed\" give the cause."

      - alert: AdmissionGatewayFailingOpen
        expr: |
          sum by (job, backend) (rate(admission_gateway_backend_calls_total{effect="failed_open"}[5m]))
            / sum by (job, backend) (rate(admission_gateway_backend_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests are passing without the verdict of backend {{ $labels.backend }}.
          description: "{{ $value | humanizePercentage }} of its calls fail, and its policy is not applied to them."

      - alert: AdmissionGatewayBreakerOpen
        expr: max by (job, backend) (admission_gateway_backend_breaker_open) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Backend {{ $labels.backend }} is unreachable or keeps timing out.
          description: Under failurePolicy Ignore it is skipped until it answers again.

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
          description: The last good one is in force, but a new replica would not start. The log has the cause.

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
          description: Verdicts are not affected, but the record of them has gaps.

      - alert: AdmissionGatewayDeliveriesFailing
        expr: |
          sum by (job, kind) (rate(admission_gateway_deliveries_total{result="failure"}[10m]))
            / sum by (job, kind) (rate(admission_gateway_deliveries_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most deliveries of kind {{ $labels.kind }} are failing.
          description: Verdicts are not affected. The log has the cause.
