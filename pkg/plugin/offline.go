package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// readOffline gives each instance in the files the Node that it would register.
func readOffline(cmd *cobra.Command, p *policy.Policy, files []string) ([]subject, error) {
	d := newDump()
	for _, file := range files {
		if err := readDumpFile(cmd, d, file); err != nil {
			return nil, err
		}
	}
	if d.truncated {
		note(cmd, "warning: the input ends with a NextToken, so it lacks some instances")
	}

	var subjects []subject
	seen, lacking := sets.New[string](), sets.New[string]()
	for i := range d.instances {
		described := &d.instances[i]
		id := aws.ToString(described.InstanceId)
		if seen.Has(id) {
			continue
		}
		seen.Insert(id)
		s := subject{
			node:     &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(aws.ToString(described.PrivateDnsName), id)}, Spec: v1.NodeSpec{ProviderID: id}},
			instance: instances.FromEC2(described),
		}
		if s.instance == nil {
			s.unknown = errors.New("the instance is terminated, or not running yet")
		} else {
			lacking.Insert(d.complete(p, s.instance)...)
		}
		subjects = append(subjects, s)
	}
	for _, command := range sets.List(lacking) {
		note(cmd, fmt.Sprintf("warning: the plan is incomplete; add the output of %q with another -f", command))
	}
	return subjects, nil
}

func readDumpFile(cmd *cobra.Command, d *dump, path string) error {
	in, name := cmd.InOrStdin(), "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in, name = file, path
	}
	if err := d.read(in); err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	return nil
}

// complete adds what the policy uses beyond describe-instances, and returns the
// commands whose output it lacks for that.
func (d *dump) complete(p *policy.Policy, instance *plan.Instance) (lacking []string) {
	if group := instance.Group(); p.GroupTags && group != "" {
		if instance.GroupTags = d.groups[group]; instance.GroupTags == nil {
			lacking = append(lacking, "aws autoscaling describe-auto-scaling-groups")
		}
	}
	if info := d.types[instance.Type]; info != nil {
		instance.Storage = instances.StorageOf(info)
	} else if p.Uses(policy.FactStorage) {
		lacking = append(lacking, "aws ec2 describe-instance-types")
	}
	if instance.ZoneID = cmp.Or(instance.ZoneID, d.zoneIDs[instance.Zone]); instance.ZoneID == "" && p.Uses(policy.FactZoneID) {
		lacking = append(lacking, "aws ec2 describe-availability-zones")
	}
	return lacking
}
