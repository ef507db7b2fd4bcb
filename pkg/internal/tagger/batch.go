package tagger

import (
	"errors"
	"maps"
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
)

const (
	// probes is how many resources must refuse a tag before the rest of a large batch is
	// presumed to refuse it too.
	probes = 3
	// searchBudget bounds the calls that one batch spends on finding the resources that fail
	// it. The resources that are left over are retried later.
	searchBudget = 48
)

var errOverBudget = errors.New("too many resources of one batch failed")

// presumedError is a refusal that EC2 gave for other resources of the batch. This resource
// was not tried by itself, so it is retried sooner.
type presumedError struct{ error }

func (e presumedError) Unwrap() error { return e.error }

type writeFunc func(ids []string, tags map[string]string) error

// batch writes the same tags to many resources. EC2 fails a whole call for one
// bad resource or tag, so batch finds which it was, in few calls.
type batch struct {
	call writeFunc
	// halt is the error that ended all calls: throttling or an outage.
	halt   error
	budget int
	// failures has the error of each tag that was not written, by resource and key.
	failures map[string]map[string]error
}

func newBatch(call writeFunc, halt error) *batch {
	return &batch{call: call, halt: halt, budget: searchBudget, failures: map[string]map[string]error{}}
}

func (b *batch) write(ids []string, tags map[string]string) {
	ids, err := b.try(ids, tags)
	if err == nil {
		return
	}
	if len(ids) == 1 {
		b.blame(ids[0], tags, err)
		return
	}
	if awsapi.IsRefusal(err) {
		ids, tags = b.probe(ids, tags)
	}
	b.halve(ids, tags)
}

// try makes the call, and repeats it without the resources that EC2 names as missing. If
// some resource or tag is at fault, try returns the error and the resources that are left.
// Any other error halts the batch.
func (b *batch) try(ids []string, tags map[string]string) ([]string, error) {
	for len(ids) > 0 && len(tags) > 0 {
		if b.halt != nil {
			b.fail(ids, tags, b.halt)
			break
		}
		err := b.call(ids, tags)
		notFound := awsapi.FailureOf(err) == awsapi.NotFound
		named := awsapi.NamedResources(err)
		switch {
		case err == nil:
			return nil, nil
		case notFound && slices.ContainsFunc(ids, named.Has) && b.budget > 0:
			b.budget--
			b.fail(slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !named.Has(id) }), tags, err)
			ids = slices.DeleteFunc(slices.Clone(ids), named.Has)
		case notFound || awsapi.IsRefusal(err):
			return ids, err
		default:
			b.halt = err
		}
	}
	return nil, nil
}

// probe tells a bad tag from a bad resource by writing to a few resources
// alone. Halving would need a call for each one if the tag were at fault. It
// returns what is left to write.
func (b *batch) probe(ids []string, tags map[string]string) ([]string, map[string]string) {
	ids = slices.Clone(ids)
	suspects := map[string]error{}
	for n := 0; n < probes && len(ids) > 0; n++ {
		i := n * (len(ids) - 1) / (probes - 1)
		id := ids[i]
		ids = slices.Delete(ids, i, i+1)
		b.write([]string{id}, tags)

		if n == 0 {
			maps.Copy(suspects, b.failures[id])
		}
		maps.DeleteFunc(suspects, func(key string, _ error) bool { return !awsapi.IsRefusal(b.failures[id][key]) })
		if len(suspects) == 0 {
			return ids, tags
		}
	}

	// The probes may have hit the only bad resources, or halving may be cheap enough.
	ids, err := b.try(ids, tags)
	if err == nil || 2*len(ids)*len(tags) <= searchBudget {
		return ids, tags
	}
	tags = maps.Clone(tags)
	for key, err := range suspects {
		b.fail(ids, map[string]string{key: tags[key]}, presumedError{err})
		delete(tags, key)
	}
	return ids, tags
}

func (b *batch) halve(ids []string, tags map[string]string) {
	if b.budget <= 0 {
		b.fail(ids, tags, errOverBudget)
		return
	}
	b.budget--
	switch ids, err := b.try(ids, tags); {
	case err == nil:
	case len(ids) == 1:
		b.blame(ids[0], tags, err)
	default:
		b.halve(ids[:len(ids)/2], tags)
		b.halve(ids[len(ids)/2:], tags)
	}
}

// blame finds which of the tags one resource refuses, and writes the others.
func (b *batch) blame(id string, tags map[string]string, err error) {
	if len(tags) == 1 || !awsapi.IsRefusal(err) {
		b.fail([]string{id}, tags, err)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		b.write([]string{id}, map[string]string{key: tags[key]})
	}
}

func (b *batch) fail(ids []string, tags map[string]string, err error) {
	for _, id := range ids {
		if b.failures[id] == nil {
			b.failures[id] = map[string]error{}
		}
		for key := range tags {
			b.failures[id][key] = err
		}
	}
}
