// Package ccm is the AWS cloud controller manager with the node-labeler and
// instance-tagger controllers added.
package ccm

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/cloud-provider-aws/pkg/controllers/tagging"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // The stock command serves these too.
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/component-base/version/verflag"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/version"
)

const (
	labelerName = "node-labeler"
	taggerName  = "instance-tagger"

	flagCheck = labelerName + "-check-config"
)

// errReported stands for an error that the stock command has printed.
var errReported = errors.New("already reported")

// Main runs the controller manager with the process's arguments, and returns
// its exit code. It registers flags, gates and metrics globally, as the stock
// command does, so a process calls it once.
func Main() int {
	logs.InitLogs()
	defer logs.FlushLogs()

	cmd, err := newCommand()
	if err == nil {
		err = cmd.Execute()
	}
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		printError(err)
	}
	return 1
}

// check implements --node-labeler-check-config. It makes the checks that the stock command
// would make after configure, apart from those that need AWS or the cluster.
func (m *manager) check(cmd *cobra.Command, controllers []string) error {
	errs := []error{m.stock.Validate(controllers, app.ControllersDisabledByDefault.List(), m.aliases, app.AllWebhooks, app.DisabledByDefaultWebhooks)}
	if !m.mode.standalone() {
		errs = append(errs, checkProvider(m.stock.KubeCloudShared.CloudProvider.Name))
	}
	if e := m.stock.Generic.LeaderElection; e.LeaderElect &&
		(e.LeaseDuration.Duration <= e.RenewDeadline.Duration || e.RenewDeadline.Seconds() <= leaderelection.JitterFactor*e.RetryPeriod.Seconds()) {
		errs = append(errs, errors.New("--leader-elect-lease-duration must be over --leader-elect-renew-deadline, and that over 1.2 times --leader-elect-retry-period"))
	}
	if m.aws.Cloud.Global.Zone != "" {
		_, err := m.aws.Region(cmd.Context())
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "The configuration is valid.")
	return nil
}

// explainFlagError names the remedy for a flag or a gate that only a later minor has.
func explainFlagError(_ *cobra.Command, err error) error {
	_, unknownFlag := errors.AsType[*pflag.NotExistError](err)
	if !unknownFlag && !strings.Contains(err.Error(), "unrecognized feature gate") {
		return err
	}
	return fmt.Errorf("%w; this build is for Kubernetes %s, so correct the name, or take it out of the arguments until you run a version that has it",
		err, version.Get().Kubernetes())
}

func printError(err error) {
	fmt.Fprintf(os.Stderr, "Error: %v\n", err)
}

func newCommand() (*cobra.Command, error) {
	stock, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, fmt.Errorf("setting up the stock options: %w", err)
	}
	if err := addFeatureGates(); err != nil {
		return nil, err
	}
	stop := make(chan struct{})
	m := &manager{stop: stop, stock: stock, options: config.NewOptions(facts.Specs())}

	var flags cliflag.NamedFlagSets
	stockTagging := &tagging.ControllerWrapper{}
	stockTagging.Options.AddFlags(flags.FlagSet("tagging controller"))
	m.options.AddLabelerFlags(flags.FlagSet(labelerName + " controller"))
	checkOnly := flags.FlagSet(labelerName+" controller").Bool(flagCheck, false,
		"Check the flags and the files that they name, and exit. This calls neither AWS nor the cluster. The plugin does not have this flag.")
	flags.FlagSet(labelerName+" controller").StringVar(&m.holdFlag, flagHold, "",
		"What holds a Node as it is created: policy (the chart's MutatingAdmissionPolicy), webhook or none. "+
			"With the first two, "+readyPath+" on the webhook's port fails until this program has armed the hold. "+
			"If it is left out, --webhooks="+labelerName+" holds from the start. The chart sets it, and the plugin does not have it.")
	m.options.AddTaggerFlags(flags.FlagSet(taggerName + " controller"))

	controllers := maps.Clone(app.DefaultInitFuncConstructors)
	controllers[tagging.TaggingControllerKey] = app.ControllerInitFuncConstructor{
		InitContext: app.ControllerInitContext{ClientName: tagging.TaggingControllerClientName},
		Constructor: stockTagging.StartTaggingControllerWrapper,
	}
	m.stockControllers = app.ControllerNames(controllers)
	m.register(controllers)

	m.aliases = names.CCMControllerAliases()
	m.aliases[tagging.TaggingControllerKey] = tagging.TaggingControllerKey
	app.ControllersDisabledByDefault.Insert(tagging.TaggingControllerKey, labelerName, taggerName)
	app.AllWebhooks = append(app.AllWebhooks, labelerName)
	app.DisabledByDefaultWebhooks = append(app.DisabledByDefaultWebhooks, labelerName)

	cmd := app.NewCloudControllerManagerCommand(stock, m.initialize, controllers, m.aliases, flags, stop)
	// A mistake gets one line, not the usage text of a hundred flags.
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetFlagErrorFunc(explainFlagError)
	runStock := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Lookup("version").Value.String() == string(verflag.VersionTrue) {
			build := version.Get()
			fmt.Fprintf(cmd.OutOrStdout(), "aws-node-labeler %s, with cloud-provider-aws %s, for Kubernetes %s\n", build, build.Stock, build.Kubernetes())
			return nil
		}
		verflag.PrintAndExitIfRequested()
		if err := m.configure(cmd.Flags()); err != nil {
			return err
		}
		if *checkOnly {
			return m.check(cmd, app.ControllerNames(controllers))
		}
		if err := runStock(cmd, args); err != nil {
			return errReported
		}
		return nil
	}
	return cmd, nil
}
