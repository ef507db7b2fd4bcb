- metadata:
    annotations:
      example.com/group: web
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["role"],"taints":{"hard:NoExecute":"","soft:PreferNoSchedule":"a"},"theirs":{"tier":"gold"},"annotations":["example.com/group"]}'
      tags.ec2.aws.amazon.com/undo: '{"opened":1796126400,"keys":[{"key":"label tags.ec2.aws.amazon.com/teem","at":1796129400}]}'
    creationTimestamp: "2026-12-01T12:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-5.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: e048a045ff9f278ce6c18243683cfe04.e3b0c44298fc1c14
      node-restriction.kubernetes.io/pci: theirs
      rack: old
      role: web
      tags.ec2.aws.amazon.com/team: web
      tags.ec2.aws.amazon.com/teem: web
      tier: gold
    name: ip-10-0-1-5.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000001
    taints:
    - effect: NoExecute
      key: hard
    - effect: PreferNoSchedule
      key: soft
      value: a
- metadata:
    annotations:
      example.com/group: web
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["role"],"taints":{"hard:NoExecute":"","soft:PreferNoSchedule":"a"},"theirs":{"tier":"gold"},"annotations":["example.com/group"]}'
      tags.ec2.aws.amazon.com/undo: '{"opened":1796126401,"keys":[{"key":"label tags.ec2.aws.amazon.com/teem","at":1796129400}]}'
    creationTimestamp: "2026-12-01T12:00:01Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-6.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: e048a045ff9f278ce6c18243683cfe04.e3b0c44298fc1c14
      node-restriction.kubernetes.io/pci: theirs
      rack: old
      role: web
      tags.ec2.aws.amazon.com/team: web
      tags.ec2.aws.amazon.com/teem: web
      tier: gold
    name: ip-10-0-1-6.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000002
    taints:
    - effect: NoExecute
      key: hard
    - effect: PreferNoSchedule
      key: soft
      value: a
- metadata:
    annotations:
      example.com/group: web
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["node-restriction.kubernetes.io/pci","rack","role"],"taints":{"hard:NoSchedule":"","soft:PreferNoSchedule":"a"},"passed":["hard:NoExecute"],"theirs":{"tier":"gold"},"annotations":["example.com/group"],"standIns":["hard:NoExecute"],"overwritten":{"node-restriction.kubernetes.io/pci":{"was":"theirs","at":1796129400}}}'
      tags.ec2.aws.amazon.com/undo: '{"opened":1796126402,"keys":[{"key":"label tags.ec2.aws.amazon.com/teem","at":1796129400},{"key":"label
        node-restriction.kubernetes.io/pci","was":"=theirs","at":1796129400,"kind":"overwritten"},{"key":"label
        rack","was":"=old","at":1796129400,"kind":"overwritten"},{"key":"label tags.ec2.aws.amazon.com/team","was":"=web","at":1796129460}]}'
    creationTimestamp: "2026-12-01T12:00:02Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-7.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: 4203658d5e2b3584c495f285f47342e5.5fc496185ac8827e
      node-restriction.kubernetes.io/pci: ours
      rack: new
      role: web
      tags.ec2.aws.amazon.com/teem: web
      tier: gold
    name: ip-10-0-1-7.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000003
    taints:
    - effect: PreferNoSchedule
      key: soft
      value: a
    - effect: NoSchedule
      key: hard
- metadata:
    annotations:
      example.com/group: web
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["role"],"taints":{"hard:NoExecute":"","soft:PreferNoSchedule":"a"},"theirs":{"tier":"gold"},"annotations":["example.com/group"]}'
      tags.ec2.aws.amazon.com/undo: '{"opened":1796126403,"keys":[{"key":"label tags.ec2.aws.amazon.com/teem","at":1796129400}]}'
    creationTimestamp: "2026-12-01T12:00:03Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-8.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: e048a045ff9f278ce6c18243683cfe04.e3b0c44298fc1c14
      node-restriction.kubernetes.io/pci: theirs
      rack: old
      role: web
      tags.ec2.aws.amazon.com/team: web
      tags.ec2.aws.amazon.com/teem: web
      tier: gold
    name: ip-10-0-1-8.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000004
    taints:
    - effect: NoExecute
      key: hard
    - effect: PreferNoSchedule
      key: soft
      value: a
- metadata:
    annotations:
      example.com/group: web
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["role"],"taints":{"hard:NoExecute":""},"passed":["soft:PreferNoSchedule"],"theirs":{"tier":"gold"},"annotations":["example.com/group"]}'
      tags.ec2.aws.amazon.com/undo: '{"opened":1796126404,"keys":[{"key":"label tags.ec2.aws.amazon.com/teem","at":1796129400}]}'
    creationTimestamp: "2026-12-01T12:00:04Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-9.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: 6642feb35bbc212206f95d7bf2991f13.e3b0c44298fc1c14
      node-restriction.kubernetes.io/pci: theirs
      rack: old
      role: web
      tags.ec2.aws.amazon.com/team: web
      tags.ec2.aws.amazon.com/teem: web
      tier: gold
    name: ip-10-0-1-9.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000005
    taints:
    - effect: NoExecute
      key: hard
- metadata:
    annotations:
      example.com/group: web
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["node-restriction.kubernetes.io/pci","rack","role"],"taints":{"example.com/impaired:NoSchedule":"","hard:NoSchedule":"","soft:PreferNoSchedule":"a"},"passed":["hard:NoExecute"],"theirs":{"tier":"gold"},"annotations":["example.com/group"],"standIns":["hard:NoExecute"],"overwritten":{"node-restriction.kubernetes.io/pci":{"was":"theirs","at":1796129400}},"bases":{"taint
        example.com/impaired:NoSchedule":"ca79d362c5e6"}}'
      tags.ec2.aws.amazon.com/undo: '{"opened":1796126405,"keys":[{"key":"label tags.ec2.aws.amazon.com/teem","at":1796129400},{"key":"label
        node-restriction.kubernetes.io/pci","was":"=theirs","at":1796129400,"kind":"overwritten"},{"key":"label
        rack","was":"=old","at":1796129400,"kind":"overwritten"},{"key":"label tags.ec2.aws.amazon.com/team","was":"=web","at":1796129460}]}'
    creationTimestamp: "2026-12-01T12:00:05Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-10.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: 85d74d7c052f7e2a32a61f8954edbe7a.5fc496185ac8827e
      node-restriction.kubernetes.io/pci: ours
      rack: new
      role: web
      tags.ec2.aws.amazon.com/teem: web
      tier: gold
    name: ip-10-0-1-10.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000006
    taints:
    - effect: PreferNoSchedule
      key: soft
      value: a
    - effect: NoSchedule
      key: example.com/impaired
    - effect: NoSchedule
      key: hard
