package plugin

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/chart"
)

func newValidateCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check the flags and a policy or values file, as the chart and the controller would",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if o.policy.ConfigFile != "" || len(o.values) > 0 {
					return errors.New("give FILE, --values or --" + policy.FlagConfig + ", but only one")
				}
				kind, err := o.policy.ReadAny(args[0])
				if err != nil {
					return err
				}
				// This has the messages name Helm values.
				cmd.Flag(flagValues).Changed = kind == config.ValuesFile
				if kind == config.HeadlessPolicy {
					defer note(cmd, "The file has no apiVersion and kind. That suits the chart's nodeLabeler.policy, but --"+policy.FlagConfig+" needs both.")
				}
			}
			p, _, err := o.read(cmd)
			if err != nil {
				return err
			}
			if values := o.policy.Values; values != nil {
				if err := chart.CheckComplete(values); err != nil {
					return err
				}
			}
			return o.output.print(cmd.OutOrStdout(), validation{Valid: true, Rules: len(p.Rules), InstanceTags: len(p.InstanceTags)})
		},
	}
}

type validation struct {
	Valid        bool `json:"valid"`
	Rules        int  `json:"rules"`
	InstanceTags int  `json:"instanceTags"`
}

func (v validation) rows() [][]string {
	return [][]string{{fmt.Sprintf("The configuration is valid (rules: %d, instance tags: %d).", v.Rules, v.InstanceTags)}}
}
