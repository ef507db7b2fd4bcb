// aws-cloud-controller-manager is the stock AWS cloud controller manager, plus
// controllers that label Nodes from AWS tags and tag instances from labels.
package main

import (
	"os"

	// The image has no CA bundle. A system's own, where there is one, wins.
	_ "golang.org/x/crypto/x509roots/fallback"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/ccm"
)

func main() {
	os.Exit(ccm.Main())
}
