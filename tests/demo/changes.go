package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func (d demo) showMistake(ctx context.Context) error {
	const mistake = "k8s.io/cluster-autoscaler/node-template/taint/oops"
	heading("By mistake, a taint is tagged on the group of all three. The limit stops it after one Node")
	d.aws.Tag(group, fakeaws.Tags{mistake: ":NoSchedule"})
	if err := d.showStatus(ctx, "2 paused"); err != nil {
		return err
	}
	heading("The tag is deleted again, which repairs that Node and ends the pause")
	d.aws.Untag(group, mistake)
	if err := d.waitForChanges(ctx, 2); err != nil {
		return err
	}
	return d.kubectl(ctx, "get", "events", "--field-selector=reason=NodeChanged", "--output=custom-columns=NODE:.involvedObject.name,CHANGE:.message")
}

func (d demo) showRetirement(ctx context.Context, instance fakeaws.Instance) error {
	showTaintsAfter := func(changes int) error {
		if err := d.waitForChanges(ctx, changes); err != nil {
			return err
		}
		return d.kubectl(ctx, "get", "nodes", "--output=custom-columns=NODE:.metadata.name,TAINTS:.spec.taints[*].key,VALUES:.spec.taints[*].value")
	}
	heading("AWS schedules " + instance.ID + " for retirement, and its Node is marked so that no new pod lands there")
	d.aws.Schedule(instance.ID, "instance-retirement", time.Now().Add(14*24*time.Hour))
	if err := showTaintsAfter(3); err != nil {
		return err
	}
	heading("AWS cancels the event, and the mark goes")
	d.aws.CancelEvents(instance.ID)
	return showTaintsAfter(4)
}

// waitForChanges waits until running Nodes have been changed that often.
func (d demo) waitForChanges(ctx context.Context, n int) error {
	return harness.Poll(ctx, timeout, func() error {
		events, err := d.cluster.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "reason=NodeChanged"})
		if err != nil {
			return err
		}
		if len(events.Items) < n {
			return fmt.Errorf("%d of %d changes have been made", len(events.Items), n)
		}
		return nil
	})
}
