// aws-cloud-controller-manager is the stock AWS cloud controller manager, plus the
// labeler, which gives Nodes labels, annotations and taints from AWS, and the tagger,
// which writes EC2 tags for cost reports.
package main

import (
	"os"

	// The image has no CA bundle, so embed one. It is used only if the system has none.
	_ "golang.org/x/crypto/x509roots/fallback"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/ccm"
)

func main() {
	os.Exit(ccm.Main())
}
