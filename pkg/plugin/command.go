// Package plugin is kubectl node-labeler, which shows what the controllers do
// and why. It uses their planner, and their flags.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/version"
)

// Main runs the plugin with the process's arguments, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	cmd := newCommand()
	// For shell completion, kubectl runs a program with this name. A link to this binary can
	// be that program.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		cmd.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	err := cmd.ExecuteContext(ctx)
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if err != nil {
		printError(os.Stderr, err)
		return 1
	}
	return 0
}

// exitCode is an error that sets the exit code and prints nothing more.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func printError(w io.Writer, err error) {
	for line := range strings.SplitSeq("error: "+strings.TrimSpace(err.Error()), "\n") {
		// cobra indents its suggestions with a tab.
		if suggestion, indented := strings.CutPrefix(line, "\t"); indented {
			line = "  " + suggestion
		}
		fmt.Fprintln(w, printable(line))
	}
}

const flagValues = "values"

// options are the flags that all subcommands share.
type options struct {
	kube   *genericclioptions.ConfigFlags
	policy *config.Options
	output format

	values                       []string
	cloudConfig, region, profile string
}

func newCommand() *cobra.Command {
	o := &options{kube: genericclioptions.NewConfigFlags(true), policy: config.NewOptions(facts.Specs())}
	cmd := &cobra.Command{
		Use:   "kubectl-node_labeler",
		Short: "Show what aws-node-labeler does to Nodes, and why",
		Long: `Show what aws-node-labeler does to Nodes, and why.

A command that talks to the cluster goes by the running controller's configuration.
To try another, give --values, or the --node-labeler-* and --instance-tagger-* flags.
These then are the whole configuration. Add --cloud-config if the controller has one.

It takes kubectl's usual flags, and -o json or -o yaml. It calls AWS with your own
credentials, which --profile and --region choose. If a command fails, it exits with 1.

For completion through kubectl, link this program to the name
kubectl_complete-node_labeler, in a directory on the PATH.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl node-labeler"},
		Version:       version.Get().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if o.output == formatMarkdown && cmd.Name() != "plan" {
				return errors.New("only plan has -o markdown; use json or yaml")
			}
			return nil
		},
	}
	flags := cmd.PersistentFlags()
	o.kube.AddFlags(flags)
	o.policy.AddLabelerFlags(flags)
	o.policy.AddTaggerFlags(flags)
	flags.VarP(&o.output, "output", "o", "Output format: json or yaml, or markdown for plan. The default is a table.")
	flags.StringArrayVar(&o.values, flagValues, nil, "Path of a Helm values file to take the configuration from. Repeat it to merge several, as Helm does.")
	flags.StringVar(&o.cloudConfig, "cloud-config", "", "Path of the controller's cloud config, for its region, role, endpoints and cluster ID.")
	flags.StringVar(&o.region, "region", "", "AWS region. Defaults to the cloud config's, then the AWS configuration's, then that of the Nodes.")
	flags.StringVar(&o.profile, "profile", "", "Profile in the shared AWS configuration.")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{string(formatJSON), string(formatYAML)}, cobra.ShellCompDirectiveNoFileComp)))

	cmd.AddCommand(newStatusCommand(o), newApproveCommand(o), newPlanCommand(o), newExplainCommand(o), newTemplatesCommand(o),
		newValidateCommand(o), newIAMPolicyCommand(o), newCleanupCommand(o))
	for _, subcommand := range cmd.Commands() {
		rewordErrors(subcommand)
	}
	return cmd
}
