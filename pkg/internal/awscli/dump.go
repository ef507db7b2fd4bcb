// Package awscli reads the saved output of the AWS CLI, so that the plugin can plan without
// credentials.
package awscli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

var errNotADump = errors.New("this is not the output of aws ec2 describe-instances; save that with --output json or yaml")

// Dump is what a set of files from the AWS CLI says.
type Dump struct {
	policy  *policy.Policy
	Answers map[*facts.Source]facts.Answers
	// Nodes has the Node that each instance would register, in the order of the files.
	Nodes []*v1.Node
	// Truncated is set if a file's last page points to a further one.
	Truncated bool
	// seen has the sources whose output was among the files, even if it was empty.
	seen sets.Set[*facts.Source]
	// things counts what has been taken from the files.
	things int
	// addKubernetes takes the JSON of an object that kubectl has printed.
	addKubernetes func([]byte) error
}

// NewDump returns an empty Dump that keeps the facts which the policy uses. It hands on the JSON of
// each Kubernetes object in the files.
func NewDump(p *policy.Policy, addKubernetes func([]byte) error) *Dump {
	d := &Dump{policy: p, addKubernetes: addKubernetes, Answers: map[*facts.Source]facts.Answers{}, seen: sets.New[*facts.Source]()}
	for _, source := range facts.All {
		d.Answers[source] = facts.Answers{}
	}
	return d
}

// LacksInstances reports whether the files had the output of other commands only.
func (d *Dump) LacksInstances() bool {
	return d.seen.Len() > 0 && !d.seen.Has(facts.Instance)
}

// Add adds one file, which may hold several pages.
func (d *Dump) Add(r io.Reader) error {
	return eachDocument(r, func(e element) error { return d.add(e, nil) })
}

// add takes a whole answer or any part of one, since --query can cut an answer
// down to a list of its parts. from is nil unless the element is in a source's list.
func (d *Dump) add(e element, from *facts.Source) error {
	if d.things > maxThings {
		return errTooManyThings
	}
	items, fields, err := e.children()
	if err != nil {
		return err
	}
	data, isJSON := e.(jsonElement)
	switch {
	case fields == nil:
	case from != nil || fields.get("apiVersion") == nil:
		return d.addObject(fields, from)
	case !isJSON:
		return errors.New("this is a Kubernetes object in YAML; save it with kubectl get -o json")
	case fields.get("items") != nil:
		return d.addList(fields)
	default:
		if err := checkJSON(data, maxObjectValues); err != nil {
			return fmt.Errorf("a Kubernetes object is too large: %w", err)
		}
		d.things++
		return d.addKubernetes(data)
	}
	for _, item := range items {
		if err := d.add(item, from); err != nil {
			return err
		}
	}
	return nil
}

// addList takes a list of Kubernetes objects.
func (d *Dump) addList(list object) error {
	if kind := list.text("kind"); kind != "List" {
		return fmt.Errorf("this is a %s as the API server sends it, whose items name no kind; save it with kubectl get -o json, without --raw", kind)
	}
	var metadata metav1.ListMeta
	if field := list.get("metadata"); field != nil {
		if err := field.Decode(&metadata); err != nil {
			return err
		}
	}
	if metadata.Continue != "" {
		return errors.New("the list is only one page of several; save all of it with kubectl get -o json")
	}
	return d.add(list.get("items"), nil)
}

func (d *Dump) addObject(o object, from *facts.Source) error {
	if from == nil {
		from = likeliestSource(o)
	}
	if from != nil && o.get(from.Output.KeyField) != nil {
		d.seen.Insert(from)
		d.things++
		return d.addThing(from, o)
	}
	for _, source := range facts.All {
		for i, name := range source.Output.Lists {
			if o.get(name) == nil {
				continue
			}
			d.seen.Insert(source)
			if source == facts.Instance && i == 0 {
				d.Truncated = o.text("NextToken") != ""
			}
			return d.add(o.get(name), source)
		}
	}
	return errNotADump
}

// likeliestSource is for a thing that a --query has taken out of its list. Several sources can
// have a key of the same name, so it returns the one that has the most fields in common with it.
func likeliestSource(o object) (likeliest *facts.Source) {
	most := -1
	for _, source := range facts.All {
		if shared := len(o.only(source.Output.Fields...)); o.get(source.Output.KeyField) != nil && shared > most {
			likeliest, most = source, shared
		}
	}
	return likeliest
}

func (d *Dump) addThing(source *facts.Source, o object) error {
	// Only the state's name matters, and a --query often flattens it to just that.
	if state := o.get("State"); state != nil {
		if _, fields, err := state.children(); err == nil && fields != nil {
			if state = fields.get("Name"); state == nil {
				return errors.New("State.Name is missing or null, and the AWS CLI always writes it")
			}
		}
		o["state"] = state.under("name")
	}
	key, answer, err := source.Parse(d.policy, o.only(source.Output.FieldsUsedBy(d.policy)...))
	if err != nil {
		return err
	}
	if source == facts.Instance {
		if _, seen := d.Answers[source][key]; seen {
			return nil
		}
		d.Nodes = append(d.Nodes, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(o.text("PrivateDnsName"), key)}, Spec: v1.NodeSpec{ProviderID: key}})
	}
	d.Answers[source][key] = answer
	return nil
}
