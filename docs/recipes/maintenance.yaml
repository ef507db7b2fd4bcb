# Keeps new pods off a Node whose instance has a scheduled event or fails a status check. The
# taint goes when that is over. The pods that are there stay.
#
# Give each DaemonSet that must run on every Node these tolerations. Otherwise its next rollout
# deletes the pod on a marked Node, and cannot replace it:
#   - {key: status-taint.cluster-autoscaler.kubernetes.io/leaving, operator: Exists}
#   - {key: status-taint.cluster-autoscaler.kubernetes.io/impaired, operator: Exists}
#
# Keep the keys' domain. cluster-autoscaler may take a marked Node as the template of its group,
# and with a taint of any other domain it would then stop growing that group.
apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: leaving
  match:
    maintenance: {exists: true}
  taints:
  - {key: status-taint.cluster-autoscaler.kubernetes.io/leaving, value: "${maintenance}", effect: NoSchedule}
- name: impaired
  match:
    health: impaired
  taints:
  - {key: status-taint.cluster-autoscaler.kubernetes.io/impaired, effect: NoSchedule}
