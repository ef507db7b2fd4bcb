package plugin

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func newValidateCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check the flags and a policy file, as the controller does when it starts",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && o.policy.ConfigFile != "" {
				return errors.New("give FILE or --" + policy.FlagConfig + ", not both")
			}
			if len(args) > 0 {
				o.policy.ConfigFile = args[0]
			}
			p, _, err := o.load()
			if err != nil {
				return err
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
