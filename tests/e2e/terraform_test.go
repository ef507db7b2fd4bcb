//go:build moto

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// caller uses the module once for each values file, so that one run of the large AWS provider
// covers all.
const caller = `
variable "values" { type = list(string) }
variable "pod_identity" { default = false }
module "labeler" {
  source                       = "./module"
  count                        = length(var.values)
  cluster_name                 = "demo"
  namespace                    = var.pod_identity ? "ours" : null
  role_name                    = "labeler-${count.index}"
  values                       = var.values[count.index]
  attached_without_cluster_tag = count.index % 2 == 0
  irsa  = var.pod_identity ? null : { provider_arn = "arn:aws:iam::123456789012:oidc-provider/oidc.example.com/id/1" }
  guard = { roles = count.index == 0 ? ["nodes"] : [], except = ["` + provisioner + `"] }
}
output "all" { value = module.labeler }
`

// providers points the AWS provider at moto, and the Helm provider at nothing.
const providers = `
variable "region" { default = "us-east-1" }
provider "aws" {
  region                  = var.region
  skip_metadata_api_check = true
  endpoints {
    iam = "%[1]s"
    sts = "%[1]s"
    eks = "%[1]s"
  }
}
provider "helm" {
  kubernetes = { host = "https://127.0.0.1:1" }
}
`

const provisioner = "arn:aws:iam::111122223333:role/provisioner"

// module is a copy of the Terraform module that is ready to run against moto.
type module struct {
	motoAccount
	tofu, dir string
}

func newModule(t *testing.T, caller string) module {
	m := module{motoAccount: newEnv(t).startMoto(), dir: t.TempDir()}
	bin, err := harness.Tool(t.Context(), "tofu")
	m.must(err)
	m.tofu = filepath.Join(bin, "tofu")
	m.must(os.CopyFS(filepath.Join(m.dir, "module"), os.DirFS(filepath.Join(root, "deploy", "terraform"))))
	m.run("fmt", "-check", "-recursive")
	m.must(os.WriteFile(filepath.Join(m.dir, "main.tf"), fmt.Appendf([]byte(caller), providers, m.endpoint), 0o600))
	// conda-forge files the providers under Terraform's registry, and OpenTofu looks under its own.
	plugins := t.TempDir()
	m.must(os.CopyFS(filepath.Join(plugins, "registry.opentofu.org"), os.DirFS(filepath.Join(bin, "..", "plugins", "registry.terraform.io"))))
	m.run("init", "-plugin-dir="+plugins)
	return m
}

func (m module) try(args ...string) output {
	return run(m.T, append(fakeaws.Env(m.endpoint), "CHECKPOINT_DISABLE=1"), "", m.tofu, slices.Concat([]string{"-chdir=" + m.dir, args[0], "-no-color"}, args[1:])...)
}

func (m module) run(args ...string) string {
	m.Helper()
	return m.try(args...).ok(m.T)
}

type policyDocument struct {
	Version   string
	Statement []struct {
		Sid, Effect      string
		Action, Resource []string
		Condition        map[string]map[string][]string
	}
}

func (m module) samePolicy(what, got, want string) {
	m.Helper()
	var documents [2]policyDocument
	m.must(json.Unmarshal([]byte(got), &documents[0]))
	m.must(json.Unmarshal([]byte(want), &documents[1]))
	if diff := cmp.Diff(documents[1], documents[0], cmpopts.SortSlices(strings.Compare)); diff != "" {
		m.Errorf("%s differs from that of iam-policy:\n%s", what, diff)
	}
}

func TestTerraformModule(t *testing.T) {
	m := newModule(t, caller)
	m.run("validate")
	m.cli(`iam create-role --role-name nodes --assume-role-policy-document {}`)

	all := []string{
		"{}",
		"nodeLabeler: {clusterAutoscalerTags: true, allowedPrefixes: [example.com, a/, b/c-*, team, 'd*, e'], importTags: [A, 'B?=b'], policy: null}",
		`nodeLabeler: {policy: "{apiVersion: tags.ec2.aws.amazon.com/v1alpha1, kind: NodeLabelerConfiguration, nodegroupTags: true, importTags: A}"}`,
		"nodeLabeler: {policy: {rules: [{labels: {a: '${cluster-tag:Env}', b: '${hypervisor}'}}]}}",
		"nodeLabeler: {policy: {rules: {gone: null, a: {labels: {a: '${cluster-tag:Env}'}}, b: {match: {'subnet-tag:Tier': x}, taints: [{key: b, effect: NoSchedule}]}}}}",
		"instanceTagger: {enabled: false, labels: [a], inheritTags: [b]}",
		"instanceTagger: {enabled: true, labels: [a, 'b=c*'], inheritTags: ['k*', Team], resources: [instance, volume]}",
		"instanceTagger: {enabled: true, inheritTags: ['*'], resources: [network-interface]}",
		"{podLabels: {mode: prod}, instanceTagger: {enabled: true, labels: [a], resources: null}}",
		`nodeLabeler: {importTags: ['"A,B=ab",C'], policy: {importTags: ["Cost,Center=cc"]}}`,
	}
	recipes, err := filepath.Glob(filepath.Join(root, "docs", "recipes", "*.yaml"))
	m.must(err)
	for _, recipe := range recipes {
		text, err := os.ReadFile(recipe)
		m.must(err)
		values := string(text)
		if strings.Contains(values, "kind: NodeLabelerConfiguration") {
			values = "instanceTagger: {enabled: true}\nnodeLabeler:\n  policy:\n    " + strings.ReplaceAll(values, "\n", "\n    ")
		}
		all = append(all, values)
	}
	variables, err := json.Marshal(map[string][]string{"values": all})
	m.must(err)
	m.must(os.WriteFile(filepath.Join(m.dir, "terraform.tfvars.json"), variables, 0o600))
	m.run("apply", "-auto-approve")
	var outputs []struct {
		Policy      string `json:"policy"`
		GuardPolicy string `json:"guard_policy"`
	}
	m.must(json.Unmarshal([]byte(m.run("output", "-json", "all")), &outputs))
	for i, values := range all {
		plugin := []string{"iam-policy", "--values", writeFile(t, values), "--values", writeFile(t, "nodeLabeler: {clusterID: demo}")}
		m.samePolicy("the policy for "+values, outputs[i].Policy, m.plugin(append(plugin, fmt.Sprint("--attached-without-cluster-tag=", i%2 == 0))...).ok(t))
		m.samePolicy("the guard for "+values, outputs[i].GuardPolicy, m.plugin(append(plugin, "--guard", "--except="+provisioner)...).ok(t))
	}
	stored := m.cli("iam get-role-policy --role-name labeler-5 --policy-name node-labeler --query PolicyDocument --output json")
	m.samePolicy("the policy that moto has", stored, outputs[5].Policy)
	contains(t, m.cli("iam list-attached-role-policies --role-name nodes"), "labeler-0-guard")
	contains(t, m.cli("iam get-role --role-name labeler-0"), "oidc.example.com/id/1:sub", "system:serviceaccount:kube-system:aws-node-labeler")

	t.Log("moto has no Pod Identity, so that is only planned")
	contains(t, m.run("plan", "-refresh=false", "-var=pod_identity=true", `-var=values=["namespace: ours"]`),
		"aws_eks_pod_identity_association.labeler[0] will be created", "pods.eks.amazonaws.com", `"ours"`, "time_sleep.association[0] will be created")
	contains(t, m.try("plan", "-refresh=false", `-var=values=["namespace: ours"]`).stderr, "another namespace")
}

// lateCaller takes its inputs from a resource of the same apply.
const lateCaller = `
variable "word" { default = "a" }
variable "role_name" { default = null }
variable "repository" { default = null }
resource "aws_iam_role" "other" {
  name_prefix        = var.word
  assume_role_policy = "{}"
}
module "labeler" {
  source               = "./module"
  cluster_name         = "prod"
  role_name            = var.role_name
  permissions_boundary = "` + boundary + `"
  irsa                 = { provider_arn = "arn:aws:iam::123456789012:oidc-provider/oidc.example.com/id/1" }
  values               = "nodeLabeler: {importTags: [${aws_iam_role.other.name}]}"
  guard                = { roles = [aws_iam_role.other.name] }
}
module "with_chart" {
  source           = "./module"
  count            = var.repository == null ? 0 : 1
  cluster_name     = join("", [for i in range(9) : "long-name-"])
  chart_repository = var.repository == "unknown" ? aws_iam_role.other.arn : var.repository
  values           = "nodeLabeler: {importTags: [${aws_iam_role.other.name}]}"
}
`

const boundary = "arn:aws:iam::123456789012:policy/boundary"

func TestTerraformPlansWithInputsThatAreNotKnownYet(t *testing.T) {
	m := newModule(t, lateCaller)
	m.must(os.CopyFS(filepath.Join(m.dir, "charts"), os.DirFS(filepath.Join(root, "charts"))))
	type change struct {
		Actions []string
		After   struct {
			Name, Namespace string
			Account         string `json:"service_account"`
			Boundary        string `json:"permissions_boundary"`
		}
	}
	plan := func(variables ...string) map[string]change {
		m.run(append([]string{"plan", "-out=plan"}, variables...)...)
		var planned struct {
			Changes []struct {
				Address string
				Change  change
			} `json:"resource_changes"`
		}
		m.must(json.Unmarshal([]byte(m.run("show", "-json", "plan")), &planned))
		changes := map[string]change{}
		for _, c := range planned.Changes {
			changes[strings.TrimPrefix(c.Address, "module.")] = c.Change
		}
		return changes
	}

	t.Log("nothing that would replace the release or the association is unknown")
	first := plan("-var=repository=charts", "-var=region=eu-west-1")
	release, association := first["with_chart[0].helm_release.labeler[0]"].After, first["with_chart[0].aws_eks_pod_identity_association.labeler[0]"].After
	if release.Name == "" || release.Namespace != "kube-system" || association.Namespace != "kube-system" || association.Account != "aws-node-labeler" {
		t.Errorf("got the release %+v and the association %+v", release, association)
	}
	role, long := first["labeler.aws_iam_role.labeler"].After, first["with_chart[0].aws_iam_role.labeler"].After
	if role.Name != "prod-eu-west-1-node-labeler" || role.Boundary != boundary || len(long.Name) != 64 {
		t.Errorf("got the roles %+v and %+v", role, long)
	}

	// The Helm provider reads the chart as it plans, and so may itself fail on a repository that is unknown.
	if out := m.try("plan", "-var=repository=unknown"); out.code != 0 && !strings.Contains(out.stderr, "Error locating chart") {
		t.Errorf("the module fails on a repository that is unknown:\n%s", out.stderr)
	}

	t.Log("a role with the last release's name keeps it, and a word that is unknown only updates the policies")
	m.run("apply", "-auto-approve", "-var=role_name=prod-node-labeler")
	next := plan("-var=word=b")
	for address, want := range map[string]string{"aws_iam_role.labeler": "no-op", "aws_iam_role_policy.labeler": "update", "aws_iam_policy.guard[0]": "update"} {
		if got := next["labeler."+address].Actions; !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %v, want %s", address, got, want)
		}
	}
	contains(t, m.try("plan", "-var=role_name=other").stderr, "exists under another name")
}
