package facts

import (
	"context"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// table is the reader of a source whose things the SDK describes as a T.
type table[T any] struct {
	rows []row[T]
	// describe makes the call, and passes on each thing that AWS shows.
	describe func(ctx context.Context, client *awsapi.Client, keys []string, each func(*T)) error
	// convert returns the thing's key and answer. It is given the values of the facts that
	// the policy uses.
	convert func(p *policy.Policy, thing *T, facts values) (key string, answer Answer)
}

// row is one fact. Its value is "" for a thing that lacks the fact. A fact has no value
// function if convert deals with it, as with one that takes a key.
type row[T any] struct {
	spec  rules.FactSpec
	value func(*T) string
}

type spec = rules.FactSpec

// form compiles the expression that all of a fact's values match.
func form(expression string) *regexp.Regexp { return regexp.MustCompile("^(?:" + expression + ")$") }

var wholeNumber = form(`0|[1-9][0-9]*`)

// counted marks a fact as a whole number.
func counted(s spec) spec {
	s.Number, s.Form = true, wholeNumber
	return s
}

// withDoc describes the part that a second source has in a fact.
func withDoc(s spec, doc string) spec {
	s.Doc = doc
	return s
}

// decimal gives "0" for a number that AWS left out.
func decimal[N int32 | int64](n *N) string {
	if n == nil {
		return "0"
	}
	return strconv.FormatInt(int64(*n), 10)
}

func (t table[T]) Read(ctx context.Context, client *awsapi.Client, p *policy.Policy, keys []string) (Answers, error) {
	answers := Answers{}
	return answers, t.describe(ctx, client, keys, t.collect(p, answers))
}

func (t table[T]) Parse(p *policy.Policy, from Decoder) (string, Answer, error) {
	var thing T
	if err := from.Decode(&thing); err != nil {
		return "", nil, err
	}
	key, answer := t.answer(p, &thing)
	return key, answer, nil
}

func (t table[T]) collect(p *policy.Policy, answers Answers) func(*T) {
	var last Answer
	return func(thing *T) {
		key, answer := t.answer(p, thing)
		if answer == nil {
			return
		}
		// An answer that equals the one before shares its memory. That is so for nearly every instance's status.
		if !reflect.DeepEqual(answer, last) {
			last = answer
		}
		answers[key] = last
	}
}

func (t table[T]) answer(p *policy.Policy, thing *T) (string, Answer) {
	facts := values{}
	for _, row := range t.rows {
		if row.value == nil || !p.Uses(row.spec.Kind) {
			continue
		}
		if value := row.value(thing); value != "" {
			facts[row.spec.Kind] = awsapi.Intern(&value)
		}
	}
	return t.convert(p, thing, facts)
}

func (t table[T]) Specs() []rules.FactSpec {
	var specs []rules.FactSpec
	for _, row := range t.rows {
		specs = append(specs, row.spec)
	}
	return specs
}

func (t table[T]) kinds() []rules.FactKind {
	kinds := make([]rules.FactKind, len(t.rows))
	for i := range t.rows {
		kinds[i] = t.rows[i].spec.Kind
	}
	return kinds
}

// values is an answer that holds only facts.
type values map[rules.FactKind]string

func (v values) AddTo(instance *machine.Instance) { instance.Facts = merge(v, instance.Facts) }

// relatedTags is an answer that holds the tags of something that the instance belongs to,
// under the fact that names them.
type relatedTags map[rules.FactKind]map[string]string

func (r relatedTags) AddTo(instance *machine.Instance) { instance.Related = merge(r, instance.Related) }

// merge returns the entries of both maps, and changes neither. If the instance has nothing
// yet, it shares the answer's map with the other instances, which saves memory in a large fleet.
func merge[V string | map[string]string](answer, ofInstance map[rules.FactKind]V) map[rules.FactKind]V {
	if len(ofInstance) == 0 {
		return answer
	}
	merged := maps.Clone(answer)
	maps.Copy(merged, ofInstance)
	return merged
}

// markUnread says that an answer leaves a fact open.
func markUnread(instance *machine.Instance, kind rules.FactKind) {
	instance.Unread = slices.Concat(instance.Unread, []rules.Fact{{Kind: kind}})
}

// aroundUnknown is for a call that fails as a whole if AWS does not know one of its keys. It asks
// again without the keys that the error names. If that names none, it asks for each half.
func aroundUnknown(keys []string, call func(keys []string) error) error {
	err := call(keys)
	if awsapi.FailureOf(err) != awsapi.NotFound {
		return err
	}
	rest := slices.DeleteFunc(slices.Clone(keys), awsapi.NamedResources(err).Has)
	switch half := len(keys) / 2; {
	case len(rest) == 0 || len(keys) == 1:
		// An empty list would describe the whole account.
		return nil
	case len(rest) < len(keys):
		return aroundUnknown(rest, call)
	default:
		if err := aroundUnknown(keys[:half], call); err != nil {
			return err
		}
		return aroundUnknown(keys[half:], call)
	}
}
