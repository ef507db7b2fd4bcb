# The image for each Kubernetes minor, oldest first. Its tag is the chart's appVersion and the suffix.
# "lacks" has the stock flags and feature gates that only later minors know.
# `make publish` keeps the images that it pushes, and adds their repository and digests.
images:
- kubernetes: "1.34"
  suffix: -k8s1.34
  lacks:
  - --concurrent-node-lifecycle-syncs
  - --concurrent-node-status-updates
  - --tls-curve-preferences
  - --webhook-disable-http2-serving
  - --webhook-tls-cipher-suites
  - --webhook-tls-curve-preferences
  - --webhook-tls-min-version
  - --webhook-tls-sni-cert-key
  - APIServerWebhookAuthenticationToken
  - CloudControllerManagerWatchBasedRoutesReconciliation
  - ConsistentListFromCacheSkipTimeoutFallback
  - ConstrainedImpersonation
  - ControllerManagerReleaseLeaderElectionLockOnExit
  - DeclarativeValidationBeta
  - EtcdRangeStream
  - ExcludeAdmissionWebhookVirtualResources
  - ManifestBasedAdmissionControlConfig
  - NativeHistograms
  - ShardedListAndWatch
  - StructuredAuthenticationConfigurationJWKSMetrics
  - UnknownVersionInteroperabilityProxy
  - WatchListCompression
  - WebhookRoundTripLoadBalancing
- kubernetes: "1.35"
  suffix: -k8s1.35
  lacks:
  - --concurrent-node-lifecycle-syncs
  - --concurrent-node-status-updates
  - --tls-curve-preferences
  - --webhook-disable-http2-serving
  - --webhook-tls-cipher-suites
  - --webhook-tls-curve-preferences
  - --webhook-tls-min-version
  - --webhook-tls-sni-cert-key
  - APIServerWebhookAuthenticationToken
  - ConsistentListFromCacheSkipTimeoutFallback
  - ControllerManagerReleaseLeaderElectionLockOnExit
  - DeclarativeValidationBeta
  - EtcdRangeStream
  - ExcludeAdmissionWebhookVirtualResources
  - ManifestBasedAdmissionControlConfig
  - NativeHistograms
  - ShardedListAndWatch
  - WatchListCompression
  - WebhookRoundTripLoadBalancing
- kubernetes: "1.36"
  suffix: -k8s1.36
  lacks:
  - --concurrent-node-lifecycle-syncs
  - APIServerWebhookAuthenticationToken
  - ConsistentListFromCacheSkipTimeoutFallback
  - EtcdRangeStream
  - ExcludeAdmissionWebhookVirtualResources
  - WatchListCompression
  - WebhookRoundTripLoadBalancing
- kubernetes: "1.37"
  suffix: ""
