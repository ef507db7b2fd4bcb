//go:build moto

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// waitTagged waits until the resources of these types, and no others, have the tag.
func (a motoAccount) waitTagged(key, value string, types ...string) {
	a.Helper()
	a.until(func() error {
		got := strings.Fields(a.cli(fmt.Sprintf("ec2 describe-tags --output text --query Tags[].ResourceType --filters Name=key,Values=%s Name=value,Values=%s", key, value)))
		if slices.Sort(got); !slices.Equal(got, types) {
			return fmt.Errorf("%s=%s is on %q, want %q", key, value, got, types)
		}
		return nil
	})
}

func TestAgainstMotoCostRecipes(t *testing.T) {
	a := newFullEnv(t).startMoto()
	a.schedule()
	instance := a.launchInNodegroup(a.subnets()[0], "Team=ML,billing:code=7,Secret=x")
	pod := a.install(costByNodegroup(t))
	flags := slices.DeleteFunc(pod.Spec.Containers[0].Args, func(arg string) bool { return !strings.HasPrefix(arg, "--instance-tagger-") })
	m := a.serve(managerBinary, fakeaws.Env(a.endpoint), harness.StandaloneFlags(append(flags,
		"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", clusterID, fastResync, recipeFlag("cost-by-job"))...)...)
	a.must(m.WaitUntilLeading(t.Context()))
	a.join(instance, harness.Startup)
	a.runJob("genome-42")
	for key, value := range (tags{"Team": "ML", "billing:code": "7", "BatchJob": "genome-42"}) {
		a.waitTagged(key, value, "instance", "volume")
	}
	a.waitTagged("Secret", "*")

	m.Kill()
	a.plugin("cleanup", "--tags", "--confirm").ok(t)
	for _, key := range []string{"Team", "billing:code", "BatchJob"} {
		a.waitTagged(key, "*")
	}
}
