package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// showGate plans a rename of the label for a Node's team, while a pod selects the old name.
func (d demo) showGate(ctx context.Context, instance fakeaws.Instance) error {
	const oldName, newName = ns + "team", ns + "owner"
	pods := d.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	runOn := func(label string) error {
		pod := harness.PodFor("shop", map[string]string{label: "web"})
		pod.Spec.NodeName = instance.PrivateDNSName
		_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		return err
	}
	rename := []string{"--node-labeler-denied-prefixes=" + oldName, "--node-labeler-approved-changes=" + oldName + "-"}

	heading("The label " + oldName + " is being renamed, and one Node has the new name too. A pod still selects the old one")
	d.aws.Tag(instance.ID, fakeaws.Tags{newName: "web"})
	if err := runOn(oldName); err != nil {
		return err
	}
	err := harness.Poll(ctx, timeout, func() error {
		node, err := d.cluster.Client.CoreV1().Nodes().Get(ctx, instance.PrivateDNSName, metav1.GetOptions{})
		if err == nil && node.Labels[newName] == "" {
			return errors.New("the Node lacks the new label")
		}
		return err
	})
	if err != nil {
		return err
	}
	heading("kubectl node-labeler plan --check stops the change that would drop the old name")
	if err := d.showCheck(ctx, rename, 2); err != nil {
		return err
	}

	heading("Once the pod has moved to the new name, the same change passes")
	if err := pods.Delete(ctx, "shop", *metav1.NewDeleteOptions(0)); err != nil {
		return err
	}
	if err := runOn(newName); err != nil {
		return err
	}
	return d.showCheck(ctx, rename, 0)
}

// showCheck plans the running policy with more flags, and expects this exit code.
func (d demo) showCheck(ctx context.Context, more []string, want int) error {
	environment := append(fakeaws.Env(d.aws.URL()), "KUBECONFIG="+d.cluster.Kubeconfig)
	cmd := harness.Command(ctx, d.cluster.Dir, environment, d.plugin, slices.Concat([]string{"plan", "--check", "--changes"}, d.policyFlags, more)...)
	out, err := cmd.CombinedOutput()
	fmt.Print(string(out))
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return err
	}
	if code := cmd.ProcessState.ExitCode(); code != want {
		return fmt.Errorf("plan --check exited with %d, and not with %d", code, want)
	}
	return nil
}
