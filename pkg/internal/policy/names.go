package policy

// Names of the flags, for messages that suggest one.
const (
	FlagAllowedPrefixes   = "node-labeler-allowed-prefixes"
	FlagDeniedPrefixes    = "node-labeler-denied-prefixes"
	FlagImportTags        = "node-labeler-import-tags"
	FlagAutoscalerTags    = "node-labeler-cluster-autoscaler-tags"
	FlagGroupTags         = "node-labeler-autoscaling-group-tags"
	FlagNodegroupTags     = "node-labeler-nodegroup-tags"
	FlagSanitizeValues    = "node-labeler-sanitize-values"
	FlagConfig            = "node-labeler-config"
	FlagResyncPeriod      = "node-labeler-resync-period"
	FlagStartupTaint      = "node-labeler-startup-taint"
	FlagStartupTimeout    = "node-labeler-startup-timeout"
	FlagVerifyNodeName    = "node-labeler-verify-node-name"
	FlagClusterID         = "node-labeler-cluster-id"
	FlagDryRun            = "node-labeler-dry-run"
	FlagMaxDisruption     = "node-labeler-max-disruption"
	FlagMaxPoolDisruption = "node-labeler-max-pool-disruption"
	FlagApprovedChanges   = "node-labeler-approved-changes"
	FlagAdopt             = "node-labeler-adopt"
	FlagTaggerLabels      = "instance-tagger-labels"
	FlagTaggerInherit     = "instance-tagger-inherit-tags"
	FlagTaggerResources   = "instance-tagger-resources"
)
