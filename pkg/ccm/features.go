package ccm

import (
	"fmt"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
)

const (
	// nodeLabelerGate allows the node-labeler controller and webhook. With them,
	// whoever can tag an instance can label and taint its Node.
	nodeLabelerGate featuregate.Feature = "NodeLabeler"

	// instanceTaggerGate allows the instance-tagger controller. With it, whoever
	// can label a Node can set the configured tags of its instance.
	instanceTaggerGate featuregate.Feature = "InstanceTagger"
)

func addFeatureGates() error {
	err := utilfeature.DefaultMutableFeatureGate.Add(map[featuregate.Feature]featuregate.FeatureSpec{
		nodeLabelerGate:    {Default: false, PreRelease: featuregate.Alpha},
		instanceTaggerGate: {Default: false, PreRelease: featuregate.Alpha},
	})
	if err != nil {
		return fmt.Errorf("adding the feature gates: %w", err)
	}
	return nil
}

func requireGate(controller string, gate featuregate.Feature) error {
	if utilfeature.DefaultFeatureGate.Enabled(gate) {
		return nil
	}
	return fmt.Errorf("the %s controller needs its feature gate; add --feature-gates=%s=true", controller, gate)
}
