apiVersion: v1
data:
  approval.json: '{"id":"Z3UK6OWMAN67Y7UQ7CUBJCZDGX","waiting":{"630e8bcdc4cc":"e43dc8ba80df","9b0986561c65":"e43dc8ba80df","cb1d36649b4e":"e43dc8ba80df","cd7a13953b02":"e43dc8ba80df"}}'
  maxDisruption: "2"
  maxPoolDisruption: ""
  startupTaint.json: '{"key":"tags.ec2.aws.amazon.com/pending"}'
  status.json: '{"version":1,"productVersion":"v0.2.0","mode":"standalone","labeler":true,"tagger":false,"region":"us-east-1","settings":{"flags":{"node-labeler-cluster-id":["demo"],"node-labeler-max-disruption":["2"]},"policyFile":"YXBpVmVyc2lvbjogdGFncy5lYzIuYXdzLmFtYXpvbi5jb20vdjFhbHBoYTEKa2luZDogTm9kZUxhYmVsZXJDb25maWd1cmF0aW9uCmNsdXN0ZXJBdXRvc2NhbGVyVGFnczogdHJ1ZQphbGxvd2VkUHJlZml4ZXM6IFtub2RlLXJlc3RyaWN0aW9uLmt1YmVybmV0ZXMuaW8vcGNpLCByYWNrXQpydWxlczoKLSBhbm5vdGF0aW9uczoKICAgIGV4YW1wbGUuY29tL2dyb3VwOiAke2F1dG9zY2FsaW5nLWdyb3VwfQotIG1hdGNoOgogICAgaGVhbHRoOiBpbXBhaXJlZAogIHRhaW50czoKICAtIHtrZXk6IGV4YW1wbGUuY29tL2ltcGFpcmVkLCBlZmZlY3Q6IE5vU2NoZWR1bGV9Cg=="},"nodes":{"labelled":2,"paused":4},"warnings":[{"reason":"RolloutPaused","nodes":4,"example":"ip-10-0-1-5.ec2.internal","message":"The
    Node waits to change label \"node-restriction.kubernetes.io/pci=ours\", change
    label \"rack=new\", remove label \"tags.ec2.aws.amazon.com/team=web\", because
    --node-labeler-max-disruption=2 is reached; undo the change that causes this,
    or let it through with kubectl node-labeler approve"},{"reason":"TaintWeakened","nodes":2,"example":"ip-10-0-1-10.ec2.internal","message":"tag
    \"k8s.io/cluster-autoscaler/node-template/taint/hard\"=\":NoExecute\": the Node
    lost this taint by mistake, and it would evict pods now, so the Node has it as
    NoSchedule; add the NoExecute with kubectl taint, or replace the Node"}],"calls":null,"rollout":{"limit":"2","disrupted":{"0bc39f69c7c3":"2026-12-01T12:51:00Z","27992f17183b":"2026-12-01T12:51:00Z"},"waiting":{"630e8bcdc4cc":"e43dc8ba80df","9b0986561c65":"e43dc8ba80df","cb1d36649b4e":"e43dc8ba80df","cd7a13953b02":"e43dc8ba80df"},"summary":[{"change":"change
    label \"node-restriction.kubernetes.io/pci=ours\"","nodes":4},{"change":"change
    label \"rack=new\"","nodes":4},{"change":"remove label \"tags.ec2.aws.amazon.com/team=web\"","nodes":4}],"toApprove":["node-restriction.kubernetes.io/pci=ours","rack=new","tags.ec2.aws.amazon.com/team-"],"undoFrom":"2026-12-01T11:32:00Z","resumedAt":"2026-12-01T12:35:00Z","keys":{"label
    node-restriction.kubernetes.io/pci":{"first":"2026-12-01T12:50:00Z","last":"2026-12-01T12:50:00Z","values":["1fe75e2880bf"],"witnesses":{"0bc39f69c7c3":["43ad9762d7dc"],"27992f17183b":["43ad9762d7dc"],"630e8bcdc4cc":["43ad9762d7dc"]}},"label
    tags.ec2.aws.amazon.com/team":{"first":"2026-12-01T12:50:00Z","last":"2026-12-01T12:50:00Z","values":["e3b0c44298fc"],"witnesses":{"0bc39f69c7c3":["022adbdaa1bc"],"27992f17183b":["022adbdaa1bc"],"630e8bcdc4cc":["022adbdaa1bc"]}},"label
    tags.ec2.aws.amazon.com/teem":{"first":"2026-12-01T12:50:00Z","last":"2026-12-01T12:50:00Z","values":["022adbdaa1bc"],"witnesses":{"0bc39f69c7c3":["e3b0c44298fc"],"27992f17183b":["e3b0c44298fc"],"630e8bcdc4cc":["e3b0c44298fc"]}},"taint
    example.com/impaired:NoSchedule":{"first":"2026-12-01T12:16:00Z","last":"2026-12-01T12:16:00Z","values":["380918b946a5"],"witnesses":{"0bc39f69c7c3":["e3b0c44298fc"]}},"taint
    hard:NoExecute":{"first":"2026-12-01T12:31:00Z","last":"2026-12-01T12:31:00Z","values":["e3b0c44298fc"],"backAt":"2026-12-01T12:35:00Z","backTo":["380918b946a5"]}}}}'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: aws-node-labeler
  name: labeler-status
  namespace: kube-system
