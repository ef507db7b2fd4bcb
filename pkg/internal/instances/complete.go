package instances

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

const (
	// maxNames is the limit for both group names and instance types.
	maxNames = 100
	// catalogAge is how long to keep what does not change: an instance type's
	// storage and a zone's ID.
	catalogAge = 24 * time.Hour
)

// complete adds what DescribeInstances does not tell. An instance for which any
// of it cannot be read becomes an error: a part would look like a removal.
func (c *Client) complete(ctx context.Context, results Results, groupAge time.Duration) {
	if c.readStorage {
		lookUp(ctx, results, &c.storage, catalogAge, "instance type", c.fetchStorage,
			func(i *plan.Instance) string { return i.Type },
			func(r *Result, storage string, _ time.Time) { r.Instance.Storage = storage })
	}
	if c.readZoneIDs {
		lookUp(ctx, results, &c.zoneIDs, catalogAge, "zone", c.fetchZoneIDs,
			func(i *plan.Instance) string {
				if i.ZoneID != "" {
					return ""
				}
				return i.Zone
			},
			func(r *Result, id string, _ time.Time) { r.Instance.ZoneID = id })
	}
	if c.readGroups {
		lookUp(ctx, results, &c.groups, groupAge, "Auto Scaling group", c.fetchGroupTags,
			(*plan.Instance).Group,
			func(r *Result, tags map[string]string, at time.Time) {
				r.Instance.GroupTags = tags
				if at.Before(r.At) {
					r.At = at
				}
			})
	}
}

// lookUp finds a V for each instance that has a name for it, from the memo or
// else from AWS.
func lookUp[V any](
	ctx context.Context, results Results, known *memo[V], maxAge time.Duration, what string,
	fetch func(ctx context.Context, names []string, found map[string]V) error,
	nameOf func(*plan.Instance) string, set func(r *Result, value V, at time.Time),
) {
	values := known.younger(maxAge)
	missing := sets.New[string]()
	for _, r := range results {
		if r.Err == nil {
			if name := nameOf(r.Instance); name != "" && values[name].at.IsZero() {
				missing.Insert(name)
			}
		}
	}

	var err error
	for names := range slices.Chunk(sets.List(missing), maxNames) {
		found := map[string]V{}
		err = fetch(ctx, names, found)
		maps.Copy(values, known.add(found))
		if err != nil {
			break
		}
	}

	for _, r := range results {
		if r.Err != nil {
			continue
		}
		name := nameOf(r.Instance)
		switch value, ok := values[name]; {
		case name == "":
		case ok:
			set(r, value.value, value.at)
		case err != nil:
			*r = Result{Err: err}
		default:
			*r = Result{Err: fmt.Errorf("AWS does not show the instance's %s %q", what, name)}
		}
	}
}

func (c *Client) fetchGroupTags(ctx context.Context, names []string, found map[string]map[string]string) error {
	return eachPage(func(token *string) (*string, error) {
		out, err := call(ctx, DescribeAutoScalingGroups, c.autoscaling.DescribeAutoScalingGroups,
			&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: names, MaxRecords: aws.Int32(maxNames), NextToken: token})
		if err != nil {
			return nil, err
		}
		for _, group := range out.AutoScalingGroups {
			tags := make(map[string]string, len(group.Tags))
			for _, tag := range group.Tags {
				tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
			found[aws.ToString(group.AutoScalingGroupName)] = tags
		}
		return out.NextToken, nil
	})
}

func (c *Client) fetchStorage(ctx context.Context, names []string, found map[string]string) error {
	in := &ec2.DescribeInstanceTypesInput{}
	for _, name := range names {
		in.InstanceTypes = append(in.InstanceTypes, ec2types.InstanceType(name))
	}
	return eachPage(func(token *string) (*string, error) {
		in.NextToken = token
		out, err := call(ctx, DescribeInstanceTypes, c.ec2.DescribeInstanceTypes, in)
		if err != nil {
			return nil, err
		}
		for i := range out.InstanceTypes {
			found[string(out.InstanceTypes[i].InstanceType)] = StorageOf(&out.InstanceTypes[i])
		}
		return out.NextToken, nil
	})
}

// fetchZoneIDs reads all of the region's zones, which are few.
func (c *Client) fetchZoneIDs(ctx context.Context, _ []string, found map[string]string) error {
	out, err := call(ctx, DescribeAvailabilityZones, c.ec2.DescribeAvailabilityZones, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return err
	}
	for _, zone := range out.AvailabilityZones {
		found[aws.ToString(zone.ZoneName)] = aws.ToString(zone.ZoneId)
	}
	return nil
}

// memo remembers values by name, with the time at which each was read.
type memo[V any] struct {
	mu     sync.Mutex
	values map[string]dated[V]
}

type dated[V any] struct {
	value V
	at    time.Time
}

// younger forgets the values that are maxAge old, and returns a copy of the rest.
func (m *memo[V]) younger(maxAge time.Duration) map[string]dated[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string]dated[V]{}
	}
	maps.DeleteFunc(m.values, func(_ string, v dated[V]) bool { return time.Since(v.at) >= maxAge })
	return maps.Clone(m.values)
}

// add remembers values that were just read, and returns them with their date.
func (m *memo[V]) add(found map[string]V) map[string]dated[V] {
	added, now := make(map[string]dated[V], len(found)), time.Now()
	for name, value := range found {
		added[name] = dated[V]{value: value, at: now}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(m.values, added)
	return added
}
