package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awscli"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// readOffline returns the saved Nodes. If there are none, it gives each instance the Node that it would register.
func readOffline(cmd *cobra.Command, p *policy.Policy, files []string) (session, []subject, error) {
	s := session{cmd: cmd, policy: p, saved: newSavedCluster()}
	d := awscli.NewDump(p, s.saved.add)
	progress := progressOf(cmd)
	for i, file := range files {
		progress.show("Reading files", i, len(files))
		err := readDumpFile(cmd, d, file)
		if progress.clear(); err != nil {
			return s, nil, err
		}
	}
	if d.LacksInstances() || len(s.saved.nodes) > 0 && len(d.Nodes) == 0 {
		return s, nil, fmt.Errorf("the input has no instances; add the output of %q with another -f", facts.Instance.Output.Command)
	}
	if d.Truncated {
		s.unchecked = append(s.unchecked, "the input ends with a NextToken, so it lacks some instances")
	}
	if s.saved.lacksNodes() {
		s.unchecked = append(s.unchecked, "the status counts more Nodes than the files have; save all Nodes, at the same time as the status")
	}
	if s.saved.status != nil {
		s.compareWith(*s.saved.status)
	} else {
		s.statusErr = errors.New("the files have no status ConfigMap")
	}

	var subjects []subject
	sources, lacking, now := facts.UsedBy(p), sets.New[string](), time.Now()
	read := func(sub subject, id machine.InstanceID) subject {
		if d.Answers[facts.Instance][string(id)] == nil {
			sub.unknown = errors.New("the instance is terminated, not running yet, or not in the files")
			return sub
		}
		sub.instance, _ = facts.Assemble(p, sources, id, func(source *facts.Source, key string) facts.Answer {
			if d.Answers[source][key] == nil && (source.Holds(p) || source.FeedsRules(p)) {
				lacking.Insert(source.Output.Command)
			}
			return d.Answers[source][key]
		})
		return sub
	}
	for _, name := range slices.Sorted(maps.Keys(s.saved.nodes)) {
		node := s.saved.nodes[name]
		sub := subject{node: node, undo: s.rollout.UndoSpan(now)}
		if id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID); isEC2 {
			sub = read(sub, id)
		}
		subjects = append(subjects, sub)
	}
	if err := findStages(p, subjects, s.saved.podsOn); err != nil {
		return s, nil, err
	}
	if len(subjects) == 0 {
		for _, node := range d.Nodes {
			subjects = append(subjects, read(subject{node: node, stage: join.Held}, machine.InstanceID(node.Spec.ProviderID)))
		}
	}
	for _, command := range sets.List(lacking) {
		s.unchecked = append(s.unchecked, fmt.Sprintf("the plan is incomplete; add the output of %q with another -f", command))
	}
	return s, subjects, nil
}

func readDumpFile(cmd *cobra.Command, d *awscli.Dump, path string) error {
	in, name := cmd.InOrStdin(), "standard input"
	if path == "-" {
		in = interruptible(cmd.Context(), in)
	} else {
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

// interruptible returns a Reader whose reads end with the context. A regular file never blocks, and
// is returned as it is so that its size is known.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	if file, ok := in.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return in
		}
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(writer, in)
		writer.CloseWithError(err)
	}()
	return reader
}
