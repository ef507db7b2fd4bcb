package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"
)

// Chart is the chart's path in the repository.
const Chart = "charts/aws-node-labeler"

// PodTemplate returns that of the DaemonSet or Deployment in rendered manifests.
func PodTemplate(manifests string) (v1.PodTemplateSpec, error) {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "\nkind: DaemonSet\n") || strings.Contains(document, "\nkind: Deployment\n") {
			// The template is at the same place in both kinds.
			var workload appsv1.Deployment
			if err := yaml.Unmarshal([]byte(document), &workload); err != nil {
				return v1.PodTemplateSpec{}, fmt.Errorf("reading the workload: %w", err)
			}
			return workload.Spec.Template, nil
		}
	}
	return v1.PodTemplateSpec{}, errors.New("the manifests have no DaemonSet or Deployment")
}

// ErrNoMutatingPolicy is returned for an API server that is older than 1.34.
var ErrNoMutatingPolicy = errors.New("this API server has no MutatingAdmissionPolicy")

// FlagsForHolder returns the API server flags under which the chart holds Nodes by "policy" or
// by "webhook". bin is the directory of the Kubernetes programs.
func FlagsForHolder(ctx context.Context, bin, holder string) ([]string, error) {
	out, err := exec.CommandContext(ctx, filepath.Join(bin, "kube-apiserver"), "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("asking for the API server's version: %w", err)
	}
	server, err := version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(out)), "Kubernetes "))
	if err != nil {
		return nil, err
	}
	hasPolicy, hasBetaPolicy := server.Minor() >= 36, server.Minor() >= 34
	switch {
	case holder == "webhook" && hasPolicy:
		return []string{"--feature-gates=MutatingAdmissionPolicy=false", "--runtime-config=admissionregistration.k8s.io/v1/mutatingadmissionpolicies=false"}, nil
	case holder == "webhook" || hasPolicy:
		return nil, nil
	case hasBetaPolicy:
		return []string{"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"}, nil
	default:
		return nil, ErrNoMutatingPolicy
	}
}

// RouteToLoopback has the API server reach a Service in kube-system at 127.0.0.1, since no
// kube-proxy runs. The API server still checks the Service's own name against the certificate.
// It does nothing if there is no such Service.
func (c *Cluster) RouteToLoopback(ctx context.Context, service string) error {
	const patch = `{"spec":{"type":"ExternalName","externalName":"127.0.0.1","clusterIP":null,"clusterIPs":null,"ipFamilies":null,"ipFamilyPolicy":null}}`
	_, err := c.Client.CoreV1().Services(metav1.NamespaceSystem).Patch(ctx, service, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
