package plugin

import (
	"errors"
	"io"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

var errNotADump = errors.New("this is not the output of aws ec2 describe-instances; save that with --output json or yaml")

// dump is what a set of files from the AWS CLI says.
type dump struct {
	policy  *policy.Policy
	answers map[*facts.Source]facts.Answers
	// instances has their IDs in the order of the files.
	instances []string
	// truncated is set if a file's last page points to a further one.
	truncated bool
}

func newDump(p *policy.Policy) *dump {
	d := &dump{policy: p, answers: map[*facts.Source]facts.Answers{}}
	for _, source := range facts.All {
		d.answers[source] = facts.Answers{}
	}
	return d
}

// read adds one file, which may hold several pages.
func (d *dump) read(r io.Reader) error {
	return eachDocument(r, d.add)
}

// add takes a whole answer or any part of one, since --query can cut an answer
// down to a list of its parts.
func (d *dump) add(e element) error {
	items, fields, err := e.children()
	if err != nil {
		return err
	}
	if fields != nil {
		return d.addObject(e, fields)
	}
	for _, item := range items {
		if err := d.add(item); err != nil {
			return err
		}
	}
	return nil
}

func (d *dump) addObject(e element, fields map[string]element) error {
	field := func(name string) element { return fields[strings.ToLower(name)] }
	for _, source := range facts.All {
		if field(source.Output.KeyField) != nil {
			return d.addThing(source, e)
		}
	}
	for _, source := range facts.All {
		for _, name := range source.Output.Lists {
			if field(name) == nil {
				continue
			}
			if source == facts.Instance && name == source.Output.Lists[0] {
				var token string
				d.truncated = field("NextToken") != nil && field("NextToken").Decode(&token) == nil && token != ""
			}
			return d.add(field(name))
		}
	}
	return errNotADump
}

func (d *dump) addThing(source *facts.Source, e element) error {
	key, answer, err := source.Parse(d.policy, e)
	if err != nil {
		return err
	}
	if source == facts.Instance {
		if _, seen := d.answers[source][key]; seen {
			return nil
		}
		d.instances = append(d.instances, key)
	}
	d.answers[source][key] = answer
	return nil
}
