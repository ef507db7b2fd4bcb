//go:build moto

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// TestAgainstMotoStackMakesARoleForEachCluster takes the manual's step. moto passes over the association.
func TestAgainstMotoStackMakesARoleForEachCluster(t *testing.T) {
	m := newEnv(t).startMoto()
	for _, cluster := range []string{"prod", "staging"} {
		template := m.plugin("iam-policy", "--cloudformation", "--values", filepath.Join(root, harness.Chart, "examples", "eks.yaml"),
			"--values", writeFile(t, "nodeLabeler: {clusterID: "+cluster+"}")).ok(t)
		m.cli("cloudformation deploy --capabilities CAPABILITY_IAM --stack-name node-labeler-" + cluster + " --template-file " + writeFile(t, template))
	}
	roles := strings.Fields(m.cli("iam list-roles --query Roles[].RoleName --output text"))
	if len(roles) != 2 {
		t.Fatalf("got the roles %v", roles)
	}
	contains(t, m.cli("iam get-role --role-name "+roles[0]), "pods.eks.amazonaws.com")
	contains(t, m.cli("iam get-role-policy --policy-name node-labeler --role-name "+roles[0]), "ec2:DescribeInstances")
}
