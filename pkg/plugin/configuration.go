package plugin

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/chart"
)

// load is read for a command that has no other source of the cluster ID.
func (o *options) load(cmd *cobra.Command) (*policy.Policy, awsapi.Config, error) {
	p, config, err := o.read(cmd)
	if err != nil {
		return nil, awsapi.Config{}, err
	}
	return p, config, p.CheckClusterID()
}

// read reads the policy and the cloud config that the command line names, as the
// controller does.
func (o *options) read(cmd *cobra.Command) (*policy.Policy, awsapi.Config, error) {
	if len(o.values) > 0 {
		if hasPolicyFlag(cmd) {
			return nil, awsapi.Config{}, errors.New("give --values or the --node-labeler-* and --instance-tagger-* flags, not both")
		}
		if err := o.policy.ReadValues(o.values...); err != nil {
			return nil, awsapi.Config{}, err
		}
	}
	if o.policy.EmptyValues {
		note(cmd, "warning: the values are empty, so this goes by the chart's defaults")
	}
	if file := o.policy.DropsRules; file != "" {
		note(cmd, "warning: "+file+" replaces all earlier rules, because Helm merges a map of rules only with another map")
	}
	if key := o.policy.UmbrellaKey; key != "" {
		note(cmd, fmt.Sprintf("Using the values under %q, as an umbrella chart would. The chart itself refuses them there.", key))
	}
	p, err := o.policy.Load()
	if err != nil {
		return nil, awsapi.Config{}, err
	}
	if values := o.policy.Values; values != nil {
		if err := chart.Check(values); err != nil {
			return nil, awsapi.Config{}, err
		}
	}
	for _, warning := range p.Warnings {
		note(cmd, "warning: "+warning)
	}
	config, err := awsapi.ReadConfig(o.cloudConfig)
	if err != nil {
		return nil, awsapi.Config{}, err
	}
	p.ClusterID, config.Profile = cmp.Or(p.ClusterID, config.ClusterID()), o.profile
	if o.cloudConfig == "" {
		o.region = cmp.Or(o.region, o.policy.Region)
	}
	if o.region != "" {
		config.Cloud.Global.Zone, config.Cloud.Global.Region = "", o.region
	}
	return p, config, nil
}

// givesConfiguration reports whether the command line names a configuration.
func (o *options) givesConfiguration(cmd *cobra.Command) bool {
	return len(o.values) > 0 || hasPolicyFlag(cmd)
}

func hasPolicyFlag(cmd *cobra.Command) (has bool) {
	cmd.Flags().Visit(func(flag *pflag.Flag) { has = has || config.IsFlag(flag.Name) })
	return has
}

// errNoStatus is what a first install finds, and also a look into the wrong namespace.
var errNoStatus = errors.New("no status ConfigMap")

// session is what a command that talks to the cluster works with.
type session struct {
	cmd    *cobra.Command
	kube   kubernetes.Interface
	policy *policy.Policy
	aws    awsapi.Config
	// saved takes the place of kube for plan -f.
	saved *savedCluster
	// rollout is empty if there is no status, or if statusErr says why it has not been read.
	rollout   rollout.State
	statusErr error
	// running is the policy in the status, if another one was given.
	running *policy.Policy
	// unchecked says what the input lacks.
	unchecked []string
	// fromRunningLabeler is set if the policy is that of a labeler that runs now.
	fromRunningLabeler bool
}

// connect is load for a command that talks to the cluster. If the command line names
// no configuration, it takes the running controller's. The note that says so is
// printed only once the command has worked, so that a failure stays one line.
func (o *options) connect(cmd *cobra.Command) (s session, origin string, err error) {
	if o.givesConfiguration(cmd) {
		return o.connectWithGiven(cmd)
	}
	s.cmd = cmd
	if s.kube, err = o.client(); err != nil {
		return s, "", err
	}
	const instead = "; give --values or the controller's flags"
	found, err := o.findStatuses(cmd, s.kube)
	if err != nil && !apierrors.IsForbidden(err) {
		return s, "", err
	}
	if len(found) == 0 {
		s.statusErr = cmp.Or(err, fmt.Errorf("found %w", errNoStatus))
		origin = "warning: the cluster has no status that you may read, so this goes by the default configuration" + instead
		s.policy, s.aws, err = o.load(cmd)
		return s, origin, err
	}

	f := found[0]
	s.rollout = f.Rollout.State
	s.fromRunningLabeler = f.Labeler && f.Liveness != status.Gone
	switch {
	case f.Err != nil:
		return s, "", fmt.Errorf("the status %s cannot be read, because %w%s", f, f.Err, instead)
	case f.PolicyLeftOut:
		return s, "", fmt.Errorf("the controller's policy file is too large for the status %s%s", f, instead)
	}
	if err := o.policy.Take(f.Settings); err != nil {
		return s, "", err
	}
	o.policy.TaggerIsOff = !f.Tagger
	if o.cloudConfig == "" {
		o.region = cmp.Or(o.region, f.Region)
	}
	if s.policy, s.aws, err = o.load(cmd); err != nil {
		return s, "", err
	}
	origin = fmt.Sprintf("Using the controller's configuration, from the status %s.", f)
	switch {
	case f.Liveness == status.Gone:
		origin += " That controller is not running."
	case !f.Labeler:
		origin += " That controller runs only the tagger, so it changes no label."
	case len(found) > 1 && found[1].Liveness != status.Gone:
		origin += fmt.Sprintf(" There is a second release, %s.", found[1])
	}
	return s, origin, nil
}

// connectWithGiven takes from the status only what the controller would not take from its
// configuration either: the limit that it keeps, and a cluster ID that it has found by itself.
func (o *options) connectWithGiven(cmd *cobra.Command) (s session, warning string, err error) {
	s.cmd = cmd
	if s.policy, s.aws, err = o.read(cmd); err != nil {
		return s, "", err
	}
	if s.kube, err = o.client(); err != nil {
		return s, "", err
	}
	// Without the right to read the status, the command still works.
	switch found, err := o.findStatuses(cmd, s.kube); {
	case len(found) == 0:
		s.statusErr = cmp.Or(err, fmt.Errorf("found %w", errNoStatus))
	case found[0].Err != nil:
		s.statusErr = found[0].Err
	default:
		s.compareWith(found[0].Status)
	}
	if s.policy.ClusterID == "" {
		warning = "warning: neither the configuration nor the status has a cluster ID, so the check of each instance's cluster is left out; set nodeLabeler.clusterID"
	}
	return s, warning, s.policy.CheckClusterID()
}

// compareWith takes the limit's state, the running policy and any missing cluster ID from a status.
func (s *session) compareWith(running status.Status) {
	s.rollout, s.running = running.Rollout.State, policyOf(running)
	s.policy.ClusterID = cmp.Or(s.policy.ClusterID, running.Settings.ClusterID())
}

// policyOf returns nil if the status lacks its policy, or has one of a later release that does not load.
func policyOf(s status.Status) *policy.Policy {
	options := config.NewOptions(facts.Specs())
	options.TaggerIsOff = !s.Tagger
	if s.PolicyLeftOut || options.Take(s.Settings) != nil {
		return nil
	}
	p, err := options.Load()
	if err != nil {
		return nil
	}
	return p
}

// findStatuses looks in every namespace, unless --namespace names one.
func (o *options) findStatuses(cmd *cobra.Command, kube kubernetes.Interface) ([]status.Found, error) {
	return status.Find(cmd.Context(), kube, *o.kube.Namespace)
}
