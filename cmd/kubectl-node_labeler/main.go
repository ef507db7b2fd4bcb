// kubectl-node_labeler is the kubectl plugin: kubectl node-labeler.
package main

import (
	"os"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin"
)

func main() {
	os.Exit(plugin.Main())
}
