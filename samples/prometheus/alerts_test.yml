# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: an app is stuck, and then starts
    interval: 1m
    input_series:
      - series: 'logmine_app_waiting_seconds{cluster="prod", app="/web", cause="resources"}'
        values: 0+60x20 stale
    promql_expr_test:
      - expr: ALERTS{alertname="AppStuck", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="AppStuck", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: 'ALERTS{alertname="AppStuck", alertstate="firing", severity="critical", cluster="prod", app="/web"}'
            value: 1
      - expr: ALERTS{alertname="AppStuck", alertstate="firing"}
        eval_time: 23m
        exp_samples: []

  - name: offers stop, and come back
    interval: 1m
    input_series:
      - series: 'logmine_app_waiting_seconds{cluster="prod", app="/web", cause="no_offers"}'
        values: 0+60x30
      - series: 'logmine_last_offer_timestamp_seconds{cluster="prod"}'
        values: 0+0x19 1200+60x10
      - series: 'logmine_last_offer_timestamp_seconds{cluster="idle"}'
        values: 0+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="NoOffers", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="NoOffers", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: 'ALERTS{alertname="NoOffers", alertstate="firing", severity="critical", cluster="prod"}'
            value: 1
      - expr: ALERTS{alertname="NoOffers", alertstate="firing"}
        eval_time: 22m
        exp_samples: []

  - name: there never was an offer
    interval: 1m
    input_series:
      - series: 'logmine_app_waiting_seconds{cluster="prod", app="/web", cause="no_offers"}'
        values: 0+60x20 stale
    promql_expr_test:
      - expr: ALERTS{alertname="NoOffers", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: 'ALERTS{alertname="NoOffers", alertstate="firing", severity="critical", cluster="prod"}'
            value: 1
      - expr: ALERTS{alertname="NoOffers", alertstate="firing"}
        eval_time: 23m
        exp_samples: []

  - name: an input fails, and comes back
    interval: 1m
    input_series:
      - series: 'up{job="logmine"}'
        values: 1+0x30
      - series: 'logmine_input_up{input="syslog"}'
        values: 1 1 0+0x10 1+0x10
    promql_expr_test:
      - expr: ALERTS{alertname="LogmineBlind", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="LogmineBlind", alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: 'ALERTS{alertname="LogmineBlind", alertstate="firing", severity="warning", input="syslog"}'
            value: 1
      - expr: ALERTS{alertname="LogmineBlind", alertstate="firing"}
        eval_time: 15m
        exp_samples: []

  - name: logmine is down, and comes back
    interval: 1m
    input_series:
      - series: 'up{job="logmine"}'
        values: 1 1 0+0x10 1+0x10
    promql_expr_test:
      - expr: ALERTS{alertname="LogmineBlind", alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: 'ALERTS{alertname="LogmineBlind", alertstate="firing", severity="warning", job="logmine"}'
            value: 1
      - expr: ALERTS{alertname="LogmineBlind", alertstate="firing"}
        eval_time: 15m
        exp_samples: []
