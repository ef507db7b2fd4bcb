package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// fluxVersion is what Flux makes of the version of a chart from an OCIRepository.
const fluxVersion = "0.1.0+3f9a1c7be204"

// exampleValues returns the path of a file with the values in an Application or a HelmRelease.
func exampleValues(t *testing.T, tool string) string {
	text, err := os.ReadFile(filepath.Join(root, "deploy", "gitops", tool+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var manifest struct {
		Spec struct {
			Values json.RawMessage
			Source struct {
				Helm struct{ ValuesObject json.RawMessage }
			}
		}
	}
	documents := strings.Split(string(text), "\n---\n")
	if err := yaml.Unmarshal([]byte(documents[len(documents)-1]), &manifest); err != nil {
		t.Fatal(err)
	}
	return writeFile(t, string(manifest.Spec.Values)+string(manifest.Spec.Source.Helm.ValuesObject))
}

// syncAsArgoCD renders without the cluster, runs the hooks, and applies the rest if they work.
func (f site) syncAsArgoCD(values []string) bool {
	server, err := f.cluster.Client.Discovery().ServerVersion()
	f.must(err)
	rendered := run(f.T, []string{"KUBECONFIG=" + os.DevNull}, "", filepath.Join(helmBin, "helm"),
		slices.Concat([]string{"template", releaseName, filepath.Join(root, harness.Chart), systemPrefix, "--kube-version=" + server.GitVersion}, values)...).ok(f.T)
	var hooks, rest string
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		if strings.Contains(document, "helm.sh/hook: pre-") {
			hooks += document + "\n---\n"
		} else {
			rest += document + "\n---\n"
		}
	}
	f.kubectl(hooks, "delete", "--ignore-not-found", "--filename=-")
	f.kubectl(hooks, "create", "--filename=-")
	var conditions string
	f.until(func() error {
		conditions = f.kubectl("", "get", "job", releaseName+"-preflight", systemPrefix, "--output=jsonpath={.status.conditions[*].type}")
		if !strings.Contains(conditions, "Complete") && !strings.Contains(conditions, "Failed") {
			return errors.New("the preflight Job has not ended")
		}
		return nil
	})
	if strings.Contains(conditions, "Failed") {
		return false
	}
	f.kubectl(hooks, "delete", "--filename=-")
	f.kubectl(rest, "apply", "--server-side", "--force-conflicts", "--filename=-")
	return true
}

// syncAsFlux installs or upgrades a package whose version has a digest.
func (f site) syncAsFlux(values []string) bool {
	dir := f.TempDir()
	f.runHelm("package", filepath.Join(root, harness.Chart), "--version="+fluxVersion, "--destination="+dir).ok(f.T)
	chart := filepath.Join(dir, releaseName+"-"+fluxVersion+".tgz")
	return f.runHelm(slices.Concat([]string{"upgrade", "--install", "--take-ownership", releaseName, chart, systemPrefix}, values)...).code == 0
}

// TestAFleetIsRunFromGit changes nothing but values, and looks with the example's read-only role.
func TestAFleetIsRunFromGit(t *testing.T) {
	for tool, sync := range map[string]func(site, []string) bool{"argocd": site.syncAsArgoCD, "flux": site.syncAsFlux} {
		t.Run(tool, func(t *testing.T) {
			f := site{env: newFullEnv(t)}
			f.schedule()
			f.aws.Tag("web", tags{"Team": "web"})
			f.instances, f.nodes = f.fleet(10, fakeaws.Instance{Group: "web"})
			for _, node := range f.nodes {
				node.Labels["team"] = "web"
			}
			f.joinAll(f.nodes)
			f.kubectl("", "apply", "--filename", filepath.Join(root, "deploy", "gitops", "reader.yaml"))
			f.runPods()
			f.pluginFlags = []string{"--as=developer", "--as-group=node-labeler-readers"}

			base := exampleValues(t, tool)
			filesFor := func(settings, rule string) []string {
				const format = "standalone: {replicas: 1}\nnodeLabeler:\n  clusterID: demo\n  resyncPeriod: 1s\n  policy: {rules: [%s]}\n%s\n"
				return []string{"--values=" + base, "--values=" + writeFile(t, fmt.Sprintf(format, rule, settings))}
			}
			commit := func(settings, rule string) {
				t.Helper()
				if !sync(f, filesFor(settings, rule)) {
					t.Fatalf("the sync of %s %s failed", settings, rule)
				}
				f.waitForRollout()
			}
			const team, owner = `{labels: {team: "${group-tag:Team}"}}`, `{labels: {owner: "${group-tag:Team}"}}`

			t.Log("labels that were set by hand are reported, and then adopted")
			commit("", team)
			f.waitStatus(0, "10 labelled", "On 10 Nodes, a planned key is someone else's", "nodeLabeler.adopt")
			contains(t, squeeze(f.plugin("explain", f.nodes[0].Name).ok(t)), "label team=web unchanged, someone else's")
			commit("  adopt: [team]", team)
			f.waitForAll(annotation(record, `{"version":1,"labels":["team"]}`))
			f.waitStatusWithout("someone else's")

			t.Log("the check of a rename prints its approval, which goes into the same commit")
			check := f.plugin(append([]string{"plan", "--changes", "--exit-code"}, filesFor("", owner)...)...)
			if contains(t, check.stderr, "unapproved disruptions: 10. The limit of 10% allows 1.", "would pause"); check.code != 2 {
				t.Errorf("the check exited with %d", check.code)
			}
			approval := regexp.MustCompile(`  approvedChanges: .*`).FindString(check.stderr)
			commit(approval, owner)
			f.waitForAll(label("owner", "web"), noLabel("team"))
			f.waitStatus(0, "10 labelled", "Nothing waits for these approvedChanges, so you can take them out: team-")

			t.Log("what the program would refuse is never applied")
			if sync(f, filesFor("", `{labels: {a: "${zon}"}}`)) {
				t.Error("the sync went ahead")
			}

			t.Log("a mistake is paused, and its revert restores every Node")
			contains(t, f.plugin("plan", "--values", writeFile(t, "mode: standalone")).stderr, "The limit of 10% allows 1.")
			contains(t, f.plugin("plan", f.nodes[0].Name, "--values", writeFile(t, "mode: standalone")).stderr, "Plan for all Nodes")
			commit(approval, "")
			f.waitStatus(1, "9 paused", `approvedChanges: - "owner-" - "team-"`)
			if out := f.plugin("approve", "--confirm"); out.code != 1 || !strings.Contains(out.stderr, `approvedChanges: ["owner-", "team-"]`) {
				t.Errorf("a reader's approval gave %+v", out)
			}
			commit("", owner)
			f.waitForAll(label("owner", "web"))
			f.waitStatus(0, "10 labelled")
			f.until(func() error {
				if left := f.kubectl("", "get", "jobs,pods", systemPrefix); strings.Contains(left, "preflight") {
					return fmt.Errorf("a preflight is left:\n%s", left)
				}
				return nil
			})

			t.Log("the reader sees nothing else")
			for _, asked := range []string{"list configmaps", "get configmap/extension-apiserver-authentication", "list pods", "get pods", "list events", "get secrets"} {
				question := slices.Concat([]string{"auth", "can-i", systemPrefix}, strings.Fields(asked), f.pluginFlags)
				answer := run(t, []string{"KUBECONFIG=" + f.cluster.Kubeconfig}, "", filepath.Join(kubeBin, "kubectl"), question...).stdout
				if answer != "no\n" {
					t.Errorf("may the reader %s? %s", asked, answer)
				}
			}
			f.kubectl("", "apply", "--filename", filepath.Join(root, "deploy", "gitops", "reader-workloads.yaml"))
			f.kubectl("", "get", "pods,events", "--all-namespaces", "--as=developer", "--as-group=node-labeler-workload-readers")
		})
	}
}

func (e *env) waitStatusWithout(text string) {
	e.Helper()
	e.until(func() error {
		if printed := e.waitStatus(0); strings.Contains(printed, text) {
			return fmt.Errorf("the status still says:\n%s", printed)
		}
		return nil
	})
}

func TestPlanFailsOnAnotherClustersValues(t *testing.T) {
	e := newEnv(t)
	e.join(e.launch(nil))
	out := e.plugin("plan", "--changes", "--exit-code", "--values", writeFile(t, "nodeLabeler: {clusterID: staging}"))
	if contains(t, out.stdout+out.stderr, "identity mismatch", "cluster/staging", "fail the identity check"); out.code != 2 {
		t.Errorf("exited with %d", out.code)
	}
}

func TestLostValuesAreNamed(t *testing.T) {
	e := newPrivateEnv(t)
	e.install("mode: standalone")
	contains(t, helmWithOnly(t, e.cluster.Kubeconfig, "", "upgrade", "--reset-values").stderr, "were the values left out?", "mode: standalone")
}

// TestArgoCDExampleIgnoresAllThatDiffersBetweenRenderings shows that a sync keeps the first certificate.
func TestArgoCDExampleIgnoresAllThatDiffersBetweenRenderings(t *testing.T) {
	t.Parallel()
	type ignored struct {
		Kind, Name   string
		JSONPointers []string
	}
	var application struct {
		Spec struct {
			IgnoreDifferences []ignored
			SyncPolicy        struct{ SyncOptions []string }
		}
	}
	text, err := os.ReadFile(filepath.Join(root, "deploy", "gitops", "argocd.yaml"))
	if err := errors.Join(err, yaml.Unmarshal(text, &application)); err != nil {
		t.Fatal(err)
	}
	contains(t, fmt.Sprint(application.Spec.SyncPolicy.SyncOptions), "RespectIgnoreDifferences=true")

	compared := func() (objects []string) {
		for document := range strings.SplitSeq(render(t, "", "--values="+exampleValues(t, "argocd"), "--kube-version=1.34.0"), "\n---\n") {
			var meta metav1.PartialObjectMetadata
			object, err := yaml.YAMLToJSON([]byte(document))
			if err := errors.Join(err, json.Unmarshal(object, &meta)); err != nil {
				t.Fatal(err)
			}
			for _, entry := range application.Spec.IgnoreDifferences {
				if entry.Kind == meta.Kind && entry.Name == meta.Name {
					object = without(t, object, entry.JSONPointers)
				}
			}
			objects = append(objects, string(object))
		}
		return objects
	}
	first := compared()
	contains(t, strings.Join(first, ""), "MutatingWebhookConfiguration")
	if diff := cmp.Diff(first, compared()); diff != "" {
		t.Error(diff)
	}
}

// without removes the fields that the JSON pointers name. Each must be there.
func without(t *testing.T, object []byte, pointers []string) []byte {
	for _, pointer := range pointers {
		patch, err := jsonpatch.DecodePatch(fmt.Appendf(nil, `[{"op":"remove","path":%q}]`, pointer))
		if err == nil {
			object, err = patch.Apply(object)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return object
}
