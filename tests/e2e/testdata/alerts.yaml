# Unit tests for promtool. Each names all of the alerts that fire at a time.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
# Nothing is scraped.
- interval: 1m
  input_series:
  - {series: 'up', values: 1+0x10}
  promql_expr_test:
  - eval_time: 4m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 6m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerDown"}', value: 1}
# Nodes stay held.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 1+0x20}
  promql_expr_test:
  - eval_time: 9m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 11m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerNodesHeld"}', value: 1}
# A pause is announced at once, whatever the standby says, and ends.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_nodes{state="paused",pod="a"}', values: 0 0 18 18 0}
  - {series: 'node_labeler_nodes{state="paused",pod="b"}', values: 0+0x4}
  promql_expr_test:
  - eval_time: 1m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 2m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerPaused"}', value: 1}
  - eval_time: 4m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
# Identity mismatches and unknown instances must last.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_nodes{state="identity-mismatch"}', values: 1+0x20}
  - {series: 'node_labeler_nodes{state="unknown"}', values: 1+0x20}
  promql_expr_test:
  - eval_time: 4m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 6m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerIdentityMismatch"}', value: 1}
  - eval_time: 11m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerIdentityMismatch"}', value: 1}
    - {labels: '{alertname="NodeLabelerInstancesUnknown"}', value: 1}
# Tagging fails once.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_warnings_total{reason="TaggingFailed"}', values: 0 0 1+0x80}
  promql_expr_test:
  - eval_time: 1m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 3m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerTaggingFailed"}', value: 1}
  - eval_time: 70m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
# Of 100 Nodes, ten lose a label, and later all do.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_nodes{state="labelled"}', values: 100+0x60}
  - {series: 'node_labeler_changes_total{action="remove",kind="label"}', values: 0+0x10 10+0x19 110+0x20}
  promql_expr_test:
  - eval_time: 15m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 33m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerManyRemovals"}', value: 1}
  - eval_time: 50m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
# One removal in a small cluster is no burst.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_nodes{state="labelled"}', values: 2+0x20}
  - {series: 'node_labeler_changes_total{action="remove",kind="label"}', values: 0+0x10 1+0x9}
  promql_expr_test:
  - eval_time: 12m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
# IAM denies the reads, so they grow old.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_resync_age_seconds', values: 0+60x30}
  - {series: 'node_labeler_aws_calls_total{action="DescribeInstances",result="denied"}', values: 0+1x30}
  promql_expr_test:
  - eval_time: 5m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerAWSDenied"}', value: 1}
  - eval_time: 18m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerAWSDenied"}', value: 1}
    - {labels: '{alertname="NodeLabelerResyncStale"}', value: 1}
# A single call is denied.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_aws_calls_total{action="CreateTags",result="denied"}', values: _x20 1+0x40}
  promql_expr_test:
  - eval_time: 21m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerAWSDenied"}', value: 1}
  - eval_time: 40m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
# A tag stays invalid.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes', values: 0+0x90}
  - {series: 'node_labeler_skipped_tags{reason="invalid-value"}', values: 1+0x40}
  promql_expr_test:
  - eval_time: 29m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 31m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerTagsSkipped"}', value: 1}
# Of three clusters, one goes down, and a small one loses its labels. The large one hides neither.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes{cluster="down"}', values: 0 0 stale}
  - {series: 'node_labeler_held_nodes{cluster="small"}', values: 0+0x30}
  - {series: 'node_labeler_held_nodes{cluster="large"}', values: 0+0x30}
  - {series: 'node_labeler_nodes{cluster="small",state="labelled"}', values: 20+0x30}
  - {series: 'node_labeler_nodes{cluster="large",state="labelled"}', values: 2000+0x30}
  - {series: 'node_labeler_changes_total{cluster="small",action="remove",kind="label"}', values: 0+0x10 20+0x19}
  promql_expr_test:
  - eval_time: 13m
    expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerDown",cluster="down"}', value: 1}
    - {labels: '{alertname="NodeLabelerManyRemovals",cluster="small"}', value: 1}
# The only cluster goes down, and its series have no label for it.
- interval: 1m
  input_series:
  - {series: 'node_labeler_held_nodes{pod="a"}', values: 0 0 stale}
  promql_expr_test:
  - eval_time: 8m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="NodeLabelerDown"}', value: 1}
