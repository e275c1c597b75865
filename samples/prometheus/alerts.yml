# Alert rules for `logmine why --listen`. They expect its scrape job to be called logmine.
groups:
  - name: logmine
    rules:
      - alert: AppStuck
        # Without the cause, so that a change of cause does not start the alert anew.
        expr: max by (cluster, app) (logmine_app_waiting_seconds) > 600
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.app }} has waited for over 10 minutes. logmine's page says why."

      - alert: NoOffers
        # An idle Marathon turns its offers off, so silence matters only while an app waits for one.
        expr: |
          time() - max by (cluster) (logmine_last_offer_timestamp_seconds) > 600
            and on (cluster) logmine_app_waiting_seconds{cause!="backoff"} > 600
          or max by (cluster) (logmine_app_waiting_seconds{cause="no_offers"}) > 600
            unless on (cluster) logmine_last_offer_timestamp_seconds
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Apps wait, and Marathon has had no offer for over 10 minutes.

      - alert: LogmineBlind
        expr: logmine_input_up == 0 or up{job="logmine"} == 0 or absent(up{job="logmine"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: logmine is down or cannot read an input, so the other alerts cannot fire.
