- metadata:
    annotations:
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["accelerator","node-restriction.kubernetes.io/pci","node-role.kubernetes.io/gpu"],"taints":{"dedicated:NoExecute":"ml"}}'
      tags.ec2.aws.amazon.com/tagger-record: '{"version":1,"tags":{"i-00000000000000001":{"OS":"linux"}}}'
    labels:
      accelerator: a10g
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-5.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: 4eba8d7b06de1aad0e155f75f06d646e.4760343daf742e51
      node-restriction.kubernetes.io/pci: "true"
      node-role.kubernetes.io/gpu: ""
      os: linux
      tags.ec2.aws.amazon.com/Team: Data-Platform
      tags.ec2.aws.amazon.com/team: ml
    name: ip-10-0-1-5.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000001
    taints:
    - effect: NoExecute
      key: dedicated
      value: ml
  status:
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- metadata:
    annotations:
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["k8s.amazonaws.com/eniConfig"],"taints":{"example.com/cache-not-ready:NoSchedule":"","example.com/spot:PreferNoSchedule":"true"},"passed":["cni.istio.io/not-ready:NoSchedule"]}'
      tags.ec2.aws.amazon.com/tagger-record: '{"version":1,"tags":{"i-00000000000000002":{"OS":"linux"}}}'
    labels:
      k8s.amazonaws.com/eniConfig: eni-config-us-east-1a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-6.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: d1d327e20d59d3d016a43d429521de88.e3b0c44298fc1c14
      os: linux
      rollout-state: serving
    name: ip-10-0-1-6.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000002
    taints:
    - effect: NoSchedule
      key: cni.istio.io/not-ready
      value: "true"
    - effect: NoSchedule
      key: node.kubernetes.io/role
      value: edge
    - effect: NoSchedule
      key: example.com/cache-not-ready
    - effect: PreferNoSchedule
      key: example.com/spot
      value: "true"
  status:
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- metadata:
    annotations:
      tags.ec2.aws.amazon.com/record: '{"version":1,"labels":["tier","topology.ebs.csi.aws.com/zone"]}'
      tags.ec2.aws.amazon.com/tagger-record: '{"version":1,"tags":{"i-00000000000000003":{"OS":"linux"}}}'
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-7.ec2.internal
      kubernetes.io/os: linux
      node-labeler.node-restriction.kubernetes.io/record: 61ba59d356e28a25da22f61ec78025b3.e3b0c44298fc1c14
      os: linux
      tier: web
      topology.ebs.csi.aws.com/zone: us-east-1a
    name: ip-10-0-1-7.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000003
  status:
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- metadata:
    annotations:
      tags.ec2.aws.amazon.com/tagger-record: '{"version":1,"tags":{"i-00000000000000004":{"OS":"linux"}}}'
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: ip-10-0-1-8.ec2.internal
      kubernetes.io/os: linux
      os: linux
      tags.ec2.aws.amazon.com/team: only-the-namespace
    name: ip-10-0-1-8.ec2.internal
  spec:
    providerID: aws:///us-east-1a/i-00000000000000004
  status:
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
