package harness

import (
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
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
