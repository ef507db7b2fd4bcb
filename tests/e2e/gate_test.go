package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// gate is a cluster of 20 Nodes, whose labeler is deployed by starting it with another policy.
type gate struct {
	site
	manager     *harness.Manager
	deployments int
}

const teamRule = `{labels: {team: "${tag:Team}"}}`

func newGate(t *testing.T, e *env) *gate {
	g := &gate{site: site{env: e}}
	g.deploy(gateFlags(t, teamRule))
	for i := range fleetSize {
		instances, nodes := g.fleet(1, fakeaws.Instance{Tags: tags{"Team": "web", "Place": fmt.Sprint(i)}}, harness.Startup)
		g.instances, g.nodes = append(g.instances, instances...), append(g.nodes, nodes...)
	}
	g.joinAll(g.nodes, label("team", "web"))
	g.plugin("status", "--wait=1m").ok(t)
	return g
}

func gateFlags(t *testing.T, rules string, more ...string) []string {
	return append([]string{clusterID, policyFlag(t, "rules: ["+rules+"]")}, more...)
}

// deploy returns once the status is the new leader's.
func (g *gate) deploy(flags []string) {
	g.Helper()
	if g.manager != nil {
		g.manager.Kill()
	}
	// Any flag that shows in the status will do to tell the leaders apart.
	g.deployments++
	mark := fmt.Sprintf("deployment-%d-", g.deployments)
	g.manager = g.standalone(append(slices.Clone(flags), "--node-labeler-resync-period=1s", "--node-labeler-approved-changes="+mark)...)
	g.until(func() error {
		if out := g.plugin("status", "--output=json"); !strings.Contains(out.stdout, mark) {
			return fmt.Errorf("the status is still the last leader's: %+v", out)
		}
		return nil
	})
}

func (g *gate) check(flags []string, more ...string) output {
	return g.plugin(slices.Concat([]string{"plan", "--check", "--changes"}, flags, more)...)
}

func TestPlanKnowsWhetherTheLabelerWillPause(t *testing.T) {
	g := newGate(t, newEnv(t))
	taint := func(places string) string {
		return teamRule + `, {match: {"tag:Place": [` + places + `]}, taints: [{key: spot, effect: NoSchedule}]}`
	}
	for _, step := range []struct {
		name, rules, says string
		pauses            bool
	}{
		{name: "a new label", rules: teamRule + ", {labels: {a: b}}"},
		{name: "its revert", rules: teamRule},
		{name: "a taint on one Node", rules: taint(`"0"`), says: "allows 2."},
		{name: "a taint on two more", rules: taint(`"0", "1", "2"`), says: "Earlier changes have used 1.", pauses: true},
		{name: "the revert of both", rules: teamRule},
		{name: "a typo", rules: `{labels: {team: "${tag:team}"}}`, says: `the instance has no tag:team, but it has "tag:Team"`, pauses: true},
		{name: "the revert of the typo", rules: teamRule},
	} {
		flags := gateFlags(t, step.rules)
		planned := g.check(flags)
		contains(t, planned.stderr, step.says)
		g.deploy(flags)
		deployed := g.plugin("status", "--wait=1m")
		if paused := strings.Contains(deployed.stderr, "is paused"); paused != step.pauses || (planned.code == 2) != paused || (deployed.code == 1) != paused {
			t.Fatalf("%s: plan gave %+v, and status then %+v", step.name, planned, deployed)
		}
	}
}

const workloads = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: default}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {nodeSelector: {team: web}, containers: [{name: main, image: never-pulled}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: team, operator: In, values: [web]}]}]}}
`

func TestCheckStopsARenameThatHurtsWorkloads(t *testing.T) {
	g := newGate(t, newPrivateEnv(t))
	g.kubectl(workloads, "apply", "--filename=-")
	pod := harness.PodFor("shop", map[string]string{"team": "web"})
	pod.Spec.NodeName = g.nodes[0].Name
	g.createPod(pod)
	rename := gateFlags(t, `{labels: {owner: "${tag:Team}"}}`, "--node-labeler-approved-changes=team-")
	expect := func(out output, code int, texts ...string) {
		t.Helper()
		if contains(t, out.stdout+out.stderr, texts...); out.code != code {
			t.Errorf("want exit code %d, got %+v", code, out)
		}
	}
	hurt := []string{
		"The check fails: a workload would be hurt.", `remove label "team=web": DaemonSet default/agent would lose its pods at once, on 20 Nodes`,
		"Pod default/shop would be killed at the next restart of the kubelet, on 1 Node", "PersistentVolume disk could no longer be mounted",
	}
	expect(g.check(rename), 2, hurt...)
	markdown := g.check(rename, "--output=markdown")
	expect(output{stdout: markdown.stdout, code: markdown.code}, 2, append(hurt, "20 Nodes: label team=web: remove: no tag or rule gives it any more")...)

	t.Log("saved lists give the same answer, and never pass by leaving something out")
	var reservations []string
	for i, instance := range g.instances {
		reservations = append(reservations, fmt.Sprintf(`{"Instances": [{"InstanceId": %q, "PrivateDnsName": %q, "State": {"Name": "running"}, "Tags": [
			{"Key": "Team", "Value": "web"}, {"Key": "Place", "Value": "%d"}, {"Key": "kubernetes.io/cluster/%s", "Value": "owned"}]}]}`,
			instance.ID, instance.PrivateDNSName, i, fakeaws.ClusterID))
	}
	saved := func(what ...string) string {
		return "--filename=" + writeFile(t, g.kubectl("", slices.Concat([]string{"get", "--output=json"}, what)...))
	}
	offline := []string{"--filename=" + writeFile(t, `{"Reservations": [`+strings.Join(reservations, ",")+"]}"), saved("nodes")}
	expect(g.check(rename, offline[0]), 2, "could not look at the running Nodes")
	expect(g.check(rename, offline...), 2, "could not look at the pods")
	expect(g.check(rename, append(offline, offline[1])...), 2, "20 of 20 Nodes would change")
	status := saved("configmap/aws-node-labeler-status", systemPrefix)
	expect(g.check(gateFlags(t, teamRule), offline[0], saved("node/"+g.nodes[0].Name), status), 2, "the status counts more Nodes")
	offline = append(offline, saved("pods,daemonsets,persistentvolumes", "--all-namespaces"))
	expect(g.check(rename, offline...), 2, hurt...)
	oneTaint := gateFlags(t, teamRule+`, {match: {"tag:Place": "3"}, taints: [{key: spot, effect: PreferNoSchedule}]}`)
	expect(g.check(oneTaint, offline...), 2, "the files have no status")
	expect(g.check(oneTaint, "--namespace=default"), 2, "found no status", "unknown without the running configuration")
	expect(g.check(oneTaint, append(offline, status)...), 0, "The check passes.")
	expect(g.check(rename, "--filename="+writeFile(t, `{"Reservations": []}`)), 2, "there is no EC2 Node to plan")

	t.Log("a missing right costs only its section, and nothing is listed if nothing changes")
	g.kubectl("", "apply", "--filename", filepath.Join(root, "deploy", "gitops", "reader.yaml"))
	reader := []string{"--as=developer", "--as-group=node-labeler-readers"}
	expect(g.check(rename, reader...), 2, "could not look at the pods", "20 of 20 Nodes would change")
	expect(g.check(gateFlags(t, teamRule), reader...), 0, "The check passes.")
	g.kubectl("", "apply", "--filename", filepath.Join(root, "deploy", "gitops", "reader-workloads.yaml"))
	expect(g.check(rename, append(reader, "--as-group=node-labeler-workload-readers")...), 2, hurt...)

	t.Log("it names dead rules, new rights and keys that cannot be adopted")
	g.edit(g.nodes[0].Name, setLabel("legacy", "x"))
	expect(g.check(gateFlags(t, teamRule+`, {name: batch, match: {"tag:Team": Web}, labels: {a: "${subnet-tag:Tier}"}}`, "--node-labeler-adopt=legacy")), 0,
		`rules[1] (batch): tag:Team must be one of ["Web"], and is "web", which differs only in letter case`, "ec2:DescribeSubnets", "legacy, on 1 Node")

	g.kubectl("", "delete", "daemonset/agent", "persistentvolume/disk", "pod/shop", "--force", "--wait=false")
	g.kubectl("", "patch", "persistentvolume/disk", "--type=merge", `--patch={"metadata": {"finalizers": null}}`)
	expect(g.check(rename), 0, "The check passes.")
}

func TestStatusShowsWhatIsNotDone(t *testing.T) {
	g := newGate(t, newEnv(t))
	isolation := teamRule + `, {match: {"tag:Place": "0"}, taints: [{key: pci, effect: NoSchedule}]}`

	g.deploy(gateFlags(t, isolation, "--node-labeler-dry-run"))
	g.waitStatus(0, "19 labelled, 1 pending")
	if out := g.plugin("status", "--wait=2s"); out.code != 1 || !strings.Contains(out.stderr, "1 Node as pending") {
		t.Errorf("in a dry run, status --wait gave %+v", out)
	}

	g.deploy(gateFlags(t, isolation))
	g.waitStatus(0, "20 labelled", "1 Node had a change lately")
	g.edit(g.nodes[0].Name, dropTaint("pci"))
	g.waitStatus(0, "A planned taint is missing from 1 Node", g.nodes[0].Name)

	g.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Throttled, "DescribeInstances")})
	held := g.join(g.launch(tags{"Team": "web"}), harness.Startup)
	g.until(func() error {
		if out := g.plugin("status"); !strings.Contains(out.stdout, "1 held") || !strings.Contains(squeeze(out.stdout), "Held: 1 Node; see: kubectl node-labeler explain "+held) {
			return fmt.Errorf("status does not name the held Node: %+v", out)
		}
		return nil
	})
}

func TestStatusShowsPodsThatNoLongerFit(t *testing.T) {
	g := newGate(t, newPrivateEnv(t))
	for name, key := range map[string]string{"shop": "team", "other": "someone-elses"} {
		pod := harness.PodFor(name, map[string]string{key: "web"})
		pod.Spec.NodeName = g.nodes[0].Name
		g.createPod(pod)
	}
	g.waitStatus(0, "Nothing needs a person")

	t.Log("the new configuration does not name the old key, but the notes on the Nodes do")
	g.deploy(gateFlags(t, `{labels: {owner: "${tag:Team}"}}`, "--node-labeler-max-disruption=100%", "--node-labeler-max-pool-disruption=100%"))
	g.plugin("status", "--wait=1m").ok(t)
	if printed := g.waitStatus(1, "Pod default/shop no longer fits "+g.nodes[0].Name, "will be killed"); strings.Contains(printed, "default/other") {
		t.Errorf("status blames the labeler for someone else's key:\n%s", printed)
	}

	t.Log("a missing right costs only that section")
	g.kubectl("", "apply", "--filename", filepath.Join(root, "deploy", "gitops", "reader.yaml"))
	contains(t, g.plugin("status", "--as=developer", "--as-group=node-labeler-readers").ok(t), "could not look at the pods", "20 labelled")
}

func TestRulesInAMapComposeAsInHelm(t *testing.T) {
	const base = `{mode: standalone, nodeLabeler: {clusterID: demo, policy: {rules: {
		b: {labels: {tier: second}}, a: {match: {vcpus: {min: 1}}, labels: {tier: first}}, gone: {labels: {gone: x}}}}}}`
	const team = "{nodeLabeler: {policy: {rules: {gone: null, team: {labels: {team: ml}}}}}}"
	files := []string{"--values=" + writeFile(t, strings.ReplaceAll(base, "\t", "")), "--values=" + writeFile(t, team)}
	rendered := run(t, nil, "", filepath.Join(helmBin, "helm"), slices.Concat([]string{"template", filepath.Join(root, harness.Chart), "--show-only=templates/configmap.yaml"}, files)...).ok(t)
	var configMap v1.ConfigMap
	if err := yaml.Unmarshal([]byte(rendered), &configMap); err != nil {
		t.Fatal(err)
	}

	e := newEnv(t)
	e.join(e.launch(nil))
	for _, flags := range [][]string{files, {clusterID, "--node-labeler-config=" + writeFile(t, configMap.Data["policy.yaml"])}} {
		table := squeeze(e.plugin(append([]string{"plan"}, flags...)...).ok(t))
		if contains(t, table, "rules[b].labels[tier] label tier=second add", "label team=ml add"); strings.Contains(table, "gone") {
			t.Errorf("the rule that was set to null applies:\n%s", table)
		}
	}
}
