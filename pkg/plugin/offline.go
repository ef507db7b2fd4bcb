package plugin

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awscli"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// readOffline gives each instance in the files the Node that it would register.
func readOffline(cmd *cobra.Command, p *policy.Policy, files []string) ([]subject, error) {
	d := awscli.NewDump(p)
	progress := progressOf(cmd)
	for i, file := range files {
		progress.show("Reading files", i, len(files))
		err := readDumpFile(cmd, d, file)
		if progress.clear(); err != nil {
			return nil, err
		}
	}
	if d.LacksInstances() {
		return nil, fmt.Errorf("the input has no instances; add the output of %q with another -f", facts.Instance.Output.Command)
	}
	if d.Truncated {
		note(cmd, "warning: the input ends with a NextToken, so it lacks some instances")
	}

	var subjects []subject
	sources, lacking := facts.UsedBy(p), sets.New[string]()
	for _, node := range d.Nodes {
		s, id := subject{node: node, stage: join.Held}, node.Spec.ProviderID
		if d.Answers[facts.Instance][id] == nil {
			s.unknown = errors.New("the instance is terminated, or not running yet")
		} else {
			s.instance, _ = facts.Assemble(p, sources, machine.InstanceID(id), func(source *facts.Source, key string) facts.Answer {
				if d.Answers[source][key] == nil && (source.Holds(p) || source.FeedsRules(p)) {
					lacking.Insert(source.Output.Command)
				}
				return d.Answers[source][key]
			})
		}
		subjects = append(subjects, s)
	}
	for _, command := range sets.List(lacking) {
		note(cmd, fmt.Sprintf("warning: the plan is incomplete; add the output of %q with another -f", command))
	}
	return subjects, nil
}

func readDumpFile(cmd *cobra.Command, d *awscli.Dump, path string) error {
	in, name := cmd.InOrStdin(), "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in, name = file, path
	}
	if err := d.Add(in); err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	return nil
}
