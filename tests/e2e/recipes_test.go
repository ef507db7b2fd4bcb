package e2e

import (
	"regexp"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const eniConfig = "k8s.amazonaws.com/eniConfig"

func (e *env) joinNew(instance fakeaws.Instance) string {
	e.Helper()
	return e.join(e.aws.Launch(instance), harness.Uninitialized)
}

func TestRecipeENIConfig(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("eniconfig"))
	e.opensWith(e.joinNew(fakeaws.Instance{Zone: "us-east-1a"}), label(eniConfig, "eni-config-us-east-1a"))
	e.opensWith(e.joinNew(fakeaws.Instance{Zone: "us-east-1b"}), label(eniConfig, "eni-config-us-east-1b"))
	e.opensWith(e.joinNew(fakeaws.Instance{Subnet: "subnet-0bbbbbbbbbbbbbbbb"}), label(eniConfig, "eni-config-subnet-0bbbbbbbbbbbbbbbb"))
}

func TestRecipeStorage(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("storage"))
	for _, instanceType := range [][2]string{{"m5.large", "ebs"}, {"m5d.large", "instance-store"}, {"m5d.large", "instance-store"}} {
		e.opensWith(e.joinNew(fakeaws.Instance{Type: instanceType[0], Group: "mixed"}), label("storage", instanceType[1]))
	}
	if calls := e.aws.OurCalls("DescribeInstanceTypes", "DescribeAutoScalingGroups"); len(calls) != 2 {
		t.Errorf("want one call for each type and none for the group, got %v", calls)
	}
}

func TestRecipeRoles(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("roles"))
	web := e.joinNew(fakeaws.Instance{Tags: tags{"eks:nodegroup-name": "web"}})
	master := e.joinNew(fakeaws.Instance{Tags: tags{"eks:nodegroup-name": "master"}})
	groupless := e.joinNew(fakeaws.Instance{})
	e.waitEvent(master, "TagBlocked", role+"master")
	for name, want := range map[string]string{web: "web", master: "<none>", groupless: "<none>"} {
		e.eventually(name, open)
		if table := e.kubectl("", "get", "node", name); !regexp.MustCompile(name + ` +Ready +` + want + ` `).MatchString(table) {
			t.Errorf("want the role %s in:\n%s", want, table)
		}
	}
	e.hasEvents(groupless)
}

func TestRecipeIsolation(t *testing.T) {
	e := newEnv(t)
	e.schedule()
	e.inProcess(recipeFlag("isolation"))
	e.createPod(harness.PodFor("other", nil))
	e.createPod(harness.PodFor("payments", map[string]string{pciLabel: "true"}, v1.Toleration{Key: pciLabel, Value: "true"}))
	pci := e.joinNew(fakeaws.Instance{Tags: tags{"Compliance": "pci"}})
	e.opensWith(pci, label(pciLabel, "true"), taints(pciLabel+"=true:NoSchedule"))
	e.waitPlaced("payments", pci)
	e.waitPlaced("other", e.joinNew(fakeaws.Instance{}))
}

func TestRecipeAutoscaler(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("autoscaler"))
	e.aws.Tag("gpu", tags{
		caLabel + "accelerator": "a10g", caLabel + role + "gpu": "", caTaint + "nvidia.com/gpu": "true:NO_SCHEDULE",
		caLabel + "topology.kubernetes.io/zone": "us-east-1a", "k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/gpu": "1",
	})
	name := e.joinNew(fakeaws.Instance{Group: "gpu"})
	e.opensWith(name, label("accelerator", "a10g"), label(role+"gpu", ""), taints("nvidia.com/gpu=true:NoSchedule"))
	e.eventually(name, hasAddresses)
	e.hasEvents(name)
}

func TestRecipeSpot(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("spot"))
	e.opensWith(e.joinNew(fakeaws.Instance{Lifecycle: "spot"}), taints("example.com/spot=true:PreferNoSchedule"))
	e.opensWith(e.joinNew(fakeaws.Instance{}), taints())
}

func TestRecipeCostByType(t *testing.T) {
	e := newEnv(t)
	e.start(managerBinary, harness.StockFlags("--controllers=*,instance-tagger", "--feature-gates=InstanceTagger=true", recipeFlag("cost-by-type"))...)
	instance := e.aws.Launch(fakeaws.Instance{Type: "m7g.large", Arch: "arm64", Tags: webInstance.Tags})
	name := e.join(instance, harness.Uninitialized)
	e.waitTags(instance.ID, tags{"Architecture": "arm64", "InstanceType": "m7g.large"})
	e.now(name, noLabel(ns+"team"))
}
