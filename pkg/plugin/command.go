// Package plugin is kubectl node-labeler, which shows what the controllers do
// and why. It uses their planner, and their flags.
package plugin

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/component-base/version"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Main runs the plugin with the process's arguments, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	cmd := newCommand()
	// kubectl completes a plugin through a program of this name, so a link will do.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		cmd.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	if err := cmd.ExecuteContext(ctx); err != nil {
		for line := range strings.SplitSeq("error: "+strings.TrimSpace(err.Error()), "\n") {
			fmt.Fprintln(os.Stderr, printable(line))
		}
		return 1
	}
	return 0
}

// options are the flags that all subcommands share.
type options struct {
	kube   *genericclioptions.ConfigFlags
	policy *policy.Options
	output format

	cloudConfig, region, profile string
}

func newCommand() *cobra.Command {
	o := &options{kube: genericclioptions.NewConfigFlags(true), policy: policy.NewOptions(facts.Specs())}
	cmd := &cobra.Command{
		Use:   "kubectl-node_labeler",
		Short: "Show what aws-node-labeler does to Nodes, and why",
		Long: `Show what aws-node-labeler does to Nodes, and why.

Give it the --node-labeler-* and --instance-tagger-* flags that the controller
has, or is to have. It does not read them from the cluster.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl node-labeler"},
		Version:       releaseVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := cmd.PersistentFlags()
	o.kube.AddFlags(flags)
	o.policy.AddLabelerFlags(flags)
	o.policy.AddTaggerFlags(flags)
	flags.VarP(&o.output, "output", "o", "Output format: json or yaml. The default is a table.")
	flags.StringVar(&o.cloudConfig, "cloud-config", "", "Path of the controller's cloud config, for its region, role, endpoints and cluster ID.")
	flags.StringVar(&o.region, "region", "", "AWS region. Defaults to the cloud config's, then the AWS configuration's, then that of the Nodes.")
	flags.StringVar(&o.profile, "profile", "", "Profile in the shared AWS configuration.")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{string(formatJSON), string(formatYAML)}, cobra.ShellCompDirectiveNoFileComp)))

	cmd.AddCommand(newPlanCommand(o), newExplainCommand(o), newValidateCommand(o), newIAMPolicyCommand(o), newCleanupCommand(o))
	return cmd
}

// releaseVersion is set by make release. go install records the module's.
func releaseVersion() string {
	linked := version.Get().GitVersion
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(linked, "v0.0.0-master") {
		return info.Main.Version
	}
	return linked
}
