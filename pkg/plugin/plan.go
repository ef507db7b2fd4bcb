package plugin

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func newPlanCommand(o *options) *cobra.Command {
	var files []string
	var selector string
	cmd := &cobra.Command{
		Use:   "plan [NODE...]",
		Short: "Show what would change on each Node",
		Example: `  kubectl node-labeler plan --node-labeler-allowed-prefixes=node-role.kubernetes.io/
  aws ec2 describe-instances | kubectl node-labeler plan -f - --node-labeler-config=policy.yaml`,
		ValidArgsFunction: o.completeNodes,
		RunE: func(cmd *cobra.Command, names []string) error {
			p, config, err := o.load()
			if err != nil {
				return err
			}
			var subjects []subject
			switch {
			case len(files) == 0:
				subjects, err = o.readLive(cmd.Context(), p, config, names, selector)
			case len(names) > 0 || selector != "":
				err = errors.New("-f plans for every instance in the file; leave out Node names and --selector")
			default:
				subjects, err = readOffline(cmd, p, files)
			}
			if err != nil {
				return err
			}

			doc := planDocument{Nodes: []nodeReport{}}
			for _, s := range subjects {
				doc.Nodes = append(doc.Nodes, reportOn(p, s))
			}
			if len(doc.rows()) == 0 {
				note(cmd, fmt.Sprintf("Nothing to plan: no tag or rule is selected on any of %d Nodes.", len(subjects)))
			}
			return o.output.print(cmd.OutOrStdout(), doc)
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"Plan offline from the JSON or YAML output of aws ec2 describe-instances; - is standard input. Repeat it to add that of describe-instance-types, describe-availability-zones or autoscaling describe-auto-scaling-groups. A file may have up to 1 GiB and 32 levels.")
	addSelectorFlag(cmd, &selector)
	return cmd
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", "Only the Nodes that match this label selector.")
}
