groups:
  - name: toolquay
    rules:
      - alert: ToolquayBackendFailing
        expr: >-
          sum by (namespace, profile, backend) (rate(toolquay_tool_calls_total{outcome=~"unreachable|timeout|broken_reply|no_credential|overloaded"}[5m]))
          / sum by (namespace, profile, backend) (rate(toolquay_tool_calls_total[5m]))
          > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the calls to {{ $labels.backend }} of {{ $labels.namespace }}/{{ $labels.profile }} get no reply.
      - alert: ToolquaySignInUnavailable
        expr: sum by (namespace, profile) (rate(toolquay_requests_refused_total{status="503"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Redis or the identity provider of {{ $labels.namespace }}/{{ $labels.profile }} is away, so its clients get 503.
      - alert: ToolquayRefreshTokensReused
        expr: sum by (namespace, profile) (increase(toolquay_sign_in_events_total{outcome="reused"}[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: Logins at {{ $labels.namespace }}/{{ $labels.profile }} end because used refresh tokens return; the audit log names the clients.
      - alert: ToolquayRateLimitsNotShared
        expr: sum by (namespace, profile) (rate(toolquay_rate_limit_fallbacks_total[1m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The Redis of {{ $labels.namespace }}/{{ $labels.profile }} is away, so the calls that have a rate limit are refused.
      - alert: ToolquayProfileStalled
        expr: max by (namespace) (toolquay_operator_profiles{state="Stalled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A profile cannot be rolled out; `kubectl get mcpprofiles -A -o wide` says why.
      - alert: ToolquayOperatorHasNoLeader
        expr: (sum(toolquay_operator_leader) or vector(0)) < 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No operator is at work. Gateways go on serving, but no change reaches them.
