package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// nowhere is an AWS endpoint for programs that must stop before they call one.
var nowhere = fakeaws.Env("http://127.0.0.1:1")

// helpByFlag returns each flag's part of --help: its type, text and default.
func helpByFlag(t *testing.T, binary string) map[string]string {
	flagLine := regexp.MustCompile(`^\s+(?:-\w, )?--([\w-]+)`)
	help, name := map[string]string{}, ""
	for line := range strings.Lines(run(t, nowhere, "", binary, "--help").ok(t)) {
		if match := flagLine.FindStringSubmatch(line); match != nil {
			name = match[1]
		} else if !strings.HasPrefix(line, " ") {
			name = ""
		}
		if name != "" {
			help[name] += strings.Join(strings.Fields(line), " ") + "\n"
		}
	}
	return help
}

func TestFlagsAndControllersAreThoseOfTheStockCommand(t *testing.T) {
	skipIfQuick(t)
	t.Parallel()
	stock, ours := helpByFlag(t, stockBinary), helpByFlag(t, managerBinary)
	if len(stock) < 50 {
		t.Fatalf("found only %d stock flags", len(stock))
	}
	contains(t, stock["controllers"], "cloud-node-controller", "tagging")
	contains(t, ours["controllers"], "Disabled-by-default controllers: instance-tagger, node-labeler, tagging")

	maps.DeleteFunc(ours, func(name, _ string) bool {
		return strings.HasPrefix(name, "node-labeler-") || strings.HasPrefix(name, "instance-tagger-")
	})
	ours["controllers"] = strings.ReplaceAll(ours["controllers"], "instance-tagger, node-labeler, ", "")
	ours["webhooks"] = strings.ReplaceAll(ours["webhooks"], " node-labeler", "")
	ours["feature-gates"] = regexp.MustCompile(`(NodeLabeler|InstanceTagger)=true\|false \(ALPHA - default=false\)\n`).ReplaceAllString(ours["feature-gates"], "")
	if diff := cmp.Diff(stock, ours); diff != "" {
		t.Errorf("apart from our additions, the flags differ (-stock +ours):\n%s", diff)
	}
}

func TestWithOurControllersOffANodeEndsUpAsUnderStock(t *testing.T) {
	e := newEnv(t)
	started := regexp.MustCompile(`Started "[\w-]+"`)
	var labels []map[string]string
	var controllers [][]string
	for _, binary := range []string{stockBinary, managerBinary} {
		m := e.start(binary, harness.StockFlags()...)
		name := e.join(e.launch(tags{ns + "team": "web"}), harness.Uninitialized)
		e.eventually(name, open)
		node := e.get(name)
		delete(node.Labels, "kubernetes.io/hostname")
		labels, controllers = append(labels, node.Labels), append(controllers, slices.Sorted(slices.Values(started.FindAllString(m.Log(), -1))))
		m.Kill()
	}
	if diff := cmp.Diff(labels[0], labels[1]) + cmp.Diff(controllers[0], controllers[1]); diff != "" {
		t.Errorf("-stock +ours:\n%s", diff)
	}
	if calls := e.aws.OurCalls(); len(calls) > 0 {
		t.Errorf("the labeler called AWS: %v", calls)
	}
}

func TestStockTaggingWorksBesideTheLabeler(t *testing.T) {
	e := newEnv(t)
	e.inProcess("--controllers=tagging", "--tags=owner=platform", "--resources=instance")
	instance := e.launch(tags{ns + "team": "web"})
	e.opensWith(e.join(instance, harness.Uninitialized), label(ns+"team", "web"))
	e.waitTags(instance.ID, tags{"owner": "platform"})
}

func TestBadFlagStopsStartUpWithOneLine(t *testing.T) {
	t.Parallel()
	tagger := []string{"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true"}
	for want, flags := range map[string][]string{
		"--feature-gates=NodeLabeler=true":                      harness.StockFlags("--controllers=*,node-labeler"),
		"--feature-gates=InstanceTagger=true":                   {"--controllers=instance-tagger"},
		"a bare *":                                              harness.StandaloneFlags("--node-labeler-allowed-prefixes=*"),
		"only protected keys":                                   harness.StandaloneFlags("--node-labeler-allowed-prefixes=" + role + "master"),
		"write aws:x=NAME":                                      harness.StandaloneFlags("--node-labeler-import-tags=aws:x"),
		"must not be negative":                                  harness.StandaloneFlags("--node-labeler-startup-timeout=-1s"),
		`invalid argument "soon"`:                               harness.StandaloneFlags("--node-labeler-resync-period=soon"),
		"unknown flag: --node-labeller":                         {"--node-labeller"},
		"not in the list of known controllers":                  {"--cloud-provider=aws", "--controllers=node-labeller"},
		"no such file":                                          harness.StandaloneFlags("--node-labeler-config=missing.yaml"),
		`did you mean "rules"?`:                                 harness.StandaloneFlags(policyFlag(t, "rule: []")),
		"reading the cloud config":                              harness.StandaloneFlags("--cloud-config=missing.conf"),
		"halt it":                                               harness.StandaloneFlags("--leader-elect-resource-name=cloud-controller-manager"),
		"nothing would lift the hold":                           harness.StockFlags("--webhooks=node-labeler"),
		"--webhook-secure-port=0":                               harness.StandaloneFlags("--webhooks=node-labeler", "--webhook-secure-port=0"),
		"has nothing to write":                                  append([]string{clusterID}, tagger...),
		"the cluster ID is missing":                             append([]string{"--instance-tagger-labels=team"}, tagger...),
		"set --node-labeler-cluster-id (nodeLabeler.clusterID)": harness.StandaloneFlags("--node-labeler-cluster-id= "),
		"none of policy, webhook and none":                      harness.StandaloneFlags("--node-labeler-hold=true"),
		"cannot serve /readyz":                                  harness.StandaloneFlags("--node-labeler-hold=policy", "--webhook-secure-port=0"),
		"--node-labeler-hold=policy needs":                      append([]string{clusterID, "--instance-tagger-labels=team", "--node-labeler-hold=policy"}, tagger...),
		"--of-a-later-minor; this build is for Kubernetes 1.":   {"--of-a-later-minor"},
		"OfALaterMinor; this build is for Kubernetes 1.":        {"--feature-gates=OfALaterMinor=true"},
		`tag "Name" is reserved`:                                append([]string{clusterID, "--instance-tagger-labels=team=Name"}, tagger...),
		`also reads tag "Team"`:                                 append([]string{clusterID, "--instance-tagger-labels=team=Team", "--node-labeler-import-tags=Team"}, tagger...),
	} {
		t.Run(want, func(t *testing.T) {
			run(t, nowhere, "", managerBinary, append(flags, "--secure-port=0", "--webhook-bind-address=127.0.0.1")...).oneLineError(t, want)
		})
	}
}
