package instances

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// ReadOnce reads the instances without a Store, for the plugin. It stops at the first call
// that fails, unless that call holds no Node. If AWS does not show something that
// an instance's plan needs, its Snapshot has Err and no reads.
func ReadOnce(ctx context.Context, client *awsapi.Client, p *policy.Policy, ids []machine.InstanceID, progress func(what string, done, total int)) (map[machine.InstanceID]Snapshot, error) {
	return readMissing(ctx, client, p, facts.UsedBy(p), map[*facts.Source]facts.Answers{}, ids, progress)
}

// ReadForecast is ReadOnce for instances that have not been launched. It reads only
// what they would share with others, such as their subnets and types.
func ReadForecast(ctx context.Context, client *awsapi.Client, p *policy.Policy, forecast facts.Answers, progress func(what string, done, total int)) (map[machine.InstanceID]Snapshot, error) {
	var ids []machine.InstanceID
	for id := range forecast {
		ids = append(ids, machine.InstanceID(id))
	}
	holding := slices.DeleteFunc(facts.UsedBy(p), func(source *facts.Source) bool { return !source.Holds(p) })
	return readMissing(ctx, client, p, holding, map[*facts.Source]facts.Answers{facts.Instance: forecast}, ids, progress)
}

func readMissing(ctx context.Context, client *awsapi.Client, p *policy.Policy, sources []*facts.Source, answers map[*facts.Source]facts.Answers, ids []machine.InstanceID, progress func(string, int, int)) (map[machine.InstanceID]Snapshot, error) {
	snapshots := make(map[machine.InstanceID]Snapshot, len(ids))
	failures := map[*facts.Source]error{}
	lookUp := func(source *facts.Source, key string) facts.Answer { return answers[source][key] }

	for i, source := range sources {
		if answers[source] != nil {
			continue
		}
		keys := sets.New[string]()
		for _, id := range ids {
			instance, _ := facts.Assemble(p, sources[:i], id, lookUp)
			keys.Insert(source.KeyOf(p, instance))
		}
		answers[source] = facts.Answers{}
		done := 0
		for batch := range slices.Chunk(sets.List(keys.Delete("")), source.PerCall) {
			progress("Reading each "+source.Name, done, keys.Len())
			done += len(batch)
			found, err := source.Read(ctx, client, p, batch)
			if err != nil && source.Holds(p) {
				return nil, err
			}
			if failures[source] = err; err != nil {
				break
			}
			for _, key := range batch {
				answers[source][key] = source.IfUnknown
			}
			maps.Copy(answers[source], found)
		}
	}
	for _, id := range ids {
		var snapshot Snapshot
		instance, complete := facts.Assemble(p, sources, id, func(source *facts.Source, key string) facts.Answer {
			switch err := (&ReadError{Source: source, Key: key, Region: client.Region, Err: cmp.Or(failures[source], source.NotShown)}); {
			case answers[source][key] != nil:
			case source.Holds(p):
				snapshot.Err = err
			default:
				snapshot.Gaps = append(snapshot.Gaps, err)
			}
			return answers[source][key]
		})
		switch {
		case !complete:
		case instance.AwaitsTags(time.Now()):
			snapshot.Err = &ReadError{Source: facts.Instance, Key: string(id), Region: client.Region, Err: errNoTagsYet}
		default:
			snapshot.Current = instance
		}
		snapshots[id] = snapshot
	}
	return snapshots, nil
}
