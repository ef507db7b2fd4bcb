package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awscli"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// readOffline returns the saved Nodes. If there are none, it gives each instance the Node that it would register.
func readOffline(cmd *cobra.Command, p *policy.Policy, files []string) (session, []subject, error) {
	s := session{cmd: cmd, policy: p, saved: newSavedCluster(), statusErr: fmt.Errorf("the files have %w", errNoStatus)}
	d := awscli.NewDump(p, s.saved.add)
	if err := readDump(cmd, d, files); err != nil {
		return s, nil, err
	}
	if d.LacksInstances() || len(s.saved.nodes) > 0 && len(d.Nodes) == 0 {
		return s, nil, fmt.Errorf("the input has no instances; add the output of %q with another -f", facts.Instance.Output.Command)
	}
	if d.Truncated {
		s.unchecked = append(s.unchecked, "the input ends with a NextToken, so it lacks some instances")
	}
	if lack := s.saved.lackOfNodes(len(d.Nodes)); lack != "" {
		s.unchecked = append(s.unchecked, lack)
	}
	if s.saved.status != nil {
		s.statusErr = nil
		s.compareWith(*s.saved.status)
	}
	if err := p.CheckClusterID(); err != nil {
		return s, nil, err
	}

	answers := savedAnswers{Dump: d, policy: p, sources: facts.UsedBy(p), lacking: sets.New[string]()}
	var subjects []subject
	if len(s.saved.nodes) == 0 {
		subjects = answers.joining()
	} else {
		subjects = answers.running(s.saved.nodes)
		if err := s.findStages(subjects, s.saved.podsOn); err != nil {
			return s, nil, err
		}
	}
	for _, command := range sets.List(answers.lacking) {
		s.unchecked = append(s.unchecked, fmt.Sprintf("the plan is incomplete; add the output of %q with another -f", command))
	}
	return s, subjects, nil
}

// savedAnswers gives Nodes their instances from the files.
type savedAnswers struct {
	*awscli.Dump
	policy  *policy.Policy
	sources []*facts.Source
	// lacking collects the commands whose output a plan has needed and not found.
	lacking sets.Set[string]
}

// joining returns each instance with the Node that it would register.
func (a savedAnswers) joining() (subjects []subject) {
	for _, node := range a.Nodes {
		s := subject{node: node, stage: join.Held}
		s.instance, s.unknown = a.instance(machine.InstanceID(node.Spec.ProviderID))
		subjects = append(subjects, s)
	}
	return subjects
}

// running returns the saved Nodes in the order of their names.
func (a savedAnswers) running(nodes map[string]*v1.Node) (subjects []subject) {
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		s := subject{node: nodes[name]}
		if id, isEC2 := machine.ParseProviderID(s.node.Spec.ProviderID); isEC2 {
			s.instance, s.unknown = a.instance(id)
		}
		subjects = append(subjects, s)
	}
	return subjects
}

func (a savedAnswers) instance(id machine.InstanceID) (*machine.Instance, error) {
	if a.Answers[facts.Instance][string(id)] == nil {
		return nil, errors.New("the instance is terminated, not running yet, or not in the files")
	}
	instance, _ := facts.Assemble(a.policy, a.sources, id, func(source *facts.Source, key string) facts.Answer {
		if a.Answers[source][key] == nil && (source.Holds(a.policy) || source.FeedsRules(a.policy)) {
			a.lacking.Insert(source.Output.Command)
		}
		return a.Answers[source][key]
	})
	return instance, nil
}

func readDump(cmd *cobra.Command, d *awscli.Dump, files []string) error {
	progress := progressOf(cmd)
	defer progress.clear()
	for i, file := range files {
		progress.show("Reading files", i, len(files))
		if err := readDumpFile(cmd, d, file); err != nil {
			return err
		}
	}
	return nil
}

func readDumpFile(cmd *cobra.Command, d *awscli.Dump, path string) error {
	in, name := cmd.InOrStdin(), "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > awscli.MaxDumpSize {
			return fmt.Errorf("reading %s: %w", path, awscli.ErrTooLarge)
		}
		in, name = file, path
	}
	if err := d.Add(interruptible(cmd.Context(), in)); err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	return nil
}

// interruptible returns a Reader whose reads end with the context.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(writer, in)
		writer.CloseWithError(err)
	}()
	return reader
}
